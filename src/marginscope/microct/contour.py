"""The total volume: what lies inside the bone's outer contour, even where the cortex is broken.

The shape is settled on a grid of about 64 cells across the bone. Its surface is then moved onto
the bone itself, voxel by voxel. No step depends on how the bone lies in the volume.
"""

import itertools
import math

import numpy as np
from scipy import ndimage

from marginscope.microct.cells import Cells
from marginscope.microct.distance import distance_to
from marginscope.microct.hull import convex_hull
from marginscope.microct.reading import BONE, METASTASIS
from marginscope.microct.volume import Volume, VoxelSize, filled_indices

_CELLS_ACROSS = 64
# The fibula and stray specks are smaller than this beside the tibia; half of a split shaft is not.
_LEAST_PIECE = 0.25
# Radii of the ball that is rolled over the outside, in units of the bone's own radius.
_BALLS = (1 / 6, 1 / 3, 1 / 2, 3 / 4, 1.0)
# The core is what lies deeper than this share of the bone's radius.
_CORE = 0.6
_TOUCHING = np.ones((3, 3, 3), bool)


def total_volume(labels: Volume) -> np.ndarray:
    """A mask of the volume inside the outer contour. ``labels`` must hold some bone."""
    bone = labels.voxels == BONE
    grid = _grid_for(bone, labels.voxel_um)
    wall = labels.voxels == METASTASIS
    wall |= bone
    bone_cells = grid.largest(bone)
    main = _main_pieces(grid.largest(wall), bone_cells)
    bone &= grid.spread(main)
    hull = convex_hull(bone)
    del bone
    inside_cells, beyond_hull = _enclosed(bone_cells & main, main, grid.largest(hull), grid.cell_um)
    hull |= grid.spread(beyond_hull)
    inside = grid.spread(inside_cells)
    near_wall = ndimage.binary_dilation(main, _TOUCHING)
    _peel(inside, wall, inside_cells, near_wall, grid)
    inside &= hull
    return inside


def _grid_for(bone: np.ndarray, voxel_um: VoxelSize) -> Cells:
    filled = filled_indices(bone)
    extents_um = [len(line) * edge for line, edge in zip(filled, voxel_um, strict=True)]
    # The second term bounds the number of cells when the bone is a speck in a large volume.
    edge_um = max(
        np.median(extents_um) / _CELLS_ACROSS, np.cbrt(bone.size * np.prod(voxel_um) / 4e6)
    )
    return Cells.over(bone.shape, voxel_um, edge_um)


def _main_pieces(wall: np.ndarray, bone: np.ndarray) -> np.ndarray:
    pieces, count = ndimage.label(wall, _TOUCHING)
    bone_in = np.bincount(pieces[bone], minlength=count + 1)
    return (bone_in >= _LEAST_PIECE * bone_in.max())[pieces]


def _enclosed(
    bone: np.ndarray, wall: np.ndarray, hull: np.ndarray, cell_um: VoxelSize
) -> tuple[np.ndarray, np.ndarray]:
    """The cells inside the contour, and those of them that the bone's hull must not cut off."""
    corners = _marrow_in_corners(convex_hull(wall), wall, cell_um)
    bound = convex_hull(hull | corners) | hull if corners.any() else hull
    # No ball may enter through them.
    wall, bone = wall | corners, bone | corners
    depth = distance_to(~bound, cell_um)
    width_um = float(np.median(np.multiply(bound.shape, cell_um)))
    radius_um = min(float(depth[_middle(bound)]), width_um / 2)
    core = depth >= _CORE * radius_um
    # A ball twice the size of the least that stays out of the marrow hardly dips into a breach.
    sealing = next(
        (b for b in _BALLS if _unswept(wall, bound, b * radius_um, cell_um)[core].mean() > 0.9), 1.0
    )
    closed = _bridged(wall, bound, 2 * sealing * radius_um, cell_um)
    inside = closed & bound
    lesion = wall & ~bone
    if lesion.any():
        # A lesion that bulges out is no part of the bone, even where the hull spans a waist.
        inside &= _bridged(bone, bound, 2 * radius_um, cell_um) | core
        # Where a lesion has replaced a whole side, the hull cuts a chord across it. A ball as wide
        # as the bone, rolled inside, restores the curve but cannot enter a bulge.
        room = _unswept(wall | inside, bound, _BALLS[0] * radius_um, cell_um)
        centres = core & (distance_to(~room, cell_um) >= 0.95 * radius_um)
        inside |= distance_to(centres, cell_um) < 0.95 * radius_um
    beyond_hull = ndimage.binary_dilation(inside & ~hull, _TOUCHING)
    return inside | (closed & beyond_hull), beyond_hull


def _middle(hull: np.ndarray) -> tuple[int, ...]:
    return tuple(round(place) for place in ndimage.center_of_mass(hull))


def _bridged(
    wall: np.ndarray, hull: np.ndarray, radius_um: float, cell_um: VoxelSize
) -> np.ndarray:
    """Over a breach, unlike over a hollow in sound cortex, the ball's track is far from bone."""
    closed = _unswept(wall, hull, radius_um, cell_um)
    return closed | (distance_to(closed, cell_um) < distance_to(wall, cell_um) / 2)


def _marrow_in_corners(hull: np.ndarray, wall: np.ndarray, cell_um: VoxelSize) -> np.ndarray:
    """A leaning shaft can leave through a corner of the volume, which then is marrow.

    Unlike the true outside, such a corner hardly touches bone, and opens freely into the middle.
    """
    to_wall = distance_to(wall, cell_um)
    pieces, count = ndimage.label(~hull)
    rim = np.where(ndimage.binary_dilation(hull), pieces, 0)
    touching = np.bincount(rim[to_wall <= 2 * max(cell_um)], minlength=count + 1)
    touching[0] = 0
    apart = touching < np.bincount(rim.ravel(), minlength=count + 1) / 2
    apart[0] = apart[touching.argmax()] = False
    depth = distance_to(~hull, cell_um)
    core = depth >= _CORE * depth[_middle(hull)]
    corners = np.zeros_like(hull)
    for label in np.flatnonzero(apart):
        piece = pieces == label
        channels, _ = ndimage.label(to_wall > 0.5 * to_wall[piece].max())
        if np.intersect1d(channels[core], channels[piece]).any():
            corners |= piece
    return corners


def _unswept(
    wall: np.ndarray, hull: np.ndarray, radius_um: float, cell_um: VoxelSize
) -> np.ndarray:
    """What a ball cannot reach from outside. Bone that the faces cut continues straight on."""
    margins = [int(radius_um / edge) + 2 for edge in cell_um]
    pad = [(margin, margin) for margin in margins]
    centres, count = ndimage.label(distance_to(np.pad(wall, pad, "edge"), cell_um) > radius_um)
    outer = np.bincount(centres[~np.pad(hull, pad, "edge")], minlength=count + 1) > 0
    outer[0] = False
    unswept = distance_to(outer[centres], cell_um) > radius_um
    return unswept[tuple(slice(margin, -margin) for margin in margins)]


def _peel(
    inside: np.ndarray, wall: np.ndarray, cells: np.ndarray, near: np.ndarray, grid: Cells
) -> None:
    """From each outer face of a cell near the wall, clear voxels inwards until the wall is met."""
    for axis, step in itertools.product(range(3), (1, -1)):
        exposed = cells & near & ~np.roll(cells, step, axis)
        np.moveaxis(exposed, axis, 0)[0 if step > 0 else -1] = False
        face = np.argwhere(np.ones(grid.cell_px))
        face = face[face[:, axis] == (0 if step > 0 else grid.cell_px[axis] - 1)]
        rays = (np.argwhere(exposed)[:, None] * grid.cell_px + face).reshape(-1, 3)
        rays = rays[(rays < inside.shape).all(axis=1)]
        room = inside.shape[axis] - rays[:, axis] if step > 0 else rays[:, axis] + 1
        at = np.ravel_multi_index(tuple(rays.T), inside.shape)
        for taken in range(1, 2 * grid.cell_px[axis] - 1):
            clear = ~wall.ravel()[at]
            inside.ravel()[at[clear]] = False
            going = clear & (room > taken)
            at, room = at[going] + step * math.prod(inside.shape[axis + 1 :]), room[going]
