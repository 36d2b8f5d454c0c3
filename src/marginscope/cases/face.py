"""One face of a specimen: its record, its tiles and its results."""

import re
import shutil
from pathlib import Path
from typing import Any

from marginscope.cases.events import EventLog
from marginscope.cases.outcome import RESULT_NAME, Outcome, read_outcome, write_outcome
from marginscope.cases.records import FaceRecord, write_record
from marginscope.cases.tiles import RawTile, read_tile, write_tile
from marginscope.errors import StorageError
from marginscope.files.listing import next_numbered, numbered

RECORD_NAME = "face.json"
_TILE_NAME = re.compile(r"(\d+)-(\d+)\.h5")
_SPARE_BYTES = 100e6


class Face:
    def __init__(
        self, folder: Path, record: FaceRecord, events: EventLog, *, writable: bool
    ) -> None:
        self.folder, self.record = folder, record
        self.tile_folder = folder / "tiles"
        self.regions_path = folder / "regions.geojson"
        self.writable = writable
        self._events = events

    @property
    def name(self) -> str:
        return self.record.name

    def update(self, **changes: Any) -> None:
        self._require_lock()
        record = self.record.model_copy(update=changes)
        write_record(self.folder / RECORD_NAME, record)
        self.record = record

    def log(self, kind: str, *, sync: bool = True, **fields: Any) -> None:
        self._require_lock()
        self._events.append(kind, sync=sync, face=self.name, **fields)

    def events(self, kind: str | None = None) -> list[dict[str, Any]]:
        events = [event for event in self._events.read() if event.get("face") == self.name]
        # A face of this name may have been deleted before this one was begun.
        first = max((i for i, e in enumerate(events) if e["kind"] == "face_added"), default=0)
        return [event for event in events[first:] if kind in (None, event["kind"])]

    def require_room(self, tiles: int, bytes_a_pixel: int = 2) -> None:
        """Refuse to start what the disk cannot hold, with a tenth over for retakes."""
        rows, columns = self.record.tile_shape
        need = 1.1 * tiles * self.record.phases * rows * columns * bytes_a_pixel + _SPARE_BYTES
        free = shutil.disk_usage(self.folder).free
        if free < need:
            raise StorageError(
                f"This face needs {need / 1e9:.2f} GB, and the disk that holds {self.folder} has "
                f"{free / 1e9:.2f} GB free. Make room, or store the case on another disk."
            )

    def store(self, tile: RawTile) -> None:
        """Put the tile on the disk, then acknowledge it in the log."""
        self._require_lock()
        if (self.tile_folder / tile.take.file_name).exists():
            raise StorageError(f"The tile {tile.take.file_name} exists and is never replaced.")
        write_tile(self.tile_folder, tile)
        self.log("tile_stored", sync=False, file=tile.take.file_name)

    def tile_files(self) -> dict[str, tuple[int, int]]:
        """The size and modification time of each tile on the disk, to notice any change by."""
        paths = (path for path in self.tile_folder.glob("*.h5") if _TILE_NAME.fullmatch(path.name))
        return {path.name: ((info := path.stat()).st_size, info.st_mtime_ns) for path in paths}

    def takes(self) -> dict[int, dict[int, str]]:
        """File names by site and take, those that were acknowledged but have vanished included."""
        names = {*self.tile_files(), *(str(event["file"]) for event in self.events("tile_stored"))}
        takes: dict[int, dict[int, str]] = {}
        for match in filter(None, map(_TILE_NAME.fullmatch, sorted(names))):
            if int(match[1]) < len(self.record.sites):
                takes.setdefault(int(match[1]), {})[int(match[2])] = match[0]
        return takes

    def read_tile(self, file_name: str) -> RawTile:
        return read_tile(self.tile_folder / file_name)

    def result_folders(self) -> list[Path]:
        """Of every recorded result, oldest first."""
        return [path for path in numbered(self.folder / "results") if (path / RESULT_NAME).exists()]

    def recorded_outcome(self, index: int = -1) -> Outcome | None:
        """The result as it was recorded, by default the newest. None before there is one."""
        folders = self.result_folders()
        return read_outcome(folders[index]) if folders else None

    def keep(self, outcome: Outcome) -> Path:
        """Record a result beside the earlier ones, and give its folder."""
        self._require_lock()
        folder = next_numbered(self.folder / "results", digits=4)
        write_outcome(folder, outcome)
        self.log(
            "result", folder=folder.name, verdict=outcome.result.verdict, model=outcome.model.name
        )
        return folder

    def _require_lock(self) -> None:
        if not self.writable:
            raise StorageError(f"{self.folder} is open for reading only. Use `writing_case`.")
