"""What is measured in a bin, from sums over the regions whose centres lie in it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.scoring import regions

Grid = NDArray[np.float32]
PAPER_FEATURES = ("area_fraction", "diameter_um", "shape_per_um")
DEFAULT_FEATURES = (
    "cellularity",
    "neighbour_cellularity",
    "nuclear_size_um",
    "size_spread",
    "spacing_um",
    "alignment",
)
RED_FEATURE = "red_ratio"

# Weights by distance in bins: the adjoining bins, and a Gaussian of 2.5 bins (190 µm).
_NEAR = np.array([0.5, 1, 0.5], np.float32)
_WIDE = np.exp(-0.5 * (np.arange(-5, 6, dtype=np.float32) / 2.5) ** 2)
# Size and its spread are drawn towards those of this many small, even nuclei. Otherwise one
# outsized region in sparse tissue outweighs every other feature.
_ORDINARY_NUCLEI, _ORDINARY_DIAMETER_UM = 30, 6.0


class BinSums(NamedTuple):
    """Sums over each bin's regions, and the area of tissue that they are spread over."""

    nuclei: Grid
    area_um2: Grid
    diameter_um: Grid
    shape_per_um: Grid
    spacing_um: Grid
    stretch: Grid
    stretch_cos: Grid
    stretch_sin: Grid
    red_ratio: Grid
    tissue_um2: Grid


SUMMED = len(BinSums._fields) - 1


def summands(table: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each region's part in the sums of ``BinSums``, as (``SUMMED``, regions)."""
    area = table[:, regions.AREA_UM2]
    cos, sin = table[:, regions.STRETCH_COS], table[:, regions.STRETCH_SIN]
    return np.stack(
        [
            np.ones_like(area),
            area,
            np.sqrt(area * np.float32(4 / np.pi)),
            table[:, regions.PERIMETER_UM] / area,
            table[:, regions.SPACING_UM],
            np.sqrt(cos * cos + sin * sin),
            cos,
            sin,
            table[:, regions.RED_RATIO],
        ]
    )


class _Pooled:
    """Sums over a bin and its neighbours, weighted by distance. Each is worked out on first use."""

    def __init__(self, sums: BinSums) -> None:
        self.own = sums
        self.wide = cache(lambda name: _smoothed(getattr(sums, name), _WIDE))
        self.near = cache(lambda name: _smoothed(getattr(sums, name), _NEAR))


@dataclass(frozen=True)
class Feature:
    meaning: str
    towards_tumour: int
    """1 if pathology expects more of it in tumour, -1 if less, and 0 to let the data decide."""
    measure: Callable[[_Pooled], Grid]


def _smoothed(values: Grid, weights: NDArray[np.float32]) -> Grid:
    pooled = cv2.sepFilter2D(values, -1, weights, weights, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(pooled, np.float32)


def _ratio(top: Grid, bottom: Grid) -> Grid:
    return np.divide(top, bottom, out=np.full_like(top, np.nan), where=bottom > 0)


def _nuclear_size(bins: _Pooled) -> Grid:
    total = bins.near("diameter_um") + _ORDINARY_NUCLEI * _ORDINARY_DIAMETER_UM
    return _ratio(total, bins.near("nuclei") + _ORDINARY_NUCLEI)


def _size_spread(bins: _Pooled) -> Grid:
    count = bins.near("nuclei")
    squares = bins.near("area_um2") * np.float32(4 / np.pi)
    variance = np.nan_to_num(_ratio(count * squares, bins.near("diameter_um") ** 2)) - 1
    return _ratio(np.sqrt(np.maximum(variance, 0)) * count, count + _ORDINARY_NUCLEI)


def _alignment(bins: _Pooled) -> Grid:
    # Two imagined round nuclei keep a lone long one from counting as a parallel bundle.
    resultant = np.hypot(bins.wide("stretch_cos"), bins.wide("stretch_sin"))
    return _ratio(resultant, bins.wide("nuclei") + 2)


FEATURES = {
    "area_fraction": Feature(
        "Share of the bin's tissue that nuclei cover",
        0,
        lambda bins: _ratio(bins.own.area_um2, bins.own.tissue_um2),
    ),
    "diameter_um": Feature(
        "Mean diameter of the bin's nuclei",
        0,
        lambda bins: _ratio(bins.own.diameter_um, bins.own.nuclei),
    ),
    "shape_per_um": Feature(
        "Mean perimeter over area of the bin's nuclei",
        0,
        lambda bins: _ratio(bins.own.shape_per_um, bins.own.nuclei),
    ),
    "density_per_mm2": Feature(
        "Nuclei a mm² in the bin",
        1,
        lambda bins: _ratio(bins.own.nuclei * 1e6, bins.own.tissue_um2),
    ),
    "cellularity": Feature(
        "Square root of the bin's area fraction",
        1,
        lambda bins: np.sqrt(_ratio(bins.own.area_um2, bins.own.tissue_um2)),
    ),
    "neighbour_cellularity": Feature(
        "Cellularity of the neighbourhood",
        1,
        lambda bins: np.sqrt(_ratio(bins.wide("area_um2"), bins.wide("tissue_um2"))),
    ),
    "nuclear_size_um": Feature(
        "Mean diameter of nuclei in the bin and those beside it", 1, _nuclear_size
    ),
    "size_spread": Feature("Coefficient of variation of those diameters", 1, _size_spread),
    "elongation": Feature(
        "How long those nuclei are, from 0 (round) to 1",
        0,
        lambda bins: _ratio(bins.near("stretch"), bins.near("nuclei")),
    ),
    "spacing_um": Feature(
        "Mean distance to the nearest nucleus, over the neighbourhood",
        -1,
        lambda bins: _ratio(bins.wide("spacing_um"), bins.wide("nuclei")),
    ),
    "alignment": Feature(
        "How long and parallel the neighbourhood's nuclei are, from 0 to 1", -1, _alignment
    ),
    RED_FEATURE: Feature(
        "Red emission round nuclei in and beside the bin, against the green scale",
        -1,
        lambda bins: _ratio(bins.near("red_ratio"), bins.near("nuclei")),
    ),
}


def bin_features(sums: BinSums, names: Iterable[str]) -> dict[str, Grid]:
    """The paper's three features and those named. A mean over no nuclei is NaN."""
    bins = _Pooled(sums)
    return {name: FEATURES[name].measure(bins) for name in dict.fromkeys((*PAPER_FEATURES, *names))}
