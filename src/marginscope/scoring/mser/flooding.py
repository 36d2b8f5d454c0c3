"""Lower the threshold over the basins, and grow the tree of the regions that can matter.

A first, rough flood counts basins instead of pixels. That is enough to tell when a region has
certainly become too large to matter, and which of the domes above those regions are tall enough to
hold a stable one. Only the pixels of such domes are sorted, and flooded again with exact areas.

Lists are filled by writing every candidate and advancing only past the wanted ones, because on
noisy images a branch would be mispredicted half the time.
"""

from typing import NamedTuple

import numpy as np

from marginscope.kernels import kernel
from marginscope.scoring.mser.basins import LEVELS, Basins
from marginscope.scoring.mser.scratch import scratch

# Each node below this number stands for all that is left out at its level; this one for nothing.
NO_NODE = LEVELS
_MERGE = np.dtype([("small", "u4"), ("large", "u4"), ("level", "u1")], align=True)
_DOME = np.dtype([("basins", "u4"), ("peak", "u1"), ("floor", "u1")], align=True)
_REGION = np.dtype([("area", "u4"), ("node", "u4")], align=True)
_NODE = np.dtype(
    [("area", "u4"), ("parent", "u4"), ("child_area", "u4"), ("level", "u1"), ("taken", "?")],
    align=True,
)


class Needs(NamedTuple):
    """What the tree must hold. Smaller regions are left out, and larger may count as the image."""

    least_area: int
    most_area: int
    least_rise: int  # a dome no taller than this, on a region that is too large, may be left out


class Tree(NamedTuple):
    """Extremal regions from the brightest down. The arrays are views of this thread's scratch."""

    nodes: np.ndarray  # child_area is that of the largest child exactly one level up, or 0
    leaders: np.ndarray  # the basin that led each node at its level
    ends: np.ndarray  # where each level's nodes end
    merges: np.ndarray  # in order, each time that a smaller set of basins joined a larger


def grow_tree(basins: Basins, size: int, lowest: int, needs: Needs) -> Tree:
    """The regions of an image of `size` pixels, whose darkest level is `lowest`."""
    shape = basins.peaks.shape
    leader, domes = scratch("leader", shape, np.uint32), scratch("domes", shape, _DOME)
    floors, merges = scratch("floors", shape, np.uint8), scratch("merges", shape, _MERGE)
    passes = (basins.passes, basins.pass_starts)
    merged = _flood_basins(*passes, basins.peaks, lowest, needs.most_area, leader, domes, merges)
    merges = merges[_keep_tall_domes(domes, needs.least_rise, floors, merges[:merged]) : merged]

    of_block = basins.of_block.ravel()
    blocks = scratch("found", (of_block.size + 1,), np.uint32)
    blocks = blocks[: _cut_at_floors(basins.corners, basins.block_peaks, of_block, floors, blocks)]
    room = (4 * blocks.size + NO_NODE + 2,)
    leaders, pixels = scratch("leaders", room, np.uint32), scratch("pixels", room, np.uint32)
    starts = _sort_pixels(basins.corners, of_block, blocks, pixels)
    regions, nodes = scratch("regions", shape, _REGION), scratch("nodes", room, _NODE)
    ends = _flood_pixels(
        pixels, starts, merges, floors, size, needs.least_area, leader, regions, nodes, leaders
    )
    return Tree(nodes, leaders, ends, merges)


@kernel(inline="always")
def _find(leader: np.ndarray, basin: np.uint32) -> np.uint32:
    # Looking ahead unasked is cheaper than a mispredicted branch.
    root = leader[leader[leader[basin]]]
    while leader[root] != root:
        root = leader[root]
    leader[basin] = root
    return root


@kernel()
def _flood_basins(
    passes: np.ndarray,
    starts: np.ndarray,
    peaks: np.ndarray,
    lowest: int,
    most: int,
    leader: np.ndarray,
    domes: np.ndarray,
    merges: np.ndarray,
) -> int:
    """List the merges within domes, and give each dome's leader the dome's peak and floor."""
    for i in range(leader.size):
        leader[i], domes[i].basins, domes[i].peak, domes[i].floor = i, 1, peaks[i], lowest
    n = np.uint64(0)
    for level in range(LEVELS - 1, lowest, -1):
        for i in range(starts[level], starts[level + 1]):
            a, b = _find(leader, passes[i].one), _find(leader, passes[i].other)
            if a == b:
                continue
            small, large = (a, b) if domes[a].basins < domes[b].basins else (b, a)
            together = np.uint32(domes[a].basins + domes[b].basins)
            joining, leading, fits = domes[small], domes[large], together <= most
            joining.floor = max(joining.floor, level)
            leading.floor = max(leading.floor, level * ~fits)
            leading.peak = max(leading.peak, joining.peak * fits)
            leader[small], leading.basins = large, together
            merges[n].small, merges[n].large, merges[n].level = small, large, level
            n += np.uint64(fits)
    return int(n)


@kernel()
def _keep_tall_domes(
    domes: np.ndarray, least_rise: int, floors: np.ndarray, merges: np.ndarray
) -> int:
    """Give each basin its dome's floor, or 255 in a low dome. Pack the merges left at the end."""
    for i in range(floors.size):
        floors[i] = domes[i].floor if domes[i].peak > domes[i].floor + least_rise else LEVELS - 1
    dropped = 0
    for i in range(merges.size):
        merge = merges[np.uint64(merges.size - 1 - i)]
        floor = floors[merge.small] = floors[merge.large]
        merges[np.uint64(merges.size - 1 - i + dropped)] = merge
        dropped += merge.level <= floor
    return dropped


@kernel()
def _cut_at_floors(
    corners: np.ndarray,
    block_peaks: np.ndarray,
    of_block: np.ndarray,
    floors: np.ndarray,
    blocks: np.ndarray,
) -> int:
    """Blacken the pixels that are not above their floor, and list the blocks with any left."""
    block_floors = np.empty_like(block_peaks)
    n = np.uint64(0)
    for i in range(of_block.size):
        floor = block_floors[i] = floors[of_block[i]]
        blocks[n] = i
        n += np.uint64(block_peaks[i] > floor)
    for corner in range(4):
        levels = corners[corner]
        for i in range(levels.size):
            levels[i] *= levels[i] > block_floors[i]
    return int(n)


@kernel()
def _sort_pixels(
    corners: np.ndarray, of_block: np.ndarray, blocks: np.ndarray, pixels: np.ndarray
) -> np.ndarray:
    """Fill `pixels` with the basin of each pixel of `blocks`, by level. Gives the starts."""
    # Neighbours often share a level, so with one counter each would wait for the last.
    cursors = np.zeros((4, LEVELS), np.uint32)
    for block in blocks:
        for corner in range(4):
            cursors[corner, corners[corner, block]] += 1
    starts = np.zeros(LEVELS + 1, np.uint32)
    total = 0
    for grey in range(LEVELS):
        for corner in range(4):
            cursors[corner, grey], total = total, total + cursors[corner, grey]
        starts[grey + 1] = total
    for block in blocks:
        basin = of_block[block]
        for corner in range(4):
            level = corners[corner, block]
            at = cursors[corner, level]
            cursors[corner, level], pixels[at] = at + 1, basin
    return starts


@kernel()
def _flood_pixels(
    pixels: np.ndarray,
    starts: np.ndarray,
    merges: np.ndarray,
    floors: np.ndarray,
    size: int,
    least_area: int,
    leader: np.ndarray,
    regions: np.ndarray,
    nodes: np.ndarray,
    leaders: np.ndarray,
) -> np.ndarray:
    """Add a node for each region at each level where it grows. Gives where the levels end."""
    for i in range(leader.size):
        leader[i], regions[i].area, regions[i].node = i, 0, NO_NODE
    for i in range(NO_NODE + 1):
        nodes[i].level, nodes[i].area, nodes[i].parent, nodes[i].taken = i, size, i, False
    n = first = np.uint64(NO_NODE + 1)
    ends = np.full(LEVELS + 1, n, np.uint32)
    merged = 0
    for level in range(LEVELS - 1, 0, -1):
        first_above, first, first_merge = first, n, merged
        while merged < merges.size and merges[merged].level == level:
            merge = merges[merged]
            leader[merge.small] = merge.large
            regions[merge.large].area += regions[merge.small].area
            merged += 1
        # A region's last pixel is the one whose tally is its area. As three loops, none waits.
        roots, tallies = pixels[starts[level] : starts[level + 1]], leaders[n:]
        for i in range(roots.size):
            roots[i] = _find(leader, roots[i])
        for i in range(roots.size):
            region = regions[roots[i]]
            region.area = tallies[i] = region.area + 1
        for i in range(roots.size):
            is_last = (tallies[i] == regions[roots[i]].area) & (tallies[i] >= least_area)
            leaders[n] = roots[i]
            n += np.uint64(is_last)
        for j in range(first, n):
            node, region = nodes[j], regions[leaders[j]]
            child = nodes[region.node]
            node.level, node.area, node.parent = level, region.area, floors[leaders[j]]
            node.child_area = child.area * (region.node >= first_above)
            child.parent = region.node = j
        for k in range(first_merge, merged):
            joined = regions[merges[k].small].node
            child = nodes[joined]
            child.parent = regions[_find(leader, merges[k].large)].node
            node = nodes[child.parent]
            node.child_area = max(node.child_area, child.area * (joined >= first_above))
        ends[level] = n
    return ends
