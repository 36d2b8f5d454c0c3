"""What every measurement needs: the right slide, a sound exposure, focus, and the operator."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.errors import DeviceError, MarginscopeError
from marginscope.hardware.autofocus import find_focus
from marginscope.hardware.camera import Frame
from marginscope.hardware.microscope import Microscope
from marginscope.progress import Progress

Picture = NDArray[np.float32]

UNIFORM = "uniform"
TARGET = "target"
_SLIDES = {
    UNIFORM: "the uniform fluorescent slide",
    TARGET: "a slide with fine, irregular detail (the 10 µm bead phantom will do)",
}
_LONGEST_EXPOSURE_MS = 5000.0
_LEAST_SIGNAL_COUNTS = 20
_BEAD_FRAMES = 4


class Unmeasurable(DeviceError):
    """The devices answer, but the picture lacks the light or the pattern that was expected."""


def centre(frame: NDArray[np.generic]) -> Picture:
    """The middle half of each axis, where vignetting and distortion are least."""
    rows, columns = (slice(side // 4, side - side // 4) for side in frame.shape)
    return frame[rows, columns].astype(np.float32)


class Bench:
    """A microscope under calibration. Its light is on only inside the measurements."""

    def __init__(self, scope: Microscope, progress: Progress) -> None:
        self.scope, self.progress = scope, progress
        self.home_xy_um = scope.position()[:2]

    @property
    def dark_counts(self) -> float:
        return self.scope.sensor.dark_counts or 0.0

    def mount(self, slide: str) -> None:
        """``UNIFORM``, ``TARGET`` or ``beads-6``. The simulator changes its own slides."""
        if self.scope.has_scene:
            self.scope.set_property("Scene", "Specimen", slide)
            return
        name = _SLIDES.get(slide) or f"the {slide.removeprefix('beads-')} µm bead phantom"
        if self.scope.prompt or not self.scope.simulated:
            self.scope.ask(f"Put {name} on the stage, and bring it into focus.")
        self.home_xy_um = self.scope.position()[:2]

    def move_from_home(self, offset_xy_um: tuple[float, float]) -> tuple[float, float]:
        x_um, y_um = np.add(self.home_xy_um, offset_xy_um)
        return self.scope.move_to((x_um, y_um))[:2]

    def signal(self, frame: Frame) -> Picture:
        return frame.astype(np.float32) - np.float32(self.dark_counts)

    def expose(self, share: float, take: Callable[[], Frame] | None = None) -> None:
        """Set the exposure that brings the brightest detail to this share of the camera's range."""
        scope = self.scope
        take = take or partial(scope.snap, None)
        for _ in range(10):
            dark = float(np.median(centre(take())))
            with scope.light():
                frame = take()
            # The median filter keeps hot pixels from setting the exposure.
            peak = float(cv2.medianBlur(frame, 3).max()) - dark
            full = scope.sensor.saturation_counts or 2 ** max(12, int(frame.max()).bit_length()) - 1
            factor = share * (full - dark) / max(peak, 1)
            if peak > _LEAST_SIGNAL_COUNTS and np.mean(frame == frame.max()) > 1e-3:
                factor = 0.3
            if 0.85 < factor < 1.15 or (factor > 1 and scope.exposure_ms >= _LONGEST_EXPOSURE_MS):
                break
            scope.exposure_ms = min(scope.exposure_ms * min(factor, 16), _LONGEST_EXPOSURE_MS)
        if peak < _LEAST_SIGNAL_COUNTS or peak < 10 * float(centre(take()).std()):
            raise Unmeasurable(
                "Opening the shutter makes no difference to the picture. Check the lamp, the "
                "shutter, the SLM and the slide, and shield the microscope from room light."
            )

    def picture_beads(self, size_um: float) -> Picture:
        """Mount that phantom, focus, and average a few frames under even light."""
        self.mount(f"beads-{size_um:g}")
        self.expose(0.5)
        self.focus_on_detail()
        self.expose(0.7)
        with self.scope.light():
            frames = [self.signal(self.scope.snap(None)) for _ in range(_BEAD_FRAMES)]
        return np.asarray(np.mean(frames, axis=0), np.float32)

    def focus_on_pattern(self) -> float | None:
        """Go to where the stripes are sharpest, if they can be found. Gives that z."""
        scope = self.scope
        start_um = scope.position()[2]
        z_um = find_focus(scope, start_um, 3 * scope.section_thickness_um)
        scope.move_to(z_um=start_um if z_um is None else z_um)
        return z_um

    def focus_on_detail(self) -> None:
        """Go to where the slide's own detail is sharpest.

        A spot's variance grows with the square of defocus and its energy falls as the variance
        does, so the reciprocal of the energy is a parabola, whose vertex a few frames fix well.
        """
        scope = self.scope
        if scope.manual_focus:
            return
        start_um, step_um = scope.position()[2], scope.section_thickness_um / 8
        widths: dict[int, float] = {}

        def width(step: int) -> float:
            if step not in widths:
                z_um = start_um + step * step_um
                if abs(step) > 24 or not scope.can_reach(None, z_um):
                    return math.inf
                scope.move_to(z_um=z_um)
                widths[step] = 1 / max(_detail_energy(scope.snap(None)), 1e-12)
            return widths[step]

        best = 0
        with scope.light():
            while (found := min(range(best - 2, best + 3), key=width)) != best:
                best = found
        steps = [step for step in widths if abs(step - best) <= 2]
        vertex = float(best)
        if len(steps) > 2:
            curvature, slope, _ = np.polyfit(steps, [widths[step] for step in steps], 2)
            if curvature > 0:
                vertex = float(np.clip(-slope / (2 * curvature), min(steps), max(steps)))
        scope.move_to(z_um=start_um + vertex * step_um)


@contextmanager
def on_bench(scope: Microscope, progress: Progress) -> Iterator[Bench]:
    """Lends the microscope out, and puts its settings back however the measurement ends."""
    kept = (scope.geometry, scope.sensor, scope.pattern, scope.section_thickness_um)
    settle_ms, backlash_xy_um, lut = scope.settle_ms, scope.backlash_xy_um, scope.lut
    exposure_ms = scope.exposure_ms
    specimen = scope.get_property("Scene", "Specimen") if scope.has_scene else None

    def restore_devices() -> None:
        scope.set_lut(lut)
        scope.exposure_ms = exposure_ms
        if specimen is not None:
            scope.set_property("Scene", "Specimen", specimen)

    try:
        yield Bench(scope, progress)
    finally:
        scope.geometry, scope.sensor, scope.pattern, scope.section_thickness_um = kept
        scope.set_settling(settle_ms)
        scope.set_backlash(backlash_xy_um)
        with suppress(MarginscopeError):
            scope.run(restore_devices, haltable=False)


def _detail_energy(frame: Frame) -> float:
    """The power in fine detail, over that in coarse detail so that flicker cancels."""
    picture = frame.astype(np.float32)
    coarse = cv2.blur(picture, (15, 15))
    detail = cv2.GaussianBlur(picture, (0, 0), 0.8) - coarse
    return float(detail.var()) / max(float((coarse - cv2.blur(coarse, (61, 61))).var()), 1e-12)
