"""One position for every tile, from the shifts measured between pairs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from marginscope.kernels import kernel
from marginscope.mosaic.overlap import Point
from marginscope.mosaic.refinement import Shift

Pair = tuple[int, int]
Floats = NDArray[np.float64]
Ends = NDArray[np.int64]

_LEAST_ERROR_PX = 0.03  # Lens distortion and aliasing are in no link's own estimate.
_AGREEMENT_PX = 0.25
_TOLERATED_PX = 1.0
_ROBUST_STEPS = 12


@dataclass(frozen=True)
class Placement:
    """Each tile's origin. One that is not `registered` stands where the stage put it."""

    origins_rc_px: dict[int, Point]
    registered: dict[int, bool]
    links: tuple[Pair, ...] = ()
    """The pairs of tiles whose measured shifts were used."""


def place_tiles(nominal_rc_px: Mapping[int, Point], shifts: Mapping[Pair, Shift]) -> Placement:
    """Weighted least squares over the links that agree with the rest.

    Each connected group of tiles stays, on average, at its nominal positions.
    """
    keys, pairs = sorted(nominal_rc_px), sorted(shifts)
    nominal = np.array([nominal_rc_px[key] for key in keys], np.float64).reshape(-1, 2)
    ends = np.searchsorted(keys, pairs).astype(np.int64).reshape(-1, 2)
    errors = np.array([shifts[pair].rc_px for pair in pairs]).reshape(-1, 2) - _steps(nominal, ends)
    weights = np.array([1 / (shifts[pair].error_px ** 2 + _LEAST_ERROR_PX**2) for pair in pairs])

    kept = _consistent(ends, errors, weights, len(keys))
    moves = _fit(ends[kept], errors[kept], weights[kept], np.zeros_like(nominal))
    groups = _groups(ends[kept], len(keys))
    sizes = np.bincount(groups)[groups]
    for axis in moves.T:
        axis -= np.bincount(groups, axis)[groups] / sizes
    return Placement(
        {key: (r, c) for key, (r, c) in zip(keys, (nominal + moves).tolist(), strict=True)},
        dict(zip(keys, (sizes > 1).tolist(), strict=True)),
        tuple(pair for pair, keep in zip(pairs, kept, strict=True) if keep),
    )


def _steps(points: Floats, ends: Ends) -> Floats:
    return points[ends[:, 1]] - points[ends[:, 0]]


def _consistent(ends: Ends, errors: Floats, weights: Floats, tiles: int) -> NDArray[np.bool_]:
    """Which links to keep.

    Least squares smears a wrong link over its neighbours; least absolute deviations, reached by
    reweighting, leaves the whole error on the link itself.
    """
    moves = np.zeros((tiles, 2))
    misfit = np.ones(len(ends))
    for _ in range(_ROBUST_STEPS):
        moves = _fit(ends, errors, np.sqrt(weights) / np.maximum(misfit, _AGREEMENT_PX), moves)
        misfit = np.hypot(*(_steps(moves, ends) - errors).T)
        if (misfit < _AGREEMENT_PX).all():
            return np.ones(len(ends), bool)
    # Soft tissue and distorting lenses leave every loop a little open, which is no link's fault.
    return np.asarray(misfit < max(_TOLERATED_PX, 6 * np.median(misfit)))


@kernel(fastmath=True)
def _fit(ends: Ends, errors: Floats, weights: Floats, start: Floats) -> Floats:
    """Conjugate gradients on the links' weighted Laplacian, scaled by its diagonal."""
    tiles = len(start)
    moves = start.copy()
    diagonal = np.full(tiles, 1e-9)
    for link in range(len(ends)):
        diagonal[ends[link, 0]] += weights[link]
        diagonal[ends[link, 1]] += weights[link]
    for axis in range(2):
        residual = np.zeros(tiles)
        for link in range(len(ends)):
            i, j = ends[link, 0], ends[link, 1]
            pull = weights[link] * (errors[link, axis] - moves[j, axis] + moves[i, axis])
            residual[i] -= pull
            residual[j] += pull
        direction, response, previous = np.zeros(tiles), np.zeros(tiles), 1.0
        for _ in range(10 * tiles):
            size = curvature = 0.0
            for i in range(tiles):
                size += residual[i] ** 2 / diagonal[i]
            if size < 1e-9:
                break
            for i in range(tiles):
                direction[i] = residual[i] / diagonal[i] + size / previous * direction[i]
                response[i] = 0
            for link in range(len(ends)):
                i, j = ends[link, 0], ends[link, 1]
                stretch = direction[j] - direction[i]
                response[i] -= weights[link] * stretch
                response[j] += weights[link] * stretch
                curvature += weights[link] * stretch**2
            for i in range(tiles):
                moves[i, axis] += size / curvature * direction[i]
                residual[i] -= size / curvature * response[i]
            previous = size
    return moves


def _groups(ends: Ends, tiles: int) -> Ends:
    """For each tile, one member of the connected group that it belongs to."""
    parents = list(range(tiles))

    def root(tile: int) -> int:
        while parents[tile] != tile:
            parents[tile] = parents[parents[tile]]
            tile = parents[tile]
        return tile

    for i, j in ends.tolist():
        parents[root(j)] = root(i)
    return np.array([root(tile) for tile in range(tiles)], np.int64)
