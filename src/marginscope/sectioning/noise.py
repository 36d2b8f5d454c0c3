"""How noisy a frame is, as a function of its brightness."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from marginscope.kernels import kernel
from marginscope.sectioning.sensor import Sensor

_RUN_PX = 32


@dataclass(frozen=True)
class Noise:
    """A raw pixel that reads ``counts`` has the variance ``slope * counts + intercept``."""

    slope: float = 0.0
    intercept: float = 0.0
    least: float = 0.0

    def variance(self, counts: NDArray) -> NDArray:
        return np.maximum(self.slope * counts + self.intercept, self.least)


def sensor_noise(sensor: Sensor) -> Noise | None:
    gain, read, dark = sensor.counts_per_electron, sensor.read_noise_counts, sensor.dark_counts
    if gain is None or read is None or dark is None:
        return None
    # No camera is quieter than the rounding of its counts.
    return Noise(gain, read**2 - gain * dark, max(read**2, 1 / 12))


def line_noise(counts: NDArray, residual: NDArray, residual_gain: float, frame_count: int) -> Noise:
    """Fit the noise to lines (line, pixel) of the frames' mean and of a signal-free residual.

    ``residual_gain`` is the residual's variance over a frame's. Detail in the specimen can only
    add to the roughness of either, so the smoother of the two is believed.
    """
    return Noise(*_fit_roughness(counts, residual, 1 / residual_gain, float(frame_count)))


def is_white(values: NDArray) -> bool:
    """Whether most lines (line, pixel) look like noise, with neighbouring pixels unrelated."""
    shared = np.abs(np.vecdot(values[:, 1:], values[:, :-1]))
    return bool(np.mean(shared < 0.25 * np.vecdot(values, values).real) > 0.5)


@kernel(fastmath=True)
def _fit_roughness(
    counts: NDArray, residual: NDArray, residual_weight: float, counts_weight: float
) -> tuple[float, float, float]:
    runs = max(counts.shape[1] - 2, 0) // _RUN_PX
    levels = np.empty(len(counts) * runs)
    variances = np.empty(len(counts) * runs)
    for index in range(len(levels)):
        start = index % runs * _RUN_PX
        mean, rest = counts[index // runs, start:], residual[index // runs, start:]
        level = rough_mean = rough_rest = np.float32(0)
        for x in range(_RUN_PX):
            level += mean[x + 1]
            bend = mean[x] + mean[x + 2] - mean[x + 1] - mean[x + 1]
            rough_mean += bend * bend
            bend = rest[x] + rest[x + 2] - rest[x + 1] - rest[x + 1]
            rough_rest += bend * bend
        levels[index] = level / _RUN_PX
        # The factor keeps chance from choosing the mean where both are pure noise.
        smoother = min(rough_rest * residual_weight, 2 * rough_mean * counts_weight)
        variances[index] = smoother / (6 * _RUN_PX)
    return _robust_line(levels, variances)


@kernel()
def _robust_line(levels: NDArray, variances: NDArray) -> tuple[float, float, float]:
    """A rising line through variances whose errors are relative, and whose outliers are high."""
    slope = intercept = least = 0.0
    for sweep in range(5):
        total = sum_x = sum_y = sum_xx = sum_xy = 0.0
        lowest = np.inf
        for index in range(len(levels)):
            x, y, weight = levels[index], variances[index], 1.0
            if sweep:
                expected = max(slope * x + intercept, least)
                y, weight = min(y, 2 * expected), 1 / expected**2
            total += weight
            sum_x += weight * x
            sum_y += weight * y
            sum_xx += weight * x * x
            sum_xy += weight * x * y
            lowest = min(lowest, x)
        if not sum_y > 1e-300:
            return 0.0, 0.0, 0.0
        centre, typical = sum_x / total, sum_y / total
        spread = sum_xx / total - centre**2
        # Levels that differ by noise alone say nothing about the slope.
        slope = max(sum_xy / total - centre * typical, 0.0) / (max(spread, 0.0) + typical)
        intercept = typical - slope * centre
        least = max(slope * lowest + intercept, 0.02 * typical)
    return slope, intercept, least
