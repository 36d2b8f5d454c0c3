"""Clusters of touching positive bins."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.scoring.probability import ProbabilityMap


@dataclass(frozen=True)
class Focus:
    """A cluster's centre and size, in the mosaic's axes."""

    x_um: float
    y_um: float
    area_mm2: float
    diameter_um: float
    """Of the disc with the same area."""
    score: float
    """The mean probability of its bins."""
    bins_rc: tuple[tuple[int, int], ...]


def patches(mask: NDArray[np.bool_], connectivity: int = 8) -> tuple[NDArray[np.int32], int]:
    """Labels for the connected patches of ``mask``, and how many labels there are, with 0."""
    count, labels = cv2.connectedComponents(mask.astype(np.uint8), connectivity=connectivity)
    return np.asarray(labels, np.int32), count


def patch_areas_mm2(
    labels: NDArray[np.int32], count: int, share: NDArray[np.float32], bin_um: float
) -> NDArray[np.floating]:
    """The area of tissue under each label, and none under label 0."""
    inside = labels > 0
    return np.bincount(labels[inside], share[inside], count) * (bin_um / 1000) ** 2


def find_clusters(
    scores: ProbabilityMap, positive: NDArray[np.bool_], least_area_mm2: float, most_smaller: int
) -> tuple[tuple[Focus, ...], tuple[Focus, ...]]:
    """All foci, and the first of the smaller clusters; each ranked by area times score."""
    labels, count = patches(positive)
    areas = patch_areas_mm2(labels, count, scores.tissue_share, scores.bin_um)
    rows, columns = np.nonzero(positive)
    owner = labels[rows, columns]
    sizes = np.bincount(owner, minlength=count)
    means = np.bincount(owner, scores.probability[rows, columns], count) / np.maximum(sizes, 1)
    members = np.column_stack([rows, columns])[np.argsort(owner, kind="stable")]
    ends = np.cumsum(sizes)

    def describe(label: int) -> Focus:
        bins = members[ends[label] - sizes[label] : ends[label]]
        y_um, x_um = (bins.mean(axis=0) + 0.5) * scores.bin_um
        area = float(areas[label])
        return Focus(
            float(x_um),
            float(y_um),
            area,
            2000 * math.sqrt(area / math.pi),
            float(means[label]),
            tuple(map(tuple, bins.tolist())),
        )

    ranked = 1 + np.argsort(-(areas * means)[1:], kind="stable")
    large = areas[ranked] >= least_area_mm2
    return tuple(map(describe, ranked[large])), tuple(map(describe, ranked[~large][:most_smaller]))
