"""The calibration record: what was measured on a rig, and how a microscope puts it to use."""

import math
import re
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from marginscope.errors import InputError
from marginscope.files.listing import safe_name
from marginscope.files.shipped import shipped
from marginscope.files.text import read_json, validated
from marginscope.hardware.geometry import Geometry
from marginscope.hardware.rig import Rig
from marginscope.mosaic.flatfield import FlatField
from marginscope.sectioning.patterns import Pattern
from marginscope.sectioning.sensor import Sensor

if TYPE_CHECKING:
    from marginscope.hardware.microscope import Microscope

FORMAT_VERSION = 1

Positive = Annotated[float, Field(gt=0)]
Grey = Annotated[int, Field(ge=0, le=255)]


class Figures(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Check(Figures):
    """One figure against its pass limits. A figure that could not be measured fails."""

    name: str
    value: float | None
    unit: str = ""
    least: float | None = None
    most: float | None = None
    remedy: str = ""

    @property
    def passed(self) -> bool:
        least = -math.inf if self.least is None else self.least
        most = math.inf if self.most is None else self.most
        return self.value is not None and least <= self.value <= most

    @property
    def reading(self) -> str:
        if self.value is None:
            return "not measurable"
        space = " " * (self.unit not in ("", "%", "°"))
        return f"{round(self.value, 3) + 0:.3g}{space}{self.unit}"

    @property
    def complaint(self) -> str:
        return f"{self.name} is {self.reading}, and should be {self.limits}. {self.remedy}"

    @property
    def limits(self) -> str:
        if self.least is None:
            return f"at most {self.most:g}"
        return (
            f"at least {self.least:g}" if self.most is None else f"{self.least:g} to {self.most:g}"
        )


class SensorFigures(Figures):
    dark_counts: float
    dark_frame: list[list[float]]
    hot_pixel_fraction: float
    read_noise_counts: float
    counts_per_electron: Positive
    saturation_counts: Positive
    nonlinearity: float
    signals_counts: list[float]
    variances_counts2: list[float]

    def sensor(self) -> Sensor:
        return Sensor(
            self.dark_counts,
            self.saturation_counts,
            self.counts_per_electron,
            self.read_noise_counts,
        )


class StageFigures(Figures):
    pixel_size_um: Positive
    rotation_deg: float
    mirrored: bool
    backlash_xy_um: tuple[float, float]
    distortion: float
    """How far the two axes are from one scale and a right angle, as a share of a step."""
    errors_xy_um: list[tuple[float, float]]

    def geometry(self) -> Geometry:
        return Geometry(self.pixel_size_um, self.rotation_deg, self.mirrored, measured=True)


class ModulatorFigures(Figures):
    greys: list[Grey]
    lights: list[float]
    lut: Annotated[list[Grey], Field(min_length=256, max_length=256)] | None
    contrast_ratio: float
    settle_ms: Annotated[float, Field(ge=0, le=60_000)]
    delays_ms: list[float]
    unsettled: list[float]
    """After each of ``delays_ms``, the share of the last pattern that is still in the frame."""


class PatternFigures(Figures):
    wave_rc_per_px: tuple[float, float]
    phases_rad: Annotated[tuple[float, ...], Field(min_length=3)]
    modulation: float
    stripe_residue: float
    signal_counts_per_ms: float

    def pattern(self) -> Pattern:
        return Pattern(self.wave_rc_per_px, self.phases_rad, self.modulation)


class FrequencyFigures(Figures):
    slm_period_px: float
    frequency_per_mm: float
    modulation: float
    signal_to_noise: float
    section_thickness_um: float


class AxialFigures(Figures):
    z_um: list[float]
    modulations: list[float]
    section_thickness_um: Positive
    frequencies: list[FrequencyFigures]
    recommended: FrequencyFigures


class BeadFigures(Figures):
    """Medians over lone beads. ``diameter_um`` is rid of the blur, ``fwhm_um`` is as seen.

    ``psf_fwhm_um`` is the optics' blur; ``resolution_um`` adds that of the pixel's own area.
    """

    nominal_um: float | None = None
    count: int
    left_out: int
    diameter_um: float
    diameter_sd_um: float
    mser_diameter_um: float | None
    fwhm_um: float
    psf_fwhm_um: float
    resolution_um: float

    @property
    def resolved(self) -> bool:
        """Whether the beads are wide enough, beside the blur, for their size to be trusted."""
        return self.diameter_um > self.resolution_um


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
            "Section thickness": f"{self.section_thickness_um:.0f} µm",
            "Resolution": f"{resolution_um:.2f} µm" if resolution_um else "not measured",
        }

    def apply(self, scope: "Microscope") -> None:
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


def records_folder(rig: Rig) -> Path:
    """Where a rig's records and daily checks go: beside its file, unless that is a shipped one."""
    if rig.records is not None:
        return rig.records
    source = rig.source
    if source is not None and source.parent != shipped("hardware_configs").resolve():
        return source.with_name(f"{source.stem}-calibration")
    from platformdirs import user_data_path

    return user_data_path("marginscope", appauthor=False) / "calibration" / safe_name(rig.name)


def numbered(folder: Path, *kinds: str) -> dict[int, Path]:
    """The files named like ``calibration-0001.json``, for these kinds, oldest first."""
    pattern = re.compile(rf"(?:{'|'.join(kinds)})-(\d+)\.json")
    matches = ((pattern.fullmatch(path.name), path) for path in folder.glob("*.json"))
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def record_in_force(rig: Rig) -> Path | None:
    """The rig's last record that passed or, until it has one, the record that its file names."""
    if rig.source is None and rig.records is None:
        return rig.calibration
    return next(reversed(numbered(records_folder(rig), "calibration").values()), rig.calibration)


def commission(scope: "Microscope") -> Calibration | None:
    """Apply the rig's record to ``scope`` and return it. None if the rig has none."""
    path = record_in_force(scope.rig)
    if path is None:
        return None
    calibration = load_calibration(path)
    if not calibration.passed:
        failed = ", ".join(check.name for check in calibration.checks if not check.passed)
        raise InputError(
            f"{path} failed its checks ({failed}), so it cannot be used. "
            "Mend the rig and run `marginscope calibrate all`."
        )
    calibration.apply(scope)
    return calibration


def _source(simulated: bool) -> str:
    return "simulated" if simulated else "real"
