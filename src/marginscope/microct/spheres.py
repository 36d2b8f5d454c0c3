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
_BLOCK = 256
_DIGIT_BITS = 15
_DIGITS = 1 << _DIGIT_BITS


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


def medial_spheres(mask: np.ndarray, metric: Metric) -> np.ndarray:
    """Rows of (z, y, x, squared radius), largest first, less those that a neighbour holds whole."""
    depth, height, width = mask.shape
    steps, weights = planes_to_target(~mask), np.array(metric.weights, np.int64)
    along_z = np.empty((height, width), np.int32)
    line, places = np.zeros((2, 2 * height * (3 * width + 2) + 2 * width + 2), np.int32)
    # Three half planes in turn, each flat with a border of zeros, and where its runs start.
    planes = np.zeros((3, (2 * height + 1) * (2 * width + 1)), np.int32)
    run_starts, counts = np.empty(planes.shape, np.uint32), [0, 0, 0]
    found = np.empty((planes.shape[1], 4), np.int32)
    table, covered, spheres = np.empty((8, 0, 8), np.int32), -1, []
    peak = _LARGEST
    for z in range(2 * depth):
        below, here, above = (z - 2) % 3, (z - 1) % 3, z % 3
        end = width
        if z < 2 * depth - 1:
            # No radius is more than a step above the largest of the plane before.
            ceiling = int((math.sqrt(peak + weights[2]) + math.sqrt(weights[0])) ** 2) + 2
            either_side = steps[z // 2], steps[(z + 1) // 2]
            end = _along_zy(*either_side, z, weights, ceiling, along_z, line, places)
        counts[above], peak = _along_x(
            line, places, width, end, z, weights, planes[above], run_starts[above], counts[above]
        )
        if peak > covered:
            covered = 2 * peak
            table = _containment_table(weights, covered, np.array(mask.shape))
        count = _keep_uncontained(
            (planes[below], planes[here], planes[above]),
            run_starts[here, : counts[here]],
            2 * width + 1,
            z - 1,
            min(metric.weights),
            table,
            found,
        )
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
def _along_zy(
    lower: np.ndarray,
    upper: np.ndarray,
    z: int,
    weights: np.ndarray,
    ceiling: int,
    along_z: np.ndarray,
    line: np.ndarray,
    places: np.ndarray,
) -> int:
    """Squared distances to background within each (z, y) plane, packed into ``line``.

    ``lower`` and ``upper`` count planes to background on either side of half plane ``z``.
    Trying every offset up to the largest distance vectorises, and for anything as slender as a
    vessel or a trabecula is ten times quicker than a lower envelope.
    """
    height, width = along_z.shape
    best, flat, end = np.empty(width, np.int32), along_z.ravel(), width
    a, b, weight = lower.ravel(), upper.ravel(), np.int32(weights[0])
    between, highest = np.int32(z % 2), np.int32(np.sqrt(_LARGEST / weight))
    for i in range(len(flat)):
        rise = min(np.int32(2 * min(a[i], b[i]) + between), highest)
        flat[i] = rise * rise * weight
    for y in range(2 * height - 1):
        for x in range(width):
            best[x] = _LARGEST
        offset, peak = y % 2, _LARGEST
        last = max(y, 2 * height - 2 - y)
        while offset * offset * weights[1] < min(peak, ceiling) and offset <= last:
            before = y - offset if offset <= y else y + offset
            after = y + offset if y + offset < 2 * height else before
            cost = offset * offset * weights[1]
            peak = _relax(best, flat, before // 2 * width, after // 2 * width, cost)
            offset += 2
        # A sphere that reaches no further than the voxels around its centre holds none.
        floor = z % 2 * weights[0] + y % 2 * weights[1]
        if peak > floor:
            reach = min(int(np.sqrt(min(peak, ceiling) / weights[2])) // 2 + 2, width)
            end = _append_row(best, floor, reach, (y + 1) * (2 * width + 1) + 1, line, places, end)
    return end


@kernel()
def _append_row(
    row: np.ndarray,
    floor: int,
    reach: int,
    first_place: int,
    line: np.ndarray,
    places: np.ndarray,
    end: int,
) -> int:
    """Add ``row - floor``, with each run of background shrunk to one zero that has no place.

    An object at the row's end continues beyond it, so ``reach`` far values shield it from the next.
    """
    for _ in range(reach if row[0] > floor else 0):
        line[end], places[end] = _LARGEST, 0
        end += 1
    at, was_inside = np.uint64(end), True
    width, step = np.uint64(len(row)), np.uint64(32)
    for start in range(np.uint64(0), width, step):
        # Most stretches are all background, which one vector comparison shows.
        if start + step <= width and not was_inside:
            bits = np.int32(0)
            for i in range(32):
                bits |= np.int32(row[start + np.uint64(i)] ^ np.int32(floor))
            if not bits:
                continue
        for x in range(start, min(start + step, width)):
            inside = row[x] > floor
            line[at], places[at] = row[x] - floor, (first_place + 2 * np.int64(x)) * inside
            at += np.uint64(inside | was_inside)
            was_inside = inside
    end = int(np.int64(at))
    for _ in range(reach if was_inside else 0):
        line[end], places[end] = _LARGEST, 0
        end += 1
    return end


@kernel()
def _along_x(
    line: np.ndarray,
    places: np.ndarray,
    width: int,
    end: int,
    z: int,
    weights: np.ndarray,
    plane: np.ndarray,
    run_starts: np.ndarray,
    stale_runs: int,
) -> tuple[int, int]:
    """Replace ``plane``'s squared radii and where their runs start. Gives the runs and the peak."""
    for start in run_starts[:stale_runs]:
        at = np.uint64(start)
        while plane[at]:
            plane[at] = 0
            at += np.uint64(1)
    best = np.empty((2, _BLOCK), np.int32)
    runs, largest, floor = 0, 0, 0
    for start in range(width, end, _BLOCK):
        length, own = min(_BLOCK, end - start), places[start:]
        for between in range(2):
            part, following = best[between, :length], own[between:]
            for i in range(length):
                part[i] = _LARGEST * ((own[i] > 0) & (following[i] > 0))
            offset, peak = between, _LARGEST
            while offset * offset * weights[2] < peak and offset < 2 * width:
                left, right = start + (between - offset) // 2, start + (between + offset) // 2
                peak = _relax(part, line, left, right, offset * offset * weights[2])
                offset += 2
            largest = max(largest, peak)
        for i in range(length):
            at = np.uint64(own[i])
            if not at:
                continue
            if not places[start + i - 1]:
                run_starts[runs], y = at, own[i] // (2 * width + 1) - 1
                runs, floor = runs + 1, z % 2 * weights[0] + y % 2 * weights[1]
            plane[at] = best[0, i] + floor
            plane[at + np.uint64(1)] = (best[1, i] + floor) * (best[1, i] > 0)
    return runs, largest + weights[0] + weights[1]


@kernel()
def _relax(best: np.ndarray, values: np.ndarray, one: int, other: int, cost: int) -> int:
    """Lower ``best`` to the values from ``one`` or ``other`` on, plus ``cost``. Gives its peak."""
    added, peak = np.int32(cost), np.int32(0)
    for x in range(np.uint64(len(best))):
        nearer = min(values[np.uint64(one) + x], values[np.uint64(other) + x])
        best[x] = min(best[x], np.int32(nearer + added))
        peak = max(peak, best[x])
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
    planes: tuple[np.ndarray, np.ndarray, np.ndarray],
    run_starts: np.ndarray,
    row_length: int,
    z: int,
    least_weight: int,
    table: np.ndarray,
    found: np.ndarray,
) -> int:
    """Walks along each run of spheres, so that only the column ahead is new at each step."""
    below, here, above = planes
    # Unsigned indices and sums of comparisons keep the inner loop free of branches.
    count, one, down = np.uint64(0), np.uint64(1), np.uint64(row_length)
    least = np.uint32(least_weight)
    for start in run_starts:
        at = np.uint64(start)
        y, x = at // down - one, at % down - one
        row_parity = np.uint64(z % 2 * 4) + ((y & one) << one)
        behind = _column(below, here, above, at - one, down)
        level = _column(below, here, above, at, down)
        while level[0]:
            ahead = _column(below, here, above, at + one, down)
            parity, size = row_parity + (x & one), np.uint64(np.uint32(level[0]) // least)
            contained = (
                (max(behind[0], ahead[0]) >= table[parity, size, 1])
                | (level[1] >= table[parity, size, 2])
                | (max(behind[1], ahead[1]) >= table[parity, size, 3])
                | (level[2] >= table[parity, size, 4])
                | (max(behind[2], ahead[2]) >= table[parity, size, 5])
                | (level[3] >= table[parity, size, 6])
                | (max(behind[3], ahead[3]) >= table[parity, size, 7])
            )
            found[count, 0], found[count, 1], found[count, 2], found[count, 3] = z, y, x, level[0]
            count += np.uint64(not contained)
            at, x, behind, level = at + one, x + one, level, ahead
    return int(count)


@kernel()
def _column(
    below: np.ndarray, here: np.ndarray, above: np.ndarray, at: np.uint64, down: np.uint64
) -> tuple[int, int, int, int]:
    """A squared radius, and the largest that are displaced from it along y, z, and both."""
    up, under = at - down, at + down
    both = max(below[up], below[under], above[up], above[under])
    return here[at], max(here[up], here[under]), max(below[at], above[at]), both
