"""Open a case folder, for reading by anyone or for writing by one program."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from marginscope.cases.events import EventLog
from marginscope.cases.face import RECORD_NAME, Face
from marginscope.cases.lost import LostFace
from marginscope.cases.records import CaseRecord, FaceRecord, read_record, write_record
from marginscope.errors import InputError, StorageError
from marginscope.files.listing import next_numbered, numbered
from marginscope.files.writing import PARTIAL_SUFFIX

_MANIFEST = "case.json"
_LOCK = ".lock"
_CLUTTER = {_LOCK, _MANIFEST + PARTIAL_SUFFIX, ".DS_Store", "Thumbs.db", "desktop.ini"}


class Case:
    """A specimen's faces. The case ID stands in the manifest alone, never in names or the log."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        self.path = path
        self.record = read_record(CaseRecord, path / _MANIFEST)
        self._writable = writable
        self._events = EventLog(path / "events.jsonl")
        self.faces = [
            self._open_face(folder)
            for folder in numbered(path / "faces")
            # A kill can leave a folder that never got its record, and so has no tiles.
            if (folder / RECORD_NAME).exists() or (folder / "tiles").exists()
        ]

    @property
    def case_id(self) -> str:
        return self.record.case_id

    @property
    def simulated(self) -> bool:
        return any(face.record.simulated for face in self.faces)

    def find_face(self, name: str) -> Face | None:
        key = name.strip().casefold()
        return next((face for face in self.faces if face.name.strip().casefold() == key), None)

    def face(self, name: str) -> Face:
        if (face := self.find_face(name)) is None:
            names = ", ".join(face.name for face in self.faces) or "none"
            raise InputError(f"{self.path} has no face {name!r}. Its faces are: {names}.")
        return face

    def face_to_resume(self, name: str, resume: bool) -> Face | None:
        """The face of this name, if there is one; it may be continued only when that was asked."""
        face = self.find_face(name)
        if face is not None and not resume:
            raise InputError(
                f"{self.path} already has a face {face.name!r}, and nothing is overwritten. "
                "Add --resume to continue it, or give another --face or --out."
            )
        return face

    def add_face(self, record: FaceRecord) -> Face:
        if not record.name.strip():
            raise InputError("A face needs a name, such as superior.")
        self.face_to_resume(record.name, resume=False)
        if self.faces and record.simulated != self.simulated:
            raise InputError(
                f"Simulated and real faces cannot share the case {self.path}. Give another --out."
            )
        folder = next_numbered(self.path / "faces", digits=2)
        self.log("face_added", face=record.name, folder=folder.name, simulated=record.simulated)
        write_record(folder / RECORD_NAME, record)
        self.faces.append(Face(folder, record, self._events, writable=True))
        return self.faces[-1]

    def log(self, kind: str, **fields: Any) -> None:
        if not self._writable:
            raise StorageError(f"{self.path} is open for reading only. Use `writing_case`.")
        self._events.append(kind, **fields)

    def events(self) -> list[dict[str, Any]]:
        return self._events.read()

    def _open_face(self, folder: Path) -> Face:
        try:
            record = read_record(FaceRecord, folder / RECORD_NAME)
        except InputError as error:
            return LostFace(folder, self._events, error)
        return Face(folder, record, self._events, writable=self._writable)


def is_case(path: Path) -> bool:
    return (path / _MANIFEST).is_file()


def open_case(path: str | os.PathLike[str]) -> Case:
    """Open a case for reading. This writes nothing, and works while the case is being scanned."""
    path = Path(path)
    if not is_case(path):
        raise InputError(f"{path} is not a case: it has no {_MANIFEST}. Name the case's folder.")
    return Case(path)


@contextmanager
def writing_case(path: Path, case_id: str | None = None) -> Iterator[Case]:
    """Create or open a case as its only writer. The system frees the lock if the program dies."""
    taken = path.is_file() or (path.is_dir() and {p.name for p in path.iterdir()} - _CLUTTER)
    if taken and not is_case(path):
        raise InputError(f"{path} exists and is not a case. Give a new folder for --out.")
    lock = FileLock(path / _LOCK, thread_local=False)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout as error:
        raise StorageError(f"Another program is writing {path}. Wait, or close it.") from error
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}. Choose another.") from error
    try:
        if not is_case(path):
            write_record(path / _MANIFEST, CaseRecord(case_id=case_id or ""))
        case = Case(path, writable=True)
        if case_id and case_id != case.case_id:
            if case.case_id and case.faces:
                raise InputError(f"{path} has another case ID. Check the ID, or give a new --out.")
            case.record = case.record.model_copy(update={"case_id": case_id})
            write_record(path / _MANIFEST, case.record)
        yield case
    finally:
        lock.release()
