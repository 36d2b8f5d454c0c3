"""Did the stripes show, and did they step as they should? These faults spoil a whole tile."""

import cmath
import math

import numpy as np
from numpy.typing import NDArray

from marginscope.sectioning.carrier import phasor_image
from marginscope.sectioning.cells import Modulation
from marginscope.sectioning.frames import probed
from marginscope.sectioning.mixing import mixing_for
from marginscope.sectioning.patterns import Pattern

_DIMMEST_FRAME = 0.5
_WAVE_TOLERANCE = 0.15
_PHASE_TOLERANCE_RAD = math.radians(35)
_MOST_LOPSIDED = 0.3
_LEAST_SLIVER_DEPTH = 0.06


def has_dark_frame(frames: NDArray, dark_counts: float, noise_counts: float) -> bool:
    """Whether one frame got much less light than the others."""
    rows = frames[:, :: max(frames.shape[1] // 24, 1)]
    light = rows.sum(axis=(1, 2), dtype=np.float32) / rows[0].size - dark_counts
    return bool(light.max() > 3 * noise_counts and light.min() < _DIMMEST_FRAME * light.max())


def can_section(seen: Pattern, expected: Pattern | None, shape: tuple[int, int]) -> bool:
    """Whether these are the rig's stripes, and not some slow wave in the camera's image."""
    if expected is not None:
        error = math.dist(seen.wave_rc_per_px, expected.wave_rc_per_px)
        mirrored = math.hypot(*np.add(seen.wave_rc_per_px, expected.wave_rc_per_px))
        return min(error, mirrored) * expected.period_px < _WAVE_TOLERANCE
    cycles = max(abs(wave) * side for wave, side in zip(seen.wave_rc_per_px, shape, strict=True))
    return seen.period_px < 100 or (cycles > 4 and seen.period_px < 200)


def follows(modulation: Modulation, light: NDArray, expected: Pattern) -> bool:
    """Whether the cells, each with its ``light`` above the dark level, take these stripes.

    Flicker on a frozen pattern gives a phasor too, but a weak one that does not advance.
    """
    weights = np.maximum(light, 0) ** 2
    steady = complex(np.vdot(weights, modulation.steady))
    advance = math.tau * expected.wave_rc_per_px[1]
    astray = abs(math.remainder(cmath.phase(steady) - advance, math.tau))
    is_deep = abs(steady) > _LEAST_SLIVER_DEPTH**2 * np.vdot(weights, weights)
    return bool(is_deep and astray * expected.period_px < 0.3 * math.tau)


def steps_differ(seen: Pattern, expected: Pattern | None) -> bool:
    """Whether the phases came in another order, or far from their calibrated steps."""
    if expected is None:
        return False
    sense = np.sign(np.dot(seen.wave_rc_per_px, expected.wave_rc_per_px))
    errors = np.exp(1j * (sense * np.array(seen.phases_rad) - expected.phases_rad))
    return bool(np.abs(np.angle(errors * errors.sum().conjugate())).max() > _PHASE_TOLERANCE_RAD)


def phase_shift_rad(frames: NDArray, expected: Pattern) -> float:
    """How far the stripes lie from their calibrated place; zero if the frames cannot tell."""
    stride = max(frames.shape[1] // 24, 1)
    phasor = phasor_image(frames[:, ::stride], mixing_for(tuple(expected.phases_rad)))
    down, along = (
        np.exp(-1j * math.tau * turns * np.arange(0, side, step)).astype(np.complex64)
        for turns, side, step in zip(
            expected.wave_rc_per_px, frames.shape[1:], (stride, 1), strict=True
        )
    )
    rows = probed(phasor, along[None])[:, 0] * down
    is_sure = abs(rows.sum()) > 3 * np.linalg.norm(rows)
    return float(np.angle(rows.sum())) if is_sure else 0.0


def is_shifted(shift_rad: float) -> bool:
    return abs(shift_rad) > _PHASE_TOLERANCE_RAD


def lopsidedness(modulation: Modulation, variance: NDArray, weights: NDArray) -> float:
    """How far the phasor's departures from the stripes keep to one line: 0 sound, 1 wholly.

    Detail in the specimen turns with the stripes, so it points every way. A frame from another
    place or moment adds an error in one fixed direction, and a repeated phase leaves only one.
    """
    lopsided = modulation.lopsided
    total = abs(lopsided.sum())
    if total <= 4 * math.sqrt(np.vdot(lopsided, lopsided).real):
        return 0.0
    noise = 2 * float(variance.sum())
    excess = total - noise * abs(weights @ weights)
    detail = modulation.stray.sum() - noise * np.vdot(weights, weights).real
    # Departures that are slight beside the stripes themselves do no harm.
    slight = 0.02 * modulation.power.sum()
    return max(float(excess / (max(detail, excess, 0) + slight + 1e-300)), 0.0)


def is_lopsided(share: float) -> bool:
    return share > _MOST_LOPSIDED
