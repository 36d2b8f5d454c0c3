"""One image's vessel count from file to files, as a batch runs it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from marginscope.cohorts.ledger import stem
from marginscope.errors import InputError
from marginscope.histology.tissue import Tissue, find_tissue
from marginscope.histology.vessels.examples import Examples, saved_examples
from marginscope.histology.vessels.layout import (
    SIDES,
    Layout,
    Points,
    check_points,
    lay_out,
    read_landmarks,
)
from marginscope.histology.vessels.learning import learn_examples
from marginscope.histology.vessels.segmentation import Segmentation, Settings, segment
from marginscope.images.regions import read_area, regions_file
from marginscope.images.slides import open_slide
from marginscope.progress import Progress, no_progress

_MOST_PLAUSIBLE_SHARE = 0.4


def examples_for(
    images: Sequence[Path], path: Path, pixel_size_um: float | None, route: str
) -> Examples | Path:
    """The examples that a batch shares, or ``path`` if each image is to learn from it.

    One drawn file is measured on the image that it is named after, or else the first that opens.
    """
    if saved := None if path.is_dir() else saved_examples(path):
        return saved
    if path.is_dir() or len(images) == 1:
        return path
    named = [image for image in images if stem(image).casefold() == stem(path).casefold()]
    failures = []
    for image in named or images:
        try:
            slide = open_slide(image, pixel_size_um)
        except InputError as error:
            failures.append(error)
            continue
        with slide:
            return learn_examples(slide, path, route)
    raise failures[0]


def count_slide(
    path: Path,
    folder: Path | None = None,
    progress: Progress = no_progress,
    *,
    examples: Examples | Path,
    settings: Settings,
    pixel_size_um: float | None = None,
    regions: Path | None = None,
    landmarks: Path | None = None,
    points: Points | None = None,
    bins_um: Sequence[float] = (100.0,),
) -> dict[str, Any]:
    with open_slide(path, pixel_size_um) as slide:
        # Whatever can be refused is refused before the slide is read.
        pixel_um = slide.require_pixel_size_um()
        area = read_area(regions, path, slide.shape)
        marked = read_landmarks(regions_file(landmarks, path), slide.shape) if landmarks else {}
        points = {**marked, **(points or {})}
        check_points(points, slide.shape)
        if isinstance(examples, Path):
            drawn = regions_file(examples, path)
            examples = saved_examples(drawn) or learn_examples(slide, drawn, settings.route)
        tissue = find_tissue(slide, area, progress, least_um2=0)
        found = segment(slide, tissue, examples, settings, progress)
    layout = lay_out(found.vessels, pixel_um, points)
    row = _summary(found, layout, tissue, pixel_um) | {"examples_from": examples.drawn_on}
    if examples.drawn_on != path.name:
        row["note"] = f"{row['note']} The examples are from {examples.drawn_on}.".strip()
    row["bins"] = layout.binned(bins_um) if layout else []
    if folder:
        from marginscope.histology.vessels.report import write_count

        examples.save(folder / "examples.json")
        write_count(folder, path.name, row, found.vessels, layout, tissue, pixel_um)
    return row


def _summary(
    found: Segmentation, layout: Layout | None, tissue: Tissue, pixel_um: float
) -> dict[str, Any]:
    areas_um2 = found.vessels.areas_px * pixel_um**2
    count, dark_um2 = len(areas_um2), found.threshold_areas_px * pixel_um**2
    analysed_um2: float
    if tissue.area is None:
        analysed_um2 = np.count_nonzero(tissue.selected) * (tissue.downsample * pixel_um) ** 2
    else:
        analysed_um2 = tissue.area.area * pixel_um**2
    notes = []
    if not count:
        notes.append("Nothing looks like the examples of vessel. Check that they suit this stain.")
    elif layout is None:
        notes.append("There are not two main vessels. Mark them with --input and --output.")
    if tissue.area is None and areas_um2.sum() > _MOST_PLAUSIBLE_SHARE * analysed_um2:
        notes.append(
            "Little else shows as tissue. Check the overlay; for densities give --regions."
        )
        analysed_um2 = math.nan
    row = {
        "count": count,
        "area_um2": areas_um2.sum(),
        "mean_area_um2": areas_um2.mean() if count else None,
        "sd_area_um2": areas_um2.std(ddof=1) if count > 1 else None,
        "analysed_mm2": analysed_um2 / 1e6,
        "count_per_mm2": count / analysed_um2 * 1e6,
        "area_fraction": areas_um2.sum() / analysed_um2,
        "route": found.route,
        "least_area_um2": found.least_area_um2,
        "threshold": found.threshold,
        "threshold_count": len(dark_um2),
        "threshold_area_um2": dark_um2.sum(),
        "threshold_mean_area_um2": dark_um2.mean() if len(dark_um2) else None,
        "threshold_sd_area_um2": dark_um2.std(ddof=1) if len(dark_um2) > 1 else None,
    }
    if layout:
        row["new_count"] = np.count_nonzero(~layout.is_main)
        row["new_area_um2"] = areas_um2[~layout.is_main].sum()
        for side, (x_um, y_um) in zip(SIDES, layout.mains_xy_um, strict=True):
            row[side] = {"x_um": x_um, "y_um": y_um}
        row |= layout.four_regions()
    return row | {"note": " ".join(notes)}
