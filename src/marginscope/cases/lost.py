"""A face whose record cannot be read. It stays in its case, unseen, and hides no other face."""

from pathlib import Path
from typing import NoReturn

from marginscope.cases.events import EventLog
from marginscope.cases.face import Face
from marginscope.cases.records import FaceRecord, Site
from marginscope.errors import MarginscopeError, StorageError
from marginscope.scoring.model import load_model


class LostFace(Face):
    """One missing tile stands for it, so that every view of the case shows it as incomplete."""

    def __init__(self, folder: Path, events: EventLog, cause: MarginscopeError) -> None:
        logged = events.read()
        added = [e for e in logged if (e["kind"], e.get("folder")) == ("face_added", folder.name)]
        name = added[-1]["face"] if added else f"face {folder.name}"
        results = [e for e in logged if (e["kind"], e.get("face")) == ("result", name)]
        doubts = [
            f"This face's record is damaged. {cause} Restore it from a copy; the tiles are kept.",
            *(f"The last verdict in the log is {event['verdict']}." for event in results[-1:]),
        ]
        record = FaceRecord(
            name=f"{name} (damaged)",
            simulated=any(event.get("simulated") for event in added),
            pixel_size_um=1.0,
            tile_shape=(300, 300),
            phases=1,
            sites=(Site(xy_um=(0, 0)),),
            model=load_model(None),
            doubts=tuple(doubts),
            edge_is_meant=True,
            finished=True,
        )
        super().__init__(folder, record, events, writable=False)

    def tile_files(self) -> dict[str, tuple[int, int]]:
        return {}

    def result_folders(self) -> list[Path]:
        return []

    def _require_lock(self) -> NoReturn:
        raise StorageError(self.record.doubts[0])
