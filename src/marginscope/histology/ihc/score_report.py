"""The table, overlay, GeoJSON and report of one slide's score."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from matplotlib.figure import Figure
from PIL.Image import Image

from marginscope.histology.ihc.clusters import CLASSES, classify_box
from marginscope.histology.ihc.scoring import Box, Plan, Score
from marginscope.histology.outputs import Overlay, write_outputs
from marginscope.images.regions_geojson import feature
from marginscope.reports.figures import new_figure
from marginscope.reports.page import Page

_LABEL_RGB = np.array(
    [(255, 255, 255), (90, 0, 110), (215, 25, 70), (255, 140, 0), (255, 235, 60)], np.uint8
)
_BOX_LOOKS = {True: ("Stained box", (0, 0, 0)), False: ("Unstained box", (0, 130, 255))}


def write_score(folder: Path, score: Score, plan: Plan) -> None:
    """Needs the slide still open, to show some of its boxes."""
    overlay = _overlay(score)
    records = score.records()
    write_outputs(
        folder,
        "ihc",
        records=records,
        overlay=overlay,
        features=_features(score, records),
        page=_page(score, plan, overlay),
    )


def _square(box: Box, downsample: float) -> shapely.Polygon:
    row, column, height, width = (n * downsample for n in box.window)
    return shapely.box(column, row, column + width, row + height)


def _features(score: Score, records: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    if score.tissue.area is not None:
        yield feature(score.tissue.area, "Tumor")
    for box, record in zip(score.boxes, records, strict=True):
        name, rgb = _BOX_LOOKS[record["stained"]]
        keys = ["box", "tissue_um2", "dab_um2"] + ["ai_score"] * record["stained"]
        yield feature(
            _square(box, score.view.downsample),
            name,
            colour_rgb=rgb,
            measurements={key: record[key] for key in keys},
            kind="detection",
        )


def _overlay(score: Score) -> Image:
    overlay = Overlay(score.tissue, score.view.slide.pixel_size_um)
    overlay.tint(_LABEL_RGB[score.labels], (score.labels > 0) * 0.8, score.tissue.downsample)
    for stained, (_, rgb) in _BOX_LOOKS.items():
        boxes = (box for box in score.boxes if (box.ai_score is not None) == stained)
        overlay.draw((_square(box, score.view.downsample) for box in boxes), rgb, 1)
    classes = zip(CLASSES, _LABEL_RGB[1:].tolist(), strict=True)
    legend = {name.capitalize(): tuple(rgb) for name, rgb in classes}
    return overlay.picture(legend | dict(_BOX_LOOKS.values()))


def _page(score: Score, plan: Plan, overlay: Image) -> Page:
    row = score.summary()
    page = Page("Immunohistochemistry score", score.view.slide.path.name)
    page.headline(
        {
            "AI score (0 to 255; low is strong)": row["ai_score"],
            "of the sampled tumour is in stained boxes": f"{row['stained_fraction']:.1%}",
            "boxes": row["boxes"],
            "mm² of tumour": row["tumour_mm2"],
        }
    )
    if score.note:
        page.paragraph(score.note, warning=row["ai_score"] is None)
    page.figure(overlay, "The boxes, and the DAB found in them. Classes are relative to each box.")
    if stained := [box for box in score.boxes if box.ai_score is not None]:
        page.figure(
            _boxes_figure(score, stained),
            "The strongest, median and weakest boxes above their classes, and all boxes' scores.",
        )
        areas_px = np.sum([box.areas_px for box in stained], axis=0)
        red_sums = np.sum([box.red_sums for box in stained], axis=0)
        page.table(
            ["Class", "Share of the DAB", "Mean red"],
            [
                (name.capitalize(), f"{area / areas_px.sum():.1%}", total / area if area else None)
                for name, area, total in zip(CLASSES, areas_px, red_sums, strict=True)
            ],
        )
    outline = "tissue" if score.tissue.area is None else "outline"
    page.paragraph(
        f"Boxes of {plan.box_um:g} µm cover {score.sampling:.0%} of the {outline}, read at "
        f"{score.view.pixel_size_um:.3g} µm a pixel with seed {plan.seed}. The score is the mean "
        "over stained boxes. Compare it only with slides that were stained and scanned alike."
    )
    return page


def _boxes_figure(score: Score, stained: list[Box]) -> Figure:
    figure, axes = new_figure(2, 5, (10.0, 4.2))
    for panel in axes[:, 3:].flat:
        panel.remove()
    spread = figure.add_subplot(axes[0, 0].get_gridspec()[:, 3:])
    spread.hist(score.box_scores, range(0, 260, 4), color="#8a5a2b")
    spread.set(xlabel="AI score of a box", ylabel="Boxes", xlim=(0, 255))
    spread.spines[["top", "right"]].set_visible(False)
    spread.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ranked = sorted(stained, key=lambda box: box.ai_score or 0)
    for index, (above, below) in zip((0, len(ranked) // 2, -1), axes.T, strict=False):
        box = ranked[index]
        rgb = score.view.read(box.window)
        inside = score.tissue.mask(box.window, score.view.downsample)
        above.imshow(rgb)
        above.set_title(f"{box.ai_score:.1f}")
        below.imshow(_LABEL_RGB[classify_box(rgb, inside, score.tissue.glass_rgb).labels])
        above.set_axis_off()
        below.set_axis_off()
    return figure
