"""Faults that can be injected, and when each strikes."""

import re
from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum

from marginscope.errors import InputError


class Fault(StrEnum):
    # Each of these strikes one frame at a time.
    CAMERA_TIMEOUT = "camera-timeout"
    STALE_FRAME = "stale-frame"
    DROPPED_FRAME = "dropped-frame"
    ROLLING_SHUTTER = "rolling-shutter"
    SLOW_SLM = "slow-slm"
    BLANK_SLM = "blank-slm"
    DEAD_LAMP = "dead-lamp"
    LAMP_DIP = "lamp-dip"
    SATURATION = "saturation"
    WEAK_STAIN = "weak-stain"
    BLUR = "blur"
    VIBRATION = "vibration"
    DEFOCUS = "defocus"
    BUBBLE = "bubble"
    # One snap or sequence.
    CAMERA_START = "camera-start"
    # One change of pattern.
    FROZEN_SLM = "frozen-slm"
    SLM_OUT_OF_STEP = "slm-out-of-step"
    # One move.
    SLOW_STAGE = "slow-stage"
    STALLED_STAGE = "stalled-stage"
    STAGE_SLIP = "stage-slip"
    EARLY_IDLE_XY = "early-idle-xy"
    EARLY_IDLE_Z = "early-idle-z"
    STALLED_Z = "stalled-z"
    # One call to the device.
    SHARED_PORT = "shared-port"
    UNPLUGGED_CAMERA = "unplugged-camera"
    UNPLUGGED_SLM = "unplugged-slm"
    UNPLUGGED_XY = "unplugged-xy"
    UNPLUGGED_Z = "unplugged-z"
    UNPLUGGED_SHUTTER = "unplugged-shutter"
    UNPLUGGED_CHANNEL = "unplugged-channel"


_NUMBER = r"-?\d+(?:\.\d+)?"
_RULE = re.compile(rf"([a-z-]+)(?:@(?:({_NUMBER}):({_NUMBER})|(\d+))(?:x(\d+))?)?")


@dataclass
class _Rule:
    fault: Fault
    first_position: int
    place_xy_um: tuple[float, float] | None
    strikes_left: float


class FaultPlan:
    """Rules such as ``frozen-slm@4; stale-frame@2x1; blur@500:-200``.

    ``@4`` is from the fourth stage position on, counted from when the plan was made; ``@x:y`` is
    wherever that point is in view; ``x1`` limits how often the fault strikes.
    """

    def __init__(self, text: str = "") -> None:
        self.text = text
        self.struck: Counter[str] = Counter()
        self._rules = [_parse(rule) for rule in re.split(r"[;,\s]+", text.lower()) if rule]
        self._moves = 0
        self._bounds_um = (0.0, 0.0, 0.0, 0.0)

    def look_at(self, bounds_um: tuple[float, float, float, float], moved: bool) -> None:
        self._bounds_um = bounds_um
        self._moves += moved

    def strikes(self, fault: Fault) -> bool:
        """Whether the fault happens now. Saying yes uses up one strike."""
        for rule in self._rules:
            if rule.fault is fault and rule.strikes_left > 0 and self._is_due(rule):
                rule.strikes_left -= 1
                self.struck[fault.value] += 1
                return True
        return False

    def _is_due(self, rule: _Rule) -> bool:
        if rule.place_xy_um is None:
            return max(self._moves, 1) >= rule.first_position
        (x, y), (x0, y0, x1, y1) = rule.place_xy_um, self._bounds_um
        return x0 <= x <= x1 and y0 <= y <= y1


def _parse(text: str) -> _Rule:
    if not (match := _RULE.fullmatch(text)):
        raise InputError(f"Cannot read the fault '{text}'. Write, for example, stale-frame@2x1.")
    name, x, y, first, times = match.groups()
    if name not in list(Fault):
        known = get_close_matches(name, list(Fault)) or list(Fault)
        raise InputError(f"No fault '{name}'. Did you mean: {', '.join(known)}?")
    place = (float(x), float(y)) if x else None
    return _Rule(Fault(name), int(first or 1), place, float(times or "inf"))
