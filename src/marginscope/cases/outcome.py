"""A face's result with all that led to it. It can be rebuilt from the tiles."""

import io
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, InstanceOf

from marginscope.cases.records import Frozen, Record, write_record
from marginscope.errors import StorageError
from marginscope.files.text import read_json, validated
from marginscope.files.writing import write_durably
from marginscope.scoring.model import Model
from marginscope.scoring.probability import ProbabilityMap
from marginscope.scoring.verdict import FaceResult

RESULT_NAME = "result.json"
_FEATURE = "feature_"


class PlacedTile(Frozen):
    """The take that stands for a site, and where it lies in the mosaic."""

    site: int
    file: str
    name: str
    origin_rc_px: tuple[float, float]
    registered: bool
    fault: str | None
    figures: dict[str, float]


class _Scored(Frozen):
    model: Model


class Outcome(Record):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    result: FaceResult
    model: Model
    doubts: tuple[str, ...]
    scale: float | None
    """The section value that became grey level 255."""
    glass_counts: float | None
    estimated_flat: dict[str, list[list[float]]] | None
    origin_xy_um: tuple[float, float]
    """Where the mosaic's top left corner lies in the face's axes."""
    shape_px: tuple[int, int]
    tiles: tuple[PlacedTile, ...]
    damaged: tuple[str, ...]
    tile_files: dict[str, tuple[int, int]]
    reduction: int
    map: InstanceOf[ProbabilityMap] = Field(exclude=True, repr=False)
    overview: np.ndarray = Field(exclude=True, repr=False)
    """The stitched section, ``reduction`` times smaller."""


def write_outcome(folder: Path, outcome: Outcome) -> None:
    scores = outcome.map
    arrays: dict[str, NDArray] = {
        "status": scores.status,
        "probability": scores.probability,
        "tissue_share": scores.tissue_share,
        "overview": outcome.overview,
        **{_FEATURE + name: grid for name, grid in scores.features.items()},
    }
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    write_durably(folder / "maps.npz", buffer.getbuffer())
    # Last, because a result exists once this file does.
    write_record(folder / RESULT_NAME, outcome)


def read_result_model(folder: Path) -> Model:
    """Readable even where the result's maps are not."""
    path = folder / RESULT_NAME
    return validated(_Scored, read_json(path, limit_mb=200), path, "result").model


def read_outcome(folder: Path) -> Outcome:
    path = folder / RESULT_NAME
    data = read_json(path, limit_mb=200)
    try:
        with np.load(folder / "maps.npz") as arrays:
            features = {n.removeprefix(_FEATURE): arrays[n] for n in arrays if _FEATURE in n}
            data["overview"] = arrays["overview"]
            data["map"] = ProbabilityMap(
                arrays["status"],
                arrays["probability"],
                features,
                data["model"]["bin_um"],
                arrays["tissue_share"],
            )
    except (OSError, BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise StorageError(f"The result in {folder} is damaged.") from error
    return validated(Outcome, data, path, "result")
