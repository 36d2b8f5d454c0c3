"""The largest sphere that fits in a mask at each point of the grid of half voxels.

A sphere fits if no background voxel's centre lies strictly inside it. All arithmetic is exact, in
integers: positions count half voxels, and a squared distance is Σ weight × offset² over the axes.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from marginscope.kernels import kernel
from marginscope.microct.lanes import LANES, aligned_zeros, bits, load, store
from marginscope.microct.volume import VoxelSize

_WEIGHT_STEPS = 128


@dataclass(frozen=True)
class Metric:
    """Each axis's squared edge as a whole number, and the length that 1 stands for."""

    weights: tuple[int, int, int]
    unit: float

    @classmethod
    def of(cls, voxel: VoxelSize) -> Metric:
        z, y, x = (round(_WEIGHT_STEPS * (edge / min(voxel)) ** 2) for edge in voxel)
        common = math.gcd(z, y, x)
        weights = z // common, y // common, x // common
        return cls(weights, min(voxel) / 2 / math.sqrt(min(weights)))


def largest_squared(dtype: type[np.integer]) -> int:
    """Where squared radii stop, so that three of them and a margin still fit in ``dtype``."""
    return (np.iinfo(dtype).max + 1) // 4


def squared_radii(
    steps: np.ndarray, weights: tuple[int, int, int], dtype: type[np.integer]
) -> Iterator[tuple[tuple[np.ndarray, ...], int]]:
    """Each half plane between its two neighbours, and the largest value so far.

    ``steps`` counts planes to background. A plane is indexed [1 + y, x % 2, x // 2]. It has zeros
    before its first row, after its last and after the end of each, and is soon overwritten.
    """
    depth, height, width = steps.shape
    padded, largest = -(-width // LANES) * LANES, largest_squared(dtype)
    planes = aligned_zeros((3, 2 * height + 1, 2, padded + LANES), dtype)
    # No background lies beyond the volume's faces, since an object is taken to continue there.
    along_z = aligned_zeros((3 * height + 1, padded), dtype)
    along_y = aligned_zeros((2, 3 * padded + LANES), dtype)
    along_z[:, :width] = along_y[:] = ceiling = largest
    peak = 0
    for z in range(2 * depth):
        if z == 2 * depth - 1:
            planes[z % 3] = 0
        else:
            _along_z(steps[z // 2], steps[(z + 1) // 2], z % 2, weights[0], largest, along_z)
            top = _along_yx(along_z, along_y, width, weights, ceiling, planes[z % 3])
            # No radius is more than a step above the largest of the plane before.
            ceiling = min(int((math.sqrt(top) + math.sqrt(weights[0])) ** 2) + 1, largest)
            peak = max(peak, top)
        if z:
            yield (planes[(z - 2) % 3], planes[(z - 1) % 3], planes[z % 3]), peak


@kernel()
def _along_z(
    lower: np.ndarray, upper: np.ndarray, between: int, weight: int, largest: int, out: np.ndarray
) -> None:
    height, width = lower.shape
    highest = np.int32(np.sqrt(largest / weight) + 1)
    for y in range(height):
        for x in range(width):
            rise = min(np.int32(2 * min(lower[y, x], upper[y, x]) + between), highest)
            out[height + y, x] = min(np.int32(rise * rise * weight), np.int32(largest))


@kernel()
def _along_yx(
    along_z: np.ndarray,
    along_y: np.ndarray,
    width: int,
    weights: tuple[int, int, int],
    ceiling: int,
    plane: np.ndarray,
) -> int:
    """Fill ``plane`` from the squared distances within each column. Gives its largest value."""
    height, padded = len(plane) // 2, along_z.shape[1]
    line, half_row, peak = along_y.shape[1], plane.shape[2], load(along_z, 0) * 0
    for y in range(height):
        for x in range(0, padded, LANES):
            on, between = _lowest(
                along_z, (height + y) * padded + x, padded, height, weights[1], ceiling
            )
            store(along_y, padded + x, on)
            store(along_y, line + padded + x, between)
        for x in range(padded + width, 2 * padded):
            along_y[0, x] = along_y[1, x] = ceiling
        for side in range(2 if y < height - 1 else 1):
            row = 2 * (1 + 2 * y + side) * half_row
            for x in range(0, padded, LANES):
                on, between = _lowest(
                    along_y, side * line + padded + x, 1, width, weights[2], ceiling
                )
                store(plane, row + x, on)
                store(plane, row + half_row + x, between)
            for x in range(width, padded + 1):
                plane[1 + 2 * y + side, 0, x] = plane[1 + 2 * y + side, 1, x - 1] = 0
            for x in range(0, padded, LANES):
                peak = max(max(peak, load(plane, row + x)), load(plane, row + half_row + x))
    tops = np.empty(LANES, plane.dtype)
    store(tops, 0, peak)
    return tops.max()


@kernel(inline="always")
def _lowest(
    values: np.ndarray, at: int, stride: int, count: int, weight: int, ceiling: int
) -> tuple[Any, Any]:
    """The least of value + weight × offset² along an axis, at 32 voxels and half a voxel on.

    Trying every offset until none can win vectorises, and for anything as slender as a vessel or
    a trabecula is far quicker than a lower envelope.
    """
    behind, ahead = load(values, at), load(values, at + stride)
    on, between = min(behind, ceiling), min(min(behind, ahead) + weight, ceiling)
    for offset in range(1, count):
        cost = weight * (2 * offset) ** 2
        if not bits(max(on, between) > min(cost, ceiling)):
            break
        behind = load(values, at - offset * stride)
        on = min(on, min(behind, ahead) + cost)
        ahead = load(values, at + (offset + 1) * stride)
        between = min(between, min(behind, ahead) + (cost + weight * (4 * offset + 1)))
    return on, between
