"""A volume in memory, and the limits and units that all its file formats share."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from marginscope.errors import InputError

VoxelSize = tuple[float, float, float]
"""The edges of a voxel in µm, along (z, y, x)."""

MOST_VOXELS = 2_000_000_000
_MOST_ANISOTROPY = 30
_UM_PER_UNIT = {
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"), 1.0),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e3),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-3),
    "cm": 1e4,
    "m": 1e6,
}


@dataclass(frozen=True)
class Placement:
    """Where ITK puts a volume in space. Results keep it, so that viewers overlay them."""

    origin_xyz_mm: tuple[float, ...] = (0.0, 0.0, 0.0)
    direction: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)


@dataclass(frozen=True)
class Volume:
    voxels: np.ndarray
    voxel_um: VoxelSize
    placement: Placement | None = None
    simulated: bool = False


def um_per_unit(unit: object) -> float:
    """0 for what is no length, such as ``pixel``."""
    return _UM_PER_UNIT.get(str(unit).lower().removesuffix("s"), 0.0)


def size_text(zyx: tuple[float, ...]) -> str:
    """A shape or a voxel's edges in the order that viewers show: x, y, z."""
    return " × ".join(f"{value:.5g}" for value in zyx[::-1])


def check_header(path: Path, shape: tuple[int, ...], voxel_um: VoxelSize) -> None:
    """Refuse what cannot be used, before any voxel is read."""
    if len(shape) != 3 or min(shape) < 2:
        raise InputError(
            f"{path} is {size_text(shape)}, not a 3D volume of one channel. Give a whole stack, "
            "or the folder that holds its slices."
        )
    if math.prod(shape) > MOST_VOXELS:
        raise InputError(
            f"{path} is {size_text(shape)}, over the limit of {MOST_VOXELS:,} voxels. "
            "Crop it to the volume of interest."
        )
    if not all(0 < edge < math.inf for edge in voxel_um):
        missing = "distance between slices" if voxel_um[2] > 0 else "voxel size, or no unit for it"
        raise InputError(
            f"{path} records no {missing}. Give the voxel size in µm with --voxel-size-um, "
            "as one number or as X,Y,Z."
        )
    if max(voxel_um) > _MOST_ANISOTROPY * min(voxel_um):
        raise InputError(
            f"{path} has voxels of {size_text(voxel_um)} µm, over {_MOST_ANISOTROPY} times as long "
            "as wide. Give the true size with --voxel-size-um."
        )


def filled_indices(voxels: np.ndarray) -> list[np.ndarray]:
    """Along z, y and x, the indices of the planes that are not all zero."""
    columns = np.asarray(voxels.any(axis=0))
    lines = voxels.any(axis=(1, 2)), columns.any(axis=1), columns.any(axis=0)
    return [np.flatnonzero(line) for line in lines]
