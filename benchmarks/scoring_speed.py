"""Processor time of scoring a tile, beside NumPy and OpenCV, and of judging a whole face."""

import cv2
import numpy as np
from timing import print_race, race

from marginscope.scoring.bins import BinGrid
from marginscope.scoring.model import load_model
from marginscope.scoring.scale import face_scale, scale_evidence
from marginscope.scoring.segmentation import segment_tile
from marginscope.scoring.verdict import judge_face
from marginscope.simulator.optics import render_section
from marginscope.simulator.specimen import make_specimen
from marginscope.simulator.window import Window
from marginscope.training.study import untrained_model

SHAPE, PITCH_RC, CELL_PX, PIXEL_UM = (1040, 1376), (936, 1238), 16, 1.5
CELLS = np.zeros((65, 86), np.uint8)
PUBLISHED = load_model()
TRAINED = untrained_model("trained").model_copy(update={"intercept": -1.0})


def with_opencv(section, scale):
    finder = cv2.MSER_create(delta=10, min_area=7, max_area=176, max_variation=2.5)
    finder.setPass2Only(True)
    found, _ = finder.detectRegions(np.clip(section * (255 / scale), 0, 255).astype(np.uint8))
    mask = np.zeros(section.shape, np.uint8)
    points = np.concatenate(found)
    mask[points[:, 1], points[:, 0]] = 1
    return cv2.connectedComponentsWithStats(mask)


def scored(section, model):
    scale = face_scale(scale_evidence(section, CELLS, CELL_PX, PIXEL_UM), model)
    return segment_tile(section, CELLS, CELL_PX, PIXEL_UM, scale, model)


def judged(tile, side, model):
    grid = BinGrid(tuple(np.multiply(PITCH_RC, side - 1) + SHAPE), PIXEL_UM, model)
    for row, column in np.ndindex(side, side):
        grid.add((row * PITCH_RC[0], column * PITCH_RC[1]), tile)
    return judge_face(grid.probability_map(), model, edge_is_meant=False)


def measure(kind):
    section, _ = render_section(make_specimen(kind, 1, edge=False), Window((0, 0), SHAPE))
    scale = face_scale(scale_evidence(section, CELLS, CELL_PX, PIXEL_UM), PUBLISHED)
    contenders = {
        "marginscope": lambda: scored(section, PUBLISHED),
        "a trained model": lambda: scored(section, TRAINED),
        "NumPy + OpenCV": lambda: with_opencv(section, scale),
    }
    print_race(f"{kind}, section to regions", race(contenders))
    tile = scored(section, PUBLISHED)
    for side in (6, 20, 48):
        faces = {m.name: lambda m=m, n=side: judged(tile, n, m) for m in (PUBLISHED, TRAINED)}
        times = ", ".join(f"{name} {s * 1e3:.0f} ms" for name, s in race(faces, 1).items())
        print(f"{kind}, bins and verdict for {side**2} tiles: {times}", flush=True)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for tissue in ("negative", "tumour"):
        measure(tissue)
