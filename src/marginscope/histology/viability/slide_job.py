"""One slide's analysis from file to files, as a batch runs it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from marginscope.histology.outputs import Overlay, write_outputs
from marginscope.histology.tissue import find_tissue
from marginscope.histology.viability.mapping import Finding, ViabilityMap, map_viability
from marginscope.histology.viability.model import ViabilityModel
from marginscope.histology.viability.outlines import compare_with_outlines, read_outlines
from marginscope.images.regions import outline, read_area, regions_file
from marginscope.images.regions_geojson import feature
from marginscope.images.slides import open_slide
from marginscope.progress import Progress, no_progress
from marginscope.reports.page import Page

_LOOKS = {
    Finding.VIABLE: ("Viable tumour", (0, 70, 255)),
    Finding.NECROTIC: ("Necrosis", (235, 20, 0)),
    Finding.NON_TUMOUR: ("Non-tumour", (160, 160, 160)),
    Finding.BLURRED: ("Not assessed: blurred", (255, 205, 0)),
    Finding.FRAGMENTS: ("Not assessed: fragments", (0, 200, 200)),
}


def analyse_slide(
    path: Path,
    folder: Path | None = None,
    progress: Progress = no_progress,
    *,
    model: ViabilityModel,
    pixel_size_um: float | None = None,
    regions: Path | None = None,
    outlines: Path | None = None,
) -> dict[str, Any]:
    with open_slide(path, pixel_size_um) as slide:
        # Whatever can be refused is refused before the slide is read.
        model.view_of(slide)
        area = read_area(regions, path, slide.shape)
        drawn = read_outlines(regions_file(outlines, path), slide.shape) if outlines else None
        found = map_viability(slide, find_tissue(slide, area, progress), model, progress)
    row = found.summary() | (compare_with_outlines(found, *drawn) if drawn else {})
    if folder:
        overlay = _heat_map(found, drawn)
        write_outputs(
            folder,
            "viability",
            records=[{"name": path.name, **row}],
            overlay=overlay,
            features=_features(found),
            page=_page(path, found, row, overlay, model),
        )
    return row


def _heat_map(found: ViabilityMap, drawn: tuple[Any, Any] | None) -> Image:
    overlay = Overlay(found.tissue, found.slide_pixel_um)
    # Red or blue over pink and purple would not read as either.
    overlay.pixels[:] = (overlay.pixels @ np.array([0.3, 0.59, 0.11], np.float32))[..., None]
    colours = np.array([*(rgb for _, rgb in _LOOKS.values()), (0, 0, 0)], np.uint8)
    opacity = np.array([0.3, 0.3, 0, 0.6, 0.6, 0], np.float32)[found.findings]
    opacity += (found.findings <= Finding.NECROTIC) * 0.4 * np.abs(found.lead)
    if found.unfamiliar is not None:
        rows, columns = np.nonzero(found.unfamiliar)
        gaps = (rows + columns) // max(max(opacity.shape) // 150, 2) % 2 == 0
        opacity[rows[gaps], columns[gaps]] = 0
    overlay.tint(colours[found.findings], opacity, found.tissue.downsample)
    legend = {
        name: rgb for f, (name, rgb) in _LOOKS.items() if f < 3 or (found.findings == f).any()
    }
    if drawn:
        overlay.draw(drawn, (0, 0, 0))
    return overlay.picture(legend)


def _features(found: ViabilityMap) -> Iterator[dict[str, Any]]:
    downsample = found.tissue.downsample
    for finding, area_mm2 in found.areas_mm2().items():
        if area_mm2:
            name, rgb = _LOOKS[finding]
            shape = outline(found.findings == finding, downsample)
            yield feature(shape, name, colour_rgb=rgb, measurements={"Area mm^2": area_mm2})


def _page(
    path: Path, found: ViabilityMap, row: dict[str, Any], overlay: Image, model: ViabilityModel
) -> Page:
    page = Page("Tumour viability", path.name)
    page.headline(
        {
            "of the tumour is viable": percent(row["viable_fraction"]),
            "mm² of tumour": row["tumour_mm2"],
            "of the tissue was assessed": percent(row["assessed_fraction"]),
        }
    )
    if row["note"]:
        page.paragraph(row["note"], warning=True)
    page.figure(
        overlay,
        "The stronger the blue or red, the surer the model. Stripes mark what is unlike the tumour "
        "in training. Other tissue is left grey.",
    )
    areas = found.areas_mm2()
    page.table(
        ["Tissue", "Area (mm²)", "Share"],
        [(_LOOKS[f][0], area, percent(area / sum(areas.values()))) for f, area in areas.items()],
    )
    if "pixel_agreement" in row:
        page.heading("Against the outlines, drawn in black")
        keys = list(row)[list(row).index("outlined_viable_fraction") :]
        page.table(
            ["Measure", "Share"],
            [(k.replace("_", " ").capitalize(), percent(row[k])) for k in keys],
        )
    page.heading("The slide")
    page.figure(
        Overlay(found.tissue, found.slide_pixel_um).picture(),
        f"Scanned at {found.slide_pixel_um:.3g} µm a pixel.",
    )
    page.paragraph(
        f"Classified by the {model.method} method at {model.pixel_size_um:.3g} µm a pixel, "
        f"trained on {len(model.training_digests)} images. A model holds only for the kind of "
        "tumour and of host tissue that it was trained on."
    )
    return page


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"
