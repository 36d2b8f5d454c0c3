"""The append-only log of a case: one JSON object a line."""

import json
import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from marginscope.cases.records import now
from marginscope.errors import StorageError


class EventLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()

    def append(self, kind: str, *, sync: bool = True, **fields: Any) -> None:
        line = json.dumps({"time": now().isoformat(), "kind": kind, **fields})
        try:
            with self._lock, self._path.open("a+b") as file:
                # A kill may have cut the last line short; this one must not be joined to it.
                file.seek(max(file.tell() - 1, 0))
                start = "" if file.read(1) in (b"", b"\n") else "\n"
                file.seek(0, os.SEEK_END)
                file.write(f"{start}{line}\n".encode())
                file.flush()
                if sync:
                    os.fsync(file.fileno())
        except OSError as error:
            raise StorageError(
                f"Cannot write {self._path}: {error.strerror}. Check the free space on that disk."
            ) from error

    def read(self) -> list[dict[str, Any]]:
        events = []
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError):
                events.append(json.loads(line))
        return [event for event in events if isinstance(event, dict) and "kind" in event]
