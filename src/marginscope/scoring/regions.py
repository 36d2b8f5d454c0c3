"""Measure labelled regions: where they are, their size and shape, and how far apart."""

import math

import numpy as np
from numpy.typing import NDArray

from marginscope.kernels import kernel

# Columns of a region table. Centres are in tile pixels, with the first pixel's centre at 0.
# The two STRETCH columns are a vector at twice the long axis's angle, whose length is 0 for a
# disc and 1 for a line. RED_RATIO is NaN without a second channel.
ROW, COLUMN, AREA_UM2, PERIMETER_UM, STRETCH_COS, STRETCH_SIN, SPACING_UM, RED_RATIO = range(8)
COLUMNS = 8
FARTHEST_UM = 30.0
"""Spacing is cut off here, so that it does not depend on where a tile ends."""


def measure_regions(labels: NDArray[np.int32], pixel_size_um: float) -> NDArray[np.float32]:
    """One row a region. The perimeter is the path through the centres of its outer pixels."""
    labels = np.require(labels, np.int32, ["C", "W"])
    table = _tabulate(_moments(labels, int(labels.max(initial=0))), float(pixel_size_um))
    _add_spacing(table, labels.shape[0], labels.shape[1], float(pixel_size_um))
    return table


@kernel()
def _moments(labels: NDArray[np.int32], count: int) -> NDArray[np.float64]:
    """For each label, the sums of 1, r, c, rr, cc, rc and the outline's length."""
    height, width = labels.shape
    sums = np.zeros((count + 1, 7))
    empty = np.zeros(width, np.int32)
    occupied = np.zeros(width + 8 - width % 8, np.uint8)
    eights = occupied.view(np.uint64)
    for r in range(height):
        here = labels[r]
        above = labels[r - 1] if r > 0 else empty
        below = labels[r + 1] if r + 1 < height else empty
        for c in range(width):
            occupied[c] = here[c] != 0
        # Most of a tile is background, which this skips eight pixels at a time.
        for group in range(eights.size):
            if eights[group] == 0:
                continue
            for c in range(8 * group, min(8 * group + 8, width)):
                label = here[c]
                if label == 0:
                    continue
                left, right = c > 0, c + 1 < width
                north, south = above[c] == label, below[c] == label
                west, east = left and here[c - 1] == label, right and here[c + 1] == label
                sums[label, 0] += 1
                sums[label, 1] += r
                sums[label, 2] += c
                sums[label, 3] += r * r
                sums[label, 4] += c * c
                sums[label, 5] += r * c
                sums[label, 6] += (
                    _path(north, west, left and above[c - 1] == label)
                    + _path(north, east, right and above[c + 1] == label)
                    + _path(south, west, left and below[c - 1] == label)
                    + _path(south, east, right and below[c + 1] == label)
                )
    return sums


# One pixel's share of the outline that crosses a 2 x 2 block, by which of the other three pixels
# are in the region: the two beside it count 1 each, and the one across the corner 3.
_SHARES = np.array([0, 0.5, math.sqrt(2) / 3, math.sqrt(2), math.sqrt(2) / 3, 0])


@kernel(inline="always")
def _path(beside: bool, other_side: bool, across: bool) -> float:
    return _SHARES[int(beside) + int(other_side) + 3 * int(across)]


@kernel()
def _tabulate(sums: NDArray[np.float64], pixel_size_um: float) -> NDArray[np.float32]:
    table = np.full((len(sums), COLUMNS), np.nan, np.float32)
    kept = 0
    for label in range(len(sums)):
        pixels = sums[label, 0]
        if pixels == 0:
            continue
        row, column = sums[label, 1] / pixels, sums[label, 2] / pixels
        down = sums[label, 3] / pixels - row * row
        across = sums[label, 4] / pixels - column * column
        # A pixel is a square, whose own variance is 1/12 each way.
        spread = down + across + 1 / 6
        table[kept, ROW], table[kept, COLUMN] = row, column
        table[kept, AREA_UM2] = pixels * pixel_size_um**2
        table[kept, PERIMETER_UM] = sums[label, 6] * pixel_size_um
        table[kept, STRETCH_COS] = (across - down) / spread
        table[kept, STRETCH_SIN] = 2 * (sums[label, 5] / pixels - row * column) / spread
        kept += 1
    return table[:kept]


@kernel()
def _add_spacing(table: NDArray[np.float32], height: int, width: int, pixel_size_um: float) -> None:
    """The distance to the nearest other centre, through linked lists on a coarse grid."""
    reach = FARTHEST_UM / pixel_size_um
    first = np.full((int(height / reach) + 3, int(width / reach) + 3), -1, np.int32)
    following = np.empty(len(table), np.int32)
    nearest = np.full(len(table), reach * reach)
    for i in range(len(table)):
        row, column = int(table[i, ROW] / reach) + 1, int(table[i, COLUMN] / reach) + 1
        for r in range(row - 1, row + 2):
            for c in range(column - 1, column + 2):
                j = first[r, c]
                while j >= 0:
                    down, across = (
                        table[i, ROW] - table[j, ROW],
                        table[i, COLUMN] - table[j, COLUMN],
                    )
                    square = down * down + across * across
                    nearest[i], nearest[j] = min(nearest[i], square), min(nearest[j], square)
                    j = following[j]
        following[i], first[row, column] = first[row, column], i
    for i in range(len(table)):
        table[i, SPACING_UM] = math.sqrt(nearest[i]) * pixel_size_um
