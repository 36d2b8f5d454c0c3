"""Measure how the camera lies on the stage, by moving a slide and following its picture."""

import math

import numpy as np
from numpy.typing import NDArray

from marginscope.calibration.bench import Bench, Picture, Unmeasurable
from marginscope.calibration.figures import StageFigures
from marginscope.mosaic.registration import measure_shift

Array = NDArray[np.float64]

_FIRST_STEP_FIELDS = 0.12
_REACH_FIELDS = 0.58
_POINTS = 40
_POINTS_BY_HAND = 6
_RUN_UP_UM = 80.0
_STEP = "Stage and camera geometry"


def measure_geometry(bench: Bench) -> StageFigures:
    """On a slide with detail, with no geometry or backlash correction applied to the microscope.

    Two short moves give a rough transform at any orientation. It then plans and predicts a ring
    of long ones, each ending in a run-up from its own side so that backlash can be told apart.
    """
    scope = bench.scope
    origin_um, reference = _visit(bench, np.zeros(2), np.ones(2))
    rough = _rough_transform(bench, origin_um, reference)
    count = _POINTS_BY_HAND if scope.manual_stage else _POINTS
    half_cr_px = _REACH_FIELDS * np.array(reference.shape[::-1])
    rows = [(np.zeros(2), np.ones(2), origin_um)]
    for index in range(count):
        bench.progress(_STEP, index, count)
        angle = math.tau * index / count
        sides = np.array([(1, -1), (-1, 1), (-1, -1), (1, 1)][index % 4], float)
        offset_um = rough @ (half_cr_px * (math.cos(angle), math.sin(angle)))
        stage_um, frame = _visit(bench, offset_um, sides)
        column, row = np.linalg.solve(rough, stage_um - origin_um)
        shift = measure_shift(reference, frame, (row, column), _search_px(bench, reference))
        if shift is not None:
            rows.append((np.array(shift[::-1]), sides, stage_um))
    bench.progress(_STEP, count, count)
    bench.move_from_home((0, 0))
    if len(rows) < 0.7 * count:
        raise _lost()
    shifts, sides, positions = map(np.array, zip(*rows, strict=True))
    return fit_geometry(shifts, None if scope.manual_stage else sides, positions)


def fit_geometry(shifts_cr_px: Array, sides: Array | None, stage_xy_um: Array) -> StageFigures:
    """Least squares for: stage = origin + scale, turn and mirror of the shift + side x play / 2."""
    free = np.linalg.lstsq(np.c_[shifts_cr_px, np.ones(len(shifts_cr_px))], stage_xy_um)[0][:2].T
    mirrored = bool(np.linalg.det(free) < 0)
    columns, rows = (shifts_cr_px * (-1 if mirrored else 1, 1)).T
    one, zero = np.ones_like(rows), np.zeros_like(rows)
    play_x, play_y = (zero, zero) if sides is None else sides.T / 2
    design = np.vstack(
        [
            np.c_[columns, -rows, one, zero, play_x, zero],
            np.c_[rows, columns, zero, one, zero, play_y],
        ]
    )
    wanted = stage_xy_um.T.ravel()
    solution = np.linalg.lstsq(design, wanted)[0]
    cos, sin, _, _, backlash_x, backlash_y = solution
    errors = (wanted - design @ solution).reshape(2, -1).T
    stretch = np.linalg.lstsq(np.c_[columns, rows, one], errors)[0][:2]
    pixel_size_um = math.hypot(cos, sin)
    return StageFigures(
        pixel_size_um=pixel_size_um,
        rotation_deg=math.degrees(math.atan2(sin, cos)),
        mirrored=mirrored,
        backlash_xy_um=(max(backlash_x, 0), max(backlash_y, 0)),
        distortion=float(np.linalg.norm(stretch, 2)) / pixel_size_um,
        errors_xy_um=errors.round(3).tolist(),
    )


def _visit(bench: Bench, offset_um: Array, sides: Array) -> tuple[Array, Picture]:
    if not bench.scope.manual_stage:
        bench.move_from_home(tuple(offset_um - sides * _RUN_UP_UM))
    stage_um = np.array(bench.move_from_home(tuple(offset_um)))
    with bench.scope.light():
        return stage_um, bench.signal(bench.scope.snap(None))


def _rough_transform(bench: Bench, origin_um: Array, reference: Picture) -> Array:
    """The matrix from (column, row) to (x, y). The nominal pixel size may be three times off."""
    side_px = min(reference.shape)
    step_um = _FIRST_STEP_FIELDS * side_px * bench.scope.rig.pixel_size_um
    shifts, moves = [], []
    for offset_um in np.eye(2) * step_um:
        stage_um, frame = _visit(bench, offset_um, np.ones(2))
        shift = measure_shift(reference, frame, (0, 0), 3.2 * _FIRST_STEP_FIELDS * side_px)
        if shift is None:
            raise _lost()
        shifts.append(shift[::-1])
        moves.append(stage_um - origin_um)
    if abs(np.linalg.det(shifts)) < (0.2 * _FIRST_STEP_FIELDS * side_px) ** 2:
        raise _lost()
    return np.asarray(np.linalg.solve(shifts, moves).T, dtype=np.float64)


def _search_px(bench: Bench, reference: Picture) -> float:
    return (0.15 if bench.scope.manual_stage else 0.05) * min(reference.shape) + 20


def _lost() -> Unmeasurable:
    return Unmeasurable(
        "The picture did not follow the stage. Use a slide with fine, irregular detail, in focus, "
        "and check that the stage moves and that pixel_size_um in the rig file is roughly right."
    )
