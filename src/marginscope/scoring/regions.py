"""Measure labelled regions, and the cells of a tile that they lie in."""

import math

import numpy as np
from numpy.typing import NDArray

from marginscope.kernels import kernel

# Columns of a region table. Centres are in tile pixels, with the first pixel's centre at 0.
ROW, COLUMN, AREA_UM2, PERIMETER_UM = range(4)
COLUMNS = 4


def measure_regions(labels: NDArray[np.int32], pixel_size_um: float) -> NDArray[np.float32]:
    """One row a region. The perimeter is the path through the centres of its outer pixels."""
    labels = np.require(labels, np.int32, "CW")
    return _measure(labels, int(labels.max(initial=0)), float(pixel_size_um))


@kernel()
def _measure(labels: NDArray[np.int32], count: int, pixel_size_um: float) -> NDArray[np.float32]:
    height, width = labels.shape
    sums = np.zeros((count + 1, COLUMNS))
    for r in range(height):
        for c in range(width):
            label = labels[r, c]
            if label == 0:
                continue
            up, down, left, right = r > 0, r + 1 < height, c > 0, c + 1 < width
            north = up and labels[r - 1, c] == label
            south = down and labels[r + 1, c] == label
            west = left and labels[r, c - 1] == label
            east = right and labels[r, c + 1] == label
            sums[label, ROW] += r
            sums[label, COLUMN] += c
            sums[label, AREA_UM2] += 1
            sums[label, PERIMETER_UM] += (
                _path(north, west, up and left and labels[r - 1, c - 1] == label)
                + _path(north, east, up and right and labels[r - 1, c + 1] == label)
                + _path(south, west, down and left and labels[r + 1, c - 1] == label)
                + _path(south, east, down and right and labels[r + 1, c + 1] == label)
            )
    table = np.empty((count, COLUMNS), np.float32)
    kept = 0
    for label in range(1, count + 1):
        pixels = sums[label, AREA_UM2]
        if pixels:
            table[kept, ROW] = sums[label, ROW] / pixels
            table[kept, COLUMN] = sums[label, COLUMN] / pixels
            table[kept, AREA_UM2] = pixels * pixel_size_um**2
            table[kept, PERIMETER_UM] = sums[label, PERIMETER_UM] * pixel_size_um
            kept += 1
    return table[:kept]


@kernel(inline="always")
def _path(beside: bool, other_side: bool, across: bool) -> float:
    """One pixel's share of the outline that crosses a 2 x 2 block, given the block's other three."""
    others = int(beside) + int(other_side) + int(across)
    if others == 1:
        return math.sqrt(2.0) if across else 0.5
    return math.sqrt(2.0) / 3 if others == 2 else 0.0
