"""The console's cost to a scan, its stalls and latency, and pan and zoom on 6 and 400 tiles.

    python benchmarks/console.py [viewing] [scan]

Without a desktop it runs itself under Xvfb at 1920 x 1080. The camera replays prepared frames, so
rendering is not timed. `viewing` needs 4 GB in the temporary folder.
"""

import os
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
from qtpy.QtCore import QEventLoop, Qt, QTimer
from qtpy.QtWidgets import QApplication
from timing import peak_memory_mb

from marginscope.calibration.record import commission
from marginscope.cases.case import writing_case
from marginscope.console.app import showing
from marginscope.console.boxes import Box
from marginscope.console.controller import Console
from marginscope.console.display import display_available
from marginscope.console.widgets.viewer import Viewer
from marginscope.hardware.microscope import Microscope
from marginscope.hardware.rig import simulated_rig
from marginscope.scan.pipeline import Pipeline
from marginscope.scan.plan import FaceRequest
from marginscope.scan.run import scan_face
from marginscope.status import Status

FIELD_MM = np.array([1376, 1040]) * 1.5e-3
TICK_MS = 10


def replaying(tile_ms):
    pace = {"TileMs": tile_ms} if tile_ms else {"TimeScale": 0}
    return simulated_rig(RigSeed=0, Replay=1, **pace).model_copy(update={"settle_ms": 0})


def face_of(columns, rows):
    size_mm = FIELD_MM * (1 + 0.9 * (np.array([columns, rows]) - 1.01))
    # On the replay's own grid, where no frame has to be rendered.
    centre_um = 450 * FIELD_MM * (1 - np.array([columns, rows]) % 2)
    return FaceRequest("face", tuple(size_mm), tuple(centre_um), edge_is_meant=True, exposure_ms=20)


def run_until(condition):
    """Run the event loop, and give the longest time for which it served no timer."""
    loop, timer, ticks = QEventLoop(), QTimer(interval=TICK_MS), [time.perf_counter()]

    def tick():
        ticks.append(time.perf_counter())
        if condition():
            loop.quit()

    timer.setTimerType(Qt.TimerType.PreciseTimer)
    timer.timeout.connect(tick)
    timer.start()
    loop.exec()
    timer.stop()
    return np.diff(ticks).max()


@contextmanager
def console_on(rig, case):
    console = Console(rig, case)
    with showing(console) as window:
        QApplication.setQuitOnLastWindowClosed(False)
        window.setGeometry(0, 0, 1920, 1080)
        window.show()
        run_until(lambda: console.desk.idle and not console.occupied)
        yield window
        window.close()
        run_until(lambda: not window.isVisible())
    console.close()


@contextmanager
def watching_tiles():
    """Gives the time from each tile's last frame until the screen has its pixels and its scores."""
    last_frame_s, waiting, latencies_s = [0.0], {}, []
    acquire, submit, draw = Microscope.acquire, Pipeline.submit, Viewer.drawBackground

    def acquired(*args):
        frames = acquire(*args)
        last_frame_s[0] = time.perf_counter()
        return frames

    def submitted(pipeline, tile):
        waiting[tile.take.site] = last_frame_s[0]
        submit(pipeline, tile)

    def drawn(viewer, *args):
        review = viewer.window().console.review
        view, pyramid = review.view, review.pyramid
        boxes = view.mosaic.boxes if view and pyramid.sharp else {}
        draw(viewer, *args)
        for site in waiting.copy().keys() & boxes.keys() if pyramid.sharp else ():
            if view.appraisal.overlay.status_at(boxes[site].centre_xy) != Status.MISSING:
                latencies_s.append(time.perf_counter() - waiting.pop(site))

    with (
        patch.object(Microscope, "acquire", acquired),
        patch.object(Pipeline, "submit", submitted),
        patch.object(Viewer, "drawBackground", drawn),
    ):
        yield latencies_s
    assert not waiting, f"Tiles {list(waiting)} were never painted."


def scan_headless(rig, request, case):
    with Microscope(rig) as scope:
        calibration, start_s = commission(scope), time.perf_counter()
        with writing_case(case) as opened:
            scan_face(scope, calibration, opened, request)
        return time.perf_counter() - start_s


def scan_in(console, request):
    start_s = time.perf_counter()
    console.start(request)
    stall_s = run_until(lambda: console.scan is None)
    assert console.desk.notice is None, console.desk.notice
    return time.perf_counter() - start_s, stall_s


def scan(folder, columns=10, rows=8):
    rig, request = replaying(125), face_of(columns, rows)
    scan_headless(rig, face_of(2, 2), folder / "warm")
    cpu_s = time.process_time()
    headless_s = scan_headless(rig, request, folder / "headless")
    headless_cpu_s = time.process_time() - cpu_s
    # Patched before the window exists, since Qt's binding remembers a widget's overrides.
    with watching_tiles() as latency_s, console_on(rig, folder / "window") as window:
        cpu_s = time.process_time()
        window_s, stall_s = scan_in(window.console, request)
        window_cpu_s = time.process_time() - cpu_s
        window.console.write_report()
        report_stall_s = run_until(lambda: window.console.desk.idle)
    print(
        f"{len(latency_s)} tiles at 125 ms: headless {headless_s:.2f} s, with the window "
        f"{window_s:.2f} s ({window_s / headless_s:.3f}x); "
        f"processor time {headless_cpu_s:.1f} s and {window_cpu_s:.1f} s\n"
        f"longest stall: {stall_s * 1e3:.0f} ms in the scan, {report_stall_s * 1e3:.0f} ms in the "
        f"report\nlast frame to painted: median {np.median(latency_s) * 1e3:.0f} ms, "
        f"worst {max(latency_s) * 1e3:.0f} ms",
        flush=True,
    )


def tour(window):
    """Zoom from the whole face to nuclei, pan, and zoom out: each frame's cost, and each wait."""
    viewer, review = window.viewer, window.console.review
    whole, frames_s, waits_s, stall_s = viewer.view, [], [], 0.0
    widths_um = np.geomspace(whole.width, 600, 7)
    stops = [(width, 0) for width in widths_um] + [(600, 300 * step) for step in range(1, 5)]
    for width_um, aside_um in [*stops, *stops[-5::-2]]:
        size = width_um, width_um * whole.height / whole.width
        viewer.glide_to(Box.around((aside_um, 0), size))
        stall_s = max(stall_s, run_until(lambda: not viewer.gliding))
        start_s = time.perf_counter()
        stall_s = max(stall_s, run_until(lambda: review.pyramid.sharp))
        waits_s.append(time.perf_counter() - start_s)
        start_s = time.thread_time()
        viewer.viewport().repaint()
        frames_s.append(time.thread_time() - start_s)
    return np.median(frames_s), max(frames_s), max(waits_s), stall_s


def viewing(folder):
    with console_on(replaying(0), folder / "case") as window:
        for columns, rows in ((3, 2), (20, 20)):
            console = window.console
            console.new_case()
            scan_in(console, face_of(columns, rows))
            console.open_case(console.book.path)
            run_until(
                lambda: window.console.desk.idle and window.banner.figures["Foci"].isVisible()
            )
            run_until(lambda: window.console.review.pyramid.sharp)
            median, worst, wait, stall = (1e3 * seconds for seconds in tour(window))
            peak_gb = peak_memory_mb() / 1e3
            print(
                f"{columns * rows} tiles, reopened: a frame {median:.1f} ms (worst {worst:.1f}), "
                f"sharp at most {wait:.0f} ms after a move, longest stall {stall:.0f} ms; "
                f"peak memory, with its scan and the simulator, {peak_gb:.2f} GB",
                flush=True,
            )


if __name__ == "__main__":
    if not display_available():
        screen = "-screen 0 1920x1080x24"
        os.execvp("xvfb-run", ["xvfb-run", "-a", "-s", screen, sys.executable, *sys.argv])
    for part in sys.argv[1:] or ["viewing", "scan"]:
        with tempfile.TemporaryDirectory() as temporary:
            {"scan": scan, "viewing": viewing}[part](Path(temporary))
