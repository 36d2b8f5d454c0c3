"""From bin features to a map of tumour probability."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from marginscope.scoring.features import Grid
from marginscope.scoring.model import Model


@dataclass(frozen=True)
class ProbabilityMap:
    """One value a bin. Bin (0, 0) starts at the mosaic's top-left corner."""

    status: NDArray[np.uint8]
    probability: Grid
    """NaN unless the bin is assessed."""
    features: Mapping[str, Grid]
    bin_um: float
    tissue_share: Grid
    """The part of each bin that holds tissue, seen or not."""


def tumour_probability(features: Mapping[str, Grid], model: Model) -> Grid:
    """The logistic model's output, and zero for a bin without nuclei.

    The paper leaves such a bin undefined; zeros for its features would score 0.93.
    """
    log_odds = np.full_like(features["area_fraction"], model.intercept)
    for name, coefficient in zip(model.features, model.coefficients, strict=True):
        log_odds += coefficient * features[name]
    probability = 1 / (1 + np.exp(-np.clip(log_odds, -80, 80)))
    return np.where(features["area_fraction"] > 0, probability, 0).astype(np.float32)
