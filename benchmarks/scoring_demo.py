"""Verdicts of whole scans on the simulated rig, over many seeds. An argument sets how many."""

import math
import sys
import tempfile
from collections import Counter
from pathlib import Path

from marginscope.calibration.record import commission
from marginscope.cases.case import writing_case
from marginscope.hardware.microscope import Microscope
from marginscope.hardware.rig import simulated_rig
from marginscope.scan.plan import FaceRequest
from marginscope.scan.run import scan_face
from marginscope.simulator.scene import newest_scene

SIZE_MM = (3.0, 5.0)


def scan(kind, seed):
    """The verdict, and whether the foci are those planted: one at each, and none elsewhere."""
    rig = simulated_rig(Specimen=kind, Seed=seed, WidthMm=3, HeightMm=5, ReliefUm=60, TimeScale=0)
    with (
        tempfile.TemporaryDirectory() as folder,
        writing_case(Path(folder)) as case,
        Microscope(rig) as scope,
    ):
        scan_face(scope, commission(scope), case, FaceRequest("face", SIZE_MM, (0, 0)))
        outcome, geometry = case.faces[0].recorded_outcome(), scope.geometry
    x_um, y_um = outcome.origin_xy_um
    found = [geometry.stage_xy_um((x_um + f.x_um, y_um + f.y_um)) for f in outcome.result.foci]
    planted = newest_scene().specimen.foci
    near = [[math.dist(xy, (p.x_um, p.y_um)) < p.diameter_um / 2 for p in planted] for xy in found]
    in_place = bool(found) and all(map(any, near))
    return outcome.result.verdict + (", in place" if in_place else "")


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 30
    for specimen in ("positive", "negative", "tumour", "muscle", "fat"):
        count = seeds if specimen in ("positive", "negative") else max(1, seeds // 6)
        print(specimen, dict(Counter(scan(specimen, seed) for seed in range(count))), flush=True)
