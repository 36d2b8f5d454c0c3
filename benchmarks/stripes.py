"""How much of the plain formula's stripes the default demodulation leaves.

Usage: python benchmarks/stripes.py [SEEDS]. Set MARGINSCOPE_TEST_DATA to include real frames.
"""

import os
import sys
from pathlib import Path

import numpy as np
import tifffile

from marginscope.sectioning.demodulation import demodulate
from marginscope.sectioning.estimation import estimate_pattern
from marginscope.sectioning.patterns import even_phases, sinusoid
from marginscope.simulator.optics import render_section
from marginscope.simulator.specimen import make_specimen
from marginscope.simulator.window import Window

SHAPE = (520, 688)
ELECTRONS, DARK_COUNTS = 4000, 100


def stripe_phase(shape, period_px, angle_deg):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    angle = np.radians(angle_deg)
    return 2 * np.pi * (columns * np.cos(angle) + rows * np.sin(angle)) / period_px


def stripes(section, truth, phase):
    """Peak-to-peak ripple at one to three times the pattern's frequency, over the true mean."""
    waves = [wave(times * phase).ravel() for times in (1, 2, 3) for wave in (np.cos, np.sin)]
    design = np.array([*waves, truth.ravel(), np.ones(truth.size)])
    terms = np.linalg.lstsq(design @ design.T, design @ section.ravel())[0]
    return np.ptp(terms[:6] @ design[:6]) / truth.mean()


def trial(kind, modulation, seed):
    """Stripes of plain and corrected faulty frames and of sound ones, and the worst phase error."""
    rng = np.random.default_rng(seed)
    specimen = np.ones(SHAPE)
    if kind != "uniform":
        tissue = make_specimen(kind, seed, edge=False)
        specimen = render_section(tissue, Window((0, 0), SHAPE), seed=None)[0]
        specimen = specimen / specimen.mean()
    phase = stripe_phase(SHAPE, rng.uniform(7, 45), rng.uniform(0, 180))

    def expose(phases_rad, gains):
        lit = 1 + modulation * np.cos(phase + np.reshape(phases_rad, (3, 1, 1)))
        light = ELECTRONS * specimen * lit * np.reshape(gains, (3, 1, 1))
        return (rng.poisson(light) + DARK_COUNTS).astype(np.float32)

    def errors(least, most):
        return np.array([0, *rng.uniform(least, most, 2) * rng.choice([-1, 1], 2)])

    phases_rad = even_phases(3) + np.radians(errors(5, 8))
    faulty, sound = expose(phases_rad, 1 + errors(0.03, 0.05)), expose(even_phases(3), [1] * 3)
    sections = demodulate(faulty, method="plain"), demodulate(faulty), demodulate(sound)
    truth = ELECTRONS * modulation * specimen
    off_rad = np.angle(np.exp(1j * (estimate_pattern(faulty).phases_rad - phases_rad)))
    return *(stripes(s.section, truth, phase) for s in sections), np.degrees(np.abs(off_rad).max())


def synthetic(seeds):
    print("specimen, modulation: plain, corrected (median); least ratio; sound, phases (worst)")
    for kind in ("uniform", "muscle", "tumour", "fat"):
        for modulation in (0.1, 0.8):
            plain, corrected, sound, off_deg = np.transpose(
                [trial(kind, modulation, seed) for seed in range(seeds)]
            )
            print(
                f"{kind}, {modulation:.0%}: {np.median(plain):.1%}, {np.median(corrected):.2%}; "
                f"{(plain / corrected).min():.0f}x; {sound.max():.2%}, {off_deg.max():.2f} degrees",
                flush=True,
            )


def gamma():
    tables = {"without": None, "with": 255 * np.linspace(0, 1, 256) ** (1 / 2.2)}
    for name, lut in tables.items():
        greys = np.array([sinusoid(SHAPE, 21, phase, lut=lut) for phase in even_phases(3)])
        frames = np.random.default_rng(0).poisson(ELECTRONS * (greys / 255) ** 2.2) + DARK_COUNTS
        section = demodulate(frames).section
        truth = np.full(SHAPE, section.mean())
        ripple = stripes(section, truth, stripe_phase(SHAPE, 21, 0))
        print(f"gamma 2.2 {name} the look-up table: {ripple:.2%}")


def peak_ripple(section, period_px, angle_deg):
    """With no truth to subtract: the spectrum at once and twice the frequency, over the mean."""
    spectrum = np.abs(np.fft.fft2(section * np.outer(*map(np.hanning, section.shape))))
    cycles = np.sin(np.radians([angle_deg, angle_deg + 90])) / period_px * section.shape
    near = (np.roll(spectrum, 2 - np.rint(cycles * n).astype(int), (0, 1))[:5, :5] for n in (1, 2))
    return sum(bins.max() for bins in near) / spectrum[0, 0]


def real(data):
    three = [(2.07, 85), (2.10, -36), (2.11, 25)]
    five = [(16.3, 14), (16.3, -46), (16.3, 74)]
    sets = [("sim_3phase", three, 1), ("sim_5phase/HE", five, 1), ("sim_5phase/LE", five, 1)]
    for folder, waves, step in [*sets, ("sim_5phase/HE", five, 2)]:
        stacks = np.split(tifffile.imread(sorted((data / folder).glob("*.tif"))), 3)
        ratios = [
            peak_ripple(demodulate(frames[::step]).section, *wave)
            / peak_ripple(demodulate(frames[::step], method="plain").section, *wave)
            for frames, wave in zip(stacks, waves, strict=True)
        ]
        subset = " at 0, 144 and 288 degrees" * (step == 2)
        print(f"{folder}{subset}, corrected over plain: {np.round(ratios, 2)}")


if __name__ == "__main__":
    synthetic(int(sys.argv[1]) if sys.argv[1:] else 10)
    gamma()
    if folder := os.environ.get("MARGINSCOPE_TEST_DATA"):
        real(Path(folder))
