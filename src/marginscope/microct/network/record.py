"""A model's folder: marginscope's record, beside nnU-Net's own folders."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from marginscope.errors import InputError
from marginscope.files.text import read_json, validated
from marginscope.files.writing import write_durably
from marginscope.microct.dice import Dice
from marginscope.microct.reading import CLASS_NAMES
from marginscope.microct.volume import VoxelSize

DATASET = "Dataset001_marginscope"
CONFIGURATION = "3d_fullres"
RECORD = "model.json"


class Schedule(BaseModel):
    """The defaults are the paper's, with the patch and network that nnU-Net plans."""

    model_config = ConfigDict(frozen=True)

    epochs: int = Field(1000, ge=1)
    iterations: int = Field(250, ge=1)
    folds: int = Field(5, ge=1, le=5)
    small: bool = False
    classes: tuple[str, ...] = CLASS_NAMES
    voxel_um: VoxelSize | None = None
    seed: int = 0


class ModelRecord(BaseModel):
    format: Literal[1] = 1
    schedule: Schedule
    volumes: dict[str, str]
    """Each training volume's name, and a digest of its image and labels."""
    prepared: bool = False
    simulated: bool = False
    folds_done: list[int] = []
    held_out_dice: dict[str, Dice] = {}

    def check_usable(self, simulated_data: bool) -> None:
        if self.simulated and not simulated_data:
            raise InputError(
                "This model learnt from simulated bone, so its labels for a real scan would mean "
                "nothing. Train one on corrected drafts of real scans."
            )

    def save(self, model: Path) -> None:
        write_durably(model / RECORD, self.model_dump_json(indent=1).encode())


def load_record(model: Path) -> ModelRecord:
    path = model / RECORD
    if not path.is_file():
        raise InputError(f"{model} is not a model. Give a folder made by `microct train`.")
    return validated(ModelRecord, read_json(path), path, "micro-CT model")


def load_trained(model: Path) -> ModelRecord:
    record = load_record(model)
    if not record.folds_done:
        raise InputError(f"{model} has no finished fold. Continue with `microct train --resume`.")
    return record


def weights_folder(model: Path) -> Path:
    """The folder that nnU-Net's own tools take as a trained model."""
    return model / "results" / DATASET / f"nnUNetTrainer__nnUNetPlans__{CONFIGURATION}"
