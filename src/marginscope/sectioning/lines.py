"""A sparse sample of a tile: short lines, scattered evenly, that cross the stripes."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.kernels import kernel
from marginscope.sectioning.frames import require_finite
from marginscope.sectioning.mixing import Mixing

LINE_PX = 256
_GOLDEN = 0.6180339887498949


@dataclass(frozen=True, eq=False)
class Lines:
    """``counts`` is (line, frame, pixel). Lines start at ``starts_rc`` and run along ``axis``."""

    counts: NDArray[np.float32]
    starts_rc: NDArray[np.int64]
    axis: int

    @property
    def length_px(self) -> int:
        return self.counts.shape[2]

    def mixed(self, mixing: Mixing) -> tuple[NDArray[np.complex64], NDArray[np.float32]]:
        """The phasor and the frames' mean, each (line, pixel)."""
        return _mix_lines(self.counts, mixing.table())


def sample_lines(frames: NDArray, axis: int, count: int) -> Lines:
    return lines_at(frames, axis, _scatter(frames.shape[1:], axis, count))


def lines_at(frames: NDArray, axis: int, starts_rc: NDArray) -> Lines:
    counts = _gather(frames, starts_rc, axis, min(LINE_PX, frames.shape[1 + axis]))
    if frames.dtype.kind == "f":
        require_finite(counts)
    return Lines(counts, starts_rc, axis)


@lru_cache(maxsize=64)
def _scatter(shape: tuple[int, int], axis: int, count: int) -> NDArray[np.int64]:
    """Evenly spaced across the lines, and along them by the golden ratio, which never clumps."""
    along, across = shape[axis], shape[1 - axis]
    steps = np.arange(min(count, across * -(-along // LINE_PX))) + 0.5
    starts = np.empty((len(steps), 2), np.int64)
    starts[:, 1 - axis] = steps * across / len(steps)
    # Some lines are pushed against each end, which would otherwise hardly be sampled.
    wanted = steps * _GOLDEN % 1 * along - LINE_PX / 2
    starts[:, axis] = np.clip(wanted, 0, max(along - LINE_PX, 0))
    return starts


def strongest_frequency(phasor: NDArray, mean: NDArray) -> tuple[float, float]:
    """The lines' strongest frequency in cycles a pixel, and its power over that of its neighbours.

    The specimen cancels between frames, so the search cannot lock on to its texture.
    """
    pairs = _without_flicker(phasor, mean).view(np.float32).reshape(*phasor.shape, 2)
    return _spectral_peak(cv2.dft(pairs, flags=cv2.DFT_ROWS))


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
def _mix_lines(counts: NDArray, table: NDArray) -> tuple[NDArray, NDArray]:
    lines, count, length = counts.shape
    phasor = np.empty((lines, length), np.complex64)
    mean = np.empty((lines, length), np.float32)
    share = np.float32(1 / count)
    offset = np.complex64(complex(table[count, 0], table[count, 1]))
    for line in range(lines):
        first = counts[line, 0]
        weight = np.complex64(complex(table[0, 0], table[0, 1]))
        for x in range(length):
            phasor[line, x] = weight * first[x] + offset
            mean[line, x] = first[x]
        for index in range(1, count):
            weight = np.complex64(complex(table[index, 0], table[index, 1]))
            for x in range(length):
                excess = counts[line, index, x] - first[x]
                phasor[line, x] += weight * excess
                mean[line, x] += share * excess
    return phasor, mean


@kernel(fastmath=True)
def flicker_leak(phasor: NDArray, mean: NDArray) -> complex:
    """Roughly how much of the frames' mean unequal gains have let into the phasor."""
    leaked, light = 0j, 1e-300
    for line in range(len(mean)):
        for x in range(mean.shape[1]):
            leaked += phasor[line, x]
            light += abs(mean[line, x])
    return leaked / light


@kernel(fastmath=True)
def _without_flicker(phasor: NDArray, mean: NDArray) -> NDArray:
    leak = np.complex64(flicker_leak(phasor, mean))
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
