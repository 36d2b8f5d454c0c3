"""Turn images and labels into a planned and preprocessed nnU-Net dataset."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from nnunetv2.experiment_planning import plan_and_preprocess_api
from nnunetv2.experiment_planning.dataset_fingerprint.fingerprint_extractor import (
    DatasetFingerprintExtractor,
)
from nnunetv2.experiment_planning.experiment_planners.default_experiment_planner import (
    ExperimentPlanner,
)
from nnunetv2.utilities.crossval_split import generate_crossval_split
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from marginscope.cohorts.workers import affordable_workers
from marginscope.microct.itk_files import write_nifti
from marginscope.microct.network.record import CONFIGURATION, DATASET, Schedule
from marginscope.microct.reading import read_grey, read_labels_of
from marginscope.progress import Progress

_SMALL_PATCH_PX = 32
_SMALL_FEATURES = 8


class _SmallPlanner(ExperimentPlanner):
    """nnU-Net's own rules, for a patch and a network that a CPU can train."""

    def __init__(self, dataset: str) -> None:
        super().__init__(dataset)
        self.UNet_base_num_features = _SMALL_FEATURES
        self.lowres_creation_threshold = 0

    def get_plans_for_configuration(self, spacing: Any, median_shape: Any, *rest: Any) -> Any:
        shape = np.minimum(median_shape, _SMALL_PATCH_PX)
        return super().get_plans_for_configuration(spacing, shape, *rest) | {"batch_size": 2}


def case_name(index: int) -> str:
    """nnU-Net's name for a volume. The user's own may hold anything."""
    return f"volume{index:04d}"


def convert(
    pairs: Mapping[Path, Path], model: Path, schedule: Schedule, progress: Progress
) -> bool:
    """Check every pair and write nnU-Net's raw dataset. Returns whether any is simulated."""
    raw = model / "raw" / DATASET
    cases, simulated = {}, False
    for index, (image_path, labels_path) in enumerate(pairs.items()):
        image = read_grey(image_path, schedule.voxel_um)
        labels = read_labels_of(image, labels_path, schedule.voxel_um, len(schedule.classes))
        name = case_name(index)
        cases[name] = {"images": [f"imagesTr/{name}_0000.nii"], "label": f"labelsTr/{name}.nii"}
        write_nifti(raw / f"imagesTr/{name}_0000.nii", image)
        write_nifti(raw / f"labelsTr/{name}.nii", replace(image, voxels=labels.voxels))
        simulated |= image.simulated
        progress("Checking volumes", index + 1, len(pairs))
    description = {
        # Micro-CT grey is not in Hounsfield units, so each scan is standardised on its own.
        "channel_names": {"0": "zscore"},
        "labels": {name: label for label, name in enumerate(["background", *schedule.classes])},
        "numTraining": len(cases),
        "file_ending": ".nii",
        # Since 2.9 the default turns each volume by its header, but prediction takes it as stored.
        "overwrite_image_reader_writer": "SimpleITKIO",
        "dataset": cases,
    }
    (raw / "dataset.json").write_text(json.dumps(description))
    return simulated


def plan_and_preprocess(model: Path, schedule: Schedule, progress: Progress) -> None:
    """Call inside ``workspace``, after ``convert``."""
    progress("Planning", 0, 1)
    workers = min(4, affordable_workers(memory_gb=8))
    extractor = DatasetFingerprintExtractor(DATASET, workers)
    extractor.show_progress_bar = False
    # These samples serve only the Hounsfield normalisation, and the default takes gigabytes.
    extractor.num_foreground_voxels_for_intensitystats = 1e5
    extractor.run(overwrite_existing=True)
    planner = (_SmallPlanner if schedule.small else ExperimentPlanner)(DATASET)
    plans = planner.plan_experiment()
    chosen = plans["configurations"][CONFIGURATION]
    # Prediction standardises block by block, with one mean and one deviation for the scan.
    chosen["use_mask_for_norm"] = [False]
    # A small patch often lacks a class, which makes Dice for each patch alone erratic.
    chosen["batch_dice"] |= schedule.small
    planner.save_plans(plans)
    progress("Planning", 1, 1)

    folder = model / "preprocessed" / DATASET
    manager = PlansManager(str(folder / "nnUNetPlans.json"))
    configuration = manager.get_configuration(CONFIGURATION)
    arrays = folder / configuration.data_identifier
    arrays.mkdir(exist_ok=True)
    preprocessor = configuration.preprocessor_class(verbose=False)
    for done, (name, files) in enumerate(planner.dataset.items(), 1):
        preprocessor.run_case_save(
            str(arrays / name),
            files["images"],
            files["label"],
            manager,
            configuration,
            planner.dataset_json,
        )
        progress("Preprocessing", done, len(planner.dataset))
    # Since 2.9, nnU-Net lists the labelled voxels to sample from in a pass of its own.
    if extract := getattr(plan_and_preprocess_api, "extract_sampling_locations_for_folder", None):
        labels = manager.get_label_manager(planner.dataset_json).classes_or_regions_for_sampling
        extract(str(arrays), labels, num_processes=workers, show_progress_bar=False)
    splits = generate_crossval_split(list(planner.dataset), n_splits=min(5, len(planner.dataset)))
    (folder / "splits_final.json").write_text(json.dumps(splits))
