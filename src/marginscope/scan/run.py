"""Scan one face on a microscope, from the plan to the recorded result."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from marginscope.calibration.record import Calibration, doubts_about
from marginscope.cases.case import Case
from marginscope.cases.face import Face
from marginscope.cases.outcome import Outcome
from marginscope.cases.records import FaceRecord
from marginscope.cases.tiles import Take
from marginscope.errors import DeviceError, InputError, MarginscopeError, StorageError
from marginscope.files.text import read_text
from marginscope.hardware.microscope import Halted, Microscope
from marginscope.progress import Progress, no_progress
from marginscope.scan.acquisition import Acquisition
from marginscope.scan.continuity import check_same_rig, check_unmoved
from marginscope.scan.control import ScanControl, Stopped
from marginscope.scan.itinerary import Itinerary
from marginscope.scan.live import LiveFace
from marginscope.scan.pipeline import Pipeline, ScoredTile
from marginscope.scan.plan import FaceRequest, plan_sites
from marginscope.scan.replay import keep_outcome, model_in_force, score_stored, warm_up
from marginscope.scan.survey import survey_face
from marginscope.scoring.model import load_model
from marginscope.sectioning.quality import TileQuality

OnTile = Callable[[ScoredTile, LiveFace], None]

_MANUAL_ACCURACY_UM = 300.0
_UNKNOWN_ACCURACY_UM = 50.0


def scan_face(
    scope: Microscope,
    calibration: Calibration | None,
    case: Case,
    request: FaceRequest,
    *,
    control: ScanControl | None = None,
    on_tile: OnTile | None = None,
    progress: Progress = no_progress,
) -> Outcome:
    """A stop gives the result so far. A fault, a halt or Ctrl-C records that too, then raises."""
    face = case.face_to_resume(request.name, request.resume)
    if face is None:
        face = case.add_face(_new_record(scope, calibration, request))
    else:
        check_same_rig(scope, face)
        if request.edge_is_meant and not face.record.edge_is_meant:
            face.log("edge_is_meant")
            face.update(edge_is_meant=True, extend=False)
    scan = _Scan(scope, face, control or ScanControl(), on_tile, progress)
    return scan.run(request.exposure_ms)


def retake_site(
    scope: Microscope, face: Face, site: int, *, progress: Progress = no_progress
) -> Outcome:
    """Image one site of a stored face again, keeping both tiles, and record the new result."""
    check_same_rig(scope, face)
    if not 0 <= site < len(face.record.sites):
        raise InputError(f"Face {face.name!r} has no tile {site}.")
    face.log("retake", site=site)
    return _Scan(scope, face, ScanControl(), None, progress).run(None, only=[site])


def _new_record(
    scope: Microscope, calibration: Calibration | None, request: FaceRequest
) -> FaceRecord:
    rig, model = scope.rig, load_model(scope.rig.model)
    model.check_usable(scope.simulated)
    if model.needs_red and rig.second_channel is None:
        raise InputError("This model needs the red channel. Add [second_channel] to the rig file.")
    unknown_um = _MANUAL_ACCURACY_UM if scope.manual_stage else _UNKNOWN_ACCURACY_UM
    return FaceRecord(
        name=request.name,
        simulated=scope.simulated,
        pixel_size_um=scope.geometry.pixel_size_um,
        tile_shape=scope.frame_shape,
        phases=rig.phases,
        sites=plan_sites(scope, request),
        model=model,
        size_mm=request.size_mm,
        orientation=dict(request.orientation),
        edge_is_meant=request.edge_is_meant,
        extend=request.extend and not request.edge_is_meant,
        # An unmeasured turn or pixel size adds to the stage's own error.
        stage_accuracy_um=max(
            rig.stage.accuracy_um or unknown_um, 0 if calibration else unknown_um
        ),
        demodulation=rig.demodulation,
        sensor=scope.sensor,
        pattern=scope.pattern,
        flat_gains=calibration.flat_gains if calibration else None,
        geometry=vars(scope.geometry),
        rig=rig.model_dump(mode="json"),
        configuration=read_text(rig.config),
        calibration=calibration.model_dump(mode="json") if calibration else None,
    )


class _Scan:
    def __init__(
        self,
        scope: Microscope,
        face: Face,
        control: ScanControl,
        on_tile: OnTile | None,
        progress: Progress,
    ) -> None:
        self._scope, self._face, self._control = scope, face, control
        self._on_tile, self._progress = on_tile, progress
        self._live = LiveFace(face)
        self._itinerary: Itinerary | None = None

    def run(self, exposure_ms: float | None, only: Sequence[int] | None = None) -> Outcome:
        face = self._face
        face.require_room(len(face.record.sites) - len(face.takes()))
        warm_up(face.record.model, self._progress)
        if face.record.survey is None:
            with suppress(Stopped):
                pattern, survey = survey_face(
                    self._scope, face.record, exposure_ms, self._control.checkpoint, self._progress
                )
                face.update(pattern=pattern, survey=survey)
        with Pipeline(face, on_scored=self._scored, on_checked=self._checked) as pipeline:
            # Outside the try: a result must never be recorded from only some of the stored tiles.
            pipeline.run(pipeline.stored(), "Reading stored tiles", self._progress, hold=False)
            try:
                doubts = self._acquire(pipeline, only)
            except Stopped:
                face.log("stopped")
                doubts = []
            except (DeviceError, Halted, KeyboardInterrupt) as error:
                # The disk may be what fails next, and the first cause is the one to report.
                with suppress(MarginscopeError):
                    face.log("interrupted", cause=str(error) or "Ctrl-C")
                    self._conclude(pipeline, [str(error)] if str(error) else [])
                raise
            except StorageError as error:
                raise StorageError(f"{error} The tiles so far are kept; resume later.") from error
            return self._conclude(pipeline, doubts)

    def _acquire(self, pipeline: Pipeline, only: Sequence[int] | None) -> list[str]:
        scope, face = self._scope, self._face
        self._control.checkpoint()
        stored = list(pipeline.scores.values())
        # Without tissue to check the position by, stored glass proves nothing.
        trusted = stored if check_unmoved(scope, face, stored) else []
        done = {score.take.site for score in trusted if score.quality.fault is None}
        wanted = [site for site in range(len(face.record.sites)) if site not in done]
        self._itinerary = itinerary = Itinerary(scope, face, wanted if only is None else [])
        for site in only or ():
            itinerary.retake(site)
        for score in trusted if only is None else ():
            itinerary.recall(score.take, score.quality)
        finished = face.record.finished or only is None
        face.log("scanning", sites=itinerary.remaining)
        face.update(finished=False, doubts=self._doubts())
        Acquisition(scope, pipeline, itinerary).run(self._control, self._progress)
        if fault := itinerary.lasting_fault:
            return [f"The scan gave up after several tiles in a row failed: {fault.reason}."]
        face.update(finished=finished)
        return []

    def _doubts(self) -> tuple[str, ...]:
        """They stay with the face, whose tiles are no better once the rig has been mended."""
        record = self._face.record
        calibration = Calibration.model_validate(record.calibration) if record.calibration else None
        return tuple(dict.fromkeys([*record.doubts, *doubts_about(self._scope.rig, calibration)]))

    def _conclude(self, pipeline: Pipeline, doubts: list[str]) -> Outcome:
        pipeline.drain()
        self._live.release_grid()
        if survey := self._face.record.survey:
            # What the scan had to learn for itself is where a replay must start from.
            learnt = pipeline.learn()
            changes = {"glass_counts": learnt.glass_counts, "scale": learnt.scale}
            if (updated := survey.model_copy(update=changes)) != survey:
                self._face.update(survey=updated)
        if (model := model_in_force(self._face)[0]) != pipeline.model:
            return keep_outcome(self._face, score_stored(self._face, model, self._progress, doubts))
        return keep_outcome(self._face, pipeline.finish(doubts, self._progress))

    def _scored(self, tile: ScoredTile) -> None:
        self._live.add(tile)
        if self._on_tile:
            self._on_tile(tile, self._live)

    def _checked(self, take: Take, quality: TileQuality) -> None:
        if self._itinerary:
            self._itinerary.report(take, quality)
