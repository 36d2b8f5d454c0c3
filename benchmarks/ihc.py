"""IHC: clustering beside scikit-learn, 25% against 100% sampling, and the public images.

python benchmarks/ihc.py [speed] [sampling] [public]

The public images are in the folder that MARGINSCOPE_TEST_DATA names.
"""

import os
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image
from stained_sections import GLASS, ihc_tumour
from timing import print_race, race

from marginscope.files.tables import read_table
from marginscope.histology.ihc.clusters import classify_box, cluster_starts
from marginscope.histology.ihc.scoring import Plan, score_tumour
from marginscope.histology.tissue import find_tissue, glass_colour
from marginscope.images.slides import open_slide
from marginscope.stats import agreement


def inertia(values, labels):
    means = np.bincount(labels, values) / np.maximum(np.bincount(labels), 1)
    return float(((values - means[labels]) ** 2).sum())


def speed():
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    def fit(values, clusters):
        return KMeans(clusters, random_state=0).fit(values.reshape(-1, 1).astype(np.float32))

    def peer(rgb):
        first = fit(rgb[..., 0].astype(np.int16) - rgb[..., 1], 3)
        red = rgb[..., 0].ravel()[first.labels_ == first.cluster_centers_.argmax()]
        return fit(red, 4)

    def product(rgb):
        return classify_box(rgb, np.ones(rgb.shape[:2], bool), GLASS)

    image = ihc_tumour((2048, 2048))
    boxes = [
        image[r : r + 64, c : c + 64]
        for r, c in np.mgrid[600:1400:80, 600:1400:80].T.reshape(-1, 2)
    ]
    for title, parts in (("4.2 Mpx as one box", [image]), ("100 boxes of 64 px", boxes)):
        with threadpool_limits(1):
            contenders = {
                "marginscope": lambda parts=parts: list(map(product, parts)),
                "scikit-learn": lambda parts=parts: list(map(peer, parts)),
            }
            print_race(f"Both clusterings, {title}", race(contenders, repeats=3))
            ratios = []
            for rgb in parts:
                contrast = (255 + rgb[..., 0].astype(int) - rgb[..., 1]).ravel()
                red = rgb[..., 0][product(rgb).labels > 0].astype(int)
                for values, clusters in ((contrast, 3), (red, 4)):
                    if len(np.unique(values)) > clusters:
                        ours = np.digitize(values, cluster_starts(np.bincount(values), clusters))
                        theirs = fit(values, clusters).labels_
                        ratios.append(inertia(values, ours) / inertia(values, theirs))
        print(f"  inertia over scikit-learn's: mean {np.mean(ratios):.3f}, worst {max(ratios):.6f}")


def _scores(path, pixel_size_um, plans):
    with open_slide(path, pixel_size_um) as slide:
        tissue = find_tissue(slide)
        return [score_tumour(slide, tissue, plan).summary() for plan in plans]


def _print_agreement(title, rows, first, second):
    a, b = (np.array([row[index]["ai_score"] for row in rows]) for index in (first, second))
    assert all(row[second]["sampling"] < 1 for row in rows), "a tumour was scored in full"
    correlation, differences = agreement.spearman(a, b), agreement.bland_altman(a, b)
    low, high = differences.limits_of_agreement
    objections = agreement.objections(agreement.regression(a, b), correlation)
    print(
        f"{title}: scores {a.min():.0f} to {a.max():.0f}, Spearman {correlation.spearman_r:.3f}, "
        f"difference {differences.mean_difference:.2f} ({low:.2f} to {high:.2f}), "
        f"{'; '.join(objections) or 'acceptable'}"
    )


def sampling():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for seed, strength in enumerate(np.geomspace(0.5, 2.0, 28)):
            path = Path(folder) / "tumour.tif"
            tifffile.imwrite(path, ihc_tumour((1600, 2000), seed, strength))
            plans = [Plan(1.0), Plan(seed=seed), Plan(seed=100 + seed)]
            rows.append(_scores(path, 1.8, plans))
    _print_agreement("28 drawn tumours, 25% against 100%", rows, 0, 1)
    _print_agreement("28 drawn tumours, 25% from two starts", rows, 1, 2)


def public():
    data = Path(os.environ["MARGINSCOPE_TEST_DATA"])
    labels = read_table(data / "ihc_her2_graded" / "labels.csv")
    # The files record no pixel size, and are so small that only small boxes can be sampled.
    plans = [Plan(), Plan(1.0, box_um=29), Plan(box_um=29)]
    rows = [_scores(labels.path.parent / name, 0.4, plans) for name in labels.texts("file")]
    grades = np.array(labels.numbers("her2_grade"))
    for key in ("ai_score", "dab_density", "dab_area_fraction"):
        values = np.array([row[0][key] for row in rows])
        medians = [f"{np.median(values[grades == grade]):.3g}" for grade in range(4)]
        r = agreement.spearman(grades, values).spearman_r
        print(f"HER2 {key} by grade: {', '.join(medians)}; Spearman {r:.2f}")
    _print_agreement("10 HER2 pictures, 25% against 100%", rows, 1, 2)

    for path in sorted((data / "ihc_ki67_cells" / "images").glob("*.png")):
        rgb, mask = (
            np.array(Image.open(one).convert("RGB"))
            for one in (path, path.parents[1] / "masks" / path.name)
        )
        dab = classify_box(rgb, np.ones(rgb.shape[:2], bool), glass_colour(rgb)).labels > 0
        for kind, channel in (("positive", 0), ("negative", 2)):
            cells = cv2.connectedComponents((mask[..., channel] > 127).astype(np.uint8))[1].ravel()
            areas = np.bincount(cells)[1:]
            shares = (np.bincount(cells, dab.ravel())[1:] / areas)[areas >= 20]
            print(f"Ki-67 {path.name}: DAB in {(shares > 0.1).sum()} of {len(shares)} {kind} cells")


if __name__ == "__main__":
    usual = ["speed", "sampling"] + ["public"] * ("MARGINSCOPE_TEST_DATA" in os.environ)
    for study in sys.argv[1:] or usual:
        {"speed": speed, "sampling": sampling, "public": public}[study]()
