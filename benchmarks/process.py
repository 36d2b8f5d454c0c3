"""`process` beside a NumPy + OpenCV script that only demodulates and segments; then `show`,
`report` and `export`. Each runs as its own command, start-up included.

python benchmarks/process.py [TILES ...]
"""

import math
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from timing import run_command, run_python

ROWS, COLUMNS, STEP_ROWS, STEP_COLUMNS = 1040, 1376, 936, 1238
MOST_PEER_TILES = 400


def peer(folder):
    import cv2

    detector = cv2.MSER_create(10, 7, 176, 2.5, 0.5)
    detector.setPass2Only(True)
    for path in sorted(Path(folder).glob("*.tif")):
        a, b, c = tifffile.imread(path).astype(np.float32)
        section = math.sqrt(2) / 3 * np.sqrt((a - b) ** 2 + (a - c) ** 2 + (b - c) ** 2)
        grey = np.clip(section * (255 / 1800), 0, 255).astype(np.uint8)
        mask = np.zeros(grey.shape, np.uint8)
        if regions := detector.detectRegions(grey)[0]:
            points = np.concatenate(regions)
            mask[points[:, 1], points[:, 0]] = 1
        cv2.connectedComponentsWithStats(mask)


def write_tiles(folder, side):
    """Tissue that repeats every two tiles, so that four files and links to them make any face."""
    from marginscope.simulator.imperfections import RigTruth
    from marginscope.simulator.optics import render_frames
    from marginscope.simulator.specimen import make_specimen
    from marginscope.simulator.window import Window

    specimen = make_specimen("negative", 5, (3.5, 2.7), foci=[1200], edge=False)
    # A whole number of stripes, so that the pattern repeats with the tissue.
    period_px = 2 * STEP_COLUMNS / round(2 * STEP_COLUMNS / 21)
    window = Window((0, 0), (2 * STEP_ROWS, 2 * STEP_COLUMNS))
    frames = render_frames(specimen, window, period_px=period_px, rig=RigTruth(vignetting=0))
    frames = np.tile(frames, (1, 2, 2))
    lines = ["name,x_px,y_px"]
    for row, column in np.ndindex(side, side):
        path = folder / f"r{row}c{column}.tif"
        if row < 2 and column < 2:
            tile = frames[:, row * STEP_ROWS :, column * STEP_COLUMNS :][:, :ROWS, :COLUMNS]
            tifffile.imwrite(path, tile, photometric="minisblack")
        else:
            path.hardlink_to(folder / f"r{row % 2}c{column % 2}.tif")
        lines.append(f"{path.name},{column * STEP_COLUMNS},{row * STEP_ROWS}")
    (folder / "positions.csv").write_text("\n".join(lines))


def main(*counts):
    for side in (round(math.sqrt(int(count))) for count in counts or (20, 400)):
        with tempfile.TemporaryDirectory() as name:
            folder, tiles = Path(name), side**2
            run_python(__file__, "write", folder, side)
            where = "--positions", folder / "positions.csv", "--pixel-size-um", 1.5
            commands = {
                "process": (folder, *where, "--out", folder / "case"),
                "show": (folder / "case",),
                "report": (folder / "case",),
                "export": (folder / "case", "--out", folder / "open"),
            }
            for command, arguments in commands.items():
                seconds, peak_mb, _ = run_command(command, *arguments)
                line = f"{tiles} tiles, {command}: {seconds:.2f} s, "
                line += f"{seconds / tiles * 1e3:.1f} ms a tile, {peak_mb:.0f} MB"
                if command == "process" and tiles <= MOST_PEER_TILES:
                    peer_s = run_python(__file__, "peer", folder)[0]
                    line += f"; the script {peer_s:.2f} s ({peer_s / seconds:.1f}x)"
                print(line, flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["peer", folder]:
            peer(folder)
        case ["write", folder, side]:
            write_tiles(Path(folder), int(side))
        case counts:
            main(*counts)
