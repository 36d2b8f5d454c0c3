"""Vessels: 15,000 x 10,000 px beside a scikit-image script, and counts on drawn sections.

python benchmarks/vessels.py [speed] [accuracy]
"""

import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import tifffile
from stained_sections import LOOKS, vessel_section
from timing import print_race, race

from marginscope.histology.vessels.segmentation import Settings
from marginscope.histology.vessels.slide_job import count_slide
from marginscope.images.regions import read_regions


def scikit_image_count(path, examples):
    """The paper's steps, with one mean for each class. Strips keep it within 2 GB."""
    from skimage import color, draw, measure

    rgb = tifffile.imread(path)
    samples = {}
    for region in read_regions(examples):
        x, y = np.array(region.geometry.exterior.xy) - 0.5
        samples.setdefault(region.label, []).append(color.rgb2lab(rgb[draw.polygon(y, x)]))
    vessel, nucleus, background = (
        np.concatenate(samples[label]).mean(axis=0) for label in ("Vessel", "Nucleus", "Background")
    )
    mask = np.zeros(rgb.shape[:2], bool)
    for top in range(0, len(rgb), 100):
        lab = color.rgb2lab(rgb[top : top + 100])
        dark = np.abs(lab[..., 0] - vessel[0]) < np.abs(lab[..., 0] - background[0])
        distances = [((lab[dark, 1:] - mean[1:]) ** 2).sum(axis=1) for mean in (vessel, nucleus)]
        mask[top : top + 100][dark] = distances[0] < distances[1]
    labels = measure.label(mask)
    # Specks go before regionprops, which would spend minutes on them.
    labels *= (np.bincount(labels.ravel()) >= min(map(len, samples["Vessel"])))[labels]
    table = measure.regionprops_table(labels, properties=("area", "centroid"))
    centres = np.c_[table["centroid-0"], table["centroid-1"]]
    mains = centres[np.argsort(table["area"])[-2:]]
    return len(np.linalg.norm(centres[:, None] - mains, axis=2).min(axis=1))


def _count(path, examples):
    return count_slide(path, examples=examples, settings=Settings(), pixel_size_um=1.0)


def speed(folder):
    section = vessel_section((10_000, 15_000), vessel_share=0.03)
    path, examples = folder / "section.tif", section.save_examples(folder / "examples.geojson")
    tifffile.imwrite(path, section.rgb)
    drawn, rows = len(section.vessels), []
    del section
    seconds = race({"marginscope": lambda: rows.append(_count(path, examples))}, repeats=3)
    start = time.process_time()
    theirs = scikit_image_count(path, examples)
    seconds["scikit-image"] = time.process_time() - start
    print_race("File to vectors, 15,000 x 10,000 px, processor time", seconds)
    print(f"  drawn {drawn}, marginscope {rows[0]['count']}, scikit-image {theirs}")


def accuracy(folder):
    conditions = {"plain": (5, 0.8, 100), "noisy": (12, 0.8, 100), "JPEG 75": (5, 0.8, 75)}
    for look in LOOKS:
        for name, (noise, blur_px, quality) in conditions.items():
            errors, variations = [], []
            for seed in range(4):
                section = vessel_section((1200, 1800), seed, look, noise, blur_px)
                path = folder / ("section.tif" if quality == 100 else "section.jpg")
                cv2.imwrite(str(path), section.rgb[..., ::-1], [1, quality] * (quality < 100))
                rows = [
                    _count(path, section.save_examples(folder / "examples.geojson", reader))
                    for reader in range(5)
                ]
                found = np.array([(r["count"], r["area_um2"], r["threshold_count"]) for r in rows])
                errors += list(
                    found / (len(section.vessels), section.area_px, len(section.vessels)) - 1
                )
                variations.append(found.std(axis=0, ddof=1) / found.mean(axis=0))
            worst, mean, cv = np.abs(errors).max(0), np.mean(errors, 0), np.mean(variations, 0)
            print(
                f"{look}, {name}: count {mean[0]:+.1%} (worst {worst[0]:.1%}), "
                f"area {mean[1]:+.1%}, SD/mean {cv[0]:.1%} and {cv[1]:.1%}, "
                f"plain threshold's count {mean[2]:+.0%}",
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for study in sys.argv[1:] or ["speed", "accuracy"]:
            {"speed": speed, "accuracy": accuracy}[study](Path(temporary))
