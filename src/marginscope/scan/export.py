"""Write a case in open formats: OME-TIFF, GeoJSON and CSV."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from marginscope.cases.case import Case
from marginscope.cases.face import Face
from marginscope.cases.outcome import Outcome
from marginscope.errors import InputError
from marginscope.files.listing import safe_name
from marginscope.files.tables import write_records, write_table
from marginscope.files.writing import refuse_existing
from marginscope.images.planes import SIMULATED_STAMP
from marginscope.images.pyramid import write_pyramid
from marginscope.images.regions_geojson import feature, write_geojson
from marginscope.progress import Progress, no_progress
from marginscope.scan.layers import face_renderer
from marginscope.scan.replay import current_outcome
from marginscope.scan.workers import tiles_in_parallel
from marginscope.scoring.features import PAPER_FEATURES
from marginscope.scoring.outlines import focus_geometry
from marginscope.status import Status


def export_case(case: Case, out: Path, progress: Progress = no_progress) -> dict[str, Path]:
    """Give each face's folder. The case ID appears in no file and no name."""
    refuse_existing(out)
    if not case.faces:
        raise InputError(f"{case.path} has no face yet, so there is nothing to export.")
    folders: dict[str, Path] = {}
    for face in case.faces:
        name = safe_name(face.name)
        while name.casefold() in {folder.name.casefold() for folder in folders.values()}:
            name += "_"
        folder = folders[face.name] = out / name if len(case.faces) > 1 else out
        with tiles_in_parallel():
            _export_face(face, current_outcome(face, progress, verify=True), folder, progress)
    return folders


def _export_face(face: Face, outcome: Outcome, folder: Path, progress: Progress) -> None:
    record, bins = face.record, outcome.map
    stamp = "For research use only." + f" {SIMULATED_STAMP}" * record.simulated
    write_pyramid(
        folder / "section.ome.tif",
        outcome.shape_px,
        np.float32,
        face_renderer(face, outcome).read_window,
        record.pixel_size_um,
        "section",
        stamp,
        parallel=True,
        progress=lambda _, done, total: progress(f"Exporting {face.name}", done, total),
    )
    write_pyramid(
        folder / "probability.ome.tif",
        bins.probability.shape,
        np.float32,
        lambda row, column, height, width: bins.probability[row:, column:][:height, :width],
        bins.bin_um,
        "tumour probability",
        stamp,
    )
    write_geojson(folder / "foci.geojson", _foci(face, outcome))
    names = list(dict.fromkeys([*PAPER_FEATURES, *bins.features]))
    header = ["x_um", "y_um", "status", *names[:3], "probability", *names[3:], "simulated"]
    write_table(folder / "bins.csv", header, _bin_rows(outcome, names, record.simulated))
    write_records(folder / "tiles.csv", list(_tile_rows(face, outcome)))


def _foci(face: Face, outcome: Outcome) -> Iterator[dict]:
    bin_px = outcome.map.bin_um / face.record.pixel_size_um
    for rank, focus in enumerate(outcome.result.foci, start=1):
        yield feature(
            focus_geometry(focus, bin_px),
            "Tumor",
            name=f"Focus {rank}" + " (simulated)" * face.record.simulated,
            colour_rgb=(213, 94, 0),
            measurements={key: value for key, value in vars(focus).items() if key != "bins_rc"},
        )


def _bin_rows(outcome: Outcome, names: list[str], simulated: bool) -> Iterator[tuple]:
    bins = outcome.map
    grids = [bins.features[name] for name in names]
    grids.insert(3, bins.probability)
    labels = [status.label for status in Status]
    x_um = ((np.arange(bins.status.shape[1]) + 0.5) * bins.bin_um).tolist()
    for row, statuses in enumerate(bins.status):
        values = np.array([grid[row] for grid in grids], float).round(6).T.tolist()
        for x, status, cells in zip(x_um, statuses.tolist(), values, strict=True):
            yield x, (row + 0.5) * bins.bin_um, labels[status], *cells, simulated


def _tile_rows(face: Face, outcome: Outcome) -> Iterator[dict[str, object]]:
    record = face.record
    for tile in outcome.tiles:
        yield {
            "name": tile.name,
            "x_um": round(tile.origin_rc_px[1] * record.pixel_size_um, 3),
            "y_um": round(tile.origin_rc_px[0] * record.pixel_size_um, 3),
            "file": tile.file,
            "registered": tile.registered,
            "fault": tile.fault,
            "simulated": record.simulated,
            **{name: float(f"{value:.5g}") for name, value in tile.figures.items()},
        }
    for name in outcome.damaged:
        site = record.sites[int(name.split("-")[0])]
        x_um, y_um = np.subtract(site.xy_um, outcome.origin_xy_um).round(3).tolist()
        yield {"name": site.name, "x_um": x_um, "y_um": y_um, "file": name, "fault": "damaged"}
