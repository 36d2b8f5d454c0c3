"""Tell tissue from glass on a bright-field slide, so that only tissue is read and measured."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from shapely.geometry.base import BaseGeometry

from marginscope.errors import InputError
from marginscope.images.regions import rasterise
from marginscope.images.slides import Slide, View, Window
from marginscope.progress import Progress, no_progress

_OVERVIEW_SIDE_PX = 3072
_BLACK = 24


@dataclass(frozen=True)
class Tissue:
    """Where tissue lies, on an overview of the slide."""

    overview: np.ndarray
    downsample: float
    stained: np.ndarray
    """True on tissue, in the overview's pixels, inside ``area`` or not."""
    glass_rgb: np.ndarray
    area: BaseGeometry | None
    """What the user's regions select; ``None`` is the whole slide."""

    @cached_property
    def selected(self) -> np.ndarray:
        """Tissue inside the area, in the overview's pixels."""
        return self.mask(Window(0, 0, *self.stained.shape), self.downsample)

    @property
    def is_grey(self) -> bool:
        """Whether the image has no colour to tell stains apart by."""
        some = self.overview[::2, ::2]
        return all(np.array_equal(some[..., 0], some[..., channel]) for channel in (1, 2))

    def mask(self, window: Window, downsample: float = 1.0) -> np.ndarray:
        """Tissue inside the area, for a window of the view with this ``downsample``."""
        rows, columns = (
            np.clip(
                (np.arange(start, start + count) + 0.5) * downsample / self.downsample, 0, n - 1
            ).astype(np.intp)
            for start, count, n in zip(window[:2], window[2:], self.stained.shape, strict=True)
        )
        mask = self.stained[rows].take(columns, axis=1)
        return mask if self.area is None else mask & rasterise(self.area, window, downsample)

    def windows(
        self, view: View, size_px: int = 2048, *, margin_px: int = 0, least_px: float = 0
    ) -> list[Window]:
        """The squares of the view, row by row, with tissue of the area in or near them.

        More than ``least_px`` pixels of tissue must lie within ``margin_px``, which skips dust.
        """
        selected = self.selected
        scale = view.downsample / self.downsample

        def holds_tissue(window: Window) -> bool:
            near = tuple(
                slice(max(int(part.start * scale) - 1, 0), math.ceil(part.stop * scale) + 1)
                for part in window.grown(margin_px).slices()
            )
            return bool(selected[near].any() and self.stained[near].sum() > least_px * scale**2)

        return list(filter(holds_tissue, view.whole.split(size_px)))


def resampled(grid: np.ndarray, zoom: float, shape: tuple[int, ...], how: int) -> np.ndarray:
    """A map on another grid of the same slide. Their corners coincide; their extents need not."""
    matrix = np.array([[zoom, 0, zoom / 2 - 0.5], [0, zoom, zoom / 2 - 0.5]])
    return cv2.warpAffine(grid, matrix, shape[1::-1], flags=how, borderMode=cv2.BORDER_REPLICATE)


def find_tissue(
    slide: Slide,
    area: BaseGeometry | None = None,
    progress: Progress = no_progress,
    *,
    least_um2: float = 2500,
) -> Tissue:
    """Find the tissue, or refuse a slide or an area with no more than ``least_um2`` of it."""
    view = slide.fitting(_OVERVIEW_SIDE_PX)
    overview = view.read(progress=progress)
    sample = overview[::8, ::8]
    if np.mean((sample.max(axis=2) > 100) | (sample.min(axis=2) > _BLACK)) < 0.02:
        raise InputError(
            f"{slide.path} is nearly black, so no stained tissue can be seen. If it is a "
            "fluorescence image, give a bright-field one instead."
        )
    pixel_um = view.pixel_size_um if slide.pixel_size_um else None
    glass_rgb = glass_colour(overview)
    stained = stained_pixels(overview, glass_rgb, pixel_um)
    tissue = Tissue(overview, view.downsample, stained, glass_rgb, area)
    within = stained.size if area is None else area.area / view.downsample**2
    # Without a scale, a thousandth of the area stands for the default.
    least = min(least_um2 / pixel_um**2, 0.05 * within) if pixel_um else least_um2 * within / 2.5e6
    if np.count_nonzero(tissue.selected) <= least:
        where = "" if area is None else " inside the regions"
        raise InputError(
            f"No tissue was found in {slide.path}{where}, only glass. "
            f"Check that it is the right {'image' if area is None else 'regions file'}."
        )
    return tissue


def has_colour(rgb: np.ndarray) -> bool:
    return bool(np.ptp(rgb[::4, ::4], axis=2).max() > 4)


def glass_colour(rgb: np.ndarray) -> np.ndarray:
    """The colour of bare glass; near white if the picture shows none."""
    step = max(round(math.sqrt(rgb.size / 3e5)), 1)
    pixels = rgb[::step, ::step].reshape(-1, 3)
    darkest = pixels.min(axis=1)
    # Pure white may be padding around a scan whose real glass is a little darker.
    lit = (
        (darkest < 255)
        if np.mean((darkest > 200) & (darkest < 255)) > 0.2
        else np.ones(len(pixels), bool)
    )
    colour = np.median(pixels[lit & (darkest >= np.percentile(darkest[lit], 95))], axis=0)
    neutral = np.ptp(colour) < 0.12 * colour.max() and colour.min() > 150
    return colour if neutral else np.full(3, 245.0)


def stained_pixels(rgb: np.ndarray, glass_rgb: np.ndarray, pixel_um: float | None) -> np.ndarray:
    """Tissue is coloured, or much darker than glass, or a little darker and textured.

    Uneven lighting is none of these. Gaps of less than about 20 µm count as tissue.
    """
    smooth = cv2.blur(rgb, (3, 3))
    relative = cv2.split(cv2.transform(smooth, np.diag(200 / glass_rgb)))
    darkest = cv2.min(cv2.min(relative[0], relative[1]), relative[2])
    brightest = cv2.max(cv2.max(relative[0], relative[1]), relative[2])
    rough = cv2.morphologyEx(darkest, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    coloured = (brightest - darkest > 9) & (darkest < 192)
    mask = (coloured | (darkest < 110) | ((darkest < 186) & (rough > 10))).view(np.uint8)
    gap_px = int(np.clip(10 / pixel_um, 1, 40)) * 2 + 1 if pixel_um else 21
    closed = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((gap_px, gap_px), np.uint8))
    return closed.view(bool) & ~_unscanned(brightest < _BLACK)


def _unscanned(black: np.ndarray) -> np.ndarray:
    """Broad black that reaches the edge is a scanner's filling or an eyepiece's rim, not tissue."""
    if not (black[[0, -1]].any() or black[:, [0, -1]].any()):
        return np.zeros_like(black)
    broad = np.ones((max(black.shape) // 60 * 2 + 1,) * 2, np.uint8)
    framed = np.pad(
        cv2.morphologyEx(black.view(np.uint8), cv2.MORPH_OPEN, broad), 1, constant_values=1
    )
    cv2.floodFill(framed, None, (0, 0), (2,))
    return cv2.dilate((framed[1:-1, 1:-1] == 2).view(np.uint8), np.ones((11, 11), np.uint8)).view(
        bool
    )
