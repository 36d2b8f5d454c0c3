"""`rig check`: try every device of a rig, and gather all that is wrong."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from marginscope.calibration.bench import centre
from marginscope.calibration.record import commission, moment_text
from marginscope.errors import DeviceError, InputError, MarginscopeError
from marginscope.hardware.configuration import read_configuration
from marginscope.hardware.driver import Halted
from marginscope.hardware.loading import CannotStart, problems_before_loading
from marginscope.hardware.microscope import Microscope
from marginscope.hardware.rig import load_rig, named_path
from marginscope.progress import Progress, no_progress
from marginscope.scoring.model import load_model
from marginscope.sectioning.estimation import estimate_pattern

_XY_STEP_UM = 500.0
_Z_STEP_UM = 10.0


@dataclass
class Inspection:
    """Problems keep a rig from scanning. Warnings may be due to an empty stage."""

    simulated: bool | None = None
    working: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def inspect_rig(path: Path, progress: Progress = no_progress) -> Inspection:
    found = Inspection()
    try:
        rig = load_rig(path)
    except InputError as error:
        found.problems += [str(error), *_configuration_problems(path)]
        return found
    _attempt(found, "model", lambda: load_model(rig.model).name)
    try:
        with Microscope(rig) as scope:
            _exercise(scope, found, progress)
    except CannotStart as error:
        found.problems += error.problems
    except (DeviceError, InputError) as error:
        found.problems.append(str(error))
    # Several steps may fail for one reason.
    found.problems = list(dict.fromkeys(found.problems))
    return found


def _configuration_problems(path: Path) -> list[str]:
    """What can be said of the .cfg while its rig file is still unfinished."""
    config = named_path(path, "config")
    if config is None:
        return []
    try:
        return problems_before_loading(read_configuration(config), named_path(path, "mm_path"))[1]
    except InputError as error:
        return [str(error)]


def _exercise(scope: Microscope, found: Inspection, progress: Progress) -> None:
    found.simulated = scope.simulated
    found.warnings += scope.cautions
    steps = {
        "calibration": _calibration,
        "shutter": _shutter,
        "camera": _camera,
        "XY stage": _xy_stage,
        "focus drive": _focus_drive,
        "SLM": _slm,
    }
    if scope.rig.second_channel:
        steps["second channel"] = _second_channel
    for done, (name, step) in enumerate(steps.items(), start=1):
        _attempt(found, name, partial(step, scope, found.warnings))
        progress("Trying the devices", done, len(steps))


def _attempt(found: Inspection, name: str, step: Callable[[], str]) -> None:
    try:
        found.working[name] = step()
    except Halted:
        raise
    except MarginscopeError as error:
        found.problems.append(str(error))


def _calibration(scope: Microscope, warnings: list[str]) -> str:
    if record := commission(scope):
        return f"measured {moment_text(record.measured_at)}"
    warnings.append(
        "The rig is not calibrated, so its scans cannot clear a margin or give a direction. "
        "Run `marginscope calibrate all`."
    )
    return "none yet"


def _shutter(scope: Microscope, warnings: list[str]) -> str:
    with scope.light():
        opened = scope.shutter_is_open()
    if not opened or scope.shutter_is_open():
        raise DeviceError(
            f"The shutter {scope.roles.shutter!r} does not report that it "
            f"{'closes' if opened else 'opens'}. Check its controller and any interlock."
        )
    return f"{scope.roles.shutter} opens and closes"


def _camera(scope: Microscope, warnings: list[str]) -> str:
    dark = centre(scope.snap(None))
    with scope.light():
        lit = centre(scope.snap(None))
    dark_again = centre(scope.snap(None))
    noise = float(np.std(dark - dark_again)) or 1.0
    if dark_again.mean() - dark.mean() > max(noise, 2 * float(lit.mean() - dark.mean())):
        raise DeviceError(
            "The camera's frames run one behind: the light showed only after the shutter had "
            "closed. Set discard_frames = 1 under [camera]."
        )
    if lit.mean() - dark.mean() < noise:
        warnings.append(
            "Opening the shutter made no difference to the picture. If a fluorescent slide is on "
            "the stage, check the lamp and the light path."
        )
    if scope.sensor.saturation_counts is None:
        warnings.append(
            "The camera does not tell its bit depth. Calibrate, or set saturation_counts under "
            "[camera], so that clipped pixels are noticed."
        )
    height, width = scope.frame_shape
    return f"{scope.roles.camera} gives {width} x {height} px at {scope.exposure_ms:g} ms"


def _xy_stage(scope: Microscope, warnings: list[str]) -> str:
    if scope.manual_stage:
        return "moved by hand"
    x_um, y_um, _ = scope.position()
    _require_inside(scope.can_reach((x_um, y_um)), f"x = {x_um:.0f}, y = {y_um:.0f} µm")
    limits = scope.rig.limits
    there = _inwards(x_um, limits.x_um, _XY_STEP_UM), _inwards(y_um, limits.y_um, _XY_STEP_UM)
    start_s = time.perf_counter()
    scope.move_to(there)
    scope.move_to((x_um, y_um))
    each_ms = (time.perf_counter() - start_s) * 500
    return f"{scope.roles.xy} went {abs(there[0] - x_um):.0f} µm and back, {each_ms:.0f} ms a move"


def _focus_drive(scope: Microscope, warnings: list[str]) -> str:
    travel = scope.rig.limits.z_um
    if scope.manual_focus or travel is None:
        return "moved by hand"
    z_um = scope.position()[2]
    _require_inside(scope.can_reach(None, z_um), f"z = {z_um:.0f} µm")
    there_um = scope.move_to(z_um=_inwards(z_um, travel, _Z_STEP_UM))[2]
    scope.move_to(z_um=z_um)
    return f"{scope.roles.z} went {abs(there_um - z_um):.0f} µm and back"


def _slm(scope: Microscope, warnings: list[str]) -> str:
    with scope.light():
        pattern = estimate_pattern(scope.acquire(), sensor=scope.sensor)
    height, width = scope.slm_shape
    text = f"{scope.roles.slm} takes {width} x {height} px, "
    text += "as a triggered sequence" if scope.triggered else "one pattern a snap"
    if pattern is None:
        warnings.append(
            "No pattern was seen. If a fluorescent slide is on the stage and in focus, check that "
            "the SLM is on and is imaged on to it"
            + ", and its trigger cable" * scope.triggered
            + "."
        )
        return text
    per_mm = 1000 / (pattern.period_px * scope.geometry.pixel_size_um)
    return f"{text}; the camera sees {per_mm:.1f} stripes a mm"


def _second_channel(scope: Microscope, warnings: list[str]) -> str:
    with scope.light():
        scope.snap_second_channel()
    return "switches and switches back"


def _inwards(position_um: float, travel: tuple[float, float], step_um: float) -> float:
    step_um = min(step_um, (travel[1] - travel[0]) / 2)
    return position_um + (step_um if position_um < sum(travel) / 2 else -step_um)


def _require_inside(inside: bool, where: str) -> None:
    if not inside:
        raise DeviceError(
            f"The stage stands at {where}, outside [limits], so it was not moved. "
            "Correct the limits, or home the stage."
        )
