"""Tissue that repeats, so that a few prepared frames serve a scan of any size."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from marginscope.simulator.base import Specimen
from marginscope.simulator.settings import SpecimenSettings
from marginscope.simulator.window import Fluorescence, Window

_SEAM_PX = 8
_STEPS = 1 << 13


class Wallpaper(Specimen):
    """Flat and without an edge. It repeats after two tiles, so neighbouring tiles differ."""

    def __init__(
        self, settings: SpecimenSettings, pitch_xy_um: tuple[float, float], pixel_size_um: float
    ) -> None:
        super().__init__((2 * pitch_xy_um[0], 2 * pitch_xy_um[1]))
        width_mm, height_mm = (max(side / 1000, 0.2) for side in self.size_um)
        source = replace(
            settings, width_mm=width_mm, height_mm=height_mm, mimics=0, edge=False
        ).make()
        columns, rows = (max(round(side / pixel_size_um), _SEAM_PX) for side in self.size_um)
        window = Window((0.0, 0.0), (rows + _SEAM_PX, columns + _SEAM_PX), pixel_size_um)
        light = source.fluorescence(window)
        self.stain = source.stain
        self._layers = [
            _join_ends(_join_ends(layer.T).T).copy() for layer in (light.focal, light.haze)
        ]
        self._pitch_um = (self.size_um[0] / columns, self.size_um[1] / rows)

    def fluorescence(self, window: Window, red: bool = False) -> Fluorescence:
        return Fluorescence(
            *(
                window.sample(layer, (0, 0), self._pitch_um, cv2.BORDER_WRAP)
                for layer in self._layers
            )
        )

    def first_repeat(self, xy_um: np.ndarray) -> np.ndarray:
        """The place that looks the same in the first period, to within a fraction of a pixel."""
        return np.rint(xy_um / self.size_um * _STEPS) % _STEPS / _STEPS * self.size_um


wallpaper = lru_cache(1)(Wallpaper)
"""Kept between cores, so that a benchmark's warm-up run pays for making it."""


def _join_ends(layer: np.ndarray) -> np.ndarray:
    """Fade the spare last rows into the first ones."""
    share = np.linspace(1, 0, _SEAM_PX, dtype=np.float32)[:, None]
    layer[:_SEAM_PX] += share * (layer[-_SEAM_PX:] - layer[:_SEAM_PX])
    return layer[:-_SEAM_PX]
