"""Keep records and their reports. Nothing that was kept is ever overwritten."""

from pathlib import Path

from marginscope.calibration.folder import next_path, records_folder
from marginscope.calibration.procedure import Measurements
from marginscope.errors import StorageError
from marginscope.files.writing import write_durably
from marginscope.hardware.rig import Rig


def writable_folder(rig: Rig) -> Path:
    """The rig's folder of records. Asked for first, so that no measurement is made in vain."""
    folder = records_folder(rig)
    probe = folder / ".writable"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # On Windows, tempfile would try name after name in a folder that refuses them all.
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise StorageError(
            f"Cannot keep records in {folder}: {error.strerror}. Name another folder as "
            '`records = "..."` at the top of the rig file.'
        ) from error
    return folder


def keep(measured: Measurements, folder: Path) -> tuple[Path, Path]:
    """Write the record and its report. One that failed gets a name that is never put in force."""
    from marginscope.calibration.report import calibration_report

    kinds = ("calibration", "failed") if measured.record.passed else ("failed", "calibration")
    path = next_path(folder, *kinds)
    write_durably(path, measured.record.model_dump_json().encode() + b"\n")
    report = path.with_suffix(".html")
    calibration_report(measured).save(report)
    return path, report
