"""Tumour can yield no regions: when clipped, confluent or faint. That must not read as normal."""

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.kernels import kernel
from marginscope.scoring import peaks
from marginscope.scoring.model import Model
from marginscope.status import Status

# A cell is clipped when this much of it is white and in no region.
_CLIPPED_SHARE = 0.15
# Tissue is bright when its mean passes both the rise of nuclei and their usual background.
_BRIGHT = 1.05
_LEAST_SEGMENTED_SHARE = 0.02
# Tissue is too faint where a whole patch is crowded with peaks that all stay within this range.
_FAINT_PATCH_UM = 150.0
_FAINT_RANGE_GREY = 45
# Or within a wider one, if the patch is dim too. An offset narrows the range of sound tissue.
_DIM_RANGE_GREY, _DIM_GREY = 85, 50
# Where regions cover this much, faint nuclei were found after all.
_FOUND_SHARE = 0.12
# Peaks count however dim they are, if they clear the noise and these shares of the patch's own
# range and level. Lesser ones are the grain of smooth tissue.
_LEAST_RISE_OF_RANGE, _LEAST_RISE_OF_LEVEL = 0.25, 0.15
_CROWDED_PER_MM2 = 1200


def mark_illegible(
    cells: NDArray[np.uint8],
    cell_px: int,
    section: NDArray[np.float32],
    pixel_size_um: float,
    grey: NDArray[np.uint8],
    labels: NDArray[np.int32],
    scale: float,
    model: Model,
) -> None:
    """Change sound ``cells`` in place. ``grey`` and ``labels`` may have been resampled."""
    cell_height, cell_width = np.multiply(cell_px, np.divide(grey.shape, section.shape))
    sums, ranges = _cell_sums(grey, labels, cell_height, cell_width, len(cells), cells.shape[1])
    pixels, brightness, segmented, _ = cv2.blur(sums, (3, 3)).transpose(2, 0, 1)
    bright = brightness > pixels * (_BRIGHT * 255 / model.scaling.headroom)
    sound = cells == Status.ASSESSED
    limits = np.where(brightness < pixels * _DIM_GREY, _DIM_RANGE_GREY, _FAINT_RANGE_GREY)
    faint = _faint(cells, cell_px, section, pixel_size_um, ranges, limits, scale)
    cells[sound & faint & (segmented < pixels * _FOUND_SHARE)] = Status.WEAK_STAIN
    cells[sound & bright & (segmented < pixels * _LEAST_SEGMENTED_SHARE)] = Status.UNSEGMENTABLE
    cells[sound & (sums[..., 3] > sums[..., 0] * _CLIPPED_SHARE)] = Status.CLIPPED


def _faint(
    cells: NDArray[np.uint8],
    cell_px: int,
    section: NDArray[np.float32],
    pixel_size_um: float,
    ranges: NDArray[np.uint8],
    limits: NDArray[np.integer],
    scale: float,
) -> NDArray[np.bool_]:
    """Crowded nuclei that the face's scale leaves too low to segment, as under patchy stain."""
    cell_um = cell_px * pixel_size_um
    patch = np.ones((2 * int(_FAINT_PATCH_UM / cell_um / 2) + 1,) * 2, np.uint8)
    widest = cv2.dilate(ranges, patch)
    quiet = (widest < limits) & (cells == Status.ASSESSED)
    if not quiet.any():
        return quiet
    counts = np.zeros(cells.shape, np.float32)
    around: NDArray = cv2.dilate(quiet.astype(np.uint8), patch)
    # Patch by patch, because a dim one has less noise than the bright tissue round it.
    for left, top, width, height, _ in cv2.connectedComponentsWithStats(around)[2][1:]:
        box = np.s_[top : top + height, left : left + width]
        pixels = section[tuple(slice(side.start * cell_px, side.stop * cell_px) for side in box)]
        table = peaks.find_peaks(pixels, cells[box] | (1 - around[box]), cell_px, pixel_size_um)
        rows, columns = (table[:, [peaks.ROW, peaks.COLUMN]] // cell_px).astype(np.intp).T
        span = np.minimum(widest[box][rows, columns], _DIM_RANGE_GREY) * (scale / 255)
        least = np.maximum(_LEAST_RISE_OF_RANGE * span, _LEAST_RISE_OF_LEVEL * table[:, peaks.BASE])
        found = np.zeros((height, width), np.float32)
        np.add.at(found, (rows, columns), table[:, peaks.RISE] > least)
        counts[box] = np.maximum(counts[box], found)
    # Not mirrored at the border, where half a nest of normal cells would then fill a patch.
    per_cell = cv2.blur(counts, patch.shape, borderType=cv2.BORDER_CONSTANT)
    crowded = per_cell >= _CROWDED_PER_MM2 * (cell_um / 1000) ** 2
    # Only the middle of a patch shows both signs, so it reads too small.
    return cv2.dilate((quiet & crowded).astype(np.uint8), patch, iterations=2) > 0


@kernel()
def _cell_sums(
    grey: NDArray[np.uint8],
    labels: NDArray[np.int32],
    cell_height: float,
    cell_width: float,
    rows: int,
    columns: int,
) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    """By cell: pixels, their summed grey, those in regions and white ones in none; its range."""
    height, width = grey.shape
    sums = np.zeros((rows, columns, 4), np.float32)
    ranges = np.zeros((rows, columns), np.uint8)
    total, inside, white = np.zeros((3, width), np.int32)
    low, high = np.empty((2, width), np.uint8)
    for row in range(rows):
        top, bottom = int(row * cell_height), min(int((row + 1) * cell_height), height)
        total[:], inside[:], white[:], low[:], high[:] = 0, 0, 0, 255, 0
        # Every other line tells as much, at half the cost.
        for r in range(top, bottom, 2):
            for c in range(width):
                total[c] += grey[r, c]
                inside[c] += labels[r, c] != 0
                white[c] += (grey[r, c] == 255) & (labels[r, c] == 0)
            for c in range(width):
                low[c], high[c] = min(low[c], grey[r, c]), max(high[c], grey[r, c])
        for column in range(columns):
            lowest, highest = 255, 0
            for c in range(int(column * cell_width), min(int((column + 1) * cell_width), width)):
                sums[row, column, 0] += (bottom - top + 1) // 2
                sums[row, column, 1] += total[c]
                sums[row, column, 2] += inside[c]
                sums[row, column, 3] += white[c]
                lowest, highest = min(lowest, low[c]), max(highest, high[c])
            ranges[row, column] = max(highest - lowest, 0)
    return sums, ranges
