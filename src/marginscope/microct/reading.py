"""Find and read volumes in any supported form, and pair images with their labels."""

import re
import struct
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from marginscope.cohorts.ledger import stem
from marginscope.errors import InputError, MarginscopeError
from marginscope.files.listing import files_in, natural_order
from marginscope.microct.itk_files import READERS, read_itk
from marginscope.microct.stacks import (
    SLICE_SUFFIXES,
    TIFF_SUFFIXES,
    is_stack,
    read_slices,
    read_stack,
)
from marginscope.microct.volume import Volume, VoxelSize, size_text

BONE, VESSEL, METASTASIS = 1, 2, 3
CLASS_NAMES = ("bone", "vessel", "metastasis")
_FORMATS = "NIfTI, NRRD, MetaImage, a TIFF stack or a folder of slices"
_ROLE_IN_NAME = re.compile(r"([ _.-](labels?|seg|segmentation|mask|gt|image|img|0000))+$")


def find_volumes(inputs: Iterable[Path]) -> list[Path]:
    """A folder stands for the volumes in it, unless it is one itself: a folder of slices."""
    volumes = []
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        found = (_volumes_in(path) or _volumes_below(path)) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no volume. Give {_FORMATS}.")
        volumes += found
    return volumes


def _volumes_in(folder: Path) -> list[Path]:
    files, tiffs = files_in(folder, READERS), files_in(folder, TIFF_SUFFIXES)
    if any(map(is_stack, tiffs[:3])):
        return natural_order(files + tiffs)
    return files or ([folder] if len(files_in(folder, SLICE_SUFFIXES)) > 1 else [])


def _volumes_below(folder: Path) -> list[Path]:
    """One folder for each scan, which is also how `draft` and `segment` leave their labels."""
    inner = natural_order(path for path in folder.glob("[!.]*") if path.is_dir())
    return [volume for path in inner for volume in _volumes_in(path)]


def read_volume(path: Path, voxel_um: VoxelSize | None = None) -> Volume:
    """``voxel_um`` overrides the file's own voxel size; one of the two is needed."""
    name = path.name.lower()
    read: Callable[[Path, VoxelSize | None], Volume]
    if path.is_dir():
        read = read_slices
    elif name.endswith(tuple(READERS)):
        read = read_itk
    elif name.endswith(TIFF_SUFFIXES):
        read = read_stack
    else:
        raise InputError(f"{path} is not a volume that can be read. Give {_FORMATS}.")
    try:
        return read(path, voxel_um)
    except MarginscopeError:
        raise
    except (
        RuntimeError, ValueError, OSError, EOFError, IndexError, struct.error, zlib.error
    ) as error:  # fmt: skip
        cause = str(error).strip().rpartition("\n")[2][:200]
        raise InputError(f"{path} is damaged or cut short ({cause}). Export it again.") from error


def read_grey(path: Path, voxel_um: VoxelSize | None = None) -> Volume:
    """A scan, which must be finite and not blank."""
    volume = read_volume(path, voxel_um)
    low, high = float(volume.voxels.min()), float(volume.voxels.max())
    if not np.isfinite([low, high]).all():
        raise InputError(
            f"{path} holds values that are not numbers. Replace them with air's value."
        )
    if low == high:
        raise InputError(f"{path} is blank: every voxel is {low:g}. Check the reconstruction.")
    return volume


def read_labels(path: Path, voxel_um: VoxelSize | None = None, classes: int = 3) -> Volume:
    """Labels from 0 to ``classes``, as uint8. A mask of 0 and 255 is class 1: bone."""
    volume = read_volume(path, voxel_um)
    voxels, highest = volume.voxels, volume.voxels.max()
    labels = np.empty(voxels.shape, np.uint8)
    is_mask = highest in (255, 65535)
    for plane, result in zip(voxels, labels, strict=True):
        result[:] = plane == highest if is_mask else np.nan_to_num(plane.clip(0, classes))
        wrong = plane != (result * highest if is_mask else result)
        if wrong.any():
            raise InputError(
                f"{path} is not a volume of labels: it holds {plane[wrong][0]:g}, and labels are "
                f"whole numbers from 0 to {classes} (1 bone, 2 vessel, 3 metastasis). For a grey "
                "scan, run `marginscope microct draft` or `microct segment` first."
            )
    return replace(volume, voxels=labels)


def read_labels_of(
    image: Volume, path: Path, voxel_um: VoxelSize | None = None, classes: int = 3
) -> Volume:
    """Labels that must lie on ``image`` voxel for voxel."""
    labels = read_labels(path, _voxel_um_beside(image, path, voxel_um), classes)
    _check_match(image, labels, path)
    return labels


def read_image_of(labels: Volume, path: Path, voxel_um: VoxelSize | None = None) -> Volume:
    image = read_grey(path, _voxel_um_beside(labels, path, voxel_um))
    _check_match(labels, image, path)
    return image


def _voxel_um_beside(partner: Volume, path: Path, given: VoxelSize | None) -> VoxelSize | None:
    """Stacks often lose their voxel size in editing, so they take their partner's."""
    return given if path.name.lower().endswith(tuple(READERS)) else partner.voxel_um


def _check_match(partner: Volume, volume: Volume, path: Path) -> None:
    ours, theirs = volume.placement, partner.placement
    if volume.voxels.shape != partner.voxels.shape:
        fault = f"is {size_text(volume.voxels.shape)} voxels, not {size_text(partner.voxels.shape)}"
    elif not np.allclose(volume.voxel_um, partner.voxel_um, rtol=0.01):
        fault = f"has voxels of {size_text(volume.voxel_um)} µm, not {size_text(partner.voxel_um)}"
    elif ours and theirs and not np.allclose(ours.direction, theirs.direction, atol=0.01):
        fault = "has its axes flipped or turned"
    else:
        return
    raise InputError(
        f"The labels do not match their image: {path} {fault}. Export the labels on the image's "
        "grid, or give --voxel-size-um if only the recorded size is wrong."
    )


def partners(volumes: Sequence[Path], among: Path) -> dict[Path, Path]:
    """For each volume, the one of the same name in ``among``, less endings such as ``_seg``."""
    candidates = find_volumes([among])
    if len(volumes) == 1 and candidates == [among]:
        return {volumes[0]: among}
    pairs = {}
    for volume in volumes:
        matches = [path for path in candidates if _subject(path) == _subject(volume)]
        if len(matches) != 1:
            raise InputError(
                f"{among} holds {len(matches)} volumes named like {volume.name}, and needs one. "
                "Give an image and its labels the same name."
            )
        pairs[volume] = matches[0]
    return pairs


def _subject(path: Path) -> str:
    return _ROLE_IN_NAME.sub("", stem(path).casefold())
