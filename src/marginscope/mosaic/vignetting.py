"""Estimating the flat field from tissue that two tiles saw in different parts of the field.

The tissue cancels between the two views, so its own content cannot leak into the estimate.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyvander
from numpy.typing import NDArray

from marginscope.mosaic.flatfield import GRID_NODES, FlatField
from marginscope.mosaic.overlap import Image, Point, nearest_pixel, shared_regions

Floats = NDArray[np.float64]

_BLOCKS_ALONG, _BLOCKS_ACROSS = 12, 5
_LEAST_OVERLAPS, _MOST_OVERLAPS = 3, 120
_DEGREE = 6
_POWERS = np.array([(i, j) for i in range(_DEGREE + 1) for j in range(_DEGREE + 1 - i)][1:])
# Expected sizes of the terms of the log gain. Lenses and lamps are mostly bowl-shaped and round.
_PRIOR_BY_DEGREE = np.array([0, 0.2, 0.1, 0.03, 0.015, 0.01, 0.005])
_PRIOR_ROUND = (0.3, 0.05, 0.01)
_PRIOR = np.concatenate([_PRIOR_BY_DEGREE[_POWERS.sum(axis=1)], _PRIOR_ROUND])
_FLICKER = 0.03  # Lamp, focus and bleaching change a whole overlap by about this much.
_LEAST_SCATTER = 0.002
_DOUBT_SHARE = 0.25  # A correction must be several times its own standard error.
_LEAST_GAIN = 0.1
_BACKGROUND_SHARE = 0.5  # The background's terms are expected to be this part of the darkest level.
_WORTHWHILE_SCATTER = 0.9  # An uneven background must explain that much more than an even one.
_BRIGHTEST_BACKGROUND = 1.3
_STEPS = 10


@dataclass(frozen=True)
class OverlapSample:
    """Block means of one overlap, as the first and the second tile saw it."""

    means: Image
    """Tile, block."""
    places: Image
    """Tile, axis, block; the field runs from -1 to 1."""
    aspect: float


def sample_overlap(a: Image, b: Image, shift: Point) -> OverlapSample:
    """Summarise what a and b share when b's origin lies at `shift` in a."""
    regions = shared_regions(a.shape, b.shape, nearest_pixel(shift))
    shape = np.array(a[regions[0]].shape)
    counts = np.array([_BLOCKS_ALONG, _BLOCKS_ACROSS])[:: 1 if shape[0] > shape[1] else -1]
    block = np.maximum(shape // counts, 1)
    counts = np.minimum(counts, shape)
    centres = (np.indices(counts).reshape(2, -1).T + 0.5) * block
    means, places = [], []
    size = counts * block
    middle = np.array([part.start for part in regions[0]]) + (shape - 1) / 2
    for image, centre in ((a, middle), (b, middle - shift)):
        part = cv2.getRectSubPix(image, size[::-1], centre[::-1])
        corner = centre - (size - 1) / 2
        means.append(cv2.resize(part, counts[::-1], interpolation=cv2.INTER_AREA).ravel())
        places.append((2 * (corner + centres) / image.shape - 1).T)
    return OverlapSample(np.array(means), np.array(places, np.float32), a.shape[0] / a.shape[1])


def estimate_flat_field(samples: Sequence[OverlapSample]) -> FlatField | None:
    """Fit `seen = gain * tissue + background`; None if the correction is left in doubt anywhere."""
    if len(samples) < _LEAST_OVERLAPS:
        return None
    samples = samples[:: -(-len(samples) // _MOST_OVERLAPS)]
    aspect = samples[0].aspect
    means = np.concatenate([sample.means for sample in samples], axis=1, dtype=np.float64)
    places = np.concatenate([sample.places for sample in samples], axis=2, dtype=np.float64)
    overlaps = np.repeat(np.arange(len(samples)), [sample.means.shape[1] for sample in samples])
    level = float(np.median(np.abs(means)))
    if level == 0:
        return None
    means /= level
    darkest = max(float(np.quantile(means, 0.002)), 0.0)
    nodes = np.linspace(-1, 1, GRID_NODES)
    grid = _terms(np.repeat(nodes, GRID_NODES), np.tile(nodes, GRID_NODES), aspect)
    centre = grid.mean(axis=0)
    grid -= centre
    views = [_terms(rows, columns, aspect) - centre for rows, columns in places]
    *even, even_scatter = _fit(means, views, overlaps, darkest, 0)
    *uneven, scatter = _fit(means, views, overlaps, darkest, _BACKGROUND_SHARE)
    solution, covariance = uneven if scatter < _WORTHWHILE_SCATTER * even_scatter else even

    log_gain, background = _surfaces(grid, solution)
    gain = np.exp(log_gain)
    # Gain and background can stand in for each other; what counts is their joint effect.
    effect = np.column_stack([grid * (1 - solution[-1]), grid / gain[:, None], 1 / gain - 1])
    effect -= effect.mean(axis=0)
    doubt = np.sqrt(((effect @ covariance) * effect).sum(axis=1).max())
    if not (
        doubt < _DOUBT_SHARE * np.abs(log_gain).max() and gain.min() > _LEAST_GAIN * gain.max()
    ):
        return None
    grids = np.array([gain / gain.mean(), background * level], np.float32)
    return FlatField(*grids.reshape(2, GRID_NODES, GRID_NODES))


def _terms(row: Floats, column: Floats, aspect: float) -> Floats:
    down, across = polyvander(row, _DEGREE), polyvander(column, _DEGREE)
    radius_squared = 2 * ((aspect * row) ** 2 + column**2) / (aspect**2 + 1)
    round_terms = polyvander(radius_squared, len(_PRIOR_ROUND))[:, 1:]
    return np.hstack([down[:, _POWERS[:, 0]] * across[:, _POWERS[:, 1]], round_terms])


def _surfaces(terms: Floats, solution: Floats) -> tuple[Floats, Floats]:
    """Log gain and background. A solution lists the terms of each, then the background's mean."""
    count = len(_PRIOR)
    return terms @ solution[:count], terms @ solution[count:-1] + solution[-1]


def _linearise(means: Floats, views: list[Floats], solution: Floats) -> tuple[Floats, Floats]:
    """Each block's slopes with its misfit in a last column, and its light; all relative."""
    (gain_a, under_a), (gain_b, under_b) = (_surfaces(view, solution) for view in views)
    ratio = np.exp(np.clip((gain_a - gain_b) / 2, -2, 2))
    a, b = (means[0] - under_a) / ratio, (means[1] - under_b) * ratio
    system = np.column_stack(
        [
            (views[0] - views[1]) * ((a + b) / 2)[:, None],
            views[0] / ratio[:, None] - views[1] * ratio[:, None],
            1 / ratio - ratio,
            a - b,
        ]
    )
    # Dim blocks are noisier for their brightness, so they count for less.
    scale = np.abs(means).mean(axis=0) + 0.25
    return system / scale[:, None], (a + b) / (2 * scale)


def _fit(
    means: Floats, views: list[Floats], overlaps: NDArray[np.intp], darkest: float, share: float
) -> tuple[Floats, Floats, float]:
    """Robust Gauss-Newton under the priors; the solution, its covariance and the scatter left."""
    background = np.append(_PRIOR * share, 0.5) * darkest + 1e-6
    precision = np.append(_PRIOR, background) ** -2.0
    solution = np.zeros(len(precision))
    weights = np.ones(len(overlaps))
    starts = np.flatnonzero(np.diff(overlaps, prepend=-1))
    for _ in range(_STEPS):
        system, light = _linearise(means, views, solution)
        # Take out each overlap's own change of brightness, but for the share that is evidence.
        energy = np.add.reduceat(weights * light**2, starts) + 1e-12
        common = np.add.reduceat((weights * light)[:, None] * system, starts) / energy[:, None]
        system -= light[:, None] * common[overlaps]
        scatter = max(1.48 * float(np.median(np.abs(system[:, -1]))), _LEAST_SCATTER)
        weights = 1 / (1 + (system[:, -1] / (2.5 * scatter)) ** 2)
        # Neighbouring blocks err together, so about four of them make one observation.
        normal = system.T @ (system * weights[:, None]) / (2 * scatter) ** 2
        trust = 1 / (_FLICKER**2 + common[:, -1] ** 2 / 4 + (2 * scatter) ** 2 / energy)
        normal += common.T @ (common * trust[:, None])
        covariance = np.linalg.inv(normal[:-1, :-1] + np.diag(precision))
        solution = solution + covariance @ (normal[:-1, -1] - precision * solution)
        # The background is neither negative nor far above the darkest thing seen.
        excess = solution[-1] - np.clip(solution[-1], 0, _BRIGHTEST_BACKGROUND * darkest)
        solution -= covariance[-1] * excess / covariance[-1, -1]
    return solution, covariance, scatter
