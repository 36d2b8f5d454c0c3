"""Tissue stained with acridine orange."""

import math

import cv2
import numpy as np

from marginscope.simulator import cells
from marginscope.simulator.anatomy import (
    DEPTH,
    EDGE,
    FAT,
    LATTICE_UM,
    PATCH,
    PATCH_TISSUE,
    STAIN,
    Anatomy,
    Lattice,
    Tissue,
)
from marginscope.simulator.base import Specimen
from marginscope.simulator.window import PSF_SIGMA_UM, Fluorescence, Window, blur

# Indexed by Tissue; the first row is green emission and the second red.
_CYTOPLASM = np.array(
    [[0, 0.24, 0.09, 0.17, 0.2, 0.12, 0.14], [0, 0.8, 0.06, 0.2, 0.22, 0.2, 0.16]]
)
_HAZE = np.array(
    [[0, 0.62, 0.17, 0.8, 0.65, 0.8, 0.7], [0, 1.0, 0.12, 0.42, 0.4, 0.45, 0.4]], np.float32
)
_NUCLEI = (1.0, 0.15)

_CANVAS_UM = 3.0
_HAZE_SIGMA_UM = 26.0
_NUCLEI_REACH_UM = 80.0
_LATTICE_MARGIN_UM = 200.0
_BORDER_PX = 6


class TissueSpecimen(Specimen):
    def __init__(
        self, rng: np.random.Generator, size_um: tuple[float, float], anatomy: Anatomy
    ) -> None:
        super().__init__(size_um)
        self._anatomy = anatomy
        self._seed = int(rng.integers(1 << 62))
        self._uptake = rng.uniform(0.85, 1.15, len(Tissue))
        waves = np.hypot(*np.meshgrid(np.fft.rfftfreq(256), np.fft.fftfreq(256)))
        spectrum = np.fft.rfft2(rng.normal(size=(256, 256))) * np.exp(-((waves / 0.09) ** 2))
        grain = np.fft.irfft2(spectrum)
        self._grain = (grain / grain.std()).astype(np.float32)

    def fluorescence(self, window: Window, red: bool = False) -> Fluorescence:
        wide = window.padded(_BORDER_PX)
        lattice = self._lattice(window)
        if lattice.planes[EDGE].max() < -LATTICE_UM:
            return Fluorescence(*np.zeros((2, *window.shape), np.float32))
        focal = self._cytoplasm(wide, lattice, red)
        cells.paint_nuclei(self._nuclei(wide, lattice), wide.to_px, _NUCLEI[red], focal)
        # The soft edge with which nuclei are drawn is already part of the blur.
        sigma_px = math.sqrt(max((PSF_SIGMA_UM / window.pixel_size_um) ** 2 - 0.19, 0))
        inner = np.s_[_BORDER_PX:-_BORDER_PX]
        focal = np.ascontiguousarray(blur(focal, sigma_px)[inner, inner])
        return Fluorescence(focal, self._haze(window, lattice, red))

    def truth(self, window: Window) -> np.ndarray:
        lattice = self._lattice(window)

        def plane(index: int, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
            return window.sample(
                lattice.planes[index], lattice.origin_xy_um, LATTICE_UM, interpolation=interpolation
            )

        return _tissues(
            plane(EDGE), plane(FAT), plane(PATCH), plane(PATCH_TISSUE, cv2.INTER_NEAREST)
        )

    def _centres_xy_um(self, window: Window) -> np.ndarray:
        return self._nuclei(window, self._lattice(window))[:, [cells.X, cells.Y]]

    def _lattice(self, window: Window) -> Lattice:
        border_um = 2 * (_BORDER_PX + 3) * window.pixel_size_um
        return self._anatomy.lattice(window, _LATTICE_MARGIN_UM + border_um)

    def _nuclei(self, window: Window, lattice: Lattice) -> np.ndarray:
        bounds_um = window.bounds_um(_NUCLEI_REACH_UM)
        return cells.grow_nuclei(lattice.planes, lattice.origin_xy_um, bounds_um, self._seed)

    def _cytoplasm(self, window: Window, lattice: Lattice, red: bool) -> np.ndarray:
        pitch_um = max(_CANVAS_UM, float(window.pixel_size_um))
        i0, j0, i1, j1 = (math.floor(bound / pitch_um) for bound in window.bounds_um())
        canvas = np.empty((j1 - j0 + 2, i1 - i0 + 2), np.float32)
        levels = _CYTOPLASM[int(red)] * self._uptake
        cells.paint_cytoplasm(
            lattice.planes,
            lattice.origin_xy_um,
            (i0, j0),
            pitch_um,
            self._seed,
            levels,
            self._grain,
            canvas,
        )
        return window.sample(canvas, (i0 * pitch_um, j0 * pitch_um), pitch_um)

    def _haze(self, window: Window, lattice: Lattice, red: bool) -> np.ndarray:
        planes = lattice.planes
        tissues = _tissues(planes[EDGE], planes[FAT], planes[PATCH], planes[PATCH_TISSUE])
        glow = _HAZE[int(red)][tissues] * planes[STAIN] * planes[DEPTH]
        return window.sample(
            blur(glow, _HAZE_SIGMA_UM / LATTICE_UM), lattice.origin_xy_um, LATTICE_UM
        )


def _tissues(edge: np.ndarray, fat: np.ndarray, patch: np.ndarray, kind: np.ndarray) -> np.ndarray:
    normal = np.where(fat > 0, np.uint8(Tissue.FAT), np.uint8(Tissue.MUSCLE))
    return np.where(patch > 0, kind.astype(np.uint8), normal) * (edge > 0)
