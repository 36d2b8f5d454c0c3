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
_LEAST_OVERLAPS, _MOST_OVERLAPS = 3, 200
_DEGREE = 6
_POWERS = np.array([(i, j) for i in range(_DEGREE + 1) for j in range(_DEGREE + 1 - i)][1:])
# Expected sizes of the terms of the log gain. Lenses and lamps are mostly bowl-shaped and round.
_PRIOR_BY_DEGREE = np.array([0, 0.2, 0.1, 0.03, 0.015, 0.01, 0.005])
_PRIOR_ROUND = (0.3, 0.05, 0.01)
_PRIOR = np.concatenate([_PRIOR_BY_DEGREE[_POWERS.sum(axis=1)], _PRIOR_ROUND])
_FLICKER = 0.03  # Lamp, focus and bleaching change a whole overlap by about this much.
_LEAST_SCATTER = 0.002
_LARGEST_DOUBT = 0.05
_LEAST_GAIN = 0.1
_STEPS = 8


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
    for image, region in zip((a, b), regions, strict=True):
        top, left = corner = (region[0].start, region[1].start) + (shape - counts * block) // 2
        part = image[top : top + counts[0] * block[0], left : left + counts[1] * block[1]]
        means.append(cv2.resize(part, counts[::-1], interpolation=cv2.INTER_AREA).ravel())
        places.append((2 * (corner + centres) / image.shape - 1).T)
    return OverlapSample(np.array(means), np.array(places, np.float32), a.shape[0] / a.shape[1])


def estimate_flat_field(samples: Sequence[OverlapSample]) -> FlatField | None:
    """Fit `seen = gain * tissue + offset`; None if the gain is left in doubt anywhere."""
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
    contrast = _terms(*places[0], aspect) - _terms(*places[1], aspect)
    solution, covariance = _fit(means / level, contrast, overlaps)

    nodes = np.linspace(-1, 1, GRID_NODES)
    terms = _terms(np.repeat(nodes, GRID_NODES), np.tile(nodes, GRID_NODES), aspect)
    terms -= terms.mean(axis=0)
    doubt = np.sqrt(((terms @ covariance[:-1, :-1]) * terms).sum(axis=1).max())
    gain = np.exp(terms @ solution[:-1]).reshape(GRID_NODES, GRID_NODES)
    if not (doubt < _LARGEST_DOUBT and gain.min() > _LEAST_GAIN * gain.max()):
        return None
    return FlatField((gain / gain.mean()).astype(np.float32), float(solution[-1] * level))


def _terms(row: Floats, column: Floats, aspect: float) -> Floats:
    powers = (
        polyvander(row, _DEGREE)[:, _POWERS[:, 0]] * polyvander(column, _DEGREE)[:, _POWERS[:, 1]]
    )
    radius_squared = 2 * ((aspect * row) ** 2 + column**2) / (aspect**2 + 1)
    return np.hstack([powers, polyvander(radius_squared, len(_PRIOR_ROUND))[:, 1:]])


def _fit(means: Floats, contrast: Floats, overlaps: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """Robust Gauss-Newton for the terms of the log gain and, last, the offset; and their covariance."""
    darkest = max(float(np.quantile(means, 0.002)), 0.0)
    precision = np.append(_PRIOR, darkest / 2 + 1e-6) ** -2.0
    solution = np.zeros(len(precision))
    # Dim blocks are noisier for their brightness, so they count for less.
    scale = np.abs(means).mean(axis=0) + 0.25
    weights = np.ones(len(overlaps))
    starts = np.flatnonzero(np.diff(overlaps, prepend=-1))
    for _ in range(_STEPS):
        half_ratio = np.exp(np.clip(contrast @ solution[:-1] / 2, -2, 2))
        a, b = (means[0] - solution[-1]) / half_ratio, (means[1] - solution[-1]) * half_ratio
        light = (a + b) / (2 * scale)
        slopes = [contrast * light[:, None], (1 / half_ratio - half_ratio) / scale, (a - b) / scale]
        system = np.column_stack(slopes)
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
        matrix, pull = normal[:-1, :-1] + np.diag(precision), normal[:-1, -1] - precision * solution
        covariance = np.linalg.inv(matrix)
        solution = solution + covariance @ pull
        # An offset is neither negative nor above the darkest thing seen.
        excess = solution[-1] - np.clip(solution[-1], 0, darkest)
        solution -= covariance[-1] * excess / covariance[-1, -1]
    return solution, covariance
