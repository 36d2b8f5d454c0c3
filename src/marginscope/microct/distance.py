"""Exact Euclidean distances in anisotropic volumes, a plane at a time to spare memory."""

from collections.abc import Iterator

import numpy as np

from marginscope.kernels import kernel
from marginscope.microct.volume import VoxelSize

FAR = np.iinfo(np.uint16).max
"""The count of planes that stands for no target at all."""


def planes_to_target(target: np.ndarray) -> np.ndarray:
    """For each voxel, how many planes away the nearest true voxel of its column is."""
    steps = np.empty(target.shape, np.uint16)
    _count_planes(
        np.ascontiguousarray(target).reshape(len(target), -1), steps.reshape(len(steps), -1)
    )
    return steps


def distance_planes(target: np.ndarray, voxel: VoxelSize) -> Iterator[np.ndarray]:
    """Each plane's distances, centre to centre, to the nearest true voxel; inf if there is none."""
    dz, dy, dx = map(float, voxel)
    steps = planes_to_target(target)
    columns = np.flatnonzero((steps[0] < FAR).any(axis=0))
    for plane in steps:
        yield _plane_distances(plane, columns, dz, dy, dx)


def distance_to(target: np.ndarray, voxel: VoxelSize) -> np.ndarray:
    """All of ``distance_planes`` at once, for small volumes."""
    return np.stack(list(distance_planes(target, voxel)))


@kernel()
def _count_planes(target: np.ndarray, steps: np.ndarray) -> None:
    depth, area = target.shape
    for i in range(area):
        steps[0, i] = 0 if target[0, i] else FAR
    for z in range(1, depth):
        hit, before, here = target[z], steps[z - 1], steps[z]
        for i in range(area):
            here[i] = 0 if hit[i] else min(before[i] + 1, FAR)
    for z in range(depth - 2, -1, -1):
        after, here = steps[z + 1], steps[z]
        for i in range(area):
            here[i] = min(here[i], after[i] + 1)


@kernel()
def _plane_distances(
    steps: np.ndarray, columns: np.ndarray, dz: float, dy: float, dx: float
) -> np.ndarray:
    """Only ``columns`` hold any target, which for a small lesion spares most of the work."""
    height, width = steps.shape
    result = np.full((height, width), np.inf, np.float32)
    if not len(columns):
        return result
    longest = max(height, width)
    places, values, work = np.empty(longest), np.empty(longest), np.empty((3, longest + 1))
    down = np.empty((len(columns), height))
    for index, x in enumerate(columns):
        count = 0
        for y in range(height):
            if steps[y, x] < FAR:
                places[count], values[count] = y * dy, (steps[y, x] * dz) ** 2
                count += 1
        _lower_envelope(places[:count], values[:count], dy, work, down[index])
    across = np.empty(width)
    for index, x in enumerate(columns):
        places[index] = x * dx
    for y in range(height):
        for index in range(len(columns)):
            values[index] = down[index, y]
        _lower_envelope(places[: len(columns)], values[: len(columns)], dx, work, across)
        for x in range(width):
            result[y, x] = np.sqrt(np.float32(across[x]))
    return result


@kernel()
def _lower_envelope(
    places: np.ndarray, values: np.ndarray, step: float, work: np.ndarray, out: np.ndarray
) -> None:
    """out[i] = min(values + (i * step - places)²), after Felzenszwalb and Huttenlocher."""
    place, lifted, start = work[0], work[1], work[2]
    top = 0
    place[0], lifted[0], start[0] = places[0], values[0] + places[0] ** 2, -np.inf
    for index in range(1, len(places)):
        here, height = places[index], values[index] + places[index] ** 2
        while height - lifted[top] <= 2 * start[top] * (here - place[top]):
            top -= 1
        crossing = (height - lifted[top]) / (2 * (here - place[top]))
        top += 1
        place[top], lifted[top], start[top] = here, height, crossing
    start[top + 1] = np.inf
    top = 0
    for index in range(len(out)):
        at = index * step
        while start[top + 1] < at:
            top += 1
        out[index] = max(lifted[top] + at * (at - 2 * place[top]), 0.0)
