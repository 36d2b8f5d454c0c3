"""Compile or load every scoring kernel, so that none compiles in the middle of a scan."""

import numpy as np

from marginscope.scoring.bins import BinGrid
from marginscope.scoring.model import Model, load_model
from marginscope.scoring.scale import scale_evidence
from marginscope.scoring.segmentation import segment_tile


def warm_up(model: Model | None = None) -> None:
    """Take a small tile all the way through ``model``, by default the published one."""
    model = model or load_model()
    rows, columns = np.mgrid[:64, :64].astype(np.float32)
    section = 100 * np.maximum(np.sin(rows / 3) * np.sin(columns / 3), 0)
    cells = np.zeros((4, 4), np.uint8)
    scale_evidence(section, cells, 16, model.pixel_size_um)
    grid = BinGrid(section.shape, model.pixel_size_um, model)
    grid.add((0, 0), segment_tile(section, cells, 16, model.pixel_size_um, 200, model, red=section))
    grid.probability_map()
