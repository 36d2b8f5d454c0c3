"""The versioned JSON records of a case."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from marginscope import __version__
from marginscope.errors import InputError
from marginscope.files.text import read_json, validated
from marginscope.files.writing import write_durably
from marginscope.scoring.model import Model
from marginscope.sectioning.patterns import Pattern
from marginscope.sectioning.sensor import Sensor

FORMAT_VERSION = 1


def now() -> datetime:
    return datetime.now(UTC)


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Record(Frozen):
    format_version: int = FORMAT_VERSION
    software_version: str = __version__
    created: datetime = Field(default_factory=now)


class CaseRecord(Record):
    case_id: str = ""


class Site(Frozen):
    """A place that the face needs a tile for."""

    xy_um: tuple[float, float]
    """The top left corner in the face's axes."""
    name: str = ""
    """The source file, if any."""
    grid_rc: tuple[int, int] | None = None


class Survey(Frozen):
    """What was settled on the rig before the tiles were taken."""

    exposure_ms: float
    dark_counts: float
    glass_counts: float | None = None
    scale: float | None = None
    focus_xyz_um: tuple[tuple[float, float, float], ...] = ()


class FaceRecord(Record):
    """All that is needed, beside the tiles, to work out the face's result again."""

    name: str
    simulated: bool
    pixel_size_um: float
    tile_shape: tuple[int, int]
    phases: int
    sites: tuple[Site, ...]
    model: Model
    size_mm: tuple[float, float] | None = None
    """The area that a scan was asked for, which it may have extended."""
    doubts: tuple[str, ...] = ()
    """Sentences that rule out ``no-focus-found``, such as a failed check of the rig."""
    orientation: dict[str, str] = {}
    """What lies beyond the mosaic's ``top``, ``right``, ``bottom`` and ``left``."""
    stitched: bool = True
    edge_is_meant: bool = False
    extend: bool = False
    finished: bool = False
    stage_accuracy_um: float = 50.0
    demodulation: str = "corrected"
    sensor: Sensor = Sensor()
    pattern: Pattern | None = None
    flat_gains: list[list[float]] | None = None
    survey: Survey | None = None
    geometry: dict[str, Any] | None = None
    rig: dict[str, Any] | None = None
    configuration: str | None = None
    """The text of the Micro-Manager .cfg."""
    calibration: dict[str, Any] | None = None

    @property
    def geometry_in_doubt(self) -> bool:
        """On a real rig that was never measured, tiles may leave gaps and the map be mirrored."""
        return self.geometry is not None and not self.geometry["measured"] and not self.simulated


def read_record[R: Record](kind: type[R], path: Path) -> R:
    data = read_json(path, limit_mb=200)
    version = data.get("format_version") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}. Open it with a newer marginscope.")
    return validated(kind, data, path, "record of a case")


def write_record(path: Path, record: Record) -> None:
    write_durably(path, record.model_dump_json().encode())
