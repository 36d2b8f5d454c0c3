"""Shaded 3D views of masks, drawn by splatting their surface cells. Needs no graphics card."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from marginscope.microct.volume import VoxelSize

_WIDTH_PX = 520
# Rows: down the picture, into it, and to its right. The first slice is on top, seen from above.
_VIEW = Rotation.from_euler("xz", [35, 22], degrees=True).as_matrix()
_LIGHT = np.array([-0.45, -0.8, -0.4])


@dataclass(frozen=True)
class Surface:
    cells: np.ndarray
    """(N, 3) indices."""
    shade: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray, cell_um: VoxelSize) -> Surface:
        cells = np.argwhere(mask & ~ndimage.binary_erosion(mask))
        smooth = ndimage.gaussian_filter(np.pad(mask, 1).astype(np.float32), 1, mode="constant")
        slopes = [
            smooth[tuple((cells + 1 - step).T)] - smooth[tuple((cells + 1 + step).T)]
            for step in np.eye(3, dtype=int)
        ]
        normals = (np.stack(slopes, axis=1) / cell_um) @ _VIEW.T
        facing = abs(normals @ _LIGHT) / np.linalg.norm(normals, axis=1).clip(min=1e-12)
        return cls(cells, 0.35 + 0.65 * facing.clip(max=1))


def near_half(shape: tuple[int, ...], cell_um: VoxelSize) -> np.ndarray:
    """The columns on the viewer's side of the middle, as a (y, x) mask."""
    y, x = ((np.arange(n) - n / 2) * edge for n, edge in zip(shape[1:], cell_um[1:], strict=True))
    return y[:, None] * _VIEW[1, 1] + x * _VIEW[1, 2] < 0


def render(
    layers: Sequence[tuple[Surface, np.ndarray]], shape: tuple[int, ...], cell_um: VoxelSize
) -> np.ndarray:
    """An RGB picture of surfaces, each with one colour or one for each of its cells."""
    corners = np.array(list(itertools.product(*((0, n) for n in shape)))) * cell_um @ _VIEW.T
    low, extent = corners.min(axis=0), np.ptp(corners, axis=0)
    scale = _WIDTH_PX / max(extent[0], extent[2])
    size = math.ceil(1.3 * max(cell_um) * scale)
    places = (
        np.concatenate([surface.cells for surface, _ in layers]) * cell_um @ _VIEW.T - low
    ) * scale
    colours = np.concatenate([surface.shade[:, None] * rgb for surface, rgb in layers])
    order = np.argsort(-places[:, 1])
    rows, columns = places[order, 0].astype(int), places[order, 2].astype(int)
    # Each pixel keeps the rank of the nearest cell over it, and a dilation gives cells their size.
    nearest = np.zeros((int(extent[0] * scale) + 1, int(extent[2] * scale) + 1), np.int32)
    np.maximum.at(nearest, (rows, columns), np.arange(1, len(order) + 1, dtype=np.int32))
    return np.vstack([(0.08, 0.09, 0.11), colours[order]])[ndimage.maximum_filter(nearest, size)]
