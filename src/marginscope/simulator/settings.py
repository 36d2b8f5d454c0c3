"""The Scene device's properties. ``width_mm`` is the property ``WidthMm``, and so on."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError

from marginscope.errors import InputError
from marginscope.simulator.anatomy import Patch
from marginscope.simulator.base import Specimen
from marginscope.simulator.imperfections import NotNegative, Positive
from marginscope.simulator.specimen import SIZE_LIMITS_MM, check_kind, make_specimen


def parse_foci(text: str) -> list[Patch | float]:
    """Diameters in µm, each with or without a place: ``300; 500@-200:1000``."""
    foci: list[Patch | float] = []
    for item in filter(str.strip, text.split(";")):
        diameter, at, place = item.partition("@")
        size_um = _number(diameter)
        foci.append(Patch(*parse_xy(place), size_um) if at else size_um)
    return foci


def parse_xy(text: str) -> tuple[float, float]:
    """``x:y``, because a .cfg cannot hold a comma."""
    x, colon, y = text.partition(":")
    if not colon:
        raise InputError(f"Write a place as x:y in µm, such as 500:-200, not '{text}'.")
    return _number(x), _number(y)


def _number(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    raise InputError(f"'{text.strip()}' is not a length in µm. Write a number such as 250.5.")


def _checked_by(check: Any) -> AfterValidator:
    return AfterValidator(lambda text: (check(text), text)[1])


Count = Annotated[int, Field(ge=0, le=10_000)]
Seed = Annotated[int, Field(ge=0)]
Side = Annotated[float, Field(ge=SIZE_LIMITS_MM[0], le=SIZE_LIMITS_MM[1])]
Pixels = Annotated[int, Field(ge=32, le=8192)]


@dataclass(frozen=True)
class SpecimenSettings:
    specimen: Annotated[str, _checked_by(check_kind)] = "positive"
    seed: Seed = 0
    width_mm: Side = 3.0
    height_mm: Side = 5.0
    relief_um: NotNegative = 0.0
    foci: Annotated[str, _checked_by(parse_foci)] = ""
    mimics: Count = 0
    fragments: Annotated[int, Field(ge=0, le=4)] = 0
    bubbles: Count = 0
    stain: NotNegative = 1.0
    edge: bool = True
    image_pixel_size_um: NotNegative = 0.0

    def make(self) -> Specimen:
        return make_specimen(
            self.specimen,
            self.seed,
            (self.width_mm, self.height_mm),
            foci=parse_foci(self.foci),
            mimics=self.mimics,
            fragments=self.fragments,
            bubbles=self.bubbles,
            stain=self.stain,
            relief_um=self.relief_um,
            edge=self.edge,
            image_pixel_size_um=self.image_pixel_size_um,
        )


@dataclass(frozen=True)
class BenchSettings:
    rig_seed: Seed = 0
    sensor_width: Pixels = 1376
    sensor_height: Pixels = 1040
    noise: bool = True
    lamp: NotNegative = 1.0
    shift_x_um: float = 0.0
    shift_y_um: float = 0.0
    shift_z_um: float = 0.0
    operator_error_um: NotNegative = 12.0
    triggered: bool = True
    slm_shows_on_upload: bool = False
    slm_binary: bool = False
    time_scale: NotNegative = 1.0
    stage_speed_mm_s: Positive = 50.0
    stage_settle_ms: NotNegative = 12.0
    readout_ms: NotNegative = 5.0
    tile_ms: NotNegative = 0.0
    replay: bool = False
    replay_pitch_x_um: NotNegative = 0.0
    replay_pitch_y_um: NotNegative = 0.0


def property_name(field: str) -> str:
    return field.title().replace("_", "")


def convert(group: type, field: str, value: Any) -> Any:
    """A field's value from what a property was set to, which may be text."""
    try:
        return _adapter(group, field).validate_python(
            str(value) if isinstance(value, Path) else value
        )
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ").rstrip(".")
        raise InputError(
            f"Scene property {property_name(field)} cannot be '{value}': {reason}."
        ) from None


@cache
def _adapter(group: type, field: str) -> TypeAdapter:
    hint = get_type_hints(group, include_extras=True)[field]
    return TypeAdapter(hint, config=ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True))
