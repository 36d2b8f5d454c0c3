"""Find the beads in a picture, whatever their size, and tell lone ones from the rest."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.errors import InputError

Picture = NDArray[np.float32]

_LEAST_SIGNIFICANCE = 7
_FAINTEST_SHARE = 0.12


@dataclass(frozen=True, eq=False)
class Spots:
    """Each spot is the part of a bead, or of a clump, above half of its peak."""

    signal: Picture
    """The picture less its background."""
    labels: NDArray[np.int32]
    centres_rc_px: NDArray[np.float64]
    """Row i belongs to label i + 1, as in the other arrays."""
    peaks: NDArray[np.float64]
    is_round: NDArray[np.bool_]
    width_px: float
    """A usual spot's diameter."""


def find_spots(picture: Picture) -> Spots:
    background = _background(picture)
    signal = picture - background
    # The median drops hot pixels; a bead even two pixels wide survives it.
    calm = cv2.medianBlur(signal, 3)
    width_px = _usual_width_px(calm)
    smooth = cv2.GaussianBlur(calm, (0, 0), max(width_px / 10, 0.5))
    smooth, noise = _level(smooth)
    reach = 2 * round(width_px) + 1
    peaks = cv2.dilate(smooth, np.ones((reach, reach), np.uint8))
    # A background of whole counts that is mostly zero hides its noise; rounding bounds it.
    if np.array_equal(picture, np.rint(picture)):
        noise = max(noise, 12**-0.5)
    tops = smooth[(smooth == peaks) & (smooth > _LEAST_SIGNIFICANCE * noise)]
    if not tops.size:
        raise no_beads()
    # Weighted by brightness, so that specks of noise do not set the level.
    usual_peak = _weighted_median(tops, tops)
    least = max(_LEAST_SIGNIFICANCE * noise, _FAINTEST_SHARE * usual_peak)
    height = np.where(peaks > least, np.maximum(smooth - peaks / 2, 0), 0)
    count, labels = _components(height > 0)
    rows, columns = np.nonzero(labels)
    index, weights = labels[rows, columns] - 1, height[rows, columns].astype(float)

    def mean(values: NDArray[np.generic]) -> NDArray[np.float64]:
        return np.bincount(index, weights * values) / np.bincount(index, weights)

    centres = np.c_[mean(rows), mean(columns)]
    down, across = rows - centres[index, 0], columns - centres[index, 1]
    spread = mean(down**2 + across**2) + 0.5
    skew = np.hypot(mean(down**2 - across**2), 2 * mean(down * across))
    elongation = np.sqrt((spread + skew) / (spread - skew))
    heights = np.zeros(count - 1)
    np.maximum.at(heights, index, smooth[rows, columns])
    areas = np.bincount(index)
    # A scrap beside a brighter spot is its halo, and does not reach the peak that admitted it.
    whole = (heights > least) & (areas > 0.1 * width_px**2)
    if not whole.any():
        raise no_beads()
    limit = np.clip(1.15 * np.percentile(elongation[whole], 25), 1.22, 1.4)
    is_round = (elongation < limit)[whole]
    kept = np.concatenate([[0], np.cumsum(whole) * whole]).astype(np.int32)
    usual_area = np.median(areas[whole][is_round] if is_round.any() else areas[whole])
    return Spots(
        signal,
        kept[labels],
        centres[whole],
        heights[whole],
        is_round,
        float(2 * np.sqrt(usual_area / np.pi)),
    )


def no_beads() -> InputError:
    return InputError(
        "No lone bead was found. Use a picture of bright, round beads in focus on a dark "
        "background, diluted until most do not touch."
    )


def _background(picture: Picture) -> Picture:
    """A low-order surface through the darker pixels: no bead, however large, can bend it."""
    size = (min(picture.shape[1], 96), min(picture.shape[0], 96))
    small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    rows, columns = (np.linspace(-1, 1, side) for side in small.shape)
    degree = 4 if min(picture.shape) > 200 else 1
    powers = [(i, j) for i in range(degree + 1) for j in range(degree + 1 - i)]
    basis = np.array([np.outer(rows**i, columns**j).ravel() for i, j in powers]).T
    values = small.ravel()
    residuals = values - np.median(values)
    for _ in range(6):
        low, middle = np.percentile(residuals, [10, 35])
        dark = residuals <= middle + 2.5 * (middle - low)
        surface = basis @ np.linalg.lstsq(basis[dark], values[dark])[0]
        residuals = values - surface
    coarse = surface.reshape(small.shape).astype(np.float32)
    return np.asarray(cv2.resize(coarse, picture.shape[::-1]), np.float32)


def _level(smooth: NDArray[np.generic]) -> tuple[Picture, float]:
    """The picture with its background at zero, and its noise, which beads do not add to."""
    step = max(1, min(smooth.shape) // 300)
    sample = np.asarray(smooth[::step, ::step], np.float32)
    low, middle = np.percentile(sample, [16, 50])
    noise = max(middle - low, 1e-4 * (float(sample.max()) - middle))
    return np.asarray(smooth - middle, np.float32), float(noise)


def _usual_width_px(calm: NDArray[np.generic]) -> float:
    """A first guess, from the least smoothing at which the beads stand well clear of the noise."""
    picture = np.asarray(calm, np.float32)
    for sigma_px in (0.7, 1.5, 3, 6):
        smooth, noise = _level(cv2.GaussianBlur(picture, (0, 0), sigma_px))
        if smooth.max() > 3 * _LEAST_SIGNIFICANCE * noise:
            break
    bright = smooth > _LEAST_SIGNIFICANCE * noise
    if not bright.any():
        raise no_beads()
    # Counting patches, not light, keeps one bright clump of dirt from setting the level.
    peaks = _patches(smooth, bright)[1]
    usual_peak = _weighted_median(peaks, np.minimum(peaks, 30 * np.median(peaks)) ** 0.5)
    areas, peaks = _patches(smooth, smooth > max(usual_peak / 2, 4 * noise))
    return float(max(2 * np.sqrt(_weighted_median(areas, np.sqrt(areas)) / np.pi), 2))


def _patches(smooth: Picture, mask: NDArray[np.bool_]) -> tuple[NDArray[np.floating], ...]:
    """The area and the peak of each connected patch."""
    count, labels = _components(mask)
    peaks = np.zeros(count - 1)
    np.maximum.at(peaks, labels[mask] - 1, smooth[mask])
    return np.bincount(labels[mask] - 1).astype(float), peaks


def _components(mask: NDArray[np.bool_]) -> tuple[int, NDArray[np.int32]]:
    count, labels = cv2.connectedComponents(mask.astype(np.uint8), connectivity=4)
    return count, np.asarray(labels, np.int32)


def _weighted_median(values: NDArray[np.floating], weights: NDArray[np.floating]) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
