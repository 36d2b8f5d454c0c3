"""Reduce an image to its basins and the passes between them.

The pixels of a 2 x 2 block all touch, so a block is connected at every threshold and stands for its
four pixels. Blocks that climb to the same summit form a basin, which is connected at every
threshold too. The components of any threshold then follow from the few passes between basins.

Blocks are stored flat, row after row, inside a frame of black ones, so that every step is a plain
loop over shifted slices, which the compiler vectorises.
"""

from dataclasses import dataclass

import numpy as np

from marginscope.kernels import kernel
from marginscope.scoring.mser.scratch import scratch

LEVELS = 256


@dataclass(frozen=True)
class Basins:
    """Views of this thread's scratch arrays, valid until it next calls `find_basins`."""

    count: int
    of_block: np.ndarray  # (rows, columns) of blocks, with the frame
    pixels: np.ndarray  # each pixel's basin, sorted by grey level
    pixel_starts: np.ndarray  # where each level starts in `pixels`
    passes: np.ndarray  # (n, 2) basins that meet, sorted by the level at which they do
    pass_starts: np.ndarray


def find_basins(image: np.ndarray) -> Basins:
    rows, stride = (image.shape[0] + 1) // 2 + 2, (image.shape[1] + 1) // 2 + 2
    blocks = rows * stride
    corners = scratch("corners", (4, blocks), np.uint8)
    links = scratch("links", (5, blocks), np.uint8)
    uphill = scratch("uphill", (blocks,), np.uint32)
    basin = scratch("basin", (blocks,), np.uint32)
    _split_corners(image, stride, corners)
    _link_blocks(corners, stride, links)
    _point_uphill(links, stride, uphill)
    count = _number_basins(uphill, basin)

    heights = scratch("heights", (4, blocks), np.uint8)
    _keep_passes(corners, links, basin, stride, heights)
    found = scratch("found", (3 * blocks + 1,), np.uint32)
    passes = scratch("passes", (3 * blocks, 2), np.uint32)
    pass_starts = _sort_passes(heights, basin, stride, found, passes)
    pixels = scratch("pixels", (4 * blocks,), np.uint32)
    pixel_starts = _sort_pixels(corners, basin, pixels)
    return Basins(count, basin.reshape(rows, stride), pixels, pixel_starts, passes, pass_starts)


@kernel()
def _split_corners(image: np.ndarray, stride: int, corners: np.ndarray) -> None:
    """One plane each for the blocks' top-left, top-right, bottom-left and bottom-right pixels."""
    corners[:] = 0
    height, width = image.shape
    for row in range(height):
        start = (row // 2 + 1) * stride + 1
        line, left, right = (
            image[row],
            corners[row % 2 * 2, start:],
            corners[row % 2 * 2 + 1, start:],
        )
        for i in range(width // 2):
            left[i] = line[2 * i]
            right[i] = line[2 * i + 1]
        if width % 2:
            left[width // 2] = line[width - 1]


@kernel()
def _link_blocks(corners: np.ndarray, stride: int, links: np.ndarray) -> None:
    """The levels at which each block meets its east, south, south-east and south-west neighbours.

    The fifth plane is the block's own peak.
    """
    a, b, c, d = corners[0], corners[1], corners[2], corners[3]
    n = a.size - stride - 1
    links[:, n:] = 0
    east, south, south_east, south_west, peak = links[0], links[1], links[2], links[3], links[4]
    a_east, c_east, a_south, b_south = a[1:], c[1:], a[stride:], b[stride:]
    a_south_east, b_south_west = a[stride + 1 :], b[stride - 1 :]
    for i in range(n):
        east[i] = min(max(b[i], d[i]), max(a_east[i], c_east[i]))
        south[i] = min(max(c[i], d[i]), max(a_south[i], b_south[i]))
    for i in range(n):
        south_east[i] = min(d[i], a_south_east[i])
        south_west[i] = min(c[i], b_south_west[i])
        peak[i] = max(max(a[i], b[i]), max(c[i], d[i]))


@kernel()
def _point_uphill(links: np.ndarray, stride: int, uphill: np.ndarray) -> None:
    """Point each block at a neighbour that its peak touches, and that is higher or comes first."""
    first = stride + 1
    n = uphill.size - 2 * first
    uphill[:first] = 0
    uphill[first + n :] = 0
    out, peak = uphill[first:], links[4, first:]
    east, south = links[0, first:], links[1, first:]
    south_east, south_west = links[2, first:], links[3, first:]
    west, north, north_west, north_east = links[0, stride:], links[1, 1:], links[2], links[3, 2:]
    peak_e, peak_sw, peak_s, peak_se = peak[1:], peak[stride - 1 :], peak[stride:], peak[first:]
    down = np.int32(stride)
    for i in range(n):
        top, step = peak[i], np.int32(0)
        step = np.int32(down + 1) if (south_east[i] == top) & (peak_se[i] > top) else step
        step = np.int32(down - 1) if (south_west[i] == top) & (peak_sw[i] > top) else step
        step = np.int32(1) if (east[i] == top) & (peak_e[i] > top) else step
        step = down if (south[i] == top) & (peak_s[i] > top) else step
        step = np.int32(-1) if west[i] == top else step
        step = np.int32(1 - down) if north_east[i] == top else step
        step = np.int32(-1 - down) if north_west[i] == top else step
        step = np.int32(-down) if north[i] == top else step
        out[i] = first + i + step


@kernel()
def _number_basins(uphill: np.ndarray, basin: np.ndarray) -> int:
    """Follow the pointers to the summits, by sweeps that have no branch to mispredict."""
    n = uphill.size
    moved = 1
    while moved:
        for i in range(n):
            uphill[i] = uphill[uphill[i]]
        moved = 0
        for i in range(n):
            j = np.uint64(n - 1 - i)
            above = uphill[uphill[j]]
            uphill[j] = uphill[above]
            moved |= uphill[j] ^ above
    count = 0
    for i in range(n):
        basin[i] = count
        count += uphill[i] == i
    for i in range(n):
        basin[i] = basin[uphill[i]]
    return count


@kernel()
def _keep_passes(
    corners: np.ndarray, links: np.ndarray, basin: np.ndarray, stride: int, heights: np.ndarray
) -> None:
    """The links between different basins that have no way round nearby; zero for the rest.

    A link is not needed if it is the weakest of a loop. So that a loop never loses two, ties rank
    diagonal links lowest, then south ones, and among links of one kind the later one.
    """
    first = stride + 1
    n = basin.size - 2 * first
    heights[:, :first] = 0
    heights[:, first + n :] = 0
    zero = np.uint8(0)
    here = basin[first:]
    east, south = links[0, first:], links[1, first:]
    south_e, east_s = south[1:], east[stride:]

    out, there = heights[0, first:], here[1:]
    east_n, south_n, south_ne = links[0, 1:], links[1, 1:], links[1, 2:]
    for i in range(n):
        level = east[i]
        above = (east_n[i] >= level) & (min(south_n[i], south_ne[i]) > level)
        below = min(east_s[i], min(south[i], south_e[i])) > level
        out[i] = zero if above | below | (here[i] == there[i]) else level

    out, there = heights[1, first:], here[stride:]
    south_w, east_w, east_sw = links[1, stride:], links[0, stride:], east[stride - 1 :]
    for i in range(n):
        level = south[i]
        left = min(south_w[i], min(east_w[i], east_sw[i])) >= level
        right = (south_e[i] > level) & (min(east[i], east_s[i]) >= level)
        out[i] = zero if left | right | (here[i] == there[i]) else level

    for plane, side, corner in ((2, 1, 3), (3, -1, 2)):
        out, there, link = heights[plane, first:], here[stride + side :], links[plane, first:]
        beside, beneath = corners[corner ^ 1, first + side :], corners[corner ^ 2, first + stride :]
        for i in range(n):
            level = link[i]
            bypassed = max(beside[i], beneath[i]) >= level
            out[i] = zero if bypassed | (here[i] == there[i]) else level


@kernel()
def _sort_passes(
    heights: np.ndarray, basin: np.ndarray, stride: int, found: np.ndarray, passes: np.ndarray
) -> np.ndarray:
    ends = np.zeros(5, np.int64)
    counts = np.zeros(LEVELS + 1, np.uint32)
    n = np.uint64(0)
    for plane in range(4):
        height = heights[plane]
        for i in range(height.size):
            found[n] = i
            n += np.uint64(height[i] != 0)
        ends[plane + 1] = n
        for i in found[ends[plane] : ends[plane + 1]]:
            counts[height[i] + 1] += 1
    starts = np.cumsum(counts).astype(np.uint32)
    cursor = starts.copy()
    for plane, step in enumerate((1, stride, stride + 1, stride - 1)):
        height, there = heights[plane], basin[step:]
        for i in found[ends[plane] : ends[plane + 1]]:
            at = cursor[height[i]]
            cursor[height[i]] = at + 1
            passes[at, 0] = basin[i]
            passes[at, 1] = there[i]
    return starts


@kernel()
def _sort_pixels(corners: np.ndarray, basin: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    counts = np.zeros((4, LEVELS + 1), np.uint32)
    for i in range(basin.size):
        for corner in range(4):
            counts[corner, corners[corner, i] + 1] += 1
    starts = np.cumsum(counts[0] + counts[1] + counts[2] + counts[3]).astype(np.uint32)
    cursor = starts.copy()
    for i in range(basin.size):
        owner = basin[i]
        for corner in range(4):
            level = corners[corner, i]
            at = cursor[level]
            cursor[level] = at + 1
            pixels[at] = owner
    return starts
