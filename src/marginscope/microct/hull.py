"""The convex hull of a mask, as a mask."""

import itertools

import cv2
import numpy as np
from scipy.spatial import ConvexHull

# Gives even a flat mask some volume, and keeps centres that lie on a face inside.
_CORNERS = 1e-3 * np.array(list(itertools.product((-1, 1), repeat=3)))


def convex_hull(mask: np.ndarray) -> np.ndarray:
    """The voxels whose centres lie in the hull of the centres of a ``mask`` that is not empty."""
    points = np.concatenate([_outline(z, plane) for z, plane in enumerate(mask) if plane.any()])
    hull = ConvexHull((points[:, None] + _CORNERS).reshape(-1, 3))
    facet_z = hull.points[hull.simplices, 0]
    lowest, highest = facet_z.min(axis=1), facet_z.max(axis=1)
    result = np.zeros(mask.shape, bool)
    y, x = np.arange(mask.shape[1]), np.arange(mask.shape[2], dtype=np.int32)
    for z in range(points[0, 0], points[-1, 0] + 1):
        nz, ny, nx, offset = hull.equations[(lowest <= z) & (z <= highest)].T[:, :, None]
        # Each facet bounds x on one side. One parallel to x admits the whole row or none of it.
        limit = -(nz * z + ny * y + offset) / np.where(abs(nx) < 1e-12, 1e-12, nx)
        lower = nx[:, 0] <= -1e-12
        first = np.ceil(limit[lower].max(axis=0).clip(0, len(x))).astype(np.int32)
        last = np.floor(limit[~lower].min(axis=0).clip(-1, len(x))).astype(np.int32)
        result[z] = (first[:, None] <= x) & (x <= last[:, None])
    return result


def _outline(z: int, plane: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(plane.any(axis=1))
    first, last = plane[rows].argmax(axis=1), plane.shape[1] - 1 - plane[rows, ::-1].argmax(axis=1)
    ends = np.column_stack([np.tile(rows, 2), np.concatenate([first, last])]).astype(np.int32)
    corners = cv2.convexHull(ends).reshape(-1, 2)
    return np.column_stack([np.full(len(corners), z), corners])
