"""Time and peak memory of `microct measure` on the paper's 700 × 700 × 800 voxels (Linux)."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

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
    command = [sys.executable, "-m", "marginscope", "microct", "measure", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    seconds, peak_gb = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
    print(f"{title}: {seconds:.1f} s of processor time, {peak_gb:.2f} GB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(sys.argv[1] if len(sys.argv) > 1 else name)
        # A child inherits its parent's peak memory, so this process must stay small.
        writer = multiprocessing.Process(target=write_volumes, args=(folder,))
        writer.start()
        writer.join()
        run("700 × 700 × 80, figures", folder / "tenth.nii.gz")
        run("700 × 700 × 800, figures", folder / "whole.nii.gz")
        run(
            "700 × 700 × 800, with report and maps",
            folder / "whole.nii.gz",
            "--out",
            folder / "out",
        )
