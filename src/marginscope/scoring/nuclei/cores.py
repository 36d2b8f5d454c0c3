"""From a relief to the cores of nuclei, and from those to their outlines.

A blurred convex body curves down in every direction, whatever its size. Where two touch, the
surface curves up along the line between them. So in a map of that doming each nucleus is an island.
"""

from typing import NamedTuple

import numpy as np

from marginscope.kernels import kernel


class Rules(NamedTuple):
    neck_weight: float = 12.0  # how much more an upward curve counts than a downward one
    ridge_share: float = 0.06  # a curve this much weaker than the one across it counts as upward
    height_weight: float = 0.055  # lets the flat top of a large nucleus count as domed
    mid_grey_noise: float = 2.0  # the doming that maps to mid-grey, in standard deviations...
    mid_grey_share: float = 0.05  # ...and in heights of a bright nucleus
    least_signal_to_noise: float = 9.0
    least_share: float = 0.09  # of a bright nucleus's height
    least_contrast: float = 0.02  # of the local brightness
    faint_share: float = 0.18  # below this, a membrane could be as bright
    faint_relief: float = 0.65  # how uneven the flattest line through a faint one must be...
    bright_relief: float = 0.15  # ...and through any other, as shares of its height
    outline_share: float = 0.45


_LINES = 12


@kernel(inline="always")
def _least_height(surface: float, noise: float, bright: float, rules: Rules) -> np.float32:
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
    flat = surface.ravel()
    outline = np.zeros(len(summits), np.float32)
    for core in range(1, len(summits)):
        row, column = divmod(summits[core], cores.shape[1])
        at = (row + margin) * surface.shape[1] + column + margin
        rise = height[row + margin, column + margin]
        noise = np.float32(noise_gain * np.sqrt(max(variance[row, column], 0)))
        if rise <= _least_height(flat[at], noise, bright, rules):
            continue
        flattest = np.float32(np.inf)
        for line in range(_LINES):
            change = np.float32(0)
            for point in range(4):
                change = max(change, abs(flat[at + steps[line, point]] - flat[at]))
            flattest = min(flattest, change)
        faint = rise < rules.faint_share * bright
        if flattest > rise * (rules.faint_relief if faint else rules.bright_relief):
            outline[core] = rules.outline_share * rise
    return outline


@kernel()
def _find_summits(cores: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """The flat index of each core's most domed pixel."""
    owners, levels = cores.ravel(), grey.ravel()
    count = 0
    for i in range(owners.size):
        count = max(count, owners[i])
    best = np.zeros(count + 1, np.int64)
    for i in range(owners.size):
        if owners[i]:
            best[owners[i]] = max(best[owners[i]], np.int64(levels[i]) << 32 | i)
    for core in range(count + 1):
        best[core] &= 0xFFFFFFFF
    return best


@kernel()
def _line_steps(reach: int, stride: int) -> np.ndarray:
    """Flat offsets to four points on each of a fan of lines through a pixel."""
    steps = np.empty((_LINES, 4), np.int64)
    for line in range(_LINES):
        angle = np.pi * line / _LINES
        for point, share in enumerate((-1.0, -0.5, 0.5, 1.0)):
            down, across = share * reach * np.sin(angle), share * reach * np.cos(angle)
            steps[line, point] = round(down) * stride + round(across)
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
    line = np.zeros(columns + 2, np.int32)
    for row in range(rows):
        above, here, below = cores[max(row - 1, 0)], cores[row], cores[min(row + 1, rows - 1)]
        out, rise = labels[row], height[row + margin, margin:]
        for i in range(columns):
            line[i + 1] = here[i]
        for i in range(columns):
            up, down, left, own, right = above[i], below[i], line[i], line[i + 1], line[i + 2]
            beside, beyond = left if left != 0 else right, up if up != 0 else down
            near = beside if beside != 0 else beyond
            out[i] = own if own != 0 else near
        for i in range(columns):
            owner = np.uint32(out[i])
            if owner != 0:
                out[i] = numbers[owner] * ((here[i] != 0) | (rise[i] >= outline[owner]))
