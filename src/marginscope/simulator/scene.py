"""The one world that a core's simulated devices share."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from marginscope.simulator.anatomy import Patch, Tissue
from marginscope.simulator.base import Specimen
from marginscope.simulator.faults import Fault, FaultPlan
from marginscope.simulator.imperfections import RigTruth, draw_rig
from marginscope.simulator.modulator import GREY, Modulator, SlmImage
from marginscope.simulator.motion import Drive
from marginscope.simulator.optics import EXPOSURE_MS
from marginscope.simulator.renderer import Renderer, Shot
from marginscope.simulator.replay import Wallpaper, wallpaper
from marginscope.simulator.settings import BenchSettings, SpecimenSettings, convert
from marginscope.simulator.tissue import TissueSpecimen
from marginscope.simulator.window import Window

GROUPS = {"choice": SpecimenSettings, "bench": BenchSettings, "rig": RigTruth}
"""Each attribute of a scene whose fields can be set."""

_Z_SPEED_UM_S = 10_000.0
_SLOW_MOVE_S = 6.0  # Longer than the core waits by default.
_LATE_START_S = 0.08  # In real time at any time scale, or it could not be noticed.
_WAKING_S = 0.005  # A longer delay is the rendering, which no camera could make up for.
_SLIP_UM = 300.0
_DEFOCUS_UM = 250.0
_BUBBLE_UM = 700.0
_BLEACHING_FRAMES = 40
_MOVE_SHARE = 0.4  # Of TileMs; three frames take the rest.
_DOSES = {Fault.DEAD_LAMP: 0.0, Fault.LAMP_DIP: 0.6, Fault.SATURATION: 6.0}


class Scene:
    def __init__(self) -> None:
        self.choice, self.bench, self.rig = SpecimenSettings(), BenchSettings(), RigTruth()
        self.faults = FaultPlan()
        self.xy, self.z, self.slm = Drive(2), Drive(1), Modulator()
        self.renderer = Renderer()
        self.exposure_ms, self.binning = EXPOSURE_MS, 1
        self.shutter_open = self.red = False
        self.threads: dict[int, str] = {}
        self.frames = self.moves = 0
        self.busy_s = 0.0
        self._busy_until = self._frame_done = 0.0
        self._overrides: dict[str, Any] = {}
        self._specimen: tuple[Any, Specimen] | None = None
        self._frames_here = 0
        self._last_frame: np.ndarray | None = None
        self._rng = np.random.default_rng(0)
        self._camera_lock = threading.Lock()

    def configure(self, group: str, field: str, value: Any) -> None:
        """Set one field. What is set of the rig outlasts a later change of its seed."""
        change = {field: convert(GROUPS[group], field, value)}
        if group == "rig":
            self._overrides |= change
        else:
            setattr(self, group, replace(getattr(self, group), **change))
        self.rig = replace(draw_rig(self.bench.rig_seed), **self._overrides)
        if field in ("seed", "rig_seed"):
            self._rng = np.random.default_rng([self.choice.seed, self.bench.rig_seed])

    def plan_faults(self, text: str) -> None:
        self.faults = FaultPlan(text)
        self.faults.look_at(self._window(self.xy.target_um).bounds_um(), moved=False)

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.bench.sensor_height // self.binning, self.bench.sensor_width // self.binning

    @property
    def specimen(self) -> Specimen:
        pitch_um = self._replay_pitch_um() if self.bench.replay else None
        key = (self.choice, pitch_um)
        if self._specimen is None or self._specimen[0] != key:
            made = (
                wallpaper(self.choice, pitch_um, self.rig.pixel_size_um)
                if pitch_um
                else self.choice.make()
            )
            self._specimen = (key, made)
        return self._specimen[1]

    @property
    def true_position_um(self) -> np.ndarray:
        """The point of the specimen at the frame's centre, and the objective's height over it."""
        xy_um = self.xy.reported_um + (0 if self.bench.replay else self.xy.offset_um)
        shift_um = (self.bench.shift_x_um, self.bench.shift_y_um, self.bench.shift_z_um)
        return np.concatenate([xy_um, self.z.reported_um]) - shift_um

    def take_call(self, unplugged: Fault) -> None:
        """Every call to a device passes through here."""
        caller = threading.current_thread()
        self.threads[threading.get_ident()] = caller.name
        if self.faults.strikes(unplugged):
            raise RuntimeError("The device does not answer.")
        is_stranger = caller.ident != next(iter(self.threads))
        if is_stranger and self.faults.strikes(Fault.SHARED_PORT):
            raise RuntimeError("Garbled reply on the serial port.")

    def move_xy(self, target_um: np.ndarray) -> None:
        self._arrive(target_um)
        distance_um = float(np.abs(target_um - self.xy.reported_um).max())
        move_ms = self.bench.stage_settle_ms + distance_um / self.bench.stage_speed_mm_s
        seconds = (self.bench.tile_ms * _MOVE_SHARE or move_ms) / 1000 * (distance_um > 0)
        if self.faults.strikes(Fault.SLOW_STAGE):
            seconds = _SLOW_MOVE_S
        late_s = _LATE_START_S * self.faults.strikes(Fault.EARLY_IDLE_XY)
        self.xy.move(target_um, self._occupy(seconds), late_s)
        if distance_um > 0:
            error_um = self._rng.normal(0, self.rig.stage_error_um, 2)
            self.xy.take_up_play(
                self.rig.backlash_um, error_um, _SLIP_UM * self.faults.strikes(Fault.STAGE_SLIP)
            )
        if self.faults.strikes(Fault.STALLED_STAGE):
            self.xy.stall()

    def move_by_hand(self, target_um: np.ndarray) -> None:
        self._arrive(target_um)
        self.xy.move(target_um, 0.0)
        self.xy.offset_um = self._rng.uniform(-1, 1, 2) * self.bench.operator_error_um

    def move_z(self, target_um: float) -> None:
        seconds = self._occupy(abs(target_um - self.z.reported_um[0]) / _Z_SPEED_UM_S)
        late_s = _LATE_START_S * self.faults.strikes(Fault.EARLY_IDLE_Z)
        self.z.move(np.array([target_um]), seconds, late_s)
        if self.faults.strikes(Fault.STALLED_Z):
            self.z.stall()

    def display(self, image: SlmImage) -> None:
        frozen, late = map(self.faults.strikes, (Fault.FROZEN_SLM, Fault.SLM_OUT_OF_STEP))
        if self.slm.show(image, frozen, late):
            self._occupy(self.rig.settle_ms / 1000)

    def take_frame(self, hand_over: Callable[[np.ndarray], None], follows: bool = False) -> bool:
        """Expose and read out; rendering and ``hand_over`` happen within that time.

        A frame that ``follows`` another in a sequence starts by the camera's own clock, without
        waiting for Python. False is a dropped frame.
        """
        with self._camera_lock:
            frame_ms = self.exposure_ms + self.bench.readout_ms
            if (image := self.slm.next_in_sequence()) is not None:
                self.display(image)
                frame_ms += self.rig.settle_ms
            frame_ms = self.bench.tile_ms * (1 - _MOVE_SHARE) / 3 or frame_ms
            now = time.perf_counter()
            start = self._frame_done if follows and now - self._frame_done < _WAKING_S else now
            self._frame_done = start + self._occupy(frame_ms / 1000, start)
            make = self.renderer.replay if self.bench.replay else self.renderer.render
            frame = make(self._shot(), self._rng if self.bench.noise else None)
            self.frames += 1
            self._frames_here += self.shutter_open
            try:
                if (delivered := self._deliver(frame)) is not None:
                    hand_over(delivered)
            finally:
                if (left_s := self._frame_done - time.perf_counter()) > 0:
                    time.sleep(left_s)
            return delivered is not None

    def _deliver(self, frame: np.ndarray) -> np.ndarray | None:
        last, self._last_frame = self._last_frame, frame
        if self.faults.strikes(Fault.CAMERA_TIMEOUT):
            raise TimeoutError("The camera timed out waiting for a frame.")
        if self.faults.strikes(Fault.DROPPED_FRAME):
            return None
        if (
            last is not None
            and last.shape == frame.shape
            and self.faults.strikes(Fault.STALE_FRAME)
        ):
            return last
        return frame

    def _shot(self) -> Shot:
        specimen, position_um = self.specimen, self.true_position_um
        # A fault in the light is not used up on a dark frame.
        strikes = self.faults.strikes if self.shutter_open else lambda fault: False
        if isinstance(specimen, Wallpaper):
            position_um = np.append(
                specimen.first_repeat(position_um[:2]), 8 * np.rint(position_um[2] / 8)
            )
        bubbles = (
            (Patch(position_um[0], position_um[1], _BUBBLE_UM, Tissue.GLASS),)
            if strikes(Fault.BUBBLE)
            else ()
        )
        shake_um = 30.0 * self.xy.moving + 6.0 * strikes(Fault.BLUR)
        if strikes(Fault.VIBRATION):
            position_um[:2] += self._rng.normal(0, 5, 2)
            shake_um += 4.0
        dose_ms = self.exposure_ms * self.binning**2 * self.bench.lamp * self.shutter_open
        for fault, factor in _DOSES.items():
            dose_ms *= factor if strikes(fault) else 1
        ghost_shares = self._ghost_shares(strikes(Fault.SLOW_SLM), strikes(Fault.ROLLING_SHUTTER))
        return Shot(
            specimen,
            self.rig,
            self._window(position_um),
            self.binning,
            float(position_um[2]) + _DEFOCUS_UM * strikes(Fault.DEFOCUS),
            self.red,
            GREY if strikes(Fault.BLANK_SLM) else self.slm.shown,
            self.bench.slm_binary,
            dose_ms * (1 if self.bench.replay else self._lamp_drift(specimen)),
            specimen.stain * (0.04 if strikes(Fault.WEAK_STAIN) else 1),
            shake_um,
            bubbles,
            self.slm.before if any(ghost_shares) else None,
            ghost_shares,
        )

    def _ghost_shares(self, slow: bool, rolling: bool) -> tuple[float, float]:
        if slow or rolling:
            return (0.5, 0.5) if slow else (1.0, 0.0)
        if self.slm.step is not None or self.bench.replay:
            return 0.0, 0.0  # The trigger cable holds the camera back until the SLM has settled.
        scale = self.bench.time_scale / 1000
        share = self.slm.share_of_before(self.rig.settle_ms * scale, self.exposure_ms * scale)
        return share, share

    def _lamp_drift(self, specimen: Specimen) -> float:
        bleached = min(self._frames_here, _BLEACHING_FRAMES) * isinstance(specimen, TissueSpecimen)
        return self._rng.normal(1, self.rig.flicker) * (1 - self.rig.bleaching) ** bleached

    def _window(self, centre_um: np.ndarray) -> Window:
        return Window(
            (float(centre_um[0]), float(centre_um[1])),
            self.frame_shape,
            self.rig.pixel_size_um * self.binning,
            self.rig.rotation_deg + 90 * self.rig.quarter_turns,
            self.rig.mirrored,
        )

    def _replay_pitch_um(self) -> tuple[float, float]:
        x0, y0, x1, y1 = self._window(np.zeros(2)).bounds_um()
        return (
            self.bench.replay_pitch_x_um or 0.9 * (x1 - x0),
            self.bench.replay_pitch_y_um or 0.9 * (y1 - y0),
        )

    def _arrive(self, target_um: np.ndarray) -> None:
        moved = self.moves == 0 or bool((target_um != self.xy.target_um).any())
        self.faults.look_at(self._window(target_um).bounds_um(), moved)
        self.moves += moved
        self._frames_here *= not moved

    def _occupy(self, seconds: float, start: float | None = None) -> float:
        """Book device time, counting once what overlaps. Gives its length in real time."""
        seconds *= self.bench.time_scale
        start = start or time.perf_counter()
        if seconds:
            self.busy_s += max(start + seconds - max(start, self._busy_until), 0)
            self._busy_until = max(self._busy_until, start + seconds)
        return seconds


def settable_fields() -> list[tuple[str, str]]:
    return [(group, field.name) for group, kind in GROUPS.items() for field in fields(kind)]


_newest: deque[Scene] = deque(maxlen=1)


def remember(scene: Scene) -> None:
    _newest.append(scene)


def newest_scene() -> Scene:
    """The scene loaded last, for a test that runs a whole command and so never holds the core."""
    return _newest[0]
