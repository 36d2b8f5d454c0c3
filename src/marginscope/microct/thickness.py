"""Local thickness: the diameter of the largest sphere that fits the object and holds the voxel.

The definition is Hildebrand and Rüegsegger's (1997). Spheres are painted from the largest down,
so each voxel is written once. Voxels still to be painted are bits in blocks of 4³, and blocks that
hold any are bits in blocks of 16³, so a sphere costs little where larger ones have been.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from marginscope.errors import InputError
from marginscope.kernels import kernel
from marginscope.microct.spheres import Metric, medial_spheres
from marginscope.microct.volume import VoxelSize

# The nearest background centre lies a little beyond the true wall. Around a tube, the empty ring
# between them has about this area over π, in square voxels, whatever the tube's radius.
WALL_GAP_PX2 = 0.7
# The decorated functions are called without their first argument, which types cannot say.
_intrinsic: Any = intrinsic


def local_thickness(mask: np.ndarray, voxel: VoxelSize = (1.0, 1.0, 1.0)) -> np.ndarray:
    """Diameters in the unit of ``voxel``, as float32, and 0 outside the (z, y, x) ``mask``.

    An object that the volume's faces cut is taken to continue beyond them.
    """
    mask = np.require(mask, bool, ["C", "W"])
    if mask.all():
        raise InputError("The object fills the whole volume, so it has no thickness to measure.")
    metric = Metric.of(voxel)
    spheres = medial_spheres(mask, metric)
    diameters = 2 * np.sqrt(spheres[:, 3] * metric.unit**2 - WALL_GAP_PX2 * min(voxel) ** 2)
    thickness = np.zeros(mask.shape, np.float32)
    unpainted = _blocks(np.packbits(mask, axis=2, bitorder="little"))
    _paint(spheres, diameters, metric.weights, *unpainted, thickness)
    return thickness


@kernel()
def _blocks(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From a mask of eight voxels a byte. Bit 16z + 4y + x of a block is its part (z, y, x)."""
    depth, height, width = packed.shape
    coarse = np.zeros(((depth + 15) // 16, (height + 15) // 16, (width + 1) // 2), np.int64)
    fine = np.zeros((*coarse.shape, 64), np.int64)
    for z in range(depth):
        for y in range(height):
            for byte in range(width):
                for x in range(2 * byte, 2 * byte + 2 if packed[z, y, byte] else 0):
                    bits = np.int64(packed[z, y, byte]) >> 4 * (x & 1) & 15
                    block = (z >> 2 & 3) * 16 + (y >> 2 & 3) * 4 + (x & 3)
                    fine[z >> 4, y >> 4, x >> 2, block] |= bits << ((z & 3) * 16 + (y & 3) * 4)
                    coarse[z >> 4, y >> 4, x >> 2] |= np.int64(bits > 0) << block
    return coarse, fine


@kernel()
def _paint(
    spheres: np.ndarray,
    diameters: np.ndarray,
    weights: tuple[int, int, int],
    coarse: np.ndarray,
    fine: np.ndarray,
    out: np.ndarray,
) -> None:
    for index in range(len(spheres)):
        z, y, x = spheres[index, 0], spheres[index, 1], spheres[index, 2]
        squared = spheres[index, 3]
        layers = _blocks_reached(z, squared, weights[0], coarse.shape[0])
        rows = _blocks_reached(y, squared, weights[1], coarse.shape[1])
        columns = _blocks_reached(x, squared, weights[2], coarse.shape[2])
        for k in layers:
            for j in rows:
                for i in columns:
                    corner = 32 * k - z, 32 * j - y, 32 * i - x
                    blocks = coarse[k, j, i] & _reached(corner, 4, weights, squared)
                    while blocks:
                        block = _lowest_bit(blocks)
                        blocks &= blocks - 1
                        z0, y0, x0 = _part(block, 4, 16 * k, 16 * j, 16 * i)
                        corner = 2 * z0 - z, 2 * y0 - y, 2 * x0 - x
                        voxels = fine[k, j, i, block] & _reached(corner, 1, weights, squared)
                        if voxels:
                            fine[k, j, i, block] ^= voxels
                            coarse[k, j, i] ^= np.int64(fine[k, j, i, block] == 0) << block
                        while voxels:
                            out[_part(_lowest_bit(voxels), 1, z0, y0, x0)] = diameters[index]
                            voxels &= voxels - 1


@kernel(inline="always")
def _part(bit: int, side_px: int, z: int, y: int, x: int) -> tuple[int, int, int]:
    """Where the part that ``bit`` stands for begins, in a block that begins at (z, y, x)."""
    return z + side_px * (bit >> 4), y + side_px * (bit >> 2 & 3), x + side_px * (bit & 3)


@kernel(inline="always")
def _blocks_reached(centre: int, squared: int, weight: int, count: int) -> range:
    reach = int(np.sqrt(squared / weight))
    return range(max((centre - reach + 1) >> 5, 0), min(((centre + reach) >> 5) + 1, count))


@_intrinsic
def _lowest_bit(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate


@_intrinsic
def _reached(_: Any, corner: Any, side_px: Any, weights: Any, squared: Any) -> Any:
    """Which of 4³ cubes of ``side_px`` voxels have a voxel in the sphere, as 64 bits.

    ``corner`` is the first voxel's offset from the centre. numba does not turn comparisons into
    bits by itself; written as 64 lanes, this is a dozen instructions on any processor.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32 = ir.IntType(32)

        def lanes(values: list[int]) -> Any:
            return ir.Constant(ir.VectorType(int32, len(values)), values)

        def repeated(value: Any, count: int = 4) -> Any:
            one = builder.insert_element(lanes([0]), builder.trunc(value, int32), int32(0))
            return builder.shuffle_vector(one, one, lanes([0] * count))

        def larger(a: Any, b: Any) -> Any:
            return builder.select(builder.icmp_signed(">", a, b), a, b)

        side, total = repeated(arguments[1]), lanes([0] * 64)
        for axis, stride in enumerate((16, 4, 1)):
            start = repeated(builder.extract_value(arguments[0], axis))
            first = builder.add(start, builder.mul(side, lanes([0, 2, 4, 6])))
            last = builder.add(
                first, builder.mul(builder.sub(side, lanes([1] * 4)), lanes([2] * 4))
            )
            gap = larger(larger(first, builder.neg(last)), lanes([0] * 4))
            weight = repeated(builder.extract_value(arguments[2], axis))
            term = builder.mul(builder.mul(gap, gap), weight)
            spread = lanes([lane // stride % 4 for lane in range(64)])
            total = builder.add(total, builder.shuffle_vector(term, term, spread))
        inside = builder.icmp_unsigned("<", total, repeated(arguments[3], 64))
        return builder.bitcast(inside, ir.IntType(64))

    triple = types.UniTuple(types.int64, 3)
    return types.int64(triple, types.int64, triple, types.int64), generate
