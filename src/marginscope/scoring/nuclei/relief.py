"""A section as a landscape: its smoothed surface, the ground beneath the nuclei, and the noise."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from marginscope.scoring.mser.scratch import scratch

# A Gaussian with a flattened passband keeps the dip between two nuclei for little more noise.
_SMOOTHING_UM = 2.4
_FLATTENING = 0.65
_LEAST_SMOOTHING_PX = 0.85
# What is wider than the largest nucleus is ground.
WIDEST_UM = 22.5
_BRIGHT_QUANTILE = 0.999
_MOST_SAMPLES = 100_000
# Applied along both axes this cancels anything smooth, and multiplies white noise by one.
_NOISE_FILTER = np.array([1, -2, 1], np.float32) / math.sqrt(6)


@dataclass(frozen=True)
class Relief:
    """Views of this thread's scratch arrays, valid until it next calls `measure_relief`."""

    surface: np.ndarray  # with the edge repeated for `margin_px` on every side
    height: np.ndarray  # of the surface above the ground, with the same margin
    variance: np.ndarray  # of the section's own noise, with no margin
    noise_gain: float  # the surface's noise over the section's
    margin_px: int

    def bright_height(self) -> float:
        """How far the brightest nuclei stand above the ground."""
        step = math.ceil(math.sqrt(self.variance.size / _MOST_SAMPLES))
        inside = slice(self.margin_px, -self.margin_px, step)
        sample = self.height[inside, inside].flatten()
        rank = int(_BRIGHT_QUANTILE * sample.size)
        sample.partition(rank)
        return float(sample[rank])


def measure_relief(image: np.ndarray, pixel_size_um: float) -> Relief:
    margin = round((WIDEST_UM / pixel_size_um - 1) / 2)
    window = (2 * margin + 1, 2 * margin + 1)
    padded = (image.shape[0] + 2 * margin, image.shape[1] + 2 * margin)
    surface, height = scratch("relief", (2, *padded), np.float32)
    filtered, variance = scratch("noise", (2, *image.shape), np.float32)

    taps = _smoothing_taps(max(_SMOOTHING_UM / pixel_size_um, _LEAST_SMOOTHING_PX))
    cv2.sepFilter2D(image, -1, taps, taps, filtered)
    # A mirrored edge would fold a slanting fibre into a wedge, which looks like a nucleus.
    cv2.copyMakeBorder(filtered, margin, margin, margin, margin, cv2.BORDER_REPLICATE, surface)
    cv2.morphologyEx(surface, cv2.MORPH_OPEN, np.ones(window, np.uint8), height)
    np.subtract(surface, height, out=height)

    cv2.sepFilter2D(image, -1, _NOISE_FILTER, _NOISE_FILTER, filtered)
    cv2.sqrBoxFilter(filtered, cv2.CV_32F, window, variance)
    return Relief(surface, height, variance, float(taps @ taps), margin)


def _smoothing_taps(sigma_px: float) -> np.ndarray:
    reach = math.ceil(3 * sigma_px)
    squares = (np.arange(-reach, reach + 1) / sigma_px) ** 2
    taps = np.exp(-squares / 2) * (1 + _FLATTENING * (1 - squares))
    return (taps / taps.sum()).astype(np.float32)
