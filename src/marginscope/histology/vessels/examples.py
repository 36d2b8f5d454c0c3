"""What examples of vessel and of other things look like, kept for a whole study."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from marginscope.files.text import read_json, validated
from marginscope.files.writing import write_durably

MOST_EXAMPLES = 500
LIGHTNESS, COLOUR, GREY = [0], [1, 2], [3]
_FORMAT = "marginscope vessel examples"
# Flat or heavily compressed examples vary less than the things that they stand for.
_LEAST_SD = 1.5
_CLEAR_SDS = 4.0

Appearance = Annotated[
    tuple[Annotated[float, Field(ge=-200, le=200)], ...], Field(min_length=4, max_length=4)
]
"""CIELAB's L, a and b, then grey from 0 to 100."""


class Example(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    label: str
    mean: Appearance
    sd: Appearance


class Examples(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: str = _FORMAT
    version: Literal[1] = 1
    drawn_on: str
    route: Literal["grey", "colour"]
    least_area_um2: float = Field(gt=0)
    vessels: tuple[Example, ...] = Field(min_length=1, max_length=MOST_EXAMPLES)
    others: tuple[Example, ...] = Field(min_length=1, max_length=2 * MOST_EXAMPLES + 1)

    def save(self, path: Path) -> None:
        write_durably(path, self.model_dump_json(indent=1).encode())


def saved_examples(path: Path) -> Examples | None:
    """None for any other kind of file, such as drawn regions."""
    data = read_json(path, 200) if path.suffix.lower() == ".json" else None
    if not isinstance(data, dict) or data.get("format") != _FORMAT:
        return None
    return validated(Examples, data, path, "file of vessel examples")


@dataclass(frozen=True)
class Boundaries:
    """Where each vessel example stops being nearer than each other example.

    An appearance is vessel if, for some vessel example v, ``normals[v] @ it < limits[v]`` holds
    for every other example.
    """

    normals: np.ndarray
    limits: np.ndarray


def boundaries(
    vessels: tuple[Example, ...], others: tuple[Example, ...], route: str, sds: float = 0.0
) -> Boundaries:
    """Each vessel example's mean is first moved ``sds`` of its SDs towards the other's."""
    mean, sd = (np.array([getattr(e, key) for e in vessels])[:, None] for key in ("mean", "sd"))
    other_mean, other_sd = (np.array([getattr(e, key) for e in others]) for key in ("mean", "sd"))
    steps = other_mean - mean
    channels = np.zeros(steps.shape, bool)
    if route == "grey":
        channels[..., GREY] = True
    else:
        by_colour = _told_by_colour(mean, other_mean, np.maximum(sd + other_sd, 2 * _LEAST_SD))
        channels[..., COLOUR], channels[..., LIGHTNESS] = by_colour, ~by_colour
    gaps = np.linalg.norm(steps * channels, axis=2)
    normals = steps * channels / np.maximum(gaps, 1e-9)[..., None]
    moves = np.clip(sds * np.linalg.norm(normals * sd, axis=2), -0.9 * gaps, 0.9 * gaps)
    return Boundaries(normals, (normals * mean).sum(axis=2) + (gaps + moves) / 2)


def _told_by_colour(vessels: np.ndarray, others: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Lightness sets the background apart, and a and b the dark objects such as nuclei.

    Nobody says which example is which. A dark object is nearer in L to the vessel than to the
    brightest example, and must differ in colour for a and b to be of use.
    """
    lighter, coloured, lighter_sd, coloured_sd = (
        np.linalg.norm(values[..., channels], axis=-1, keepdims=True)
        for values in (others - vessels, spread)
        for channels in (LIGHTNESS, COLOUR)
    )
    dark = lighter < others[:, LIGHTNESS].max() - others[:, LIGHTNESS]
    clear = coloured / coloured_sd > np.minimum(lighter / lighter_sd, _CLEAR_SDS / 2)
    return (dark & clear) | (coloured > lighter)
