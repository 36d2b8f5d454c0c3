"""The table and report of how well scores and grades agree."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from marginscope.files.tables import write_records
from marginscope.histology.ihc.comparisons import Comparison, by_grade, with_interval
from marginscope.reports.boxes import draw_boxes
from marginscope.reports.figures import COLOURS, literal, new_figure
from marginscope.reports.page import Page


def write_agreement(folder: Path, comparisons: Sequence[Comparison]) -> None:
    """``agreement.csv`` and ``report.html``."""
    page = Page("Agreement of scores and grades", "Intervals are 95%, and tests are two-sided")
    sections = {"scores": _add_scores, "grades": _add_grades, "score by grade": _add_by_grade}
    for comparison in comparisons:
        page.heading(comparison.title)
        page.paragraph(comparison.text, warning=comparison.result.get("acceptable") is False)
        sections[comparison.result["kind"]](page, comparison)
    write_records(folder / "agreement.csv", [_record(one.result) for one in comparisons])
    page.save(folder / "report.html")


def _record(result: dict[str, Any]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in result.items():
        if isinstance(value, tuple):
            record |= {f"{key}_low": value[0], f"{key}_high": value[1]}
        elif not isinstance(value, list | dict):
            record[key] = value
    record |= {f"median_at_{grade}": value for grade, value in result.get("medians", {}).items()}
    return record | {
        f"p_{t['lower']}_{t['higher']}": t["p"] for t in result.get("mann_whitney", ())
    }


def _add_scores(page: Page, comparison: Comparison) -> None:
    result, (first, second) = comparison.result, comparison.pairs.T
    figure, (scatter, differences) = new_figure(1, 2, (9.5, 4.2))
    scatter.plot(first, second, "o", markersize=4)
    scatter.axline((first.mean(),) * 2, slope=1, color="grey", linewidth=0.8, label="identity")
    if "slope" in result:
        centre = (first.mean(), second.mean())
        scatter.axline(centre, slope=result["slope"], color=COLOURS[1], label="regression")
        page.table(
            ["", "Estimate and interval", "Should hold"],
            [
                (key.capitalize(), with_interval(result[key], result[f"{key}_interval"]), ideal)
                for key, ideal in (("slope", 1), ("intercept", 0))
            ],
        )
    scatter.set(xlabel=literal(result["first"]), ylabel=literal(result["second"]))
    scatter.legend(frameon=False)
    differences.plot((first + second) / 2, second - first, "o", markersize=4)
    differences.axhline(result["mean_difference"], color=COLOURS[1])
    for limit in result["limits_of_agreement"]:
        differences.axhline(limit, color=COLOURS[1], linestyle=":")
    differences.set(xlabel="Mean of the two", ylabel="Second less first")
    page.figure(figure, "Right: Bland–Altman, with the mean and the 95% limits of agreement.")


def _add_grades(page: Page, comparison: Comparison) -> None:
    result = comparison.result
    grades = [f"{grade:g}" for grade in result["grades"]]
    page.table(
        [f"{result['first']} down, {result['second']} across", *grades],
        [(grade, *row) for grade, row in zip(grades, result["confusion"], strict=True)],
    )


def _add_by_grade(page: Page, comparison: Comparison) -> None:
    result = comparison.result
    figure, axes = new_figure(size_in=(6.5, 3.8))
    draw_boxes(axes, by_grade(comparison.pairs))
    axes.set(xlabel=literal(result["first"]), ylabel=literal(result["second"]))
    page.figure(figure, "An AI score should fall as the grade rises.")
    page.table(
        ["Grade", "Against", "Mann–Whitney U", "p, uncorrected"],
        [list(test.values()) for test in result["mann_whitney"]],
    )
