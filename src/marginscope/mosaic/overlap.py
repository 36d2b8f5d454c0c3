"""Where two images meet, and their conditioning before they are compared."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.errors import InputError
from marginscope.kernels import kernel

Image = NDArray[np.float32]
Point = tuple[float, float]
Region = tuple[slice, slice]

_TAPER_PX = 4


def as_image(image: NDArray[np.generic]) -> Image:
    """A grey image in the one form that the kernels are compiled for."""
    if image.ndim != 2 or image.size == 0:
        raise InputError(f"A tile must be one grey image, not an array of shape {image.shape}.")
    return np.require(image, np.float32, ["C", "W"])


def shared_regions(
    shape_a: tuple[int, ...], shape_b: tuple[int, ...], shift: tuple[int, int], slack: int = 0
) -> tuple[Region, Region]:
    """The parts of a and of b that can meet when b's origin is within `slack` of `shift` in a."""

    def span(length: int, other: int, start: int) -> slice:
        first = min(max(start - slack, 0), length)
        return slice(first, max(min(start + other + slack, length), first))

    return (
        (span(shape_a[0], shape_b[0], shift[0]), span(shape_a[1], shape_b[1], shift[1])),
        (span(shape_b[0], shape_a[0], -shift[0]), span(shape_b[1], shape_a[1], -shift[1])),
    )


def nearest_pixel(point: Point) -> tuple[int, int]:
    """Halves round up, so that moving a point by whole pixels moves the answer equally."""
    return math.floor(point[0] + 0.5), math.floor(point[1] + 0.5)


def spectrum(image: Image, least_shape: tuple[int, ...]) -> Image:
    """The padded image's transform, in OpenCV's packed layout for real input.

    Row and column means are taken out first, and with them the camera's line noise, upright
    stripes and most of the vignetting.
    """
    rows, columns = (2 * cv2.getOptimalDFTSize((side + 1) // 2) for side in least_shape)
    padded = np.zeros((rows, columns), np.float32)
    _centre_and_taper(image, padded)
    return np.asarray(cv2.dft(padded, padded))


@kernel(fastmath=True)
def _centre_and_taper(image: Image, out: Image) -> None:
    rows, columns = image.shape
    column_means = np.zeros(columns, np.float32)
    row_means = np.empty(rows, np.float32)
    for r in range(rows):
        total = np.float32(0)
        for c in range(columns):
            total += image[r, c]
        row_means[r] = total / columns
        for c in range(columns):
            column_means[c] += image[r, c] - row_means[r]
    column_means /= np.float32(rows)
    down, across = _taper(rows), _taper(columns)
    for r in range(rows):
        for c in range(columns):
            out[r, c] = (image[r, c] - row_means[r] - column_means[c]) * down[r] * across[c]


@kernel()
def _taper(length: int) -> Image:
    weights = np.ones(length, np.float32)
    ramp = min(_TAPER_PX, length // 4)
    for i in range(ramp):
        weights[i] = weights[length - 1 - i] = math.sin(math.pi / 2 * (i + 0.5) / ramp) ** 2
    return weights
