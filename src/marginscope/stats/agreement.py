"""How well two sets of grades, or two sets of scores, of the same samples agree."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

Interval = tuple[float, float]

ACCEPTABLE_KAPPA = 0.6
_ALPHA = 0.05
_Z = float(stats.norm.isf(_ALPHA / 2))


@dataclass(frozen=True)
class Kappa:
    """Kappa is None if both sets give every sample one and the same grade."""

    kappa: float | None
    kappa_interval: Interval | None
    exact_agreement: float
    acceptable: bool
    grades: list[float]
    confusion: list[list[int]]
    """The first set's grades run down, and the second's across."""


@dataclass(frozen=True)
class Spearman:
    """All None if either set is constant."""

    spearman_r: float | None = None
    spearman_interval: Interval | None = None
    spearman_p: float | None = None


@dataclass(frozen=True)
class Regression:
    slope: float
    slope_interval: Interval
    intercept: float
    intercept_interval: Interval


@dataclass(frozen=True)
class BlandAltman:
    """Of the second set less the first."""

    mean_difference: float
    mean_difference_interval: Interval
    limits_of_agreement: Interval


def weighted_kappa(first: np.ndarray, second: np.ndarray) -> Kappa:
    """Cohen's kappa with linear weights, and the 95% interval of Fleiss, Cohen and Everitt (1969).

    Weights follow the grades' values, so 1 and 3 stay two steps apart though nobody gave a 2.
    """
    grades, index = np.unique([first, second], return_inverse=True)
    confusion = np.zeros((len(grades), len(grades)), int)
    np.add.at(confusion, tuple(index.reshape(2, -1)), 1)
    shares = confusion / len(first)
    exact = float(np.trace(confusion) / len(first))
    if len(grades) == 1:
        return Kappa(None, None, exact, False, grades.tolist(), confusion.tolist())
    weights = 1 - np.abs(grades[:, None] - grades) / np.ptp(grades)
    rows, columns = shares.sum(axis=1), shares.sum(axis=0)
    chance = rows @ weights @ columns
    kappa = float(((weights * shares).sum() - chance) / (1 - chance))
    deviations = weights - ((weights @ columns)[:, None] + rows @ weights) * (1 - kappa)
    spread = (shares * deviations**2).sum() - (kappa - chance * (1 - kappa)) ** 2
    reach = _Z * math.sqrt(max(spread, 0) / len(first)) / float(1 - chance)
    interval = (max(kappa - reach, -1.0), min(kappa + reach, 1.0))
    acceptable = round(kappa, 12) > ACCEPTABLE_KAPPA
    return Kappa(kappa, interval, exact, acceptable, grades.tolist(), confusion.tolist())


def spearman(first: np.ndarray, second: np.ndarray) -> Spearman:
    """With Fisher's 95% interval and a two-sided p."""
    if not (np.ptp(first) and np.ptp(second)):
        return Spearman()
    test = stats.pearsonr(stats.rankdata(first), stats.rankdata(second))
    low, high = test.confidence_interval(1 - _ALPHA)
    return Spearman(float(test.statistic), (float(low), float(high)), float(test.pvalue))


def regression(first: np.ndarray, second: np.ndarray) -> Regression:
    """Least squares of the second on the first, which must vary, with 95% intervals."""
    line = stats.linregress(first, second)
    t = stats.t.isf(_ALPHA / 2, len(first) - 2)
    # SciPy gives no error for a second set that is constant, which the line fits exactly.
    errors = np.nan_to_num([line.stderr, line.intercept_stderr])
    return Regression(
        float(line.slope),
        _around(line.slope, t * errors[0]),
        float(line.intercept),
        _around(line.intercept, t * errors[1]),
    )


def objections(line: Regression, correlation: Spearman) -> list[str]:
    """To be acceptable, the line may be the identity and the correlation is significant."""
    rules = {
        "the slope differs from 1": _holds(line.slope_interval, 1),
        "the intercept differs from 0": _holds(line.intercept_interval, 0),
        "there is no significant positive correlation": correlation.spearman_p is not None
        and correlation.spearman_p < _ALPHA
        and (correlation.spearman_r or 0) > 0,
    }
    return [objection for objection, met in rules.items() if not met]


def bland_altman(first: np.ndarray, second: np.ndarray) -> BlandAltman:
    differences = np.subtract(second, first)
    mean, sd, n = differences.mean(), differences.std(ddof=1), len(differences)
    error = stats.t.isf(_ALPHA / 2, n - 1) * sd / math.sqrt(n)
    return BlandAltman(float(mean), _around(mean, error), _around(mean, _Z * sd))


def _around(centre: float, reach: float) -> Interval:
    return float(centre - reach), float(centre + reach)


def _holds(interval: Interval, value: float) -> bool:
    # Identical scores give an interval of no width, which rounding may move off the value.
    return interval[0] - 1e-9 <= value <= interval[1] + 1e-9
