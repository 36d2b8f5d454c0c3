"""The pass limits of a calibration. docs/calibration.md gives the reason for each."""

import math

import numpy as np

from marginscope.calibration.figures import Check
from marginscope.calibration.record import Calibration
from marginscope.hardware.rig import Rig

Row = tuple[str, float, str, float | None, float | None, str]
"""A check's name, value, unit, least and greatest passing values, and remedy."""


def worst_phase_error_deg(phases_rad: tuple[float, ...], wanted_rad: tuple[float, ...]) -> float:
    """The largest difference between two sets of steps, whatever their common offset."""
    errors = np.exp(1j * np.subtract(phases_rad, wanted_rad))
    return float(np.degrees(np.abs(np.angle(errors / errors.mean()))).max())


def calibration_checks(record: Calibration, rig: Rig) -> list[Check]:
    sensor, stage, pattern = record.sensor, record.stage, record.pattern
    even = np.arange(rig.phases) * math.tau / rig.phases
    # The stripes may travel either way across an upright frame.
    steps_deg = min(worst_phase_error_deg(pattern.phases_rad, tuple(way * even)) for way in (1, -1))
    gains = np.array(record.flat_gains)
    by_hand = rig.stage.manual
    allowed_um = rig.stage.accuracy_um or 50
    # fmt: off
    rows: list[Row] = [
        ("Dark level over read noise", sensor.dark_counts / max(sensor.read_noise_counts, 1e-3),
         "", 2, None, "Raise the camera's offset, so that noise is not clipped at zero."),
        ("Hot pixels", 100 * sensor.hot_pixel_fraction,
         "%", None, 0.1, "Cool the camera, or switch on its defect correction."),
        ("Camera nonlinearity", 100 * sensor.nonlinearity,
         "%", None, 5, "Switch off gamma and automatic gain, and let the lamp warm up."),
        ("Pixel size against the rig file", 100 * (stage.pixel_size_um / rig.pixel_size_um - 1),
         "%", -20, 20, "Check the objective and the stage's units, then correct pixel_size_um."),
        ("Camera's tilt against the stage", stage.geometry().residual_deg,
         "°", -5, 5, "Turn the camera until its rows follow an axis of the stage."),
        ("Difference between the axes", 100 * stage.distortion,
         "%", None, 3 if by_hand else 1, "Check each axis's lead screw setting in the controller."),
        ("Worst stage error", float(np.hypot(*np.transpose(stage.errors_xy_um)).max()),
         "µm", None, allowed_um, "Clamp the slide and service the stage, or raise accuracy_um."),
        ("Backlash", max(stage.backlash_xy_um),
         "µm", None, 60, "Service the stage."),
        ("SLM contrast ratio", record.modulator.contrast_ratio,
         "", 4, None, "Adjust the polarisers, and shield the microscope from room light."),
        ("Modulation", pattern.modulation,
         "", 0.3, None, "Focus the SLM on the slide, or lengthen period_px."),
        ("Worst phase step error", steps_deg,
         "°", None, 15, "Use a period of whole pixels a phase, and check the trigger cable."),
        ("Stripes left in a section", 100 * pattern.stripe_residue,
         "%", None, 8 if rig.pattern.binary else 3,
         "Use five phases, or a period_px of twice the phases." if rig.pattern.binary
         else "Switch off the display's colour management and dithering, or use five phases."),
        ("Dimmest part of the field", 100 * gains.min() / gains.max(),
         "%", 35, None, "Centre the light, or crop the camera to the lit area."),
    ]
    if record.resolution_um is not None:
        rows.append(("Resolution", record.resolution_um,
                     "µm", None, 6.5, "Clean the objective, and check its coverslip correction."))
    rows += [
        (f"Size error of {beads.nominal_um:g} µm beads",
         100 * (beads.diameter_um / beads.nominal_um - 1),
         "%", -10, 10, "Check the phantom's label and its focus.")
        for beads in record.beads[1:] if beads.nominal_um
    ]
    # fmt: on
    return as_checks(rows)


def as_checks(rows: list[Row]) -> list[Check]:
    return [
        Check(
            name=name,
            value=value if math.isfinite(value) else None,
            unit=unit,
            least=least,
            most=most,
            remedy=remedy,
        )
        for name, value, unit, least, most, remedy in rows
    ]
