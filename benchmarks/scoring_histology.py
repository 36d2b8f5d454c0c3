"""Scoring on real tissue, with the haematoxylin of H&E standing in for acridine orange.

Reads osteosarcoma_viability and colorectal_tissue from the folder in MARGINSCOPE_TEST_DATA.
"""

import os
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from skimage.color import rgb2hed

from marginscope.scoring.model import load_model
from marginscope.scoring.scale import face_scale
from marginscope.training.evaluation import evaluate
from marginscope.training.faces import LabelledFace, inspect_section, uniform_labels
from marginscope.training.study import train, untrained_model

PIXEL_UM = 1.5
PUBLISHED = load_model()


def haematoxylin(path, pixel_size_um):
    stain = rgb2hed(np.asarray(Image.open(path).convert("RGB")))[..., 0].astype(np.float32)
    side = round(len(stain) * pixel_size_um / PIXEL_UM)
    return cv2.GaussianBlur(
        cv2.resize(stain, (side, side), interpolation=cv2.INTER_AREA), (0, 0), 1
    )


def osteosarcoma(data):
    """(slide, is tumour, section) for the viable and the non-tumour tiles."""
    return [
        (path.name.rsplit("-", 2)[0], kind == "viable", haematoxylin(path, 1.0))
        for kind in ("viable", "non_tumour")
        for path in sorted((data / "osteosarcoma_viability" / kind).iterdir())
    ]


def colorectal(data):
    """Tumour against fat, muscle and stroma. A patch is 1.5 bins wide, so it is mirrored to 4."""
    return [
        (path.name, kind == "TUM", np.pad(haematoxylin(path, 0.5), (0, 125), "symmetric"))
        for kind in ("TUM", "ADI", "MUS", "STR")
        for path in sorted((data / "colorectal_tissue" / kind).iterdir())
    ]


def faces_of(tiles, model, scale=None, white=None):
    """With ``white``, sections are rounded to whole grey levels, 0.16 becoming that level."""
    faces = []
    for number, (specimen, tumour, section) in enumerate(tiles):
        image = (
            section if white is None else np.rint(section.clip(0, 0.16) / 0.16 * white).astype("u1")
        )
        bins = inspect_section(image, PIXEL_UM).face_bins(model, scale)
        labels = uniform_labels(bins, np.multiply(section.shape, PIXEL_UM), tumour)
        faces.append(LabelledFace(str(number), specimen, bins, labels, negative=not tumour))
    return faces


def report(title, result):
    seen = result.rates(result.assessed)
    print(
        f"{title}: AUC {result.rate_text('auc')}. Of assessed bins ({result.assessed.mean():.0%}): "
        f"AUC {seen['auc']:.3f}, tumour flagged {seen['sensitivity']:.1%}, "
        f"normal flagged {1 - seen['specificity']:.1%}. "
        f"{np.sum(result.probability > result.threshold)} bins flagged; images: "
        f"{ {truth: dict(counts) for truth, counts in result.verdicts().items()} }",
        flush=True,
    )


def main():
    data = Path(os.environ["MARGINSCOPE_TEST_DATA"])
    tiles, others = osteosarcoma(data), colorectal(data)
    evidence = sum(inspect_section(section, PIXEL_UM).evidence for *_, section in tiles)
    for title, options in {
        "each image by itself": {},
        "in 8 bits": {"white": 255},
        "in 8 bits at a quarter of the brightness": {"white": 64},
        "all as one face": {"scale": face_scale(evidence, PUBLISHED)},
        "0.16 as white": {"scale": 0.16},
    }.items():
        report(f"published, {title}", evaluate(faces_of(tiles, PUBLISHED, **options), PUBLISHED))
    report("published, colorectal", evaluate(faces_of(others, PUBLISHED), PUBLISHED))
    for template in (
        untrained_model("paper's features", "paper"),
        untrained_model("default features on MSER", method="mser"),
        untrained_model("default"),
    ):
        training = train(faces_of(tiles, template), template)
        report(f"{template.name}, leave one slide out", training.held_out)
        carried = evaluate(faces_of(others, template), training.model)
        report(f"{template.name}, carried to colorectal", carried)


if __name__ == "__main__":
    main()
