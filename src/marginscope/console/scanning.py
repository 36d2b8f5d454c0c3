"""One face's scan, or a retake, as the console runs it on the instrument's thread."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from marginscope.cases.case import Case
from marginscope.cases.outcome import Outcome
from marginscope.console.boxes import Box
from marginscope.console.casebook import Casebook
from marginscope.console.desk import Desk
from marginscope.console.face_view import FaceView
from marginscope.console.instrument import Instrument
from marginscope.console.pictures import Mosaic
from marginscope.console.tile_pixels import TilePixels
from marginscope.errors import MarginscopeError
from marginscope.hardware.microscope import Microscope
from marginscope.scan.control import ScanControl
from marginscope.scan.layers import TileImages
from marginscope.scan.live import LiveFace
from marginscope.scan.pipeline import ScoredTile
from marginscope.scan.plan import FaceRequest, plan_sites
from marginscope.scan.replay import current_outcome
from marginscope.scan.run import retake_site, scan_face
from marginscope.scan.tile import Developer

# The live map may take this share of one core; on a large face it then skips tiles.
_MAP_SHARE = 0.1
_LONGEST_MAP_REST_S = 0.07


class Scan:
    """It publishes the face to the casebook as it grows, and at the end as it was recorded."""

    def __init__(
        self,
        name: str,
        book: Casebook,
        instrument: Instrument,
        desk: Desk,
        on_painted: Callable[[Mosaic, Box], None],
    ) -> None:
        self.name = name
        self.control = ScanControl()
        self.steerable = True
        self._over = False
        self._book, self._instrument, self._desk = book, instrument, desk
        self._on_painted = on_painted
        self._live: tuple[LiveFace, Mosaic, Developer] | None = None
        self._lock, self._grown = threading.Lock(), threading.Event()

    def run(self, scope: Microscope, request: FaceRequest) -> None:
        # An area that cannot be scanned must not leave an empty case behind.
        if not request.resume:
            plan_sites(scope, request)

        def scan(case: Case) -> Outcome:
            return scan_face(
                scope,
                self._instrument.calibration,
                case,
                request,
                control=self.control,
                on_tile=self._add,
                progress=self._instrument.meter,
            )

        self._conduct(scan)

    def retake(self, scope: Microscope, site: int) -> None:
        meter, self.steerable = self._instrument.meter, False
        self._conduct(lambda case: retake_site(scope, case.face(self.name), site, progress=meter))

    def _conduct(self, work: Callable[[Case], Outcome]) -> None:
        if refusal := self._instrument.refusal:
            raise refusal
        with self._book.writing() as case:
            self._book.publish(self.name, self._book.faces.get(self.name))
            mapper = threading.Thread(target=self._map, name="live map", daemon=True)
            mapper.start()
            outcome = None
            try:
                outcome = work(case)
            finally:
                self._over = True
                self._grown.set()
                mapper.join()
                self._conclude(case, outcome)

    def _conclude(self, case: Case, outcome: Outcome | None) -> None:
        face, shown = case.find_face(self.name), self._book.faces.get(self.name)
        if face is None:
            self._book.withdraw(self.name)
            return
        view = None
        # After a fault, that fault is the message worth showing.
        with suppress(MarginscopeError):
            outcome = outcome or current_outcome(face, self._instrument.meter)
            view = FaceView.recorded(face, outcome, shown.mosaic.pixels if shown else None)
        self._book.publish(self.name, view)

    def _add(self, tile: ScoredTile, live: LiveFace) -> None:
        record, take = live.face.record, tile.score.take
        with self._lock:
            if self._live is None:
                pixels = TilePixels(TileImages(live.face).read)
                mosaic = Mosaic(pixels, record.tile_shape, record.pixel_size_um, {})
                self._live = live, mosaic, Developer(record)
        _, mosaic, developer = self._live
        widefield = tile.widefield - np.float32(record.sensor.dark_counts or 0)
        mosaic.pixels.put(
            tile.site, take.file_name, tile.section, developer.levelled(widefield, take)
        )
        self._on_painted(mosaic, mosaic.place(tile.site, tile.xy_um))
        self._instrument.seen_at(mosaic.boxes[tile.site].centre_xy, take.z_um)
        self._grown.set()

    def _map(self) -> None:
        with self._desk.reporting():
            while self._grown.wait():
                self._grown.clear()
                if self._over:
                    return
                assert self._live is not None
                start_s = time.thread_time()
                self._book.publish(self.name, FaceView.provisional(*self._live[:2]))
                time.sleep(min((time.thread_time() - start_s) / _MAP_SHARE, _LONGEST_MAP_REST_S))
