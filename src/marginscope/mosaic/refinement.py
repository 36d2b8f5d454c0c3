"""Polishing a shift to a small fraction of a pixel, from the phases of the two overlaps."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from marginscope.kernels import kernel
from marginscope.mosaic.overlap import Image, Point, nearest_pixel, shared_regions, spectrum
from marginscope.mosaic.search import LEAST_OVERLAP_PX

_TAPS = np.arange(-2, 3)
_TAP_SIGMA_PX = 0.7
_HIGHEST_FREQUENCY = 0.35  # Cycles a pixel; beyond it the taps no longer shift faithfully.
_BANDS = 14
_MOST_STEPS = 6
_SETTLED_PX = 0.25
_FARTHEST_PX = 4.0


@dataclass(frozen=True)
class Shift:
    """Where one image's origin lies in another, and the standard error of that."""

    rc_px: Point
    error_px: float


def refine_shift(a: Image, b: Image, start: Point) -> Shift | None:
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
        down, across, error_px = _phase_slope(*(spectrum(p, p.shape) for p in (part_a, part_b)))
        shift = shift[0] + down, shift[1] + across
        if not math.dist(shift, start) < _FARTHEST_PX:
            return None
        if math.hypot(down, across) < _SETTLED_PX:
            return Shift(shift, error_px)
    return None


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


@kernel(fastmath={"reassoc", "contract", "arcp"})
def _phase_slope(a: Image, b: Image) -> tuple[float, float, float]:
    """The remaining shift (down, across) between two packed spectra, and its standard error.

    Each band of frequencies counts by how well the images agree in it, and no single frequency
    counts for much, however strong: that keeps stripes and pixel noise from pulling.
    """
    rows, columns = a.shape
    terms = np.empty((rows * columns // 2, 5), np.float32)
    bands = np.empty(len(terms), np.int32)
    sums = np.zeros((_BANDS, 4))
    count = 0
    for r in range(rows):
        down = (r if 2 * r < rows else r - rows) / rows
        room = math.sqrt(max(_HIGHEST_FREQUENCY**2 - down**2, 0))
        for c in range(1, min(int(room * columns) + 1, columns // 2)):
            re = a[r, 2 * c - 1] * b[r, 2 * c - 1] + a[r, 2 * c] * b[r, 2 * c]
            im = a[r, 2 * c] * b[r, 2 * c - 1] - a[r, 2 * c - 1] * b[r, 2 * c]
            size, across = math.sqrt(re * re + im * im), c / columns
            band = min(
                int(math.sqrt(down**2 + across**2) * _BANDS / _HIGHEST_FREQUENCY), _BANDS - 1
            )
            terms[count, 0], terms[count, 1], terms[count, 2] = down, across, re
            terms[count, 3], terms[count, 4], bands[count] = im, size, band
            sums[band, 0] += 1
            sums[band, 1] += size
            count += 1
    knees = 2 * sums[:, 1] / (sums[:, 0] + 1e-9) + 1e-20
    for i in range(count):
        scale = 1 / (terms[i, 4] + knees[bands[i]])
        terms[i, 2] *= scale
        terms[i, 3] *= scale
        sums[bands[i], 2] += terms[i, 2]
        sums[bands[i], 3] += terms[i, 3] ** 2
    # Signal over noise in each band, less what chance would give.
    trust = np.maximum(sums[:, 2] - np.sqrt(sums[:, 3]), 0) / (
        sums[:, 3] + 2e-3 * sums[:, 0] + 1e-9
    )
    return _fit_plane(terms[:count], trust[bands[:count]])


@kernel(fastmath={"reassoc", "contract", "arcp"})
def _fit_plane(terms: Image, weights: np.ndarray) -> tuple[float, float, float]:
    dd = da = aa = pull_d = pull_a = spread_dd = spread_da = spread_aa = 0.0
    for i in range(len(terms)):
        d, a = 2 * math.pi * terms[i, 0], 2 * math.pi * terms[i, 1]
        re, im = weights[i] * terms[i, 2], weights[i] * terms[i, 3]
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
