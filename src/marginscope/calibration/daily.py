"""The morning check: a few frames of the uniform slide, against the calibration in force."""

import math
from datetime import datetime
from pathlib import Path

import numpy as np

from marginscope.calibration.bench import UNIFORM, Bench, Unmeasurable, on_bench
from marginscope.calibration.checks import Row, as_checks, worst_phase_error_deg
from marginscope.calibration.figures import DailyCheck
from marginscope.calibration.folder import history, next_path
from marginscope.calibration.record import Calibration, commission
from marginscope.calibration.sensor import measure_dark
from marginscope.calibration.stripes import measure_flat_field, measure_pattern
from marginscope.errors import InputError
from marginscope.files.writing import write_durably
from marginscope.hardware.microscope import Microscope
from marginscope.progress import Progress, no_progress

_STEP = "Daily check"
_RECALIBRATE = "Something has moved: run `marginscope calibrate all`."


def check_daily(scope: Microscope, progress: Progress = no_progress) -> DailyCheck:
    """Applies the calibration in force. A dead lamp or SLM is a failed check, not an error."""
    record = commission(scope)
    if record is None:
        raise InputError(
            f"{scope.rig.name} has no calibration to compare with. Run `marginscope calibrate all`."
        )
    with on_bench(scope, progress) as bench:
        bench.mount(UNIFORM)
        progress(_STEP, 0, 2)
        rows = _dark_rows(bench, record)
        progress(_STEP, 1, 2)
        try:
            rows += _light_rows(bench, record)
        except Unmeasurable as error:
            rows.append(("Modulation against calibration", math.nan, "%", 85, None, str(error)))
        progress(_STEP, 2, 2)
    return DailyCheck(
        measured_at=datetime.now().astimezone().replace(microsecond=0),
        calibrated_at=record.measured_at,
        rig_name=scope.rig.name,
        simulated=scope.simulated,
        checks=as_checks(rows),
    )


def keep_daily(result: DailyCheck, folder: Path) -> tuple[Path, Path]:
    """Add the result to the rig's history, and draw the trends again from all of it."""
    from marginscope.calibration.report import daily_report

    path = next_path(folder, "daily")
    write_durably(path, result.model_dump_json(indent=1).encode() + b"\n")
    report = folder / "daily.html"
    daily_report(history(folder)).save(report)
    return path, report


def _dark_rows(bench: Bench, record: Calibration) -> list[Row]:
    _, dark_counts, read_noise = measure_dark(bench)
    sensor = record.sensor
    drift = max(round(2 * sensor.read_noise_counts), 2)
    noise = 100 * read_noise / max(sensor.read_noise_counts, 1e-3)
    # fmt: off
    return [
        ("Dark level drift", dark_counts - sensor.dark_counts, "counts", -drift, drift,
         "Shut out room light, and let the camera reach its working temperature."),
        ("Read noise against calibration", noise, "%", None, 130,
         "Check the camera's cooling, gain and readout speed."),
    ]
    # fmt: on


def _light_rows(bench: Bench, record: Calibration) -> list[Row]:
    scope, then = bench.scope, record.pattern
    bench.expose(0.7, scope.snap)
    bench.focus_on_pattern()
    now = measure_pattern(bench)
    flat = measure_flat_field(bench).differs_from(record.flat_field())
    period = now.pattern().period_px / then.pattern().period_px - 1
    turn_deg = (now.pattern().angle_deg - then.pattern().angle_deg + 180) % 360 - 180
    # fmt: off
    return [
        ("Brightness against calibration",
         100 * now.signal_counts_per_ms / then.signal_counts_per_ms, "%", 70, 140,
         "Let the lamp warm up or replace it, and use a fresh area of the same slide."),
        ("Modulation against calibration", 100 * now.modulation / then.modulation, "%", 85, None,
         "Clean the optics, and check the polarisers and the SLM's focus."),
        ("Period drift", 100 * period, "%", -0.5, 0.5, _RECALIBRATE),
        ("Angle drift", turn_deg, "°", -0.2, 0.2, _RECALIBRATE),
        ("Phase step drift", worst_phase_error_deg(now.phases_rad, then.phases_rad), "°", None, 3,
         _RECALIBRATE),
        ("Stripes left in a section", 100 * now.stripe_residue, "%", None,
         float(np.ceil(100 * then.stripe_residue)) + 2,
         "The SLM's response has changed: let it warm up, or run `marginscope calibrate all`."),
        ("Flat field drift", 100 * flat, "%", None, 10, "Centre the light, and clean the optics."),
    ]
    # fmt: on
