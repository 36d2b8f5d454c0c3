"""Sweep the focus through a thin uniform slide, at several frequencies of the pattern."""

import math
from dataclasses import replace

import numpy as np
from scipy.interpolate import PchipInterpolator

from marginscope.calibration.bench import Bench, Unmeasurable, centre
from marginscope.calibration.figures import AxialFigures, FrequencyFigures
from marginscope.hardware.modulator import Image
from marginscope.sectioning.estimation import pattern_contrast
from marginscope.sectioning.patterns import Pattern

_PERIOD_FACTORS = (2, 1.5, 0.75, 0.5, 1 / 3)
_LEAST_PERIOD_CAMERA_PX = 4
_KEPT_SIGNAL_TO_NOISE = 0.75
_STEP = "Section thickness"


def measure_axial(bench: Bench, pattern: Pattern) -> AxialFigures:
    """From focus, to which it returns. With a manual focus the rig file's thickness is kept."""
    scope = bench.scope
    own_px = scope.rig.pattern.period_px
    periods_px = _other_periods(bench, pattern)
    bench.progress(_STEP, 0, len(periods_px) + 1)
    own, z_um, modulations = _study(bench, pattern, own_px, scope.section_thickness_um, 14)
    figures = [own]
    for period_px in periods_px:
        bench.progress(_STEP, len(figures), len(periods_px) + 1)
        expected_um = own.section_thickness_um * period_px / own_px
        figures.append(_study(bench, pattern, period_px, expected_um, 5)[0])
    bench.progress(_STEP, len(figures), len(figures))
    return AxialFigures(
        z_um=z_um,
        modulations=modulations,
        section_thickness_um=own.section_thickness_um,
        frequencies=sorted(figures, key=lambda figure: figure.frequency_per_mm),
        recommended=recommend(figures, scope.rig.section_thickness_um),
    )


def recommend(figures: list[FrequencyFigures], wanted_um: float) -> FrequencyFigures:
    """The section nearest the thickness that the model expects, among the well-lit ones."""
    best = max(figure.signal_to_noise for figure in figures)
    sound = [f for f in figures if f.signal_to_noise >= _KEPT_SIGNAL_TO_NOISE * best]
    return min(sound, key=lambda f: abs(math.log(f.section_thickness_um / wanted_um)))


def half_maximum_width(positions: list[float], values: list[float]) -> float | None:
    """The full width of a sampled peak; None unless it falls below half on both sides."""
    top = int(np.argmax(values))
    if not 0 < top < len(values) - 1:
        return None
    near = slice(top - 1, top + 2)
    peak = np.polynomial.Polynomial.fit(positions[near], values[near], 2).linspace()[1].max()
    crossings = PchipInterpolator(positions, values).solve(peak / 2, extrapolate=False)
    below, above = crossings[crossings < positions[top]], crossings[crossings > positions[top]]
    return float(above.min() - below.max()) if below.size and above.size else None


def _other_periods(bench: Bench, pattern: Pattern) -> list[float]:
    """Whole pixels a phase step, since a mirror array can shift its stripes by nothing less."""
    rig = bench.scope.rig
    own_px, unit = rig.pattern.period_px, rig.phases * (2 if rig.pattern.binary else 1)
    periods = {unit * max(round(own_px * factor / unit), 1) for factor in _PERIOD_FACTORS}
    least_px = _LEAST_PERIOD_CAMERA_PX * own_px / pattern.period_px
    return sorted(period for period in periods if period != own_px and period >= least_px)


def _study(
    bench: Bench, own: Pattern, period_px: float, expected_um: float, steps: int
) -> tuple[FrequencyFigures, list[float], list[float]]:
    scope = bench.scope
    ratio = scope.rig.pattern.period_px / period_px
    down, across = own.wave_rc_per_px
    pattern = replace(own, wave_rc_per_px=(down * ratio, across * ratio))
    image = scope.stripes(period_px)[0]
    with scope.light():
        first, second = (bench.signal(scope.snap_under(image)) for _ in range(2))
        z_um, modulations, thickness_um = _sweep(bench, image, pattern, expected_um, steps)
    modulation = pattern_contrast(first, pattern)
    first, second = centre(first), centre(second)
    noise = float(np.std(first - second * (first.mean() / second.mean()))) / math.sqrt(2)
    section_noise = max(noise, 1e-3) * math.sqrt(2 / scope.rig.phases)
    figures = FrequencyFigures(
        slm_period_px=period_px,
        frequency_per_mm=1000 / (pattern.period_px * scope.geometry.pixel_size_um),
        modulation=modulation,
        signal_to_noise=modulation * float(first.mean()) / section_noise,
        section_thickness_um=thickness_um,
    )
    return figures, z_um, modulations


def _sweep(
    bench: Bench, image: Image, pattern: Pattern, expected_um: float, steps: int
) -> tuple[list[float], list[float], float]:
    """Always upwards, so that play in the drive does not widen the curve."""
    scope = bench.scope
    if scope.manual_focus:
        return [], [], expected_um
    focus_um = scope.position()[2]
    for _ in range(4):
        reach_um = (1.3 if steps > 10 else 0.8) * expected_um
        offsets = np.linspace(-reach_um, reach_um, 2 * steps + 1)
        z_um = [float(z) for z in offsets if scope.can_reach(None, focus_um + z)]
        modulations = []
        for offset_um in z_um:
            scope.move_to(z_um=focus_um + offset_um)
            modulations.append(pattern_contrast(bench.signal(scope.snap_under(image)), pattern))
        scope.move_to(z_um=focus_um + z_um[0])
        scope.move_to(z_um=focus_um)
        width_um = half_maximum_width(z_um, modulations)
        if width_um is not None and width_um > 0.55 * expected_um:
            return np.round(z_um, 2).tolist(), np.round(modulations, 5).tolist(), width_um
        expected_um = width_um or 2 * expected_um
    raise Unmeasurable(
        "The pattern did not fade on both sides of the focus within the Z limits. Use a thin "
        "fluorescent film, not a thick plastic slide, and focus it away from the limits."
    )
