"""What a results folder holds, so that a rerun skips what is done and overwrites nothing."""

import hashlib
import itertools
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from marginscope.errors import InputError
from marginscope.files.listing import natural_order, safe_name
from marginscope.files.tables import write_records
from marginscope.files.text import read_json, validated
from marginscope.files.writing import refuse_existing, write_durably

Row = dict[str, Any]
_HOME = ".batch"


class _Entry(BaseModel):
    """An input and the folder that it owns. Without a row, its run failed or was cut short."""

    source: str
    stamp: str
    settings: dict[str, Any]
    folder: str
    row: Row | None = None


class Ledger:
    """The entries of one results folder. Only the process that holds its lock writes them."""

    def __init__(self, out: Path, settings: Mapping[str, Any]) -> None:
        self._out = out
        self._settings = json.loads(json.dumps(dict(settings), default=_setting))
        self._entries: dict[tuple[str, str], _Entry] = {}
        self._current: dict[Path, _Entry] = {}
        for path in natural_order((out / _HOME).glob("*.json")):
            entry = validated(_Entry, read_json(path), path, "record of a result")
            self._entries[entry.source, entry.stamp] = entry
            self._check_settings(entry)
        names = [path.name for path in out.iterdir()]
        names += [entry.folder for entry in self._entries.values()]
        self._taken = {name.casefold() for name in names}

    def _check_settings(self, entry: _Entry) -> None:
        keys = sorted(entry.settings | self._settings)
        changed = [key for key in keys if entry.settings.get(key) != self._settings.get(key)]
        if changed and entry.row is not None:
            raise InputError(
                f"{self._out} already holds results made with other settings "
                f"({', '.join(changed)}), and is never overwritten. Choose another --out."
            )

    def claim(self, source: Path) -> tuple[Path, Row | None]:
        """The input's folder, and its row if it is done. A changed input gets a new folder."""
        stamp = _stamp(source, ignored=self._out)
        entry = self._entries.get((str(source), stamp))
        if entry is None:
            folder = self._free_name(source)
            entry = _Entry(source=str(source), stamp=stamp, settings={}, folder=folder)
            self._entries[entry.source, stamp] = entry
        self._current[source] = entry
        if entry.row is not None and not (self._out / entry.folder).is_dir():
            entry.row = None
        if entry.row is None:
            entry.settings = self._settings
            self._save(entry)
        return self._out / entry.folder, entry.row

    def finish(self, source: Path, row: Row) -> None:
        self._current[source].row = row
        self._save(self._current[source])

    def discard_unfinished(self) -> None:
        """Remove what this run's failed attempts left, so that no half result is mistaken."""
        for entry in self._current.values():
            if entry.row is None:
                shutil.rmtree(self._out / entry.folder, ignore_errors=True)
                if not (self._out / entry.folder).exists():
                    self._record_path(entry).unlink(missing_ok=True)

    def write_results(self, rows: Mapping[Path, Row]) -> None:
        """Gather ``rows`` and those of earlier runs in one table."""
        earlier = {Path(entry.source): entry.row for entry in self._entries.values() if entry.row}
        merged = earlier | dict(rows)
        # People add a column of groups to the table; a table that they changed is theirs.
        written = self._out / _HOME / "results.sha256"
        ours = written.read_text() if written.exists() else ""
        tables = (self._out / f"{name}.csv" for name in _numbered("results"))
        table = next(path for path in tables if not path.exists() or _digest(path) == ours)
        write_records(table, [flattened(merged[source]) for source in natural_order(merged)])
        write_durably(written, _digest(table).encode())

    def _free_name(self, source: Path) -> str:
        names = _numbered(safe_name(stem(source)))
        name = next(name for name in names if name.casefold() not in self._taken)
        self._taken.add(name.casefold())
        return name

    def _record_path(self, entry: _Entry) -> Path:
        return self._out / _HOME / f"{entry.folder}.json"

    def _save(self, entry: _Entry) -> None:
        write_durably(self._record_path(entry), json.dumps(entry.model_dump()).encode())


@contextmanager
def open_ledger(out: Path, settings: Mapping[str, Any]) -> Iterator[Ledger]:
    """Lock ``out``, which must be new, empty or an earlier run's."""
    home = out / _HOME
    if not home.is_dir():
        refuse_existing(out)
    home.mkdir(parents=True, exist_ok=True)
    lock = FileLock(home / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another run is writing to {out}. Wait for it to end.") from error
    try:
        ledger = Ledger(out, settings)
        try:
            yield ledger
        finally:
            ledger.discard_unfinished()
    finally:
        lock.release()
        # A run that was refused leaves no folder behind.
        with suppress(OSError):
            if all(path.name == "lock" for path in home.iterdir()):
                (home / "lock").unlink(missing_ok=True)
                home.rmdir()
                out.rmdir()


def stem(path: Path) -> str:
    """A name without its suffix, be that ``.svs``, ``.ome.tif`` or ``.nii.gz``."""
    if path.is_dir():
        return path.name
    return re.sub(r"(\.ome|\.nii|\.seg)?\.\w+$", "", path.name, flags=re.IGNORECASE)


def flattened(row: Mapping[str, Any], prefix: str = "") -> Row:
    """A row's single values; those of a nested mapping become ``outer_inner``."""
    flat: Row = {}
    for key, value in row.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}_")
        elif not isinstance(value, list):
            flat[prefix + key] = value
    return flat


def _numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamp(source: Path, ignored: Path | None = None) -> str:
    """Changes when the file, or any in the folder, does. Slides are too large to read for it."""
    files = sorted(source.rglob("*")) if source.is_dir() else [source]
    facts = [
        (path.name, path.stat().st_size, path.stat().st_mtime_ns)
        for path in files
        if path.is_file() and ignored not in path.parents
    ]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def _setting(value: object) -> str:
    """A model or a file of regions is the same setting only while its content is the same."""
    if isinstance(value, Path) and value.exists():
        return _digest(value) if value.is_file() else _stamp(value)
    return str(value)
