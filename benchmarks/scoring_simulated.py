"""Bin accuracy on simulated specimens that no model was fitted on, and the effect of stain."""

import numpy as np
from scoring_faces import (
    PUBLISHED,
    bin_tissues,
    inspected,
    labelled,
    mixed_specimen,
    pure_faces,
    specimen_of,
)

from marginscope.simulator.anatomy import Tissue
from marginscope.training.evaluation import evaluate
from marginscope.training.study import train, untrained_model

TRAINING_SEEDS, TEST_SEEDS = range(12), range(500, 524)


def measure(seeds, template):
    """The faces under the paper's MSER, and under the ``template``'s segmentation."""
    faces = [labelled(mixed_specimen(s), s, [PUBLISHED, template], red=True) for s in seeds]
    return dict(zip(("mser", "nuclei"), zip(*faces, strict=True), strict=True))


def accuracy():
    default = untrained_model("default")
    training, test = (measure(seeds, default) for seeds in (TRAINING_SEEDS, TEST_SEEDS))
    templates = [
        untrained_model("paper's features, refitted", "paper"),
        untrained_model("default features on MSER", method="mser"),
        default,
        untrained_model("default with red", red=True),
    ]
    models = [PUBLISHED] + [train(training[t.segmentation.method], t).model for t in templates]
    pure = untrained_model("default, from class folders")
    models.append(train(pure_faces(pure), pure).model)
    tissues = [bin_tissues(mixed_specimen(seed)) for seed in TEST_SEEDS]
    for model in models:
        faces = test[model.segmentation.method]
        result = evaluate(faces, model)
        kind = np.concatenate([t[face.counted] for t, face in zip(tissues, faces, strict=True)])
        flagged = ", ".join(
            f"{t.name.lower()} {np.mean(result.probability[kind == t] > 0.5):.1%}"
            for t in list(Tissue)[1:]
        )
        plain = result.rates(kind <= Tissue.TUMOUR)["auc"]
        print(f"{model.name}: AUC {result.rate_text('auc')}, without mimics {plain:.3f}")
        print(f"    flagged: {flagged}", flush=True)
    return models[0], models[3]


def stain_strength(models):
    """A weaker stain gives fewer photons, so it is noisier as well as dimmer."""
    for kind in ("positive", "tumour", "negative"):
        shares = np.zeros((3, len(models)))
        for row, stain in enumerate((1, 0.5, 0.25)):
            for seed in range(600, 612):
                image = inspected(specimen_of(kind, seed, 3.0, stain=stain), seed)
                shares[row] += [image.face_bins(m).scored(m).positive(0.5).mean() for m in models]
        for model, (full, half, quarter) in zip(models, shares.T / 12, strict=True):
            print(
                f"{kind}, {model.name}: flagged {full:.2%} at full stain, {half:.2%} at half, "
                f"{quarter:.2%} at a quarter ({quarter / full - 1:+.1%})",
                flush=True,
            )


if __name__ == "__main__":
    stain_strength(accuracy())
