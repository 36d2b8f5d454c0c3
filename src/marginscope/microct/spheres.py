"""The largest spheres that fit in a mask, centred on the grid of half voxels.

A sphere fits if no background voxel's centre lies strictly inside it. All arithmetic is exact, in
integers: positions count half voxels, and a squared distance is Σ weight × offset² over the axes.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from marginscope.kernels import kernel
from marginscope.microct.distance import planes_to_target
from marginscope.microct.volume import VoxelSize

# Squared radii stop here, at 1024 voxels or more, so that three of them still fit in an int32.
_LARGEST = 1 << 29
_WEIGHT_STEPS = 128
_DIGIT_BITS = 15
_DIGITS = 1 << _DIGIT_BITS


@dataclass(frozen=True)
class Metric:
    """Each axis's squared edge as a whole number, and the length that 1 stands for."""

    weights: tuple[int, int, int]
    unit: float

    @classmethod
    def of(cls, voxel: VoxelSize) -> "Metric":
        z, y, x = (round(_WEIGHT_STEPS * (edge / min(voxel)) ** 2) for edge in voxel)
        common = math.gcd(z, y, x)
        weights = z // common, y // common, x // common
        return cls(weights, min(voxel) / 2 / math.sqrt(min(weights)))


def medial_spheres(mask: np.ndarray, metric: Metric) -> np.ndarray:
    """Rows of (z, y, x, squared radius), largest first, less those that a neighbour holds whole."""
    depth, height, width = mask.shape
    steps = planes_to_target(~mask)
    # Three planes in turn, each with a border of zeros.
    ring = np.zeros((3, 2 * height + 1, 2 * width + 1), np.int32)
    found = np.empty((ring[0].size, 4), np.int32)
    along_z = np.empty((height, width), np.int32)
    weights = np.array(metric.weights, np.int64)
    table, covered, spheres = np.empty((8, 0, 8), np.int32), -1, []
    for z in range(2 * depth):
        below, here, above = ring[(z - 2) % 3], ring[(z - 1) % 3], ring[z % 3]
        if z:
            peak = int(here.max())
            if peak > covered:
                covered = min(2 * peak, _LARGEST)
                table = _containment_table(weights, covered, np.array(mask.shape))
        if z < 2 * depth - 1:
            _half_plane(steps[z // 2], steps[(z + 1) // 2], z % 2, weights, along_z, above)
        else:
            above[:] = 0
        if z:
            count = _keep_uncontained(below, here, above, z - 1, weights, table, found)
            spheres.append(found[:count].copy())
    return _largest_first(np.concatenate(spheres))


@kernel()
def _largest_first(spheres: np.ndarray) -> np.ndarray:
    """A stable radix sort. It keeps equal spheres in place order, which the cache rewards."""
    other = np.empty_like(spheres)
    shift, peak = 0, 0
    for index in range(len(spheres)):
        peak = max(peak, spheres[index, 3])
    while peak >> shift:
        starts = np.zeros(_DIGITS + 1, np.int64)
        for index in range(len(spheres)):
            starts[1 + ((peak - spheres[index, 3]) >> shift) % _DIGITS] += 1
        for digit in range(_DIGITS):
            starts[digit + 1] += starts[digit]
        for index in range(len(spheres)):
            digit = ((peak - spheres[index, 3]) >> shift) % _DIGITS
            for column in range(4):
                other[starts[digit], column] = spheres[index, column]
            starts[digit] += 1
        spheres, other, shift = other, spheres, shift + _DIGIT_BITS
    return spheres


@kernel()
def _half_plane(
    lower: np.ndarray,
    upper: np.ndarray,
    between: int,
    weights: np.ndarray,
    along_z: np.ndarray,
    out: np.ndarray,
) -> None:
    """Squared radii on one half plane, from the planes to background at the voxels either side.

    Trying every offset up to the row's largest radius vectorises, and for anything as slender as
    a vessel or a trabecula is ten times quicker than a lower envelope.
    """
    height, width = along_z.shape
    for y in range(height):
        a, b, row = lower[y], upper[y], along_z[y]
        for x in range(width):
            rise = 2 * np.int64(min(a[x], b[x])) + between
            row[x] = min(rise * rise * weights[0], _LARGEST)
    line = np.full(3 * width, _LARGEST, np.int32)
    middle = line[width : 2 * width]
    even, odd = np.empty(width, np.int32), np.empty(width, np.int32)
    for half_y in range(2 * height - 1):
        middle[:] = _LARGEST
        offset, peak = half_y % 2, _LARGEST
        while offset * offset * weights[1] < peak and offset < 2 * height:
            before, after = (half_y - offset) // 2, (half_y + offset) // 2
            if before < 0 and after >= height:
                break
            before, after = (
                (after if before < 0 else before),
                (before if after >= height else after),
            )
            peak = _relax(middle, along_z[before], along_z[after], offset * offset * weights[1])
            offset += 2
        row = out[half_y + 1, 1:]
        if peak <= between * weights[0] + half_y % 2 * weights[1]:
            row[:] = 0
            continue
        for parity, result in enumerate((even, odd)):
            result[:] = _LARGEST
            offset, peak = parity, _LARGEST
            while offset * offset * weights[2] < peak and offset < 2 * width:
                left, right = width + (parity - offset) // 2, width + (parity + offset) // 2
                peak = _relax(result, line[left:], line[right:], offset * offset * weights[2])
                offset += 2
        for x in range(width):
            row[2 * x], row[2 * x + 1] = even[x], odd[x]
        row[2 * width - 1] = 0


@kernel(inline="always")
def _relax(best: np.ndarray, one: np.ndarray, other: np.ndarray, cost: int) -> int:
    added, peak = np.int32(cost), np.int32(0)
    for x in range(len(best)):
        value = min(best[x], np.int32(min(one[x], other[x]) + added))
        best[x] = value
        peak = max(peak, value)
    return int(peak)


def _containment_table(weights: np.ndarray, largest: int, shape: np.ndarray) -> np.ndarray:
    """The squared radius that a neighbour needs to be larger than a sphere and hold all its voxels.

    Indexed by the axes along which the centre lies between voxels, the sphere's squared radius in
    units of the least weight, and the axes along which the neighbour is displaced (bits z, y, x).
    """
    least = int(weights.min())
    table = np.empty((8, largest // least + 1, 8), np.int32)
    table[:] = (np.arange(1, table.shape[1] + 1) * least)[:, None]
    for parity, bits in enumerate(itertools.product((0, 1), repeat=3)):
        _farthest_voxels(np.array(bits), weights, 2 * shape, table[parity])
    return np.maximum.accumulate(table, axis=1, out=table)


@kernel()
def _farthest_voxels(
    first: np.ndarray, weights: np.ndarray, stop: np.ndarray, table: np.ndarray
) -> None:
    wz, wy, wx = weights[0], weights[1], weights[2]
    least = min(wz, wy, wx)
    for z in range(first[0], stop[0], 2):
        for y in range(first[1], stop[1], 2):
            for x in range(first[2], stop[2], 2):
                # The least squared radius whose sphere holds this voxel.
                squared = wz * z * z + wy * y * y + wx * x * x + 1
                if squared // least >= len(table):
                    break
                needs = table[squared // least]
                for moved in range(1, 8):
                    further = (moved >> 2) * wz * (2 * z + 1) + (moved & 1) * wx * (2 * x + 1)
                    further += (moved >> 1 & 1) * wy * (2 * y + 1)
                    needs[moved] = max(needs[moved], squared + further)


@kernel()
def _keep_uncontained(
    below: np.ndarray,
    here: np.ndarray,
    above: np.ndarray,
    z: int,
    weights: np.ndarray,
    table: np.ndarray,
    found: np.ndarray,
) -> int:
    length = here.shape[1]
    least = np.uint32(weights.min())
    by_y, by_z, by_zy = np.empty(length, np.int32), np.empty(length, np.int32), here[0].copy()
    active, empty = np.empty(length, np.uint32), np.zeros(length, np.int32)
    empty[::2] = weights[2]
    # Unsigned indices and sums of comparisons keep these loops free of branches.
    count, one = np.uint64(0), np.uint64(1)
    for y in range(here.shape[0] - 2):
        row = here[y + 1]
        # A sphere that reaches no further than the voxels around its centre holds none.
        floor = np.int32(z % 2 * weights[0] + y % 2 * weights[1])
        total = np.uint64(0)
        for start in range(0, length, 64):
            radii, limits, some = row[start : start + 64], empty[start : start + 64], False
            for i in range(len(radii)):
                some |= radii[i] - limits[i] > floor
            for i in range(len(radii) if some else 0):
                active[total] = start + i
                total += np.uint64(radii[i] - limits[i] > floor)
        if not total:
            continue
        _larger(by_y, here[y], here[y + 2], here[y], here[y + 2])
        _larger(by_z, below[y + 1], above[y + 1], below[y + 1], above[y + 1])
        _larger(by_zy, below[y], below[y + 2], above[y], above[y + 2])
        needs, kept = table[z % 2 * 4 + y % 2 * 2 :], np.uint64(0)
        for index in range(total):
            x = np.uint64(active[index])
            left, right = x - one, x + one
            odd, size = (
                left & one,
                np.uint64(np.uint32(row[x]) // least if least > 1 else np.uint32(row[x])),
            )
            contained = (
                (max(row[left], row[right]) >= needs[odd, size, 1])
                | (by_y[x] >= needs[odd, size, 2])
                | (max(by_y[left], by_y[right]) >= needs[odd, size, 3])
                | (by_z[x] >= needs[odd, size, 4])
                | (max(by_z[left], by_z[right]) >= needs[odd, size, 5])
                | (by_zy[x] >= needs[odd, size, 6])
                | (max(by_zy[left], by_zy[right]) >= needs[odd, size, 7])
            )
            active[kept] = x
            kept += np.uint64(not contained)
        for index in range(kept):
            found[count, 0], found[count, 1], found[count, 2] = z, y, active[index] - 1
            found[count, 3] = row[active[index]]
            count += one
    return int(count)


@kernel(inline="always")
def _larger(out: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> None:
    for x in range(len(out)):
        out[x] = max(max(a[x], b[x]), max(c[x], d[x]))
