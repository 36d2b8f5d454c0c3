"""Virtual H&E, after Giacomelli et al., PLOS ONE 2016. For viewing only: never score it."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.errors import InputError

_HAEMATOXYLIN_RGB = (0.86, 1.0, 0.30)
_EOSIN_RGB = (0.05, 1.0, 0.544)
# The widefield value that gives full eosin, over the section value that gives full haematoxylin.
_EOSIN_OVER_SCALE = 3.0


def virtual_he(
    section: NDArray, widefield: NDArray, scale: float, widefield_scale: float | None = None
) -> NDArray[np.uint8]:
    """An (H, W, 3) RGB image. The section is the haematoxylin, full at ``scale``.

    The eosin is synthetic, since the rig has no second stain: it is the widefield image, full at
    ``widefield_scale``. Take the dark level off it, or glass is tinted.
    """
    eosin_scale = _EOSIN_OVER_SCALE * scale if widefield_scale is None else widefield_scale
    if section.ndim != 2 or section.shape != widefield.shape or not (scale > 0 and eosin_scale > 0):
        raise InputError("Virtual H&E needs two grey images of one shape, and scales above zero.")
    index = _levels(section, scale).astype(np.uint16)
    index <<= 8
    index |= _levels(widefield, eosin_scale)
    packed = _colours().take(index).view(np.uint8).reshape(*index.shape, 4)
    return np.asarray(cv2.cvtColor(packed, cv2.COLOR_RGBA2RGB), np.uint8)


def _levels(image: NDArray, scale: float) -> NDArray:
    within = np.clip(np.asarray(image, np.float32), 0, scale)
    return cv2.convertScaleAbs(within, alpha=255 / scale)


@cache
def _colours() -> NDArray[np.uint32]:
    """Every pair of 8-bit doses, as packed RGBA."""
    dose = np.linspace(0, 1, 256)[:, None]
    haematoxylin, eosin = (
        1.0894 * (np.exp(-2.5 * dose * (*absorbance, 0)) - 0.0821)
        for absorbance in (_HAEMATOXYLIN_RGB, _EOSIN_RGB)
    )
    colours = np.rint(255 * (haematoxylin[:, None] * eosin).clip(0, 1)).astype(np.uint8)
    return colours.view(np.uint32).ravel()
