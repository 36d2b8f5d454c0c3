"""A coarse grid of nearly cubic cells over a volume."""

from dataclasses import dataclass

import numpy as np

from marginscope.microct.volume import VoxelSize


@dataclass(frozen=True)
class Cells:
    shape_px: tuple[int, ...]
    cell_px: tuple[int, int, int]
    cell_um: VoxelSize

    @classmethod
    def over(cls, shape_px: tuple[int, ...], voxel_um: VoxelSize, edge_um: float) -> Cells:
        z, y, x = (max(1, round(edge_um / edge)) for edge in voxel_um)
        return cls(shape_px, (z, y, x), (z * voxel_um[0], y * voxel_um[1], x * voxel_um[2]))

    def largest(self, voxels: np.ndarray) -> np.ndarray:
        """Each cell's greatest value. For a mask: whether any of its voxels is set."""
        for axis, step in enumerate(self.cell_px):
            lines = np.moveaxis(voxels, axis, 0)
            pooled = lines[::step].copy(order="K")
            for start in range(1, step):
                part = lines[start::step]
                np.maximum(pooled[: len(part)], part, out=pooled[: len(part)])
            voxels = np.moveaxis(pooled, 0, axis)
        return np.ascontiguousarray(voxels)

    def spread(self, cells: np.ndarray) -> np.ndarray:
        """Each voxel given its cell's value."""
        for axis in (2, 1, 0):
            cells = cells.take(np.arange(self.shape_px[axis]) // self.cell_px[axis], axis=axis)
        return cells
