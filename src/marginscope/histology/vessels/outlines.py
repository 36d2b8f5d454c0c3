"""Polygons straight from runs of pixels, with no mask of the slide in between."""

from collections.abc import Iterator

import numpy as np
import shapely

from marginscope.histology.vessels.runs import Objects
from marginscope.kernels import kernel

MOST_EXACT_RUNS = 1_000_000
_ROUGH_PX = 1.5
_RUNS_AT_ONCE = 100_000


def outlines(objects: Objects) -> Iterator[shapely.Polygon]:
    """For each object, a polygon in (x, y) pixels that holds just its pixels' centres.

    Past ``MOST_EXACT_RUNS``, a viewer would stall on those, and rough ones are given instead.
    """
    order = np.argsort(objects.owners, kind="stable")
    firsts = np.r_[0, np.cumsum(np.bincount(objects.owners))]
    cuts = np.unique(firsts[np.searchsorted(firsts, range(0, len(order), _RUNS_AT_ONCE))])
    for part in filter(len, np.split(order, cuts)):
        part = np.sort(part)
        points, ring, ring_runs = _trace(
            objects.starts[part], objects.lengths[part], objects.stride
        )
        # An object's first run is on its outer ring, so that ring comes before its holes.
        owners = objects.owners[part][ring_runs]
        by_owner = np.argsort(owners, kind="stable")
        rings = shapely.linearrings(points, indices=ring)[by_owner]
        polygons = shapely.polygons(rings, indices=owners[by_owner] - owners.min())
        if len(order) > MOST_EXACT_RUNS:
            yield from _roughened(polygons)
        else:
            yield from shapely.simplify(polygons, 0, preserve_topology=False)


def _roughened(polygons: np.ndarray) -> np.ndarray:
    solid = shapely.polygons(shapely.get_exterior_ring(polygons))
    rough = shapely.simplify(solid, _ROUGH_PX, preserve_topology=False)
    # The quick way now and then splits or loses a thin shape.
    broken = (shapely.get_type_id(rough) != shapely.GeometryType.POLYGON) | shapely.is_empty(rough)
    rough[broken] = shapely.simplify(solid[broken], _ROUGH_PX)
    return rough


def _trace(
    starts: np.ndarray, lengths: np.ndarray, stride: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rings' points, each point's ring, and the run at which each ring begins.

    Every run has two upright sides. Along a line between two rows, the ends of those sides pair
    off from left to right, and the level sides join each pair.
    """
    sides = np.c_[starts, starts + lengths].ravel()
    # At a shared corner, left sides sort first, which keeps pixels that meet there together.
    keys = np.c_[sides, sides + stride] * 2 + (np.arange(len(sides)) % 2)[:, None]
    pairs = np.argsort(keys.ravel()).reshape(-1, 2)
    partners = np.empty(keys.size, np.int64)
    partners[pairs] = pairs[:, ::-1]
    return _walk(keys.ravel() // 2, partners, stride)


@kernel()
def _walk(
    corners: np.ndarray, partners: np.ndarray, stride: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rings pass through the middles of pixels' sides, so they never touch themselves."""
    points, ring_of = (
        np.empty((3 * len(corners) // 2, 2)),
        np.empty(3 * len(corners) // 2, np.int64),
    )
    ring_runs, seen = np.empty(len(corners) // 2, np.int64), np.zeros(len(corners) // 2, np.bool_)
    n = rings = 0
    for first in range(len(seen)):
        if seen[first]:
            continue
        end = 2 * first
        while not seen[end // 2]:
            seen[end // 2] = True
            y, x = divmod(corners[end], stride)
            points[n, 0], points[n, 1], ring_of[n] = x, y + 0.5 - end % 2, rings
            n += 1
            across = corners[partners[end]] - corners[end]
            for step in range(min(abs(across), 2)):
                along = abs(across) - 0.5 if step else 0.5
                points[n, 0], points[n, 1], ring_of[n] = x + np.sign(across) * along, y, rings
                n += 1
            end = partners[end] ^ 1
        ring_runs[rings] = first // 2
        rings += 1
    return points[:n], ring_of[:n], ring_runs[:rings]
