"""What is measured in a bin, from sums over the regions whose centres lie in it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from marginscope.scoring import regions

Grid = NDArray[np.float32]
PAPER_FEATURES = ("area_fraction", "diameter_um", "shape_per_um")


class BinSums(NamedTuple):
    """Sums over each bin's regions, and the area of tissue that they are spread over."""

    nuclei: Grid
    area_um2: Grid
    diameter_um: Grid
    shape_per_um: Grid
    tissue_um2: Grid


SUMMED = len(BinSums._fields) - 1


def summands(table: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each region's part in the sums of ``BinSums``, as (``SUMMED``, regions)."""
    area = table[:, regions.AREA_UM2]
    diameter = np.sqrt(area * np.float32(4 / np.pi))
    return np.stack([np.ones_like(area), area, diameter, table[:, regions.PERIMETER_UM] / area])


def _ratio(top: Grid, bottom: Grid) -> Grid:
    return np.divide(top, bottom, out=np.full_like(top, np.nan), where=bottom > 0)


FEATURES: dict[str, Callable[[BinSums], Grid]] = {
    "area_fraction": lambda sums: _ratio(sums.area_um2, sums.tissue_um2),
    "diameter_um": lambda sums: _ratio(sums.diameter_um, sums.nuclei),
    "shape_per_um": lambda sums: _ratio(sums.shape_per_um, sums.nuclei),
}


def bin_features(sums: BinSums, names: Iterable[str]) -> dict[str, Grid]:
    """The paper's three features and those named. A mean over no nuclei is NaN."""
    return {name: FEATURES[name](sums) for name in dict.fromkeys((*PAPER_FEATURES, *names))}
