"""A model is one JSON file: how to scale, segment, score and judge a face, and how well it did."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from marginscope.errors import InputError
from marginscope.files.text import read_json, validated
from marginscope.scoring.features import FEATURES, RED_FEATURE

FORMAT_VERSION = 1
DEFAULT_MODEL = "published"
_SHIPPED = Path(__file__).parent / "models"


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Segmentation(_Part):
    """``mser`` is the paper's union of regions; ``nuclei`` also parts touching nuclei."""

    method: Literal["mser", "nuclei"] = "mser"
    delta: Annotated[int, Field(ge=1, le=127)] = 10
    min_diameter_um: Annotated[float, Field(gt=0, le=100)] = 4.5
    max_diameter_um: Annotated[float, Field(gt=0, le=100)] = 22.5
    max_variation: Annotated[float, Field(ge=0)] = 2.5
    min_diversity: Annotated[float, Field(ge=0, le=1)] = 0.5
    smoothing_um: Annotated[float, Field(ge=0, le=10)] = 1.0

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_diameter_um >= self.max_diameter_um:
            raise ValueError("min_diameter_um must be below max_diameter_um")
        return self

    def area_limits_px(self, pixel_size_um: float) -> tuple[int, int]:
        """4.5 and 22.5 µm across are 7 and 176 px at 1.5 µm."""
        least, most = (
            max(1, int(math.pi * (diameter_um / pixel_size_um / 2) ** 2))
            for diameter_um in (self.min_diameter_um, self.max_diameter_um)
        )
        return least, most


class Scaling(_Part):
    """Grey level 255 is ``headroom`` times the ``quantile`` of how far nuclei rise."""

    quantile: Annotated[float, Field(gt=0, lt=1)] = 0.9
    headroom: Annotated[float, Field(gt=0, le=100)] = 2.2
    most_noise_grey: Annotated[float, Field(gt=0)] = 25.0


class FocusRule(_Part):
    """Touching positive bins are a focus once they cover a disc ``least_diameter_um`` across."""

    least_diameter_um: Annotated[float, Field(gt=0, le=5000)] = 200.0
    tested_on: str = "This rule has not been tested."

    @property
    def least_area_mm2(self) -> float:
        return math.pi * (self.least_diameter_um / 2000) ** 2


class Validation(_Part):
    """How the model did by bin, and on what."""

    data: str = "This model has not been validated."
    auc: float | None = None
    auc_interval: tuple[float, float] | None = None
    sensitivity: float | None = None
    specificity: float | None = None


class Model(_Part):
    """A logistic model of bin ``features``, with all that is needed to reproduce them."""

    format_version: Literal[1] = 1
    name: str
    features: Annotated[tuple[str, ...], Field(min_length=1)]
    intercept: float
    coefficients: tuple[float, ...]
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5
    pixel_size_um: Annotated[float, Field(ge=0.1, le=10)] = 1.5
    bin_um: Annotated[float, Field(ge=25, le=1000)] = 75.0
    segmentation: Segmentation = Segmentation()
    scaling: Scaling = Scaling()
    focus_rule: FocusRule = FocusRule()
    validation: Validation = Validation()
    simulated: bool = False
    trained_on: tuple[Annotated[str, Field(pattern="^[0-9a-f]{32}$")], ...] = ()
    """Fingerprints of the training images' pixels."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if unknown := [name for name in self.features if name not in FEATURES]:
            raise ValueError(f"unknown feature {unknown[0]!r}; choose from {', '.join(FEATURES)}")
        if len(self.coefficients) != len(self.features):
            raise ValueError("there must be one coefficient for each feature")
        return self

    @property
    def needs_red(self) -> bool:
        return RED_FEATURE in self.features

    def check_usable(self, simulated_data: bool) -> None:
        if self.simulated and not simulated_data:
            raise InputError(
                f"The model {self.name!r} was fitted on simulated tissue, so it cannot score real "
                "data. Use the published model, or train one on real sections."
            )


def shipped_models() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.json"))


def load_model(name_or_path: str | Path | None = None) -> Model:
    """A model file, or one of ``shipped_models``; by default the paper's three-variable one."""
    name = DEFAULT_MODEL if name_or_path is None else str(name_or_path)
    path = _SHIPPED / f"{name}.json" if name in shipped_models() else Path(name)
    if not path.is_file():
        raise InputError(
            f"There is no model {name!r}. Give a model's JSON file, or one of: "
            f"{', '.join(shipped_models())}."
        )
    data: Any = read_json(path)
    if not isinstance(data, dict) or "coefficients" not in data or "features" not in data:
        raise InputError(f"{path} is not a margin model. Make one with `marginscope model train`.")
    if data.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(
            f"{path} has model format {data['format_version']!r}, and this version reads format "
            f"{FORMAT_VERSION}. Update marginscope, or train the model again."
        )
    return validated(Model, data, path, "margin model")
