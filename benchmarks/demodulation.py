"""Demodulation beside the NumPy formula, and the other per-tile work of sectioning."""

import numpy as np
from timing import print_race, race

from marginscope.sectioning.demodulation import demodulate
from marginscope.sectioning.estimation import estimate_pattern, pattern_contrast
from marginscope.sectioning.quality import inspect_tile, shows_bare_glass
from marginscope.sectioning.sensor import Sensor
from marginscope.sectioning.staining import virtual_he
from marginscope.simulator.optics import render_frames
from marginscope.simulator.specimen import make_specimen
from marginscope.simulator.window import Window

REPEATS = 25
SENSOR = Sensor(100, 4095, 0.12, 2)
FAULTS = {"phases_rad": np.radians((0, 126, 233)).tolist(), "gains": (1, 1.04, 0.97)}


def numpy_formula(frames):
    a, b, c = frames.astype(np.float32)
    section = np.float32(2**0.5 / 3) * np.sqrt((a - b) ** 2 + (a - c) ** 2 + (b - c) ** 2)
    return section, (a + b + c) / 3


def against_numpy(title, frames, **options):
    contenders = {
        "marginscope": lambda: demodulate(frames, **options),
        "NumPy": lambda: numpy_formula(frames),
    }
    print_race(title, race(contenders, REPEATS))


def live_path(normal):
    """What a scan does with each tile, on a calibrated rig."""
    slide = render_frames(make_specimen("uniform"), Window((0, 0)))
    rig = {"sensor": SENSOR, "pattern": estimate_pattern(slide, sensor=SENSOR)}
    piece = make_specimen("negative", seed=1, size_mm=(3, 3))
    tiles = {
        "muscle and fat": (normal, 0),
        "tumour": (make_specimen("tumour", seed=1, edge=False), 0),
        "the specimen's edge": (piece, 1200),
        "a sliver on glass": (piece, 2350),
    }
    for name, (specimen, x_um) in tiles.items():
        frames = render_frames(specimen, Window((x_um, 0)), gains=(1, 1.01, 0.99))

        def job(frames=frames):
            inspect_tile(frames, demodulate(frames, **rig), 1.5, glass_counts=135, **rig)

        seconds = race({name: job}, REPEATS)[name]
        print(f"1376 x 1040, demodulate and inspect_tile, {name}: {seconds * 1e3:.2f} ms")


def main():
    specimen = make_specimen("negative", seed=1, edge=False)
    for shape in ((1040, 1376), (2048, 2048), (3290, 4350)):
        window, size = Window((0, 0), shape), f"{shape[1]} x {shape[0]}"
        clean, faulty = render_frames(specimen, window), render_frames(specimen, window, **FAULTS)
        against_numpy(f"{size}, plain (the inner loop)", clean, method="plain")
        against_numpy(f"{size}, corrected, sound frames", clean)
        against_numpy(f"{size}, corrected, flicker and uneven steps", faulty)

    live_path(specimen)
    frames = render_frames(specimen, Window((0, 0)))
    section = demodulate(frames, sensor=SENSOR)
    jobs = {
        "shows_bare_glass": lambda: shows_bare_glass(frames[0], 1.5, SENSOR, 135),
        "pattern_contrast": lambda: pattern_contrast(frames[0], section.pattern),
        "estimate_pattern": lambda: estimate_pattern(frames),
        "virtual_he": lambda: virtual_he(section.section, section.widefield, 900),
    }
    for name, job in jobs.items():
        print(f"1376 x 1040, {name}: {race({name: job}, REPEATS)[name] * 1e3:.2f} ms")


if __name__ == "__main__":
    main()
