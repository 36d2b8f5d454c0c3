"""Systematic uniform random sampling: equal boxes, equally spaced, from a random start."""

import math
from itertools import pairwise

import numpy as np

from marginscope.histology.tissue import Tissue
from marginscope.images.slides import View, Window


def lattice(extent: Window, box_px: int, fraction: float, seed: int) -> list[Window]:
    """Boxes, row by row and cut to ``extent``, that hold each pixel with chance ``fraction``.

    Boxes that cover everything are stretched to fit, which needs no seed and leaves no slivers.
    """
    if fraction == 1:
        down, across = (
            list(
                pairwise(
                    np.linspace(start, start + n, max(round(n / box_px), 1) + 1, dtype=int).tolist()
                )
            )
            for start, n in zip(extent[:2], extent[2:], strict=True)
        )
        return [Window(r, c, bottom - r, right - c) for r, bottom in down for c, right in across]
    period_px = box_px / math.sqrt(fraction)
    shifts = np.random.default_rng(seed).uniform(0, period_px, 2)
    rows, columns = (
        np.floor(np.arange(start - shift, start + length, period_px)).astype(int).tolist()
        for start, length, shift in zip(extent[:2], extent[2:], shifts, strict=True)
    )
    boxes = (extent.overlap(Window(r, c, box_px, box_px)) for r in rows for c in columns)
    return [box for box in boxes if box.height and box.width]


def sample_boxes(
    tissue: Tissue, view: View, box_px: int, fraction: float, seed: int
) -> list[Window]:
    """The lattice's boxes that meet the tumour, in the view's pixels."""
    selected, scale = tissue.selected, view.downsample / tissue.downsample
    rows, columns = (np.flatnonzero(selected.any(axis=axis)) for axis in (1, 0))
    top, left = int(rows[0] / scale), int(columns[0] / scale)
    bottom, right = math.ceil((rows[-1] + 1) / scale), math.ceil((columns[-1] + 1) / scale)
    extent = view.whole.overlap(Window(top, left, bottom - top, right - left))

    def meets_tumour(box: Window) -> bool:
        near = tuple(slice(int(s.start * scale), math.ceil(s.stop * scale)) for s in box.slices())
        return bool(selected[near].any())

    return list(filter(meets_tumour, lattice(extent, box_px, fraction, seed)))


def in_strips(boxes: list[Window], longest_px: int = 1024) -> list[list[Window]]:
    """Neighbours in a row, grouped so that one read serves several."""
    strips: list[list[Window]] = []
    for box in boxes:
        first = strips[-1][0] if strips else None
        if first and first.row == box.row and box.column - first.column < longest_px:
            strips[-1].append(box)
        else:
            strips.append([box])
    return strips
