"""A rig's folder of records: where it is, and what it holds."""

import re
from contextlib import suppress
from pathlib import Path

from marginscope.calibration.figures import DailyCheck
from marginscope.errors import InputError
from marginscope.files.listing import safe_name
from marginscope.files.shipped import shipped
from marginscope.files.text import read_json, validated
from marginscope.hardware.rig import Rig


def records_folder(rig: Rig) -> Path:
    """Where a rig's records and daily checks go: beside its file, unless that is a shipped one."""
    if rig.records is not None:
        return rig.records
    source = rig.source
    if source is not None and source.parent != shipped("hardware_configs").resolve():
        return source.with_name(f"{source.stem}-calibration")
    from platformdirs import user_data_path

    return user_data_path("marginscope", appauthor=False) / "calibration" / safe_name(rig.name)


def numbered(folder: Path, *kinds: str) -> dict[int, Path]:
    """The files named like ``calibration-0001.json``, for these kinds, oldest first."""
    pattern = re.compile(rf"(?:{'|'.join(kinds)})-(\d+)\.json")
    matches = ((pattern.fullmatch(path.name), path) for path in folder.glob("*.json"))
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def next_path(folder: Path, kind: str, *sharing_numbers: str) -> Path:
    number = max(numbered(folder, kind, *sharing_numbers), default=0) + 1
    return folder / f"{kind}-{number:04}.json"


def kept(rig: Rig, *kinds: str) -> list[Path]:
    """The rig's own files of these kinds, oldest first. A rig made in code may have no folder."""
    if rig.source is None and rig.records is None:
        return []
    return list(numbered(records_folder(rig), *kinds).values())


def record_in_force(rig: Rig) -> Path | None:
    """The rig's last record that passed or, until it has one, the record that its file names."""
    return next(reversed(kept(rig, "calibration")), rig.calibration)


def load_daily(path: Path) -> DailyCheck:
    return validated(DailyCheck, read_json(path, limit_mb=1), path, "daily check")


def history(folder: Path) -> list[DailyCheck]:
    """Oldest first. A damaged day leaves a gap in the trends, and does not stop today's check."""
    days = []
    for path in numbered(folder, "daily").values():
        with suppress(InputError):
            days.append(load_daily(path))
    return days
