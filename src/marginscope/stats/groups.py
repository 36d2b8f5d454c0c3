"""Describe groups of measurements, and test whether they differ."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats
from statsmodels.stats.diagnostic import lilliefors

ALPHA = 0.05
_LEAST_FOR_NORMALITY = 4


@dataclass(frozen=True)
class Summary:
    """One group. What its size or spread leaves undefined is None."""

    n: int
    missing: int
    mean: float | None = None
    sd: float | None = None
    se: float | None = None
    median: float | None = None
    quartiles: tuple[float, float] | None = None
    lilliefors_p: float | None = None


@dataclass(frozen=True)
class Pair:
    first: str
    second: str
    difference: float
    """The second's mean less the first's."""
    p: float
    """By the test that suits the data, with Holm's correction for the number of pairs."""
    mann_whitney_p: float
    """Uncorrected."""


@dataclass(frozen=True)
class Comparison:
    groups: dict[str, Summary]
    reason: str
    """Why this test was chosen, or why there is none."""
    test: str | None = None
    p: float | None = None
    anova_p: float | None = None
    rank_p: float | None = None
    equal_variance_p: float | None = None
    pairs: tuple[Pair, ...] = ()


def summarise(values: np.ndarray) -> Summary:
    """NaN marks a missing value."""
    known = values[~np.isnan(values)]
    n, missing = len(known), len(values) - len(known)
    if not n:
        return Summary(n, missing)
    low, median, high = np.percentile(known, (25, 50, 75)).tolist()
    sd = float(known.std(ddof=1)) if n > 1 else None
    se = None if sd is None else sd / math.sqrt(n)
    normal_p = float(lilliefors(known)[1]) if n >= _LEAST_FOR_NORMALITY and np.ptp(known) else None
    return Summary(n, missing, float(known.mean()), sd, se, median, (low, high), normal_p)


def compare_groups(
    groups: Mapping[str, Sequence[float] | np.ndarray], control: str | None = None
) -> Comparison:
    """ANOVA if every group passes Lilliefors's test and Bartlett's, and otherwise a rank test.

    Pairs are all pairs of groups, or each group against ``control``.
    """
    arrays = {name: np.asarray(values, float) for name, values in groups.items()}
    summaries = {name: summarise(values) for name, values in arrays.items()}
    samples = {name: a[~np.isnan(a)] for name, a in arrays.items() if summaries[name].n}
    if sum(len(values) > 1 for values in samples.values()) < 2:
        return Comparison(summaries, "Fewer than two groups have two values, so there is no test.")
    if not np.ptp(np.concatenate(list(samples.values()))):
        return Comparison(summaries, "All values are the same, so there is no test.")

    spread = [bool(np.ptp(values)) for values in samples.values()]
    anova_p = float(stats.f_oneway(*samples.values()).pvalue) if any(spread) else None
    variance_p = float(stats.bartlett(*samples.values()).pvalue) if all(spread) else None
    rank_name, rank_test = (
        ("Mann-Whitney", stats.mannwhitneyu)
        if len(samples) == 2
        else ("Kruskal-Wallis", stats.kruskal)
    )
    rank_p = float(rank_test(*samples.values()).pvalue)
    objection = _objection({name: summaries[name] for name in samples}, variance_p)
    return Comparison(
        summaries,
        objection or "Neither normality nor equal variance is rejected.",
        test=rank_name if objection else "ANOVA",
        p=rank_p if objection else anova_p,
        anova_p=anova_p,
        rank_p=rank_p,
        equal_variance_p=variance_p,
        pairs=_pairs(samples, control, by_rank=bool(objection)),
    )


def _objection(summaries: Mapping[str, Summary], variance_p: float | None) -> str | None:
    for name, summary in summaries.items():
        if summary.n < _LEAST_FOR_NORMALITY:
            return f"Group {name} is too small to test for normality."
        if summary.lilliefors_p is None or summary.lilliefors_p < ALPHA:
            return f"Group {name} is not normally distributed."
    return "The variances differ." if variance_p is None or variance_p < ALPHA else None


def _pairs(
    samples: Mapping[str, np.ndarray], control: str | None, by_rank: bool
) -> tuple[Pair, ...]:
    names = [
        (b, a) if b == control else (a, b)
        for a, b in itertools.combinations(samples, 2)
        if control in (None, a, b)
    ]
    if not names:
        return ()
    ranked = [float(stats.mannwhitneyu(samples[a], samples[b]).pvalue) for a, b in names]
    differences = np.array([samples[b].mean() - samples[a].mean() for a, b in names])
    raw = ranked
    if not by_rank:
        # As in R's pairwise.t.test, the deviation is pooled over all groups.
        freedom = sum(len(values) - 1 for values in samples.values())
        pooled = sum(values.var() * len(values) for values in samples.values()) / freedom
        errors = np.sqrt([pooled * (1 / len(samples[a]) + 1 / len(samples[b])) for a, b in names])
        raw = 2 * stats.t.sf(abs(differences) / errors, freedom)
    return tuple(
        Pair(a, b, float(difference), float(p), rank_p)
        for (a, b), difference, p, rank_p in zip(
            names, differences, _holm(np.asarray(raw)), ranked, strict=True
        )
    )


def _holm(p: np.ndarray) -> np.ndarray:
    """statsmodels has this too, but collects garbage on every call, which takes far longer."""
    order = np.argsort(p)
    return np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)[np.argsort(order)]
