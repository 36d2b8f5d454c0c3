"""The figures of the tuning, training and evaluation reports."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from marginscope.reports.figures import COLOURS, add_scale_bar, literal, new_figure
from marginscope.scoring.model import FocusRule
from marginscope.stats.roc import calibration_curve
from marginscope.training.evaluation import Evaluation
from marginscope.training.fitting import Examples
from marginscope.training.focus_rule import FalseClusters
from marginscope.training.tuning import SWEEPS, Tuning

SETTING_NAMES = {"delta": "Delta", "max_variation": "MaxVariation", "min_diversity": "MinDiversity"}
_OVERLAY_DELTAS = (2, 6, 10, 14)
_OVERLAY_SHAPE = (200, 230)
_GREEN = np.array([0, 255, 90])


def roc_and_calibration(evaluations: Sequence[Evaluation]) -> Figure:
    figure, (left, right) = new_figure(1, 2, (9.5, 4.4))
    for evaluation, colour in zip(evaluations, COLOURS, strict=False):
        roc, rates, name = evaluation.roc, evaluation.rates(), literal(evaluation.name)
        label = f"AUC {roc.auc:.3f}, {name}"
        left.plot(roc.false_positive_rate, roc.sensitivity, color=colour, label=label)
        _, sensitivity, specificity = roc.youden()
        left.plot(1 - specificity, sensitivity, "D", color=colour, markerfacecolor="white")
        left.plot(1 - (rates["specificity"] or 0), rates["sensitivity"], "o", color=colour)
        seen = evaluation.assessed
        predicted, observed, _ = calibration_curve(
            evaluation.tumour[seen], evaluation.probability[seen]
        )
        right.plot(predicted, observed, "o-", color=colour)
    left.set(title="ROC", xlabel="1 − specificity", ylabel="Sensitivity")
    left.legend(loc="lower right", frameon=False)
    right.set(title="Calibration", xlabel="Probability given", ylabel="Share that is tumour")
    for panel in (left, right):
        panel.plot([0, 1], [0, 1], ":", color="grey", zorder=0)
        panel.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return figure


def box_plots(examples: Examples) -> Figure:
    count = len(examples.features)
    columns = min(count, 3 if count != 4 else 2)
    rows = math.ceil(count / columns)
    figure, _ = new_figure(rows, columns, (3.1 * columns, 2.6 * rows))
    for panel, name, values in zip(figure.axes, examples.features, examples.values.T, strict=False):
        boxes = panel.boxplot(
            [values[~examples.tumour], values[examples.tumour]],
            tick_labels=["Normal", "Tumour"],
            widths=0.55,
            showfliers=False,
            patch_artist=True,
            medianprops={"color": "black"},
        )
        for box, colour in zip(boxes["boxes"], COLOURS, strict=False):
            box.set(facecolor=colour, alpha=0.6)
        panel.set_title(name, fontsize=11)
    for panel in figure.axes[count:]:
        panel.set_axis_off()
    return figure


def false_cluster_curve(clusters: FalseClusters, rule: FocusRule) -> Figure:
    figure, panel = new_figure(size_in=(7, 3.4))
    sizes, counts = np.unique(clusters.sizes_bins, return_counts=True)
    at_least = np.cumsum(counts[::-1])[::-1] * 100 / clusters.assessed_cm2
    panel.plot(2 * clusters.bin_um * np.sqrt(sizes / np.pi), at_least, "o-", markersize=3)
    panel.axhline(1, linestyle=":", color="grey", label="Aim")
    panel.axvline(rule.least_diameter_um, color=COLOURS[1], label="Least focus")
    panel.set(yscale="log", xlabel="Diameter (µm)", ylabel="Clusters this large, a 100 cm²")
    panel.legend(frameon=False)
    return figure


def sweep_curves(tuning: Tuning) -> Figure:
    figure, panels = new_figure(1, len(SWEEPS), (10, 3.4))
    top = max(rows.max() for classes in tuning.area_fractions.values() for rows in classes.values())
    for panel, (setting, values) in zip(panels, SWEEPS.items(), strict=True):
        lines = []
        for rows in tuning.area_fractions[setting].values():
            lines += panel.plot(values, rows.mean(axis=0), "o-", markersize=3)
            low, high = rows.min(axis=0), rows.max(axis=0)
            panel.fill_between(values, low, high, color=lines[-1].get_color(), alpha=0.15, lw=0)
        panel.axvline(getattr(tuning.settings, setting), linestyle=":", color="grey")
        panel.set(xlabel=SETTING_NAMES[setting], ylim=(0, 1.05 * top or 1))
    panels[0].set_ylabel("Area fraction")
    panels[1].set_xscale("log")
    figure.legend(lines, map(literal, tuning.samples), loc="outside right upper", frameon=False)
    return figure


def overlays(tuning: Tuning) -> Figure:
    """A row for each class, from its image of median area fraction."""
    shape = (len(tuning.samples), 1 + len(_OVERLAY_DELTAS))
    figure, _ = new_figure(*shape, (11, 2.15 * shape[0]))
    for row, (tissue, samples) in enumerate(tuning.samples.items()):
        ranked = np.argsort(tuning.area_fractions["delta"][tissue].mean(axis=1))
        whole = samples[ranked[len(ranked) // 2]]
        regions = whole.segmented(tuning.settings)
        sample = whole.cropped(*_OVERLAY_SHAPE, regions if regions.any() else whole.sound)
        shown = np.repeat(255 * (sample.grey[..., None] / 255) ** 0.6, 3, axis=-1)
        first, *others = figure.axes[row * shape[1] : (row + 1) * shape[1]]
        first.imshow(shown.astype(np.uint8))
        first.set_title(literal(tissue), fontsize=10, fontweight="bold")
        add_scale_bar(first, sample.pixel_size_um)
        for panel, delta in zip(others, _OVERLAY_DELTAS, strict=True):
            settings = tuning.settings.model_copy(update={"delta": delta})
            mask = sample.segmented(settings)[..., None]
            panel.imshow(np.where(mask, 0.5 * (shown + _GREEN), shown).astype(np.uint8))
            panel.set_title(f"Delta {delta}: {sample.area_fraction(settings):.3f}", fontsize=10)
            panel.set_axis_off()
    return figure
