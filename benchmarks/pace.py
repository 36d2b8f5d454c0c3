"""A whole scan, stored and scored, against the devices' own time.

python benchmarks/pace.py [TILES] [WIDTHxHEIGHT] [MS_A_TILE ...]

The camera replays prepared frames, so rendering is not timed. The time runs from the survey's
first frame to the recorded result.
"""

import gc
import math
import sys
import tempfile
import time
from pathlib import Path

from timing import peak_memory_mb

from marginscope.calibration.record import load_calibration
from marginscope.cases.case import writing_case
from marginscope.cli.margins import Notes
from marginscope.files.shipped import shipped
from marginscope.hardware.microscope import Microscope
from marginscope.hardware.rig import simulated_rig
from marginscope.scan.heap import release_freed_memory
from marginscope.scan.plan import FaceRequest
from marginscope.scan.replay import warm_up
from marginscope.scan.run import scan_face
from marginscope.scoring.model import load_model
from marginscope.sectioning.estimation import estimate_pattern

PIXEL_SIZE_UM, STEP = 1.5, 0.9


def timed_scan(side, shape, tile_ms):
    step_um = [length * PIXEL_SIZE_UM * STEP for length in shape]
    rig = simulated_rig(
        RigSeed=0,
        Replay=1,
        TileMs=tile_ms,
        SensorWidth=shape[0],
        SensorHeight=shape[1],
        ReplayPitchXUm=step_um[0],
        ReplayPitchYUm=step_um[1],
    ).model_copy(update={"settle_ms": 0})
    size_mm = [step * (side - 1 + 1 / STEP) / 1000 for step in step_um]
    centre = tuple(step / 2 * (1 - side % 2) for step in step_um)
    request = FaceRequest(
        size_mm=size_mm, centre_stage_xy_um=centre, edge_is_meant=True, exposure_ms=20
    )
    # As on a calibrated rig: the sensor, the pattern and the flat field are known.
    calibration = load_calibration(shipped("calibration") / "simulated.json")
    last_frame_s = 0.0

    def progress(step, done, total):
        nonlocal last_frame_s
        if step == "Scanning":
            last_frame_s = time.perf_counter()

    with (
        tempfile.TemporaryDirectory() as folder,
        writing_case(Path(folder)) as case,
        Microscope(rig) as scope,
    ):
        # The last rig's prepared frames are not this scan's memory.
        gc.collect()
        release_freed_memory()
        scope.sensor = calibration.sensor.sensor()
        with scope.light():
            scope.pattern = estimate_pattern(scope.acquire())
        scope.set_property("Scene", "BusyS", 0)
        start_s = time.perf_counter()
        outcome = scan_face(
            scope, calibration, case, request, on_tile=Notes().update, progress=progress
        )
        end_s = time.perf_counter()
        devices_s = float(scope.get_property("Scene", "BusyS"))
    return outcome, end_s - start_s, devices_s, end_s - last_frame_s, math.prod(size_mm) / 100


def main(tiles="400", shape="1376x1040", *paces_ms):
    shape = [int(length) for length in shape.split("x")]
    warm_up(load_model())
    timed_scan(4, shape, 10)
    for tile_ms in map(float, paces_ms or (125, 60, 40)):
        outcome, whole_s, devices_s, tail_s, area_cm2 = timed_scan(
            round(math.sqrt(int(tiles))), shape, tile_ms
        )
        print(
            f"{len(outcome.tile_files)} tiles at {tile_ms:g} ms: {whole_s:.2f} s, "
            f"{whole_s / devices_s:.3f}x the devices, {area_cm2 / whole_s * 60:.1f} cm²/min; "
            f"result {tail_s:.2f} s ({tail_s / whole_s:.1%}) after the last frame; "
            f"{outcome.result.assessed_fraction:.1%} assessed; "
            f"peak {peak_memory_mb():.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
