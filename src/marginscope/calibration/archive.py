"""Keep records and their reports. Nothing that was kept is ever overwritten."""

import tempfile
from pathlib import Path

from marginscope.calibration.procedure import Measurements
from marginscope.calibration.record import numbered, records_folder
from marginscope.errors import StorageError
from marginscope.files.writing import write_durably
from marginscope.hardware.rig import Rig


def writable_folder(rig: Rig) -> Path:
    """The rig's folder of records. Asked for first, so that no measurement is made in vain."""
    folder = records_folder(rig)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise StorageError(
            f"Cannot keep records in {folder}: {error.strerror}. Name another folder as "
            '`records = "..."` at the top of the rig file.'
        ) from error
    return folder


def next_path(folder: Path, kind: str, *sharing_numbers: str) -> Path:
    number = max(numbered(folder, kind, *sharing_numbers), default=0) + 1
    return folder / f"{kind}-{number:04}.json"


def keep(measured: Measurements, folder: Path) -> tuple[Path, Path]:
    """Write the record and its report. One that failed gets a name that is never put in force."""
    from marginscope.calibration.report import calibration_report

    kinds = ("calibration", "failed") if measured.record.passed else ("failed", "calibration")
    path = next_path(folder, *kinds)
    write_durably(path, measured.record.model_dump_json().encode() + b"\n")
    report = path.with_suffix(".html")
    calibration_report(measured).save(report)
    return path, report
