"""Describe every 128 px window of a piece of a slide: its features, tissue and sharpness."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Literal

import cv2
import numpy as np

from marginscope.histology.tissue import stained_pixels
from marginscope.histology.viability.morphology import FRAME_PX, Kind, Morphology, halved
from marginscope.histology.viability.texture import (
    CELL_PX,
    FEATURES,
    MARGIN_PX,
    cell_histograms,
    window_sums,
)
from marginscope.images.slides import View, Window

Method = Literal["morphology", "paper"]
PIECE_PX = 1024
LEAST_TISSUE = 0.3
"""A window with less tissue than this share of its area is not judged."""
# Of a smooth picture, the two bands of _sharpness keep amounts in the ratio of their variances.
_WHOLLY_BLURRED = 0.25


@dataclass(frozen=True)
class Windows:
    """One entry for each window. The first 224 features are the paper's histograms."""

    features: np.ndarray
    tissue: np.ndarray
    sharpness: np.ndarray
    inside: np.ndarray
    """The share of the window that lies within the image."""

    def __getitem__(self, which: np.ndarray | slice) -> Windows:
        return Windows(*(getattr(self, field.name)[which] for field in fields(self)))

    @staticmethod
    def joined(parts: Sequence[Windows]) -> Windows:
        return Windows(
            *(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Windows))
        )


@dataclass(frozen=True)
class Describer:
    """How pixels become features."""

    method: Method
    pixel_size_um: float
    var_edges: Sequence[Sequence[float]]

    def describe(
        self,
        view: View,
        piece: Window,
        glass_rgb: np.ndarray,
        alter: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> Windows:
        """The windows that start in ``piece``, as a grid. The piece starts on a cell's corner."""
        seen = Window(*piece[:2], piece.height + CELL_PX, piece.width + CELL_PX).overlap(view.whole)
        rows, columns = (max(-(-n // CELL_PX), 2) for n in seen[2:])
        framed = Window(*piece[:2], rows * CELL_PX, columns * CELL_PX).grown(FRAME_PX)
        rgb = view.read(framed)
        if alter:
            rgb = alter(rgb)
        inside = np.zeros(rgb.shape[:2], np.uint8)
        inside[seen.slices(framed)] = 1
        on_tissue = _Means(inside & stained_pixels(rgb, glass_rgb, self.pixel_size_um))
        area = _Means(inside).weight
        tissue = on_tissue.weight / area

        def histograms(picture: np.ndarray) -> np.ndarray:
            counts = np.zeros((rows, columns, FEATURES), np.float32)
            found = cell_histograms(
                picture[seen.grown(MARGIN_PX).slices(framed)], self.var_edges, seen[:2]
            )
            counts[: found.shape[0], : found.shape[1]] = found
            if self.method == "morphology":
                counts *= on_tissue.cells[..., None] + 1e-6
            sums = window_sums(counts)
            return 2 * sums / sums.sum(axis=2, keepdims=True)

        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        features = [histograms(grey)]
        if self.method == "morphology":
            morphology = Morphology(rgb, glass_rgb)
            features += [histograms(morphology.nuclear_picture()), 1 - tissue]
            features += [on_tissue.of(image) for _, image in morphology.maps()]
        return Windows(np.dstack(features), tissue, _sharpness(grey, on_tissue), area / 4)

    def describe_all(
        self,
        view: View,
        glass_rgb: np.ndarray,
        pieces: Sequence[Window],
        alter: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> Windows:
        """The windows of several pieces, in one list."""
        grids = [self.describe(view, piece, glass_rgb, alter) for piece in pieces]
        return Windows.joined([grid[grid.inside > 0] for grid in grids])


def window_starts(view: View) -> Window:
    """The part of a view in which windows start. The last ones may overhang the image."""
    return Window(0, 0, *(max(-(-n // CELL_PX) - 1, 1) * CELL_PX for n in view.shape))


@cache
def feature_kinds() -> np.ndarray:
    """The kind of each feature of the morphology method."""
    blank = Morphology(np.zeros((CELL_PX, CELL_PX, 3), np.uint8), np.full(3, 255.0))
    return np.array(
        [Kind.PATTERN] * 2 * FEATURES + [Kind.HOST] + [kind for kind, _ in blank.maps()]
    )


class _Means:
    """Means over each window's share of a mask, for maps of a framed piece at any reduction."""

    def __init__(self, mask: np.ndarray) -> None:
        self._columns = mask.shape[1] // CELL_PX
        self._masks = {len(mask): mask.astype(np.float32)}
        self.cells = self._pooled(self._masks[len(mask)])
        self.weight = window_sums(self.cells)

    def _pooled(self, image: np.ndarray) -> np.ndarray:
        return _halved_to(image, self._columns)[1:-1, 1:-1]

    def of(self, image: np.ndarray) -> np.ndarray:
        while len(image) not in self._masks:
            coarser = halved(self._masks[min(self._masks)])
            self._masks[len(coarser)] = coarser
        return window_sums(self._pooled(image * self._masks[len(image)])) / np.maximum(
            self.weight, 1e-6
        )


def least_sharpness(sharp: Windows) -> float:
    """Where blur begins: two thirds of the way from the examples' usual sharpness to none."""
    usual = float(np.median(sharp.sharpness[sharp.tissue >= LEAST_TISSUE]))
    return min(_WHOLLY_BLURRED + (usual - _WHOLLY_BLURRED) / 3, 0.8 * usual)


def _sharpness(grey: np.ndarray, on_tissue: _Means) -> np.ndarray:
    """Fine detail over coarser detail, which blur lowers and the depth of stain does not."""
    levels = grey.astype(np.float32)
    fine, middle, coarse = (
        cv2.GaussianBlur(levels, (n, n), sigma) for n, sigma in ((7, 0.7), (11, 1.4), (19, 2.8))
    )
    # Ratios are taken in squares of 32 px, or else one sharp edge would speak for a whole window.
    detail, outline = (
        _halved_to(band * band, grey.shape[1] // 32) for band in (fine - middle, middle - coarse)
    )
    # Where blur has left nothing else, a grey level of noise must not pass for detail.
    return on_tissue.of(np.sqrt(np.maximum(detail - 0.06, 0) / (outline + 0.02)))


def _halved_to(image: np.ndarray, width: int) -> np.ndarray:
    """OpenCV halves with vector instructions, but sums larger squares pixel by pixel."""
    while image.shape[1] > width:
        image = halved(image)
    return image
