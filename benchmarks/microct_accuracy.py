"""Errors of `microct measure` on analytic shapes, and of `microct draft` on simulated bone."""

import itertools
import sys
from pathlib import Path

import numpy as np

from marginscope.microct.contour import total_volume
from marginscope.microct.dice import dice_by_class, mean_dice
from marginscope.microct.draft import Recipe, draft_labels
from marginscope.microct.morphometry import measure
from marginscope.microct.phantom import simulate_bone
from marginscope.microct.thickness import local_thickness
from marginscope.microct.volume import Volume

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.microct.shapes import AXES, about, analytic_tibia, broken_bones, coordinates, radius

SHIFTS = [(0, 0, 0), (0.5, 0.5, 0.5), (0.2, 0.3, 0.1)]


def show(name, ratios):
    print(f"{name}: {min(ratios) - 1:+.1%} to {max(ratios) - 1:+.1%}", flush=True)


def thickness():
    def ratio(mask, truth):
        return local_thickness(mask)[mask].mean() / truth

    for across in 4, 6, 10, 16, 20, 40:
        grids = [coordinates((3 * across + 20,) * 3, shift=shift) for shift in SHIFTS]
        tubes = (about(axis, zyx)[1] <= across / 2 for axis, zyx in itertools.product(AXES, grids))
        show(f"Cylinder {across} voxels across", [ratio(mask, across) for mask in tubes])
        show(f"Sphere {across}", [ratio(radius(zyx) <= across / 2, across) for zyx in grids])
        shells = (abs(radius(zyx) - across - 5) <= across / 2 for zyx in grids)
        show(f"Shell {across}", [ratio(mask, across) for mask in shells])


def contours():
    ratios = {}
    for axis in AXES:
        for name, labels, truth in broken_bones(80, axis):
            found = total_volume(Volume(labels, (1, 1, 1)))
            ratios.setdefault(name, []).append(found.sum() / truth.sum())
    for name, values in ratios.items():
        show(f"Total volume, {name}", values)


def all_figures():
    ratios = {}
    for axis, voxel_um in zip(AXES, itertools.cycle([(12, 12, 12), (18, 12, 12)]), strict=False):
        labels, truth = analytic_tibia(axis, voxel_um)
        figures = measure(Volume(labels, voxel_um)).figures
        for key, value in truth.items():
            ratios.setdefault(key, []).append(figures[key] / value)
    for key, values in ratios.items():
        show(f"Shell, torus and sphere, {key}", values)


def drafts():
    def dice(phantom):
        labels, _ = draft_labels(phantom.image, Recipe())
        return dice_by_class(labels.voxels, phantom.labels.voxels, ("bone", "vessel"))

    for size_px in 64, 128:
        means = mean_dice(dice(simulate_bone(seed, size_px)) for seed in range(100, 112))
        print(f"Draft of 12 simulated bones, {size_px}³: Dice", np.round(list(means.values()), 3))


if __name__ == "__main__":
    thickness()
    contours()
    all_figures()
    drafts()
