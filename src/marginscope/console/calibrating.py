"""The guided calibration and the daily check, as jobs for the instrument's thread."""

from collections.abc import Sequence
from pathlib import Path

from marginscope.calibration.record import Check
from marginscope.console.desk import Notice
from marginscope.console.instrument import Instrument
from marginscope.hardware.microscope import Microscope


def calibrate_all(instrument: Instrument, scope: Microscope, *, beads: bool) -> Notice:
    from marginscope.calibration.archive import keep, writable_folder
    from marginscope.calibration.procedure import BEAD_SIZES_UM, calibrate

    folder = writable_folder(scope.rig)
    measured = calibrate(scope, BEAD_SIZES_UM if beads else (), instrument.meter)
    record, (_, report) = measured.record, keep(measured, folder)
    if not record.passed:
        return _failed("The calibration failed and is not in force.", record.checks, report)
    instrument.commission(scope)
    return Notice("The calibration passed, and scans now use it.", document=report)


def check_today(instrument: Instrument, scope: Microscope) -> Notice:
    from marginscope.calibration.archive import writable_folder
    from marginscope.calibration.daily import check_daily, keep_daily

    folder = writable_folder(scope.rig)
    result = check_daily(scope, instrument.meter)
    _, report = keep_daily(result, folder)
    if not result.passed:
        return _failed("The daily check failed.", result.checks, report)
    return Notice("The daily check passed.", document=report)


def _failed(headline: str, checks: Sequence[Check], report: Path) -> Notice:
    complaints = (check.complaint for check in checks if not check.passed)
    return Notice(" ".join([headline, *complaints]), "fault", report)
