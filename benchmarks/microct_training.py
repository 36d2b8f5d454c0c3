"""Dice of short CPU trainings on volumes that they never saw. Needs the microct extra.

    python benchmarks/microct_training.py simulated OUT [SIZE...]
    python benchmarks/microct_training.py hippocampus OUT     # needs MARGINSCOPE_TEST_DATA

Run it again with the same OUT to continue after an interruption.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

from marginscope.microct.network.curve import learning_curve
from marginscope.microct.network.record import Schedule
from marginscope.microct.network.training import Session
from marginscope.microct.phantom import write_phantoms
from marginscope.microct.reading import find_volumes, partners


def simulated(out):
    write_phantoms(out, range(27))
    return out, (5, 10, 15), Schedule(epochs=15, iterations=100, folds=1, small=True)


def hippocampus(out):
    folder = Path(os.environ["MARGINSCOPE_TEST_DATA"]) / "hippocampus_3d"
    classes = ("anterior", "posterior")
    return folder, (42,), Schedule(epochs=30, iterations=100, folds=1, small=True, classes=classes)


def main(study, out, chosen_sizes):
    folder, sizes, schedule = {"simulated": simulated, "hippocampus": hippocampus}[study](out)
    sizes = chosen_sizes or sizes
    pairs = partners(find_volumes([folder / "images"]), folder / "labels")
    session = Session(torch.device("cpu"), resume=True, announce=partial(print, file=sys.stderr))
    for size, tests in learning_curve(pairs, out / "models", sizes, schedule, session).items():
        for name in schedule.classes:
            dice = [volume[name] for volume in tests.values() if volume[name] is not None]
            print(
                f"{size} volumes, {name}: Dice {np.mean(dice):.3f} (SD {np.std(dice, ddof=1):.3f})"
                f" on {len(dice)} others"
            )
    print(f"{time.process_time() / 60:.1f} minutes of processor time")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), list(map(int, sys.argv[3:])))
