"""Find the stripes in a tile's whole spectrum, where a sample of lines cannot.

That is so for a speck of tissue, for sparse beads, and for stripes that the optics barely resolve.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.sectioning.frames import probed, require_finite
from marginscope.sectioning.mixing import Mixing

Crop = tuple[slice, slice]
_CROP_PX = 512
_AROUND_BINS = 10
# Power over that of the bins around. Noise passes it in fewer than one image in 10,000.
_SHARP = 25


@dataclass(frozen=True, eq=False)
class Carrier:
    """``leaks`` and their ``errors`` are as in ``linefit.LineFit``."""

    wave_rc_per_px: tuple[float, float]
    leaks: NDArray[np.complex128]
    errors: NDArray[np.float64]


def phasor_image(frames: NDArray, mixing: Mixing) -> NDArray[np.complex64]:
    first = frames[0].astype(np.float32)
    table = mixing.table().view(np.complex64)[:, 0]
    phasor = table[0] * first + table[-1]
    for frame, weight in zip(frames[1:], table[1:-1], strict=True):
        phasor += weight * (frame - first)
    return phasor


def brightest_crop(frames: NDArray) -> Crop | None:
    """A window round the brightest part of the tile, or None if the tile is only noise."""
    height, width = frames.shape[1:]
    if min(height, width) < 16:
        return None
    step = max(min(height, width) // 48, 1)
    # Each pixel is paired with the next: detail is shared between the two, noise is not.
    left, right = (frames[:, ::step, x : width - 1 + x : step].sum(0, np.float32) for x in (0, 1))
    both, noise = left + right, (left - right).std(dtype=np.float64)
    require_finite(both)
    if both.max() - both.mean() <= 5.5 * noise and both.std(dtype=np.float64) <= 1.1 * noise:
        return None
    centre = np.unravel_index(cv2.blur(both, (3, 3)).argmax(), both.shape)
    top, start = (
        min(max(int(at) * step - _CROP_PX // 2, 0), max(side - _CROP_PX, 0))
        for at, side in zip(centre, (height, width), strict=True)
    )
    return slice(top, top + _CROP_PX), slice(start, start + _CROP_PX)


def find_carrier(frames: NDArray, mixing: Mixing, dark_counts: float) -> Carrier | None:
    """Weighting the phasor by the specimen's own detail gathers the stripes into one peak."""
    phasor = phasor_image(frames, mixing)
    light = frames.mean(axis=0, dtype=np.float32) - np.float32(dark_counts)
    require_finite(light)
    detail = np.maximum(light - np.median(light[::8, ::8]), 0)
    if not (detail.any() and phasor.any()):
        return None
    flicker, flicker_error = _flicker(phasor, light)
    weighted = (phasor - np.complex64(flicker) * light) * (detail / detail.max())
    pairs = (weighted / np.abs(phasor).max()).view(np.float32).reshape(*light.shape, 2)
    spectrum = cv2.dft(pairs).view(np.complex64)[..., 0]
    power = spectrum.real**2 + spectrum.imag**2
    edge = _AROUND_BINS
    around = cv2.blur(np.pad(power, edge, "wrap"), (2 * edge + 1,) * 2)[edge:-edge, edge:-edge]
    # Rounding errors have peaks too, in parts of the spectrum that hold nothing else.
    sharpness = power / (around + 1e-6 * power.max() + 1e-30)
    row, column = np.unravel_index(np.argmax(power * (sharpness > _SHARP)), power.shape)
    if sharpness[row, column] <= _SHARP:
        row, column = np.unravel_index(np.argmax(power * (sharpness > _SHARP / 3)), power.shape)
    if sharpness[row, column] * _gain_between_bins(weighted, row, column) <= _SHARP:
        # A lone speck has a broad peak, which counts if it has no twin at the opposite frequency.
        row, column = np.unravel_index(power.argmax(), power.shape)
        if around[row, column] <= 20 * around[-row, -column]:
            return None
    wave = float(np.fft.fftfreq(len(power))[row]), float(np.fft.fftfreq(power.shape[1])[column])
    if math.hypot(*np.multiply(wave, power.shape)) < 2:
        return None
    peak = complex(spectrum[row, column])
    steps = spectrum[-row, -column] / peak.conjugate()
    steps_error = math.sqrt(max(around[-row, -column], 0)) / abs(peak)
    leaks = np.array([flicker - steps * flicker.conjugate(), 0, steps])
    return Carrier(wave, leaks, np.array([flicker_error, flicker_error, steps_error]))


def _gain_between_bins(image: NDArray, row: np.intp, column: np.intp) -> float:
    """The highest power within half a bin, over the bin's own. A tone there loses up to 5/6."""
    down, along = (
        np.exp(-1j * math.tau / side * np.outer(at + np.arange(-2, 3) / 4, np.arange(side)))
        for at, side in zip((row, column), image.shape, strict=True)
    )
    power = np.abs(down @ probed(image, along)) ** 2
    return float(power.max() / (power[2, 2] + 1e-300))


def _flicker(phasor: NDArray, light: NDArray) -> tuple[complex, float]:
    """The phasor's mean over the light's, and how much the frequencies beside zero hold."""
    taper = np.outer(*(np.hanning(side + 2)[1:-1].astype(np.float32) for side in light.shape))
    down, along = (
        np.exp(math.tau * 1j / side * np.outer(np.arange(-4, 5), np.arange(side)))
        for side in light.shape
    )
    low = down @ probed(phasor * taper, along)
    low /= np.vecdot(np.abs(light), taper).sum() + 1e-30
    flicker = complex(low[4, 4])
    low[3:6, 3:6] = 0
    return flicker, math.sqrt(np.vdot(low, low).real / 72)
