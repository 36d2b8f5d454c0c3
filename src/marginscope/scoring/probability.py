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

    def positive(self, threshold: float) -> NDArray[np.bool_]:
        """Assessed bins with nuclei that score above ``threshold``."""
        return (self.probability > threshold) & (self.features["area_fraction"] != 0)


def tumour_probability(features: Mapping[str, Grid], model: Model) -> Grid:
    """The logistic model's output. A bin without nuclei is never positive.

    The paper leaves such a bin undefined; zeros for its features would score 0.93. Here it scores
    0 if a feature is undefined, and otherwise no more than just under the threshold.
    """
    log_odds = np.full_like(features["area_fraction"], model.intercept)
    for name, coefficient in zip(model.features, model.coefficients, strict=True):
        log_odds += coefficient * features[name]
    probability = np.nan_to_num(1 / (1 + np.exp(-np.clip(log_odds, -80, 80))))
    ceiling = np.where(features["area_fraction"] > 0, 1, 0.99 * model.threshold)
    return np.minimum(probability, ceiling, dtype=np.float32)
