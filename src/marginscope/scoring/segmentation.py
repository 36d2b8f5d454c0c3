"""Find a tile's nuclei on the face's scale, and say where that could not be done."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.errors import InputError
from marginscope.kernels import kernel
from marginscope.scoring import regions
from marginscope.scoring.legibility import mark_illegible
from marginscope.scoring.model import Model, Segmentation
from marginscope.scoring.mser import mser
from marginscope.scoring.nuclei import find_nuclei
from marginscope.status import Status

# Pixels this near the model's own are segmented as they are, with sizes converted.
_NEAR_ENOUGH = 1.2
_COARSEST = 3.0
_RED_PATCH_UM = 24.0


@dataclass(frozen=True)
class TileNuclei:
    """All that scoring keeps of a tile."""

    regions: NDArray[np.float32]
    """One row a region, with the columns of ``scoring.regions``."""
    cells: NDArray[np.uint8]
    cell_px: int
    shape: tuple[int, int]


def unseen_tile(shape: tuple[int, int], cell_px: int, status: Status) -> TileNuclei:
    """Stands for a tile that is missing or damaged."""
    cells = np.full((-(-shape[0] // cell_px), -(-shape[1] // cell_px)), status, np.uint8)
    return TileNuclei(_no_regions(), cells, cell_px, shape)


def segment_tile(
    section: NDArray[np.float32],
    cells: NDArray[np.uint8],
    cell_px: int,
    pixel_size_um: float,
    scale: float | None,
    model: Model,
    *,
    red: NDArray[np.generic] | None = None,
) -> TileNuclei:
    """The tile's regions, and its ``cells`` with tissue that could not be read marked.

    Without a ``scale`` no nucleus stood out anywhere on the face, so its tissue is unseen.
    """
    shape = (section.shape[0], section.shape[1])
    cells = np.array(cells, np.uint8, order="C")
    sound = cells == Status.ASSESSED
    if scale is None or not sound.any() or not _resolves_nuclei(pixel_size_um, model):
        resolved = _resolves_nuclei(pixel_size_um, model)
        cells[sound] = Status.WEAK_STAIN if resolved else Status.UNSEGMENTABLE
        return TileNuclei(_no_regions(), cells, cell_px, shape)
    if model.needs_red and red is None:
        raise InputError(
            f"The model {model.name!r} uses the red channel, which this face lacks. Scan with the "
            "rig's second channel, or use a model trained without it."
        )
    grey, labels, grey_um = _segment(section, pixel_size_um, scale, model)
    table = regions.measure_regions(labels, grey_um)
    if grey.shape != shape:
        table[:, :2] = (table[:, :2] + 0.5) * np.divide(shape, grey.shape) - 0.5
    if red is not None:
        table[:, regions.RED_RATIO] = _red_ratios(table, red, scale, pixel_size_um)
    mark_illegible(cells, cell_px, section, pixel_size_um, grey, labels, scale, model)
    return TileNuclei(table, cells, cell_px, shape)


def label_nuclei(
    section: NDArray[np.float32], pixel_size_um: float, scale: float | None, model: Model
) -> NDArray[np.int32]:
    """The regions that ``segment_tile`` measures, as labels of the section's own shape."""
    if scale is None or not _resolves_nuclei(pixel_size_um, model):
        return np.zeros(section.shape, np.int32)
    _, labels, _ = _segment(section, pixel_size_um, scale, model)
    if labels.shape == section.shape:
        return labels
    resized = cv2.resize(labels, section.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return np.asarray(resized, np.int32)


def _segment(
    section: NDArray[np.float32], pixel_size_um: float, scale: float, model: Model
) -> tuple[NDArray[np.uint8], NDArray[np.int32], float]:
    """The 8-bit image, its labels, and the size of their pixels."""
    image, pixel_size_um = at_model_resolution(section, pixel_size_um, model)
    grey = to_grey(image, pixel_size_um, scale, model.segmentation)
    if model.segmentation.method == "mser":
        return grey, mser_labels(grey, pixel_size_um, model.segmentation), pixel_size_um
    # The whole scale, not one nucleus's height: specks that only strong stain lifts out of the
    # noise then stay out at any strength.
    return grey, find_nuclei(image, pixel_size_um, scale=scale), pixel_size_um


def at_model_resolution(
    section: NDArray[np.float32], pixel_size_um: float, model: Model
) -> tuple[NDArray[np.float32], float]:
    """The section and its pixel size, resampled if that is far from the model's."""
    image = np.require(section, np.float32, ["C", "W"])
    ratio = pixel_size_um / model.pixel_size_um
    if 1 / _NEAR_ENOUGH <= ratio <= _NEAR_ENOUGH:
        return image, pixel_size_um
    size = [max(1, round(length * ratio)) for length in image.shape[::-1]]
    resized = cv2.resize(
        image, size, interpolation=cv2.INTER_AREA if ratio < 1 else cv2.INTER_CUBIC
    )
    return np.asarray(resized, np.float32), pixel_size_um * math.sqrt(image.size / resized.size)


def to_grey(
    section: NDArray[np.float32], pixel_size_um: float, scale: float, settings: Segmentation
) -> NDArray[np.uint8]:
    """The 8-bit image that MSER reads. ``scale`` becomes 255."""
    grey = _quantise(section, np.float32(255 / scale))
    if sigma_px := settings.smoothing_um / pixel_size_um:
        width = 2 * max(1, round(2 * sigma_px)) + 1
        cv2.GaussianBlur(grey, (width, width), sigma_px, dst=grey)
    return grey


def mser_labels(
    grey: NDArray[np.uint8], pixel_size_um: float, settings: Segmentation
) -> NDArray[np.int32]:
    least, most = settings.area_limits_px(pixel_size_um)
    return mser(grey, settings.delta, least, most, settings.max_variation, settings.min_diversity)


def _red_ratios(
    table: NDArray[np.float32], red: NDArray[np.generic], scale: float, pixel_size_um: float
) -> NDArray[np.float32]:
    """The red light round each region, against the face's green scale."""
    step = max(1, round(_RED_PATCH_UM / pixel_size_um / 4))
    local = cv2.blur(red[::step, ::step].astype(np.float32), (5, 5))
    rows, columns = (table[:, :2] / step).astype(np.intp).clip(0, np.array(local.shape) - 1).T
    return np.asarray(local[rows, columns] / scale, np.float32)


def _resolves_nuclei(pixel_size_um: float, model: Model) -> bool:
    return pixel_size_um <= _COARSEST * model.pixel_size_um


def _no_regions() -> NDArray[np.float32]:
    return np.empty((0, regions.COLUMNS), np.float32)


@kernel()
def _quantise(image: NDArray[np.float32], gain: np.float32) -> NDArray[np.uint8]:
    grey = np.empty(image.shape, np.uint8)
    source, target = image.ravel(), grey.ravel()
    for i in range(source.size):
        level = source[i] * gain + np.float32(0.5)
        level = level if level > 0 else np.float32(0)
        target[i] = np.int32(level if level < 255 else np.float32(255))
    return grey
