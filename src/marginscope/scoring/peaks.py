"""Spots of a nucleus's size that stand out of the noise, found without any intensity scale."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.kernels import kernel

# Columns of a table of peaks: the place in the section's pixels, how far the peak rises above
# its surroundings, and their level.
ROW, COLUMN, RISE, BASE = range(4)

_COARSE_UM = 3.0
_RING_UM = 12.0
_LEAST_SIGNAL_TO_NOISE = 6.0


def find_peaks(
    section: NDArray[np.float32], cells: NDArray[np.uint8], cell_px: int, pixel_size_um: float
) -> NDArray[np.float32]:
    """One row for each peak in sound tissue."""
    shrink = _shrink(pixel_size_um)
    height, width = section.shape[0] // shrink, section.shape[1] // shrink
    ring = max(2, round(_RING_UM / (shrink * pixel_size_um)))
    if min(height, width) <= 2 * ring:
        return np.empty((0, 4), np.float32)
    whole = np.asarray(section[: height * shrink, : width * shrink], np.float32)
    coarse = np.empty((height, width), np.float32)
    cv2.resize(whole, (width, height), coarse, interpolation=cv2.INTER_AREA)
    cells = np.require(cells, np.uint8, ["C", "W"])
    least_rise = _LEAST_SIGNAL_TO_NOISE * _noise(coarse, cells, shrink / cell_px)
    return _peaks(coarse, cells, shrink, int(cell_px), ring, least_rise)


def noise_level(
    section: NDArray[np.float32], cells: NDArray[np.uint8], cell_px: int, pixel_size_um: float
) -> float:
    """The noise in sound tissue, as it is once fine pixels are averaged up to about 1.5 µm."""
    section = np.require(section, np.float32, ["C", "W"])
    noise = _noise(section, np.require(cells, np.uint8, ["C", "W"]), 1 / cell_px)
    return noise * min(2 / _shrink(pixel_size_um), 1)


def _shrink(pixel_size_um: float) -> int:
    return max(1, round(_COARSE_UM / pixel_size_um))


@kernel()
def _noise(image: NDArray[np.float32], cells: NDArray[np.uint8], cells_per_px: float) -> float:
    """The noise's standard deviation in tissue, from a filter that cancels smooth structure."""
    height, width = image.shape
    stride = max(1, int(math.sqrt(height * width / 2000)))
    samples = np.empty((height // stride + 1) * (width // stride + 1), np.float32)
    count = 0
    for r in range(1, height - 1, stride):
        for c in range(1, width - 1, stride):
            if cells[int(r * cells_per_px), int(c * cells_per_px)] == 0:
                above = image[r - 1, c - 1] - 2 * image[r - 1, c] + image[r - 1, c + 1]
                level = image[r, c - 1] - 2 * image[r, c] + image[r, c + 1]
                below = image[r + 1, c - 1] - 2 * image[r + 1, c] + image[r + 1, c + 1]
                samples[count] = abs(above - 2 * level + below)
                count += 1
    # The filter's gain on white noise is 6, and a normal's median deviation is 0.6745.
    return np.median(samples[:count]) / (6 * 0.6745) if count else 0.0


@kernel()
def _peaks(
    image: NDArray[np.float32],
    cells: NDArray[np.uint8],
    shrink: int,
    cell_px: int,
    ring: int,
    least_rise: float,
) -> NDArray[np.float32]:
    height, width = image.shape
    # No two peaks touch, so there is at most one in each 2 x 2 block.
    table = np.empty(((height // 2 + 1) * (width // 2 + 1), 4), np.float32)
    count, slant = 0, round(ring * math.sqrt(0.5))
    is_peak = np.zeros(width, np.bool_)
    for r in range(ring, height - ring):
        above, here, below = image[r - 1], image[r], image[r + 1]
        for c in range(width - 2):
            earlier = max(max(above[c], above[c + 1]), max(above[c + 2], here[c]))
            later = max(max(below[c], below[c + 1]), max(below[c + 2], here[c + 2]))
            is_peak[c + 1] = (here[c + 1] > earlier) & (here[c + 1] >= later)
        for c in range(ring, width - ring):
            if not is_peak[c]:
                continue
            # A nucleus falls away in every direction; a fibre or an edge does not.
            base = 0.5 * max(
                image[r - ring, c] + image[r + ring, c],
                here[c - ring] + here[c + ring],
                image[r - slant, c - slant] + image[r + slant, c + slant],
                image[r - slant, c + slant] + image[r + slant, c - slant],
            )
            rise = here[c] - base
            if rise > least_rise and cells[r * shrink // cell_px, c * shrink // cell_px] == 0:
                table[count, ROW], table[count, COLUMN] = r * shrink, c * shrink
                table[count, RISE], table[count, BASE] = rise, base
                count += 1
    return table[:count]
