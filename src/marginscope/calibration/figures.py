"""What each measurement gives, as records store it."""

import math
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from marginscope.hardware.geometry import Geometry
from marginscope.sectioning.patterns import Pattern
from marginscope.sectioning.sensor import Sensor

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
        return self._with_unit(f"{round(self.value, 3) + 0:.3g}")

    @property
    def complaint(self) -> str:
        return f"{self.name} is {self.reading}, and should be {self.limits}. {self.remedy}"

    @property
    def limits(self) -> str:
        if self.least is None:
            return self._with_unit(f"at most {self.most:g}")
        if self.most is None:
            return self._with_unit(f"at least {self.least:g}")
        return self._with_unit(f"{self.least:g} to {self.most:g}")

    def _with_unit(self, amount: str) -> str:
        return amount + " " * (self.unit not in ("", "%", "°")) + self.unit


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


class DailyCheck(Figures):
    format_version: Literal[1] = 1
    measured_at: AwareDatetime
    calibrated_at: AwareDatetime
    rig_name: str
    simulated: bool
    checks: list[Check]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)
