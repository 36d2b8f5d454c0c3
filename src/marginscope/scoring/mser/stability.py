"""Choose the stable regions of the tree by VLFeat's rules, and paint the outermost ones."""

import numpy as np

from marginscope.kernels import kernel
from marginscope.scoring.mser.basins import LEVELS, Basins
from marginscope.scoring.mser.flooding import Tree
from marginscope.scoring.mser.scratch import scratch


def label_stable_regions(
    image: np.ndarray, basins: Basins, tree: Tree, delta: int, least: int, most: int, limit: float
) -> np.ndarray:
    """Label the regions of `least` to `most` pixels whose variation is under `limit`."""
    count = basins.peaks.size
    thresholds = scratch("thresholds", (count,), np.uint8)
    numbers = scratch("numbers", (count,), np.int32)
    _choose(tree, delta, least, most, np.float32(limit), thresholds, numbers)
    _hand_down(tree.merges, thresholds, numbers)
    labels = np.empty(image.shape, np.int32)
    _paint(image, basins.of_block, thresholds, numbers, labels)
    return labels


@kernel(inline="always")
def _variation(area: np.uint32, grown: np.uint32) -> np.float32:
    """In single precision, as VLFeat has it, so that near ties fall the same way."""
    return np.float32(grown - area) / np.float32(area)


@kernel()
def _choose(
    tree: Tree,
    delta: int,
    least: int,
    most: int,
    limit: np.float32,
    thresholds: np.ndarray,
    numbers: np.ndarray,
) -> None:
    """Number the outermost stable regions, and note each at its leading basin.

    Working up from the darkest level, all that lies in a chosen region goes untested. A level's
    regions climb down the tree in step, so that their reads from memory overlap.
    """
    nodes = tree.nodes
    thresholds[:], numbers[:] = 0, 0
    tested, tops = np.empty((2, numbers.size + 1), np.uint32)
    count = 0
    for level in range(1, LEVELS):
        n = np.uint64(0)
        for j in range(tree.ends[level + 1], tree.ends[level]):
            node = nodes[j]
            node.taken = nodes[node.parent].taken
            tested[n] = tops[n] = j
            n += np.uint64(~node.taken & (node.area >= least) & (node.area <= most))
        for _ in range(delta - 1):
            for i in range(n):
                tops[i] = _step_down(nodes, tops[i], level + 1 - delta)
        for i in range(n):
            node, top = nodes[tested[i]], tops[i]
            parent = nodes[node.parent]
            of_child = _variation(node.child_area, nodes[top].area)
            top = _step_down(nodes, top, level - delta)
            variation = _variation(node.area, nodes[top].area)
            top = _step_down(nodes, top, level - 1 - delta)
            of_parent = _variation(parent.area, nodes[top].area)
            # Only a child or parent exactly one level away competes, and a tie goes to the parent.
            beaten = (of_child < variation) | (parent.level == level - 1) & (of_parent <= variation)
            if (variation < limit) & ~beaten:
                count += 1
                node.taken = True
                leader = tree.leaders[tested[i]]
                thresholds[leader], numbers[leader] = level, count


@kernel(inline="always")
def _step_down(nodes: np.ndarray, node: np.uint32, lowest_level: int) -> np.uint32:
    parent = nodes[node].parent
    return parent if nodes[parent].level >= lowest_level else node


@kernel()
def _hand_down(merges: np.ndarray, thresholds: np.ndarray, numbers: np.ndarray) -> None:
    """Pass each chosen region from its leading basin to those that had joined it by then."""
    for merge in merges[::-1]:
        small, large = merge.small, merge.large
        inside = (numbers[large] != 0) & (thresholds[large] <= merge.level)
        source = large if inside else small
        thresholds[small], numbers[small] = thresholds[source], numbers[source]


@kernel()
def _paint(
    image: np.ndarray,
    of_block: np.ndarray,
    thresholds: np.ndarray,
    numbers: np.ndarray,
    labels: np.ndarray,
) -> None:
    height, width = image.shape
    threshold, number = np.empty(width + 1, np.uint8), np.empty(width + 1, np.int32)
    for row in range(height):
        if row % 2 == 0:
            basin = of_block[row // 2 + 1, 1:]
            for i in range((width + 1) // 2):
                threshold[2 * i] = threshold[2 * i + 1] = thresholds[basin[i]]
                number[2 * i] = number[2 * i + 1] = numbers[basin[i]]
        line, out = image[row], labels[row]
        for i in range(width):
            out[i] = number[i] * (line[i] >= threshold[i])
