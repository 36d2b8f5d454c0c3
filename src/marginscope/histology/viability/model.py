"""A trained viability model, and its JSON file."""

import base64
import zlib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from marginscope.errors import InputError
from marginscope.files.text import read_json, validated
from marginscope.files.writing import write_durably
from marginscope.histology.viability import logistic
from marginscope.histology.viability.familiarity import Familiar
from marginscope.histology.viability.svm import chi_squared_map
from marginscope.histology.viability.texture import FEATURES, VAR_BINS
from marginscope.histology.viability.windows import Describer, Method, feature_kinds
from marginscope.images.slides import Slide, View

CLASSES = ("viable", "necrotic", "non_tumour")
VIABLE, NECROTIC, HOST = range(3)
MOST_REFERENCES = 600
"""Training windows of each class that a model keeps for the nearest-neighbour baseline."""

_Positive = Annotated[float, Field(gt=0)]


class ViabilityModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: Literal["marginscope-viability"] = "marginscope-viability"
    version: Literal[1] = 1
    method: Method
    pixel_size_um: Annotated[float, Field(ge=0.1, le=100)]
    least_sharpness: Annotated[float, Field(ge=0)]
    """Windows below this are blurred, and not assessed."""
    needs_colour: bool
    training: dict[str, int | float]
    training_digests: tuple[str, ...]
    """Fingerprints of the training files, so that an evaluation can tell if it reuses any."""
    var_edges: tuple[tuple[float, ...], tuple[float, ...]]
    centre: tuple[float, ...] = ()
    spread: tuple[_Positive, ...] = ()
    weights: tuple[tuple[float, ...], tuple[float, ...], tuple[float, ...]]
    familiar: Familiar | None = None
    references: str
    """As many histograms of each class in turn: 16-bit, deflated, in base 64."""

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        paper = self.method == "paper"
        count = 3 * FEATURES if paper else len(feature_kinds())
        if (
            {len(row) for row in self.weights} != {count + 1}
            or {len(self.centre), len(self.spread)} != {0 if paper else count}
            or {len(edges) for edges in self.var_edges} != {VAR_BINS - 1}
        ):
            raise ValueError("its lists are not of the right lengths; train it again")
        return self

    @property
    def describer(self) -> Describer:
        return Describer(self.method, self.pixel_size_um, self.var_edges)

    def view_of(self, slide: Slide) -> View:
        return view_at(slide, self.pixel_size_um)

    def scores(self, features: np.ndarray) -> np.ndarray:
        """A score for each class: the SVMs' decision values, or else probabilities."""
        weights = np.array(self.weights)
        if self.method == "paper":
            return chi_squared_map(features) @ weights[:, :-1].T + weights[:, -1]
        x = logistic.design(features, np.array(self.centre), np.array(self.spread))
        return logistic.probabilities(x, weights)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """The class for each triple of scores: tumour or host first, then viable or necrotic."""
        viable, necrotic, host = np.moveaxis(scores, -1, 0)
        tumour = np.maximum(viable, necrotic) if self.method == "paper" else viable + necrotic
        return np.where(host > tumour, np.uint8(HOST), (necrotic > viable).astype(np.uint8))

    def nearest_classes(self, features: np.ndarray) -> np.ndarray:
        """The baseline: the class of the training window with the nearest grey histograms."""
        known = self._mapped_references
        nearness = chi_squared_map(features[:, :FEATURES]) @ known.T - (known**2).sum(axis=1) / 2
        return nearness.argmax(axis=1) // (len(known) // len(CLASSES))

    @cached_property
    def _mapped_references(self) -> np.ndarray:
        try:
            most_bytes = 2 * len(CLASSES) * MOST_REFERENCES * FEATURES
            data = zlib.decompressobj().decompress(base64.b64decode(self.references), most_bytes)
            counts = np.frombuffer(data, "<u2").reshape(len(CLASSES), -1, FEATURES)
        except (ValueError, zlib.error) as error:
            raise InputError(
                "The model's reference windows are damaged. Train it again."
            ) from error
        return chi_squared_map(np.concatenate(counts) / np.float32(2**14))

    def save(self, path: Path) -> None:
        write_durably(path, self.model_dump_json().encode())


def packed_references(histograms: np.ndarray) -> str:
    counts = np.rint(histograms * 2**14).astype("<u2")
    return base64.b64encode(zlib.compress(counts.tobytes())).decode()


def load_viability_model(path: Path) -> ViabilityModel:
    data = read_json(path)
    if not isinstance(data, dict) or data.get("format") != "marginscope-viability":
        raise InputError(
            f"{path} is not a viability model. Make one with: marginscope viability train"
        )
    return validated(ViabilityModel, data, path, "viability model")


def view_at(slide: Slide, pixel_size_um: float) -> View:
    """The slide at a model's scale, unless it is too coarse or too small to show texture there."""
    view = slide.at(pixel_size_um)
    if view.downsample < 1 / 2.5:
        raise InputError(
            f"{slide.path} has {slide.pixel_size_um:.3g} µm pixels, too coarse for a model that "
            f"works at {pixel_size_um:.3g} µm. Check the pixel size, or train on images like this."
        )
    if min(view.shape) < 32:
        raise InputError(
            f"{slide.path} is only {min(view.shape) * pixel_size_um:.3g} µm across; texture needs "
            f"{32 * pixel_size_um:.3g} µm. Check the pixel size, or give a larger image."
        )
    return view
