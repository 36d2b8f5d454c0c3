"""The look that all plots share. Figures are made without pyplot, so no window or state."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from marginscope.reports.lengths import length_text, round_length_um

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000")


def new_figure(
    rows: int = 1, columns: int = 1, size_in: tuple[float, float] = (9.0, 4.0)
) -> tuple[Figure, Any]:
    """A figure and its axes, shaped as ``Figure.subplots`` returns them."""
    figure = Figure(figsize=size_in, layout="constrained")
    axes = figure.subplots(rows, columns)
    for panel in figure.axes:
        panel.set_prop_cycle(color=COLOURS)
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def literal(text: str) -> str:
    """Typed text for a label; matplotlib would read what lies between two ``$`` as maths."""
    return text.replace("$", r"\$")


def add_scale_bar(axes: Axes, um_per_unit: float) -> None:
    """Put a bar of a round length on an image, in place of its ticks."""
    left, right = axes.get_xlim()
    width = abs(right - left)
    length_um = round_length_um(width * um_per_unit / 4)
    bar = AnchoredSizeBar(
        axes.transData,
        length_um / um_per_unit,
        length_text(length_um),
        "lower right",
        pad=0.3,
        borderpad=0.5,
        sep=3,
        size_vertical=width / 200,
    )
    axes.add_artist(bar)
    axes.set_axis_off()
