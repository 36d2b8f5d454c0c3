"""One picture of the live view, with what is needed to judge its exposure."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.console.boxes import Box
from marginscope.console.tile_pixels import Channel
from marginscope.hardware.microscope import Microscope
from marginscope.sectioning.demodulation import demodulate

_BINS = 96
_SMALLEST_PX = 200
_MOST_SATURATED = 0.001
_LEAST_RANGE_USED = 0.1


@dataclass(frozen=True)
class Preview:
    field: Box
    pictures: list[NDArray[np.uint8]]
    """At full size, and then each half the last."""
    histogram: NDArray[np.float64]
    """Of the raw frames, from zero to the camera's saturation."""
    saturated: NDArray[np.uint8] | None
    """Where any frame was saturated, if enough was to matter."""
    warning: str


def take_preview(scope: Microscope, channel: Channel, field: Box) -> Preview:
    """Call with the light on."""
    if channel == "section":
        frames = scope.acquire()
        method = scope.rig.demodulation
        image = demodulate(
            frames, method=method, pattern=scope.pattern, sensor=scope.sensor
        ).section
        peak = frames.max(axis=0)
    else:
        peak = scope.snap(None)
        image = peak.astype(np.float32) - np.float32(scope.sensor.dark_counts or 0)
    full = scope.sensor.saturation_counts or np.iinfo(peak.dtype).max
    sample = peak[::3, ::3]
    histogram = np.histogram(sample, _BINS, (0, full))[0] / sample.size
    saturated = np.uint8(255) * (peak >= full)
    share = np.count_nonzero(saturated) / saturated.size
    warning = ""
    if share > _MOST_SATURATED:
        warning = f"{share:.1%} saturated: shorten the exposure"
    elif np.percentile(sample, 99.9) < _LEAST_RANGE_USED * full:
        warning = "Dim: bare glass, or too short an exposure"
    # The floor keeps the noise of bare glass from being stretched into a texture.
    white = max(float(np.percentile(image[::3, ::3], 99.9)), 0.02 * full)
    pictures: list[NDArray] = [cv2.convertScaleAbs(np.maximum(image, 0), alpha=255 / white)]
    while pictures[-1].shape[1] > _SMALLEST_PX:
        pictures.append(cv2.pyrDown(pictures[-1]))
    marks = saturated if share > _MOST_SATURATED else None
    return Preview(field, pictures, histogram, marks, warning)
