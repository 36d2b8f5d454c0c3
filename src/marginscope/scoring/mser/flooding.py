"""Lower the threshold over the basins, level by level, and keep the stable regions."""

import numpy as np

from marginscope.kernels import kernel
from marginscope.scoring.mser.basins import LEVELS, Basins
from marginscope.scoring.mser.scratch import scratch


def label_stable_regions(
    image: np.ndarray, basins: Basins, delta: int, least: int, most: int, max_variation: float
) -> np.ndarray:
    """Label the outermost stable regions of `least` to `most` pixels."""
    # Only regions of these sizes can be steadier than a parent or child that might be kept.
    growth = (1 + min(max_variation, image.size)) * (1 + 1e-6)
    smallest = int(least / growth) + 1 if delta else 1
    largest = min(int(most * growth), image.size) if delta else image.size
    sets = scratch("sets", (3, basins.count), np.uint32)
    merges = scratch("merges", (basins.count + 1, 3), np.uint32)
    nodes = scratch("nodes", (4, image.size + 2), np.uint32)
    starts, merge_count = _flood(
        basins.pixels, basins.pixel_starts, basins.passes, basins.pass_starts,
        image.size, delta, smallest, largest, sets, merges, nodes,
    )  # fmt: skip
    owners = scratch("owners", (basins.count,), np.uint32)
    floors = scratch("floors", (basins.count,), np.uint8)
    _choose(nodes, starts, least, most, np.float32(min(max_variation, image.size)), floors)
    _hand_down(merges[:merge_count], floors, owners)
    labels = np.empty(image.shape, np.int32)
    _paint(image, basins.of_block, floors, owners, labels)
    return labels


@kernel(inline="always")
def _find(leader: np.ndarray, basin: np.uint32) -> np.uint32:
    root = leader[leader[basin]]
    while leader[root] != root:
        root = leader[root]
    leader[basin] = root
    return root


@kernel()
def _flood(
    pixels: np.ndarray,
    pixel_starts: np.ndarray,
    passes: np.ndarray,
    pass_starts: np.ndarray,
    size: int,
    delta: int,
    smallest: int,
    largest: int,
    sets: np.ndarray,
    merges: np.ndarray,
    nodes: np.ndarray,
) -> tuple[np.ndarray, int]:
    leader, area, latest = sets[0], sets[1], sets[2]
    for i in range(leader.size):
        leader[i], area[i], latest[i] = i, 0, 0
    roots, areas, parents, grown = nodes[0], nodes[1], nodes[2], nodes[3]
    ends = np.ones(2 * LEVELS + 2, np.uint32)
    one = np.uint64(1)
    merged, count = np.uint64(0), one
    for level in range(LEVELS - 1, 0, -1):
        for i in range(pass_starts[level], pass_starts[level + 1]):
            a, b = _find(leader, passes[i, 0]), _find(leader, passes[i, 1])
            area_a, area_b = area[a], area[b]
            small, large = (a, b) if area_a < area_b else (b, a)
            leader[small] = large
            area[large] = area_a + area_b * (a != b)
            merges[merged, 0], merges[merged, 1], merges[merged, 2] = small, large, level
            merged += np.uint64(a != b)
        first = count
        for i in range(pixel_starts[level], pixel_starts[level + 1]):
            root = _find(leader, pixels[i])
            area[root] += 1
            roots[count] = root
            count += np.uint64(latest[root] != (size + level))
            latest[root] = size + level
        touched, count = count, first
        for i in range(first, touched):
            root = roots[i]
            roots[count], areas[count] = root, area[root]
            wanted = (area[root] >= smallest) & (area[root] <= largest)
            latest[root] = count * np.uint64(wanted)
            count += np.uint64(wanted)
        ends[level] = count
        for i in range(ends[level + 2], ends[level + 1]):
            parent = latest[_find(leader, roots[i])]
            parents[i] = parent if parent >= first else 0
        for i in range(ends[level + delta + 1], ends[level + delta]):
            grown[i] = area[_find(leader, roots[i])]
    # At level 0 the whole image is one region, which VLFeat counts as perfectly stable.
    parents[ends[2] : count] = count
    grown[ends[delta + 1] : count] = size
    areas[count], grown[count] = size, size
    return ends, int(merged)


@kernel()
def _choose(
    nodes: np.ndarray,
    ends: np.ndarray,
    least: int,
    most: int,
    max_variation: np.float32,
    floors: np.ndarray,
) -> None:
    roots, areas, parents, grown = nodes[0], nodes[1], nodes[2], nodes[3]
    variation = grown.view(np.float32)
    for i in range(1, ends[1] + 1):
        variation[i] = np.float32(grown[i] - areas[i]) / np.float32(areas[i])
    variation[0] = np.inf
    floors[:] = 0
    for level in range(LEVELS - 1, 0, -1):
        for i in range(ends[level + 1], ends[level]):
            parent, area = parents[i], areas[i]
            steadier = variation[i] < variation[parent]
            areas[parent] *= not steadier
            kept = steadier & (variation[i] < max_variation) & (area >= least) & (area <= most)
            floors[roots[i]] = level if kept else floors[roots[i]]


@kernel()
def _hand_down(merges: np.ndarray, floors: np.ndarray, owners: np.ndarray) -> None:
    for i in range(owners.size):
        owners[i] = i
    for i in range(len(merges) - 1, -1, -1):
        small, large, level = merges[i, 0], merges[i, 1], merges[i, 2]
        inside = (floors[large] != 0) & (floors[large] <= level)
        source = large if inside else small
        floors[small], owners[small] = floors[source], owners[source]


@kernel()
def _paint(
    image: np.ndarray,
    of_block: np.ndarray,
    floors: np.ndarray,
    owners: np.ndarray,
    labels: np.ndarray,
) -> None:
    numbers = np.empty(owners.size, np.uint32)
    count = 0
    for i in range(owners.size):
        count += (floors[i] != 0) & (owners[i] == i)
        numbers[i] = count
    for i in range(owners.size):
        owners[i] = numbers[owners[i]] * (floors[i] != 0)
    height, width = image.shape
    floor, number = np.empty(width + 1, np.uint8), np.empty(width + 1, np.int32)
    for row in range(height):
        if row % 2 == 0:
            basin = of_block[row // 2 + 1, 1:]
            for i in range((width + 1) // 2):
                floor[2 * i] = floor[2 * i + 1] = floors[basin[i]]
                number[2 * i] = number[2 * i + 1] = owners[basin[i]]
        line, out = image[row], labels[row]
        for i in range(width):
            out[i] = number[i] * (line[i] >= floor[i])
