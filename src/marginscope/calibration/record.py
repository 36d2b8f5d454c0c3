"""The calibration record: what was measured on a rig, and how a microscope puts it to use."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import AwareDatetime

from marginscope.calibration.figures import (
    AxialFigures,
    BeadFigures,
    Check,
    Figures,
    ModulatorFigures,
    PatternFigures,
    Positive,
    SensorFigures,
    StageFigures,
)
from marginscope.calibration.folder import kept, load_daily, record_in_force
from marginscope.errors import InputError
from marginscope.files.text import read_json, validated
from marginscope.hardware.rig import Rig
from marginscope.mosaic.flatfield import FlatField

if TYPE_CHECKING:
    from marginscope.hardware.microscope import Microscope

FORMAT_VERSION = 1


class Calibration(Figures):
    """docs/calibration.md says how each figure is measured. Frames are upright throughout."""

    format_version: Literal[1] = 1
    software_version: str
    measured_at: AwareDatetime
    rig_name: str
    simulated: bool
    identity: dict[str, str]
    sensor: SensorFigures
    stage: StageFigures
    modulator: ModulatorFigures
    pattern: PatternFigures
    axial: AxialFigures
    flat_gains: list[list[Positive]]
    beads: list[BeadFigures]
    checks: list[Check]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def section_thickness_um(self) -> float:
        return self.axial.section_thickness_um

    @property
    def frequency_per_mm(self) -> float:
        return 1000 / (self.pattern.pattern().period_px * self.stage.pixel_size_um)

    @property
    def resolution_um(self) -> float | None:
        return self.beads[0].resolution_um if self.beads else None

    @property
    def frequency_advice(self) -> str:
        best = self.axial.recommended
        in_use = math.isclose(best.frequency_per_mm, self.frequency_per_mm, rel_tol=1e-3)
        return (
            f"Recommended: {best.frequency_per_mm:.1f} stripes a mm, for a section of "
            f"{best.section_thickness_um:.0f} µm. "
            + (
                "That is the pattern in use."
                if in_use
                else f"To use it, set period_px = {best.slm_period_px:g} and calibrate again."
            )
        )

    def figures(self) -> dict[str, Any]:
        """The results without their curves, for scripts."""
        pattern, sensor = self.pattern.pattern(), self.sensor.sensor()
        return {
            "passed": self.passed,
            "simulated": self.simulated,
            **self.stage.model_dump(exclude={"errors_xy_um"}),
            **asdict(sensor),
            "settle_ms": self.modulator.settle_ms,
            "period_px": pattern.period_px,
            "angle_deg": pattern.angle_deg,
            "phases_deg": [math.degrees(p - pattern.phases_rad[0]) for p in pattern.phases_rad],
            "modulation": pattern.modulation,
            "frequency_per_mm": self.frequency_per_mm,
            "recommended_frequency_per_mm": self.axial.recommended.frequency_per_mm,
            "section_thickness_um": self.section_thickness_um,
            "section_thickness_measured": bool(self.axial.z_um),
            "resolution_um": self.resolution_um,
            "beads": [beads.model_dump() for beads in self.beads],
        }

    def flat_field(self) -> FlatField | None:
        return FlatField.from_rows(self.flat_gains) if self.flat_gains else None

    def summary(self) -> dict[str, str]:
        """The figures that a case's report quotes."""
        stage, resolution_um = self.stage, self.resolution_um
        return {
            "Calibrated": moment_text(self.measured_at),
            "Pixel size": f"{stage.pixel_size_um:.4f} µm",
            "Camera": f"turned {stage.rotation_deg:.2f}°" + (", mirrored" * stage.mirrored),
            "Pattern": f"{self.frequency_per_mm:.1f} per mm, "
            f"modulation {self.pattern.modulation:.2f}",
            "Section thickness": f"{self.section_thickness_um:.0f} µm"
            + (" (assumed, since the focus is manual)" * (not self.axial.z_um)),
            "Resolution": f"{resolution_um:.2f} µm" if resolution_um else "not measured",
        }

    def apply(self, scope: Microscope) -> None:
        """Refuses a microscope that is not the one measured."""
        now = scope.identity() | {"source": _source(scope.simulated)}
        then = self.identity | {"source": _source(self.simulated)}
        changes = [
            f"the {key} was {then.get(key)!r} and is now {value!r}"
            for key, value in now.items()
            if then.get(key) != value
        ]
        if changes:
            raise InputError(
                f"The calibration of {moment_text(self.measured_at)} belongs to another setup: "
                f"{'; '.join(changes)}. Change that back, or run `marginscope calibrate all`."
            )
        scope.geometry = self.stage.geometry()
        scope.sensor = self.sensor.sensor()
        scope.pattern = self.pattern.pattern()
        scope.section_thickness_um = self.section_thickness_um
        scope.set_backlash(self.stage.backlash_xy_um)
        scope.set_settling(self.modulator.settle_ms)
        scope.set_lut(self.modulator.lut)


def moment_text(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M %z}"


def load_calibration(path: Path) -> Calibration:
    data = read_json(path, limit_mb=5)
    version = data.get("format_version") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer marginscope. Upgrade, or calibrate again.")
    return validated(Calibration, data, path, "calibration record")


def commission(scope: Microscope) -> Calibration | None:
    """Apply the rig's record to ``scope`` and return it. None if the rig has none."""
    path = record_in_force(scope.rig)
    if path is None:
        return None
    calibration = load_calibration(path)
    if not calibration.passed:
        raise InputError(
            f"{path} failed its checks ({_failed(calibration.checks)}), so it cannot be used. "
            "Mend the rig and run `marginscope calibrate all`."
        )
    calibration.apply(scope)
    scope.doubts = tuple(doubts_about(scope.rig, calibration))
    return calibration


def doubts_about(rig: Rig, calibration: Calibration | None) -> list[str]:
    """Sentences on what the rig has failed since its ``calibration`` was made.

    That record may no longer describe the rig, so its scans must not clear a margin.
    """
    if calibration is None:
        return []
    try:
        return [*_failed_calibration(rig, calibration), *_failed_day(rig, calibration)]
    except InputError as error:
        return [f"The rig's last check cannot be read. {error} Move it away and repeat the check."]


def _failed_calibration(rig: Rig, calibration: Calibration) -> list[str]:
    newest_first = reversed(kept(rig, "calibration", "failed"))
    for path in takewhile(lambda path: path.name.startswith("failed"), newest_first):
        attempt = load_calibration(path)
        # A trial of another pattern or objective says nothing of this one.
        if attempt.identity == calibration.identity:
            return [
                f"The rig failed its calibration of {moment_text(attempt.measured_at)} "
                f"({_failed(attempt.checks)}). Mend it and run `marginscope calibrate all`."
            ]
    return []


def _failed_day(rig: Rig, calibration: Calibration) -> list[str]:
    return [
        f"The rig failed its daily check of {moment_text(day.measured_at)} "
        f"({_failed(day.checks)}). Mend it and run `marginscope calibrate daily`."
        for day in map(load_daily, kept(rig, "daily")[-1:])
        if not day.passed and day.calibrated_at == calibration.measured_at
    ]


def _failed(checks: Sequence[Check]) -> str:
    return ", ".join(check.name for check in checks if not check.passed)


def _source(simulated: bool) -> str:
    return "simulated" if simulated else "real"
