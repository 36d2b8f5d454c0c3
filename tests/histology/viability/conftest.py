"""Drawn tissue of three kinds, at 1 µm a pixel, and models trained on it."""

import cv2
import numpy as np
import pytest
from PIL import Image

from marginscope.histology.viability.examples import find_examples
from marginscope.histology.viability.model import CLASSES
from marginscope.histology.viability.training import train


def draw_tissue(kind, shape, seed):
    rng = np.random.default_rng(seed)
    # Necrosis is granular, and host tissue fibrous.
    grain = {"viable": (2, 2), "necrotic": (0.9, 0.9), "non_tumour": (14, 1)}[kind]
    texture = cv2.GaussianBlur(rng.normal(size=shape), (0, 0), grain[0], sigmaY=grain[1])
    eosin = 0.45 + 0.12 * texture / texture.std()
    nuclei = np.zeros(shape)
    for _ in range(nuclei.size // {"viable": 350, "necrotic": 30_000, "non_tumour": 6000}[kind]):
        cv2.circle(nuclei, rng.integers(shape[::-1]).tolist(), int(rng.integers(4, 7)), 0.9, -1)
    density = eosin[..., None] * (0.2, 1, 0.5) + nuclei[..., None] * (0.9, 1, 0.4)
    return np.clip(243 * np.exp(-density) + rng.normal(0, 2, density.shape), 0, 255).astype(
        np.uint8
    )


def write_examples(folder, first_seed, count, side=192):
    for label, kind in enumerate(CLASSES):
        (folder / kind).mkdir(parents=True)
        for n in range(count):
            tile = draw_tissue(kind, (side, side), [first_seed + n, label])
            Image.fromarray(tile).save(folder / kind / f"{n}.tif")
    return folder


@pytest.fixture(scope="session")
def draw():
    return draw_tissue


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    return write_examples(tmp_path_factory.mktemp("train"), 0, 2)


@pytest.fixture(scope="session")
def unseen(tmp_path_factory):
    return write_examples(tmp_path_factory.mktemp("test"), 50, 2, side=150)


@pytest.fixture(scope="session")
def models(examples, tmp_path_factory):
    """Each method's model file."""
    folder = tmp_path_factory.mktemp("models")
    for method in ("morphology", "paper"):
        train(find_examples(examples, 1.0), method).save(folder / f"{method}.json")
    return {path.stem: path for path in folder.iterdir()}
