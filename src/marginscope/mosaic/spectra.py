"""Cross spectra of two images, cleared of what repeats and so cannot show where they meet.

Spectra keep OpenCV's packed layout for real input: but for the outer two, its columns hold
pairs of real and imaginary parts, for horizontal frequencies 1, 2, and so on.
"""

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.kernels import kernel
from marginscope.mosaic.overlap import Image

BANDS = 28
"""Rings of equal width, out to 0.7 cycles a pixel."""

_SHORT_TAPER_PX = 4
_LONG_TAPER_SHARE = 1 / 6
_PERIODIC_RATIO = 8.0


def cross_spectrum(a: Image, b: Image, least_shape: tuple[int, ...]) -> Image:
    """The spectrum of a's correlation with b, both padded to at least this shape.

    Row and column means go first, and with them the camera's line noise, upright stripes and
    most of the vignetting. Then go frequencies far stronger than others of their wavelength:
    slanting stripes, and muscle fibres.
    """
    rows, columns = (2 * cv2.getOptimalDFTSize((side + 1) // 2) for side in least_shape)
    spectra = np.zeros((2, rows, columns), np.float32)
    for image, padded in zip((a, b), spectra, strict=True):
        height, width = image.shape
        _centre_and_taper(image, _taper(height, width), _taper(width, height), padded)
        cv2.dft(padded, padded, nonzeroRows=height)
    cross = np.asarray(cv2.mulSpectrums(spectra[0], spectra[1], 0, conjB=True))
    cross[:, 0] = cross[:, -1] = 0
    sizes = magnitudes(cross)
    typical = typical_sizes(sizes, band_numbers(rows, columns))
    sizes /= _PERIODIC_RATIO * typical
    rescale(cross, 1 / (1 + np.square(np.square(np.minimum(sizes, 1e6)))))
    return cross


def share_only_pixel_noise(a: Image, b: Image) -> bool:
    """Whether what two images of one shape have in common is as sharp as a single pixel.

    No lens passes such detail at full strength, so it is the sensor's own pattern.
    """
    cross = cross_spectrum(a, b, a.shape)
    shared, bands = cross[:, 1:-1:2], band_numbers(*cross.shape)
    broad, sharp = shared[(bands > 0) & (bands < BANDS // 5)], shared[bands > BANDS * 0.6]
    return bool(broad.sum() * sharp.size < 2 * sharp.sum() * broad.size)


@lru_cache(maxsize=256)
def _taper(length: int, other: int) -> Image:
    """Gentle along a strip, to keep periodic patterns compact; short across it, to keep overlap."""
    ramp = min(_SHORT_TAPER_PX, length // 4)
    if length > other:
        ramp = max(ramp, int((length - other) * _LONG_TAPER_SHARE))
    weights = np.ones(length, np.float32)
    weights[:ramp] = np.sin(np.pi / 2 * (np.arange(ramp) + 0.5) / max(ramp, 1)) ** 2
    return weights * weights[::-1]


@kernel(fastmath=True)
def _centre_and_taper(image: Image, down: Image, across: Image, out: Image) -> None:
    rows, columns = image.shape
    column_means = np.zeros(columns, np.float32)
    row_means = np.empty(rows, np.float32)
    for r in range(rows):
        total = np.float32(0)
        for c in range(columns):
            total += image[r, c] * across[c]
        row_means[r] = total
    row_means /= across.sum()
    for r in range(rows):
        for c in range(columns):
            column_means[c] += (image[r, c] - row_means[r]) * down[r]
    column_means /= down.sum()
    # Across a thin strip, the means hold much of a soft texture. Line noise is their rough part.
    if rows > 2 * columns:
        row_means = _rough_part(row_means)
    elif columns > 2 * rows:
        column_means = _rough_part(column_means)
    for r in range(rows):
        for c in range(columns):
            out[r, c] = (image[r, c] - row_means[r] - column_means[c]) * down[r] * across[c]


@kernel(fastmath=True)
def _rough_part(profile: Image) -> Image:
    rough = np.empty_like(profile)
    for i in range(len(profile)):
        rough[i] = profile[i] - profile[max(i - 2, 0) : i + 3].mean()
    return rough


@kernel(fastmath=True)
def magnitudes(cross: Image) -> Image:
    """The size of each pair."""
    sizes = np.empty((len(cross), cross.shape[1] // 2 - 1), np.float32)
    for r in range(sizes.shape[0]):
        for c in range(sizes.shape[1]):
            sizes[r, c] = math.sqrt(cross[r, 2 * c + 1] ** 2 + cross[r, 2 * c + 2] ** 2)
    return sizes


@kernel(fastmath=True)
def rescale(cross: Image, factors: Image) -> None:
    """Multiply each pair by its factor, in place."""
    for r in range(factors.shape[0]):
        for c in range(factors.shape[1]):
            cross[r, 2 * c + 1] *= factors[r, c]
            cross[r, 2 * c + 2] *= factors[r, c]


@kernel(fastmath=True)
def band_numbers(rows: int, columns: int) -> NDArray[np.uint8]:
    """The band of each pair in a spectrum of this shape."""
    bands = np.empty((rows, columns // 2 - 1), np.uint8)
    for r in range(rows):
        down, step = np.float32(min(r, rows - r) / rows), np.float32(1 / columns)
        for c in range(bands.shape[1]):
            frequency = min(math.sqrt(down**2 + (np.float32(c + 1) * step) ** 2), 0.69)
            bands[r, c] = np.int32(frequency * np.float32(BANDS / 0.7))
    return bands


@kernel(fastmath=True)
def typical_sizes(sizes: Image, bands: NDArray[np.uint8]) -> Image:
    """For each pair, the usual size in its band, by an average that a few peaks hardly move."""
    roots = np.sqrt(np.sqrt(sizes))
    # A total for each column spares each addition from waiting for the one before.
    totals = np.zeros((BANDS, 2, sizes.shape[1]), np.float32)
    for r in range(sizes.shape[0]):
        for c in range(sizes.shape[1]):
            totals[bands[r, c], 0, c] += roots[r, c]
            totals[bands[r, c], 1, c] += 1
    usual = np.empty(BANDS, np.float32)
    for band in range(BANDS):
        usual[band] = (totals[band, 0].sum() / max(totals[band, 1].sum(), 1)) ** 4 + 1e-15
    typical = np.empty(sizes.shape, np.float32)
    for r in range(sizes.shape[0]):
        for c in range(sizes.shape[1]):
            typical[r, c] = usual[bands[r, c]]
    return typical
