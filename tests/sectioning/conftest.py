"""Frames made from the imaging equation alone, independently of the simulator."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest


def _nuclei(shape=(256, 320), density=0.004, seed=0, background=0.15):
    rng = np.random.default_rng(seed)
    image = np.zeros(shape, np.float32)
    for _ in range(int(density * image.size)):
        centre = tuple(int(rng.integers(side)) for side in shape[::-1])
        cv2.circle(image, centre, int(rng.integers(2, 4)), rng.uniform(0.7, 1), -1)
    return background + (1 - background) * cv2.GaussianBlur(image, (0, 0), 1.0)


def _stripe_phase(shape, period_px, angle_deg):
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    angle = np.radians(angle_deg)
    return 2 * np.pi * (columns * np.cos(angle) + rows * np.sin(angle)) / period_px


def _expose(
    specimen,
    modulation=0.5,
    period_px=21,
    angle_deg=0,
    phases_deg=(0, 120, 240),
    gains=None,
    counts=2000,
    haze=0,
    seed=0,
    wave=np.cos,
):
    """uint16 with shot noise over a dark level of 100; exact floats if ``seed`` is None."""
    phase = _stripe_phase(specimen.shape[-2:], period_px, angle_deg)
    lit = [1 + modulation * wave(phase + step) for step in np.radians(phases_deg)]
    frames = counts * specimen * np.array(lit) + haze
    if gains is not None:
        frames *= np.reshape(gains, (-1, 1, 1))
    if seed is None:
        return frames + 100
    return (np.random.default_rng(seed).poisson(frames) + 100).astype(np.uint16)


def _stripes(section, truth, period_px=21, angle_deg=0):
    """Peak-to-peak ripple at one to three times the pattern's frequency, over the true mean."""
    phase = _stripe_phase(truth.shape, period_px, angle_deg).ravel()
    waves = [wave(multiple * phase) for multiple in (1, 2, 3) for wave in (np.cos, np.sin)]
    design = np.stack([*waves, truth.ravel(), np.ones(truth.size)], axis=1)
    terms = np.linalg.lstsq(design, section.ravel().astype(float))[0]
    return np.ptp(design[:, :6] @ terms[:6]) / truth.mean()


@pytest.fixture(scope="session")
def bench():
    return SimpleNamespace(nuclei=_nuclei, expose=_expose, stripes=_stripes)
