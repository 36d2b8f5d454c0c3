"""The rig file: what marginscope must know about a microscope beyond its Micro-Manager .cfg."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr

from marginscope.errors import InputError
from marginscope.files.shipped import shipped
from marginscope.files.text import read_text, validated

UNFILLED = "FILL IN"
"""How drafts and templates mark a value that only the user knows."""

_SHIPPED = "shipped:"
_NEEDLESS = (
    ("manual", "devices", "xy"),
    ("manual_focus", "devices", "z"),
    ("manual_focus", "limits", "z_um"),
)


def _ordered(travel: tuple[float, float]) -> tuple[float, float]:
    if travel[0] == travel[1]:
        raise ValueError("give the two ends of the travel, such as [-15000, 15000]")
    return min(travel), max(travel)


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


Number = Annotated[float, BeforeValidator(_not_a_flag)]
Travel = Annotated[tuple[Number, Number], AfterValidator(_ordered)]
Setting = str | int | float


class _Table(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )


class Devices(_Table):
    """Labels in the .cfg. One left out is the .cfg's own choice, or its only device of the kind."""

    camera: str | None = None
    slm: str | None = None
    xy: str | None = None
    z: str | None = None
    shutter: str | None = None
    objective: str | None = None
    slm_screen: str | None = None


class Limits(_Table):
    x_um: Travel
    y_um: Travel
    z_um: Travel | None = None


class StageSettings(_Table):
    manual: bool = False
    manual_focus: bool = False
    speed_um_per_s: Number = Field(5000, gt=0)
    z_speed_um_per_s: Number = Field(500, gt=0)
    accuracy_um: Number | None = Field(None, gt=0)
    tolerance_um: Number = Field(10, gt=0)
    z_tolerance_um: Number = Field(2, gt=0)
    settle_ms: Number = Field(0, ge=0, le=60_000)
    reverse_x: bool = False
    reverse_y: bool = False


class CameraSettings(_Table):
    saturation_counts: int | None = Field(None, ge=15, le=65535)
    readout_ms: Number = Field(0, ge=0, le=60_000)
    discard_frames: int = Field(0, ge=0, le=10)


class PatternSettings(_Table):
    period_px: Number = Field(ge=2, le=4096)
    angle_deg: Number = 0
    binary: bool = False
    triggered: bool = True
    slm_exposure_ms: Number | None = Field(None, gt=0)


class SecondChannel(_Table):
    """``device`` is a state device or a configuration group; ``main`` and ``second`` its states."""

    device: str
    main: str
    second: str
    exposure_ms: Number | None = Field(None, gt=0, le=60_000)


class Rig(_Table):
    """docs/rigs.md explains each key."""

    name: str
    config: Path
    pixel_size_um: Number = Field(gt=0, le=1000)
    exposure_ms: Number = Field(gt=0, le=60_000)
    limits: Limits
    pattern: PatternSettings
    objective: str = ""
    phases: int = Field(3, ge=3, le=15)
    overlap: Number = Field(0.1, ge=0.02, le=0.5)
    settle_ms: Number = Field(100, ge=0, le=60_000)
    section_thickness_um: Number = Field(128, gt=0)
    timeout_s: Number = Field(5, gt=0, le=3600)
    demodulation: Literal["corrected", "plain"] = "corrected"
    model: str | None = None
    calibration: Path | None = None
    records: Path | None = None
    mm_path: Path | None = None
    devices: Devices = Devices()
    stage: StageSettings = StageSettings()
    camera: CameraSettings = CameraSettings()
    second_channel: SecondChannel | None = None
    properties: dict[str, dict[str, Setting]] = {}

    _source: Path | None = PrivateAttr(None)

    @property
    def source(self) -> Path | None:
        """The file that this was read from; calibration records are kept beside it."""
        return self._source

    def with_properties(self, device: str, **settings: Setting | Path) -> Rig:
        """The same rig, with these Micro-Manager properties set on ``device`` at loading."""
        given = {key: str(v) if isinstance(v, Path) else v for key, v in settings.items()}
        merged = {**self.properties, device: {**self.properties.get(device, {}), **given}}
        return self.model_copy(update={"properties": merged})


def load_rig(path: Path | str) -> Rig:
    """Read a rig file, or ``shipped:NAME``. Paths in it count from its own folder."""
    path = _located(str(path), Path()) if str(path).startswith(_SHIPPED) else Path(path)
    data = _parse(path)
    _drop_needless_marks(data)
    problems = list(_unknown_keys(Rig, data))
    if unfilled := unfilled_keys(data):
        problems.append(f'Replace "{UNFILLED}" in {", ".join(unfilled)}.')
    if problems:
        raise InputError(f"{path} is not ready. {' '.join(problems)}")
    rig = validated(Rig, {"name": path.stem, **data}, path, "rig file")
    folder = path.resolve().parent
    paths: dict[str, Any] = {"config": _located(str(data["config"]), folder)}
    for key in ("calibration", "records", "mm_path"):
        paths[key] = _located(str(data[key]), folder) if data.get(key) else None
    if rig.model and rig.model.lower().endswith(".json"):
        paths["model"] = str(_located(rig.model, folder))
    rig = rig.model_copy(update=paths)
    rig._source = path.resolve()
    return rig


def _drop_needless_marks(data: dict[str, Any]) -> None:
    """An axis that is moved by hand has no device to name, and a hand needs no Z limits."""
    for switch, table, key in _NEEDLESS:
        with suppress(KeyError, TypeError):
            if data["stage"][switch] is True and data[table][key] == UNFILLED:
                del data[table][key]


def unfilled_keys(table: Mapping[str, Any], prefix: str = "") -> list[str]:
    keys = []
    for key, value in table.items():
        if isinstance(value, dict):
            keys += unfilled_keys(value, f"{prefix}{key}.")
        elif UNFILLED in str(value):
            keys.append(prefix + key)
    return keys


def named_path(rig_file: Path, key: str) -> Path | None:
    """The file or folder that a rig file names, even if the rest of it is unusable."""
    try:
        text = str(_parse(rig_file).get(key, UNFILLED))
    except InputError:
        return None
    return None if UNFILLED in text or not text else _located(text, rig_file.resolve().parent)


def simulated_rig(**scene_properties: Setting | Path) -> Rig:
    """The shipped simulated rig, imperfect and calibrated, with these properties on its Scene.

    Another ``RigSeed`` is another microscope, so it comes without the reference calibration.
    """
    reference = load_rig(shipped("hardware_configs") / "simulated.toml")
    rig = reference.with_properties("Scene", **scene_properties)
    rig._source = None
    if str(rig.properties["Scene"]["RigSeed"]) != str(reference.properties["Scene"]["RigSeed"]):
        return rig.model_copy(update={"calibration": None})
    return rig


def _parse(path: Path) -> dict[str, Any]:
    # No-break spaces come with lines pasted from a web page, and look like any other.
    text = read_text(path, limit_mb=1).replace("\N{NO-BREAK SPACE}", " ")
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        if path.suffix.lower() == ".cfg":
            raise InputError(
                f"{path} is a Micro-Manager configuration, not a rig file. Draft one from it "
                f'with: marginscope rig init "{path}" --out RIG.toml'
            ) from error
        raise InputError(
            f"{path} is not valid TOML: {error}. Write decimals with a point and without a unit, "
            "text in straight quotes, and Windows paths in 'single quotes'."
        ) from error


def _located(text: str, folder: Path) -> Path:
    if text.startswith(_SHIPPED):
        name = text.removeprefix(_SHIPPED)
        return shipped("calibration" if name.endswith(".json") else "hardware_configs") / name
    return folder / Path(text.replace("\\", "/")).expanduser()


def _tables(model: type[BaseModel]) -> dict[str, type[BaseModel]]:
    return {
        name: kind
        for name, field in model.model_fields.items()
        for kind in (field.annotation, *get_args(field.annotation))
        if isinstance(kind, type) and issubclass(kind, BaseModel)
    }


def _unknown_keys(
    model: type[BaseModel], data: Mapping[str, Any], prefix: str = ""
) -> Iterator[str]:
    for key, value in data.items():
        if key not in model.model_fields:
            yield f"Unknown key {prefix}{key}: {_suggestion(model, key)}"
        elif key in _tables(model) and isinstance(value, dict):
            yield from _unknown_keys(_tables(model)[key], value, f"{prefix}{key}.")


def _suggestion(model: type[BaseModel], key: str) -> str:
    # A key typed at the end of a file falls into whichever table comes last.
    if key in Rig.model_fields:
        return "move it above the first [table]."
    for name, table in _tables(Rig).items():
        if key in table.model_fields:
            return f"move it under [{name}]."
    close = get_close_matches(key.lower(), list(model.model_fields), n=1)
    return f"is it {close[0]}?" if close else f"use one of {', '.join(model.model_fields)}."
