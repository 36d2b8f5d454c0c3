"""Measure a tile in square cells, on a sample of its rows."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.errors import InputError
from marginscope.kernels import kernel
from marginscope.sectioning.frames import read_only
from marginscope.sectioning.mixing import Mixing

Map = NDArray[np.float64]
_CELL_UM = 24.0
_STEP_UM = 3.0
_ROWS_A_CELL = 4
LAGS = (1, 2, 4)
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


@dataclass(frozen=True)
class Grid:
    shape: tuple[int, int]
    pixel_size_um: float

    def __post_init__(self) -> None:
        if not 0 < self.pixel_size_um < np.inf:
            raise InputError(f"A pixel size must be above 0 µm, not {self.pixel_size_um}.")

    @cached_property
    def step_px(self) -> int:
        """The side of the bins in which detail is measured: about half a small nucleus."""
        return max(min(round(_STEP_UM / self.pixel_size_um), min(self.shape) // 8), 1)

    @cached_property
    def cell_px(self) -> int:
        return self.step_px * max(round(_CELL_UM / (self.step_px * self.pixel_size_um)), 4)

    @property
    def cells(self) -> tuple[int, int]:
        return -(-self.shape[0] // self.cell_px), -(-self.shape[1] // self.cell_px)

    def span(self, length_um: float) -> int:
        """The odd number of cells nearest to a length."""
        return min(2 * int(length_um / (2 * self.cell_px * self.pixel_size_um)) + 1, 31)

    @cached_property
    def rows(self) -> NDArray[np.int64]:
        """For each row of cells, the rows of pixels that stand for it."""
        tops = np.arange(0, self.shape[0], self.cell_px)[:, None]
        heights = np.minimum(self.shape[0] - tops, self.cell_px)
        return tops + (2 * np.arange(_ROWS_A_CELL) + 1) * heights // (2 * _ROWS_A_CELL)

    @property
    def row_spacing_px(self) -> float:
        return self.cell_px / _ROWS_A_CELL

    @property
    def samples(self) -> int:
        """How many different pixels of a whole cell are read."""
        return min(_ROWS_A_CELL, self.cell_px, self.shape[0]) * min(self.cell_px, self.shape[1])


@dataclass(frozen=True, eq=False)
class Detail:
    """``bands`` is the power of the binned image's Laplacian at each of ``LAGS``, noise included.

    ``band_noise`` is what noise adds to each band, and ``variance`` the noise of one pixel.
    ``binned`` is the binned image, mirrored beyond the cells by the longest lag.
    """

    level: Map
    valley: Map
    peak: Map
    variance: Map
    bands: Map
    band_noise: Map
    binned: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Modulation:
    """``steady`` is the mean product of neighbouring phasors, to which noise adds nothing.

    ``stray`` is the power of the phasor's departure from the stripes, and ``lopsided`` the mean
    product of that departure with the one from the opposite stripes: zero for sound frames.
    ``off_phase`` is the part of ``stray`` that changes the phase and not the amplitude. ``mean`` is
    the phasor's own mean, which the stripes cancel.
    """

    steady: NDArray[np.complex128]
    stray: Map
    lopsided: NDArray[np.complex128]
    off_phase: Map
    mean: NDArray[np.complex128]

    @cached_property
    def power(self) -> Map:
        return np.abs(self.steady)


def cell_levels(image: NDArray, grid: Grid) -> Map:
    return _levels(read_only(image), grid.rows, grid.cell_px)


def measure_detail(image: NDArray[np.float32], grid: Grid) -> Detail:
    step = grid.step_px
    height, width = grid.shape[0] // step, grid.shape[1] // step
    binned: NDArray = image[: height * step, : width * step]
    if step > 1:
        binned = cv2.resize(binned, (width, height), interpolation=cv2.INTER_AREA)
    # Mirrored out to whole cells, and beyond by the longest lag.
    side, reach = grid.cell_px // step, LAGS[-1]
    below, right = grid.cells[0] * side - height, grid.cells[1] * side - width
    padded: NDArray = cv2.copyMakeBorder(
        binned, reach, reach + below, reach, reach + right, cv2.BORDER_REFLECT_101
    )
    sums = _bands(padded, side, *grid.cells)
    variance = _roughness(read_only(image), grid.rows, grid.cell_px)
    # A five-point Laplacian multiplies white noise's variance by 20.
    return Detail(sums[0], sums[1], sums[2], variance, sums[3:], variance * (20 / step**2), padded)


def measure_directions(detail: Detail, grid: Grid) -> Map:
    """The second difference's power at lags 1 and 2, along both axes and then both diagonals."""
    return _directions(detail.binned, grid.cell_px // grid.step_px, *grid.cells)


def measure_modulation(frames: NDArray, mixing: Mixing, advance: float, grid: Grid) -> Modulation:
    """``advance`` is the stripes' phase advance, in radians, from one column to the next."""
    sums = _products(frames, mixing.table(), 2 * advance, grid.rows, grid.cell_px)
    return Modulation(
        sums[0] + 1j * sums[1], sums[2], sums[3] + 1j * sums[4], sums[5], sums[6] + 1j * sums[7]
    )


def saturated_share(frames: NDArray, level: float, grid: Grid) -> Map:
    """The share of each cell's pixels at which any frame reaches ``level``."""
    return _reaching(frames, np.float32(level), grid.rows, grid.cell_px)


@kernel(fastmath=True)
def _gather_cells(columns: NDArray, cell_px: int, rows: int, out: NDArray) -> None:
    """Turn sums down ``rows`` rows into each cell's mean, and clear them."""
    for cell in range(len(out)):
        part = columns[cell * cell_px : (cell + 1) * cell_px]
        total = np.float32(0)
        for x in range(len(part)):
            total += part[x]
            part[x] = 0
        out[cell] = total / (rows * len(part))


@kernel(fastmath=True)
def _levels(image: NDArray, rows: NDArray, cell_px: int) -> NDArray:
    width = image.shape[1]
    out = np.empty((len(rows), -(-width // cell_px)))
    columns = np.zeros(width, np.float32)
    for band in range(len(rows)):
        for row in rows[band]:
            for x in range(width):
                columns[x] += image[row, x]
        _gather_cells(columns, cell_px, rows.shape[1], out[band])
    return out


@kernel(fastmath=True)
def _reaching(frames: NDArray, level: np.float32, rows: NDArray, cell_px: int) -> NDArray:
    width = frames.shape[2]
    out = np.empty((len(rows), -(-width // cell_px)))
    columns, highest = np.zeros(width, np.float32), np.empty(width, np.float32)
    for band in range(len(rows)):
        for row in rows[band]:
            for index in range(len(frames)):
                for x in range(width):
                    value = np.float32(frames[index, row, x])
                    highest[x] = max(highest[x], value) if index else value
            for x in range(width):
                columns[x] += np.float32(highest[x] >= level)
        _gather_cells(columns, cell_px, rows.shape[1], out[band])
    return out


@kernel(fastmath=True)
def _roughness(image: NDArray, rows: NDArray, cell_px: int) -> NDArray:
    """Noise variance from the second difference along both axes, which smooth detail escapes."""
    height, width = image.shape
    out = np.zeros((len(rows), -(-width // cell_px)))
    if min(height, width) < 3:
        return out
    columns, bend = np.zeros(width, np.float32), np.empty(width, np.float32)
    for band in range(len(rows)):
        for wanted in rows[band]:
            row = min(max(wanted, 1), height - 2)
            above, here, below = image[row - 1], image[row], image[row + 1]
            for x in range(width):
                bend[x] = above[x] + below[x] - here[x] - here[x]
            for x in range(width - 2):
                twice = bend[x] + bend[x + 2] - bend[x + 1] - bend[x + 1]
                columns[x + 1] += twice * twice
        columns[0], columns[-1] = columns[1], columns[-2]
        _gather_cells(columns, cell_px, 36 * rows.shape[1], out[band])
    return out


@kernel(fastmath=True)
def _bands(padded: NDArray, side: int, cell_rows: int, cell_columns: int) -> NDArray:
    """Each cell's mean, least and greatest value, and Laplacian power at each lag."""
    reach, width = LAGS[-1], side * cell_columns
    out = np.empty((3 + len(LAGS), cell_rows, cell_columns))
    sums = np.zeros((1 + len(LAGS), width), np.float32)
    low, high = np.empty(width, np.float32), np.empty(width, np.float32)
    for band in range(cell_rows):
        for step in range(side):
            row = reach + band * side + step
            here, total = padded[row, reach:], sums[0]
            for x in range(width):
                total[x] += here[x]
                low[x] = min(low[x], here[x]) if step else here[x]
                high[x] = max(high[x], here[x]) if step else here[x]
            for index in range(len(LAGS)):
                lag, power = LAGS[index], sums[1 + index]
                above, below = padded[row - lag, reach:], padded[row + lag, reach:]
                left, right = padded[row, reach - lag :], padded[row, reach + lag :]
                for x in range(width):
                    bend = above[x] + below[x] + left[x] + right[x] - np.float32(4) * here[x]
                    power[x] += bend * bend
        _gather_cells(sums[0], side, side, out[0, band])
        for index in range(len(LAGS)):
            _gather_cells(sums[1 + index], side, side, out[3 + index, band])
        for cell in range(cell_columns):
            least, most = low[cell * side], high[cell * side]
            for x in range(cell * side, (cell + 1) * side):
                least, most = min(least, low[x]), max(most, high[x])
            out[1, band, cell], out[2, band, cell] = least, most
    return out


@kernel(fastmath=True)
def _directions(padded: NDArray, side: int, cell_rows: int, cell_columns: int) -> NDArray:
    reach, width = LAGS[-1], side * cell_columns
    out = np.empty((2, len(_DIRECTIONS), cell_rows, cell_columns))
    power = np.zeros(width, np.float32)
    for band in range(cell_rows):
        top = reach + band * side
        for lag in range(1, 3):
            for index in range(len(_DIRECTIONS)):
                down, right = lag * _DIRECTIONS[index][0], lag * _DIRECTIONS[index][1]
                for row in range(top, top + side, 2):
                    here = padded[row, reach:]
                    before = padded[row - down, reach - right :]
                    after = padded[row + down, reach + right :]
                    for x in range(width):
                        bend = before[x] + after[x] - here[x] - here[x]
                        power[x] += bend * bend
                _gather_cells(power, side, (side + 1) // 2, out[lag - 1, index, band])
    return out


@kernel(fastmath=True)
def _products(
    frames: NDArray, table: NDArray, advance: float, rows: NDArray, cell_px: int
) -> NDArray:
    count, _, width = frames.shape
    out = np.zeros((8, len(rows), -(-width // cell_px)))
    if width < 3:
        return out
    sums = np.zeros((8, width), np.float32)
    re, im = np.empty(width, np.float32), np.empty(width, np.float32)
    stray_re, stray_im = np.empty(width - 2, np.float32), np.empty(width - 2, np.float32)
    cos, sin = np.float32(np.cos(advance)), np.float32(np.sin(advance))
    for band in range(len(rows)):
        for row in rows[band]:
            first = frames[0, row]
            for part, values in enumerate((re, im)):
                weight, offset = table[0, part], table[count, part]
                for x in range(width):
                    values[x] = weight * np.float32(first[x]) + offset
                for index in range(1, count):
                    frame, weight = frames[index, row], table[index, part]
                    for x in range(width):
                        values[x] += weight * (np.float32(frame[x]) - np.float32(first[x]))
                for x in range(width):
                    sums[6 + part, x] += values[x]
            for x in range(width - 2):
                stray_re[x] = re[x + 2] - cos * re[x] + sin * im[x]
                stray_im[x] = im[x + 2] - cos * im[x] - sin * re[x]
            for x in range(width - 2):
                sums[0, x] += re[x + 1] * re[x] + im[x + 1] * im[x]
                sums[1, x] += im[x + 1] * re[x] - re[x + 1] * im[x]
            for x in range(width - 2):
                sums[2, x] += stray_re[x] ** 2 + stray_im[x] ** 2
            for x in range(width - 2):
                mirror_re = stray_re[x] - (sin + sin) * im[x]
                mirror_im = stray_im[x] + (sin + sin) * re[x]
                sums[3, x] += stray_re[x] * mirror_re - stray_im[x] * mirror_im
                sums[4, x] += stray_re[x] * mirror_im + stray_im[x] * mirror_re
            for x in range(width - 2):
                power = re[x] ** 2 + im[x] ** 2 + re[x + 2] ** 2 + im[x + 2] ** 2
                turn = stray_im[x] * re[x + 2] - stray_re[x] * im[x + 2]
                sums[5, x] += (turn + turn) * (turn / (power + np.float32(1e-30)))
        for index in range(len(sums)):
            sums[index, -2] = sums[index, -1] = sums[index, -3]
            _gather_cells(sums[index], cell_px, rows.shape[1], out[index, band])
    return out
