"""A first draft of bone and vessels by thresholds, to be corrected into training labels."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from marginscope.errors import InputError
from marginscope.microct.reading import BONE, VESSEL
from marginscope.microct.volume import Volume
from marginscope.progress import Progress, no_progress

_SAMPLES = 4_000_000
_LEAST_PIECE_PX = 27
_TOUCHING = np.ones((3, 3, 3), bool)


@dataclass(frozen=True)
class Recipe:
    """Grey above a threshold belongs to its class. One that is None is found from the scan."""

    sigma_px: float = 0.8
    bone_above: float | None = None
    vessel_above: float | None = None
    vessels: bool = True
    largest_piece: bool = False


def draft_labels(
    image: Volume, recipe: Recipe, progress: Progress = no_progress
) -> tuple[Volume, Recipe]:
    """The labels, and the recipe with its thresholds filled in.

    The contrast agent must be brighter than bone, as barium sulfate is.
    """
    progress("Drafting", 0, 3)
    smooth = _smoothed(image, recipe.sigma_px)
    recipe = _with_thresholds(recipe, smooth)
    progress("Drafting", 1, 3)
    labels = (smooth > recipe.bone_above).view(np.uint8)
    if recipe.vessel_above is not None:
        _mark_vessels(labels, smooth, recipe.vessel_above, round(recipe.sigma_px + 1))
    del smooth
    progress("Drafting", 2, 3)
    _drop_small_bone(labels, recipe.largest_piece)
    progress("Drafting", 3, 3)
    return replace(image, voxels=labels), recipe


def _smoothed(image: Volume, sigma_px: float) -> np.ndarray:
    smooth = image.voxels.astype(np.float32, order="C")
    if sigma_px:
        sz, sy, sx = sigma_px * min(image.voxel_um) / np.array(image.voxel_um)
        for plane in smooth:
            cv2.GaussianBlur(plane, (0, 0), sx, plane, sy, cv2.BORDER_REPLICATE)
        for y in range(smooth.shape[1]):
            smooth[:, y] = cv2.GaussianBlur(smooth[:, y], (1, 0), 1, None, sz, cv2.BORDER_REPLICATE)
    return smooth


def _with_thresholds(recipe: Recipe, smooth: np.ndarray) -> Recipe:
    # A random sample, since a regular one can fall in step with the rows.
    grey = smooth.ravel()
    if grey.size > _SAMPLES:
        grey = grey[np.random.default_rng(0).integers(grey.size, size=_SAMPLES)]
    bone_above, vessel_above = recipe.bone_above, recipe.vessel_above
    if vessel_above is None and recipe.vessels:
        # Unclipped, a little very bright contrast agent would draw Otsu's threshold above bone.
        rough = threshold_otsu(grey.clip(max=np.percentile(grey, 97)))
        vessel_above = _above_bone(grey[grey >= (rough if bone_above is None else bone_above)])
    if bone_above is None:
        rest = grey if vessel_above is None else grey[grey <= vessel_above]
        bone_above = float(threshold_otsu(rest)) if rest.size else np.inf
    if vessel_above is not None and vessel_above <= bone_above:
        raise InputError("Vessels must be brighter than bone. Give a higher --vessel-above.")
    return replace(recipe, bone_above=bone_above, vessel_above=vessel_above)


def _above_bone(bright: np.ndarray) -> float | None:
    """Four deviations above bone's peak in the histogram; None if almost nothing is brighter."""
    if not bright.size:
        return None
    counts, edges = np.histogram(bright, 128, (bright.min(), np.percentile(bright, 99)))
    counts = ndimage.gaussian_filter1d(counts.astype(float), 2, mode="constant")
    # Partial voxels fill the histogram below bone, so only the peak's upper side tells its width.
    peak = int(counts.argmax())
    half = peak + int(np.argmax(np.append(counts[peak:], 0) < counts[peak] / 2))
    threshold = edges[peak] + 4 * (edges[half] - edges[peak]) / 1.18
    return float(threshold) if np.mean(bright > threshold) > 0.002 else None


def _mark_vessels(labels: np.ndarray, smooth: np.ndarray, above: float, rim_px: int) -> None:
    """A vessel's blurred rim has the grey of bone, which is a threshold's usual false bone."""
    vessel = smooth > above
    rim = _dilated(vessel, rim_px)
    rim &= ~_dilated(labels.view(bool) & ~rim, 1)
    rim &= labels.view(bool)
    # The wall is where the grey is half way from the surroundings' to the vessel's.
    grey = smooth[rim]
    if grey.size:
        wall = (np.median(smooth[::4][labels[::4] == 0]) + np.percentile(smooth[vessel], 75)) / 2
        labels[rim] = np.where(grey > wall, VESSEL, 0)
    labels[vessel] = VESSEL


def _dilated(mask: np.ndarray, radius_px: int) -> np.ndarray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)
    result = np.zeros_like(mask)
    for z, plane in enumerate(mask):
        grown = cv2.dilate(plane.view(np.uint8), disc).view(bool)
        result[max(z - radius_px, 0) : z + radius_px + 1] |= grown
    return result


def _drop_small_bone(labels: np.ndarray, keep_only_largest: bool) -> None:
    pieces, count = ndimage.label(labels == BONE, _TOUCHING)
    sizes = np.zeros(count + 1, np.int64)
    for plane in pieces:
        np.add.at(sizes, plane[plane > 0], 1)
    small = sizes < (sizes.max() if keep_only_largest else _LEAST_PIECE_PX)
    small[0] = False
    for plane, result in zip(pieces, labels, strict=True):
        result[small[plane]] = 0
