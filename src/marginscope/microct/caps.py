"""The part of each sphere that none of the six spheres around it holds, if that one is larger.

A neighbour half a voxel away, whose squared radius is greater by D, leaves out only voxels that
lie over (D - weight) / (2 × weight) from the centre on the far side: a cap. Where the caps of the
three axes share no voxel, the sphere can be dropped. Units and planes are those of ``spheres``.
"""

from typing import Any

import numpy as np

from marginscope.kernels import kernel
from marginscope.microct.lanes import LANES, bits, load, lowest_bit, root, store, where

# The rows of a table with one column for each sphere. FIRST and LAST begin three, for z, y and x.
FIRST, LAST, SQUARED, Y, X, ROWS = 0, 3, 6, 7, 8, 9


@kernel()
def list_caps(
    planes: tuple[np.ndarray, ...], z: int, weights: tuple[int, int, int], table: np.ndarray
) -> int:
    """Put half plane ``z``'s spheres in ``table``, with the voxels that bound their caps.

    Gives their count. The table needs a column for each point of the plane, and 32 to spare.
    """
    count = _list_spheres(planes, z, weights, table)
    wz, wy, wx = weights
    length = table.shape[1]
    for at in range(0, count, LANES):
        cap_z, cap_y = load(table, at), load(table, length + at)
        cap_x, spare = load(table, 2 * length + at), load(table, SQUARED * length + at) - 1
        y, x = load(table, Y * length + at), load(table, X * length + at)
        # What each axis must use of the squared radius is lost to the other two.
        used_z = max(cap_z * cap_z, z & 1) * wz
        used_y, used_x = max(cap_y * cap_y, y & 1) * wy, max(cap_x * cap_x, x & 1) * wx
        _bound(table, at, z, cap_z, spare - used_y - used_x, wz)
        _bound(table, length + at, y, cap_y, spare - used_z - used_x, wy)
        _bound(table, 2 * length + at, x, cap_x, spare - used_z - used_y, wx)
    return count


@kernel(inline="always")
def _bound(table: np.ndarray, at: int, centre: Any, cap: Any, spare: Any, weight: int) -> None:
    # Single precision may then round a reach up, which is harmless, but never down.
    reach = root(max(spare, 0), np.float32(1.000001 / weight))
    store(table, at, max((where(cap > 0, cap, reach * -1) + centre + 1) >> 1, 0))
    store(table, LAST * table.shape[1] + at, (where(cap < 0, cap, reach) + centre) >> 1)


@kernel()
def _list_spheres(
    planes: tuple[np.ndarray, ...], z: int, weights: tuple[int, int, int], table: np.ndarray
) -> int:
    """Leaves each axis's cap in the table's first three rows."""
    below, here, above = planes
    rows, _, length = here.shape
    wz, wy, wx = weights
    # Vectors have no division. Rounding the reciprocal down only makes a cap larger.
    shift = 4 * here.itemsize
    half = 1 << (shift - 1)
    by_z, by_y, by_x = (wz, half // wz, shift), (wy, half // wy, shift), (wx, half // wx, shift)
    caps, places = np.empty((3, length), here.dtype), np.empty(length, np.uint32)
    # Unsigned indices spare numba its test for negative ones.
    count, one = np.uint64(0), np.uint64(1)
    for y in range(rows - 2):
        for between in range(2):
            row, found = (2 * y + 2 + between) * length, np.uint64(0)
            left, down = -length if between else length - 1, 2 * length
            # A sphere that reaches no further than the voxels around its centre holds none.
            floor = z % 2 * wz + y % 2 * wy + between * wx
            for x in range(0, length - LANES, LANES):
                at = row + x
                own = load(here, at)
                kept = bits(own > floor)
                if not kept:
                    continue
                cz, uz, gone_z = _cap(own, load(below, at), load(above, at), z % 2, by_z)
                cy, uy, gone_y = _cap(
                    own, load(here, at - down), load(here, at + down), y % 2, by_y
                )
                at += left
                cx, ux, gone_x = _cap(own, load(here, at), load(here, at + 1), between, by_x)
                kept &= bits(uz + uy + ux < own) & ~bits(gone_z | gone_y | gone_x)
                store(caps, x, cz)
                store(caps, length + x, cy)
                store(caps, 2 * length + x, cx)
                while kept:
                    places[found] = x + lowest_bit(kept)
                    kept &= kept - 1
                    found += one
            for index in range(found):
                place = places[index]
                for axis in range(3):
                    table[axis, count] = caps[axis, place]
                table[SQUARED, count] = here[y + 1, between, place]
                table[Y, count], table[X, count] = y, 2 * place + between
                count += one
    return int(np.int64(count))


@kernel(inline="always")
def _cap(
    own: Any, before: Any, after: Any, between: int, divisor: tuple[int, int, int]
) -> tuple[Any, Any, Any]:
    """Along one axis: the signed offset at which the cap begins, or 0 for the whole sphere; the
    least squared distance that this leaves; and whether the two neighbours together hold all."""
    weight, reciprocal, shift = divisor
    gain = max(before, after) - own
    least = where(gain > 0, ((gain + weight) * reciprocal) >> shift, 0)
    # Voxels lie at odd offsets from a centre that is between them, and at even ones otherwise.
    least = least + ((least + between) & 1)
    cap = where(gain > 0, where(before > after, least, least * -1), 0)
    return cap, least * least * weight, (min(before, after) > own) & (least > 0)
