"""Box plots that also show the values, since groups of animals are small."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from marginscope.reports.figures import COLOURS, literal

_MOST_DOTS = 200


def draw_boxes(axes: Axes, groups: Mapping[str, Sequence[float | None] | np.ndarray]) -> None:
    """One box for each group, at x = 0, 1, ... Missing values are left out."""
    jitter = np.random.default_rng(0)
    for x, given in enumerate(groups.values()):
        values = np.array(given, float)
        values = values[np.isfinite(values)]
        dotted = len(values) <= _MOST_DOTS
        axes.boxplot(
            values,
            positions=[x],
            widths=0.55,
            showfliers=not dotted,
            manage_ticks=False,
            medianprops={"color": "black"},
        )
        if dotted:
            across = x + jitter.uniform(-0.16, 0.16, len(values))
            axes.scatter(across, values, s=16, alpha=0.75, lw=0, color=COLOURS[x % len(COLOURS)])
    label_groups(axes, list(groups))


def label_groups(axes: Axes, names: Sequence[str]) -> None:
    labels = [literal(name if len(name) <= 24 else name[:23] + "…") for name in names]
    crowded = len(labels) * max(map(len, labels)) > 36
    axes.set_xticks(
        range(len(labels)), labels, rotation=40 * crowded, ha="right" if crowded else "center"
    )
    axes.set_xlim(-0.6, len(labels) - 0.4)
