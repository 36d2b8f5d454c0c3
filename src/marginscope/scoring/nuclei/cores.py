"""From a relief to the cores of nuclei, and from those to their outlines.

A blurred convex body curves down in every direction, whatever its size. Where two touch, the
surface curves up along the line between them. So in a map of that doming each nucleus is an island.
"""

from typing import NamedTuple

import numpy as np

from marginscope.kernels import kernel


class Rules(NamedTuple):
    """Shares are of a bright nucleus's height, unless said otherwise."""

    neck_weight: float = 12.0  # how much more an upward curve counts than a downward one
    ridge_share: float = 0.06  # a curve below this share of the one across it counts as upward
    height_weight: float = 0.055  # lets the flat top of a large nucleus count as domed
    mid_grey_noise: float = 2.0  # the doming that maps to mid-grey, in standard deviations...
    mid_grey_share: float = 0.05  # ...and in heights of a bright nucleus
    least_signal_to_noise: float = 9.0
    least_share: float = 0.09
    least_contrast: float = 0.02  # of the local brightness
    faint_share: float = 0.18  # below this, a membrane could be as bright
    membrane_relief: float = 0.65  # how much of its height a membrane may vary by along its length
    ridge_relief: float = 0.4  # the same for a bright fibre or stripe
    plateau_relief: float = 0.3  # and for the way from a wide fibre's corner to its middle
    outline_share: float = 0.45  # of the nucleus's own height


_LINES, _POINTS = 24, 4


@kernel(inline="always")
def _least_height(
    surface: np.float32, noise: np.float32, bright: float, rules: Rules
) -> np.float32:
    return max(
        np.float32(rules.least_signal_to_noise) * noise,
        np.float32(rules.least_share * bright),
        np.float32(rules.least_contrast) * abs(surface),
    )


@kernel(fastmath=True)
def map_doming(
    surface: np.ndarray,
    height: np.ndarray,
    variance: np.ndarray,
    noise_gain: float,
    bright: float,
    curve_gain: float,
    rules: Rules,
    grey: np.ndarray,
) -> None:
    """Grey levels that rise with the doming, and are zero in necks and on the ground."""
    f = np.float32
    rows, columns = variance.shape
    margin = (surface.shape[0] - rows) // 2
    for row in range(rows):
        at = row + margin
        above, here = surface[at - 1, margin - 1 :], surface[at, margin - 1 :]
        below, rise = surface[at + 1, margin - 1 :], height[at, margin:]
        spread, out = variance[row], grey[row]
        for i in range(columns):
            centre = here[i + 1]
            across = here[i] + here[i + 2] - f(2) * centre
            down = above[i + 1] + below[i + 1] - f(2) * centre
            twist = f(0.5) * (above[i] + below[i + 2] - above[i + 2] - below[i])
            gap = np.sqrt((across - down) * (across - down) + twist * twist)
            weak, strong = f(0.5) * (across + down + gap), f(0.5) * (across + down - gap)
            neck = max(weak - f(rules.ridge_share) * strong, f(0))
            curve = -(across + down) - f(rules.neck_weight) * neck
            doming = max(f(curve_gain) * curve + f(rules.height_weight) * rise[i], f(0))
            noise = f(noise_gain) * np.sqrt(max(spread[i], f(0)))
            mid = f(rules.mid_grey_noise) * noise + f(rules.mid_grey_share * bright)
            raised = f(2) * rise[i] > _least_height(centre, noise, bright, rules)
            out[i] = np.int32(f(255) * doming / (doming + mid) + f(0.5) if raised else f(0))


@kernel()
def judge_cores(
    cores: np.ndarray,
    grey: np.ndarray,
    surface: np.ndarray,
    height: np.ndarray,
    variance: np.ndarray,
    noise_gain: float,
    bright: float,
    rules: Rules,
) -> np.ndarray:
    """The height at which to outline each core, or zero for one that is no nucleus."""
    margin = (surface.shape[0] - cores.shape[0]) // 2
    summits = _find_summits(cores, grey)
    steps = _line_steps(margin, surface.shape[1])
    flat, heights = surface.ravel(), height.ravel()
    outline = np.zeros(len(summits), np.float32)
    for core in range(1, len(summits)):
        row, column = divmod(summits[core], cores.shape[1])
        at = (row + margin) * surface.shape[1] + column + margin
        rise = height[row + margin, column + margin]
        noise = np.float32(noise_gain * np.sqrt(max(variance[row, column], 0)))
        if rise <= _least_height(flat[at], noise, bright, rules):
            continue
        # A crowd of nuclei is often level over a short line by chance, but not over a long one.
        if _on_level_line(flat, at, steps, _POINTS, rules.ridge_relief * rise):
            continue
        tolerance = rules.plateau_relief * rise
        if _leads_to_ground(flat, heights, surface.shape, margin, at, steps, tolerance):
            continue
        faint = rise < rules.faint_share * bright
        if faint and _on_level_line(flat, at, steps, _POINTS // 2, rules.membrane_relief * rise):
            continue
        outline[core] = rules.outline_share * rise
    return outline


@kernel()
def _on_level_line(
    surface: np.ndarray, at: int, steps: np.ndarray, points: int, tolerance: float
) -> bool:
    """Whether the surface keeps its level for `points` points either way along any line."""
    level, last = surface[at], surface.size - 1
    for line in range(_LINES):
        for point in range(points - 1, -1, -1):
            ahead = surface[np.uint64(min(at + steps[line, point], last))]
            behind = surface[np.uint64(max(at - steps[line, point], 0))]
            if max(abs(ahead - level), abs(behind - level)) > tolerance:
                break
        else:
            return True
    return False


@kernel()
def _leads_to_ground(
    levels: np.ndarray,
    heights: np.ndarray,
    shape: tuple[int, ...],
    margin: int,
    at: int,
    steps: np.ndarray,
    tolerance: float,
) -> bool:
    """Whether a level path leads to the ground, as from a corner too narrow to count as ground."""
    rows, columns = shape
    for ray in range(_LINES):
        line, way = ray // 2 * 2, 1 - ray % 2 * 2
        end = min(max(at + way * steps[line, _POINTS - 1], 0), levels.size - 1)
        if abs(levels[end] - levels[at]) > tolerance or heights[end] > tolerance:
            continue
        row, column = divmod(end, columns)
        # The margin only repeats the edge, so it is level whatever lies there.
        level = margin <= row < rows - margin and margin <= column < columns - margin
        for point in range(_POINTS - 1):
            level = level and abs(levels[at + way * steps[line, point]] - levels[at]) <= tolerance
        if level:
            return True
    return False


@kernel()
def _find_summits(cores: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """The flat index of each core's most domed pixel."""
    count = 0
    for owner in cores.ravel():
        count = max(count, owner)
    best = np.zeros(count + 1, np.int64)
    rows, columns = cores.shape
    inside = np.empty(columns + 1, np.uint32)
    for row in range(rows):
        owners, levels = cores[row], grey[row]
        # Listing the cores' pixels without a branch is faster than testing each in turn.
        n = np.uint64(0)
        for i in range(columns):
            inside[n] = i
            n += np.uint64(owners[i] != 0)
        for j in range(n):
            column = inside[j]
            at = np.uint32(owners[column])
            best[at] = max(best[at], np.int64(levels[column]) << 32 | row * columns + column)
    for core in range(count + 1):
        best[core] &= 0xFFFFFFFF
    return best


@kernel()
def _line_steps(reach: int, stride: int) -> np.ndarray:
    """Flat offsets, none negative, to points along a fan of lines out to twice `reach`."""
    steps = np.empty((_LINES, _POINTS), np.int64)
    for line in range(_LINES):
        angle = np.pi * line / _LINES
        for point in range(_POINTS):
            length = 2 * reach * (point + 1) / _POINTS
            down, across = round(length * np.sin(angle)), round(length * np.cos(angle))
            steps[line, point] = abs(down * stride + across)
    return steps


@kernel()
def grow_cores(
    cores: np.ndarray, height: np.ndarray, outline: np.ndarray, labels: np.ndarray
) -> None:
    """Number the nuclei, and give each the pixels next to its core that reach its outline."""
    numbers = np.zeros(outline.size, np.int32)
    count = 0
    for core in range(outline.size):
        if outline[core] > 0:
            count += 1
            numbers[core] = count
    rows, columns = cores.shape
    margin = (height.shape[0] - rows) // 2
    line, nearest = np.zeros((2, columns + 2), np.uint32)
    needed = np.empty(columns, np.float32)
    for row in range(rows):
        above, here, below = cores[max(row - 1, 0)], cores[row], cores[min(row + 1, rows - 1)]
        out, rise = labels[row], height[row + margin, margin:]
        for i in range(columns):
            line[i + 1] = here[i]
        for i in range(columns):
            up, down = np.uint32(above[i]), np.uint32(below[i])
            left, own, right = line[i], line[i + 1], line[i + 2]
            near = up | down * (up == 0)
            near = right | near * (right == 0)
            near = left | near * (left == 0)
            nearest[i] = own | near * (own == 0)
        for i in range(columns):
            out[i], needed[i] = numbers[nearest[i]], outline[nearest[i]]
        for i in range(columns):
            out[i] *= (here[i] != 0) | (rise[i] >= needed[i])
