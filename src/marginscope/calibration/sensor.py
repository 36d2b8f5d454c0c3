"""Measure the camera: its dark frame, and gain and noise by the photon transfer curve."""

import cv2
import numpy as np

from marginscope.calibration.bench import Bench, Unmeasurable, centre
from marginscope.calibration.figures import SensorFigures

_DARK_FRAMES = 6
_SHARES_OF_RANGE = (0.03, 0.06, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
_EXPOSED_SHARE = 0.4
_STEP = "Camera"


def measure_dark(bench: Bench) -> tuple[np.ndarray, float, float]:
    """The mean dark frame, its level without hot pixels, and a pixel's noise between frames."""
    frames = np.array([bench.scope.snap(None) for _ in range(_DARK_FRAMES)], np.float32)
    dark = frames.mean(axis=0)
    level = np.clip(dark, *np.percentile(dark[::4, ::4], [0.1, 99.9])).mean()
    return dark, float(level), float(np.sqrt(frames.var(axis=0, ddof=1).mean()))


def measure_sensor(bench: Bench) -> SensorFigures:
    """On the uniform slide. Leaves the exposure changed."""
    scope = bench.scope
    scope.exposure_ms = scope.rig.exposure_ms
    dark, dark_counts, read_noise = measure_dark(bench)
    bench.expose(_EXPOSED_SHARE)
    rows = []
    with scope.light():
        per_ms = (centre(scope.snap(None)).mean() - dark_counts) / scope.exposure_ms
        saturation = _saturation_counts(bench)
        for done, share in enumerate(_SHARES_OF_RANGE):
            bench.progress(_STEP, done, len(_SHARES_OF_RANGE))
            scope.exposure_ms = min(float(share * (saturation - dark_counts) / per_ms), 60_000)
            first, second = (centre(scope.snap(None)) - centre(dark) for _ in range(2))
            # Scaling the second frame to the first keeps the lamp's flicker out of the noise.
            difference = first - second * (first.mean() / second.mean())
            mean = float(first.mean() + second.mean()) / 2
            rows.append((scope.exposure_ms, mean, float(difference.var()) / 2))
    bench.progress(_STEP, len(rows), len(rows))
    exposures, signals, variances = np.array(rows).T
    gain = np.polyfit(signals, variances, 1, w=1 / np.maximum(variances, 1e-6))[0]
    if not gain > 0:
        raise Unmeasurable(
            "The camera's noise does not grow with the light, as shot noise must. Switch off any "
            "denoising, averaging or automatic gain in the camera's settings."
        )
    line = np.polyval(np.polyfit(exposures, signals, 1), exposures)
    coarse = cv2.resize(dark, (32, 32), interpolation=cv2.INTER_AREA)
    return SensorFigures(
        dark_counts=dark_counts,
        dark_frame=coarse.astype(float).round(2).tolist(),
        hot_pixel_fraction=float(np.mean(dark > dark_counts + max(10 * read_noise, 5))),
        read_noise_counts=read_noise,
        counts_per_electron=gain,
        saturation_counts=saturation,
        nonlinearity=float(np.abs(signals - line).max() / signals.max()),
        signals_counts=signals.round(2).tolist(),
        variances_counts2=variances.round(3).tolist(),
    )


def _saturation_counts(bench: Bench) -> float:
    """Overexpose until more light adds nothing. Wells may fill before the converter does."""
    scope = bench.scope
    white = np.full(scope.slm_shape, 255, np.uint8)
    level = 0.0
    for _ in range(8):
        scope.exposure_ms = min(scope.exposure_ms * 3, 60_000)
        before, level = level, float(np.percentile(centre(scope.snap_under(white)), 2))
        if level < 1.02 * before:
            break
    return level
