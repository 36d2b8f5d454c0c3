"""What each command does with one volume: a row of results, and files in its folder."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from marginscope.cohorts.ledger import Row, stem
from marginscope.microct.dice import dice_by_class
from marginscope.microct.itk_files import write_nifti
from marginscope.microct.network.record import load_trained
from marginscope.microct.reading import (
    CLASS_NAMES,
    read_grey,
    read_image_of,
    read_labels,
    read_labels_of,
)
from marginscope.microct.volume import Volume, VoxelSize
from marginscope.progress import Progress

if TYPE_CHECKING:
    from marginscope.microct.draft import Recipe


def measure_job(
    source: Path,
    folder: Path | None,
    progress: Progress,
    *,
    voxel_um: VoxelSize | None,
    whole_image: bool,
    images: Mapping[Path, Path],
) -> Row:
    from marginscope.microct.morphometry import measure

    labels = read_labels(source, voxel_um)
    image = read_image_of(labels, images[source.resolve()], voxel_um) if images else None
    result = measure(labels, whole_image=whole_image, progress=progress)
    if folder:
        from marginscope.microct.report import write_measurement_report

        progress("Writing", 0, 2)
        write_measurement_report(folder / "report.html", source.name, labels, result, image)
        del image
        progress("Writing", 1, 2)
        if result.figures["tv_mm3"] and not whole_image:
            inside = replace(labels, voxels=result.inside.view(np.uint8))
            write_nifti(folder / "total_volume.nii.gz", inside)
        for name, values in ("thickness", result.thickness_um), ("distance", result.distance_um):
            if values is not None and len(values):
                _write_map(folder / f"vessel_{name}_um.nii.gz", labels, result.vessels, values)
        progress("Writing", 2, 2)
    return result.figures | {
        "voxel_size_xyz_um": labels.voxel_um[::-1],
        "simulated": labels.simulated,
        "notes": " ".join(result.notes),
    }


def _write_map(path: Path, labels: Volume, indices: np.ndarray, values: np.ndarray) -> None:
    voxels = np.zeros(labels.voxels.shape, np.float32)
    voxels.ravel()[indices] = values
    write_nifti(path, replace(labels, voxels=voxels))


def draft_job(
    source: Path,
    folder: Path | None,
    progress: Progress,
    *,
    voxel_um: VoxelSize | None,
    recipe: Recipe,
    references: Mapping[Path, Path],
) -> Row:
    from marginscope.microct.draft import draft_labels

    image = read_grey(source, voxel_um)
    truth = read_labels_of(image, references[source.resolve()], voxel_um) if references else None
    labels, used = draft_labels(image, recipe, progress)
    facts = {"bone_above": used.bone_above, "vessel_above": used.vessel_above}
    return _segmented(source, folder, image, labels, truth, CLASS_NAMES[:2], facts)


def segment_job(
    source: Path,
    folder: Path | None,
    progress: Progress,
    *,
    voxel_um: VoxelSize | None,
    model: Path,
    references: Mapping[Path, Path],
    device: str | None,
    fast: bool,
) -> Row:
    record = load_trained(model)
    classes = record.schedule.classes
    image = read_grey(source, voxel_um)
    record.check_usable(image.simulated)
    truth = (
        read_labels_of(image, references[source.resolve()], voxel_um, len(classes))
        if references
        else None
    )

    from marginscope.microct.network.prediction import Segmenter
    from marginscope.microct.network.runtime import choose_device

    folds = record.folds_done[:1] if fast else record.folds_done
    labels = Segmenter(model, folds, choose_device(device), not fast).segment(image, progress)
    return _segmented(source, folder, image, labels, truth, classes, {"folds": len(folds)})


def _segmented(
    source: Path,
    folder: Path | None,
    image: Volume,
    labels: Volume,
    truth: Volume | None,
    classes: tuple[str, ...],
    facts: Mapping[str, Any],
) -> Row:
    shares = {
        name: sum(np.count_nonzero(plane == label) for plane in labels.voxels) / labels.voxels.size
        for label, name in enumerate(classes, 1)
    }
    dice = dice_by_class(labels.voxels, truth.voxels, classes) if truth else {}
    if folder:
        from marginscope.microct.report import write_segmentation_report

        write_nifti(folder / f"{stem(source)}_labels.nii.gz", labels)
        shown: dict[str, object] = {
            f"of the image is {name}": f"{share:.2%}" for name, share in shares.items()
        }
        shown |= {f"Dice, {name}": value for name, value in dice.items()}
        write_segmentation_report(folder / "report.html", source.name, image, labels, shown)
    row = {"image_fraction": shares, **facts, "simulated": image.simulated}
    return {"dice": dice, **row} if truth else row
