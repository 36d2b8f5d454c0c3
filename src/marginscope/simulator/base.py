"""What every specimen offers, be it tissue, a phantom or an image."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from marginscope.simulator.anatomy import Patch
from marginscope.simulator.window import Fluorescence, Window

GLASS_HAZE = 0.016
"""Stray light and loose dye, so that lit glass is brighter than a dark frame."""


class Specimen(ABC):
    """Centred on (0, 0), with its surface about z = 0."""

    foci: Sequence[Patch] = ()
    mimics: Sequence[Patch] = ()
    fragments: Sequence[Patch] = ()
    bubbles: Sequence[Patch] = ()
    stain = 1.0

    def __init__(self, size_um: tuple[float, float]) -> None:
        self.size_um = size_um
        self._surface = np.zeros(6)

    @abstractmethod
    def fluorescence(self, window: Window, red: bool = False) -> Fluorescence:
        """New arrays of the light from the dye at full stain, without that of the glass."""

    def truth(self, window: Window) -> np.ndarray:
        """Each pixel's ``Tissue``. Phantoms and images are all ``GLASS``."""
        return np.zeros(window.shape, np.uint8)

    def centres_rc_px(self, window: Window) -> np.ndarray:
        """The (row, column) of each nucleus or bead in the window."""
        centres = window.rc_px(*self._centres_xy_um(window).T)
        return centres[((centres >= -0.5) & (centres < np.array(window.shape) - 0.5)).all(1)]

    def whole(self, pixel_size_um: float = 1.5) -> Window:
        columns, rows = (math.ceil(side / pixel_size_um) for side in self.size_um)
        return Window((0.0, 0.0), (rows, columns), pixel_size_um)

    def shape_surface(self, rng: np.random.Generator, relief_um: float) -> None:
        """Tilt and curve the surface so that its height spans ``relief_um`` within the size."""
        tilt = rng.uniform(0, 2 * np.pi)
        self._surface = np.array([0, np.cos(tilt), np.sin(tilt), *rng.uniform(-0.8, 0.8, 3)])
        x, y = np.meshgrid(*(np.linspace(-side / 2, side / 2, 33) for side in self.size_um))
        heights = self.surface_um(x, y)
        self._surface[0] = -(heights.max() + heights.min()) / 2
        self._surface *= relief_um / np.ptp(heights)

    def surface_um(self, x_um: np.ndarray | float, y_um: np.ndarray | float) -> np.ndarray:
        """The z at which each point is in focus."""
        u, v = (
            np.clip(2 * a / s, -1.2, 1.2) for a, s in zip((x_um, y_um), self.size_um, strict=True)
        )
        level, du, dv, uu, uv, vv = self._surface
        return level + u * (du + uu * u + uv * v) + v * (dv + vv * v)

    def _centres_xy_um(self, window: Window) -> np.ndarray:
        return np.empty((0, 2))
