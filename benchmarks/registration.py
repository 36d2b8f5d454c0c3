"""Stitching: speed beside ASHLAR, accuracy, and cost on a whole specimen.

    python benchmarks/registration.py [--ashlar PYTHON] [speed] [accuracy] [scale] [export]

PYTHON is the interpreter of a separate environment with ASHLAR 1.20, which needs Java. The brain
scan is included in the accuracy study when MARGINSCOPE_TEST_DATA is set.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
from timing import print_race, race

from marginscope.images.pyramid import write_pyramid
from marginscope.mosaic.placement import Placement
from marginscope.mosaic.registration import Registrar
from marginscope.mosaic.rendering import MosaicRenderer
from marginscope.mosaic.warmup import warm_up

sys.path.append(str(Path(__file__).parents[1]))
from tests.mosaic.scenes import make_scan, read_brain, seam_steps, snake, texture, vignette

FULL_SIZE = (1040, 1376)
FLAWS = {"stripes": 0.04, "pixel_noise": 0.02, "offset": 100}

ASHLAR_RUN = """
import json, sys, time
import numpy as np
from ashlar import reg

tiles, nominal = np.load(sys.argv[1]).values()

class Metadata(reg.Metadata):
    _num_images, num_channels, pixel_size, pixel_dtype = len(tiles), 1, 1.5, tiles.dtype
    def tile_position(self, i): return nominal[i]
    def tile_size(self, i): return np.array(tiles[i].shape)

class Reader(reg.Reader):
    metadata = Metadata()
    def read(self, series, c): return tiles[series]

class Aligner(reg.EdgeAligner):
    def compute_threshold(self):
        start = time.thread_time()
        super().compute_threshold()
        self.threshold_s = time.thread_time() - start

aligner = Aligner(Reader(), max_shift=50, filter_sigma=1, do_make_thumbnail=False)
start = time.thread_time()
aligner.run()
print(json.dumps([time.thread_time() - start, aligner.threshold_s, aligner.positions.tolist()]))
"""


def speed(ashlar):
    scan = make_scan(grid=(5, 5), shape=FULL_SIZE, jitter_px=10)
    scan.tiles = [tile.clip(0).round() for tile in scan.tiles]
    count = len(scan.tiles)
    ours = race({"marginscope": lambda: scan.register().solve()})["marginscope"] / count
    error_px = scan.worst_error_px(scan.register().solve())
    print(f"{count} tiles of 1376 x 1040: {ours * 1e3:.2f} ms each, worst error {error_px:.3f} px")
    if ashlar is None:
        print("Give --ashlar to time ASHLAR on the same tiles.")
        return
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "scan.npz"), np.array(scan.tiles, np.uint16), scan.nominal)
        command = [ashlar, "-c", ASHLAR_RUN, Path(folder, "scan.npz")]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    total_s, threshold_s, origins = json.loads(output.splitlines()[-1])
    peers = {"ASHLAR": total_s / count, "without its set-up": (total_s - threshold_s) / count}
    print_race("Registration, a tile", {"marginscope": ours, **peers})
    error_px = scan.worst_error_px(Placement(dict(enumerate(origins)), {}))
    print(f"ASHLAR's worst error: {error_px:.3f} px")


def accuracy():
    for shape, grid, seeds in [
        ((256, 256), (3, 3), range(100, 120)),
        (FULL_SIZE, (2, 3), [100, 101]),
    ]:
        for kind in ["nuclei", "sparse", "fine", "muscle", "soft"]:
            errors_px, gain_errors, left = [], [], 0
            for seed in seeds:
                scan = make_scan(kind, grid, shape, jitter_px=shape[0] / 64, seed=seed, **FLAWS)
                registrar = scan.register()
                placement, field = registrar.solve(), registrar.flat_field()
                placed = list(placement.registered.values())
                left += placed.count(False)
                errors_px.append(scan.worst_error_px(placement, placed))
                if field is not None:
                    even = 200 * vignette(shape, 0.45) + FLAWS["offset"]
                    field.correct(even)
                    gain_errors.append(np.abs(even / even.mean() - 1).max())
            print(
                f"{kind}, {shape}: worst tile {np.median(errors_px):.3f} px in the median scan, "
                f"{max(errors_px):.3f} px at most; "
                f"{left} of {len(seeds) * len(placed)} unregistered; "
                f"{len(gain_errors)} flat fields, worst pixel {np.median(gain_errors):.1%} (median)"
            )
    if data := os.environ.get("MARGINSCOPE_TEST_DATA"):
        scan, on_tissue = read_brain(Path(data))
        registrar = scan.register(50 / 2.583)
        placement = registrar.solve()
        print(f"Brain: {scan.worst_error_px(placement, on_tissue):.2f} px from Fiji at most")
        for name, field in [("raw", None), ("corrected", registrar.flat_field())]:
            median, high = np.percentile(seam_steps(scan, placement, field), [50, 95])
            print(f"Brain, {name}: seams step by {median:.1%} (95th percentile {high:.1%})")


def endless_tiles(shape, side):
    """A snake scan of a scene that repeats at the tiles' pitch, so that none is rendered."""
    pitch = np.round(np.array(shape) * 0.9).astype(int)
    scene = np.tile(200 * texture("nuclei", tuple(pitch), np.random.default_rng(0)), (2, 2))
    noise = np.random.default_rng(1).normal(0, 12, (4, *shape)).astype(np.float32)
    tiles = [scene[3 * i :, 2 * i :][: shape[0], : shape[1]] + noise[i] for i in range(4)]
    return snake((side, side), pitch), lambda key: tiles[key % 4]


def register_face(shape, side):
    nominal, tile = endless_tiles(shape, side)
    loads = []
    registrar = Registrar(33, lambda key: loads.append(key) or tile(key))
    start = time.process_time()
    for key, origin in enumerate(nominal):
        registrar.add(key, tile(key), origin)
    return registrar, (time.process_time() - start) / side**2, len(loads)


def scale():
    for shape, side in [(FULL_SIZE, 5), (FULL_SIZE, 20), (FULL_SIZE, 48), ((2048, 2048), 20)]:
        registrar, add_s, loads = register_face(shape, side)
        ends = race({"solve": registrar.solve, "flat": registrar.flat_field}, 2, time.thread_time)
        print(
            f"{side**2} tiles of {shape}: add {add_s * 1e3:.2f} ms, {loads} reloaded, "
            f"solve {ends['solve'] * 1e3:.0f} ms, flat field {ends['flat'] * 1e3:.0f} ms"
        )
    tracemalloc.start()
    loads = register_face((2048, 2048), 48)[2]
    peak = tracemalloc.get_traced_memory()[1] - 4 * 4 * 2048**2
    tracemalloc.stop()
    print(f"2304 tiles of (2048, 2048): {peak / 1e6:.0f} MB besides the images, {loads} reloaded")


def export():
    for side in [5, 18]:
        nominal, tile = endless_tiles(FULL_SIZE, side)
        origins = dict(enumerate(nominal + np.random.default_rng(0).random(nominal.shape)))
        renderer = MosaicRenderer(origins, FULL_SIZE, tile)
        with tempfile.TemporaryDirectory() as folder:
            start = time.process_time()
            path = Path(folder, "section.ome.tif")
            write_pyramid(
                path, renderer.shape, np.float32, renderer.read_window, 1.5, "section", ""
            )
            seconds = time.process_time() - start
        print(f"Blend and write {renderer.shape}: {seconds / side**2 * 1e3:.1f} ms a tile")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ashlar")
    parser.add_argument("parts", nargs="*", default=["speed", "scale", "export"])
    options = parser.parse_args()
    cv2.setNumThreads(1)
    warm_up()
    parts = {
        "speed": lambda: speed(options.ashlar),
        "accuracy": accuracy,
        "scale": scale,
        "export": export,
    }
    for part in options.parts:
        parts[part]()
