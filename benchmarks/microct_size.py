"""Time and peak memory of `microct measure` on the paper's 700 × 700 × 800 voxels."""

import tempfile
from pathlib import Path

import numpy as np
from timing import run_command

from marginscope.microct.itk_files import write_nifti
from marginscope.microct.phantom import simulate_bone
from marginscope.microct.volume import Volume


def write_volumes(folder):
    """An enlarged simulated bone, with 300 vessels of 14 to 56 µm for its few thick ones."""
    rng = np.random.default_rng(0)
    coarse = simulate_bone(0, 200).labels.voxels
    coarse[coarse == 2] = 0
    labels = coarse[np.ix_(*(np.arange(n) * 200 // n for n in (800, 700, 700)))]
    z = np.arange(800)[:, None]
    for radius_px in np.geomspace(2, 8, 300):
        disc = np.argwhere(np.hypot(*np.ogrid[-8:9, -8:9]) <= radius_px) - 8
        course = rng.uniform(150, 550, 2) + 40 * np.sin(z / 70 + rng.uniform(0, 7, 2))
        y, x = np.moveaxis(course.astype(int)[:, None] + disc, 2, 0)
        labels[z, y, x] = 2
    write_nifti(folder / "whole.nii.gz", Volume(labels, (3.5,) * 3, simulated=True))
    write_nifti(folder / "tenth.nii.gz", Volume(labels[480:560], (3.5,) * 3, simulated=True))


def run(title, *arguments):
    print(f"{title}: {run_command('microct', *arguments)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_volumes(folder)
        for depth, volume in ((80, "tenth"), (800, "whole")):
            path, title = folder / f"{volume}.nii.gz", f"700 × 700 × {depth}"
            run(f"{title}, figures", "measure", path)
            run(f"{title}, with report and maps", "measure", path, "--out", folder / volume)
        for size_px in (128, 276):
            made = folder / str(size_px)
            run(
                f"simulate {size_px}³",
                "simulate",
                "--count",
                1,
                "--size-px",
                size_px,
                "--out",
                made,
            )
            run(f"draft {size_px}³", "draft", made / "images", "--out", made / "draft")
