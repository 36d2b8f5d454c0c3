from functools import cache

import numpy as np
import pytest

from marginscope.scoring.bins import BinGrid
from marginscope.scoring.model import load_model
from marginscope.scoring.scale import face_scale, scale_evidence
from marginscope.scoring.segmentation import segment_tile
from marginscope.simulator.optics import render_section
from marginscope.simulator.specimen import make_specimen

CELL_PX = 10


@pytest.fixture(scope="session")
def model():
    return load_model()


@pytest.fixture(scope="session")
def tissue():
    """A copy of a simulated section, 1.5 mm square."""

    @cache
    def render(kind, seed, exposure_ms):
        foci = [600] if kind == "positive" else []
        specimen = make_specimen(kind, seed, (1.5, 1.5), foci=foci, edge=False)
        return render_section(specimen, specimen.whole(), exposure_ms=exposure_ms)[0]

    return lambda kind, seed=1, exposure_ms=20: render(kind, seed, exposure_ms).copy()


class Scorer:
    """The scoring steps, for images that are sound tissue throughout."""

    def __init__(self, model):
        self.model = model

    def cells(self, image):
        return np.zeros([-(-n // CELL_PX) for n in image.shape], np.uint8)

    def scale(self, image, pixel_size_um=1.5):
        evidence = scale_evidence(image, self.cells(image), CELL_PX, pixel_size_um)
        return face_scale(evidence, self.model)

    def tile(self, image, scale, pixel_size_um=1.5):
        return segment_tile(image, self.cells(image), CELL_PX, pixel_size_um, scale, self.model)

    def grid(self, image, scale=None, pixel_size_um=1.5):
        grid = BinGrid(image.shape, pixel_size_um, self.model)
        scale = scale or self.scale(image, pixel_size_um)
        grid.add((0, 0), self.tile(image, scale, pixel_size_um))
        return grid

    def map(self, image, scale=None, pixel_size_um=1.5):
        return self.grid(image, scale, pixel_size_um).probability_map()


@pytest.fixture(scope="session")
def scorer(model):
    return Scorer(model)


@pytest.fixture(scope="session", params=["mser", "nuclei"])
def either_scorer(request, model):
    settings = model.segmentation.model_copy(update={"method": request.param})
    return Scorer(model.model_copy(update={"segmentation": settings}))
