"""Frames from disk as the tiles of a face, through the same pipeline as a live scan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np

from marginscope.cases.case import Case
from marginscope.cases.face import Face
from marginscope.cases.outcome import Outcome
from marginscope.cases.records import FaceRecord, Site
from marginscope.cases.tiles import RawTile, Take
from marginscope.errors import InputError, StorageError
from marginscope.files.listing import expand, natural_order
from marginscope.files.text import storable
from marginscope.images.planes import SUFFIXES, Plane, list_planes, stack_planes
from marginscope.images.positions import Position, read_positions
from marginscope.progress import Progress, no_progress
from marginscope.scan.assembly import extent, site_origins
from marginscope.scan.pipeline import Pipeline
from marginscope.scan.replay import keep_outcome, model_in_force
from marginscope.scoring.model import Model

XY = tuple[float, float]
Frames = Sequence[Plane]

_LONGEST_SIDE_MM = 300.0
_LONGEST_SIDE_PX = 500_000
_PIXEL_SIZES_UM = (0.02, 50.0)


@dataclass(frozen=True)
class Source:
    """Files that were found fit to make a face, by their headers."""

    record: FaceRecord
    tiles: Sequence[Frames]


def find_source(
    inputs: Sequence[Path],
    model: Model,
    *,
    name: str,
    phases: int = 3,
    pixel_size_um: float | None = None,
    positions: Path | None = None,
    stage_accuracy_um: float = 50.0,
    demodulation: str = "corrected",
) -> Source:
    files = natural_order(dict.fromkeys(expand(inputs, SUFFIXES)))
    tiles = _as_tiles([plane for path in files for plane in list_planes(path)], phases)
    pixel_size_um = _pixel_size_um(tiles, pixel_size_um)
    simulated = any(frames[0].simulated for frames in tiles)
    model.check_usable(simulated)
    if model.needs_red:
        raise InputError("This model needs the red channel, which only a scan records.")
    stated = [frames[0].stage_xy_um for frames in tiles]
    corners: Sequence[XY] | None = None
    if positions:
        corners = _matched(tiles, read_positions(positions, pixel_size_um), positions)
    # A stage that was never read reports the same place for every frame.
    elif None not in stated and len(set(stated)) > 1:
        corners = [xy_um for xy_um in stated if xy_um]
    record = FaceRecord(
        name=name,
        simulated=simulated,
        pixel_size_um=pixel_size_um,
        tile_shape=tiles[0][0].shape,
        phases=phases,
        sites=tuple(
            Site(xy_um=xy_um, name=storable(frames[0].path.name))
            for frames, xy_um in zip(
                tiles, corners or _apart(tiles, pixel_size_um, model.bin_um), strict=True
            )
        ),
        model=model,
        stitched=corners is not None or len(tiles) == 1,
        edge_is_meant=True,
        finished=True,
        stage_accuracy_um=stage_accuracy_um,
        demodulation=demodulation,
    )
    longest_px = max(extent(site_origins(record), record)[1])
    if longest_px * pixel_size_um > _LONGEST_SIDE_MM * 1e3 or longest_px > _LONGEST_SIDE_PX:
        raise InputError(
            f"These tiles span {longest_px * pixel_size_um / 1e3:,.0f} mm, more than a face can "
            f"({_LONGEST_SIDE_MM:g} mm). Check the units of the positions and the pixel size."
        )
    return Source(record, tiles)


def process_source(
    source: Source, case: Case, *, resume: bool = False, progress: Progress = no_progress
) -> Outcome:
    record = source.record
    face = case.face_to_resume(record.name, resume) or case.add_face(record)
    incidental = {"created", "name", "software_version"}
    if face.record.model_dump(exclude=incidental) != record.model_dump(exclude=incidental):
        raise InputError(
            f"Face {face.name!r} was made from other files or settings. Give another --face."
        )
    takes = face.takes()
    wanted = [
        site
        for site, frames in enumerate(source.tiles)
        if not (site in takes and _is_stored(face, takes[site][max(takes[site])], frames))
    ]
    face.require_room(len(wanted))
    model, doubts = model_in_force(face)
    with Pipeline(face, model) as pipeline:
        fetches = pipeline.stored()
        for site in wanted:
            take = Take(
                site=site,
                number=max(takes.get(site, [-1])) + 1,
                xy_um=record.sites[site].xy_um,
                simulated=record.simulated,
            )
            fetch = pipeline.storing(partial(_read, take, source.tiles[site]))
            fetches.setdefault(site, []).append(fetch)
        pipeline.run(fetches, "Processing", progress)
        return keep_outcome(face, pipeline.finish(doubts, progress))


def _is_stored(face: Face, file_name: str, frames: Frames) -> bool:
    """False if the stored tile is damaged. Cameras reuse file names, so the pixels are compared."""
    try:
        stored = face.read_tile(file_name)
    except StorageError:
        return False
    if not np.array_equal(stored.frames, stack_planes(frames)):
        raise InputError(
            f"Face {face.name!r} holds other frames than {frames[0].path}. Give another --face."
        )
    return True


def _read(take: Take, frames: Frames) -> RawTile:
    return RawTile(take, stack_planes(frames))


def _as_tiles(planes: list[Plane], phases: int) -> list[Frames]:
    if phases < 1 or phases == 2:
        raise InputError("--phases must be 3 or more, or 1 for images that are sections already.")
    first = planes[0]
    for plane in planes:
        if plane.shape != first.shape:
            raise InputError(
                "The frames have different shapes: {} is {} x {} pixels and {} is {} x {}. ".format(
                    first.path.name, *first.shape[::-1], plane.path.name, *plane.shape[::-1]
                )
                + "Give frames of one size, or process them as separate faces."
            )
        if plane.depth != first.depth:
            raise InputError(
                f"{first.path.name} is {first.depth} and {plane.path.name} is {plane.depth}, so "
                "their brightness cannot be compared. Save all frames alike."
            )
    if len(planes) % phases:
        raise InputError(
            f"The frame count, {len(planes)}, does not divide by {phases} phases. Give the right "
            "--phases (1 for images that are sections already), or add the missing frames."
        )
    tiles = [planes[start : start + phases] for start in range(0, len(planes), phases)]
    for frames in tiles:
        paths = {plane.path for plane in frames}
        if 1 < len(paths) < phases and any(_count(planes, path) > phases for path in paths):
            raise InputError(
                f"A tile of {phases} phases would be split between "
                f"{' and '.join(sorted(path.name for path in paths))}. Check --phases."
            )
    return list(tiles)


def _count(planes: list[Plane], path: Path) -> int:
    return sum(plane.path == path for plane in planes)


def _pixel_size_um(tiles: Sequence[Frames], given_um: float | None) -> float:
    sizes = [given_um or frames[0].pixel_size_um for frames in tiles]
    for frames, size_um in zip(tiles, sizes, strict=True):
        if size_um is None:
            raise InputError(f"{frames[0].path} has no pixel size. Give it with --pixel-size-um.")
        if not math.isclose(size_um, sizes[0] or 0, rel_tol=0.005):
            raise InputError(
                f"The files have different pixel sizes ({sizes[0]:.4g} and {size_um:.4g} µm). "
                "Process them as separate faces, or give --pixel-size-um."
            )
    if not (sizes[0] and _PIXEL_SIZES_UM[0] <= sizes[0] <= _PIXEL_SIZES_UM[1]):
        raise InputError(
            f"A pixel size of {sizes[0]:.4g} µm is not a microscope's. "
            "Give --pixel-size-um between {:g} and {:g}.".format(*_PIXEL_SIZES_UM)
        )
    return sizes[0]


def _matched(tiles: Sequence[Frames], positions: list[Position], path: Path) -> list[XY]:
    """By file name where the list has names, and else in order."""
    if not any(position.name for position in positions):
        if len(positions) != len(tiles):
            raise InputError(
                f"{path} has {len(positions)} positions for {len(tiles)} tiles. "
                "Give one row a tile, or add a name column."
            )
        return [position.xy_um for position in positions]
    by_name: dict[str, list[XY]] = {}
    for position in positions:
        by_name.setdefault(_key(position.name), []).append(position.xy_um)
    corners, used = [], set()
    for frames in tiles:
        key = next((k for k in (_key(p.path.name) for p in frames) if by_name.get(k)), None)
        if key is None:
            raise InputError(
                f"{path} has no position for {frames[0].path.name}. Add a line for it."
            )
        corners.append(by_name[key].pop(0))
        used.add(key)
    for key in sorted(used):
        if set(by_name[key]) - set(corners):
            raise InputError(
                f"{path} has more positions for {key} than that file has tiles, so part of the "
                "face would go unseen. Check --phases, and that the file is whole."
            )
    given = {_key(plane.path.name) for frames in tiles for plane in frames}
    if absent := [position.name for position in positions if _key(position.name) not in given]:
        raise InputError(
            f"{path} lists {absent[0] or 'a row without a name'}, which is not among the files, so "
            "part of the face would go unseen. Add the file, or remove its line."
        )
    return corners


def _key(name: str) -> str:
    key = PureWindowsPath(name).name.casefold()
    for suffix in (*SUFFIXES, ".ome"):
        key = key.removesuffix(suffix)
    return key


def _apart(tiles: Sequence[Frames], pixel_size_um: float, bin_um: float) -> list[XY]:
    """In rows, two bins apart, so that no bin and no focus spans two unrelated tiles."""
    height_um, width_um = (
        round((math.ceil(side * pixel_size_um / bin_um) + 2) * bin_um / pixel_size_um)
        * pixel_size_um
        for side in tiles[0][0].shape
    )
    columns = math.ceil(math.sqrt(len(tiles) * height_um / width_um))
    return [(i % columns * width_um, i // columns * height_um) for i in range(len(tiles))]
