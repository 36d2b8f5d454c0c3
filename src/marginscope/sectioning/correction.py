"""Learn from a tile's own frames how they should be mixed."""

import cmath
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from marginscope.sectioning.carrier import busiest_crop, cross_stripes, faint_wave, phasor_image
from marginscope.sectioning.linefit import LineFit, fit_lines
from marginscope.sectioning.lines import Lines, flicker_leak, lines_at, sample_lines
from marginscope.sectioning.mixing import Mixing, mixing_for
from marginscope.sectioning.noise import Noise, line_noise, sensor_noise
from marginscope.sectioning.patterns import Pattern, even_phases
from marginscope.sectioning.sensor import Sensor

# A correction is applied when it is this many times its own uncertainty.
_SIGNIFICANCE = 2.8
# Beyond this, two phases nearly coincide and a correction would mostly amplify noise.
_MOST_STEP_LEAK = 0.55
_MOST_LINES = 512


@dataclass(frozen=True, eq=False)
class Correction:
    """``pattern`` is None if no stripes were found; ``mixing`` is then the one expected."""

    mixing: Mixing
    noise: Noise
    pattern: Pattern | None
    origin_rad: float = 0.0
    steps: bool = False


def find_correction(
    frames: NDArray, expected: Pattern | None, sensor: Sensor, thorough: bool = False
) -> Correction:
    """Correct the expected phases, or even ones, as far as the frames give sound evidence."""
    phases = tuple(expected.phases_rad) if expected else even_phases(len(frames))
    start = mixing_for(phases)
    along_rows = expected is None or 2 * abs(expected.wave_rc_per_px[1]) > 1 / expected.period_px
    crossing = cross_stripes(frames, start, int(along_rows))
    lines, frequency, wave = crossing.lines, crossing.frequency, None
    if crossing.cycles < 1 and (crop := busiest_crop(frames)):
        part = frames[:, crop[0], crop[1]]
        wave = faint_wave(phasor_image(part, start), part.mean(axis=0, dtype=np.float32))
        if wave:
            axis = int(abs(wave[1]) >= abs(wave[0]))
            frequency = wave[axis]
            inside = sample_lines(
                frames[:, :, :] if part.shape == frames.shape else frames, axis, 1
            )
            lines = inside
    if wave:
        lines = _lines_within(frames, crop, lines.axis, 128)
    fit, mean = _fit(lines, start, frequency, sensor, None)
    noise = sensor_noise(sensor) or line_noise(mean, fit.across, start.noise_gain, len(frames))
    if not wave and (crossing.cycles < 1 or not fit.carriers[:, 2].any()):
        return Correction(start, noise, None)
    if not wave and (
        count := _MOST_LINES if thorough else _lines_needed(fit, len(lines.counts))
    ) > len(lines.counts):
        lines = sample_lines(frames, lines.axis, count)
        fit, mean = _fit(lines, start, frequency, sensor, fit.leaks)
    mixing, phases = _apply(start, phases, _trusted_leaks(fit), sensor.dark_counts or 0.0, lines)
    wave, origin_rad = _wave_of(frames, lines, fit, mixing) if not wave else (wave, 0.0)
    amplitude = fit.carriers[:, 2]
    light = mean.sum(axis=1) - (sensor.dark_counts or 0.0) * lines.length_px
    lit = light[amplitude > 0].sum()
    modulation = float(amplitude.sum() / lit) if lit > 0 else None
    pattern = Pattern(wave, tuple(phase + origin_rad for phase in phases), modulation)
    return Correction(mixing, noise, pattern, origin_rad, bool(abs(fit.leaks[2]) < _MOST_STEP_LEAK))


def _lines_within(frames: NDArray, crop: tuple[slice, slice], axis: int, count: int) -> Lines:
    shape = frames[0][crop].shape
    from marginscope.sectioning.lines import _scatter

    return lines_at(
        frames, axis, _scatter(shape, axis, count) + np.array([crop[0].start, crop[1].start])
    )


def _fit(
    lines: Lines, start: Mixing, frequency: float, sensor: Sensor, leaks: NDArray | None
) -> tuple[LineFit, NDArray]:
    phasor, mean = lines.mixed(start)
    light = mean - np.float32(sensor.dark_counts or 0)
    # The highest value may be the camera's limit, whether or not that is known.
    brightest = lines.counts.max(axis=1)
    usable = (brightest < brightest.max()).astype(np.float32)
    if leaks is None:
        leaks = np.array([flicker_leak(phasor, light), 0, 0])
    level = abs(float(light.mean())) + 1e-30
    dark = level * (0.3 if sensor.dark_counts is None else 0.003)
    return fit_lines(phasor, light, usable, frequency, leaks, dark), mean


def _lines_needed(fit: LineFit, count: int) -> int:
    error, stripes = math.hypot(*fit.errors), math.hypot(*fit.stripes)
    found = _trusted_leaks(fit).any()
    wanted = max(stripes / 120, 0.001) if found else 0.005
    return (
        min(int(count * min(error / wanted, 100) ** 2), _MOST_LINES) if error > 1.3 * wanted else 0
    )


def _trusted_leaks(fit: LineFit) -> NDArray:
    flicker, steps = (
        stripes > max(_SIGNIFICANCE * error, 2e-4)
        for stripes, error in zip(fit.stripes, fit.errors, strict=True)
    )
    if not abs(fit.leaks[2]) < _MOST_STEP_LEAK:
        flicker = steps = False
    return fit.leaks * (flicker, flicker, steps)


def _apply(
    start: Mixing, phases: tuple[float, ...], leaks: NDArray, dark: float, lines: Lines
) -> tuple[Mixing, tuple[float, ...]]:
    """The mixing without the leaks, scaled to give the true amplitude, and the frames' phases."""
    if not leaks.any():
        return start, phases
    count = len(phases)
    weights = start.weights - leaks[0] / count - leaks[2] * start.weights.conj()
    basis = np.stack([np.full(count, 1 / count), weights.real, weights.imag])
    gains, real, imaginary = np.linalg.pinv(basis).T
    points = (real - 1j * imaginary) / gains
    design = np.stack([points.real, points.imag, np.ones(count)], axis=1)
    x, y, _ = np.linalg.lstsq(design, np.abs(points) ** 2 / 2)[0]
    spokes = points - complex(x, y)
    radius = float(np.abs(spokes).mean())
    mixing = Mixing(weights * radius, (leaks[0] * dark - leaks[1]) * radius)
    return mixing, tuple(np.unwrap(np.angle(spokes)).tolist())


def _wave_of(
    frames: NDArray, lines: Lines, fit: LineFit, mixing: Mixing
) -> tuple[tuple[float, float], float]:
    """The wave vector, and the stripes' phase at the tile's origin."""
    phase, advance, amplitude = fit.carriers.T
    best = np.argsort(amplitude)[-4:]
    across = 1 - lines.axis
    starts = np.concatenate([lines.starts_rc[best]] * 2)
    last = frames.shape[1 + across] - 1
    starts[:, across] = np.minimum(starts[:, across], max(last - 1, 0))
    starts[len(best) :, across] += min(last, 1)
    phasor, _ = lines_at(frames, lines.axis, starts).mixed(mixing)
    phasor /= max(np.abs(phasor).max(), 1e-30)
    turns = [0.0, 0.0]
    turns[across] = cmath.phase(np.vdot(phasor[: len(best)], phasor[len(best) :])) / math.tau
    turns[lines.axis] = float(advance @ amplitude**2 / (amplitude @ amplitude)) / math.tau
    origin = phase[best[-1]] - math.tau * float(lines.starts_rc[best[-1]] @ turns)
    return (turns[0], turns[1]), float(origin % math.tau)
