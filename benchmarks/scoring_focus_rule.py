"""Foci found and false foci, on simulated tissue that no model or rule was tuned on.

Takes about sixteen minutes. An argument sets the cm² of normal tissue in place of 200.
"""

import sys

import numpy as np
from scipy.stats import chi2
from scoring_faces import PUBLISHED, inspected, labelled, mixed_specimen, pure_faces, specimen_of

from marginscope.scoring.verdict import judge_face
from marginscope.simulator.anatomy import MIMICS
from marginscope.training.study import train, untrained_model

SIDE_MM = 4.95
FACE_CM2 = SIDE_MM**2 / 100
RULE_CM2 = 20
FOCUS_SIZES_UM = (150, 200, 250, 300, 400, 500)
FOCI_A_FACE, FACES_A_SIZE = 12, 20


def trained_models():
    """One fitted on outlined specimens with mimics, and one on images of a single tissue each."""
    template = untrained_model("trained on outlines")
    outlined = [labelled(mixed_specimen(seed), seed, [template])[0] for seed in range(12)]
    negatives = [
        labelled(specimen_of("negative", seed, SIDE_MM), seed, [template])[0]
        for seed in range(1000, 1000 + round(RULE_CM2 / FACE_CM2))
    ]
    folders = untrained_model("trained on class folders")
    return [
        train(outlined, template, negative_faces=negatives).model,
        train(pure_faces(folders), folders, negative_faces=negatives).model,
    ]


def results(specimen, seed, models):
    image, measured = inspected(specimen, seed), {}
    for model in models:
        if model.segmentation not in measured:
            measured[model.segmentation] = image.face_bins(model)
        yield judge_face(measured[model.segmentation].scored(model), model, edge_is_meant=True)


def hit(patch, result):
    """Whether a focus has a bin whose centre lies in the patch."""
    bins = np.array([bin_rc for focus in result.foci for bin_rc in focus.bins_rc]).reshape(-1, 2)
    y_um, x_um = ((bins + 0.5) * PUBLISHED.bin_um - SIDE_MM * 500).T
    return bool((patch.inside_um(x_um, y_um) > 0).any())


def false_foci(models, normal_cm2):
    totals, seed = np.zeros((len(models), 3)), 10_000
    while totals[:, 1].min() < normal_cm2:
        judged = results(specimen_of("negative", seed, SIDE_MM), seed, models)
        totals += [(len(r.foci), r.assessed_mm2 / 100, r.verdict == "incomplete") for r in judged]
        seed += 1
    for model, (count, area_cm2, incomplete) in zip(models, totals, strict=True):
        rates = np.array([count, chi2.ppf(0.95, 2 * count + 2) / 2]) / area_cm2
        face, specimen = (1 - np.exp(-rates * cm2) for cm2 in (9, 54))
        print(
            f"{model.name}, least focus {model.focus_rule.least_diameter_um:.0f} µm: {count:.0f} "
            f"false foci in {area_cm2:.0f} cm², {100 * rates[0]:.2f} a 100 cm² (95% bound "
            f"{100 * rates[1]:.2f}); chance on a 3 x 3 cm face {face[0]:.1%} ({face[1]:.1%}),"
            f" on six {specimen[0]:.1%} ({specimen[1]:.1%}); {incomplete:.0f} faces incomplete",
            flush=True,
        )


def found_by_size(models):
    for size_um in FOCUS_SIZES_UM:
        found = np.zeros(len(models))
        for seed in range(100 * size_um, 100 * size_um + FACES_A_SIZE):
            specimen = specimen_of("positive", seed, SIDE_MM, foci=[size_um] * FOCI_A_FACE)
            judged = results(specimen, seed, models)
            found += [sum(hit(focus, result) for focus in specimen.foci) for result in judged]
        count = FOCI_A_FACE * FACES_A_SIZE
        print(f"{count} foci of {size_um} µm, found:", *(f"{n / count:.1%}" for n in found))


def mimics_called_foci(models):
    called = {tissue: [] for tissue in MIMICS}
    for seed in range(60_000, 60_020):
        specimen = specimen_of("negative", seed, SIDE_MM, mimics=9)
        judged = list(results(specimen, seed, models))
        for mimic in specimen.mimics:
            called[mimic.tissue].append([hit(mimic, result) for result in judged])
    for tissue, rows in called.items():
        shares = (f"{share:.0%}" for share in np.mean(rows, axis=0))
        print(f"{len(rows)} patches of {tissue.name.lower()}, called a focus:", *shares, flush=True)


if __name__ == "__main__":
    compared = [PUBLISHED, *trained_models()]
    print("Columns:", "; ".join(model.name for model in compared))
    found_by_size(compared)
    mimics_called_foci(compared)
    false_foci(compared, float(sys.argv[1]) if sys.argv[1:] else 200)
