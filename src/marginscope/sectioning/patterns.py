"""The stripes: what is sent to the light modulator, and what the camera sees of them."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from marginscope.errors import InputError


@dataclass(frozen=True)
class Pattern:
    """As the camera sees it: frame n is lit by ``1 + m cos(2 pi (k . rc) + phases_rad[n])``.

    ``k`` is ``wave_rc_per_px``, ``rc`` a pixel's (row, column) and ``m`` the ``modulation``.
    """

    wave_rc_per_px: tuple[float, float]
    phases_rad: tuple[float, ...]
    modulation: float | None = None

    @property
    def period_px(self) -> float:
        return 1 / math.hypot(*self.wave_rc_per_px)

    @property
    def angle_deg(self) -> float:
        """The direction in which the light varies, from the columns' axis towards the rows'."""
        return math.degrees(math.atan2(*self.wave_rc_per_px))


def even_phases(count: int) -> tuple[float, ...]:
    """``count`` equal steps through one period, from zero."""
    return tuple(math.tau * step / count for step in range(count))


def sinusoid(
    shape: tuple[int, int],
    period_px: float,
    phase_rad: float,
    angle_deg: float = 0.0,
    *,
    lut: ArrayLike | None = None,
    binary: bool = False,
) -> NDArray[np.uint8]:
    """The modulator's image for light ``(1 + cos(2 pi s / period_px + phase_rad)) / 2``.

    ``s`` is ``column cos(angle) + row sin(angle)``. ``lut`` gives, for each wanted light level
    0..255, the grey level to send. A ``binary`` pattern, for a micromirror device, is 0 or 255.
    """
    if not (math.isfinite(period_px) and period_px >= 2):
        raise InputError(
            f"A period of {period_px} modulator pixels cannot be shown. Use 2 or more."
        )
    angle = math.radians(angle_deg)
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    turns = columns * (math.cos(angle) / period_px) + phase_rad / math.tau
    if angle_deg:
        turns = turns + rows * (math.sin(angle) / period_px)
    if binary:
        # The nudge sends mirrors that lie exactly on an edge the same way in every period and
        # phase; rounding would otherwise make the stripes' width differ between frames.
        image = np.where((turns + 0.25 + 1e-9) % 1 < 0.5, 255, 0).astype(np.uint8)
    else:
        image = np.rint(127.5 * (1 + np.cos(math.tau * turns))).astype(np.uint8)
        if lut is not None:
            image = _grey_levels(lut)[image]
    return np.broadcast_to(image, shape).copy()


def _grey_levels(lut: ArrayLike) -> NDArray[np.uint8]:
    levels = np.asarray(lut, dtype=np.float64)
    if levels.shape != (256,) or not np.all((levels >= 0) & (levels <= 255)):
        raise InputError("A look-up table has 256 grey levels from 0 to 255. Calibrate again.")
    return np.rint(levels).astype(np.uint8)
