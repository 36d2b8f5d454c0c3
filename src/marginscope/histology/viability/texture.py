"""Joint histograms of local binary patterns (riu2) and local variance (VAR), after Ojala et al.

A neighbour that ties with the centre falls on either side through rounding, so the arithmetic is
kept in double precision and in the usual bilinear order, with weights taken from whole-image
coordinates. The codes are then scikit-image's at every pixel, however the image is cut up.
"""

from collections.abc import Sequence

import numpy as np

from marginscope.errors import InputError
from marginscope.kernels import kernel

WINDOW_PX = 128
CELL_PX = 64
MARGIN_PX = 4
CIRCLES = ((8, 3), (16, 4))
"""Points and radius of each neighbourhood."""
VAR_EDGES = (16.0, 50.0, 125.0, 250.0, 450.0, 800.0, 1400.0)
"""Between VAR's eight bins, unless a model has learnt its own: about even for H&E."""
VAR_BINS = len(VAR_EDGES) + 1
FEATURES = sum(points + 2 for points, _ in CIRCLES) * VAR_BINS

_ROWS = 2 * MARGIN_PX + 1
# Columns at a time: enough to hide the cost of starting a loop, and few enough to stay in cache.
_STRIP_PX = 1088


def texture_features(
    grey_u8: np.ndarray, var_edges: Sequence[Sequence[float]] = (VAR_EDGES, VAR_EDGES)
) -> np.ndarray:
    """A row of 224 features for each 128 px window, every 64 px, row by row.

    The first 10 x 8 values are the joint histogram of LBP code and VAR bin for 8 points at radius
    3; the other 18 x 8 are for 16 points at radius 4. Each histogram sums to 1. As in
    scikit-image, pixels beyond the image count as 0.
    """
    grey = np.asarray(grey_u8)
    if grey.ndim != 2 or grey.dtype != np.uint8 or min(grey.shape) < WINDOW_PX:
        raise InputError(
            f"Texture needs a 2-D uint8 image of at least {WINDOW_PX} px a side, not "
            f"{grey.dtype} of shape {grey.shape}. Convert it to 8-bit grey first."
        )
    rows, columns = (n // CELL_PX * CELL_PX + 2 * MARGIN_PX for n in grey.shape)
    counts = cell_histograms(np.pad(grey, MARGIN_PX)[:rows, :columns], var_edges)
    return (window_sums(counts) / np.float32(WINDOW_PX**2)).reshape(-1, FEATURES)


def window_sums(cells: np.ndarray) -> np.ndarray:
    """Windows overlap by half, so each is two cells by two and no pixel is visited twice."""
    pairs = cells[:-1] + cells[1:]
    return pairs[:, :-1] + pairs[:, 1:]


def codes_and_variances(
    framed: np.ndarray, origin_rc_px: tuple[int, int] = (0, 0)
) -> tuple[np.ndarray, np.ndarray]:
    """LBP codes and VAR, ``(2, rows, columns)`` each, inside a frame of ``MARGIN_PX``."""
    shape = (len(CIRCLES), *(n - 2 * MARGIN_PX for n in framed.shape))
    codes, variances = np.empty(shape, np.uint8), np.empty(shape)
    edges, counts = np.zeros((2, VAR_BINS - 1)), np.zeros((0, 0, 0), np.uint16)
    framed = np.require(framed, None, ["C", "W"])
    _sweep(framed, *origin_rc_px, *_GEOMETRY, edges, counts, codes, variances)
    return codes, variances


def cell_histograms(
    framed: np.ndarray, var_edges: Sequence[Sequence[float]], origin_rc_px: tuple[int, int] = (0, 0)
) -> np.ndarray:
    """Counts for each 64 px cell inside a frame of ``MARGIN_PX``; the last cells may be partial.

    ``origin_rc_px`` is where the first pixel inside the frame lies in the whole image.
    """
    edges = np.array(var_edges, np.float64)
    if edges.shape != (len(CIRCLES), VAR_BINS - 1):
        raise InputError(f"Give {VAR_BINS - 1} VAR edges for each of the two neighbourhoods.")
    grid = (-(-(n - 2 * MARGIN_PX) // CELL_PX) for n in framed.shape)
    counts = np.zeros((*grid, FEATURES), np.uint16)
    codes, variances = np.zeros((0, 0, 0), np.uint8), np.zeros((0, 0, 0))
    framed = np.require(framed, None, ["C", "W"])
    _sweep(framed, *origin_rc_px, *_GEOMETRY, edges, counts, codes, variances)
    return counts


def _geometry() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each neighbour's row offset, and its column offset as an index into the distinct ones."""
    angles = np.concatenate([2 * np.pi * np.arange(points) / points for points, _ in CIRCLES])
    radii = np.concatenate([np.full(points, radius) for points, radius in CIRCLES])
    column_offsets, which = np.unique(np.round(radii * np.cos(angles), 5), return_inverse=True)
    return np.round(-radii * np.sin(angles), 5), which.astype(np.int64), column_offsets


_GEOMETRY = _geometry()


@kernel()
def _sweep(
    framed: np.ndarray,
    first_row: int,
    first_column: int,
    row_offsets: np.ndarray,
    which: np.ndarray,
    column_offsets: np.ndarray,
    edges: np.ndarray,
    counts: np.ndarray,
    all_codes: np.ndarray,
    all_variances: np.ndarray,
) -> None:
    """Fill ``counts`` or, if that is empty, the codes and variances of every pixel.

    Each row is interpolated sideways once for each distinct column offset and kept in a ring, so
    a neighbour costs one vertical blend.
    """
    height, full_width = framed.shape[0] - 2 * MARGIN_PX, framed.shape[1] - 2 * MARGIN_PX
    ring = np.empty((len(column_offsets), _ROWS, _STRIP_PX + 8))
    fractions = np.empty((len(column_offsets), _STRIP_PX))
    line = np.empty(_STRIP_PX + 2 * MARGIN_PX)
    total, squares = np.empty(_STRIP_PX), np.empty(_STRIP_PX)
    bits = np.empty(_STRIP_PX, np.int64)
    unshifted = ring[len(column_offsets) // 2]
    for left in range(0, full_width, _STRIP_PX):
        width = min(_STRIP_PX, full_width - left)
        for k in range(len(column_offsets)):
            for x in range(width):
                at = first_column + left + x + column_offsets[k]
                fractions[k, x] = at - np.floor(at)
        for y in range(-2 * MARGIN_PX, height):
            newest = y + 2 * MARGIN_PX
            pixels = framed[newest, left:]
            for x in range(width + 2 * MARGIN_PX):
                line[x] = pixels[x]
            for k in range(len(column_offsets)):
                before = line[MARGIN_PX + int(np.floor(column_offsets[k])) :]
                after = line[MARGIN_PX + int(np.ceil(column_offsets[k])) :]
                shifted, fraction = ring[k, newest % _ROWS], fractions[k]
                for x in range(width):
                    shifted[x] = (1 - fraction[x]) * before[x] + fraction[x] * after[x]
            if y < 0:
                continue
            centre = unshifted[(y + MARGIN_PX) % _ROWS]
            for circle in range(2):
                points = 8 << circle
                for x in range(width):
                    total[x], squares[x], bits[x] = 0.0, 0.0, 0
                for n in range(8 * circle, 8 * circle + points, 2):
                    a0, b0, d0 = _rows_around(ring[which[n]], first_row, y, row_offsets[n])
                    a1, b1, d1 = _rows_around(ring[which[n + 1]], first_row, y, row_offsets[n + 1])
                    for x in range(width):
                        one = (1 - d0) * a0[x] + d0 * b0[x]
                        two = (1 - d1) * a1[x] + d1 * b1[x]
                        bits[x] = 4 * bits[x] + 2 * (one >= centre[x]) + (two >= centre[x])
                        total[x] = total[x] + one + two
                        squares[x] = squares[x] + one * one + two * two
                for x in range(width):
                    bits[x] = _uniform_code(bits[x], points)
                    total[x] = (squares[x] - total[x] * total[x] * (1 / points)) * (1 / points)
                if counts.size:
                    _count(
                        bits,
                        total,
                        width,
                        edges[circle],
                        10 * circle,
                        counts[y // CELL_PX, left // CELL_PX :],
                    )
                else:
                    for x in range(width):
                        all_codes[circle, y, left + x] = bits[x]
                        all_variances[circle, y, left + x] = total[x]


@kernel(inline="always")
def _rows_around(
    rows: np.ndarray, first_row: int, y: int, offset: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """The rows of the ring above and below a neighbour, and how far down it lies between them."""
    at = first_row + y + offset
    above = rows[(y + MARGIN_PX + int(np.floor(offset))) % _ROWS]
    below = rows[(y + MARGIN_PX + int(np.ceil(offset))) % _ROWS]
    return above, below, at - np.floor(at)


@kernel(inline="always")
def _uniform_code(bits: int, points: int) -> int:
    """How many bits are set if they form one arc, and otherwise ``points + 1``."""
    changes = (bits ^ (bits >> 1)) & ((1 << (points - 1)) - 1)
    changes &= changes - 1
    changes &= changes - 1
    ones = bits - ((bits >> 1) & 0x5555)
    ones = (ones & 0x3333) + ((ones >> 2) & 0x3333)
    ones = (ones + (ones >> 4)) & 0x0F0F
    return points + 1 if changes else (ones + (ones >> 8)) & 0x1F


@kernel(inline="always")
def _count(
    codes: np.ndarray,
    variances: np.ndarray,
    width: int,
    edges: np.ndarray,
    first_code: int,
    cells: np.ndarray,
) -> None:
    e0, e1, e2, e3, e4, e5, e6 = (
        edges[0],
        edges[1],
        edges[2],
        edges[3],
        edges[4],
        edges[5],
        edges[6],
    )
    for x in range(width):
        v = variances[x]
        level = (v >= e0) + (v >= e1) + (v >= e2) + (v >= e3) + (v >= e4) + (v >= e5) + (v >= e6)
        codes[x] = (codes[x] + first_code) * VAR_BINS + level + x // CELL_PX * FEATURES
    flat = cells.reshape(-1)
    for x in range(width):
        flat[np.uint64(codes[x])] += 1
