"""Train nnU-Net fold by fold, and score each fold on the volumes that it never saw."""

import hashlib
import json
import shutil
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

from marginscope.errors import InputError, MarginscopeError
from marginscope.files.writing import refuse_existing, replacing
from marginscope.microct.dice import Dice, dice_by_class
from marginscope.microct.network.clock import Clock
from marginscope.microct.network.prediction import Segmenter
from marginscope.microct.network.preparation import case_name, convert, plan_and_preprocess
from marginscope.microct.network.record import (
    CONFIGURATION,
    DATASET,
    RECORD,
    ModelRecord,
    Schedule,
    load_record,
    weights_folder,
)
from marginscope.microct.network.runtime import default_environment, workspace
from marginscope.microct.reading import read_grey, read_labels_of
from marginscope.progress import Progress, no_progress

_SAVE_EVERY_S = 300


@dataclass(frozen=True)
class Session:
    """Where a training runs and who watches. None of it changes what is learnt."""

    device: torch.device
    resume: bool = False
    progress: Progress = no_progress
    announce: Callable[[str], None] = lambda _: None


def train(
    pairs: Mapping[Path, Path], model: Path, schedule: Schedule, session: Session
) -> ModelRecord:
    """Train on images and their labels into the folder ``model``, or continue there."""
    if len(pairs) < max(2, schedule.folds):
        raise InputError(
            f"{schedule.folds} folds need at least {max(2, schedule.folds)} labelled volumes, and "
            f"there are {len(pairs)}. Add volumes, or ask for fewer --folds."
        )
    model = model.resolve()
    record = _open(pairs, model, schedule, session)
    with workspace(model):
        if not record.prepared:
            plan_and_preprocess(model, schedule, session.progress)
            record.prepared = True
            record.save(model)
            shutil.rmtree(model / "raw")
        splits = _read(model, "splits_final.json")
        clock = Clock(schedule, session.device.type, session.progress, session.announce)
        for fold in range(len(record.folds_done), schedule.folds):
            _train_fold(model, fold, schedule, clock, session)
            segmenter = Segmenter(model, [fold], session.device)
            held_out = {
                name: pair
                for index, (name, pair) in enumerate(
                    zip(record.volumes, pairs.items(), strict=True)
                )
                if case_name(index) in splits[fold]["val"]
            }
            for done, (name, (image, labels)) in enumerate(held_out.items(), 1):
                record.held_out_dice[name] = score(segmenter, image, labels, schedule)
                session.progress(f"Testing fold {fold + 1}", done, len(held_out))
            record.folds_done.append(fold)
            record.save(model)
    return record


def score(segmenter: Segmenter, image_path: Path, labels_path: Path, schedule: Schedule) -> Dice:
    image = read_grey(image_path, schedule.voxel_um)
    labels = read_labels_of(image, labels_path, schedule.voxel_um, len(schedule.classes))
    return dice_by_class(segmenter.segment(image).voxels, labels.voxels, schedule.classes)


def _open(
    pairs: Mapping[Path, Path], model: Path, schedule: Schedule, session: Session
) -> ModelRecord:
    volumes = {image.name: _digest(image, labels) for image, labels in pairs.items()}
    if not (model / RECORD).exists():
        refuse_existing(model)
        try:
            simulated = convert(pairs, model, schedule, session.progress)
        except BaseException:
            shutil.rmtree(model, ignore_errors=True)
            raise
        record = ModelRecord(schedule=schedule, volumes=volumes, simulated=simulated)
        record.save(model)
        return record
    if not session.resume:
        raise InputError(f"{model} already holds a training. Add --resume, or choose another name.")
    record = load_record(model)
    # More folds can be added later; anything else would mix two trainings in one model.
    changed = [
        f"{key} was {value}"
        for key, value in record.schedule
        if key != "folds" and value != getattr(schedule, key)
    ]
    if changed or record.volumes != volumes:
        raise InputError(
            f"{model} was started otherwise ({', '.join(changed) or 'with other volumes'}). "
            "Resume with the first command's volumes and options, or choose another --out."
        )
    record.schedule = schedule
    return record


def _digest(*volumes: Path) -> str:
    digest = hashlib.sha256()
    for volume in volumes:
        for path in sorted(volume.glob("[!.]*.*")) if volume.is_dir() else [volume]:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _read(model: Path, name: str) -> Any:
    return json.loads((model / "preprocessed" / DATASET / name).read_text())


def _train_fold(model: Path, fold: int, schedule: Schedule, clock: Clock, session: Session) -> None:
    folder = weights_folder(model) / f"fold_{fold}"
    # nnU-Net 2.8 writes the first form, and 2.9 the second.
    saved = [*folder.glob("checkpoint_*.pth"), *folder.glob("checkpoint_*.safetensors")]
    if any(path.stem == "checkpoint_final" for path in saved):
        return
    torch.manual_seed(schedule.seed + fold)
    plans = _read(model, "nnUNetPlans.json") | {"continue_training": bool(saved)}
    trainer = nnUNetTrainer(
        plans, CONFIGURATION, fold, _read(model, "dataset.json"), session.device
    )
    trainer.num_epochs = schedule.epochs
    trainer.num_iterations_per_epoch = schedule.iterations
    trainer.num_val_iterations_per_epoch = max(1, schedule.iterations // 5)
    if saved:
        trainer.load_checkpoint(str(max(saved, key=lambda path: path.stat().st_mtime_ns)))
    clock.done = (fold * schedule.epochs + trainer.current_epoch) * schedule.iterations
    _instrument(trainer, clock)
    # nnU-Net samples patches with numpy's global generator. A resumed run must not repeat them.
    np.random.seed(schedule.seed + clock.done)  # noqa: NPY002
    torch.backends.cudnn.benchmark = True
    # On a CPU the network occupies every core, so processes that augment would only cost memory.
    in_process = {"nnUNet_n_proc_DA": "0"} if session.device.type == "cpu" else {}
    try:
        with default_environment(**in_process):
            trainer.run_training()
    except torch.OutOfMemoryError as error:
        raise MarginscopeError(
            "The GPU ran out of memory. Close other programs that use it and add --resume, or "
            "train into another folder with --small."
        ) from error
    finally:
        # After Ctrl+C or an error, nnU-Net leaves the processes that augment running.
        for loader in trainer.dataloader_train, trainer.dataloader_val:
            if hasattr(loader, "_finish"):
                loader._finish()


def _instrument(trainer: Any, clock: Clock) -> None:
    """Wrap rather than subclass, so that checkpoints name a trainer that nnU-Net can find."""
    train_step, save_checkpoint = trainer.train_step, trainer.save_checkpoint

    def step(batch: Any) -> Any:
        result = train_step(batch)
        clock.tick()
        # nnU-Net saves every 50 epochs, which on a CPU can be days.
        epoch_s = (clock.step_s or _SAVE_EVERY_S) * trainer.num_iterations_per_epoch
        trainer.save_every = max(1, round(_SAVE_EVERY_S / epoch_s))
        return result

    def save_whole(filename: str) -> None:
        # nnU-Net itself replaces a safetensors file whole, and would add to its temporary name.
        path = Path(filename)
        with replacing(path) if path.suffix == ".pth" else nullcontext(path) as target:
            save_checkpoint(str(target))

    trainer.train_step, trainer.save_checkpoint = step, save_whole
