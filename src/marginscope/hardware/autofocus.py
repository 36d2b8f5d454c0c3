"""Find the specimen's surface: only the focal plane carries the pattern."""

import math

import numpy as np

from marginscope.hardware.microscope import Microscope
from marginscope.sectioning.estimation import estimate_pattern, pattern_contrast
from marginscope.sectioning.patterns import Pattern

# Two of these steps are about the spacing of the axial response's side lobes, so that climbing
# from lobe to lobe leads to the main one, and no more than 30% of its height is ever missed.
_STEP_IN_THICKNESSES = 0.35
_LEAST_CONTRAST = 0.008


def find_focus(scope: Microscope, around_z_um: float, range_um: float) -> float | None:
    """The z of greatest pattern contrast within ``range_um`` either side, and within the limits.

    About five frames when the guess is good. None where no surface shows, or with a manual focus.
    The light is on only meanwhile, and the drive is left wherever the search ended.
    """
    if scope.manual_focus or scope.rig.limits.z_um is None:
        return None
    low_um = max(around_z_um - range_um, scope.rig.limits.z_um[0])
    high_um = min(around_z_um + range_um, scope.rig.limits.z_um[1])
    if low_um > high_um:
        return None
    with scope.light():
        return _Search(scope, min(max(around_z_um, low_um), high_um), low_um, high_um).run()


class _Search:
    """Heights are counted in steps from the start."""

    def __init__(self, scope: Microscope, start_um: float, low_um: float, high_um: float) -> None:
        self._scope, self._start_um = scope, start_um
        self._step_um = scope.section_thickness_um * _STEP_IN_THICKNESSES
        self._bounds_um = (low_um, high_um)
        self._pattern: Pattern | None = scope.pattern
        self._contrasts: dict[float, float] = {}

    def run(self) -> float | None:
        low_um, high_um = self._bounds_um
        lowest = math.floor((low_um - self._start_um) / self._step_um)
        highest = math.ceil((high_um - self._start_um) / self._step_um)
        for step in sorted(range(lowest + lowest % 2, highest + 1, 2), key=abs):
            best = max(self._contrasts.values(), default=0.0)
            if self._contrast(step) >= max(_LEAST_CONTRAST, best):
                z_um = self._peak_um(self._climb(self._climb(step, 2), 1))
                if z_um is not None and low_um - self._step_um <= z_um <= high_um + self._step_um:
                    return min(max(z_um, low_um), high_um)
        return None

    def _z_um(self, step: float) -> float:
        return self._start_um + step * self._step_um

    def _contrast(self, step: float) -> float:
        """NaN beyond the limits. A peak at the range's end is still bracketed from outside it."""
        if step not in self._contrasts:
            z_um, margin_um = self._z_um(step), 2.5 * self._step_um
            near = self._bounds_um[0] - margin_um <= z_um <= self._bounds_um[1] + margin_um
            if not (near and self._scope.can_reach(None, z_um)):
                return math.nan
            self._scope.move_to(z_um=z_um)
            self._contrasts[step] = self._measure()
        return self._contrasts[step]

    def _measure(self) -> float:
        dark_counts = self._scope.sensor.dark_counts or 0.0
        if self._pattern is not None:
            return pattern_contrast(self._scope.snap(), self._pattern, dark_counts)
        frames = self._scope.acquire()
        self._pattern = estimate_pattern(frames)
        return (
            0.0
            if self._pattern is None
            else pattern_contrast(frames[0], self._pattern, dark_counts)
        )

    def _climb(self, step: int, stride: int) -> int:
        for direction in (stride, -stride):
            while self._contrast(step + direction) > self._contrast(step):
                step += direction
        return step

    def _peak_um(self, step: int) -> float | None:
        """The top of a Gaussian through three heights, if they have the main lobe's shape."""
        centre, spacing = float(step), 1.0
        for side in (1, -1):
            # Against a limit the top is extrapolated, which only heights close to it can do.
            if math.isnan(self._contrast(step + side)):
                centre, spacing = step - side / 2, 0.5
        three = np.array([self._contrast(centre + offset * spacing) for offset in (-1, 0, 1)])
        if not (three > 0).all():
            return None
        below, middle, above = np.log(three)
        curvature = (2 * middle - below - above) / spacing**2
        # A side lobe is much sharper than the main one; a fixed texture does not fade at all.
        if not 0 < curvature < 1.8 or min(self._contrasts.values()) > 0.7 * self._contrast(step):
            return None
        return self._z_um(centre + float(above - below) / (2 * spacing * curvature))
