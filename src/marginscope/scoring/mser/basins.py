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
_PASS = np.dtype([("one", "u4"), ("other", "u4")], align=True)


@dataclass(frozen=True)
class Basins:
    """Views of this thread's scratch arrays, valid until it next calls `find_basins`."""

    corners: np.ndarray  # (4, blocks) grey levels, which `grow_tree` spoils
    block_peaks: np.ndarray
    of_block: np.ndarray  # (rows, columns) of blocks, with the frame
    peaks: np.ndarray  # each basin's highest level
    passes: np.ndarray  # pairs of basins that meet, sorted by the level at which they do
    pass_starts: np.ndarray  # where each level starts in `passes`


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
    peaks = scratch("peaks", (blocks + 1,), np.uint8)
    count = _number_basins(uphill, links[4], basin, peaks)

    heights = scratch("heights", (3, blocks), np.uint8)
    _keep_passes(links, basin, stride, heights)
    found = scratch("found", (3 * blocks + 1,), np.uint32)
    passes = scratch("passes", (3 * blocks,), _PASS)
    pass_starts = _sort_passes(heights, links, basin, stride, found, passes)
    of_block = basin.reshape(rows, stride)
    return Basins(corners, links[4], of_block, peaks[:count], passes, pass_starts)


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
def _number_basins(
    uphill: np.ndarray, block_peaks: np.ndarray, basin: np.ndarray, peaks: np.ndarray
) -> int:
    """Follow the pointers to the summits. Two sweeps without a branch do nearly all of it."""
    n = uphill.size
    count = np.uint64(0)
    for i in range(n):
        above = uphill[i]
        basin[i], peaks[count] = count, block_peaks[i]
        count += np.uint64(above == i)
        uphill[i] = uphill[above]
    for i in range(n):
        j = np.uint64(n - 1 - i)
        summit = uphill[uphill[uphill[j]]]
        while uphill[summit] != summit:
            summit = uphill[summit]
        uphill[j], basin[j] = summit, basin[summit]
    return int(count)


@kernel()
def _keep_passes(links: np.ndarray, basin: np.ndarray, stride: int, heights: np.ndarray) -> None:
    """The east, south and diagonal links between basins that have no way round; 0 for the rest.

    A link is not needed if it is the weakest of a loop, and the loops tried are those among four
    blocks. So that the way round is never dropped in turn, ties rank diagonal links lowest, then
    south ones, and among links of one kind the later one.
    """
    first = stride + 1
    n = basin.size - 2 * first
    heights[:, :first] = 0
    heights[:, first + n :] = 0
    zero = np.uint8(0)
    # The sides and diagonals of the square of blocks whose top-left one is at each index.
    top, left, falling, rising = links[0], links[1], links[2], links[3, 1:]
    bottom, right = top[stride:], left[1:]
    own, beside, beneath, opposite = basin, basin[1:], basin[stride:], basin[first:]
    east, south, diagonal = heights[0], heights[1], heights[2]
    for step in range(n):
        i, above = np.uint64(step + first), np.uint64(step + 1)
        level = top[i]
        round_below = max(
            min(left[i], right[i], bottom[i]), min(falling[i], right[i]), min(rising[i], left[i])
        )
        round_above = max(min(falling[above], left[above]), min(rising[above], right[above]))
        square_above = (top[above] >= level) & (min(left[above], right[above]) > level)
        bypassed = square_above | (max(round_below, round_above) > level)
        east[i] = zero if bypassed | (own[i] == beside[i]) else level
    for step in range(n):
        i, before = np.uint64(step + first), np.uint64(step + stride)
        level = left[i]
        over, under = top[i] >= level, bottom[i] >= level
        bypassed = over & under & (right[i] > level)
        bypassed |= (over & (rising[i] > level)) | (under & (falling[i] > level))
        over, under = top[before] >= level, bottom[before] >= level
        bypassed |= over & under & (left[before] >= level)
        bypassed |= (over & (falling[before] > level)) | (under & (rising[before] > level))
        south[i] = zero if bypassed | (own[i] == beneath[i]) else level
    for step in range(n):
        i = np.uint64(step + first)
        # Of two crossing diagonals, the weaker always has a way round.
        falls, level = falling[i] > rising[i], max(falling[i], rising[i])
        round_falling = max(min(top[i], right[i]), min(bottom[i], left[i]))
        round_rising = max(min(top[i], left[i]), min(bottom[i], right[i]))
        kept = falls & (level > round_falling) & (own[i] != opposite[i])
        kept |= ~falls & (level > round_rising) & (beside[i] != beneath[i])
        diagonal[i] = level if kept else zero


@kernel()
def _sort_passes(
    heights: np.ndarray,
    links: np.ndarray,
    basin: np.ndarray,
    stride: int,
    found: np.ndarray,
    passes: np.ndarray,
) -> np.ndarray:
    """Fill `passes` by level, and give where each level starts."""
    ends = np.zeros(4, np.int64)
    starts = np.zeros(LEVELS + 1, np.uint32)
    n = np.uint64(0)
    for plane in range(3):
        height = heights[plane]
        for i in range(height.size):
            found[n] = i
            n += np.uint64(height[i] != 0)
        ends[plane + 1] = n
        for block in found[ends[plane] : ends[plane + 1]]:
            starts[height[block]] += 1
    for grey in range(LEVELS):
        starts[grey + 1] += starts[grey]
    for plane, step in enumerate((1, stride, stride + 1)):
        height, falling = heights[plane], links[2]
        for block in found[ends[plane] : ends[plane + 1]]:
            level = height[block]
            rises = (plane == 2) & (falling[block] != level)
            at = starts[level] = np.uint32(starts[level] - 1)
            passes[at].one = basin[np.uint64(block + rises)]
            passes[at].other = basin[np.uint64(block + step - rises)]
    return starts
