"""Train nnU-Net fold by fold, and score each fold on the volumes that it never saw."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

from marginscope.errors import InputError, MarginscopeError
from marginscope.files.writing import refuse_existing, replacing
from marginscope.microct.dice import Dice, dice_by_class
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
_TIMED_STEPS = 4
# Validation adds a fifth as many batches, each about a third of the cost of a training step.
_VALIDATION_SHARE = 1 + 1 / 5 / 3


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
        clock = _Clock(schedule, session)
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


class _Clock:
    """Counts steps, and says how long the whole training will take once it has timed a few."""

    def __init__(self, schedule: Schedule, session: Session) -> None:
        self._session = session
        self._total = schedule.folds * schedule.epochs * schedule.iterations
        self._times_s: list[float] = []
        self.done = 0
        self.step_s = 0.0

    def tick(self) -> None:
        self.done += 1
        if not self.step_s:
            self._times_s.append(time.perf_counter())
            if len(self._times_s) < min(_TIMED_STEPS, self._total):
                return
            self.step_s = float(np.median(np.diff(self._times_s))) if self._total > 1 else 1.0
            left_s = (self._total - self.done) * self.step_s * _VALIDATION_SHARE
            self._session.announce(
                f"Expected time: {_duration_text(left_s)} on the {self._session.device.type} "
                f"({self._total - self.done:,} steps of {self.step_s:.2g} s). Ctrl+C stops, "
                "and --resume continues."
            )
        self._session.progress("Training", self.done, self._total)


def _duration_text(seconds: float) -> str:
    for unit, length_s in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length_s:
            return f"about {seconds / length_s:,.0f} {unit}"
    return "a minute or two"


def _train_fold(
    model: Path, fold: int, schedule: Schedule, clock: _Clock, session: Session
) -> None:
    folder = weights_folder(model) / f"fold_{fold}"
    if (folder / "checkpoint_final.pth").exists():
        return
    saved = list(folder.glob("checkpoint_*.pth"))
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


def _instrument(trainer: Any, clock: _Clock) -> None:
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
        with replacing(Path(filename)) as partial:
            save_checkpoint(str(partial))

    trainer.train_step, trainer.save_checkpoint = step, save_whole
