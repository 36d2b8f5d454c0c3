"""MSER beside VLFeat and OpenCV on one thread, at the paper's settings, and find_nuclei's pace.

Real images are included when MARGINSCOPE_TEST_DATA names the folder of test data. The peers are
timed for finding their regions only; marginscope's time includes painting the labels.
"""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import vlfeat
from nuclear_fields import degrade, read_dsb2018, read_tumour_tissue, scatter, to_grey
from timing import print_race, race

from marginscope import find_nuclei, mser
from marginscope.simulator.optics import render_section
from marginscope.simulator.specimen import make_specimen
from marginscope.simulator.window import Window

TILE = (1040, 1376)


def sections():
    for name, count in (("sparse", 800), ("dense", 14_000)):
        yield name, scatter(count, TILE, photons=2000).image
        yield f"{name}, noisy", scatter(count, TILE, photons=100).image
    for kind in ("tumour", "muscle", "fat"):
        specimen = make_specimen(kind, seed=1, size_mm=(4, 4), edge=False)
        yield f"simulated {kind}", render_section(specimen, Window((0, 0), TILE))[0]
    if folder := os.environ.get("MARGINSCOPE_TEST_DATA"):
        tissue = read_tumour_tissue(Path(folder))
        yield "real tumour", fill_tile([tissue[0]])
        yield "real tumour, 6 px nuclei, noisy", fill_tile([degrade(*tissue, seed=0).image])
        cells = [degrade(*pair, seed=0).image for pair in read_dsb2018(Path(folder))]
        yield "real cells, 6 px nuclei, noisy", fill_tile(cells)
    yield "white noise", np.random.default_rng(0).random(TILE, np.float32)


def fill_tile(images):
    """The images side by side, mirrored as often as it takes."""

    def extend(image, shape):
        missing = np.maximum(np.subtract(shape, image.shape), 0)
        return np.pad(image, [(0, length) for length in missing], "symmetric")

    strip = np.hstack([extend(image, (TILE[0], 0)) for image in images])
    return extend(strip, TILE)[: TILE[0], : TILE[1]].astype(np.float32)


def main():
    cv2.setNumThreads(1)
    opencv = cv2.MSER.create(10, 7, 176, 2.5, 0.5)
    opencv.setPass2Only(True)
    peers = {"OpenCV": opencv.detectRegions}
    with ExitStack() as stack:
        if vlfeat.library():
            peers["VLFeat"] = stack.enter_context(vlfeat.detector(TILE))
        for name, section in sections():
            grey = to_grey(section)
            contenders = {"marginscope": mser, **peers}
            seconds = race({who: partial(run, grey) for who, run in contenders.items()}, repeats=3)
            print_race(name, seconds)
            nuclei = race({"find_nuclei": partial(find_nuclei, section)})["find_nuclei"]
            print(f"    find_nuclei {nuclei * 1e3:.2f} ms")
    large = np.tile(to_grey(scatter(14_000, TILE).image), (2, 5))
    seconds = race({"mser": partial(mser, large), "find_nuclei": partial(find_nuclei, large)}, 2)
    print("ten dense tiles as one image:", *(f"{k} {v * 1e3:.0f} ms" for k, v in seconds.items()))


if __name__ == "__main__":
    main()
