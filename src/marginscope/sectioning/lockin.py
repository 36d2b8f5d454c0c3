"""A second opinion on the leaks, which harmonics in the stripes cannot mislead.

A micromirror device's square wave, or an uncorrected grey response, bends the phasor off the
stripes' phase, and the line fit takes part of that for a leak. Reading the phasor at zero and at
minus the stripes' frequency has no such bias, though the specimen's texture makes it noisier.
"""

import math
from dataclasses import replace

import numpy as np

from marginscope.sectioning.frames import probed
from marginscope.sectioning.linefit import LineFit, fit_lines
from marginscope.sectioning.lines import Lines

_LEAST_MISFIT = 0.0008
_MOST_LINES = 64
_LEAST_LINES = 8


def cross_checked(fit: LineFit, lines: Lines, dark_counts: float) -> tuple[LineFit, complex]:
    """``fit``, or the lock-in's leaks if the two disagree by more than texture can explain.

    The second value is a further conjugate leak that evens out the amplitude. Uneven steps let a
    third harmonic through, which ripples the amplitude as much as it misleads the fit.
    """
    used = np.flatnonzero(fit.carriers[:, 2])
    # The fit can also hide a harmonic in a large offset and an opposite flicker.
    is_odd = fit.misfit > _LEAST_MISFIT or abs(fit.leaks[1]) > 0.015 * abs(lines.mean[0].mean())
    if not is_odd or len(used) < _LEAST_LINES:
        return fit, 0j
    used = used[:: -(-len(used) // _MOST_LINES)]
    taper = np.hanning(lines.length_px + 2)[1:-1].astype(np.float32)
    phasor, light = lines.phasor[used] * taper, (lines.mean[used] - np.float32(dark_counts)) * taper
    levels = light.sum(axis=1, dtype=np.float64)
    flicker, flicker_error = _ratio(phasor.sum(axis=1), levels)

    angles = (fit.carriers[used, 1:2] * np.arange(lines.length_px)).astype(np.float32)
    wave = np.cos(angles) + 1j * np.sin(angles)
    phasor -= np.complex64(flicker) * light
    forward = np.vecdot(wave, phasor).astype(complex)
    steps, steps_error = _ratio((wave * phasor).sum(axis=1), forward.conj())
    flicker -= steps * flicker.conjugate()

    # Lines that all cross one edge agree with each other, so nearby frequencies are read as well.
    detuning = np.exp(np.outer((-3j, 3j), np.arange(lines.length_px)) * math.tau / lines.length_px)
    beside = forward @ probed(wave * phasor, detuning) / np.vdot(forward, forward)
    steps_error = max(steps_error, float(np.abs(beside).max()))
    if abs(fit.leaks[2] - steps) < 4 * steps_error:
        return fit, 0j
    haze = math.sqrt(levels @ levels / np.vdot(forward, forward).real / 2)
    locked = replace(
        fit,
        leaks=np.array([flicker, 0, steps]),
        stripes=(abs(flicker) * haze, abs(steps) / math.sqrt(2)),
        errors=(flicker_error * haze, steps_error / math.sqrt(2)),
    )
    return locked, complex(steps - fit_lines(lines, fit.frequency, dark_counts).leaks[2])


def _ratio(values: np.ndarray, base: np.ndarray) -> tuple[complex, float]:
    """The least-squares ``values / base`` over the lines, and its standard error."""
    power = np.vdot(base, base).real + 1e-300
    ratio = complex(np.vdot(base, values) / power)
    return ratio, float(np.linalg.norm((values - ratio * base) * base) / power)
