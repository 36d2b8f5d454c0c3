"""The public entry: check the input, and translate VLFeat's settings."""

import math
from bisect import bisect_left
from numbers import Real

import numpy as np

from marginscope.errors import InputError
from marginscope.scoring.mser.basins import find_basins
from marginscope.scoring.mser.flooding import Needs, grow_tree
from marginscope.scoring.mser.stability import label_stable_regions

# Pixels are counted in 32 bits.
MOST_PIXELS = 1 << 30


def mser(
    image_u8: np.ndarray,
    delta: int = 10,
    min_area_px: float = 7,
    max_area_px: float = 176,
    max_variation: float = 2.5,
    min_diversity: float = 0.5,
) -> np.ndarray:
    """Label the union of the bright, 8-connected regions that VLFeat 0.9.21 finds.

    Returns int32 labels of the image's shape: 0 outside, and 1 to n for the outermost regions,
    which never touch. A region's variation is its relative growth over the next `delta` grey
    levels down. Both area limits are inclusive.

    `min_diversity` drops a region that is too like the one around it, which leaves the union as it
    was. It only shows where a region is compared with the whole image, of which it may cover at
    most 1 - `min_diversity`.
    """
    image = _checked_image(image_u8)
    _check_settings(delta, min_area_px, max_area_px, max_variation, min_diversity)
    least = max(math.ceil(min(min_area_px, image.size)), 1)
    most = math.floor(min(max_area_px, _largest_distinct_area(image.size, min_diversity)))
    if least > most:
        return np.zeros(image.shape, np.int32)
    limit = min(max_variation, image.size)
    basins = find_basins(image)
    needs = _needs(image.size, int(delta), least, most, limit)
    tree = grow_tree(basins, image.size, int(image.min()), needs)
    return label_stable_regions(image, basins, tree, int(delta), least, most, limit)


def warm_up() -> None:
    """Compile or load every kernel that `mser` uses."""
    mser(np.zeros((8, 8), np.uint8))


def _checked_image(image_u8: np.ndarray) -> np.ndarray:
    image = np.asarray(image_u8)
    if image.ndim != 2:
        raise InputError(
            f"MSER needs one grey image (rows, columns), not an array of shape {image.shape}. "
            "Pass one channel of one frame."
        )
    if image.dtype != np.uint8:
        raise InputError(
            f"MSER needs an 8-bit image (uint8), not {image.dtype}, because delta counts grey "
            "levels. Scale it to 0-255 first, or use find_nuclei, which takes any brightness."
        )
    if image.size > MOST_PIXELS:
        raise InputError(f"MSER takes up to {MOST_PIXELS:,} pixels. Cut the image into tiles.")
    # Read-only whatever was given, so that one compiled version serves both.
    view = np.ascontiguousarray(image).view()
    view.flags.writeable = False
    return view


def _check_settings(
    delta: float, min_area_px: float, max_area_px: float, max_variation: float, min_diversity: float
) -> None:
    for name, value, low, high in (
        ("delta", delta, 0, 255),
        ("min_area_px", min_area_px, 0, math.inf),
        ("max_area_px", max_area_px, min_area_px, math.inf),
        ("max_variation", max_variation, 0, math.inf),
        ("min_diversity", min_diversity, 0, 1),
    ):
        if not (isinstance(value, Real) and low <= value <= high):
            allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise InputError(f"{name} must be a number {allowed}, not {value!r}.")
    if delta != int(delta):
        raise InputError(f"delta must be a whole number of grey levels, not {delta}.")


def _largest_distinct_area(size: int, min_diversity: float) -> int:
    """The largest region that VLFeat, in single precision, tells apart from the whole image."""
    if min_diversity >= 1:  # VLFeat reads this as "do not look for duplicates".
        return size - 1
    limit, whole = np.float32(min_diversity), np.float32(size)
    least_rest = bisect_left(range(size), limit, key=lambda rest: np.float32(rest) / whole)
    return size - max(least_rest, 1)


def _needs(size: int, delta: int, least: int, most: int, limit: float) -> Needs:
    """The regions that can decide whether one of `least` to `most` pixels is kept."""
    # A kept region grows by less than this within delta, and so does any that could beat it.
    growth = (1 + limit) * (1 + 1e-6)
    most_area = min(math.ceil(most * growth**2), size) if delta else size
    # In a small image a region may grow into the whole of it, and still be kept.
    return Needs(int(least / growth) + 1, most_area, delta if most_area < size else 0)
