"""Where two images meet."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.errors import InputError

Image = NDArray[np.float32]
Point = tuple[float, float]
Region = tuple[slice, slice]


def as_image(image: NDArray[np.generic]) -> Image:
    """A grey image in the one form that the kernels are compiled for."""
    if image.ndim != 2 or image.size == 0:
        raise InputError(f"A tile must be one grey image, not an array of shape {image.shape}.")
    return np.require(image, np.float32, ["C", "W"])


def halve(image: Image) -> Image:
    """Smooth and halve: pixel (r, c) lies at (2r, 2c) of the original, so shifts halve exactly."""
    return np.asarray(cv2.pyrDown(image))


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
