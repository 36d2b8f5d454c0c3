"""Viability: python benchmarks/viability.py [speed | accuracy | colorectal | unfamiliar]

speed (the default) maps two 2-gigapixel slides with different amounts of tissue, and reports time
and peak memory. accuracy leaves one slide out of the osteosarcoma tiles, and also tests on copies
of the held-out tiles as other laboratories might have made them. colorectal repeats the comparison
on another organ. unfamiliar maps held-out tumour, and tissue that the model never saw. All read
the folder named by MARGINSCOPE_TEST_DATA.
"""

import os
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image
from whole_slides import SIDE_PX, SLIDE_PIXEL_UM, run, write_slide

from marginscope.histology.viability.evaluation import (
    cross_validate,
    evaluate,
    leaving_each_out,
    summary,
)
from marginscope.histology.viability.examples import Example, find_examples, groups_of
from marginscope.histology.viability.model import CLASSES
from marginscope.histology.viability.slide_job import analyse_slide
from marginscope.histology.viability.training import train

DATA = Path(os.environ["MARGINSCOPE_TEST_DATA"])
TILES = DATA / "osteosarcoma_viability"
METHODS = ("paper", "morphology")


def speed(folder):
    model = folder / "model.json"
    _, cost = run("viability", "train", TILES, "--pixel-size-um", 1, "--out", model)
    print(f"Training on 37 tiles: {cost}", flush=True)
    for share in (0.2, 1.0):
        slide = folder / f"{share}.tif"
        write_slide(slide, np.asarray(Image.open(min((TILES / "viable").iterdir()))), share)
        result, cost = run(
            "viability", "map", slide, "--model", model, "--out", folder / f"{share}"
        )
        print(
            f"{SIDE_PX**2 / 1e9:.1f} gigapixels at {SLIDE_PIXEL_UM} µm with "
            f"{result['tumour_mm2']:.0f} mm² of tumour: {cost}",
            flush=True,
        )


def deepened(rgb, power):
    return (245 * np.minimum(rgb / 245, 1) ** np.asarray(power)).astype(np.uint8)


def zoomed(rgb, factor):
    return cv2.resize(rgb, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)


def with_depth_of(rgb, other_density):
    """The tile with its mean optical density in each channel moved to another's."""
    return deepened(rgb, other_density / mean_density(rgb))


def mean_density(rgb):
    density = -np.log(np.clip(rgb[::4, ::4] / 245, 0.02, 1)).reshape(-1, 3)
    return density[density.mean(axis=1) > 0.08].mean(axis=0)


def accuracy(folder):
    examples = find_examples(TILES, 1.0)
    patients = dict(
        zip(examples, groups_of(examples, TILES / "labels.csv", "patient"), strict=True)
    )
    pixels = {example: np.asarray(Image.open(example.path)) for example in examples}
    others = {
        patient: np.median(
            [mean_density(pixels[e]) for e in examples if patients[e] != patient], axis=0
        )
        for patient in set(patients.values())
    }
    changes = {
        "as scanned": lambda rgb, _: rgb,
        "blurred by 1 px": lambda rgb, _: cv2.GaussianBlur(rgb, (0, 0), 1),
        "sharpened": lambda rgb, _: cv2.addWeighted(
            rgb, 1.6, cv2.GaussianBlur(rgb, (0, 0), 1), -0.6, 0
        ),
        "cells 20% smaller": lambda rgb, _: zoomed(rgb, 0.8),
        "cells 25% larger": lambda rgb, _: zoomed(rgb, 1.25),
        "stain 30% paler": lambda rgb, _: deepened(rgb, 0.7),
        "stain 50% deeper": lambda rgb, _: deepened(rgb, 1.5),
        "the other patient's colour": lambda rgb, e: with_depth_of(rgb, others[patients[e]]),
    }
    copies = {}
    for name, change in changes.items():
        for example in examples:
            path = folder / f"{len(copies)}.tif"
            tifffile.imwrite(path, change(pixels[example], example))
            copies[name, example] = Example(path, example.label, 1.0)
    slides = groups_of(examples, TILES / "labels.csv", "slide")
    for method in METHODS:
        judged = {name: [] for name in changes}
        for model, held in leaving_each_out(examples, slides, method):
            for name in changes:
                judged[name] += evaluate([copies[name, one.example] for one in held], model)
        for name, results in judged.items():
            show(f"Leave-one-slide-out, {method}, {name}", results)


def colorectal(_):
    """Carcinoma stands for viable, mucus and debris for necrotic, and the rest for host."""
    labels = {"TUM": 0, "MUC": 1, "DEB": 1}
    paths = sorted(p for p in (DATA / "colorectal_tissue").glob("*/*") if p.parent.name != "BACK")
    examples = [Example(path, labels.get(path.parent.name, 2), 0.5) for path in paths]
    for method in METHODS:
        folds = [str(index % 7) for index in range(len(examples))]
        show(f"Colorectal, seven folds by patch, {method}", cross_validate(examples, folds, method))


def unfamiliar(_):
    def report(title, rows):
        shares = np.array([row["unfamiliar_fraction"] or 0 for row in rows])
        areas = np.array([row["tumour_mm2"] for row in rows])
        print(
            f"{title}: {shares @ areas / areas.sum():.0%} of {areas.sum():.2f} mm² called tumour "
            f"is unfamiliar; {sum('unlike' in row['note'] for row in rows)} of {len(rows)} warned",
            flush=True,
        )

    examples, held_out = find_examples(TILES, 1.0), ([], [], [])
    slides = groups_of(examples, TILES / "labels.csv", "slide")
    for model, held in leaving_each_out(examples, slides, "morphology"):
        for example in (one.example for one in held):
            row = analyse_slide(example.path, model=model, pixel_size_um=1.0)
            held_out[example.label].append(row)
    for name, rows in zip(CLASSES, held_out, strict=True):
        report(f"Held-out {name}", rows)
    model = train(examples)
    for title, name in (("Skin", "cmu-1-small-region.svs"), ("Carcinoma", "OS-1-detail.ome.tif")):
        report(title, [analyse_slide(DATA / "slide_formats" / name, model=model)])
    for kind in ("LYM", "MUS", "STR", "NORM", "TUM"):
        paths = sorted((DATA / "colorectal_tissue" / kind).iterdir())
        report(kind, [analyse_slide(path, model=model, pixel_size_um=0.5) for path in paths])


def show(title, judged):
    result = summary(judged)
    texts = [
        f"{np.trace(r['confusion'])}/{len(judged)}, kappa {r['kappa']:.2f}, AUC {r['auc']:.3f}"
        for r in (result, result["nearest_neighbour"])
    ]
    print(f"{title}: {texts[0]} {result['confusion']}; nearest neighbour {texts[1]}", flush=True)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (speed, accuracy, colorectal, unfamiliar)}
    with tempfile.TemporaryDirectory() as scratch:
        studies[[*sys.argv, "speed"][1]](Path(scratch))
