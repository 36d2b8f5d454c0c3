"""Small scans on the simulated rig, for tests."""

import json
import math

from marginscope.calibration.record import commission
from marginscope.cases.case import writing_case
from marginscope.hardware.microscope import Microscope
from marginscope.hardware.rig import simulated_rig
from marginscope.scan.plan import FaceRequest
from marginscope.scan.run import scan_face

SIZE_MM = (2.2, 1.7)
FOCUS_XY_UM = (350, 150)


def small_rig(**scene):
    """A perfect rig with a quarter of the field and no waiting. Its specimen has one focus."""
    settings = {
        "RigSeed": 0,
        "SensorWidth": 688,
        "SensorHeight": 520,
        "TimeScale": 0,
        "Specimen": "negative",
        "Foci": "450@{}:{}".format(*FOCUS_XY_UM),
        "WidthMm": SIZE_MM[0],
        "HeightMm": SIZE_MM[1],
    }
    return simulated_rig(**settings | scene)


def scan(path, rig=None, *, prepare=None, control=None, on_tile=None, **request):
    """``prepare`` gets the loaded microscope before the scan begins."""
    request = FaceRequest(**{"size_mm": SIZE_MM, "centre_stage_xy_um": (0, 0), **request})
    with writing_case(path) as case, Microscope(rig or small_rig()) as scope:
        calibration = commission(scope)
        if prepare:
            prepare(scope)
        return scan_face(scope, calibration, case, request, control=control, on_tile=on_tile)


def misses_um(outcome, true_xy_um=FOCUS_XY_UM):
    """How far the nearest focus found lies from a point of the specimen."""
    left, top = outcome.origin_xy_um
    found = [(left + focus.x_um, top + focus.y_um) for focus in outcome.result.foci]
    return min((math.dist(xy, true_xy_um) for xy in found), default=math.inf)


def acknowledged(case_path):
    lines = (case_path / "events.jsonl").read_text().split("\n")[:-1]
    return [event["file"] for event in map(json.loads, lines) if event["kind"] == "tile_stored"]
