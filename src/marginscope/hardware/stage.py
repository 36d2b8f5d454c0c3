"""Move the XY stage and the focus drive, within limits, and prove that they arrived."""

import math
import time
from contextlib import suppress

from marginscope.errors import DeviceError
from marginscope.hardware.driver import Driver
from marginscope.hardware.loading import Roles
from marginscope.hardware.micromanager import UniMMCore
from marginscope.hardware.rig import Rig

XY = tuple[float, float]

_SLOWEST_SHARE_OF_SPEED = 1 / 3


class Stage:
    """Positions are the specimen's: the motor's, less the slack that backlash leaves in each axis.

    A motor that has just driven an axis forwards stands half the backlash ahead of the specimen.
    Commanding that much further removes the error at no cost in time, unlike a second approach.
    """

    def __init__(self, core: UniMMCore, driver: Driver, roles: Roles, rig: Rig) -> None:
        self.backlash_xy_um: XY = (0.0, 0.0)
        self.settle_s = 0.0
        self._core, self._driver, self._roles, self._rig = core, driver, roles, rig
        self._signs = (-1 if rig.stage.reverse_x else 1, -1 if rig.stage.reverse_y else 1)
        self._slack_um: XY = (0.0, 0.0)
        self._wanted_xy_um: XY | None = None
        self._motor_xy_um: XY | None = None
        self._target_z_um: float | None = None
        self._needs_s = 0.0

    def refusal(self, xy_um: XY | None, z_um: float | None) -> str | None:
        """Why this position is out of bounds, if it is. Limits are in the controller's own axes."""
        limits = self._rig.limits
        axes: list[tuple[str, float, XY | None]] = []
        if xy_um is not None:
            x_um, y_um = self._signed(xy_um)
            axes += [("x", x_um, limits.x_um), ("y", y_um, limits.y_um)]
        if z_um is not None and self._roles.z:
            axes.append(("z", z_um, limits.z_um))
        for name, value, travel in axes:
            if travel is not None and not travel[0] <= value <= travel[1]:
                return (
                    f"A move to {name} = {value:.0f} µm was refused: the rig's travel limits are "
                    f"{travel[0]:g} to {travel[1]:g} µm. Choose a position within them."
                )
        return None

    def position(self) -> tuple[float, float, float]:
        x_um, y_um = self._wanted_xy_um or (0.0, 0.0)
        z_um = 0.0
        with self._driver.commanding("stage"):
            if self._roles.xy:
                x_um, y_um = self._read_motor()
                x_um, y_um = x_um - self._slack_um[0], y_um - self._slack_um[1]
            if self._roles.z:
                z_um = self._core.getPosition(self._roles.z)
        return float(x_um), float(y_um), float(z_um)

    def start(self, xy_um: XY | None, z_um: float | None) -> None:
        if reason := self.refusal(xy_um, z_um):
            raise DeviceError(reason)
        here = self.position()
        settings = self._rig.stage
        if xy_um is not None and self._roles.xy:
            # The last target is free of the encoder's noise, unless a joystick has moved it since.
            from_um = self._wanted_xy_um or here[:2]
            if math.dist(from_um, here[:2]) > settings.tolerance_um:
                from_um = here[:2]
            self._motor_xy_um = self._motor_target(xy_um, from_um)
            self._allow(math.dist(here[:2], xy_um) / settings.speed_um_per_s)
            with self._driver.commanding("XY stage", self._needs_s):
                self._core.setXYPosition(self._roles.xy, *self._signed(self._motor_xy_um))
        if xy_um is not None:
            self._wanted_xy_um = (float(xy_um[0]), float(xy_um[1]))
        if z_um is not None and self._roles.z:
            self._target_z_um = float(z_um)
            self._allow(abs(z_um - here[2]) / settings.z_speed_um_per_s)
            with self._driver.commanding("focus drive", self._needs_s):
                self._core.setPosition(self._roles.z, self._target_z_um)

    def finish(self) -> tuple[float, float, float]:
        """Wait for the move. Some drives say that they are idle too soon, so they are read back."""
        limit_s = self._needs_s + self._driver.timeout_s
        moving = self._motor_xy_um is not None or self._target_z_um is not None
        with self._driver.commanding("stage", limit_s):
            arrived = self._driver.poll(self._arrived, limit_s, ("move", round(self._needs_s, 2)))
            if not arrived:
                raise DeviceError(
                    f"The stage did not arrive within {limit_s:.1f} s: "
                    f"{self._shortfall() or 'it is still busy'}. Check that nothing blocks it, "
                    "and the speeds and tolerances under [stage]."
                )
        self._motor_xy_um = self._target_z_um = None
        self._needs_s = 0.0
        if moving:
            self._driver.sleep_until(time.perf_counter() + self.settle_s)
        return self.position()

    def stop(self) -> None:
        """Stop whatever is under way. Not every drive can, and one may be the fault."""
        moving = {self._roles.xy: self._motor_xy_um, self._roles.z: self._target_z_um}
        self._motor_xy_um = self._target_z_um = None
        self._needs_s = 0.0
        for label, target in moving.items():
            if target is not None:
                with suppress(DeviceError), self._driver.commanding("stage"):
                    self._core.stop(label)
                if label == self._roles.xy:
                    self._wanted_xy_um = None

    def _allow(self, nominal_s: float) -> None:
        self._needs_s = max(self._needs_s, nominal_s / _SLOWEST_SHARE_OF_SPEED)

    def _signed(self, xy_um: XY) -> XY:
        return self._signs[0] * float(xy_um[0]), self._signs[1] * float(xy_um[1])

    def _read_motor(self) -> XY:
        x_um, y_um = self._core.getXYPosition(self._roles.xy)
        return self._signed((x_um, y_um))

    def _motor_target(self, to_um: XY, from_um: XY) -> XY:
        slack_x, slack_y = (
            slack if abs(to - start) < 1e-6 else math.copysign(backlash / 2, to - start)
            for to, start, slack, backlash in zip(
                to_um, from_um, self._slack_um, self.backlash_xy_um, strict=True
            )
        )
        self._slack_um = (slack_x, slack_y)
        x_um, y_um = self._signed((to_um[0] + slack_x, to_um[1] + slack_y))
        limits = self._rig.limits
        return self._signed((_clamp(x_um, limits.x_um), _clamp(y_um, limits.y_um)))

    def _arrived(self) -> bool:
        if self._motor_xy_um is not None and self._core.deviceBusy(self._roles.xy):
            return False
        if self._target_z_um is not None and self._core.deviceBusy(self._roles.z):
            return False
        return self._shortfall() is None

    def _shortfall(self) -> str | None:
        settings = self._rig.stage
        if self._motor_xy_um is not None:
            off_um = math.dist(self._read_motor(), self._motor_xy_um)
            if not off_um <= settings.tolerance_um:
                return f"XY is {off_um:.0f} µm from its target"
        if self._target_z_um is not None:
            off_um = abs(self._core.getPosition(self._roles.z) - self._target_z_um)
            if not off_um <= settings.z_tolerance_um:
                return f"the focus drive is {off_um:.1f} µm from its target"
        return None


def _clamp(value: float, travel: XY) -> float:
    return min(max(value, travel[0]), travel[1])
