"""Polishing a shift to a small fraction of a pixel, from the phases of the two overlaps."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.kernels import kernel
from marginscope.mosaic.overlap import Image, Point, nearest_pixel, shared_regions
from marginscope.mosaic.search import LEAST_OVERLAP_PX, likely_shifts
from marginscope.mosaic.spectra import (
    band_numbers,
    cross_spectrum,
    magnitudes,
    rescale,
    typical_sizes,
)

_TAPS = np.arange(-2, 3)
_TAP_SIGMA_PX = 0.7
_USED_BANDS = 14  # Above a third of a cycle a pixel, the taps no longer shift faithfully.
_MOST_STEPS = 8
_SHADING_PX = 9
_SETTLED_SHARE = 0.005
_FARTHEST_PX = 4.0
_CONVINCING_ERROR_PX = 0.04
_LARGEST_ERROR_PX = 0.3
_PADDED_SIDE_PX = 64
_SPOT_PX = 5
_LEAST_SUPPORT = 1.5


@dataclass(frozen=True)
class Shift:
    """Where one image's origin lies in another, and the standard error of that."""

    rc_px: Point
    error_px: float
    one_spot: bool = False
    """The match rests on a single speck, which in the other image may be a different one."""


def best_shift(a: Image, b: Image, expected: Point, reach_px: float) -> Shift | None:
    """The sharpest of the matches that the search suggests; a false one is seldom sharp."""
    best = None
    for start in likely_shifts(a, b, expected, reach_px):
        if best is not None and math.dist(start, best.rc_px) < 1:
            break
        shift = _refine(a, b, start)
        if shift is not None and shift.error_px < (best.error_px if best else _LARGEST_ERROR_PX):
            best = shift
            if best.error_px < _CONVINCING_ERROR_PX:
                break
    return best


def _refine(a: Image, b: Image, start: Point) -> Shift | None:
    """The best shift near `start`, or None if the images do not settle on one."""
    shift = start
    for _ in range(_MOST_STEPS):
        whole = nearest_pixel(shift)
        in_a, in_b = shared_regions(a.shape, b.shape, whole)
        if min(a[in_a].shape) < LEAST_OVERLAP_PX:
            return None
        # Each moves half-way, so that both are blurred alike.
        down, across = (shift[0] - whole[0]) / 2, (shift[1] - whole[1]) / 2
        part_a, part_b = _resample(a[in_a], down, across), _resample(b[in_b], -down, -across)
        _match_gains(part_a, part_b)
        for part in (part_a, part_b):
            # Broad shading would leak from the part's edges into every band.
            part -= cv2.blur(part, (_SHADING_PX, _SHADING_PX))
        # Padding a thin strip keeps the frequencies that run nearly along it.
        padded = tuple(max(side, min(3 * side, _PADDED_SIDE_PX)) for side in part_a.shape)
        down, across, error_px = _phase_slope(cross_spectrum(part_a, part_b, padded))
        error_px *= math.sqrt(math.prod(padded) / part_a.size)
        shift = shift[0] + down, shift[1] + across
        if not math.dist(shift, start) < _FARTHEST_PX:
            return None
        # A step falls short by a share that grows as the overlap narrows.
        if math.hypot(down, across) < max(_SETTLED_SHARE * min(*part_a.shape, 64), error_px / 2):
            return Shift(shift, error_px, _rests_on_one_spot(part_a * part_b))
    return None


def _rests_on_one_spot(products: Image) -> bool:
    """Whether the images agree no better than by chance once their best spot is left out."""
    sums = cv2.blur(products, (_SPOT_PX, _SPOT_PX), borderType=cv2.BORDER_CONSTANT)
    c, r = cv2.minMaxLoc(sums)[3]
    near = 2 * _SPOT_PX
    sums[max(r - near, 0) : r + near + 1, max(c - near, 0) : c + near + 1] = 0
    return bool(sums.sum() < _LEAST_SUPPORT * _SPOT_PX * cv2.norm(sums))


def _resample(image: Image, down: float, across: float) -> Image:
    """Gaussian taps pass the same noise at every fraction, so no fraction is favoured."""
    taps = np.exp(-0.5 * ((_TAPS - np.array([[across], [down]])) / _TAP_SIGMA_PX) ** 2)
    return np.ascontiguousarray(cv2.sepFilter2D(image, -1, taps[0], taps[1])[2:-2, 2:-2])


@kernel(fastmath=True)
def _match_gains(a: Image, b: Image) -> None:
    """Undo the tilt of a's gain against b's: vignetting drags features towards the brighter side.

    Gain is read from contrast, which a camera's offset leaves alone.
    """
    rows, columns = a.shape
    by_row = np.zeros((2, rows), np.float32)
    by_column = np.zeros((2, columns), np.float32)
    for i, image in enumerate((a, b)):
        for r in range(1, rows - 1):
            total = np.float32(0)
            for c in range(columns - 2):
                down = image[r + 1, c + 1] - image[r - 1, c + 1]
                across = image[r, c + 2] - image[r, c]
                energy = down * down + across * across
                by_column[i, c + 1] += energy
                total += energy
            by_row[i, r] = total
    row_gains, column_gains = _half_tilt(by_row), _half_tilt(by_column)
    scale = np.float32(1 / math.sqrt(by_row.mean() / columns + 1e-30))
    for r in range(rows):
        for c in range(columns):
            gain = row_gains[r] * column_gains[c]
            a[r, c] *= scale / gain
            b[r, c] *= scale * gain


@kernel()
def _half_tilt(energies: Image) -> Image:
    """The root of the exponential gain that best carries the second profile onto the first."""
    weights = energies[0] + energies[1] + 1e-30
    at = np.arange(weights.size) - (np.arange(weights.size) * weights).sum() / weights.sum()
    slope = (at * (energies[0] - energies[1])).sum() / ((at * at + 9) * weights).sum()
    return np.exp(slope / 2 * at).astype(np.float32)


def _phase_slope(cross: Image) -> tuple[float, float, float]:
    """The remaining shift (down, across) and its standard error.

    No single frequency counts for much, and each band counts by how well the images agree in it.
    """
    bands, sizes = band_numbers(*cross.shape), magnitudes(cross)
    rescale(cross, 1 / (sizes + 3 * typical_sizes(sizes, bands)))
    return _fit_plane(cross, bands, _band_weights(cross, bands))


@kernel(fastmath=True)
def _band_weights(cross: Image, bands: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Signal over noise in each band, less what chance would give."""
    signal, noise = np.zeros(_USED_BANDS), np.zeros(_USED_BANDS)
    for r in range(bands.shape[0]):
        for c in range(bands.shape[1]):
            if bands[r, c] >= _USED_BANDS:
                break
            signal[bands[r, c]] += cross[r, 2 * c + 1]
            noise[bands[r, c]] += cross[r, 2 * c + 2] ** 2 + 1e-3
    for band in range(_USED_BANDS):
        signal[band] = max(signal[band] - 2 * math.sqrt(noise[band]), 0) / (noise[band] + 1e-9)
    return signal


@kernel()
def _fit_plane(
    cross: Image, bands: NDArray[np.uint8], weights: NDArray[np.float64]
) -> tuple[float, float, float]:
    """One Newton step towards the correlation's summit, with a sandwich estimate of its error."""
    rows, columns = cross.shape
    dd = da = aa = pull_d = pull_a = spread_dd = spread_da = spread_aa = 0.0
    for r in range(rows):
        d = 2 * math.pi * (r if 2 * r < rows else r - rows) / rows
        for c in range(bands.shape[1]):
            if bands[r, c] >= _USED_BANDS:
                break
            a, weight = (c + 1) * (2 * math.pi / columns), weights[bands[r, c]]
            re, im = weight * cross[r, 2 * c + 1], weight * cross[r, 2 * c + 2]
            dd, da, aa = dd + re * d * d, da + re * d * a, aa + re * a * a
            pull_d, pull_a = pull_d - im * d, pull_a - im * a
            spread_dd += (im * d) ** 2
            spread_da += im * im * d * a
            spread_aa += (im * a) ** 2
    determinant = dd * aa - da * da
    if not (dd > 0 and determinant > 0):
        return math.inf, math.inf, math.inf
    variance = (
        (aa * aa + da * da) * spread_dd
        - 2 * da * (aa + dd) * spread_da
        + (dd * dd + da * da) * spread_aa
    )
    return (
        (aa * pull_d - da * pull_a) / determinant,
        (dd * pull_a - da * pull_d) / determinant,
        math.sqrt(max(variance, 0.0)) / determinant,
    )
