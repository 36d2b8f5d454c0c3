"""Simulated faces with their true labels, and the models that the scoring studies compare."""

import numpy as np

from marginscope.scoring.model import load_model
from marginscope.simulator.anatomy import Tissue
from marginscope.simulator.optics import render_section
from marginscope.simulator.specimen import make_specimen
from marginscope.training.faces import NORMAL, TUMOUR, UNLABELLED, LabelledFace, inspect_section

PUBLISHED = load_model()
PIXEL_UM, BIN_PX, DARK_COUNTS = 1.5, 50, 100


def specimen_of(kind, seed, side_mm, **options):
    return make_specimen(kind, seed, (side_mm, side_mm), edge=False, **options)


def mixed_specimen(seed, mimics=6, **options):
    """Muscle and fat with a large tumour, three foci and some mimics."""
    return specimen_of("positive", seed, 4.5, foci=[1800, 700, 300, 300], mimics=mimics, **options)


def bin_tissues(specimen):
    """Each bin's tissue, or GLASS where tumour or a mimic fills only a part of the bin."""
    truth = specimen.truth(specimen.whole())
    side = len(truth) // BIN_PX
    blocks = truth[5::10, 5::10].reshape(side, 5, side, 5)
    least, most = blocks.min((1, 3)), blocks.max((1, 3))
    return np.where((least == most) | (most < Tissue.TUMOUR), most, Tissue.GLASS)


def inspected(specimen, seed, red=False):
    window = specimen.whole()
    section, _ = render_section(specimen, window, seed=seed)
    second = render_section(specimen, window, red=True, seed=seed)[1] - DARK_COUNTS if red else None
    return inspect_section(section, PIXEL_UM, second)


def labelled(specimen, seed, models, red=False):
    """The specimen as each of ``models`` sees it."""
    tissues, image = bin_tissues(specimen), inspected(specimen, seed, red)
    labels = np.select([tissues == Tissue.TUMOUR, tissues > 0], [TUMOUR, NORMAL], UNLABELLED)
    negative = not (labels == TUMOUR).any()
    return [
        LabelledFace(str(seed), str(seed), image.face_bins(model), labels, negative, simulated=True)
        for model in models
    ]


def pure_faces(model, count=10):
    """Images of one tissue each, as class folders hold them."""
    return [
        labelled(specimen_of(kind, seed, 1.5), seed, [model])[0]
        for seed, kind in enumerate(["tumour", "muscle", "fat"] * count, start=100)
    ]
