"""How close `calibrate all` comes to the simulator's hidden truth, over many rigs.

    python benchmarks/calibration.py [RIGS]

Any eight rigs in a row cover all eight flips and turns. A rig takes about 10 s of one core.
"""

import math
import sys

import numpy as np
from scipy.optimize import brentq
from scipy.special import j1

from marginscope.calibration.procedure import calibrate
from marginscope.hardware.microscope import Microscope
from marginscope.hardware.rig import simulated_rig
from marginscope.simulator.illumination import SLM_PIXEL_PX, WAVELENGTH_UM
from marginscope.simulator.imperfections import draw_rig

TARGETS = {
    "pixel size, %": 0.2,
    "rotation, deg": 0.05,
    "phase steps, deg": 1,
    "section thickness, %": 5,
    "6 um beads, %": 2.5,
    "10 um beads, %": 2.5,
    "stripes, %": 1,
}


def true_thickness_um(truth, slm_period_px):
    nu = WAVELENGTH_UM / (slm_period_px * SLM_PIXEL_PX * truth.pixel_size_um)
    nu /= truth.numerical_aperture
    u_per_um = 8 * math.pi * math.sin(math.asin(truth.numerical_aperture) / 2) ** 2 / WAVELENGTH_UM
    half = brentq(lambda x: 2 * j1(x) / x - 0.5, 1, 3)
    return 2 * half / (u_per_um * nu * (2 - nu))


def true_steps_deg(truth, phases):
    asked = np.arange(phases) * 360 / phases
    shown = asked + truth.phase_error_deg * np.sin(np.radians(asked + truth.phase_error_offset_deg))
    return shown - shown[0]


def letter_is_upright(picture, pixel_size_um):
    """The target's F has its stem on the left and its long arm at the top, and no foot."""

    def level(x_um, y_um):
        row, column = np.array(picture.shape) // 2 + np.divide((y_um, x_um), pixel_size_um)
        return picture[int(row) - 12 : int(row) + 12, int(column) - 12 : int(column) + 12].mean()

    strokes = [level(-90, 170), level(-90, -170), level(110, -170)]
    return min(strokes) > 1.3 * max(level(110, 170), level(170, 90), level(-170, 90))


def errors(measured, truth, slm_period_px=12):
    """Signed errors of one calibration against the rig that it measured."""
    record = measured.record
    stage, phases = record.stage, np.degrees(record.pattern.phases_rad)
    turn_deg = stage.rotation_deg - truth.rotation_deg - 90 * truth.quarter_turns
    thickness_um = true_thickness_um(truth, slm_period_px)
    found = {
        "pixel size, %": 100 * (stage.pixel_size_um / truth.pixel_size_um - 1),
        "rotation, deg": (turn_deg + 180) % 360 - 180,
        "phase steps, deg": max(phases - phases[0] - true_steps_deg(truth, len(phases)), key=abs),
        "section thickness, %": 100 * (record.section_thickness_um / thickness_um - 1),
        "stripes, %": 100 * record.pattern.stripe_residue,
        "backlash, um": max(np.subtract(stage.backlash_xy_um, truth.backlash_um), key=abs),
        "settling, ms": record.modulator.settle_ms - truth.settle_ms,
        "gain, %": 100 * (record.sensor.counts_per_electron / truth.counts_per_electron - 1),
        "read noise, %": 100 * (record.sensor.read_noise_counts / truth.read_noise_counts - 1),
        "dark, counts": record.sensor.dark_counts - truth.dark_counts,
    }
    for beads in record.beads[1:]:
        found[f"{beads.nominal_um:g} um beads, %"] = 100 * (
            beads.diameter_um / beads.nominal_um - 1
        )
    return found


def main(rigs, first=1):
    rows, upright, passed = [], 0, 0
    for seed in range(first, first + rigs):
        with Microscope(simulated_rig(RigSeed=seed, Seed=seed, TimeScale=0)) as scope:
            measured = calibrate(scope)
        rows.append(errors(measured, draw_rig(seed)))
        upright += letter_is_upright(measured.target, measured.record.stage.pixel_size_um)
        passed += measured.record.passed
        print(f"rig {seed}:", " ".join(f"{value:+.3f}" for value in rows[-1].values()), flush=True)
    print(f"\n{rigs} simulated rigs: {passed} passed, {upright} show the target upright")
    print(f"{'error':24}{'mean':>9}{'worst':>9}{'target':>9}")
    for name in rows[0]:
        values = [row[name] for row in rows]
        print(
            f"{name:24}{np.mean(values):9.3f}{max(values, key=abs):9.3f}{TARGETS.get(name, ''):>9}"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:] or ["16"]))
