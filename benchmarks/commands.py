"""Time and peak memory of each command, on a usual input and on ten times that.

python benchmarks/commands.py [start] [cases] [rig] [models] [histology] [tables]

`histology` reads the folder that MARGINSCOPE_TEST_DATA names. Micro-CT is in microct_size.py.
"""

import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from timing import run_command
from whole_slides import save_examples

from marginscope.files.shipped import shipped
from marginscope.simulator.optics import render_section
from marginscope.simulator.specimen import make_specimen


def timed(title, *arguments, **options):
    print(f"{title}: {run_command(*arguments, **options)}", flush=True)


def start():
    timed("--help", "--help")
    timed("process --help", "process", "--help")
    cold = os.environ | {"NUMBA_CACHE_DIR": str(Path("kernels").resolve())}
    timed("demo, compiling every kernel", "demo", "--headless", env=cold)


def cases():
    for size in ("3x5", "10x15"):
        timed(f"demo {size} mm", "demo", "--headless", "--size-mm", size, "--out", size)
        timed(f"show {size}", "show", size)
        timed(f"report {size}", "report", size)
        timed(f"export {size}", "export", size, "--out", f"{size}-open")
        timed(f"process {size}", "process", size, "--out", f"{size}-again")
        timed(f"rescore {size}", "rescore", size, "--model", "published-area-shape")
    for count in (4, 40):
        for index in range(count):
            shutil.copytree("3x5", f"{count}/{index}")
        timed(f"cohort of {count}", "cohort", count, "--out", f"{count}-study")


def rig():
    configuration = shipped("hardware_configs") / "simulated.cfg"
    timed("rig init", "rig", "init", configuration, "--out", "draft.toml")
    timed("rig check", "rig", "check", "shipped:simulated.toml")
    shutil.copytree(configuration.parent, "rigs")
    for routine in ("all", "daily"):
        timed(f"calibrate {routine}", "calibrate", routine, "--rig", "rigs/simulated.toml")
    for side_mm in (1.5, 4.75):
        beads = make_specimen("beads-6", 7, (side_mm, side_mm))
        tifffile.imwrite("beads.tif", render_section(beads, beads.whole())[1])
        optics = "--pixel-size-um", 1.5, "--psf-fwhm-um", 4.4
        timed(f"calibrate beads {side_mm} mm square", "calibrate", "beads", "beads.tif", *optics)


def write_sections(folder, seeds):
    """Images of the paper's size, 350 x 300 pixels."""
    for seed in seeds:
        kind = ("tumour", "muscle", "fat")[seed % 3]
        specimen = make_specimen(kind, seed, (0.525, 0.45), edge=False)
        section = render_section(specimen, specimen.whole(), seed=seed)[0]
        Path(folder, kind).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(Path(folder, kind, f"{seed}.tif"), section.astype(np.uint16))


def models():
    size = "--pixel-size-um", 1.5
    for count in (30, 300):
        write_sections(train := f"train{count}", range(count))
        write_sections(test := f"test{count}", range(1000, 1000 + count))
        model = f"{count}.json"
        timed(f"model tune, {count}", "model", "tune", train, *size, "--out", f"t{count}.html")
        timed(f"model train, {count}", "model", "train", train, *size, "--out", model)
        arguments = test, *size, "--model", model, "--out", f"e{count}.html"
        timed(f"model evaluate, {count}", "model", "evaluate", *arguments)


def write_slide(picture, side_px):
    """A picture, mirrored until it fills a tiled TIFF."""
    rgb = np.asarray(Image.open(picture).convert("RGB"))[:side_px, :side_px]
    margins = [(0, side_px - length) for length in rgb.shape[:2]]
    path = f"{picture.parent.name}-{side_px}.tif"
    rgb = np.pad(rgb, [*margins, (0, 0)], mode="symmetric")
    tifffile.imwrite(path, rgb, tile=(256, 256), compression="jpeg")
    return path


def histology():
    data = Path(os.environ["MARGINSCOPE_TEST_DATA"])
    tiles, size = data / "osteosarcoma_viability", ("--pixel-size-um", 1)
    timed("viability train", "viability", "train", tiles, *size, "--out", "viability.json")
    timed("viability validate", "viability", "validate", tiles, *size, "--leave-out", "slide")
    stained = save_examples(Path("vessels.json"))
    for side_px in (3000, 9500):
        jobs = {
            ("viability", "map"): (min(tiles.glob("viable/*")), "--model", "viability.json"),
            ("ihc", "score"): (stained,),
            ("vessels", "count"): (stained, "--examples", "vessels.json"),
        }
        for command, (picture, *options) in jobs.items():
            slide, out = write_slide(picture, side_px), f"{command[0]}{side_px}"
            title = f"{' '.join(command)}, {side_px**2 / 1e6:.0f} Mpx"
            timed(title, *command, slide, *size, *options, "--out", out)


def tables():
    for count in (100, 1000):
        scores = np.random.default_rng(count).normal(150, 20, (count, 1)) + np.arange(2)
        rows = [f"s{i},group {i % 3},{a:.1f},{b:.1f}" for i, (a, b) in enumerate(scores)]
        Path("t.csv").write_text("\n".join(["name,group,first,second", *rows]))
        timed(f"compare, {count}", "compare", "t.csv", "--by", "group", "--out", f"{count}.html")
        timed(f"ihc agree, {count}", "ihc", "agree", "t.csv", "--out", f"agree{count}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, cases, rig, models, histology, tables)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            parts[name]()
