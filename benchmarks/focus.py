"""How well a scan of a 3 x 3 cm face follows a surface that varies by 500 µm (simulated).

python benchmarks/focus.py [SEED ...]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from marginscope.calibration.record import commission
from marginscope.cases.case import writing_case
from marginscope.hardware.microscope import Microscope
from marginscope.hardware.rig import simulated_rig
from marginscope.scan.plan import FaceRequest, stage_xy_um
from marginscope.scan.run import scan_face
from marginscope.simulator.scene import newest_scene


def study(seed):
    rig = simulated_rig(Specimen="negative", Seed=seed, WidthMm=30, HeightMm=30, ReliefUm=500)
    survey_s = 0.0

    def progress(step, done, total):
        nonlocal survey_s
        if step == "Surveying":
            survey_s = newest_scene().busy_s

    with (
        tempfile.TemporaryDirectory() as folder,
        writing_case(Path(folder)) as case,
        Microscope(rig) as scope,
    ):
        request = FaceRequest(size_mm=(30, 30))
        outcome = scan_face(scope, commission(scope), case, request, progress=progress)
        scene, face = newest_scene(), case.faces[0]
        takes = [
            face.read_tile(tile.file).take
            for tile in outcome.tiles
            if tile.figures["tissue_fraction"] > 0
        ]
        errors_um = np.abs(
            [t.z_um - scene.specimen.surface_um(*stage_xy_um(scope, t.xy_um)) for t in takes]
        )
        print(
            f"seed {seed}: {np.mean(errors_um <= scope.section_thickness_um / 4):.1%} of "
            f"{len(takes)} tissue tiles in focus (worst {errors_um.max():.0f} µm); survey "
            f"{survey_s / scene.busy_s:.1%} of {scene.busy_s:.0f} s of device time; "
            f"{len(outcome.tile_files) - len(outcome.tiles)} retakes; {outcome.result.reasons}",
            flush=True,
        )


if __name__ == "__main__":
    for seed in sys.argv[1:] or (1, 2, 3):
        study(int(seed))
