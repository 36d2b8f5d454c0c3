"""The case that the console has open."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from marginscope.cases.case import Case, is_case, open_case, writing_case
from marginscope.cases.decisions import Decision, decision_on, decisions, record_decision
from marginscope.console.desk import Desk
from marginscope.console.face_view import FaceView, Finding
from marginscope.progress import Progress
from marginscope.scan.replay import current_outcome


def new_case_path(folder: Path) -> Path:
    """Named by the time, since a case ID stays out of file names."""
    path = folder / time.strftime("case-%Y%m%d-%H%M%S")
    while path.exists():
        path = path.with_name(path.name + "+")
    return path


class Casebook:
    """It holds the case's lock only while it writes, so other programs may use the case between."""

    def __init__(self, path: Path, desk: Desk, case_id: str | None = None) -> None:
        self.path = path.absolute()
        self.faces: dict[str, FaceView | None] = {}
        """By name; None for a face that has nothing to show yet."""
        self._desk = desk
        self._decisions: dict[str, list[Decision]] = {}
        self._lock, self._held, self._writers = threading.Lock(), ExitStack(), 0
        self._stored = open_case(path) if is_case(path) else None
        self.case_id = case_id or self.stored_id
        if self._stored:
            self.faces = dict.fromkeys(face.name for face in self._stored.faces)

    @property
    def stored_id(self) -> str:
        """Once a face is filed under an ID, that ID cannot change."""
        return self._stored.case_id if self._stored and self._stored.faces else ""

    @property
    def simulated(self) -> bool | None:
        """None until it has a face."""
        return self._stored.simulated if self._stored and self._stored.faces else None

    def spelling(self, name: str) -> str | None:
        """The name under which the case holds this face, whatever the letter case."""
        key = name.strip().casefold()
        return next((held for held in self.faces if held.strip().casefold() == key), None)

    def read(self, progress: Progress) -> None:
        """One face that cannot be read does not hide the others."""
        for face in list(self._stored.faces) if self._stored else ():
            with self._desk.reporting():
                self._decisions[face.name] = decisions(face)
                view = FaceView.recorded(face, current_outcome(face, progress))
                # A scan that resumed this face meanwhile knows better.
                if self.faces.get(face.name) is None:
                    self.publish(face.name, view)

    def publish(self, name: str, view: FaceView | None) -> None:
        if view is not None:
            _ = view.appraisal  # Worked out on the caller's thread, and not on the window's.
        with self._lock:
            self.faces = self.faces | {name: view}
        self._desk.changed.set()

    def withdraw(self, name: str) -> None:
        with self._lock:
            self.faces = {held: view for held, view in self.faces.items() if held != name}

    @contextmanager
    def writing(self) -> Iterator[Case]:
        """A scan and a decision made in the middle of it share one lock."""
        with self._lock:
            if not self._writers:
                self._stored = self._held.enter_context(writing_case(self.path, self.case_id))
            self._writers += 1
        assert self._stored is not None
        try:
            yield self._stored
        finally:
            with self._lock:
                self._writers -= 1
                if not self._writers:
                    self._held.close()

    def log(self, name: str, kind: str, **fields: object) -> None:
        with self.writing() as case:
            case.log(kind, face=name, **fields)

    def decide(self, name: str, finding: Finding, accepted: bool, comment: str) -> None:
        with self.writing() as case:
            face = case.face(name)
            record_decision(face, finding.focus, finding.origin_xy_um, accepted, comment)
            self._decisions[name] = decisions(face)

    def decision(self, name: str, finding: Finding) -> Decision | None:
        return decision_on(finding.focus, finding.origin_xy_um, self._decisions.get(name, []))
