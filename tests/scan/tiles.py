"""Simulated frames saved as files, whole or as tiles."""

import numpy as np
import tifffile

from marginscope.simulator.imperfections import RigTruth
from marginscope.simulator.optics import render_frames
from marginscope.simulator.specimen import make_specimen
from marginscope.simulator.window import Window

SIZE = ("--pixel-size-um", 1.5)
TILE_PX, STEP_PX = 400, 330


def tissue(foci):
    specimen = make_specimen("negative", seed=4, size_mm=(1.6, 1.6), foci=foci, edge=False)
    return render_frames(specimen, Window((0, 0), (1060, 1060)), rig=RigTruth(vignetting=0))


def save(path, frames):
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, frames, photometric="minisblack")
    return path


def cut(folder, frames, spoil=None):
    """Nine overlapping tiles, and positions that are a few pixels off."""
    rows, errors = ["name,x_um,y_um"], np.random.default_rng(0).uniform(-6, 6, (9, 2))
    for index, (row, column) in enumerate(np.ndindex(3, 3)):
        tile = frames[:, row * STEP_PX :, column * STEP_PX :][:, :TILE_PX, :TILE_PX]
        save(folder / f"tile {index + 6}.TIF", spoil(tile) if spoil and index == 4 else tile)
        x_um, y_um = np.multiply((column, row), STEP_PX * 1.5) + errors[index]
        rows.append(f"tile {index + 6}.TIF,{x_um},{y_um}")
    (folder / "Thumbs.db").write_bytes(b"x")
    (folder / "positions.csv").write_text("\n".join(rows))
    return folder, "--positions", folder / "positions.csv", *SIZE
