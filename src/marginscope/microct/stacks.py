"""TIFF stacks, and folders of slices."""

import math
import re
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL import Image

from marginscope.errors import InputError
from marginscope.files.listing import files_in
from marginscope.microct.volume import Volume, VoxelSize, check_header, size_text, um_per_unit

TIFF_SUFFIXES = (".tif", ".tiff")
SLICE_SUFFIXES = (*TIFF_SUFFIXES, ".png", ".bmp", ".jpg", ".jpeg")
_LAST_NUMBER = re.compile(r"(.*?)(\d+)(\D*)")


def is_stack(path: Path) -> bool:
    """Whether a TIFF holds many slices. A damaged one is left for its reader to report."""
    try:
        with tifffile.TiffFile(path) as tiff:
            series = tiff.series[0]
            return len(tiff.pages) > 1 or series.size > series.keyframe.size
    except ValueError, IndexError:
        return False


def read_stack(path: Path, voxel_um: VoxelSize | None) -> Volume:
    with tifffile.TiffFile(path) as tiff:
        _check_last_page(path, tiff)
        series, first = tiff.series[0], tiff.pages.first
        # Software that appends a slice at a time makes each one a series of its own.
        paged = len(tiff.series) > 1 and series.ndim == 2
        shape = (len(tiff.pages), *first.shape) if paged else series.shape
        if series.axes.endswith("S") and len(shape) == 3:
            shape = (1, *shape)
        if (tiff.imagej_metadata or {}).get("images", 0) > math.prod(shape[:-2]):
            raise InputError(f"{path} is cut short. Copy or export it again.")
        voxel_um = voxel_um or _voxel_um(tiff)
        check_header(path, shape, voxel_um)
        return Volume(tiff.asarray(key=slice(None)) if paged else series.asarray(), voxel_um)


def _check_last_page(path: Path, tiff: tifffile.TiffFile) -> None:
    """tifffile stops at a link to a page beyond the file's end, and returns the pages before."""
    file = tiff.filehandle
    file.seek(tiff.pages.next_page_offset or 0)
    if any(file.read(tiff.tiff.offsetsize)):
        raise InputError(f"{path} is cut short. Copy or export it again.")


def _voxel_um(tiff: tifffile.TiffFile) -> VoxelSize:
    """Edges that the file does not state are 0."""
    if tiff.ome_metadata:
        pixels = ElementTree.fromstring(tiff.ome_metadata).findall(".//{*}Pixels")[0]
        z, y, x = (
            float(pixels.get(f"PhysicalSize{axis}", 0))
            * um_per_unit(pixels.get(f"PhysicalSize{axis}Unit", "um"))
            for axis in "ZYX"
        )
        return z, y, x
    imagej = tiff.imagej_metadata or {}
    unit = imagej.get("unit")
    x, y = (1 / per_unit if per_unit else 0.0 for per_unit in tiff.pages.first.resolution)
    # ImageJ leaves out a spacing of 1, and so do programs that do not know the spacing.
    z = float(imagej.get("spacing", 1.0 if x == 1 else 0.0))
    return (
        z * um_per_unit(imagej.get("zunit", unit)),
        y * um_per_unit(imagej.get("yunit", unit)),
        x * um_per_unit(unit),
    )


def read_slices(folder: Path, voxel_um: VoxelSize | None) -> Volume:
    files = _numbered_slices(folder)
    first = _read_slice(files[0])
    if not voxel_um and files[0].suffix.lower() in TIFF_SUFFIXES:
        with tifffile.TiffFile(files[0]) as tiff:
            voxel_um = _voxel_um(tiff)
    voxel_um = voxel_um or (0.0, 0.0, 0.0)
    check_header(folder, (len(files), *first.shape), voxel_um)
    voxels = np.empty((len(files), *first.shape), first.dtype)
    for z, path in enumerate(files):
        plane = _read_slice(path)
        if (plane.shape, plane.dtype) != (first.shape, first.dtype):
            raise InputError(
                f"{path} is {size_text(plane.shape)} {plane.dtype}, but {files[0].name} is "
                f"{size_text(first.shape)} {first.dtype}. Keep only one scan's slices in a folder."
            )
        voxels[z] = plane
    return Volume(voxels, voxel_um)


def _numbered_slices(folder: Path) -> list[Path]:
    """The one numbered run of files. Scanners leave previews beside it, which are passed over."""
    runs: dict[tuple[str, str], list[tuple[int, Path]]] = {}
    for path in files_in(folder, SLICE_SUFFIXES):
        if parts := _LAST_NUMBER.fullmatch(path.name.lower()):
            runs.setdefault((parts[1], parts[3]), []).append((int(parts[2]), path))
    long_runs = [run for run in runs.values() if len(run) > 1]
    if len(long_runs) != 1:
        found = " and ".join(run[0][1].name for run in long_runs[:3]) or "none"
        raise InputError(
            f"{folder} must hold one run of numbered slices (found: {found}). "
            "Give each volume a folder of its own."
        )
    [run] = long_runs
    step = min(after[0] - before[0] for before, after in pairwise(run))
    for before, after in pairwise(run):
        if after[0] - before[0] != step:
            raise InputError(
                f"{folder} lacks a slice between {before[1].name} and {after[1].name}. "
                "Copy the folder again."
            )
    return [path for _, path in run]


def _read_slice(path: Path) -> np.ndarray:
    if path.suffix.lower() in TIFF_SUFFIXES:
        plane = tifffile.imread(path)
    else:
        with Image.open(path) as image:
            plane = np.asarray(image)
    grey_as_colour = plane.shape[2:] in ((3,), (4,)) and (plane[..., :3] == plane[..., :1]).all()
    return plane[..., 0] if grey_as_colour else plane
