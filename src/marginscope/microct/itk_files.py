"""NIfTI, NRRD and MetaImage, through SimpleITK."""

import gzip
import locale
import math
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from marginscope.errors import InputError, StorageError, require_extra
from marginscope.microct.volume import Placement, Volume, VoxelSize, check_header, um_per_unit

READERS = {
    ".nii": "NiftiImageIO",
    ".nii.gz": "NiftiImageIO",
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}
_SIMULATED = "Simulated by marginscope"
# A size without a unit is in mm by ITK's convention. Above this it is more likely a size in µm,
# or the 1 that stands for none, so the user is asked.
_LARGEST_UNITLESS_MM = 0.25


def _sitk() -> Any:
    require_extra("histology", "SimpleITK")
    import SimpleITK

    if sys.platform == "win32":
        # ITK hands UTF-8 paths to the C library, which would read them in the ANSI code page.
        locale.setlocale(locale.LC_CTYPE, ".UTF-8")
    return SimpleITK


def read_itk(path: Path, voxel_um: VoxelSize | None) -> Volume:
    sitk = _sitk()
    kind = next(io for suffix, io in READERS.items() if path.name.lower().endswith(suffix))
    reader = sitk.ImageFileReader()
    reader.SetImageIO(kind)
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    header = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    shape = reader.GetSize()[::-1]
    if reader.GetNumberOfComponents() > 1:
        shape = (*shape, reader.GetNumberOfComponents())
    voxel_um = voxel_um or _voxel_um(reader.GetSpacing(), _stated_unit_um(path, kind, header))
    check_header(path, shape, voxel_um)
    if kind == "NiftiImageIO":
        _check_whole(path, header, shape)
    image = reader.Execute()
    placement = Placement(image.GetOrigin(), image.GetDirection())
    simulated = header.get("descrip") == _SIMULATED
    return Volume(sitk.GetArrayFromImage(image), voxel_um, placement, simulated)


def _stated_unit_um(path: Path, kind: str, header: dict[str, str]) -> float | None:
    """The unit of the spacing as ITK gives it; None if the file names none."""
    if kind == "NiftiImageIO":
        # ITK has turned metres and microns into mm.
        return 1e3 if int(header["xyzt_units"]) & 7 else None
    if kind == "NrrdImageIO":
        # ITK drops a NRRD's units.
        with path.open("rb") as file:
            text = file.read(1 << 16).decode(errors="replace")
        stated = re.search(r'^(?:space )?units: *"([^"]+)"', text, re.MULTILINE)
        return um_per_unit(stated[1]) if stated else None
    return None


def _voxel_um(spacing_xyz: tuple[float, ...], unit_um: float | None) -> VoxelSize:
    if unit_um is None:
        unit_um = 1e3 if min(spacing_xyz) <= _LARGEST_UNITLESS_MM else 0.0
    # NIfTI holds single precision, in which 3.5 µm would come back as 3.5000001.
    x, y, z = (float(f"{edge * unit_um:.6g}") for edge in (*spacing_xyz, 0.0, 0.0)[:3])
    return z, y, x


def _check_whole(path: Path, header: dict[str, str], shape: tuple[int, ...]) -> None:
    """ITK fills the missing end of a NIfTI with zeros and says nothing."""
    needed = float(header["vox_offset"]) + math.prod(shape) * int(header["bitpix"]) // 8
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        if file.seek(0, 2) < needed:
            raise InputError(f"{path} is cut short. Copy or export it again.")


def to_itk(volume: Volume) -> Any:
    image = _sitk().GetImageFromArray(np.ascontiguousarray(volume.voxels))
    placement = volume.placement or Placement()
    image.SetSpacing([edge / 1e3 for edge in volume.voxel_um[::-1]])
    image.SetOrigin(placement.origin_xyz_mm)
    image.SetDirection(placement.direction)
    return image


def write_nifti(path: Path, volume: Volume) -> None:
    """Write ``.nii`` or ``.nii.gz``, which Fiji, 3D Slicer, ITK-SNAP and nnU-Net all open."""
    image = to_itk(volume)
    if volume.simulated:
        image.SetMetaData("ITK_FileNotes", _SIMULATED)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        _sitk().WriteImage(image, str(path))
    except RuntimeError as error:
        raise StorageError(f"Cannot write {path}. Check the free space on that disk.") from error
