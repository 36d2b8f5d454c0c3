"""A face as the console shows it: provisional while it is scanned, and then as recorded."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.cases.face import Face
from marginscope.cases.outcome import Outcome
from marginscope.console.boxes import XY, Box
from marginscope.console.overlay import Overlay
from marginscope.console.pictures import Mosaic
from marginscope.console.tile_pixels import TilePixels
from marginscope.errors import StorageError
from marginscope.scan.layers import TileImages
from marginscope.scan.live import LiveFace
from marginscope.scan.summary import focus_place, mosaic_size_um
from marginscope.scoring.foci import Focus
from marginscope.scoring.model import Model
from marginscope.scoring.probability import ProbabilityMap
from marginscope.scoring.verdict import FaceResult, judge_face

MOST_LISTED = 200


@dataclass(frozen=True, eq=False)
class Finding:
    """A focus, or a cluster too small to be one, in the face's axes."""

    rank: int
    focus: Focus
    is_focus: bool
    origin_xy_um: XY
    bin_um: float
    place: str

    @property
    def xy_um(self) -> XY:
        return self.origin_xy_um[0] + self.focus.x_um, self.origin_xy_um[1] + self.focus.y_um

    @property
    def name(self) -> str:
        return f"{'Focus' if self.is_focus else 'Smaller cluster'} {self.rank}"

    @cached_property
    def rings(self) -> list[NDArray[np.float64]]:
        """The outer edges of its bins. Exact polygons take too long for a face full of tumour."""
        bins_rc = np.array(self.focus.bins_rc)
        corner_rc = bins_rc.min(axis=0)
        mask = np.zeros(np.ptp(bins_rc, axis=0) + 1, np.uint8)
        mask[tuple((bins_rc - corner_rc).T)] = 1
        # Contours pass through pixel centres, which in a finer mask round to the bins' corners.
        fine = mask.repeat(3, axis=0).repeat(3, axis=1)
        contours, _ = cv2.findContours(fine, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        closed = (np.rint((np.vstack([one, one[:1]])[:, 0] + 0.5) / 3) for one in contours)
        return [(ring + corner_rc[::-1]) * self.bin_um + self.origin_xy_um for ring in closed]

    @cached_property
    def box(self) -> Box:
        points = np.vstack(self.rings)
        return Box.between(points.min(axis=0).tolist(), points.max(axis=0).tolist())


@dataclass(frozen=True, eq=False)
class Appraisal:
    """A face's map under one threshold."""

    result: FaceResult
    overlay: Overlay
    foci: list[Finding]
    smaller: list[Finding]

    def finding_at(self, xy_um: XY, reach_um: float) -> Finding | None:
        def distance(finding: Finding) -> float:
            return math.dist(finding.xy_um, xy_um)

        near = (
            finding
            for finding in (*self.foci, *self.smaller)
            if distance(finding) <= reach_um + finding.focus.diameter_um / 2
        )
        return min(near, key=distance, default=None)


@dataclass(frozen=True, eq=False)
class FaceView:
    face: Face
    mosaic: Mosaic
    model: Model
    scale: float | None
    origin_xy_um: XY
    size_um: XY
    scores: ProbabilityMap
    result: FaceResult
    live: bool

    @classmethod
    def recorded(cls, face: Face, outcome: Outcome, pixels: TilePixels | None = None) -> Self:
        """``pixels`` are those of the same face's earlier view, which spares reading them again."""
        record, load = face.record, TileImages(face, outcome).read
        if pixels is None or outcome.estimated_flat:
            pixels = TilePixels(load)
        pixels.files |= {tile.site: tile.file for tile in outcome.tiles}
        (x_um, y_um), size_um = outcome.origin_xy_um, record.pixel_size_um
        corners = {
            tile.site: (
                x_um + tile.origin_rc_px[1] * size_um,
                y_um + tile.origin_rc_px[0] * size_um,
            )
            for tile in outcome.tiles
        }
        mosaic = Mosaic(
            pixels,
            record.tile_shape,
            size_um,
            corners,
            origin_xy_um=outcome.origin_xy_um,
            overviews={outcome.reduction: outcome.overview},
        )
        return cls(
            face,
            mosaic,
            outcome.model,
            outcome.scale,
            outcome.origin_xy_um,
            mosaic_size_um(record, outcome),
            outcome.map,
            outcome.result,
            live=False,
        )

    @classmethod
    def provisional(cls, live: LiveFace, mosaic: Mosaic) -> Self:
        now = live.snapshot()
        rows, columns = now.map.status.shape
        size_um = columns * now.map.bin_um, rows * now.map.bin_um
        model = live.face.record.model
        return cls(
            live.face,
            mosaic,
            model,
            live.scale,
            now.origin_xy_um,
            size_um,
            now.map,
            now.result,
            True,
        )

    @property
    def box(self) -> Box:
        return Box(*self.origin_xy_um, *self.size_um)

    def site_at(self, xy_um: XY) -> int | None:
        """Of the sites over this point, with a tile or without, the one it is most central to."""
        record = self.face.record
        size_um = np.multiply(record.tile_shape[::-1], record.pixel_size_um)
        corners = np.array([site.xy_um for site in record.sites])
        offsets = np.abs((xy_um - corners) / size_um - 0.5).max(axis=1)
        return int(offsets.argmin()) if offsets.min() <= 0.5 else None

    def height_um(self, xy_um: XY) -> float | None:
        """Where the focus drive stood for the tile at this point. This reads the tile."""
        with suppress(KeyError, StorageError):
            if (site := self.site_at(xy_um)) is not None:
                return self.face.read_tile(self.mosaic.pixels.files[site]).take.z_um
        return None

    @cached_property
    def appraisal(self) -> Appraisal:
        """Under the model's own threshold, which is the only one that gives a verdict."""
        return self._appraised(self.result, self.model.threshold)

    def trial(self, threshold: float) -> Appraisal:
        result = judge_face(self.scores, self.model, edge_is_meant=True, threshold=threshold)
        return self._appraised(result, threshold)

    def _appraised(self, result: FaceResult, threshold: float) -> Appraisal:
        def listed(clusters: tuple[Focus, ...], is_focus: bool) -> list[Finding]:
            return [
                Finding(
                    rank,
                    focus,
                    is_focus,
                    self.origin_xy_um,
                    self.scores.bin_um,
                    focus_place(self.face.record, focus, self.size_um),
                )
                for rank, focus in enumerate(clusters[:MOST_LISTED], start=1)
            ]

        overlay = Overlay.of(self.scores, self.origin_xy_um, threshold)
        foci, smaller = listed(result.foci, True), listed(result.smaller_clusters, False)
        for finding in foci:
            _ = finding.box  # Worked out now, so that the window's thread finds it ready.
        return Appraisal(result, overlay, foci, smaller)
