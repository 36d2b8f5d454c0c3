"""Time and peak memory of ihc score and vessels count on 2 gigapixels, files and report included.

python benchmarks/whole_slides.py

The slides repeat the CD31 picture in the folder that MARGINSCOPE_TEST_DATA names.
"""

import json
import os
import tempfile
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import shapely
import tifffile
from PIL import Image
from timing import run_command

from marginscope.images.regions_geojson import feature, write_geojson

SIDE_PX, SLIDE_PIXEL_UM = 45_056, 0.25
CD31_EXAMPLES = {
    "Vessel": [(495, 385, 525, 420), (200, 226, 220, 238), (5, 848, 30, 858), (485, 497, 497, 513)],
    "Other": [
        (560, 410, 590, 450),
        (100, 450, 190, 520),
        (475, 60, 488, 100),
        (550, 455, 585, 478),
    ],
}


def run(*args):
    cost = run_command(*args, "--json")
    return json.loads(cost.output), cost


def save_examples(saved):
    """Gives the picture that they were taken from."""
    picture = Path(os.environ["MARGINSCOPE_TEST_DATA"]) / "vessels_cd31" / "Tumor_CD31_HiRes.png"
    drawn = saved.with_suffix(".geojson")
    boxes = [(shapely.box(*box), label) for label, all_ in CD31_EXAMPLES.items() for box in all_]
    write_geojson(drawn, [feature(*box) for box in boxes])
    run("vessels", "examples", picture, drawn, "--pixel-size-um", 0.5, "--out", saved)
    return picture


def write_slide(path, tile, tissue_share):
    """A JPEG pyramid as scanners write it: real tissue, repeated over a square, on glass."""
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for level in (1, 4, 16):
            side = SIDE_PX // level
            picture = cv2.resize(tile, (4096 // level,) * 2, interpolation=cv2.INTER_CUBIC)
            repeat, across = len(picture) // 256, side // 256
            glass = imagecodecs.jpeg8_encode(np.full((256, 256, 3), 244, np.uint8))
            coded = {
                (r, c): imagecodecs.jpeg8_encode(
                    picture[r * 256 :, c * 256 :][:256, :256].copy(), 80
                )
                for r, c in np.ndindex(repeat, repeat)
            }
            edge = round(11 * tissue_share**0.5) * repeat
            file.write(
                (
                    coded[r % repeat, c % repeat] if max(r, c) < edge else glass
                    for r, c in np.ndindex(across, across)
                ),
                shape=(side, side, 3),
                dtype=np.uint8,
                tile=(256, 256),
                compression="jpeg",
                subfiletype=int(level > 1),
                metadata=None,
                resolution=(1e4 / SLIDE_PIXEL_UM / level,) * 2,
                resolutionunit="centimeter",
            )


def main(folder):
    picture = save_examples(saved := folder / "study.json")
    tile = np.tile(np.asarray(Image.open(picture).convert("RGB")), (3, 3, 1))[:2048, :2048]
    for share in (0.2, 1.0):
        write_slide(slide := folder / f"{share}.tif", tile, share)
        row, cost = run("ihc", "score", slide, "--out", folder / f"ihc-{share}")
        print(f"ihc score, {row['tumour_mm2']:.0f} mm² of tissue: {cost}", flush=True)
        row, cost = run(
            "vessels", "count", slide, "--examples", saved, "--out", folder / f"{share}"
        )
        print(f"vessels count, {row['count']} vessels: {cost}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
