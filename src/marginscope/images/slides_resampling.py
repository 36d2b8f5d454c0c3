"""Resampling whose weights come from whole-slide coordinates, so windows join exactly."""

import numpy as np

from marginscope.kernels import kernel


def taps(start: int, count: int, factor: float) -> tuple[np.ndarray, np.ndarray]:
    """Each new pixel's first source pixel, and the weights from there on.

    A box as wide as the larger of the two pixels: an area average when reducing, and linear
    interpolation when enlarging.
    """
    width = max(factor, 1.0)
    low = (np.arange(start, start + count) + 0.5) * factor - width / 2
    first = np.floor(low).astype(np.int64)
    edges = first[:, None] + np.arange(int(np.ceil(width)) + 2)
    covered = np.clip((edges - low[:, None]) / width, 0, 1)
    return first, np.diff(covered).astype(np.float32)


@kernel()
def resample(
    source: np.ndarray,
    first_rows: np.ndarray,
    row_weights: np.ndarray,
    first_columns: np.ndarray,
    column_weights: np.ndarray,
) -> np.ndarray:
    """Apply ``taps`` to contiguous 8-bit RGB."""
    rows = source.reshape(source.shape[0], -1)
    result = np.empty((len(first_rows), len(first_columns), 3), np.uint8)
    line = np.empty(rows.shape[1], np.float32)
    for y in range(len(first_rows)):
        line[:] = 0
        for tap in range(row_weights.shape[1]):
            weight, row = row_weights[y, tap], rows[first_rows[y] + tap]
            for x in range(len(line)):
                line[x] += weight * np.float32(row[x])
        for x in range(len(first_columns)):
            red = green = blue = np.float32(0.5)
            for tap in range(column_weights.shape[1]):
                weight, at = column_weights[x, tap], np.uint64(3 * (first_columns[x] + tap))
                red += weight * line[at]
                green += weight * line[at + np.uint64(1)]
                blue += weight * line[at + np.uint64(2)]
            result[y, x, 0] = np.uint8(red)
            result[y, x, 1] = np.uint8(green)
            result[y, x, 2] = np.uint8(blue)
    return result
