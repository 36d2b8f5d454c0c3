"""The HTML reports of tuning, training and evaluation."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import mannwhitneyu

from marginscope.reports.page import Page
from marginscope.scoring.features import FEATURES
from marginscope.scoring.model import Model
from marginscope.training import plots
from marginscope.training.evaluation import Evaluation
from marginscope.training.fitting import Examples
from marginscope.training.study import Training
from marginscope.training.tuning import SWEEPS, Tuning

_RATES = {"auc": "AUC", "sensitivity": "Sensitivity", "specificity": "Specificity"}
_VERDICTS = ("suspicious", "no-focus-found", "incomplete")


def evaluation_page(model: Model, evaluations: Sequence[Evaluation], simulated: bool) -> Page:
    """``evaluations`` holds the model's own, then any to set beside it."""
    page = Page("Evaluation of a margin model", model.name, simulated=simulated)
    _bin_results(page, evaluations)
    _face_results(page, model, evaluations)
    return page


def training_page(training: Training, published: Evaluation) -> Page:
    model = training.model
    page = Page("Training of a margin model", model.name, simulated=model.simulated)
    page.paragraph(
        f"{model.validation.data} Every result is from a fit that left its specimen out."
    )
    for caution in training.cautions:
        page.paragraph(caution, warning=True)
    _bin_results(page, [training.held_out, published])
    _feature_results(page, model, training.examples)
    _face_results(page, model, [training.held_out, published])
    if len(training.clusters.sizes_bins):
        page.figure(
            plots.false_cluster_curve(training.clusters, model.focus_rule),
            "Clusters of flagged bins on the negative faces.",
        )
    return page


def tuning_page(tuning: Tuning, simulated: bool) -> Page:
    images = ", ".join(f"{len(samples)} {name}" for name, samples in tuning.samples.items())
    page = Page("Tuning of MSER", f"Images: {images}", simulated=simulated)
    page.paragraph(
        "Choose MaxVariation on its plateau, and the Delta whose overlays mark the nuclei and "
        "little else. Train with them as --max-variation and --delta. MinDiversity only drops a "
        "region that lies inside another, so their union does not depend on it."
    )
    page.figure(
        plots.sweep_curves(tuning),
        "Segmented share of the tissue: each class's mean and range over its images. The dotted "
        "line is the value that a setting keeps while the others vary.",
    )
    page.figure(
        plots.overlays(tuning),
        "The most cellular part of each class's middling image. Regions are green, and "
        "each panel gives its area fraction.",
    )
    for setting, classes in tuning.area_fractions.items():
        page.heading(f"Area fraction against {plots.SETTING_NAMES[setting]}")
        page.table(
            ["Class", *(f"{value:g}" for value in SWEEPS[setting])],
            ([name, *(f"{v:.3f}" for v in rows.mean(axis=0))] for name, rows in classes.items()),
        )
    return page


def _bin_results(page: Page, evaluations: Sequence[Evaluation]) -> None:
    own = evaluations[0].summary()
    page.headline(
        {f"{title}, by bin": f"{own[rate]:.3f}" for rate, title in _RATES.items()}
        | {"Bins": own["bins"], "Specimens": own["specimens"]}
    )
    page.heading("Bins")
    page.table(
        ["Model", "Threshold", *_RATES.values(), "Both at Youden's point"],
        (
            [
                evaluation.name,
                evaluation.threshold,
                *map(evaluation.rate_text, _RATES),
                "{1:.3f}, {2:.3f} at {0:.2g}".format(*evaluation.roc.youden()),
            ]
            for evaluation in evaluations
        ),
    )
    page.paragraph(
        "The 95% intervals resample whole specimens, and are left out where a class has only one. "
        f"Every bin with tissue counts, with or without nuclei; {own['tumour_bins']:,} are tumour."
    )
    if own["bins_not_assessed"]:
        auc = own["assessed_only"]["auc"]
        page.paragraph(
            f"{own['bins_not_assessed']:,} bins could not be assessed, and count as not flagged."
            + (f" Without them the AUC is {auc:.3f}." if auc else ""),
            warning=own["bins_not_assessed"] > 0.1 * own["bins"],
        )
    page.figure(
        plots.roc_and_calibration(evaluations),
        "Dots mark each model's threshold and diamonds Youden's point, which is chosen on these "
        "same data. Calibration depends on the share of tumour among the bins, here "
        f"{own['tumour_bins'] / own['bins']:.0%}; training weighs the two classes equally.",
    )


def _face_results(page: Page, model: Model, evaluations: Sequence[Evaluation]) -> None:
    rule = model.focus_rule
    page.heading("Faces")
    page.paragraph(
        f"Each image counts as a face. The least focus is {rule.least_diameter_um:.0f} µm across. "
        + rule.tested_on
    )
    page.table(
        ["Model", "Faces", "Count", *_VERDICTS],
        (
            [evaluation.name, truth, counts.total(), *(counts[verdict] for verdict in _VERDICTS)]
            for evaluation in evaluations
            for truth, counts in evaluation.verdicts().items()
        ),
    )
    page.heading(f"Each face under {model.name}")
    page.table(
        ["Face", "Specimen", "Truth", "Verdict", "Flagged", "Assessed"],
        (
            [
                face.name,
                face.specimen,
                "positive" if face.positive else "negative" if face.negative else "partly labelled",
                result.verdict,
                f"{result.positive_fraction:.1%}",
                f"{result.assessed_fraction:.0%}",
            ]
            for face, result in evaluations[0].faces
        ),
    )


def _feature_results(page: Page, model: Model, examples: Examples) -> None:
    page.heading("Features")
    page.figure(plots.box_plots(examples), "The training bins; outliers are not drawn.")
    by_specimen = [
        np.array(
            [
                np.median(examples.values[(examples.specimen == n) & (examples.tumour == side)], 0)
                for n in examples.specimens(side)
            ]
        )
        for side in (True, False)
    ]
    by_bin = [examples.values[examples.tumour], examples.values[~examples.tumour]]
    tests = [map(_p_text, mannwhitneyu(*sides).pvalue) for sides in (by_bin, by_specimen)]
    meanings = [FEATURES[name].meaning for name in model.features]
    page.table(
        ["Feature", "Meaning", "Coefficient", "p, by bin", "p, by specimen"],
        [
            *zip(model.features, meanings, model.coefficients, *tests, strict=True),
            ["intercept", "", model.intercept, None, None],
        ],
    )
    page.paragraph(
        "p is from Wilcoxon's rank-sum test. Bins of one specimen are not independent, so the test "
        "on specimens' medians is the one to trust. A coefficient of 0 means that the feature "
        "added nothing in the direction that pathology expects."
    )


def _p_text(p: float) -> str | None:
    return None if np.isnan(p) else "< 0.0001" if p < 1e-4 else f"{p:.2g}"
