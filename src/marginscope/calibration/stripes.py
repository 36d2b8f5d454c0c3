"""Measure the pattern on a uniform slide: its wave and phases, and the field that it lights."""

import numpy as np

from marginscope.calibration.bench import Bench, Picture, Unmeasurable, centre
from marginscope.calibration.figures import PatternFigures
from marginscope.mosaic.flatfield import FlatField
from marginscope.sectioning.demodulation import demodulate
from marginscope.sectioning.estimation import estimate_pattern
from marginscope.sectioning.patterns import Pattern

_REPEATS = 3
_FLAT_OFFSETS_FIELDS = ((0, 0), (0.3, 0.1), (-0.1, 0.3), (-0.3, -0.1), (0.1, -0.3))


def measure_pattern(bench: Bench) -> PatternFigures:
    """In focus, by the same route as a scan's tiles, triggered or not."""
    scope = bench.scope
    total = np.zeros((scope.rig.phases, *scope.frame_shape), np.float32)
    with scope.light():
        for _ in range(_REPEATS):
            total += scope.acquire()
    frames = total / _REPEATS - np.float32(bench.dark_counts)
    pattern = estimate_pattern(frames, near=scope.pattern)
    if pattern is None:
        raise Unmeasurable(
            "No pattern was seen on the uniform slide. Check the SLM and the focus; if the SLM "
            "offers sequences but has no trigger cable, set triggered = false under [pattern]."
        )
    means = np.array([centre(frame).mean() for frame in frames])
    section = demodulate(frames, pattern=pattern).section
    return PatternFigures(
        wave_rc_per_px=pattern.wave_rc_per_px,
        phases_rad=pattern.phases_rad,
        modulation=float(centre(section).mean() / means.mean()),
        stripe_residue=stripe_residue(section, pattern),
        signal_counts_per_ms=float(means.mean()) / scope.exposure_ms,
    )


def stripe_residue(section: Picture, pattern: Pattern) -> float:
    """The peak-to-peak ripple that the pattern leaves in a section, as a share of its mean."""
    part = centre(section).astype(np.float64)
    windows = [np.hanning(side) for side in part.shape]
    mean = windows[0] @ part @ windows[1]
    part = part - mean / (windows[0].sum() * windows[1].sum())
    turns = np.linspace(0, 1, 96, endpoint=False)
    ripple = np.zeros_like(turns)
    for harmonic in range(1, min(2 * len(pattern.phases_rad), int(pattern.period_px / 2)) + 1):
        down, across = (
            window * np.exp(-2j * np.pi * harmonic * wave * np.arange(len(window)))
            for window, wave in zip(windows, pattern.wave_rc_per_px, strict=True)
        )
        ripple += 2 * np.real(down @ part @ across / mean * np.exp(2j * np.pi * harmonic * turns))
    return float(np.ptp(ripple))


def measure_flat_field(bench: Bench) -> FlatField:
    """From sections, which it will correct. The median over places drops the slide's own flaws."""
    scope = bench.scope
    field_um = min(scope.frame_shape) * scope.geometry.pixel_size_um
    offsets = _FLAT_OFFSETS_FIELDS[: 1 if scope.manual_stage else None]
    gains = []
    for done, (x, y) in enumerate(reversed(offsets)):
        bench.progress("Flat field", done, len(offsets))
        bench.move_from_home((x * field_um, y * field_um))
        with scope.light():
            frames = scope.acquire()
        section = demodulate(frames, pattern=scope.pattern, sensor=scope.sensor).section
        gains.append(FlatField.from_image(section).coarse)
    bench.progress("Flat field", len(offsets), len(offsets))
    return FlatField(np.median(gains, axis=0).round(4))
