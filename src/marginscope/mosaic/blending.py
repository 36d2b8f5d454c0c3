"""Feathered, sub-pixel blending of placed tiles."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from marginscope.kernels import kernel
from marginscope.mosaic.overlap import Image, Point, as_image, nearest_pixel, shared_regions


def blend(
    window_rc_px: tuple[int, int, int, int],
    tiles: Iterable[tuple[Point, NDArray[np.generic]]],
    *,
    fill: float = 0.0,
) -> Image:
    """The mosaic inside a window (row, column, height, width); `fill` where no tile lies.

    Each tile's weight falls linearly to its edges. A pixel does not depend on the window.
    """
    row, column, height, width = (int(value) for value in window_rc_px)
    mosaic = np.full((height, width), fill, np.float32)
    weights = np.zeros((height, width), np.float32)
    for origin, tile in tiles:
        top, left = nearest_pixel(origin)
        into, source = shared_regions(mosaic.shape, tile.shape, (top - row, left - column))
        if mosaic[into].size == 0:
            continue
        _merge(
            mosaic,
            weights,
            (into[0].start, into[1].start),
            as_image(tile),
            (source[0].start, source[0].stop, source[1].start, source[1].stop),
            (float(top - origin[0]), float(left - origin[1])),
        )
    return mosaic


@kernel()
def _cubic(shift: float) -> tuple[int, Image]:
    """The first of four Catmull-Rom taps that read `shift` further on, and their weights."""
    first = math.floor(shift)
    t = shift - first
    taps = [
        t * (t * (2 - t) - 1),
        t * t * (3 * t - 5) + 2,
        t * (t * (4 - 3 * t) + 1),
        t * t * (t - 1),
    ]
    return first - 1, (np.array(taps) / 2).astype(np.float32)


@kernel()
def _mix(out: Image, taps: Image, a: Image, b: Image, c: Image, d: Image) -> None:
    if taps[1] == 1:
        for i in range(len(out)):
            out[i] = b[i]
        return
    for i in range(len(out)):
        value = taps[0] * a[i] + taps[1] * b[i] + taps[2] * c[i] + taps[3] * d[i]
        # A cubic undershoots beside a bright spot, and light is never negative.
        out[i] = max(value, min(b[i], c[i], np.float32(0)))


@kernel()
def _merge(
    mosaic: Image,
    weights: Image,
    corner: tuple[int, int],
    tile: Image,
    part: tuple[int, int, int, int],
    shift: Point,
) -> None:
    height, width = tile.shape
    top, bottom, left, right = part
    first_row, row_taps = _cubic(shift[0])
    first_column, column_taps = _cubic(shift[1])
    start = left + first_column
    line = np.empty(right - left + 3, np.float32)
    low, high = max(start, 0), min(start + len(line), width)
    values = np.empty(right - left, np.float32)
    feather = np.array([min(c + 1, width - c) for c in range(left, right)], np.float32)
    for r in range(top, bottom):
        a, b, c, d = (
            tile[min(max(r + first_row, 0), height - 1), low:high],
            tile[min(max(r + first_row + 1, 0), height - 1), low:high],
            tile[min(r + first_row + 2, height - 1), low:high],
            tile[min(r + first_row + 3, height - 1), low:high],
        )
        _mix(line[low - start : high - start], row_taps, a, b, c, d)
        line[: low - start] = line[low - start]
        line[high - start :] = line[high - start - 1]
        _mix(values, column_taps, line, line[1:], line[2:], line[3:])
        means = mosaic[corner[0] + r - top, corner[1] :]
        totals = weights[corner[0] + r - top, corner[1] :]
        row_feather = np.float32(min(r + 1, height - r))
        for i in range(len(values)):
            weight = row_feather * feather[i]
            mean = means[i] + (values[i] - means[i]) * (weight / (totals[i] + weight))
            means[i] = mean if totals[i] > 0 else values[i]
            totals[i] += weight
