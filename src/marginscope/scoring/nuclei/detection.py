"""The public entry: MSER on a map in which touching nuclei lie apart."""

import math
from numbers import Real

import cv2
import numpy as np

from marginscope.errors import InputError
from marginscope.scoring.mser import mser
from marginscope.scoring.mser.scratch import scratch
from marginscope.scoring.nuclei.cores import Rules, grow_cores, judge_cores, map_doming
from marginscope.scoring.nuclei.relief import WIDEST_UM, measure_relief

_COARSEST_PIXEL_UM = 5.0
_FINEST_PIXEL_UM = 0.01
# Finer pixels are binned, by a whole number so that their noise stays independent.
_BINNED_UP_TO_UM = 1.8
# The rules weigh curvature against height as both come out at this pixel size.
_RULES_PIXEL_UM = 1.5
_LARGEST_VALUE = 1e15
_RULES = Rules()
_DELTA = 15
_LEAST_CORE_UM2 = 4.5


def find_nuclei(
    section: np.ndarray, pixel_size_um: float = 1.5, *, scale: float | None = None
) -> np.ndarray:
    """Label the bright nuclei, of about 5 to 20 µm, in an optical section of any brightness.

    Returns int32 labels of the section's shape: 0 outside, and 1 to n for the nuclei, which may
    touch. What is far fainter than the section's brightest nuclei is left out. Give `scale`, the
    height of a bright nucleus in the section's units, to judge every tile of a face alike: a
    label then depends only on the pixels around it.
    """
    image = _checked_section(section)
    _check_settings(pixel_size_um, scale)
    if not image.size:
        return np.zeros(image.shape, np.int32)
    binning = max(1, int(_BINNED_UP_TO_UM / pixel_size_um))
    if binning == 1:
        return _label(image, float(pixel_size_um), scale)
    labels = _label(_bin(image, binning), binning * float(pixel_size_um), scale)
    rows, columns = (np.arange(length) // binning for length in image.shape)
    return labels.take(columns, axis=1).take(rows, axis=0)


def warm_up() -> None:
    """Compile or load every kernel that `find_nuclei` uses."""
    find_nuclei(np.zeros((8, 8), np.float32), scale=1.0)


def _label(image: np.ndarray, pixel_size_um: float, scale: float | None) -> np.ndarray:
    relief = measure_relief(image, pixel_size_um)
    bright = relief.bright_height() if scale is None else float(scale)
    measured = (relief.surface, relief.height, relief.variance, relief.noise_gain, bright)
    grey = scratch("doming", image.shape, np.uint8)
    map_doming(*measured, (_RULES_PIXEL_UM / pixel_size_um) ** 2, _RULES, grey)
    least_px = round(_LEAST_CORE_UM2 / pixel_size_um**2)
    most_px = math.pi / 4 * (WIDEST_UM / pixel_size_um) ** 2
    cores = mser(grey, _DELTA, least_px, most_px, min_diversity=0)
    labels = np.empty(image.shape, np.int32)
    grow_cores(cores, relief.height, judge_cores(cores, grey, *measured, _RULES), labels)
    return labels


def _bin(image: np.ndarray, factor: int) -> np.ndarray:
    bottom, right = (-length % factor for length in image.shape)
    if bottom or right:
        image = cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REFLECT)
    size = (image.shape[1] // factor, image.shape[0] // factor)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _checked_section(section: np.ndarray) -> np.ndarray:
    image = np.asarray(section)
    if image.ndim != 2 or image.dtype.kind not in "buif":
        raise InputError(
            "Nuclei are found in one grey image (rows, columns) of real numbers, not in an array "
            f"of {image.dtype} with shape {image.shape}. Pass one channel of one section."
        )
    image = np.ascontiguousarray(image, np.float32)
    peak = max(-image.min(initial=0), image.max(initial=0))
    if not np.isfinite(peak):
        raise InputError("The section holds NaN or infinite values. Crop them or set them to 0.")
    # The noise is found from squares, which single precision must be able to hold.
    if peak and not 1 / _LARGEST_VALUE < peak < _LARGEST_VALUE:
        raise InputError(f"The section's values reach {peak:.0e}. Multiply them to be nearer 1.")
    return image


def _check_settings(pixel_size_um: float, scale: float | None) -> None:
    is_number = isinstance(pixel_size_um, Real)
    if not (is_number and _FINEST_PIXEL_UM <= pixel_size_um <= _COARSEST_PIXEL_UM):
        raise InputError(
            f"Nuclei can be told apart in pixels of {_FINEST_PIXEL_UM} to {_COARSEST_PIXEL_UM:g} "
            f"µm, not {pixel_size_um!r}. Check the pixel size and its unit."
        )
    if scale is not None and not (isinstance(scale, Real) and 0 < scale < math.inf):
        raise InputError(f"scale must be a positive number or None, not {scale!r}.")
