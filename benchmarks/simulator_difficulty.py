"""How hard simulated tissue is for the published model. Every figure here is simulated."""

import sys

import numpy as np
from sklearn.metrics import roc_auc_score

from marginscope.scoring.bins import BinGrid
from marginscope.scoring.model import load_model
from marginscope.scoring.scale import face_scale, scale_evidence
from marginscope.scoring.segmentation import segment_tile
from marginscope.scoring.verdict import judge_face
from marginscope.simulator.anatomy import Tissue
from marginscope.simulator.optics import render_section
from marginscope.simulator.specimen import make_specimen
from marginscope.status import Status

CELL_PX, BIN_PX, PIXEL_UM = 10, 50, 1.5


def score(specimen, model):
    """The face's result, and the tissue and probability of each bin that holds one tissue."""
    window = specimen.whole()
    section, _ = render_section(specimen, window)
    truth = specimen.truth(window)[CELL_PX // 2 :: CELL_PX, CELL_PX // 2 :: CELL_PX]
    cells = np.where(truth == Tissue.GLASS, Status.GLASS, Status.ASSESSED).astype(np.uint8)
    scale = face_scale(scale_evidence(section, cells, CELL_PX, PIXEL_UM), model)
    grid = BinGrid(window.shape, PIXEL_UM, model)
    grid.add((0, 0), segment_tile(section, cells, CELL_PX, PIXEL_UM, scale, model))
    scores = grid.probability_map()
    side = BIN_PX // CELL_PX
    blocks = truth.reshape(len(truth) // side, side, -1, side)
    pure = (blocks.min((1, 3)) == blocks.max((1, 3))) & (scores.status == Status.ASSESSED)
    result = judge_face(scores, model, edge_is_meant=False)
    return result, blocks.max((1, 3))[pure], scores.probability[pure]


def found_in_place(result, specimen):
    (planted,), (width_um, height_um) = specimen.foci, specimen.size_um
    return any(
        np.hypot(f.x_um - width_um / 2 - planted.x_um, f.y_um - height_um / 2 - planted.y_um)
        < planted.diameter_um / 2
        for f in result.foci[:1]
    )


def main(seeds=30):
    model = load_model()
    right = {"positive": 0, "negative": 0}
    bins = []
    for seed in range(seeds):
        for kind in right:
            mimics = 3 * (kind == "positive" and seed % 5 == 0)
            specimen = make_specimen(kind, seed, (3.0, 4.8), mimics=mimics)
            result, *tissue_and_probability = score(specimen, model)
            bins.append(tissue_and_probability)
            if kind == "positive":
                right[kind] += found_in_place(result, specimen)
            else:
                right[kind] += result.verdict == "no-focus-found"
    tissue, probability = np.hstack(bins)
    for kind in list(Tissue)[1:]:
        flagged = probability[tissue == kind] > model.threshold
        print(f"{kind.name.lower():13} {flagged.mean():6.1%} of {flagged.size} bins flagged")
    plain = tissue <= Tissue.TUMOUR
    print(f"bin AUC {roc_auc_score(tissue[plain] == Tissue.TUMOUR, probability[plain]):.3f}")
    print(f"of {seeds}: {right['positive']} positive in place, {right['negative']} negative clear")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
