"""Fit solid dyed spheres, seen through a Gaussian blur, to small patches of a picture."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import i0e

Array = NDArray[np.float64]

_SIZES = 49
_RADIAL_STEP_PX = 0.1
_ITERATIONS = 7
_BATCH = 32
_quadrature = cache(np.polynomial.legendre.leggauss)


@dataclass(frozen=True, eq=False)
class Patches:
    """Row i holds bead i's pixels: their values, offsets from its rough centre, and 0/1 weights."""

    values: Array
    down_px: Array
    across_px: Array
    weights: Array

    def take(self, rows: slice | NDArray[np.bool_]) -> Patches:
        return Patches(
            self.values[rows], self.down_px[rows], self.across_px[rows], self.weights[rows]
        )


@dataclass(frozen=True, eq=False)
class Spheres:
    squared_radii_px2: Array
    """May be below zero, for a spot that noise has made narrower than the blur."""
    peaks: Array
    residuals: Array
    misfits: Array
    """The mean squared residual."""

    @property
    def diameters_px(self) -> Array:
        return 2 * np.sqrt(np.maximum(self.squared_radii_px2, 0))


def sphere_profile(distances_px: Array, radius_px: float, sigma_px: float) -> Array:
    """The picture of a sphere against distance from its centre, with a peak of one.

    Unblurred it is the chord through the sphere. Each ring of that, blurred, is a Gaussian times
    a Bessel function; rings are spaced as a sine so that they crowd at the steep rim.
    """
    nodes, shares = _quadrature(8 * int(np.clip(radius_px / sigma_px / 3 + 2, 2, 16)))
    angles = (nodes + 1) * np.pi / 4
    radii = radius_px * np.sin(angles) / sigma_px
    at = np.append(distances_px, 0)[:, None] / sigma_px
    light = (np.exp(-((at - radii) ** 2) / 2) * i0e(at * radii)) @ (
        shares * np.cos(angles) ** 2 * np.sin(angles)
    )
    return np.asarray(light[:-1] / light[-1])


def fit_spheres(patches: Patches, sigma_px: float, width_px: float) -> Spheres:
    """Each bead's centre, peak, background and size by Gauss-Newton, many beads at once.

    Size enters as the squared radius, in which the picture stays smooth down to a point.
    """
    reach_px = np.hypot(patches.down_px, patches.across_px).max() + 2
    distances = np.arange(0, reach_px + width_px, _RADIAL_STEP_PX)
    squares = np.linspace(0, (1.1 * width_px) ** 2, _SIZES)
    table = np.array([sphere_profile(distances, radius, sigma_px) for radius in np.sqrt(squares)])
    # A sphere adds a fifth of its squared radius to the variance of the spot.
    start = np.clip(5 * ((width_px / 2.2) ** 2 - sigma_px**2), 0, (0.56 * width_px) ** 2)
    limits = np.array([0.2 * width_px, 0.2 * width_px, np.inf, np.inf, squares[-1] / 10])
    states = np.zeros((len(patches.values), 5))
    states[:, 2] = np.max(patches.values * patches.weights, axis=1)
    states[:, 4] = start
    residuals = np.empty_like(patches.values)
    for first in range(0, len(states), _BATCH):
        rows = slice(first, first + _BATCH)
        batch, state = patches.take(rows), states[rows]
        for _ in range(_ITERATIONS):
            state += _step(*_linearised(batch, state, table, squares[1])).clip(-limits, limits)
            state[:, 4] = state[:, 4].clip(-2 * sigma_px**2, squares[-1])
        residuals[rows] = _linearised(batch, state, table, squares[1])[0]
    misfits = (residuals**2).sum(axis=1) / np.maximum(patches.weights.sum(axis=1) - 5, 1)
    return Spheres(states[:, 4], states[:, 2], residuals, misfits)


def _step(residuals: Array, slopes: Array) -> Array:
    normal = slopes @ slopes.swapaxes(1, 2)
    normal += (1e-9 * normal + 1e-12) * np.eye(5)
    return np.asarray(np.linalg.solve(normal, slopes @ residuals[..., None])[..., 0], np.float64)


def _linearised(
    patches: Patches, state: Array, table: Array, size_step: float
) -> tuple[Array, Array]:
    row, column, peak, background, square = state.T[..., None]
    down, across = patches.down_px - row, patches.across_px - column
    distance = np.hypot(down, across) + 1e-9
    i = np.clip(square // size_step, 0, len(table) - 2).astype(int)[:, 0]
    by_size = (table[i + 1] - table[i]) / size_step
    profiles = table[i] + by_size * (square - i[:, None] * size_step)
    j = np.minimum(distance / _RADIAL_STEP_PX, table.shape[1] - 2).astype(int)
    below, above = (np.take_along_axis(profiles, j + side, 1) for side in (0, 1))
    by_distance = (above - below) / _RADIAL_STEP_PX
    shape = below + by_distance * (distance - j * _RADIAL_STEP_PX)
    inwards = -peak * by_distance / distance
    slopes = [inwards * down, inwards * across, shape, np.ones_like(shape)]
    slopes.append(peak * np.take_along_axis(by_size, j, 1))
    residuals = (patches.values - peak * shape - background) * patches.weights
    return residuals, np.stack(slopes, axis=1) * patches.weights[:, None]
