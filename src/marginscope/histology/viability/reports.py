"""Reports on how well a model agrees with labelled images, and with outlined slides."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from marginscope.files.tables import write_records
from marginscope.histology.viability.evaluation import Judged
from marginscope.histology.viability.model import HOST, VIABLE
from marginscope.reports.figures import COLOURS, new_figure
from marginscope.reports.page import Page, cell_text
from marginscope.stats.roc import roc_curve

_NAMES = ("Viable", "Necrotic", "Non-tumour")
_MEASURES = {
    "accuracy": "Accuracy, three classes",
    "kappa": "Kappa",
    "kappa_interval": "Its 95% interval",
    "auc": "AUC, viable against necrotic",
    "sensitivity": "Sensitivity (viable called viable)",
    "specificity": "Specificity (necrotic called necrotic)",
    "diagnostic_odds_ratio": "Diagnostic odds ratio",
}


def write_evaluation(
    folder: Path, source: Path, judged: Sequence[Judged], result: Mapping[str, Any]
) -> None:
    """``images.csv`` and ``report.html``."""
    write_records(folder / "images.csv", [one.record() for one in judged])
    page = Page(
        "Viability model: agreement with labels", f"{source.resolve().name}, {result['design']}"
    )
    page.headline({key: result[key.lower()] for key in ("accuracy", "kappa", "AUC", "images")})
    if result["note"]:
        page.paragraph(result["note"], warning=True)
    page.table(
        ["", "Model", "Nearest neighbour"],
        [
            (name, _text(result[key]), _text(result["nearest_neighbour"][key]))
            for key, name in _MEASURES.items()
        ],
    )
    page.figure(_figure(judged, result), "Each image counts once, under its dominant tissue.")
    if wrong := [one.record() for one in judged if one.model.label != one.example.label]:
        page.heading("Images classed wrongly")
        page.table(
            [key.replace("_", " ").capitalize() for key in wrong[0]],
            [list(r.values()) for r in wrong],
        )
    page.save(folder / "report.html")


def _text(value: Any) -> str:
    return " to ".join(map(cell_text, value)) if isinstance(value, list) else cell_text(value)


def _figure(judged: Sequence[Judged], result: Mapping[str, Any]) -> Any:
    figure, (matrix, spread, curve) = new_figure(1, 3, (10.5, 3.4))
    confusion = np.array(result["confusion"])
    matrix.imshow(confusion, cmap="Blues", vmin=0, vmax=1.6 * confusion.max())
    for (row, column), count in np.ndenumerate(confusion):
        matrix.text(column, row, count, ha="center", va="center")
    matrix.set(xticks=range(3), yticks=range(3), xticklabels=_NAMES, yticklabels=_NAMES)
    matrix.set(xlabel="Model", ylabel="Label")
    truth = np.array([one.example.label for one in judged])
    scores = {
        "Model": np.array([one.model.score for one in judged]),
        "Nearest neighbour": np.array([one.baseline.score for one in judged]),
    }
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(truth))
    spread.scatter(truth + jitter, scores["Model"], 14, np.take(COLOURS, truth))
    spread.axhline(0, color="grey", linewidth=0.8)
    spread.set(xticks=range(3), xticklabels=_NAMES, xlabel="Label", ylabel="Score: viable above 0")
    if result["auc"] is None:
        curve.set_axis_off()
        return figure
    for name, values in scores.items():
        roc = roc_curve(truth[truth != HOST] == VIABLE, values[truth != HOST])
        curve.plot(roc.false_positive_rate, roc.sensitivity, label=f"{name}, {roc.auc:.3f}")
    curve.set(xlabel="1 − specificity", ylabel="Sensitivity", aspect="equal")
    curve.legend(title="AUC", frameon=False)
    return figure


def write_correlation(
    path: Path, source: Path, result: Mapping[str, Any], pairs: np.ndarray
) -> None:
    page = Page("Viability: agreement with outlines", source.name)
    page.headline(
        {
            "Pearson's r": result["pearson_r"],
            "its 95% interval": _text(result["r_interval"]),
            "slides": result["slides"],
            "mean pixel agreement": result.get("mean_pixel_agreement"),
        }
    )
    figure, axes = new_figure(size_in=(5, 5))
    axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    axes.plot(*pairs.T, "o", clip_on=False)
    axes.set(
        xlim=(0, 1),
        ylim=(0, 1),
        xlabel="Viable fraction, outlined",
        ylabel="Viable fraction, mapped",
    )
    page.figure(figure, "One point a slide. The line is perfect agreement.")
    page.save(path)
