"""The one thread that talks to the microscope: jog, preview, and whatever is handed to it."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from marginscope.calibration.record import Calibration, commission
from marginscope.console.boxes import XY, Box
from marginscope.console.desk import Declined, Desk, Meter, Notice
from marginscope.console.preview import Preview, take_preview
from marginscope.console.tile_pixels import Channel
from marginscope.errors import InputError
from marginscope.hardware.autofocus import find_focus
from marginscope.hardware.geometry import Geometry
from marginscope.hardware.microscope import Halted, Microscope
from marginscope.hardware.rig import Rig
from marginscope.scan.plan import FaceRequest, expected_seconds, field_xy_um, plan_sites

_PREVIEW_PERIOD_S = 0.1
_UNATTENDED_S = 120.0
_FOCUS_RANGE_UM = 600.0
_LONGEST_TRAIL = 150
_MOVING = "Moving"
_HALTED = Notice(
    "Halted: the stage is stopped and the light is off. Stored tiles are kept.", "caution"
)


@dataclass(frozen=True)
class RigState:
    """What was last read from the microscope, so that nothing else needs to ask it."""

    simulated: bool
    geometry: Geometry
    field: Box
    """The camera's view, in the face's axes."""
    position_um: tuple[float, float, float]
    exposure_ms: float


@dataclass(frozen=True)
class _Job:
    activity: str
    work: Callable[[Microscope], object]
    keeps_preview: bool
    owner: object = None


class Instrument:
    """Takes orders from any thread without waiting, and carries them out in turn."""

    def __init__(self, rig: Rig, desk: Desk) -> None:
        self.rig = rig
        self.state: RigState | None = None
        self.calibration: Calibration | None = None
        self.previewing: Channel | None = None
        self.preview: Preview | None = None
        self.trail: dict[Box, NDArray[np.uint8]] = {}
        """Small copies of where the preview has been, by which to draw the area."""
        self.refusal: InputError | None = None
        """Why the rig's calibration cannot be used, which rules out scanning."""
        self.meter = Meter(desk.changed)
        self._desk = desk
        self._scope = Microscope(rig, self._ask)
        self._jobs: deque[_Job] = deque()
        self._job: _Job | None = _Job("Loading the rig", self.commission, False)
        self._halted = self._closing = False
        self._last_order_s = time.monotonic()
        self._light = ExitStack()
        self._wake = threading.Condition()
        self._thread = threading.Thread(target=self._serve, name="instrument", daemon=True)
        self._thread.start()

    @property
    def activity(self) -> str | None:
        with self._wake:
            job = self._job or next(iter(self._jobs), None)
        return job.activity if job else None

    @property
    def occupied(self) -> bool:
        """Whether it is at more than a jog or a setting."""
        with self._wake:
            return any(job and not job.keeps_preview for job in (self._job, *self._jobs))

    def serves(self, owner: object) -> bool:
        """Whether an order of this owner's is waiting or in hand."""
        with self._wake:
            return any(job and job.owner is owner for job in (self._job, *self._jobs))

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def submit(
        self,
        activity: str,
        work: Callable[[Microscope], object],
        *,
        keeps_preview: bool = False,
        owner: object = None,
    ) -> None:
        with self._wake:
            if not self._closing:
                self._jobs.append(_Job(activity, work, keeps_preview, owner))
                self._last_order_s = time.monotonic()
                self._wake.notify()
        self._desk.changed.set()

    def halt(self) -> None:
        """Stop motion and light now, and drop every order that is waiting."""
        with self._wake:
            self._jobs.clear()
            self.previewing, self._halted = None, True
            self._scope.halt()
            self._desk.tell(_HALTED)
            self._desk.answer(False)
            self._wake.notify()

    def close(self) -> None:
        """Unload the rig once the order in hand is done; ``running`` tells when."""
        with self._wake:
            self._jobs.clear()
            self.previewing, self._closing = None, True
            self._desk.answer(False)
            self._wake.notify()

    def join(self) -> None:
        self._thread.join()

    def set_preview(self, channel: Channel | None) -> None:
        def switch(_: Microscope) -> None:
            with self._wake:
                self.previewing = None if self._halted else channel

        self.submit("Switching the preview", switch, keeps_preview=True)

    def set_exposure(self, exposure_ms: float) -> None:
        def expose(scope: Microscope) -> None:
            scope.exposure_ms = exposure_ms

        self.submit("Setting the exposure", expose, keeps_preview=True)

    def jog(self, by_xy_um: XY = (0.0, 0.0), by_z_um: float = 0.0) -> None:
        """A step along the screen's axes."""

        def step(scope: Microscope) -> None:
            x_um, y_um, z_um = scope.position()
            along_x, along_y = scope.geometry.stage_xy_um(by_xy_um)
            xy_um = (x_um + along_x, y_um + along_y) if any(by_xy_um) else None
            scope.move_to(xy_um, z_um + by_z_um if by_z_um else None)

        # A held key repeats faster than a stage moves; a backlog would carry on after its release.
        with self._wake:
            if all(job.activity != _MOVING for job in self._jobs):
                self.submit(_MOVING, step, keeps_preview=True)

    def go_to(self, face_xy_um: XY, z_um: Callable[[], float | None] = lambda: None) -> None:
        def move(scope: Microscope) -> None:
            scope.move_to(scope.geometry.stage_xy_um(face_xy_um), z_um())

        self.submit(_MOVING, move, keeps_preview=True)

    def autofocus(self) -> None:
        def focus(scope: Microscope) -> None:
            start_um = scope.position()[2]
            found_um = find_focus(scope, start_um, _FOCUS_RANGE_UM)
            scope.move_to(z_um=start_um if found_um is None else found_um)
            if found_um is None:
                text = "No surface was found to focus on. Move onto tissue and try again."
                self._desk.tell(Notice(text, "caution"))

        self.submit("Focusing", focus, keeps_preview=True)

    def commission(self, scope: Microscope) -> None:
        """Apply the record in force. Call it from a job."""
        self.calibration = self.refusal = None
        try:
            self.calibration = commission(scope)
        except InputError as refusal:
            # The rig stays loaded, since calibrating it again is the remedy.
            self.refusal = refusal
            self._desk.report(refusal)
            return
        cautions = list(scope.cautions)
        if not (scope.geometry.measured or scope.simulated):
            cautions.append(
                "This rig is not calibrated, so no direction is shown and no face can be called "
                "free of foci. Choose Rig, then Calibrate."
            )
        if cautions:
            self._desk.tell(Notice(" ".join(cautions), "caution"))

    def forecast(self, request: FaceRequest) -> tuple[int, float]:
        """Tiles and seconds. No device is asked if the request states its centre."""
        assert request.centre_stage_xy_um is not None
        return len(plan_sites(self._scope, request)), expected_seconds(self._scope, request)

    def seen_at(self, centre_xy_um: XY, z_um: float | None) -> None:
        """Follow a scan, which leaves no time to ask the stage."""
        if state := self.state:
            position = (*state.geometry.stage_xy_um(centre_xy_um), z_um or 0.0)
            field = Box.around(centre_xy_um, state.field[2:])
            self.state = replace(state, field=field, position_um=position)

    def _ask(self, instruction: str) -> None:
        with self._wake:
            if self._halted or self._closing:
                raise Halted
            question = self._desk.pose(instruction)
        question.answered.wait()
        if not question.confirmed:
            raise Halted if self._halted else Declined

    def _serve(self) -> None:
        with self._desk.reporting(), ExitStack() as loaded:
            loaded.callback(self._forget_rig)
            loaded.enter_context(self._scope)
            while not self._closing:
                self._attempt(self._turn)
                self._wait()
            self._light.close()

    def _forget_rig(self) -> None:
        with self._wake:
            self._jobs.clear()
            self.state, self._job, self._closing = None, None, True

    def _wait(self) -> None:
        with self._wake:
            was_busy, self._job = self._job is not None, None
            if was_busy:
                self._desk.changed.set()
            lit = self.preview is not None
            self._wake.wait_for(
                lambda: self._jobs or self._closing or (lit and not self.previewing),
                _PREVIEW_PERIOD_S if lit else None,
            )
            if self._jobs and not (lit and self._halted):
                self._job, self._halted = self._jobs.popleft(), False
                self._scope.rearm()
                if self._desk.notice is _HALTED:
                    self._desk.tell(None)

    def _turn(self) -> None:
        job, scope = self._job, self._scope
        if job is not None and not job.keeps_preview:
            self.previewing = None
        if self.previewing and time.monotonic() - self._last_order_s > _UNATTENDED_S:
            self.previewing = None
            self._desk.tell(Notice("The preview was left alone, and stopped to spare the stain."))
        if not self.previewing:
            self._darken()
        if job is not None:
            try:
                job.work(scope)
            finally:
                self.meter.clear()
                self._attempt(self._read_state, quietly=True)
        if (channel := self.previewing) and self.state:
            if self.preview is None:
                self._light.enter_context(scope.light())
            self.preview = preview = take_preview(scope, channel, self.state.field)
            trail = self.trail | {preview.field: preview.pictures[-1]}
            self.trail = dict(list(trail.items())[-_LONGEST_TRAIL:])
            self._desk.changed.set()
        else:
            self._darken()

    def _attempt(self, work: Callable[[], None], *, quietly: bool = False) -> None:
        try:
            work()
        except Exception as error:
            if quietly:
                return
            with self._wake:
                self._jobs.clear()
                self.previewing = None
            self._attempt(self._darken, quietly=True)
            if not isinstance(error, Halted):
                self._desk.report(error)

    def _darken(self) -> None:
        if self.preview is not None:
            self.preview = None
            self._desk.changed.set()
        self._light.close()

    def _read_state(self) -> None:
        scope = self._scope
        # Reading moves nothing, and after a halt the operator needs to know where the stage is.
        position = scope.run(scope.position, haltable=False)
        field = Box.around(scope.geometry.face_xy_um(position[:2]), field_xy_um(scope))
        self.state = RigState(scope.simulated, scope.geometry, field, position, scope.exposure_ms)
