"""Local thickness: the diameter of the largest sphere that fits the object and holds the voxel.

The definition is Hildebrand and Rüegsegger's (1997). Each voxel keeps the largest sphere that is
painted over it, so spheres come in any order, and each paints only the box around its ``caps``.
"""

import numpy as np

from marginscope.errors import InputError
from marginscope.kernels import kernel
from marginscope.microct.caps import FIRST, LAST, ROWS, SQUARED, X, Y, list_caps
from marginscope.microct.distance import planes_to_target
from marginscope.microct.lanes import LANES, aligned_zeros, load, store, where
from marginscope.microct.spheres import Metric, largest_squared, squared_radii
from marginscope.microct.volume import VoxelSize

# The nearest background centre lies a little beyond the true wall. Around a tube, the empty ring
# between them has about this area over π, in square voxels, whatever the tube's radius.
WALL_GAP_PX2 = 0.7
# Voxels are painted in blocks of one vector.
_BLOCK = _DEEP, _HIGH, _WIDE = 2, 4, 4


def local_thickness(mask: np.ndarray, voxel: VoxelSize = (1.0, 1.0, 1.0)) -> np.ndarray:
    """Diameters in the unit of ``voxel``, as float32, and 0 outside the (z, y, x) ``mask``.

    An object that the volume's faces cut is taken to continue beyond them.
    """
    mask = np.asarray(mask, bool)
    if mask.all():
        raise InputError("The object fills the whole volume, so it has no thickness to measure.")
    metric = Metric.of(voxel)
    # 16 bits are twice as quick, and hold spheres of up to 90 voxels across.
    short = max(metric.weights) <= 4 and max(mask.shape) < largest_squared(np.int16)
    blocks = _painted(planes_to_target(~mask), metric.weights, np.int16 if short else np.int32)
    thickness = np.zeros(mask.shape, np.float32)
    _diameters(blocks, 4 * metric.unit**2, 4 * WALL_GAP_PX2 * min(voxel) ** 2, thickness)
    return thickness


def _painted(
    steps: np.ndarray, weights: tuple[int, int, int], dtype: type[np.integer]
) -> np.ndarray:
    """Each voxel's largest squared radius, indexed by its block and then its place in that."""
    counts = (-(-length // side) for length, side in zip(steps.shape, _BLOCK, strict=True))
    blocks = aligned_zeros((*counts, *_BLOCK), dtype)
    table = np.zeros((ROWS, 4 * steps[0].size + LANES), dtype)
    # For each axis and each offset of a block from a centre, the term of each of its voxels.
    # Those that overflow lie beyond any sphere's box.
    far = 2 * (max(steps.shape) + max(_BLOCK))
    offsets = np.arange(-far, far)[:, None] + 2 * np.indices(_BLOCK).reshape(3, 1, LANES)
    terms = aligned_zeros(offsets.shape, dtype)
    terms[:] = np.reshape(weights, (3, 1, 1)) * offsets**2
    for z, (planes, peak) in enumerate(squared_radii(steps, weights, dtype)):
        if dtype is np.int16 and peak >= largest_squared(dtype):
            del blocks
            return _painted(steps, weights, np.int32)
        _paint(table, list_caps(planes, z, weights, table), z, terms, blocks)
    return blocks


@kernel()
def _paint(table: np.ndarray, count: int, z: int, terms: np.ndarray, blocks: np.ndarray) -> None:
    layers, rows, columns = blocks.shape[:3]
    far = terms.shape[1] // 2
    # LLVM would unroll these loops of two or three turns if it knew their step, at twice the cost.
    one = terms.shape[2] // LANES
    for index in range(np.uint64(count)):
        squared = load(terms, 0) * 0 + table[SQUARED, index]
        from_y, from_x = 3 * far - table[Y, index], 5 * far - table[X, index]
        k, k_last = table[FIRST, index] // _DEEP, min(table[LAST, index] // _DEEP, layers - 1)
        j_first, i_first = table[FIRST + 1, index] // _HIGH, table[FIRST + 2, index] // _WIDE
        j_last = min(table[LAST + 1, index] // _HIGH, rows - 1)
        i_last = min(table[LAST + 2, index] // _WIDE, columns - 1)
        while k <= k_last:
            in_layer = squared - load(terms, (far - z + 2 * _DEEP * k) * LANES)
            j = j_first
            while j <= j_last:
                in_row = in_layer - load(terms, (from_y + 2 * _HIGH * j) * LANES)
                i = i_first
                while i <= i_last:
                    at = ((k * rows + j) * columns + i) * LANES
                    inside = load(terms, (from_x + 2 * _WIDE * i) * LANES) < in_row
                    old = load(blocks, at)
                    store(blocks, at, where(inside, max(old, squared), old))
                    i += one
                j += one
            k += one


@kernel()
def _diameters(blocks: np.ndarray, scale: float, gap: float, out: np.ndarray) -> None:
    depth, height, width = out.shape
    row = np.empty(blocks.shape[2] * _WIDE, np.int32)
    for z in range(depth):
        for y in range(height):
            for i in range(blocks.shape[2]):
                for x in range(_WIDE):
                    row[_WIDE * i + x] = blocks[z // _DEEP, y // _HIGH, i, z % _DEEP, y % _HIGH, x]
            # Memory that is never written is never taken.
            if row.any():
                for x in range(width):
                    out[z, y, x] = np.sqrt(max(np.float32(row[x] * scale - gap), np.float32(0)))
