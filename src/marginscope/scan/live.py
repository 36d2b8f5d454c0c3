"""The provisional map and verdict of a face while it is being scanned."""

import threading
from dataclasses import dataclass

from marginscope.cases.face import Face
from marginscope.mosaic.overlap import Point
from marginscope.scan.assembly import UNFINISHED, extent, origin_rc_px, site_origins
from marginscope.scan.pipeline import ScoredTile
from marginscope.scoring.bins import BinGrid
from marginscope.scoring.probability import ProbabilityMap
from marginscope.scoring.segmentation import TileNuclei
from marginscope.scoring.verdict import FaceResult, judge_face
from marginscope.status import Status


@dataclass(frozen=True)
class Snapshot:
    origin_xy_um: tuple[float, float]
    map: ProbabilityMap
    result: FaceResult


class LiveFace:
    """Tiles are only noted as they come; whoever asks for a snapshot pays for the binning."""

    def __init__(self, face: Face) -> None:
        self.face = face
        self.scale: float | None = None
        self._tiles: dict[int, tuple[Point, TileNuclei]] = {}
        self._binned: dict[int, TileNuclei] = {}
        self._grid: BinGrid | None = None
        self._extent: tuple[Point, tuple[int, int]] | None = None
        self._lock = threading.Lock()

    def add(self, tile: ScoredTile) -> None:
        origin = origin_rc_px(tile.xy_um, self.face.record.pixel_size_um)
        self._tiles[tile.site] = origin, tile.score.nuclei
        self.scale = tile.score.conditions.scale

    def release_grid(self) -> None:
        """Make room for the final one. A later snapshot bins every tile again."""
        with self._lock:
            self._grid = None

    def snapshot(self) -> Snapshot:
        """Never ``no-focus-found``: that is for the finished face to say."""
        with self._lock:
            record, tiles = self.face.record, self._tiles.copy()
            planned = site_origins(record)
            (top, left), shape = box = extent(planned, record)
            retaken = any(tiles[site][1] is not nuclei for site, nuclei in self._binned.items())
            if self._grid is None or retaken or box != self._extent:
                self._grid = BinGrid(shape, record.pixel_size_um, record.model)
                self._extent, self._binned = box, {}
            for site, ((row, column), nuclei) in tiles.items():
                if site not in self._binned:
                    self._grid.add((row - top, column - left), nuclei)
                    self._binned[site] = nuclei
            bins = self._grid.probability_map()
            awaited = [
                (row - top, column - left)
                for site, (row, column) in planned.items()
                if site not in tiles
            ]
        _mark_awaited(bins, awaited, record.tile_shape, record.pixel_size_um)
        result = judge_face(bins, record.model, edge_is_meant=True, doubts=[UNFINISHED])
        return Snapshot((left * record.pixel_size_um, top * record.pixel_size_um), bins, result)


def _mark_awaited(
    bins: ProbabilityMap, origins: list[Point], tile_shape: tuple[int, int], pixel_size_um: float
) -> None:
    """Painted on the map alone: in the grid, a missing tile would outrank the glass to come."""
    bin_px = bins.bin_um / pixel_size_um
    for origin in origins:
        window = tuple(
            slice(round(start / bin_px), round((start + length) / bin_px))
            for start, length in zip(origin, tile_shape, strict=True)
        )
        unvisited = bins.status[window] == Status.OUTSIDE
        bins.status[window][unvisited] = Status.MISSING
        bins.tissue_share[window][unvisited] = 1
