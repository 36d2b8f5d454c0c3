"""Find the stripes' wave vector in a tile."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.sectioning.frames import require_finite
from marginscope.sectioning.lines import Lines, sample_lines, strongest_frequency
from marginscope.sectioning.mixing import Mixing

FIRST_LINES = 32
_CROP_PX = 512


@dataclass(frozen=True, eq=False)
class Crossing:
    """Lines, and the strongest frequency along them in cycles a pixel."""

    lines: Lines
    phasor: NDArray[np.complex64]
    mean: NDArray[np.float32]
    frequency: float
    prominence: float

    @property
    def cycles(self) -> float:
        """How many stripes a line crosses; zero if the frequency does not stand out."""
        chance = 1 + 9 / math.sqrt(len(self.mean))
        return abs(self.frequency) * self.lines.length_px * (self.prominence > chance)


def cross_stripes(frames: NDArray, mixing: Mixing, first_axis: int = 1) -> Crossing:
    """Lines along whichever axis shows the stripes well."""
    tried = []
    for axis in (first_axis, 1 - first_axis):
        lines = sample_lines(frames, axis, FIRST_LINES)
        phasor, mean = lines.mixed(mixing)
        tried.append(Crossing(lines, phasor, mean, *strongest_frequency(phasor, mean)))
        if tried[-1].cycles >= 4:
            break
    return max(tried, key=lambda crossing: (crossing.cycles, crossing.lines.length_px))


def phasor_image(frames: NDArray, mixing: Mixing) -> NDArray[np.complex64]:
    first = frames[0].astype(np.float32)
    table = mixing.table().view(np.complex64)[:, 0]
    phasor = table[0] * first + table[-1]
    for frame, weight in zip(frames[1:], table[1:-1], strict=True):
        phasor += weight * (frame - first)
    return phasor


def busiest_crop(frames: NDArray) -> tuple[slice, slice] | None:
    """A window round the brightest part of the tile, or None if the tile is only noise."""
    height, width = frames.shape[1:]
    step = max(min(height, width) // 64, 1)
    # Each pixel is paired with the next: detail is shared between the two, noise is not.
    left, right = (frames[:, ::step, x : width - 1 + x : step].sum(0, np.float32) for x in (0, 1))
    if left.size < 256:
        return None
    require_finite(left)
    both, apart = left + right, left - right
    if np.abs(both - both.mean()).max() <= 5.5 * apart.std() and both.std() <= 1.1 * apart.std():
        return None
    row, column = np.unravel_index(cv2.blur(both, (3, 3)).argmax(), both.shape)
    top = int(np.clip(row * step - _CROP_PX // 2, 0, max(height - _CROP_PX, 0)))
    start = int(np.clip(column * step - _CROP_PX // 2, 0, max(width - _CROP_PX, 0)))
    return slice(top, top + _CROP_PX), slice(start, start + _CROP_PX)


def faint_wave(phasor: NDArray, mean: NDArray) -> tuple[float, float] | None:
    """The wave vector of stripes that lines miss: on a speck, on sparse beads, or near Nyquist.

    Weighting the phasor by the specimen's own detail gathers the signal into one sharp peak.
    """
    detail = np.maximum(mean - np.float32(np.median(mean[::4, ::4])), 0)
    if not detail.any():
        return None
    phasor = phasor - phasor.mean() / np.abs(mean).mean() * mean
    weighted = phasor * (detail / detail.max())
    weighted /= max(np.abs(weighted).max(), 1e-30)
    spectrum = cv2.dft(weighted.view(np.float32).reshape(*mean.shape, 2))
    power = spectrum[..., 0] ** 2 + spectrum[..., 1] ** 2
    around = cv2.blur(np.pad(power, 10, mode="wrap"), (21, 21))[10:-10, 10:-10]
    # Rounding errors have peaks too, in parts of the spectrum that hold nothing else.
    sharpness = power / (around + 1e-6 * power.max() + 1e-30)
    strongest = np.unravel_index(power.argmax(), power.shape)
    peak = np.unravel_index(sharpness.argmax(), power.shape)
    if sharpness[strongest] > 25 or sharpness[peak] <= 25:
        peak = strongest
    wave = [(index / size + 0.5) % 1 - 0.5 for index, size in zip(peak, power.shape, strict=True)]
    # A lone speck has a broad peak, which counts if it has no twin at the opposite frequency.
    lone = around[peak] > 20 * around[-peak[0], -peak[1]]
    cycles = math.hypot(wave[0] * mean.shape[0], wave[1] * mean.shape[1])
    return (wave[0], wave[1]) if (sharpness[peak] > 25 or lone) and cycles >= 2 else None
