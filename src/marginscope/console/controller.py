"""The console without its window: a rig, a case, and the operator's orders."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from marginscope.cases.case import open_case
from marginscope.console import calibrating
from marginscope.console.boxes import XY, Box
from marginscope.console.casebook import Casebook, new_case_path
from marginscope.console.desk import Desk, Notice
from marginscope.console.instrument import Instrument, RigState
from marginscope.console.review import Review
from marginscope.console.scanning import Scan
from marginscope.console.setup import FACES, Setup
from marginscope.errors import InputError, MarginscopeError
from marginscope.hardware.microscope import Microscope
from marginscope.hardware.rig import Rig
from marginscope.progress import Progress
from marginscope.review.report import next_report_path, write_report
from marginscope.scan.plan import FaceRequest
from marginscope.scan.replay import warm_up
from marginscope.scan.summary import orientation_from, shown_orientation
from marginscope.scan.workers import prepare_process
from marginscope.scoring.model import load_model


@dataclass(frozen=True)
class Forecast:
    tiles: int = 0
    seconds: float = 0.0
    refusal: str = ""


class Console:
    """Call it from one thread. No call waits for a device; results come through ``desk``."""

    def __init__(
        self, rig: Rig | None = None, case_path: Path | None = None, case_id: str | None = None
    ) -> None:
        prepare_process()
        self.desk = Desk()
        book = Casebook(case_path or new_case_path(Path()), self.desk, case_id)
        self.review = Review(book, self.desk)
        self.instrument: Instrument | None = None
        self.setup = Setup()
        self.forecast = Forecast()
        self._forecast_for: object = None
        self._scan: Scan | None = None
        self._on_stage: str | None = None
        self._turn_to(book)
        if rig is not None:
            self._load(rig)

    @property
    def book(self) -> Casebook:
        return self.review.book

    @property
    def rig_state(self) -> RigState | None:
        return self.instrument.state if self.instrument else None

    @property
    def scan(self) -> Scan | None:
        """The scan or retake under way."""
        scan, instrument = self._scan, self.instrument
        return scan if scan and instrument and instrument.serves(scan) else None

    @property
    def occupied(self) -> bool:
        return self.instrument is not None and self.instrument.occupied

    @property
    def ready(self) -> bool:
        """Whether the rig takes orders."""
        return self.rig_state is not None and not self.occupied

    @property
    def simulated(self) -> bool:
        stored = self.book.simulated
        return bool(self.rig_state and self.rig_state.simulated) if stored is None else stored

    @property
    def resumable(self) -> bool | None:
        """Whether the chosen face can be taken further; None if the case does not have it."""
        if (name := self.book.spelling(self.setup.face)) is None:
            return None
        view = self.book.faces[name]
        return view is None or not view.face.record.finished or view.result.verdict == "incomplete"

    @property
    def area(self) -> Box | None:
        """The area to scan, while the viewer has no face to show."""
        state = self.rig_state
        return self.setup.area(state) if state and self.review.extent is None else None

    @property
    def stage_field(self) -> Box | None:
        """The camera's view, unless the viewer shows what this stage never held."""
        view, state = self.review.view, self.rig_state
        if state is None or self.review.slide:
            return None
        record = view.face.record if view else None
        apart = record and (record.geometry is None or record.simulated != state.simulated)
        return None if apart else state.field

    @property
    def orientation(self) -> dict[str, str]:
        """Nothing where the picture may be mirrored."""
        if view := self.review.view:
            return shown_orientation(view.face.record)
        state = self.rig_state
        if self.review.slide or not (state and (state.geometry.measured or state.simulated)):
            return {}
        return orientation_from(self.setup.top, self.setup.right)

    @property
    def closed(self) -> bool:
        running = self.instrument is not None and self.instrument.running
        return self.desk.closing and self.desk.idle and not running

    def connect(self, load: Callable[[], Rig]) -> None:
        def swap(_: Progress) -> None:
            rig = load()
            if earlier := self.instrument:
                earlier.halt()
                earlier.close()
                earlier.join()
            if not self.desk.closing:
                self.desk.tell(None)
                self._load(rig)

        self._when_free(lambda: self.desk.errand("Loading the rig", swap))

    def reconnect(self) -> None:
        """Load the same rig afresh, as after a cable was plugged back in."""
        if instrument := self.instrument:
            self.connect(lambda: instrument.rig)

    def open_case(self, path: Path) -> None:
        self._when_free(lambda: self._turn_to(Casebook(open_case(path).path, self.desk)))

    def new_case(self, folder: Path | None = None) -> None:
        """Nothing is written until its first face is scanned."""
        path = new_case_path(folder or self.book.path.parent)
        typed = self.book.case_id if folder and not self.book.faces else None
        self._when_free(lambda: self._turn_to(Casebook(path, self.desk, typed)))

    def open_slide(self, path: Path) -> None:
        self.desk.errand("Opening the slide", lambda _: self.review.open_slide(path))

    def set_case_id(self, case_id: str) -> None:
        self.book.case_id = case_id
        self.desk.changed.set()

    def change(self, **choices: Any) -> None:
        """Set fields of the `Setup`."""
        self.setup = replace(self.setup, **choices)
        self.desk.changed.set()

    def choose_face(self, name: str) -> None:
        """Show this face and, unless a scan is running, make it the one to scan."""
        held = self.book.spelling(name)
        if self.instrument and self.review.view and held != self.review.face_name:
            self.instrument.trail = {}
        self.review.show_face(held)
        if self.scan is None and name != self.setup.face:
            # The specimen is turned for each face, so the last one's directions are wrong now.
            view = self.book.faces[held] if held else None
            marked = view.face.record.orientation if view else {}
            top, right = (marked.get(edge, "") for edge in ("top", "right"))
            self.change(face=name, top=top, right=right, edge_is_meant=False)

    def set_area(self, box: Box) -> None:
        size_mm = tuple(max(round(side / 1000, 1), 0.1) for side in box[2:])
        self.change(size_mm=size_mm, centre_xy_um=box.centre_xy)

    def start(self, request: FaceRequest | None = None) -> None:
        """Scan or resume the face of the setup, or else ``request`` once the rig is loaded."""
        with self.desk.reporting():
            if self.instrument is None or self.scan is not None:
                return
            if request is not None:
                self._adopt(request)
            elif state := self.rig_state:
                request = self.setup.request(state, resume=bool(self.resumable))
                self.change(centre_xy_um=self.setup.area(state).centre_xy)
            else:
                return
            name = self.book.spelling(request.name) or request.name
            self._begin("Scanning", name, lambda scan, scope: scan.run(scope, request))

    def toggle_pause(self) -> None:
        if (scan := self.scan) and self.instrument:
            (scan.control.resume if scan.control.paused else scan.control.pause)()
            self.instrument.meter.restart()
            self.desk.changed.set()

    def stop(self) -> None:
        """Cancel any question, and end a scan after the tile in hand so that it can be resumed."""
        if scan := self.scan:
            scan.control.stop()
        self.desk.answer(False)

    def halt(self) -> None:
        """Stop motion and light at once."""
        scan = self.scan
        if self.instrument is not None:
            self.instrument.halt()
        if scan:
            scan.control.stop()

    def retake_at(self, xy_um: XY) -> None:
        view, scan = self.review.view, self.scan
        with self.desk.reporting():
            if view is None or self.rig_state is None:
                return
            name, site = view.face.name, view.site_at(xy_um)
            if site is None:
                raise InputError("No tile lies there. Click on the part to image again.")
            if scan is None:
                self._begin("Retaking", name, lambda scan, scope: scan.retake(scope, site))
            elif scan.name == name and view.live:
                scan.control.retake(site)
                self.desk.later(lambda: self.book.log(name, "retake", site=site))
                self.desk.tell(Notice(f"Tile {site} will be taken again next."))
            else:
                raise InputError("The rig is busy. Retake this tile when it has finished.")

    def go_to(self, xy_um: XY) -> None:
        """Drive the stage to a point of the face, at the height at which that was imaged."""
        view = self.review.view
        if not (self.instrument and self.ready and self.stage_field):
            return
        self.instrument.go_to(xy_um, lambda: view.height_um(xy_um) if view else None)
        if view and view.face.name != self._on_stage:
            text = f"This is the right place only if {view.face.name} still lies as it was scanned."
            self.desk.tell(Notice(text, "caution"))

    def calibrate(self, *, beads: bool = True) -> None:
        self._measure("Calibrating", lambda *rig: calibrating.calibrate_all(*rig, beads=beads))

    def check_daily(self) -> None:
        self._measure("Daily check", calibrating.check_today)

    def write_report(self) -> None:
        """An HTML page and a PDF, under a new name in the case's folder."""
        path = self.book.path

        def write(progress: Progress) -> None:
            case = open_case(path)
            page = next_report_path(case)
            write_report(case, page, progress, pdf=page.with_suffix(".pdf"))
            self.desk.tell(Notice(f"The report is {page}, with its PDF beside it.", document=page))

        self.desk.errand("Writing the report", write)

    def catch_up(self) -> None:
        """Call before drawing."""
        self.review.catch_up()
        instrument, state, setup = self.instrument, self.rig_state, self.setup
        if instrument and state and not self.occupied and self._forecast_for != (setup, state):
            self._forecast_for = key = setup, state

            def work_out() -> None:
                if key == self._forecast_for:
                    try:
                        self.forecast = Forecast(*instrument.forecast(setup.request(state)))
                    except MarginscopeError as refusal:
                        self.forecast = Forecast(refusal=str(refusal))

            self.desk.later(work_out)

    def begin_closing(self) -> None:
        """A scan ends after its tile and records its result; ``closed`` tells when all is safe."""
        self.desk.closing = True
        if self.instrument is not None:
            if scan := self.scan:
                scan.control.stop()
            else:
                self.instrument.halt()
            self.instrument.close()
        self.desk.changed.set()

    def close(self) -> None:
        self.begin_closing()
        self.desk.join()
        if self.instrument is not None:
            self.instrument.close()
            self.instrument.join()
        self.review.close()

    def _when_free(self, work: Callable[[], None]) -> None:
        with self.desk.reporting():
            if self.scan is not None:
                raise InputError("A scan is running. Stop it first; its tiles are kept.")
            self.desk.tell(None)
            work()

    def _load(self, rig: Rig) -> None:
        self.instrument = Instrument(rig, self.desk)
        self.desk.errand("Getting ready", lambda _: warm_up(load_model(rig.model)))

    def _turn_to(self, book: Casebook) -> None:
        if self.instrument and self.book.faces:
            self.instrument.trail = {}
        self.review.show_face(None, book)
        self._on_stage = None
        self.change(face="")
        self.choose_face(next(iter(book.faces), FACES[0]))
        if book.faces:
            self.desk.errand("Opening the case", book.read)

    def _adopt(self, request: FaceRequest) -> None:
        top, right = (request.orientation.get(edge, "") for edge in ("top", "right"))
        self.setup = Setup(
            request.name,
            top,
            right,
            request.size_mm,
            request.centre_stage_xy_um,
            request.edge_is_meant,
            request.exposure_ms is None,
        )

    def _begin(self, activity: str, name: str, work: Callable[[Scan, Microscope], None]) -> None:
        assert self.instrument is not None
        self.desk.tell(None)
        scan = Scan(name, self.book, self.instrument, self.desk, self.review.tile_painted)
        self._scan, self._on_stage, self.instrument.trail = scan, name, {}
        self.review.show_face(name)
        self.instrument.submit(activity, lambda scope: work(scan, scope), owner=scan)

    def _measure(self, activity: str, work: Callable[[Instrument, Microscope], Notice]) -> None:
        if (instrument := self.instrument) and self.ready:
            self.desk.tell(None)
            self._on_stage, instrument.trail = None, {}
            instrument.submit(activity, lambda scope: self.desk.tell(work(instrument, scope)))
