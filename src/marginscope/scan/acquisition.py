"""The loop that takes tiles: move, read back, expose, and move on while the tile is stored."""

from collections.abc import Callable
from functools import partial

from numpy.typing import NDArray

from marginscope.cases.tiles import RawTile, Take
from marginscope.errors import DeviceError
from marginscope.hardware.microscope import Microscope
from marginscope.progress import Progress
from marginscope.scan.control import ScanControl
from marginscope.scan.itinerary import Itinerary, Visit
from marginscope.scan.pipeline import Pipeline
from marginscope.scan.plan import XY, corner_xy_um, stage_xy_um
from marginscope.scan.surface import FocusSurface
from marginscope.scan.survey import height_um, persisting, refocus
from marginscope.scan.tile import is_unlit
from marginscope.sectioning.quality import shows_bare_glass
from marginscope.status import Status

_EXPOSURE_STEPS = {Status.SATURATED: 0.5, Status.WEAK_STAIN: 2.0}
# Three such errors still leave a tile within a quarter of the section's thickness.
_FOCUS_ERROR_IN_THICKNESSES = 1 / 12


class Acquisition:
    def __init__(self, scope: Microscope, pipeline: Pipeline, itinerary: Itinerary) -> None:
        survey = pipeline.face.record.survey
        assert survey is not None
        self._scope, self._pipeline, self._itinerary = scope, pipeline, itinerary
        self._face, self._survey = pipeline.face, survey
        self._surface = FocusSurface(scope.position()[2])
        for x_um, y_um, z_um in survey.focus_xyz_um:
            self._surface.add((x_um, y_um), z_um)
        self._due: Visit | None = None
        self._under_way = False
        self._taken: RawTile | None = None

    def run(self, control: ScanControl, progress: Progress) -> None:
        """Until the itinerary is done. A tile that was exposed is stored, whatever happens next."""
        # A prompt for the operator belongs on the caller's thread; all else is quicker in one go.
        on_devices: Callable = (
            (lambda work: work()) if self._scope.manual_stage else self._scope.run
        )
        while True:
            control.checkpoint()
            if not self._choose(control):
                self._pipeline.drain()
                if not self._choose(control):
                    return
            try:
                persisting(partial(on_devices, partial(self._step, control)))
            finally:
                tile, self._taken = self._taken, None
                if tile:
                    self._pipeline.submit(tile)
            self._pipeline.learn()
            total = len(self._face.record.sites)
            progress("Scanning", max(total - self._itinerary.remaining - bool(self._due), 0), total)

    def _choose(self, control: ScanControl) -> bool:
        while not control.retakes.empty():
            self._itinerary.retake(control.retakes.get())
        self._due = self._due or self._itinerary.next()
        return self._due is not None

    def _step(self, control: ScanControl) -> None:
        if self._taken is None:
            assert self._due is not None
            if not self._under_way:
                self._set_off(self._due)
            self._under_way = False
            self._taken, self._due = self._expose(self._due), None
        if not (control.paused or control.stopped) and self._choose(control):
            assert self._due is not None
            self._set_off(self._due)

    def _target(self, site: int) -> XY:
        return stage_xy_um(self._scope, self._face.record.sites[site].xy_um)

    def _set_off(self, visit: Visit) -> None:
        xy_um = self._target(visit.site)
        self._scope.start_move(xy_um, height_um(self._scope, self._surface, xy_um))
        self._under_way = True
        # Worked out while the stage travels.
        limit_um = _FOCUS_ERROR_IN_THICKNESSES * self._scope.section_thickness_um
        self._unsure = not self._scope.manual_focus and self._surface.predict(xy_um)[1] > limit_um

    def _expose(self, visit: Visit) -> RawTile:
        scope = self._scope
        step = _EXPOSURE_STEPS.get(visit.after, 1.0) if visit.after else 1.0
        exposure_ms = self._survey.exposure_ms * step**visit.failures
        if abs(scope.exposure_ms / exposure_ms - 1) > 1e-3:
            scope.exposure_ms = exposure_ms
        x_um, y_um, z_um = scope.finish_move()
        with scope.light():
            frames = None
            if visit.after is None:
                frames = scope.acquire(lambda frame: not (self._unsure or self._is_glass(frame)))
            if frames is None or (self._unsure and not self._is_glass(frames[0])):
                if visit.after not in (Status.SATURATED, Status.DARK):
                    refocus(scope, self._surface, self._target(visit.site))
                    z_um = scope.position()[2]
                frames = scope.acquire()
            red = scope.snap_second_channel() if len(frames) > 1 else None
        black = visit.after == Status.DARK and is_unlit(frames, self._survey.dark_counts)
        take = Take(
            site=visit.site,
            number=visit.number,
            xy_um=corner_xy_um(scope, (x_um, y_um)),
            z_um=z_um,
            exposure_ms=scope.exposure_ms,
            # One black take may be a passing dip of the lamp; two are checked against tissue.
            lamp_checked=black and visit.failures > 1 and self._lamp_works(),
            simulated=scope.simulated,
        )
        return RawTile(take, frames, red)

    def _is_glass(self, frame: NDArray) -> bool:
        record, glass_counts = self._face.record, self._pipeline.conditions.glass_counts
        return shows_bare_glass(frame, record.pixel_size_um, record.sensor, glass_counts)

    def _lamp_works(self) -> bool:
        """False if there is no tissue to try it on."""
        if (witness := self._itinerary.witness) is None:
            return False
        self._scope.move_to(self._target(witness.site))
        with self._scope.light():
            if is_unlit(self._scope.snap()[None], self._survey.dark_counts):
                raise DeviceError(
                    "No light reaches the camera, even from tissue that was bright before. "
                    "Check the lamp, the shutter and the SLM."
                )
        return True
