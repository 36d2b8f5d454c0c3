"""Learn from a tile's own frames how they should be mixed."""

import cmath
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from marginscope.sectioning.carrier import brightest_crop, find_carrier
from marginscope.sectioning.cells import Grid, cell_levels, measure_modulation
from marginscope.sectioning.linefit import LineFit, fit_lines
from marginscope.sectioning.lines import Lines, cross_stripes, lines_at, sample_lines
from marginscope.sectioning.lockin import cross_checked
from marginscope.sectioning.mixing import Mixing, mixing_for
from marginscope.sectioning.noise import Noise, is_white, line_noise, sensor_noise
from marginscope.sectioning.patterns import Pattern, even_phases
from marginscope.sectioning.sensor import Sensor
from marginscope.sectioning.stepping import lopsidedness

# A correction is applied when it is this many times its own uncertainty.
_SIGNIFICANCE = 2.8
# Beyond this, two phases nearly coincide and a correction would mostly amplify noise.
_MOST_STEP_LEAK = 0.55
# Beyond this, the phasor does not follow the stripes closely enough for lines to be believed.
_MOST_MISFIT = 0.22
# A correction that multiplies the noise's variance by more than this has fitted a broken tile.
_MOST_NOISE = 12
_MOST_LINES = 320
_SPARSE = 0.3


@dataclass(frozen=True, eq=False)
class Correction:
    """``pattern`` is None if no stripes were found; ``mixing`` is then the one expected.

    The phasor's phase at the tile's origin is ``origin_rad``, roughly. ``stepped`` is false if the
    frames hold too few distinct phases to make a section. ``noise_is_sure`` is false if signal may
    have been counted as noise.
    """

    mixing: Mixing
    noise: Noise
    pattern: Pattern | None = None
    origin_rad: float = 0.0
    stepped: bool = False
    noise_is_sure: bool = True


@dataclass(frozen=True, eq=False)
class _Task:
    frames: NDArray
    phases: tuple[float, ...]
    start: Mixing
    dark_counts: float | None
    thorough: bool

    @property
    def dark(self) -> float:
        return self.dark_counts or 0.0


def find_correction(
    frames: NDArray, expected: Pattern | None, sensor: Sensor, thorough: bool = False
) -> Correction:
    """Correct the expected phases, or even ones, as far as the frames give sound evidence.

    Unless ``thorough``, no more of the tile is read than the correction needs.
    """
    phases = tuple(expected.phases_rad) if expected else even_phases(len(frames))
    task = _Task(frames, phases, mixing_for(phases), sensor.dark_counts, thorough)
    along_rows = expected is None or 2 * abs(expected.wave_rc_per_px[1]) * expected.period_px > 1
    lines, frequency, crossed = cross_stripes(frames, task.start, int(along_rows))
    fit = fit_lines(lines, frequency, task.dark_counts, iterate=crossed)
    known = sensor_noise(sensor)
    noise = known or line_noise(lines.mean, fit.across, task.start.noise_gain, len(frames))
    if crossed and fit.misfit < _MOST_MISFIT:
        return _from_lines(task, lines, fit, noise)
    found = _from_spectrum(task, noise)
    if found is None and crossed and fit.misfit < math.inf:
        # The stripes are there, but nothing measured on them can be believed.
        found = _described(task, lines, fit, task.start, task.phases, noise)
    is_sure = known is not None or is_white(lines.phasor)
    return replace(found or Correction(task.start, noise), noise_is_sure=is_sure)


def _from_lines(task: _Task, lines: Lines, fit: LineFit, noise: Noise) -> Correction:
    fit, ripple = cross_checked(fit, lines, task.dark)
    wanted = _MOST_LINES * 2 if task.thorough else _lines_needed(fit, len(lines.mean))
    if wanted > len(lines.mean):
        more = sample_lines(task.frames, task.start, lines.axis, wanted, lines.window)
        if len(more.mean) > len(lines.mean):
            refit = fit_lines(more, fit.frequency, task.dark_counts, fit.leaks)
            if refit.misfit < math.inf:
                lines, (fit, ripple) = more, cross_checked(refit, more, task.dark)
    mixing, phases = _corrected(task, _trusted(fit.leaks, fit.stripes, fit.errors), lines)
    if 0 < abs(ripple) < _MOST_STEP_LEAK:
        weights, offset = mixing.weights, mixing.offset
        mixing = Mixing(weights - ripple * weights.conj(), offset - ripple * offset.conjugate())
    found = _described(task, lines, fit, mixing, phases, noise)
    # Where a few nuclei carry the lines, each line's own phase can hide a wrong fit.
    if mixing is not task.start and fit.filled < _SPARSE and _does_harm(task, found):
        return _described(task, lines, fit, task.start, task.phases, noise)
    return found


def _described(
    task: _Task, lines: Lines, fit: LineFit, mixing: Mixing, phases: tuple[float, ...], noise: Noise
) -> Correction:
    wave, origin_rad = _wave_of(task.frames, lines, fit, mixing)
    amplitude = fit.carriers[:, 2]
    light = float((lines.mean.sum(axis=1) - task.dark * lines.length_px) @ (amplitude > 0))
    modulation = float(amplitude.sum()) / light if light > 0 else None
    pattern = Pattern(wave, tuple(phase + origin_rad for phase in phases), modulation)
    return Correction(mixing, noise, pattern, origin_rad, abs(fit.leaks[2]) < _MOST_STEP_LEAK)


def _does_harm(task: _Task, found: Correction) -> bool:
    """Whether the whole tile's phasor is more lopsided for the correction."""
    advance = math.tau * found.pattern.wave_rc_per_px[1] if found.pattern else 0.0
    grid = Grid(task.frames.shape[1:], 1.5)
    variance = found.noise.variance(cell_levels(task.frames[0], grid))
    after, before = (
        lopsidedness(measure_modulation(task.frames, m, advance, grid), variance, m.weights)
        for m in (found.mixing, task.start)
    )
    return after > before + 0.03


def _from_spectrum(task: _Task, noise: Noise) -> Correction | None:
    if (crop := brightest_crop(task.frames)) is None:
        return None
    if (carrier := find_carrier(task.frames[:, crop[0], crop[1]], task.start, task.dark)) is None:
        return None
    wave = carrier.wave_rc_per_px
    axis = int(abs(wave[1]) >= abs(wave[0]))
    lines = sample_lines(task.frames, task.start, axis, _MOST_LINES // 2, crop)
    fit = fit_lines(lines, wave[axis], task.dark_counts)
    if fit.misfit < _MOST_MISFIT:
        return _from_lines(task, lines, fit, noise)
    leaks = _trusted(carrier.leaks, np.abs(carrier.leaks[::2]), carrier.errors[::2])
    mixing, phases = _corrected(task, leaks, None)
    stepped = abs(carrier.leaks[2]) < _MOST_STEP_LEAK
    return Correction(mixing, noise, Pattern(wave, phases), 0.0, stepped)


def _lines_needed(fit: LineFit, count: int) -> int:
    """Enough to take out all but a small part of a fault, or to be sure of seeing a bad one."""
    error, stripes = math.hypot(*fit.errors), math.hypot(*fit.stripes)
    is_faulty = _trusted(fit.leaks, fit.stripes, fit.errors).any()
    shortfall = min(error / (max(stripes / 100, 0.0015) if is_faulty else 0.006), 100)
    return min(32 * math.ceil(count * shortfall**2 / 32), _MOST_LINES) if shortfall > 1.2 else 0


def _trusted(leaks: NDArray, sizes: tuple | NDArray, errors: tuple | NDArray) -> NDArray:
    """The leaks, with zero for the flicker or the steps if chance could explain them."""
    flicker, steps = (
        size > max(_SIGNIFICANCE * error, 2e-4) and abs(leaks[2]) < _MOST_STEP_LEAK
        for size, error in zip(sizes, errors, strict=True)
    )
    return leaks * (flicker, flicker, steps)


def _corrected(
    task: _Task, leaks: NDArray, lines: Lines | None
) -> tuple[Mixing, tuple[float, ...]]:
    """The mixing without the leaks, scaled to give the true amplitude, and the frames' phases."""
    if not (leaks.any() or task.thorough):
        return task.start, task.phases
    count = len(task.phases)
    weights = task.start.weights - leaks[0] / count - leaks[2] * task.start.weights.conj()
    basis = np.array([np.full(count, 1 / count), weights.real, weights.imag])
    # How each frame follows the light and the phasor. Three frames leave no freedom.
    spans = basis.T if lines is None or count == 3 else _spans(lines, task.dark)
    gains, real, imaginary = np.linalg.lstsq((basis @ spans).T, spans.T)[0]
    # Frames of equal gain lie on a circle, at angles that are their phases.
    points = (real - 1j * imaginary) / gains
    design = np.array([points.real, points.imag, np.ones(count)]).T
    x, y, _ = np.linalg.lstsq(design, np.abs(points) ** 2 / 2)[0]
    spokes = points - complex(x, y)
    radius = float(np.abs(spokes).mean())
    nearest = task.phases + np.angle(spokes * np.exp(-1j * np.array(task.phases)))
    mixing = Mixing(weights * radius, (leaks[0] * task.dark - leaks[1]) * radius)
    if not (gains.min() > 0.2 and mixing.noise_gain < _MOST_NOISE * task.start.noise_gain):
        return task.start, task.phases
    return mixing, tuple(nearest.tolist())


def _spans(lines: Lines, dark: float) -> NDArray:
    """Each frame's sum against the next pixel's light and phasor, whose noise is not its own."""
    probes = np.stack([lines.mean - np.float32(dark), lines.phasor.real, lines.phasor.imag], -1)
    sums = (lines.counts[:, :, :-1] - np.float32(dark)) @ probes[:, 1:]
    spans = sums.sum(axis=0, dtype=np.float64)
    return spans / np.abs(spans).max(axis=0)


def _wave_of(
    frames: NDArray, lines: Lines, fit: LineFit, mixing: Mixing
) -> tuple[tuple[float, float], float]:
    """The wave vector, and the stripes' phase at the tile's origin.

    Its part across the lines is the change of phase from the strongest lines to their neighbours.
    """
    best = fit.carriers[:, 2].argsort()[-6:]
    across = 1 - lines.axis
    starts = lines.starts_rc[np.concatenate([best, best])]
    last = frames.shape[1 + across] - 1
    starts[:, across] = np.minimum(starts[:, across], max(last - 1, 0))
    starts[len(best) :, across] += min(last, 1)
    phasor = lines_at(frames, mixing, lines.axis, starts, lines.window).phasor.astype(complex)
    turns = [fit.frequency] * 2
    turns[across] = cmath.phase(np.vdot(phasor[: len(best)], phasor[len(best) :])) / math.tau
    origin = fit.carriers[best[-1], 0] - math.tau * (lines.starts_rc[best[-1]] @ turns)
    return (turns[0], turns[1]), float(origin % math.tau)
