"""The paper's statistics for each pair of readings: runs, observers, and a score by grade."""

import itertools
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.stats import mannwhitneyu

from marginscope.errors import InputError
from marginscope.histology.ihc.readings import Reading
from marginscope.stats import agreement

_LEAST_SAMPLES = 3


@dataclass(frozen=True)
class Comparison:
    title: str
    text: str
    result: dict[str, Any]
    pairs: np.ndarray
    """A row for each sample that both readings have. A grade comes before a score."""


def compare_all(readings: Sequence[Reading]) -> list[Comparison]:
    """Every pair of readings that shares enough samples, starting with those of one kind."""
    ordered = sorted(readings, key=lambda reading: not reading.is_grade)
    pairs = sorted(itertools.combinations(ordered, 2), key=lambda p: p[0].is_grade != p[1].is_grade)
    found = [one for pair in pairs if (one := _compare(*pair))]
    if not found:
        raise InputError(
            f"No two columns have values for the same {_LEAST_SAMPLES} samples or more. Rows are "
            "matched by name: check that the tables name the samples alike."
        )
    return found


def _compare(first: Reading, second: Reading) -> Comparison | None:
    shared = [name for name in first.values if name in second.values]
    pairs = np.array([(first.values[n], second.values[n]) for n in shared]).reshape(-1, 2)
    pairs = pairs[np.isfinite(pairs).all(axis=1)]
    if len(pairs) < _LEAST_SAMPLES:
        return None
    correlation = agreement.spearman(*pairs.T)
    if second.is_grade:
        kind, (figures, text) = "grades", _grades(pairs)
    elif first.is_grade:
        kind, (figures, text) = "score by grade", _score_by_grade(pairs)
    else:
        kind, (figures, text) = "scores", _scores(pairs, correlation)
    left_out = len(first.values.keys() | second.values.keys()) - len(pairs)
    result = {"kind": kind, "first": first.title, "second": second.title, "samples": len(pairs)}
    result |= {"left_out": left_out} | asdict(correlation) | figures
    count = f"{len(pairs)} samples" + (
        f" ({left_out} left out for want of a value)" if left_out else ""
    )
    r = with_interval(correlation.spearman_r, correlation.spearman_interval)
    return Comparison(
        f"{second.title} against {first.title}", f"{count}; Spearman r {r}; {text}", result, pairs
    )


def with_interval(value: float | None, interval: Sequence[float] | None) -> str:
    if value is None or interval is None:
        return "not defined"
    return f"{value:.2f} ({interval[0]:.2f} to {interval[1]:.2f})"


def _grades(pairs: np.ndarray) -> tuple[dict[str, Any], str]:
    kappa = agreement.weighted_kappa(*pairs.T)
    verdict = "acceptable" if kappa.acceptable else "not acceptable"
    text = f"weighted kappa {with_interval(kappa.kappa, kappa.kappa_interval)}; {verdict}."
    return asdict(kappa), text


def _scores(pairs: np.ndarray, correlation: agreement.Spearman) -> tuple[dict[str, Any], str]:
    differences = agreement.bland_altman(*pairs.T)
    limits = with_interval(differences.mean_difference, differences.limits_of_agreement)
    if np.ptp(pairs[:, 0]):
        line = agreement.regression(*pairs.T)
        figures, objections = asdict(line), agreement.objections(line, correlation)
    else:
        figures, objections = {}, ["the first scores are all the same"]
    verdict = f"not acceptable, as {' and '.join(objections)}" if objections else "acceptable"
    figures |= asdict(differences) | {"acceptable": not objections, "objections": objections}
    return figures, f"mean difference and limits of agreement {limits}; {verdict}."


def by_grade(pairs: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{grade:g}": pairs[pairs[:, 0] == grade, 1] for grade in np.unique(pairs[:, 0])}


def _score_by_grade(pairs: np.ndarray) -> tuple[dict[str, Any], str]:
    groups = by_grade(pairs)
    medians = {grade: float(np.median(scores)) for grade, scores in groups.items()}
    tests = []
    for lower, higher in itertools.combinations(groups, 2):
        u, p = mannwhitneyu(groups[lower], groups[higher])
        tests.append({"lower": lower, "higher": higher, "u": float(u), "p": float(p)})
    figures = {
        "counts": {grade: len(scores) for grade, scores in groups.items()},
        "medians": medians,
        "mann_whitney": tests,
    }
    steps = set(itertools.pairwise(groups))
    text = "medians " + ", ".join(f"{median:.1f} at {grade}" for grade, median in medians.items())
    text += "".join(
        f"; Mann-Whitney p {test['p']:.2g} for {test['lower']} to {test['higher']}"
        for test in tests
        if (test["lower"], test["higher"]) in steps
    )
    return figures, f"{text}."
