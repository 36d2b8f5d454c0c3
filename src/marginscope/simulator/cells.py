"""Kernels that grow fibres, fat cells and nuclei on a lattice.

Everything random is a hash of the seed and a place, so windows agree wherever they overlap.
"""

import math

import numpy as np

from marginscope.kernels import kernel
from marginscope.simulator.anatomy import (
    CROSS_CUT,
    EDGE,
    FAT,
    FIBRE,
    GRADE,
    LATTICE_UM,
    PACKING,
    PATCH,
    PATCH_TISSUE,
    STAIN,
    STROMA,
    Tissue,
)

# The columns of a table of nuclei. Radii are in µm.
X, Y, LONG, SHORT, ANGLE, BRIGHTNESS, TISSUE = range(7)

_MUSCLE, _FAT, _TUMOUR, _NERVE, _MARROW = (
    int(t) for t in (Tissue.MUSCLE, Tissue.FAT, Tissue.TUMOUR, Tissue.NERVE, Tissue.MARROW)
)
_SITE_UM = 12.0  # Each square of this side holds at most one nucleus.
_SITE_MM2 = (_SITE_UM / 1000) ** 2
_CELL_UM = 68.0  # The spacing of fat cells, and of muscle fibres cut across.
_NEST_UM = 280.0  # Each square of this side holds at most one small vessel with its cuff of cells.


@kernel(inline="always")
def _mix(state: int) -> int:
    z = np.uint64(state) + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))  # type: ignore[return-value]


@kernel()
def _key(seed: int, i: int, j: int) -> int:
    return _mix(_mix(seed + i) + j)


@kernel()
def _uniform(key: int, draw: int) -> float:
    return (_mix(key + draw) & 0xFFFFFF) / 0x1000000


@kernel()
def _bell(key: int, draw: int) -> float:
    """Close to normal, but never beyond three standard deviations."""
    bits = _mix(key + draw)
    return ((bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF)) / 0x8000 - 3


@kernel()
def _ramp(value: float, width: float) -> float:
    t = min(max(value * (1 / width) + 0.5, 0.0), 1.0)
    return t * t * (3 - 2 * t)


@kernel()
def _at(planes: np.ndarray, plane: int, u: float, v: float) -> float:
    i, j = int(u), int(v)
    top = planes[plane, j, i] + (u - i) * (planes[plane, j, i + 1] - planes[plane, j, i])
    low = planes[plane, j + 1, i] + (u - i) * (
        planes[plane, j + 1, i + 1] - planes[plane, j + 1, i]
    )
    return top + (v - j) * (low - top)


@kernel()
def _fill_neighbours(seed: int, i: int, j: int, centres: np.ndarray) -> None:
    for n in range(9):
        key = _key(seed + 0x1000000, i + n % 3 - 1, j + n // 3 - 1)
        centres[n, 0] = (i + n % 3 - 0.88 + 0.76 * _uniform(key, 0)) * _CELL_UM
        centres[n, 1] = (j + n // 3 - 0.88 + 0.76 * _uniform(key, 1)) * _CELL_UM
        centres[n, 2] = _uniform(key, 2)


@kernel()
def _sway(turns: float) -> float:
    """A cheap wave of 3 µm, which bends straight walls."""
    t = 2 * (turns - math.floor(turns)) - 1
    return 12 * t * (1 - abs(t))


@kernel()
def _wall(centres: np.ndarray, x: float, y: float) -> tuple[float, float, float, float, float]:
    """Distance to the nearest wall, its normal, and the shades of the cells on its two sides."""
    x, y = x + _sway(y * 0.012) + _sway(x * 0.0076), y + _sway(x * 0.0103) + _sway(y * 0.0088)
    first = second = 1e18
    a = b = 0
    for n in range(9):
        square = (centres[n, 0] - x) ** 2 + (centres[n, 1] - y) ** 2
        if square < first:
            first, second, a, b = square, first, n, a
        elif square < second:
            second, b = square, n
    dx, dy = centres[b, 0] - centres[a, 0], centres[b, 1] - centres[a, 1]
    scale = 1 / math.sqrt(dx * dx + dy * dy)
    return (second - first) * scale / 2, dx * scale, dy * scale, centres[a, 2], centres[b, 2]


@kernel()
def _fibre(seed: int, across: float) -> tuple[float, float]:
    """The signed way to the nearest gap between fibres, in fibres, and this fibre's shade."""
    nearest = math.floor(across + 0.5)
    way = nearest + 0.44 * (_uniform(seed + nearest * 8, 1) - 0.5) - across
    return way, _uniform(seed + (nearest - (way > 0)) * 8, 2)


@kernel()
def _packing(field: float) -> float:
    """From 0 in loose, oedematous tumour to 1 in solid sheets."""
    return _ramp(field + 0.6, 1.5)


@kernel()
def paint_cytoplasm(
    planes: np.ndarray,
    origin_xy_um: tuple[float, float],
    first_ij: tuple[int, int],
    pitch_um: float,
    seed: int,
    levels: np.ndarray,
    grain: np.ndarray,
    canvas: np.ndarray,
) -> None:
    """Fill an upright canvas with everything but nuclei. ``levels`` is indexed by tissue."""
    centres = np.empty((9, 3))
    held = (1 << 40, 0)
    line = np.empty((planes.shape[0], planes.shape[2]), np.float32)
    for row in range(canvas.shape[0]):
        y = (first_ij[1] + row) * pitch_um
        v = (y - origin_xy_um[1]) / LATTICE_UM
        j = int(v)
        for plane in range(line.shape[0]):
            for i in range(line.shape[1]):
                line[plane, i] = planes[plane, j, i] * (1 - v + j) + planes[plane, j + 1, i] * (
                    v - j
                )
        # Two readings of the grain, with periods that share no factor, hide its repeats.
        grain_a, grain_b = grain[(first_ij[1] + row) % 256], grain[(first_ij[1] + row) % 251]
        for column in range(canvas.shape[1]):
            x = (first_ij[0] + column) * pitch_um
            u = (x - origin_xy_um[0]) * (1 / LATTICE_UM)
            i = int(u)
            u -= i
            inside = _ramp(_along(line, EDGE, i, u), 14.0)
            if inside == 0:
                canvas[row, column] = 0
                continue
            texture = grain_a[(first_ij[0] + column) % 256]
            texture += grain_b[255 - (first_ij[0] + column) % 256]
            patch = _ramp(_along(line, PATCH, i, u), 24.0)
            value = 0.0
            if patch < 1:
                fat = _ramp(_along(line, FAT, i, u), 16.0)
                cut = _along(line, CROSS_CUT, i, u)
                wall = shade = beside = 0.0
                if fat > 0 or cut > 0:
                    cell = (math.floor(x * (1 / _CELL_UM)), math.floor(y * (1 / _CELL_UM)))
                    if cell != held:
                        held = cell
                        _fill_neighbours(seed, cell[0], cell[1], centres)
                    wall, _, _, shade, beside = _wall(centres, x, y)
                    streak = (1 - _ramp(wall - 3, 6.0)) * (0.2 + 0.8 * (shade + beside) ** 2 / 2)
                    value = fat * levels[_FAT] * (0.22 + streak * (1 + 0.12 * texture))
                if fat < 1:
                    if cut <= 0:
                        way, shade = _fibre(seed, _along(line, FIBRE, i, u))
                        wall = abs(way) * 60
                    body = _ramp(min(wall, abs(cut)) - 3.5, 11.0)
                    fibre = 0.5 + body * (0.3 + 0.4 * shade + 0.015 * texture)
                    value += (1 - fat) * levels[_MUSCLE] * fibre
            if patch > 0:
                tissue = int(planes[PATCH_TISSUE, int(v + 0.5), i + (u > 0.5)])
                body = 1 + 0.06 * texture
                if tissue == _TUMOUR:
                    body *= 0.4 + 0.9 * _packing(_along(line, PACKING, i, u))
                elif tissue == _NERVE:
                    body += 0.22 * math.sin(22 * _along(line, FIBRE, i, u) + 0.5 * texture)
                value += patch * (levels[tissue] * body - value)
            canvas[row, column] = value * inside * _along(line, STAIN, i, u)


@kernel()
def _along(line: np.ndarray, plane: int, i: int, u: float) -> float:
    return line[plane, i] + u * (line[plane, i + 1] - line[plane, i])


@kernel()
def _in_nest(seed: int, x: float, y: float) -> bool:
    i, j = math.floor(x / _NEST_UM), math.floor(y / _NEST_UM)
    key = _key(seed + 0x2000000, i, j)
    if _uniform(key, 0) > 0.6:
        return False
    dx = x - (i + 0.22 + 0.56 * _uniform(key, 1)) * _NEST_UM
    dy = y - (j + 0.22 + 0.56 * _uniform(key, 2)) * _NEST_UM
    size = _uniform(key, 3)
    return dx * dx + dy * dy < (26 + 14 * size + 21 * size**8) ** 2


@kernel()
def _kind_of_nucleus(
    planes: np.ndarray, u: float, v: float, tissue: int, nested: bool
) -> tuple[float, float, float, float]:
    """Nuclei a mm², their median diameter in µm, its relative spread, and their elongation."""
    if tissue == _TUMOUR:
        packing = _packing(_at(planes, PACKING, u, v))
        anaplasia = _ramp(_at(planes, GRADE, u, v) - 1.3, 2.0)
        density = (420 + 4100 * packing) * (1 - 0.4 * anaplasia)
        return density, 9.2 - 2.5 * packing + 3.4 * anaplasia, 0.2, 1.35
    if tissue == _NERVE:
        return 2900.0, 6.4, 0.1, 2.6
    if tissue == _MARROW:
        return 5000.0, 6.2, 0.16, 1.05
    if tissue > _MARROW:
        return 1200 + 2800 * _ramp(_at(planes, PATCH, u, v) - 50, 140.0), 5.6, 0.07, 1.05
    if nested:
        return 5900.0, 5.3, 0.12, 1.3
    stroma = math.exp(0.25 * _at(planes, STROMA, u, v))
    return (380 * stroma, 6.2, 0.13, 1.5) if tissue == _FAT else (700 * stroma, 6.2, 0.13, 2.0)


@kernel()
def grow_nuclei(
    planes: np.ndarray,
    origin_xy_um: tuple[float, float],
    bounds_um: tuple[float, float, float, float],
    seed: int,
) -> np.ndarray:
    """The nuclei that start within the bounds. Settling on a cell's rim moves one up to 55 µm."""
    i0, j0 = math.floor(bounds_um[0] / _SITE_UM), math.floor(bounds_um[1] / _SITE_UM)
    i1, j1 = math.ceil(bounds_um[2] / _SITE_UM), math.ceil(bounds_um[3] / _SITE_UM)
    table = np.empty(((i1 - i0) * (j1 - j0), 7))
    centres = np.empty((9, 3))
    count = 0
    for j in range(j0, j1):
        for i in range(i0, i1):
            key = _key(seed, i, j)
            x = (i + 0.1 + 0.8 * _uniform(key, 0)) * _SITE_UM
            y = (j + 0.1 + 0.8 * _uniform(key, 1)) * _SITE_UM
            u, v = (x - origin_xy_um[0]) / LATTICE_UM, (y - origin_xy_um[1]) / LATTICE_UM
            if _at(planes, EDGE, u, v) < 5:
                continue
            tissue = _FAT if _at(planes, FAT, u, v) > 0 else _MUSCLE
            if _at(planes, PATCH, u, v) > 0:
                tissue = int(planes[PATCH_TISSUE, int(v + 0.5), int(u + 0.5)])
            nested = tissue < _TUMOUR and _in_nest(seed, x, y)
            density, diameter, spread, elongation = _kind_of_nucleus(planes, u, v, tissue, nested)
            if _uniform(key, 2) > density * _SITE_MM2:
                continue
            angle = math.pi * _uniform(key, 3)
            if tissue == _NERVE or (tissue < _TUMOUR and not nested):
                way, normal_x, normal_y = _way_to_rim(planes, u, v, x, y, tissue, seed, centres)
                angle = math.atan2(normal_x, -normal_y) + 0.12 * _bell(key, 3)
                if tissue != _NERVE:
                    way = min(max(way - math.copysign(2.0, way), -55.0), 55.0)
                    x, y = x + way * normal_x, y + way * normal_y
                    u, v = (x - origin_xy_um[0]) / LATTICE_UM, (y - origin_xy_um[1]) / LATTICE_UM
                    if _at(planes, EDGE, u, v) < 5 or _at(planes, PATCH, u, v) > 0:
                        continue
            radius = diameter / 2 * math.exp(spread * _bell(key, 4))
            stretch = math.sqrt(1 + (elongation - 1) * (0.3 + 1.4 * _uniform(key, 5)))
            brightness = (0.45 + 0.45 * _uniform(key, 6)) * _at(planes, STAIN, u, v)
            nucleus = (x, y, radius * stretch, radius / stretch, angle, brightness, float(tissue))
            for column in range(7):
                table[count, column] = nucleus[column]
            count += 1
    return table[:count].copy()


@kernel()
def _way_to_rim(
    planes: np.ndarray,
    u: float,
    v: float,
    x: float,
    y: float,
    tissue: int,
    seed: int,
    centres: np.ndarray,
) -> tuple[float, float, float]:
    """The distance in µm to the rim of the fibre or fat cell at a point, along a unit normal."""
    if tissue == _FAT or (tissue == _MUSCLE and _at(planes, CROSS_CUT, u, v) > 0):
        _fill_neighbours(seed, math.floor(x / _CELL_UM), math.floor(y / _CELL_UM), centres)
        return _wall(centres, x, y)[:3]
    across = _at(planes, FIBRE, u, v)
    dx = (_at(planes, FIBRE, u + 1, v) - across) / LATTICE_UM
    dy = (_at(planes, FIBRE, u, v + 1) - across) / LATTICE_UM
    slope = math.hypot(dx, dy) + 1e-9
    return _fibre(seed, across)[0] / slope, dx / slope, dy / slope


@kernel(fastmath=True)
def paint_nuclei(table: np.ndarray, to_px: np.ndarray, gain: float, image: np.ndarray) -> None:
    """Add ellipses with an edge one pixel wide, so that they can lie between pixels."""
    px_per_um = math.hypot(to_px[0, 0], to_px[0, 1])
    for n in range(table.shape[0]):
        column = to_px[0, 0] * table[n, X] + to_px[0, 1] * table[n, Y] + to_px[0, 2]
        row = to_px[1, 0] * table[n, X] + to_px[1, 1] * table[n, Y] + to_px[1, 2]
        cos, sin = math.cos(table[n, ANGLE]), math.sin(table[n, ANGLE])
        along_c = (to_px[0, 0] * cos + to_px[0, 1] * sin) / px_per_um
        along_r = (to_px[1, 0] * cos + to_px[1, 1] * sin) / px_per_um
        long, short = table[n, LONG] * px_per_um, table[n, SHORT] * px_per_um
        grown = 1 + 0.75 / short
        reach_c = grown * math.hypot(long * along_c, short * along_r)
        reach_r = grown * math.hypot(long * along_r, short * along_c)
        level = gain * table[n, BRIGHTNESS]
        for r in range(max(math.ceil(row - reach_r), 0), min(int(row + reach_r + 1), len(image))):
            last = min(int(column + reach_c + 1), image.shape[1])
            for c in range(max(math.ceil(column - reach_c), 0), last):
                a = ((c - column) * along_c + (r - row) * along_r) / long
                b = ((r - row) * along_c - (c - column) * along_r) / short
                cover = min(max(0.5 + (1 - math.sqrt(a * a + b * b)) * short / 1.5, 0.0), 1.0)
                # Overlapping nuclei shade each other, so their light does not simply add.
                image[r, c] += cover * level * max(1 - 0.6 * image[r, c], 0.0)
