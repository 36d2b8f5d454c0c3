"""Correct a mixing until the phasor follows the stripes.

Unequal gains leak the widefield image into the phasor, and uneven steps leak its own conjugate.
A sound phasor has the stripes' phase at every pixel whatever the specimen is, so the leaks are
fitted to the part that lies across that phase. Each line has its own phase and frequency, which
absorbs lens distortion.
"""

import cmath
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from marginscope.kernels import kernel
from marginscope.sectioning.lines import Lines, flicker_leak

# Each leak is complex, so two unknowns. The offset is the camera's dark level times the flicker.
_UNKNOWNS = 6
_IS_FLICKER = np.array([1.0, 1, 1, 1, 0, 0])
_IS_OFFSET = np.array([0.0, 0, 1, 1, 0, 0])
# Each line has its own phase and frequency.
_OWN = 2
_LANES = 16


@dataclass(frozen=True, eq=False)
class LineFit:
    """The sound phasor is ``z - leaks[0] * mean - leaks[1] - leaks[2] * conj(z)``.

    ``stripes`` and ``errors`` hold, for the flicker and for the steps, the root mean square of the
    correction and of its uncertainty, over that of the amplitude. ``misfit`` is the power, other
    than noise, that is left ``across`` the stripes' phase, over that along it. ``carriers`` holds
    each line's first phase, its advance a pixel, and its summed amplitude (zero without stripes).
    """

    leaks: NDArray[np.complex128]
    stripes: tuple[float, float]
    errors: tuple[float, float]
    misfit: float
    carriers: NDArray[np.float64]
    across: NDArray[np.float32]
    filled: float = 1.0
    """The square of the mean amplitude over its mean square: small for scattered nuclei."""

    @property
    def frequency(self) -> float:
        """In cycles a pixel along the lines."""
        weights = self.carriers[:, 2] ** 2
        return float(self.carriers[:, 1] @ weights / weights.sum()) / math.tau


def fit_lines(
    lines: Lines,
    frequency: float,
    dark_counts: float | None,
    leaks: NDArray | None = None,
    iterate: bool = True,
) -> LineFit:
    """Refine ``leaks``. Without ``iterate``, only what lies across the stripes' phase is found."""
    light = lines.mean - np.float32(dark_counts or 0)
    flicker, level = flicker_leak(lines.phasor, light)
    leaks = np.array([flicker, 0, 0]) if leaks is None else leaks
    # On an even specimen an offset cannot be told from flicker, and need not be.
    unevenness = min(float(light[:, ::5].std()) / (0.2 * level), 1)
    offset = level * (1e-4 + (0.015 * unevenness**4 if dark_counts is None else 0))
    carriers = np.zeros((len(light), 3))
    carriers[:, 1] = math.tau * frequency
    across = np.empty_like(light)
    for _ in range(6):
        moments, along, misfit, variance = _moments(
            lines.phasor, light, lines.usable, leaks, carriers, across
        )
        if not (iterate and along > 0):
            return LineFit(leaks, (0.0, 0.0), (math.inf, math.inf), math.inf, carriers, across)
        leaks, stripes, errors, moved = _solve(moments / along, variance / along, offset, leaks)
        # A step leaves an error of about its own square.
        if moved < 0.08 and moved**2 < max(math.hypot(*errors), 1e-6) / 2:
            break
    filled = float(carriers[:, 2] @ carriers[:, 2]) / (along * lines.length_px)
    return LineFit(leaks, stripes, errors, misfit / along, carriers, across, filled)


def _solve(
    moments: NDArray, variance: float, offset: float, previous: NDArray
) -> tuple[NDArray, tuple[float, float], tuple[float, float], float]:
    """The leaks, their sizes and errors, and how far they moved. Powers are over the signal's."""
    total = moments.sum(axis=0)
    normal = total[:, :-1]
    # The second term outweighs the rounding of the sums, which would otherwise choose the offset.
    ridge = _IS_OFFSET * (variance / offset**2 + 1e-5 * normal[2, 2])
    ridge += np.abs(normal.diagonal()) * 1e-9 + 1e-100
    inverse = np.linalg.inv(normal + np.diag(ridge))
    solution = inverse @ total[:, -1]
    # Lines are independent, pixels are not: the lines' disagreement shows errors of the model.
    pulls = (moments[:, :, -1] - moments[:, :, :-1] @ solution) @ inverse.T
    step = solution - previous.view(np.float64)
    squares = np.array([solution[:, None] * solution, pulls.T @ pulls, variance * inverse]) * normal
    flicker, steps = (
        np.sqrt(np.abs(squares @ part @ part)).tolist() for part in (_IS_FLICKER, 1 - _IS_FLICKER)
    )
    errors = max(flicker[1:]), max(steps[1:])
    moved = math.sqrt(abs(step @ normal @ step))
    return solution.view(np.complex128), (flicker[0], steps[0]), errors, moved


@kernel(fastmath=True)
def _moments(
    phasor: NDArray,
    mean: NDArray,
    usable: NDArray,
    leaks: NDArray,
    carriers: NDArray,
    across: NDArray,
) -> tuple[NDArray, float, float, float]:
    """Each line's normal equations, the signal's and the misfit's power, and a pixel's variance.

    Updates ``carriers`` and ``across``.
    """
    lines, length = mean.shape
    moments = np.zeros((lines, _UNKNOWNS, _UNKNOWNS + 1))
    work = np.zeros((5, length), np.float32)
    real, imaginary, cos, sin, along = work[0], work[1], work[2], work[3], work[4]
    terms = np.zeros((_UNKNOWNS + 1 + _OWN, length), np.float32)
    probes = np.zeros((_UNKNOWNS + _OWN, length), np.float32)
    flicker, offset = np.complex64(leaks[0]), np.complex64(leaks[1])
    steps = np.complex64(leaks[2])
    along_power = across_power = misfit = pixels = 0.0
    for line in range(lines):
        raw, level, keep, rest = phasor[line], mean[line], usable[line], across[line]
        for x in range(length):
            sound = raw[x] - flicker * level[x] - offset - steps * raw[x].conjugate()
            real[x], imaginary[x] = sound.real * keep[x], sound.imag * keep[x]
        _lock(real, imaginary, carriers[line], cos, sin)
        kept = signal = noise = np.float32(0)
        for x in range(length):
            along[x] = real[x] * cos[x] + imaginary[x] * sin[x]
            rest[x] = imaginary[x] * cos[x] - real[x] * sin[x]
            kept += keep[x]
            signal += along[x] * along[x]
            noise += rest[x] * rest[x]
        if carriers[line, 2] ** 2 <= 16 * noise:
            carriers[line, 2] = 0
            continue
        shared = rough = np.float32(0)
        for x in range(length - 1):
            shared += rest[x] * rest[x + 1]
            rough += (level[x] - level[x + 1]) ** 2
        misfit += float(shared)
        _fill_terms(raw, level, keep, cos, sin, along, bool(rough > 8 * noise), terms, probes)
        _reduce(probes, terms, moments[line])
        along_power += float(signal)
        across_power += float(noise)
        pixels += float(kept)
    # The floor keeps noise-free frames, where some leaks look alike, from being singular.
    return moments, along_power, abs(misfit), max(across_power, 1e-6 * along_power) / max(pixels, 1)


@kernel(fastmath=True)
def _lock(real: NDArray, imaginary: NDArray, carrier: NDArray, cos: NDArray, sin: NDArray) -> None:
    """Newton steps to the phase and frequency that gather the most amplitude."""
    length = len(real)
    for _ in range(2):
        _wave(carrier[0], carrier[1], cos, sin)
        re0 = im0 = re1 = im1 = re2 = im2 = np.float32(0)
        for x in range(length):
            re = real[x] * cos[x] + imaginary[x] * sin[x]
            im = imaginary[x] * cos[x] - real[x] * sin[x]
            at = np.float32(x)
            re0, re1, re2 = re0 + re, re1 + re * at, re2 + re * at * at
            im0, im1, im2 = im0 + im, im1 + im * at, im2 + im * at * at
        total = np.complex128(complex(re0, im0))
        carrier[2] = abs(total)
        if carrier[2] == 0:
            return
        centre, second = complex(re1, im1) / total, (complex(re2, im2) / total).real
        # The added width holds the frequency still where a single nucleus carries the line.
        spread = max(second - centre.real**2, 0.0) + length**2 / 1000
        step = min(max(centre.imag / spread, -2 / length), 2 / length)
        carrier[0] += cmath.phase(total) - step * min(max(centre.real, 0.0), length)
        carrier[1] += step
    _wave(carrier[0], carrier[1], cos, sin)


@kernel(fastmath=True)
def _wave(phase: float, advance: float, cos: NDArray, sin: NDArray) -> None:
    value, turn = cmath.rect(1.0, phase), cmath.rect(1.0, advance)
    for x in range(min(_LANES, len(cos))):
        cos[x], sin[x] = value.real, value.imag
        value *= turn
    leap = np.complex64(cmath.rect(1.0, advance * _LANES))
    for x in range(len(cos) - _LANES):
        cos[x + _LANES] = cos[x] * leap.real - sin[x] * leap.imag
        sin[x + _LANES] = cos[x] * leap.imag + sin[x] * leap.real


@kernel(fastmath=True)
def _fill_terms(
    raw: NDArray,
    level: NDArray,
    keep: NDArray,
    cos: NDArray,
    sin: NDArray,
    along: NDArray,
    detailed: bool,
    terms: NDArray,
    probes: NDArray,
) -> None:
    """The leaks' terms, the target, and the line's own terms; and a probe for each term.

    A probe is its term rebuilt from the neighbouring pixels (an instrumental variable). Ordinary
    least squares would correlate a pixel's noise with itself, and fall short of the true leak.
    A ``detailed`` line's light varies far more than its noise, so it is its own best probe.
    """
    # One output a loop, or the compiler gives up proving that the rows do not overlap.
    inner = len(cos) - 2
    for x in range(1, inner + 1):
        terms[2, x] = -sin[x] * keep[x]
    for x in range(1, inner + 1):
        terms[3, x] = cos[x] * keep[x]
    for part in range(2):
        wave = terms[2 + part]
        for x in range(inner + 2):
            terms[part, x] = wave[x] * level[x]
        for x in range(inner):
            beside = (level[x] + level[x + 2]) * np.float32(0.5)
            probes[part, x + 1] = wave[x + 1] * (level[x + 1] if detailed else beside)
        for x in range(inner + 2):
            probes[2 + part, x] = wave[x]
    minus_sin, plus_cos = terms[2], terms[3]
    for x in range(inner + 2):
        terms[4, x] = raw[x].real * minus_sin[x] - raw[x].imag * plus_cos[x]
    for x in range(inner + 2):
        terms[5, x] = raw[x].real * plus_cos[x] + raw[x].imag * minus_sin[x]
    for x in range(inner + 2):
        terms[6, x] = raw[x].imag * plus_cos[x] + raw[x].real * minus_sin[x]
    for x in range(inner):
        probes[4, x + 1] = (along[x] + along[x + 2]) * minus_sin[x + 1] * plus_cos[x + 1]
    for x in range(inner):
        twice = plus_cos[x + 1] ** 2 - minus_sin[x + 1] ** 2
        probes[5, x + 1] = (along[x] + along[x + 2]) * twice * np.float32(0.5)
    for x in range(inner):
        terms[7, x + 1], probes[6, x + 1] = along[x + 1], keep[x + 1]
    for x in range(inner + 2):
        at = np.float32(x - inner // 2)
        terms[8, x], probes[7, x] = terms[7, x] * at, probes[6, x] * at


@kernel(fastmath=True)
def _reduce(probes: NDArray, terms: NDArray, out: NDArray) -> None:
    """Probes times terms, with the line's own unknowns eliminated."""
    table = np.empty((len(probes), len(terms)))
    for row in range(0, len(probes), 2):
        upper, lower = probes[row], probes[row + 1]
        for column in range(0, len(terms), 3):
            first, second, third = terms[column], terms[column + 1], terms[column + 2]
            a = b = c = d = e = f = np.float32(0)
            for x in range(len(upper)):
                a, b, c = a + first[x] * upper[x], b + second[x] * upper[x], c + third[x] * upper[x]
                d, e, f = d + first[x] * lower[x], e + second[x] * lower[x], f + third[x] * lower[x]
            table[row, column], table[row, column + 1], table[row, column + 2] = a, b, c
            table[row + 1, column], table[row + 1, column + 1], table[row + 1, column + 2] = d, e, f
    # The floor keeps a line with a single nucleus from having a zero pivot.
    least = abs(table[_UNKNOWNS, _UNKNOWNS + 1]) + 1e-100
    for pivot in range(_UNKNOWNS, _UNKNOWNS + _OWN):
        size = max(table[pivot, pivot + 1], least)
        for row in range(len(probes)):
            if row != pivot:
                factor = table[row, pivot + 1] / size
                for column in range(len(terms)):
                    table[row, column] -= factor * table[pivot, column]
    for row in range(_UNKNOWNS):
        for column in range(_UNKNOWNS + 1):
            out[row, column] = table[row, column]
