"""Measure the stripes precisely, for calibration; and quickly, for focusing."""

import cmath
import math
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from marginscope.sectioning import stepping
from marginscope.sectioning.carrier import phasor_image
from marginscope.sectioning.correction import find_correction
from marginscope.sectioning.frames import as_frames, probed
from marginscope.sectioning.patterns import Pattern
from marginscope.sectioning.sensor import UNKNOWN_SENSOR, Sensor

_BLOCK_PX = 8
_PATCH_PERIODS = 8
_MOST_ROWS = 260


def estimate_pattern(
    frames: ArrayLike, near: Pattern | None = None, sensor: Sensor = UNKNOWN_SENSOR
) -> Pattern | None:
    """The stripes in ``frames`` (N, H, W), or None if they do not show or do not step.

    The wave vector points the way that makes the phases rise, or the same way as that of ``near``.
    The modulation is the amplitude over the light above ``sensor.dark_counts``.
    """
    stack = as_frames(frames, least=3)
    expected = near if near and len(near.phases_rad) == len(stack) else None
    found = find_correction(stack, expected, sensor, thorough=True)
    if found.pattern is None or not found.stepped:
        return None
    wave, total = _refine(phasor_image(stack, found.mixing), found.pattern.wave_rc_per_px)
    phases = np.array(found.pattern.phases_rad) - found.origin_rad + cmath.phase(total)
    if near and np.dot(wave, near.wave_rc_per_px) < 0:
        wave, phases = -wave, -phases
    phases -= math.tau * round(phases[0] / math.tau)
    light = float(stack.mean()) - (sensor.dark_counts or 0)
    modulation = abs(total) / light if light > 0 else None
    return Pattern((float(wave[0]), float(wave[1])), tuple(phases.tolist()), modulation)


def realigned(pattern: Pattern, frames: ArrayLike, sensor: Sensor = UNKNOWN_SENSOR) -> Pattern:
    """The calibrated ``pattern``, moved to where the stripes lie in ``frames`` (N, H, W).

    Its wave and steps are kept. It is returned itself unless the frames show that wave and those
    steps clearly, so glass or a faulty tile changes nothing.
    """
    stack = as_frames(frames)
    if len(stack) != len(pattern.phases_rad):
        return pattern
    found = find_correction(stack, pattern, sensor)
    if (
        found.pattern is None
        or not found.stepped
        or not stepping.can_section(found.pattern, pattern, stack.shape[1:])
        or stepping.steps_differ(found.pattern, pattern)
        or not (shift_rad := stepping.phase_shift_rad(stack, pattern))
    ):
        return pattern
    return replace(pattern, phases_rad=tuple(phase + shift_rad for phase in pattern.phases_rad))


def pattern_contrast(frame: ArrayLike, pattern: Pattern, dark_counts: float = 0.0) -> float:
    """The stripes' amplitude in one frame over its mean light, which peaks in focus.

    It is summed over patches of a few periods, so the wave vector need only be right to about 3%.
    """
    image = as_frames(np.asarray(frame)[None])[0]
    wave_r, wave_c = pattern.wave_rc_per_px
    if abs(wave_r) > abs(wave_c):
        image, wave_r, wave_c = image.T, wave_c, wave_r
    stride = -(-len(image) // _MOST_ROWS)
    width = min(round(_PATCH_PERIODS / abs(wave_c)), image.shape[1])
    height = min(max(width // stride, 1), -(-len(image) // stride))
    sample = image[::stride]
    rows, columns = len(sample) // height, image.shape[1] // width
    patches = sample[: rows * height, : columns * width].astype(np.float32).reshape(-1, width)
    taper = np.hanning(width + 2)[1:-1] / ((width + 1) / 2)
    probe = taper * np.exp(-1j * math.tau * wave_c * np.arange(width))
    probe -= taper * probe.sum()
    sums = probed(patches, np.stack([probe.real, probe.imag, taper]))
    along = (sums[:, 0] + 1j * sums[:, 1]).reshape(rows, height, columns)
    down = np.exp(-1j * math.tau * wave_r * stride * np.arange(height)) / height
    light = float(sums[:, 2].mean()) - dark_counts
    return 2 * float(np.abs(down @ along).mean()) / light if light > 0 else 0.0


def _refine(phasor: NDArray, wave: tuple[float, float]) -> tuple[NDArray, complex]:
    """The wave vector that gathers most of the phasor, and the phasor's mean along it."""
    best = np.array(wave)
    if min(phasor.shape) >= 4 * _BLOCK_PX:
        rows, columns = (side // _BLOCK_PX for side in phasor.shape)
        down, along = _probes(phasor.shape, best)
        level = (phasor * down[:, None] * along)[: rows * _BLOCK_PX, : columns * _BLOCK_PX]
        pairs = np.ascontiguousarray(level).view(np.float32).reshape(*level.shape, 2)
        blocks = cv2.resize(pairs, (columns, rows), interpolation=cv2.INTER_AREA)
        spectrum = np.abs(np.fft.fft2(blocks.view(np.complex64)[..., 0], (4 * rows, 4 * columns)))
        peak = np.array(np.unravel_index(spectrum.argmax(), spectrum.shape)) / spectrum.shape
        best += ((peak + 0.5) % 1 - 0.5) / _BLOCK_PX
    for _ in range(3):
        down, along = _probes(phasor.shape, best)
        best += _newton_step((phasor @ along) * down), _newton_step((down @ phasor) * along)
    down, along = _probes(phasor.shape, best)
    return best, complex(down @ phasor @ along) / phasor.size


def _probes(shape: tuple[int, ...], wave: NDArray) -> list[NDArray]:
    return [
        np.exp(-1j * math.tau * turns * np.arange(side)).astype(np.complex64)
        for side, turns in zip(shape, wave, strict=True)
    ]


def _newton_step(profile: NDArray) -> float:
    """The change of frequency, in cycles a pixel, that maximises the profile's sum."""
    at = np.arange(len(profile))
    weights = profile / (profile.sum() or 1)
    centre = weights @ at
    spread = (weights @ at**2).real - centre.real**2
    return float(np.clip(centre.imag / max(spread, 1) / math.tau, -0.25 / len(at), 0.25 / len(at)))
