"""ROC curves and calibration, with intervals that resample whole groups."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from marginscope.errors import InputError

Interval = tuple[float, float]
_MOST_LEVELS = 2000


@dataclass(frozen=True, eq=False)
class Roc:
    """The rates when scores above each threshold are called positive, from (0, 0) to (1, 1)."""

    thresholds: NDArray[np.float64]
    false_positive_rate: NDArray[np.float64]
    sensitivity: NDArray[np.float64]

    @property
    def auc(self) -> float:
        """The chance that a positive outscores a negative, with ties counted as half."""
        return float(np.trapezoid(self.sensitivity, self.false_positive_rate))

    def youden(self) -> tuple[float, float, float]:
        """The threshold at which sensitivity plus specificity is greatest, and those two."""
        best = int(np.argmax(self.sensitivity - self.false_positive_rate))
        specificity = 1 - float(self.false_positive_rate[best])
        return float(self.thresholds[best]), float(self.sensitivity[best]), specificity


def roc_curve(truth: ArrayLike, scores: ArrayLike) -> Roc:
    truth = np.asarray(truth, bool)
    if truth.all() or not truth.any():
        raise InputError("An ROC curve needs both positive and negative examples.")
    levels, level = np.unique(np.asarray(scores, float), return_inverse=True)
    negatives, positives = (
        np.append(0, np.cumsum(np.bincount(level[side], minlength=len(levels))[::-1]))
        for side in (~truth, truth)
    )
    thresholds = np.append(levels[::-1], -np.inf)
    return Roc(thresholds, negatives / negatives[-1], positives / positives[-1])


def bootstrap_intervals(
    truth: ArrayLike, scores: ArrayLike, groups: ArrayLike, threshold: float, draws: int = 2000
) -> dict[str, Interval | None]:
    """95% intervals for ``auc``, ``sensitivity`` and ``specificity``, resampling ``groups``.

    Groups that hold positives, negatives or both are drawn apart, so every draw has both classes.
    An interval is None when a class that it depends on comes from a single group.
    """
    truth, scores = np.asarray(truth, bool), np.asarray(scores, float)
    _, group = np.unique(np.asarray(groups), return_inverse=True)
    count = int(group.max()) + 1
    # Counts by group and score level make a draw cost the same however many examples there are.
    edges = np.unique(scores)
    if len(edges) > _MOST_LEVELS:
        edges = np.unique(np.quantile(scores, np.linspace(0, 1, _MOST_LEVELS), method="lower"))
    edges = np.union1d(edges, threshold)
    cell = group * len(edges) + np.searchsorted(edges, scores)
    negatives, positives = (
        np.bincount(cell[side], minlength=count * len(edges)).reshape(count, -1)
        for side in (~truth, truth)
    )
    has_negatives, has_positives = negatives.any(axis=1), positives.any(axis=1)
    weights = _draw(np.asarray(has_negatives + 2 * has_positives), draws)
    normal, tumour = (
        (drawn := weights @ counts) / drawn.sum(axis=1, keepdims=True)
        for counts in (negatives, positives)
    )
    flagged = edges > threshold
    enough_negatives, enough_positives = has_negatives.sum() > 1, has_positives.sum() > 1
    aucs = (tumour * (np.cumsum(normal, axis=1) - normal / 2)).sum(axis=1)
    return {
        "auc": _middle(aucs) if enough_negatives and enough_positives else None,
        "sensitivity": _middle(tumour[:, flagged].sum(axis=1)) if enough_positives else None,
        "specificity": _middle(normal[:, ~flagged].sum(axis=1)) if enough_negatives else None,
    }


def calibration_curve(
    truth: ArrayLike, probability: ArrayLike, steps: int = 10
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.intp]]:
    """The mean probability, the share of positives and the count, for each step that has any."""
    probability = np.asarray(probability, float)
    step = np.minimum((probability * steps).astype(int), steps - 1)
    counts = np.bincount(step)
    used = counts > 0
    predicted, observed = (
        np.bincount(step, np.asarray(values, float))[used] / counts[used]
        for values in (probability, truth)
    )
    return predicted, observed, counts[used]


def _draw(strata: NDArray[np.integer], draws: int) -> NDArray[np.float64]:
    """How often each group appears in each draw. Seeded, so a report can be reproduced."""
    rng = np.random.default_rng(0)
    weights = np.zeros((draws, len(strata)))
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        chances = np.full(len(members), 1 / len(members))
        weights[:, members] = rng.multinomial(len(members), chances, draws)
    return weights


def _middle(values: NDArray[np.float64]) -> Interval:
    low, high = np.quantile(values, [0.025, 0.975]).clip(0, 1)
    return float(low), float(high)
