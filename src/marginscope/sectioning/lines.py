"""A sparse sample of a tile: short lines, scattered evenly, that cross the stripes."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.kernels import kernel
from marginscope.sectioning.frames import require_finite
from marginscope.sectioning.mixing import Mixing

_LINE_PX = 256
_FIRST_LINES = 32
_GOLDEN = 0.6180339887498949
_WHOLE = (slice(0, None), slice(0, None))


@dataclass(frozen=True, eq=False)
class Lines:
    """``counts`` is (line, frame, pixel); ``phasor`` and the frames' ``mean`` are (line, pixel).

    Each line starts at ``starts_rc`` in the tile and runs along ``axis``, within ``window``.
    ``usable`` is 0 where a frame has the highest value of all, which may be the camera's limit.
    """

    counts: NDArray[np.float32]
    phasor: NDArray[np.complex64]
    mean: NDArray[np.float32]
    usable: NDArray[np.float32]
    starts_rc: NDArray[np.int64]
    axis: int
    window: tuple[slice, slice]

    @property
    def length_px(self) -> int:
        return self.counts.shape[2]


def cross_stripes(frames: NDArray, mixing: Mixing, first_axis: int) -> tuple[Lines, float, bool]:
    """Lines along the axis that shows the stripes better, and their frequency in cycles a pixel.

    The last value is false if that frequency does not stand out as stripes should. The specimen
    cancels in the phasor, so the search cannot lock on to its texture.
    """
    tried = []
    for axis in (first_axis, 1 - first_axis):
        lines = sample_lines(frames, mixing, axis, _FIRST_LINES)
        phasor = _without_flicker(lines.phasor, lines.mean)
        pairs = phasor.view(np.float32).reshape(*phasor.shape, 2)
        frequency, prominence = _spectral_peak(cv2.dft(pairs, flags=cv2.DFT_ROWS))
        stands_out = prominence > 1 + 9 / math.sqrt(len(phasor))
        tried.append((abs(frequency) * lines.length_px * stands_out, lines, frequency))
        if tried[-1][0] >= 4:
            break
    cycles, lines, frequency = max(tried, key=lambda each: (each[0], each[1].length_px))
    return lines, frequency, cycles >= 1


def sample_lines(
    frames: NDArray, mixing: Mixing, axis: int, count: int, window: tuple[slice, slice] = _WHOLE
) -> Lines:
    """Up to ``count`` lines; fewer if that many would overlap."""
    starts = _scatter(frames[0][window].shape, axis, count)
    return lines_at(frames, mixing, axis, np.add(starts, [part.start for part in window]), window)


def lines_at(
    frames: NDArray, mixing: Mixing, axis: int, starts_rc: NDArray, window: tuple[slice, slice]
) -> Lines:
    counts = _gather(frames, starts_rc, axis, min(_LINE_PX, frames.shape[1 + axis]))
    if frames.dtype.kind == "f":
        require_finite(counts)
    return Lines(counts, *_mix_lines(counts, mixing.table(), counts.max()), starts_rc, axis, window)


@lru_cache(maxsize=64)
def _scatter(shape: tuple[int, int], axis: int, count: int) -> NDArray[np.int64]:
    """Evenly spaced across the lines, and along them by the golden ratio, which never clumps."""
    along, across = shape[axis], shape[1 - axis]
    steps = np.arange(min(count, across * -(-along // _LINE_PX))) + 0.5
    starts = np.empty((len(steps), 2), np.int64)
    starts[:, 1 - axis] = steps * across / len(steps)
    # Some lines are pushed against each end, which would otherwise hardly be sampled.
    wanted = steps * _GOLDEN % 1 * along - _LINE_PX / 2
    starts[:, axis] = np.clip(wanted, 0, max(along - _LINE_PX, 0))
    return starts


@kernel()
def _gather(frames: NDArray, starts_rc: NDArray, axis: int, length: int) -> NDArray:
    counts = np.empty((len(starts_rc), len(frames), length), np.float32)
    for line in range(len(starts_rc)):
        row, column = starts_rc[line, 0], starts_rc[line, 1]
        for index in range(len(frames)):
            out = counts[line, index]
            if axis:
                along_row = frames[index, row, column:]
                for x in range(length):
                    out[x] = along_row[x]
            else:
                for x in range(length):
                    out[x] = frames[index, row + x, column]
    return counts


@kernel(fastmath=True)
def _mix_lines(counts: NDArray, table: NDArray, top: float) -> tuple[NDArray, NDArray, NDArray]:
    lines, count, length = counts.shape
    phasor = np.empty((lines, length), np.complex64)
    mean, usable = np.empty((lines, length), np.float32), np.empty((lines, length), np.float32)
    real, imaginary = np.empty(length, np.float32), np.empty(length, np.float32)
    share = np.float32(1 / count)
    for line in range(lines):
        first, level, keep = counts[line, 0], mean[line], usable[line]
        re, im, re_offset, im_offset = table[0, 0], table[0, 1], table[count, 0], table[count, 1]
        for x in range(length):
            real[x], imaginary[x] = re * first[x] + re_offset, im * first[x] + im_offset
            level[x], keep[x] = first[x], np.float32(first[x] < top)
        for index in range(1, count):
            frame, re, im = counts[line, index], table[index, 0], table[index, 1]
            for x in range(length):
                excess = frame[x] - first[x]
                real[x] += re * excess
                imaginary[x] += im * excess
                level[x] += share * excess
                keep[x] *= np.float32(frame[x] < top)
        for x in range(length):
            phasor[line, x] = complex(real[x], imaginary[x])
    return phasor, mean, usable


@kernel(fastmath=True)
def flicker_leak(phasor: NDArray, mean: NDArray) -> tuple[complex, float]:
    """Roughly how much of the frames' mean unequal gains let into the phasor; and its level."""
    leaked, light = 0j, 1e-30
    for line in range(len(mean)):
        real = imaginary = level = np.float32(0)
        for x in range(mean.shape[1]):
            real += phasor[line, x].real
            imaginary += phasor[line, x].imag
            level += abs(mean[line, x])
        leaked += complex(real, imaginary)
        light += float(level)
    return leaked / light, light / mean.size


@kernel(fastmath=True)
def _without_flicker(phasor: NDArray, mean: NDArray) -> NDArray:
    leak = np.complex64(flicker_leak(phasor, mean)[0])
    out = np.empty_like(phasor)
    for line in range(len(mean)):
        for x in range(mean.shape[1]):
            out[line, x] = phasor[line, x] - leak * mean[line, x]
    return out


@kernel(fastmath=True)
def _spectral_peak(spectra: NDArray) -> tuple[float, float]:
    length = spectra.shape[1]
    power = np.zeros(length)
    for line in range(len(spectra)):
        for x in range(length):
            power[x] += np.float64(spectra[line, x, 0]) ** 2 + np.float64(spectra[line, x, 1]) ** 2
    peak = 0
    for x in range(length):
        if power[x] > power[peak]:
            peak = x
    before = after = 1e-300
    for step in range(3, 7):
        before += power[(peak - step) % length] / 4
        after += power[(peak + step) % length] / 4
    level = min(before, after)
    left = np.sqrt(max(power[(peak - 1) % length] - level, 0.0))
    right = np.sqrt(max(power[(peak + 1) % length] - level, 0.0))
    top = np.sqrt(max(power[peak] - level, 1e-300))
    # Under a rectangular window, a tone shares its amplitude between two bins by its distance.
    cycles = peak + (right / (top + right) if right > left else -left / (top + left))
    return (cycles / length + 0.5) % 1 - 0.5, power[peak] / max(before, after)
