"""Put a face's scored tiles together: one mosaic, one bin grid, one verdict."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from marginscope.cases.face import Face
from marginscope.cases.outcome import Outcome, PlacedTile
from marginscope.cases.records import FaceRecord
from marginscope.mosaic.layout import Layout
from marginscope.mosaic.overlap import Point
from marginscope.mosaic.placement import Placement
from marginscope.mosaic.rendering import MosaicRenderer
from marginscope.scan.seams import doubtful_glass, mark_gaps, unmatched
from marginscope.scan.tile import Conditions, TileScore
from marginscope.scoring.bins import BinGrid
from marginscope.scoring.model import Model
from marginscope.scoring.segmentation import TileNuclei, unseen_tile
from marginscope.scoring.verdict import judge_face
from marginscope.status import Status

UNFINISHED = "The scan was not finished."
UNMEASURED = (
    "This rig's geometry has not been measured, so tiles may leave gaps and the map may be "
    "mirrored. Run `marginscope calibrate all`."
)

_OVERVIEW_PX = 1400


def origin_rc_px(xy_um: tuple[float, float], pixel_size_um: float) -> Point:
    return xy_um[1] / pixel_size_um, xy_um[0] / pixel_size_um


def site_origins(record: FaceRecord) -> dict[int, Point]:
    return {i: origin_rc_px(s.xy_um, record.pixel_size_um) for i, s in enumerate(record.sites)}


def extent(origins: Mapping[int, Point], record: FaceRecord) -> tuple[Point, tuple[int, int]]:
    """The top left corner and the shape of the box around tiles at these origins."""
    points = np.array(list(origins.values()))
    rows, columns = np.floor(np.ptp(points, axis=0) + 0.5).astype(int) + record.tile_shape
    top, left = points.min(axis=0)
    return (float(top), float(left)), (int(rows), int(columns))


def overview_reduction(record: FaceRecord) -> int:
    longest_px = max(extent(site_origins(record), record)[1])
    return 2 ** max(int(math.log2(longest_px / _OVERVIEW_PX)), 0)


def stand_in(record: FaceRecord, status: Status) -> TileNuclei:
    return unseen_tile(record.tile_shape, max(record.tile_shape), status)


def assemble(
    face: Face,
    model: Model,
    conditions: Conditions,
    scores: Mapping[int, TileScore],
    placement: Placement,
    *,
    damaged: Sequence[str],
    reduction: int,
    doubts: Sequence[str],
) -> Outcome:
    record = face.record
    placed = site_origins(record) | {site: placement.origins_rc_px[site] for site in scores}
    (top, left), shape = extent(placed, record)
    origins = {site: (row - top, column - left) for site, (row, column) in placed.items()}
    layout = Layout()
    for site in scores:
        layout.put(site, (*origins[site], *record.tile_shape))

    grid = BinGrid(shape, record.pixel_size_um, model)
    # Files come without a check of the lamp.
    dark = doubtful_glass(layout, scores, lamp_checked=bool(record.survey))
    for site, score in sorted(scores.items()):
        grid.add(origins[site], stand_in(record, Status.DARK) if site in dark else score.nuclei)
    damaged_sites = {int(name.split("-")[0]) for name in damaged}
    for site in sorted(origins.keys() - scores.keys()):
        lost = Status.DAMAGED if site in damaged_sites else Status.MISSING
        grid.add(origins[site], stand_in(record, lost))
    misplaced = sorted(unmatched(layout, placement, scores))
    faults = dict.fromkeys(dark, Status.DARK) | dict.fromkeys(misplaced, Status.MISPLACED)

    doubts = [*doubts, *_doubts(record, [scores[site] for site in misplaced])]
    if damaged_sites - scores.keys():
        doubts.append(f"These tiles are damaged or missing: {_some(damaged)}.")
    bins = grid.probability_map()
    if record.stitched:
        mark_gaps(bins)
    thumbnails = MosaicRenderer(
        {site: origins[site] for site in scores},
        record.tile_shape,
        lambda site: scores[site].thumbnail,
        reduction=reduction,
    )
    return Outcome(
        result=judge_face(bins, model, edge_is_meant=record.edge_is_meant, doubts=doubts),
        model=model,
        doubts=tuple(doubts),
        scale=conditions.scale,
        glass_counts=conditions.glass_counts,
        estimated_flat=conditions.flat and conditions.flat.to_dict(),
        origin_xy_um=(left * record.pixel_size_um, top * record.pixel_size_um),
        shape_px=shape,
        tiles=tuple(
            PlacedTile(
                site=site,
                file=score.take.file_name,
                name=record.sites[site].name,
                origin_rc_px=origins[site],
                registered=placement.registered[site],
                fault=(fault := faults.get(site) or score.quality.fault) and fault.label,
                figures=score.quality.figures,
            )
            for site, score in sorted(scores.items())
        ),
        damaged=tuple(damaged),
        tile_files=face.tile_files(),
        reduction=reduction,
        map=bins,
        overview=thumbnails.read_window(0, 0, *(math.ceil(side / reduction) for side in shape)),
    )


def _doubts(record: FaceRecord, misplaced: Sequence[TileScore]) -> Iterator[str]:
    yield from record.doubts
    if not record.finished:
        yield UNFINISHED
    if record.geometry_in_doubt:
        yield UNMEASURED
    if misplaced:
        names = [record.sites[s.take.site].name or s.take.file_name for s in misplaced]
        yield (
            "These tiles do not match their neighbours, so their positions are wrong or the "
            f"specimen moved: {_some(names)}."
        )


def _some(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
