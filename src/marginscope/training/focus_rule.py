"""Set the least focus from the clusters that a model flags on faces without tumour."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from marginscope.scoring.foci import patch_areas_mm2, patches
from marginscope.scoring.model import FocusRule
from marginscope.scoring.probability import ProbabilityMap
from marginscope.status import Status

LEAST_EVIDENCE_CM2 = 1.0
# Half the aim of one false focus in 100 cm², since the tail is only estimated.
_FALSE_FOCI_PER_CM2 = 0.005
_TAIL_CLUSTERS = 20
_FEWEST_BINS = 4
# A rule that cleared every mimic by growing without limit would clear real tumour too.
LARGEST_RULE_UM = 400.0


@dataclass(frozen=True, eq=False)
class FalseClusters:
    """The clusters flagged on negative faces, and how much tissue was assessed there."""

    sizes_bins: NDArray[np.floating]
    assessed_cm2: float
    bin_um: float

    def count_foci(self, rule: FocusRule) -> int:
        return int(np.sum(self.sizes_bins * (self.bin_um / 1000) ** 2 >= rule.least_area_mm2))


def false_clusters(
    maps: Sequence[ProbabilityMap], threshold: float, bin_um: float
) -> FalseClusters:
    bin_mm2 = (bin_um / 1000) ** 2
    areas_mm2: list[NDArray[np.floating]] = [np.empty(0)]
    assessed_bins = 0.0
    for scores in maps:
        labels, count = patches(scores.positive(threshold))
        areas_mm2.append(patch_areas_mm2(labels, count, scores.tissue_share, bin_um)[1:])
        assessed_bins += float(scores.tissue_share[scores.status == Status.ASSESSED].sum())
    return FalseClusters(np.concatenate(areas_mm2) / bin_mm2, assessed_bins * bin_mm2 / 100, bin_um)


def fit_focus_rule(clusters: FalseClusters, simulated: bool) -> FocusRule:
    """The smallest rule expected to give under one false focus in 100 cm².

    Too little tissue says nothing about so rare an event, and leaves the default size.
    """
    rule, area_cm2 = FocusRule(), clusters.assessed_cm2
    tissue = f"{area_cm2:.3g} cm² of {'simulated ' if simulated else ''}negative faces"
    if area_cm2 < LEAST_EVIDENCE_CM2:
        basis = f"The default size, not refitted: there was only {tissue}"
    else:
        # Half a bin short, so that a cluster of exactly that many bins is a focus.
        diameter_um = 2 * clusters.bin_um * math.sqrt((_least_bins(clusters) - 0.5) / math.pi)
        if len(clusters.sizes_bins) < _TAIL_CLUSTERS:
            diameter_um = max(diameter_um, rule.least_diameter_um)
        rule = FocusRule(least_diameter_um=min(round(diameter_um, 1), LARGEST_RULE_UM))
        basis = f"Fitted on {tissue}"
    tested_on = (
        f"{basis}, where it gave {clusters.count_foci(rule)} false foci. "
        "How often it finds a small focus has not been measured."
    )
    return rule.model_copy(update={"tested_on": tested_on})


def _least_bins(clusters: FalseClusters) -> int:
    """Above the clusters seen, and above where a geometric tail through the largest gets rare."""
    sizes = np.sort(np.ceil(clusters.sizes_bins - 1e-3))[::-1]
    allowed = _FALSE_FOCI_PER_CM2 * clusters.assessed_cm2
    least = max(_FEWEST_BINS, sizes[int(allowed)] + 1 if len(sizes) > allowed else 0)
    if len(sizes) >= _TAIL_CLUSTERS:
        start = sizes[_TAIL_CLUSTERS - 1]
        excess = sizes[sizes >= start] - start
        # The chance of growing by one more bin, by Laplace's rule so that it is never zero.
        growth = (excess.sum() + 1) / (excess.sum() + len(excess) + 2)
        least = max(least, start + math.log(allowed / len(excess)) / math.log(growth))
    return math.ceil(least)
