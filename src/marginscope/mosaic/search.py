"""Finding, to about a pixel, the one shift at which two images show the same thing."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from marginscope.mosaic.overlap import Image, Point, halve, nearest_pixel, shared_regions
from marginscope.mosaic.spectra import cross_spectrum, magnitudes, rescale

LEAST_OVERLAP_PX = 7

_LEAST_SEARCH_PX = 8  # A peak can be judged only against its surroundings.
_LEAST_COARSE_SIDE_PX = 14
_LEAST_COARSE_AREA_PX = 1500
_MOST_LEVELS = 3  # Coarser answers would start the refinement too far away.
_PEAK_RADIUS_PX = 3
_LEAST_SIGNIFICANCE = 6.0
_LARGEST_RIVAL = 0.65
_WHITENING_KNEE = 8.0


def likely_shifts(a: Image, b: Image, expected: Point, reach_px: float) -> Iterator[Point]:
    """Where b's origin may lie in a: at each scale, the one shift that stands out, if any does.

    Coarse copies go first: they are cheap, and show soft texture best. Fine ones tell apart the
    repeats of a regular texture.
    """
    slack = max(math.ceil(min(reach_px, sum(a.shape))) + 1, _LEAST_SEARCH_PX)
    in_a, in_b = shared_regions(a.shape, b.shape, nearest_pixel(expected), slack)
    corner = in_a[0].start - in_b[0].start, in_a[1].start - in_b[1].start
    levels = [(a[in_a], b[in_b])]
    if min(*levels[0][0].shape, *levels[0][1].shape) < LEAST_OVERLAP_PX:
        return
    while len(levels) < _MOST_LEVELS and all(_worth_halving(part) for part in levels[-1]):
        levels.append((halve(levels[-1][0]), halve(levels[-1][1])))
    for level in reversed(range(len(levels))):
        step = 2**level
        centre = nearest_pixel(((expected[0] - corner[0]) / step, (expected[1] - corner[1]) / step))
        found = _correlate(*levels[level], centre, max(slack // step + 1, _LEAST_SEARCH_PX))
        if found is not None:
            yield corner[0] + step * found[0], corner[1] + step * found[1]


def _worth_halving(image: Image) -> bool:
    return min(image.shape) >= 2 * _LEAST_COARSE_SIDE_PX and image.size >= 4 * _LEAST_COARSE_AREA_PX


def _correlate(a: Image, b: Image, centre: tuple[int, int], reach: int) -> Point | None:
    rows, row_overlaps, height = _candidates(a.shape[0], b.shape[0], centre[0], reach)
    columns, column_overlaps, width = _candidates(a.shape[1], b.shape[1], centre[1], reach)
    if min(rows.size, columns.size) < 3:
        return None
    cross = cross_spectrum(_detail(a), _detail(b), (height, width))
    noise = _whiten(cross)
    if not noise > 0:
        return None
    cv2.idft(cross, cross, cv2.DFT_REAL_OUTPUT)
    surface = cross.take(rows, 0).take(columns, 1)
    # Chance agreement grows as the root of the area compared.
    surface *= np.sqrt(a.shape[0] * b.shape[0] / (cross.shape[0] * row_overlaps))[:, None]
    surface *= np.sqrt(a.shape[1] * b.shape[1] / (cross.shape[1] * column_overlaps))
    peak = _lone_peak(surface, _LEAST_SIGNIFICANCE * noise)
    return None if peak is None else (float(rows[0] + peak[0]), float(columns[0] + peak[1]))


def _candidates(
    length_a: int, length_b: int, centre: int, reach: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Shifts along one axis, the overlap at each, and the length at which none wraps round."""
    first = max(centre - reach, LEAST_OVERLAP_PX - 1 - length_b)
    last = min(centre + reach, length_a - LEAST_OVERLAP_PX + 1)
    shifts = np.arange(first, last + 1)
    overlaps = np.minimum(length_a, shifts + length_b) - np.maximum(shifts, 0)
    return shifts, overlaps.astype(np.float32), max(length_a, length_b) + max(-first, last, 0)


def _detail(image: Image) -> Image:
    """Band-pass, and rein in the brightest specks so that one of them cannot decide a match."""
    smooth: Image = np.asarray(cv2.GaussianBlur(image, (3, 3), 0))
    smooth -= cv2.blur(smooth, (9, 9))
    limit = 4 * cv2.norm(smooth, cv2.NORM_L1) / smooth.size
    if limit > 0:
        smooth /= np.abs(smooth) + np.float32(limit)
    return smooth


def _whiten(cross: Image) -> float:
    """Level the strong frequencies, to sharpen the peak; returns the correlation's mean size."""
    sizes = magnitudes(cross)
    factors = 1 / (sizes + np.float32(_WHITENING_KNEE * np.sqrt(sizes).mean() ** 2 + 1e-15))
    rescale(cross, factors)
    return float(cv2.norm(cross)) * math.sqrt(2)


def _lone_peak(surface: Image, least_height: float) -> Point | None:
    """The summit, unless it is low, on the rim, or has a rival (a repeat, or a ridge)."""
    _, height, _, (c, r) = cv2.minMaxLoc(surface)
    if height < least_height or not (0 < r < len(surface) - 1 and 0 < c < surface.shape[1] - 1):
        return None
    summit = r + _vertex(*surface[r - 1 : r + 2, c]), c + _vertex(*surface[r, c - 1 : c + 2])
    near = _PEAK_RADIUS_PX
    surface[max(r - near, 0) : r + near + 1, max(c - near, 0) : c + near + 1] = 0
    return summit if surface.max() < _LARGEST_RIVAL * height else None


def _vertex(before: float, peak: float, after: float) -> float:
    return float((after - before) / (2 * (2 * peak - before - after)))
