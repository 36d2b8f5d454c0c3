"""Optical density, and other stainings and scans of the same tissue to train on."""

import cv2
import numpy as np

# Light lost by haematoxylin and by eosin in red, green and blue; the third row completes the basis.
_STAINS = np.array([[0.65, 0.70, 0.29], [0.15, 0.88, 0.45], [0.11, -0.47, 0.88]])
# Keeps the density of black finite, and its noise small.
_FLARE = 4.0


def optical_density(pixels: np.ndarray, glass: np.ndarray) -> np.ndarray:
    """Minus the natural logarithm of the transmission, as float32, for RGB or for one channel."""
    light = (np.arange(256)[:, None] + _FLARE) / (glass + _FLARE)
    return cv2.LUT(pixels, np.maximum(-np.log(light), 0).astype(np.float32)[None])


def restained(
    rgb: np.ndarray, glass_rgb: np.ndarray, rng: np.random.Generator, strength: float = 1.0
) -> np.ndarray:
    """The picture as another laboratory might have made it: other dyes, depth and sharpness."""
    dyes = _STAINS + rng.normal(0, 0.05 * strength, (3, 3)) * [[1], [1], [0]]
    dyes[1, 2] += rng.uniform(-0.2, 0.1) * strength
    depth = np.exp(strength * (rng.uniform(-0.4, 0.4) + rng.uniform(-0.25, 0.25, 3)))
    mixing = np.linalg.inv(_STAINS) @ np.diag(depth) @ dyes
    light = cv2.exp(cv2.transform(optical_density(rgb, glass_rgb), -mixing.T))
    blur_px = rng.uniform(-0.5, 1.1) * strength
    if blur_px > 0:
        light = cv2.GaussianBlur(light, (7, 7), blur_px)
    else:
        light = cv2.addWeighted(light, 1 - blur_px, cv2.GaussianBlur(light, (7, 7), 1), blur_px, 0)
    counts = cv2.transform(light, np.c_[np.diag(glass_rgb + _FLARE), np.full(3, -_FLARE)])
    return cv2.convertScaleAbs(np.maximum(counts, 0))
