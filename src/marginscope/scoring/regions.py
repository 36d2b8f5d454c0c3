"""Measure labelled regions: where they are, their size and shape, and how far apart."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from marginscope.kernels import kernel

# Columns of a region table. Centres are in tile pixels, with the first pixel's centre at 0.
# The two STRETCH columns are a vector at twice the long axis's angle, whose length is 0 for a
# disc and 1 for a line. RED_RATIO is NaN without a second channel.
ROW, COLUMN, AREA_UM2, PERIMETER_UM, STRETCH_COS, STRETCH_SIN, SPACING_UM, RED_RATIO = range(8)
COLUMNS = 8
FARTHEST_UM = 30.0
"""Spacing is cut off here, so that it does not depend on where a tile ends."""
_WEST = 1 << 6


def measure_regions(labels: NDArray[np.int32], pixel_size_um: float) -> NDArray[np.float32]:
    """One row a region. The perimeter is the path through the centres of its outer pixels."""
    labels = np.require(labels, np.int32, ["C", "W"])
    table = _tabulate(_moments(labels, int(labels.max(initial=0))), float(pixel_size_um))
    _add_spacing(table, labels.shape[0], labels.shape[1], float(pixel_size_um))
    return table


def _outline_lengths() -> NDArray[np.float64]:
    """A pixel's share of the outline, by which of its eight neighbours are in its region.

    Bits run round from the north. In each 2 x 2 block, the two pixels beside it count 1 each, and
    the one across the corner 3.
    """
    shares = np.array([0, 0.5, math.sqrt(2) / 3, math.sqrt(2), math.sqrt(2) / 3, 0])
    bits = np.arange(256)[:, None] >> np.arange(9) % 8 & 1
    return shares[bits[:, 0:8:2] + bits[:, 2::2] + 3 * bits[:, 1::2]].sum(axis=1)


_OUTLINE_LENGTHS = _outline_lengths()


@kernel()
def _moments(labels: NDArray[np.int32], count: int) -> NDArray[np.float64]:
    """For each label, the sums of 1, r, c, rr, cc, rc and the outline's length."""
    height, width = labels.shape
    sums = np.zeros((count + 1, 7))
    framed = np.zeros((3, width + 2), np.int32)
    framed[1, 1:-1] = labels[0]
    neighbours = np.zeros(width, np.uint8)
    ends = np.zeros(width + 8 - width % 8, np.uint8)
    eights = ends.view(np.uint64)
    for r in range(height):
        above, here, below = framed[r % 3], framed[(r + 1) % 3], framed[(r + 2) % 3]
        for c in range(width):
            below[c + 1] = labels[r + 1, c] if r + 1 < height else 0
        _compare_row(above, here, below, neighbours, ends)
        # Few pixels end a run, so the rest are skipped eight at a time.
        for group in range(eights.size):
            word = eights[group]
            while word:
                last = first = 8 * group + int(trailing_zeros(word)) // 8  # type: ignore[call-arg]
                word &= word - np.uint64(1)
                outline = _OUTLINE_LENGTHS[neighbours[first]]
                while neighbours[first] & _WEST:
                    first -= 1
                    outline += _OUTLINE_LENGTHS[neighbours[first]]
                row, pixels, middle = sums[here[last + 1]], last - first + 1, (first + last) / 2
                row[0] += pixels
                row[1] += pixels * r
                row[2] += pixels * middle
                row[3] += pixels * r * r
                row[4] += pixels * (middle * middle + (pixels * pixels - 1) / 12)
                row[5] += pixels * r * middle
                row[6] += outline
    return sums


@kernel()
def _compare_row(
    above: NDArray[np.int32],
    here: NDArray[np.int32],
    below: NDArray[np.int32],
    neighbours: NDArray[np.uint8],
    ends: NDArray[np.uint8],
) -> None:
    """Which neighbours share each pixel's label, and where runs end. Rows have a frame."""
    for c in range(neighbours.size):
        label = here[c + 1]
        neighbours[c] = (
            (above[c + 1] == label)
            | (above[c + 2] == label) << 1
            | (here[c + 2] == label) << 2
            | (below[c + 2] == label) << 3
            | (below[c + 1] == label) << 4
            | (below[c] == label) << 5
            | (here[c] == label) << 6
            | (above[c] == label) << 7
        )
    for c in range(neighbours.size):
        ends[c] = (here[c + 1] != 0) & (here[c + 2] != here[c + 1])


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
