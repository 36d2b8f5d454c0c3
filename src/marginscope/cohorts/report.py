"""The report of a comparison between groups."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from marginscope.cohorts.sheets import Study
from marginscope.reports.boxes import draw_boxes, label_groups
from marginscope.reports.figures import COLOURS, literal, new_figure
from marginscope.reports.page import Page
from marginscope.stats.groups import ALPHA, Comparison

_MOST_BRACKETS = 6


def write_report(path: Path, study: Study, results: Mapping[str, Comparison]) -> None:
    page = Page(f"Groups by {study.by}", study.path.name, simulated=study.simulated)
    for note in study.notes:
        page.paragraph(note, warning=True)
    page.table(
        ["Measure", "Test", "p", "Why this test"],
        ([name, result.test, _p_text(result.p), result.reason] for name, result in results.items()),
    )
    page.paragraph(
        "* p < 0.05, ** p < 0.01, *** p < 0.001. Tests are two-sided, and each measure is tested "
        "by itself: among many measures, one in twenty will reach 0.05 by chance."
    )
    for name, result in results.items():
        if len({group.mean for group in result.groups.values()}) == 1 and not any(
            group.sd for group in result.groups.values()
        ):
            continue  # a setting or a constant, which has nothing to plot
        page.heading(name)
        page.figure(
            _figure(name, study.measures[name], result),
            "Left: mean and standard error. Right: median, quartiles and the values.",
        )
        _add_tables(page, result)
    page.save(path)


def _stars(p: float) -> str:
    return "*" * sum(p < level for level in (ALPHA, 0.01, 0.001))


def _p_text(p: float | None) -> str:
    return "–" if p is None else f"{p:.3g} {_stars(p)}".strip()


def _add_tables(page: Page, result: Comparison) -> None:
    page.table(
        ["Group", "n", "Missing", "Mean", "SE", "SD", "Median", "Q1", "Q3", "Lilliefors p"],
        (
            [
                name,
                s.n,
                s.missing,
                s.mean,
                s.se,
                s.sd,
                s.median,
                *(s.quartiles or (None, None)),
                s.lilliefors_p,
            ]
            for name, s in result.groups.items()
        ),
    )
    if result.test:
        page.paragraph(
            f"Equal variance (Bartlett) p = {_p_text(result.equal_variance_p)}; ANOVA p = "
            f"{_p_text(result.anova_p)}; rank test p = {_p_text(result.rank_p)}."
        )
    if len(result.pairs) > 1:
        test = "t test" if result.test == "ANOVA" else "Mann-Whitney"
        page.table(
            ["Pair", "Difference of means", f"p ({test}, Holm)", "p (Mann-Whitney, uncorrected)"],
            (
                [f"{p.second} − {p.first}", p.difference, _p_text(p.p), _p_text(p.mann_whitney_p)]
                for p in result.pairs
            ),
        )


def _figure(name: str, groups: Mapping[str, np.ndarray], result: Comparison) -> Figure:
    figure, (bars, boxes) = new_figure(1, 2, (9, 3.2))
    draw_boxes(boxes, groups)
    _add_brackets(boxes, result)
    means, errors = np.array([(s.mean, s.se) for s in result.groups.values()], float).T
    bars.bar(range(len(means)), means, 0.6, yerr=errors, capsize=4, color=COLOURS, alpha=0.8)
    label_groups(bars, list(groups))
    bars.set_ylabel(literal(name))
    return figure


def _add_brackets(axes: Axes, result: Comparison) -> None:
    order = list(result.groups)
    bottom, top = axes.get_ylim()
    rise = (top - bottom) / 10
    clearest = sorted(result.pairs, key=lambda pair: pair.p)[:_MOST_BRACKETS]
    for level, pair in enumerate(pair for pair in clearest if pair.p < ALPHA):
        left, right, y = order.index(pair.first), order.index(pair.second), top + level * rise
        axes.plot([left, left, right, right], [y - rise / 5, y, y, y - rise / 5], "k", lw=0.8)
        axes.text((left + right) / 2, y + rise / 8, _stars(pair.p), ha="center", va="center")
