"""What is really true of a simulated rig, which its calibration has to find out."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True)
class RigTruth:
    """The defaults are a perfect rig, which still has noise and some vignetting."""

    pixel_size_um: Positive = 1.5
    rotation_deg: float = 0.0
    """What is left after ``quarter_turns``; see ``Window`` for the sense."""
    quarter_turns: int = 0
    mirrored: bool = False
    backlash_um: NotNegative = 0.0
    """The play between arriving from one side and from the other."""
    stage_error_um: NotNegative = 0.0
    """The standard deviation of each axis after a move."""
    slm_gamma: Positive = 1.0
    slm_contrast: Annotated[float, Field(ge=0, le=1)] = 0.94
    settle_ms: NotNegative = 0.0
    phase_error_deg: float = 0.0
    """A sinusoid asked for at phase p appears at p + error * sin(p + offset)."""
    phase_error_offset_deg: float = 0.0
    pattern_angle_deg: float = 0.0
    """How far the SLM is turned against the camera."""
    flicker: Share = 0.0
    """The relative standard deviation of the lamp from frame to frame."""
    bleaching: Share = 0.0
    """The share of its light that tissue loses with each frame at one position."""
    vignetting: Share = 0.2
    """The share of the light lost in the sensor's corners."""
    numerical_aperture: Annotated[float, Field(gt=0, lt=1)] = 0.1
    counts_per_electron: Positive = 0.12
    read_noise_counts: NotNegative = 2.0
    dark_counts: NotNegative = 100.0
    saturation_counts: Annotated[float, Field(gt=0, le=65535)] = 4095.0


def draw_rig(seed: int) -> RigTruth:
    """Seed 0 is perfect. Any eight seeds in a row cover all eight flips and turns."""
    if seed == 0:
        return RigTruth()
    rng = np.random.default_rng([seed, 1])
    return RigTruth(
        pixel_size_um=rng.uniform(1.47, 1.61),
        rotation_deg=rng.uniform(-1.2, 1.2),
        quarter_turns=seed // 2 % 4,
        mirrored=seed % 2 == 1,
        backlash_um=rng.uniform(2, 10),
        stage_error_um=rng.uniform(0.3, 1.0),
        slm_gamma=rng.uniform(1.6, 2.4),
        slm_contrast=rng.uniform(0.9, 0.96),
        settle_ms=rng.uniform(4, 12),
        phase_error_deg=rng.uniform(3, 5),
        phase_error_offset_deg=rng.uniform(0, 360),
        pattern_angle_deg=rng.uniform(-2, 2),
        flicker=rng.uniform(0.003, 0.012),
        bleaching=rng.uniform(0.001, 0.005),
        vignetting=rng.uniform(0.15, 0.35),
        numerical_aperture=rng.uniform(0.094, 0.104),
        counts_per_electron=rng.uniform(0.1, 0.14),
        read_noise_counts=rng.uniform(1.5, 3),
        dark_counts=float(rng.integers(60, 140)),
    )
