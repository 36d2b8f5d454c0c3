"""The faces of a case as labelled data, scored again by the scan's own pipeline."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from marginscope.cases.case import Case, open_case
from marginscope.cases.face import Face
from marginscope.cases.outcome import Outcome
from marginscope.errors import InputError
from marginscope.files.listing import files_in, safe_name
from marginscope.images.regions import REGION_SUFFIXES, Region, read_regions
from marginscope.progress import Progress
from marginscope.scan.pipeline import Pipeline
from marginscope.scan.tile import Developer
from marginscope.scoring.bins import BinGrid, FaceBins
from marginscope.scoring.model import Model
from marginscope.training.faces import NORMAL, UNLABELLED, LabelledFace, uniform_labels
from marginscope.training.fingerprints import fingerprints
from marginscope.training.labelling import Classes, region_labels
from marginscope.training.sources import Source

_FINGERPRINTED_TILES = 8
# Outlines drawn by eye leave a rim; a face outlined this fully as normal counts as negative.
_WHOLLY_NORMAL_SHARE = 0.8


def measure_case(
    source: Source,
    models: Sequence[Model],
    classes: Classes,
    regions: Path | None,
    progress: Progress,
) -> list[list[LabelledFace]]:
    """Each labelled face of the case, as each of the ``models`` sees it."""
    case, faces = open_case(source.path), []
    for face in case.faces:
        file = None if source.tissue is not None else _regions_file(case, face, regions)
        if file or source.tissue is not None:
            faces.append(_measure_face(source, face, file, models, classes, progress))
    if not faces:
        raise InputError(
            f"The case {source.path} has no labelled face. Draw regions in the console, give "
            "QuPath's with --regions, or put the case in the folder of its class."
        )
    return faces


def _measure_face(
    source: Source,
    face: Face,
    regions_file: Path | None,
    models: Sequence[Model],
    classes: Classes,
    progress: Progress,
) -> list[LabelledFace]:
    name, pixel_size_um = f"{source.name}, {face.name}", face.record.pixel_size_um
    views, known = [], None
    for model in models:
        bins, outcome = _face_bins(face, model, name, progress)
        known = _fingerprints(face, outcome) if known is None else known
        drawn: list[Region] = []
        if regions_file:
            drawn = read_regions(regions_file, outcome.shape_px)
            labels = region_labels(drawn, bins, pixel_size_um, classes)
        else:
            size_um = [length * pixel_size_um for length in outcome.shape_px]
            labels = uniform_labels(bins, size_um, classes.is_positive(source.tissue or ""))
        tissue = labels[bins.tissue_share > 0]
        if regions_file and (tissue == UNLABELLED).all():
            raise InputError(
                f"The regions in {regions_file} label no tissue of {name}. Give each a class, such "
                "as Tumor or Muscle, and draw it over this face's section, wider than a bin."
            )
        # Tumour too small to fill a bin labels none, yet the face is not negative.
        marked = any(classes.is_positive(region.label) for region in drawn)
        negative = not marked and np.sum(tissue == NORMAL) >= _WHOLLY_NORMAL_SHARE * tissue.size
        simulated = face.record.simulated
        views.append(
            LabelledFace(name, source.specimen, bins, labels, bool(negative), simulated, known)
        )
    return views


def _face_bins(face: Face, model: Model, name: str, progress: Progress) -> tuple[FaceBins, Outcome]:
    with Pipeline(face, model) as pipeline:
        pipeline.run(pipeline.stored(), f"{name} ({model.name})", progress)
        outcome = pipeline.finish()
    grid = BinGrid(outcome.shape_px, face.record.pixel_size_um, model)
    for tile in outcome.tiles:
        grid.add(tile.origin_rc_px, pipeline.scores[tile.site].nuclei)
    return grid.face_bins(), outcome


def _fingerprints(face: Face, outcome: Outcome) -> tuple[tuple[str, ...], ...]:
    """Of the tiles with the most tissue, which any copy of the face shares."""
    tiles = sorted(outcome.tiles, key=lambda tile: -tile.figures.get("tissue_fraction", 0))
    developer = Developer(face.record)
    sections = (
        developer.demodulated(face.read_tile(tile.file)).section
        for tile in tiles[:_FINGERPRINTED_TILES]
    )
    return tuple(filter(None, map(fingerprints, sections)))


def _regions_file(case: Case, face: Face, given: Path | None) -> Path | None:
    """What ``--regions`` holds for the face, or else what was drawn on it in the console."""
    if given and not given.is_dir():
        if len(case.faces) > 1:
            raise InputError(
                f"{case.path} has several faces. Give --regions a folder with a file for each, "
                f"named like {case.path.absolute().name}_{safe_name(face.name)}.geojson."
            )
        return given
    if given:
        case_name = case.path.absolute().name.casefold()
        names = [f"{case_name}_{safe_name(face.name).casefold()}"]
        names += [case_name] * (len(case.faces) == 1)
        for path in files_in(given, REGION_SUFFIXES):
            if path.stem.casefold() in names:
                return path
    return face.regions_path if face.regions_path.is_file() else None
