"""Registration of overlapping tiles as they arrive."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from marginscope.errors import InputError
from marginscope.images.cache import ImageCache
from marginscope.mosaic.flatfield import FlatField
from marginscope.mosaic.layout import Layout
from marginscope.mosaic.overlap import Image, Point, as_image, halve
from marginscope.mosaic.placement import Pair, Placement, place_tiles
from marginscope.mosaic.refinement import Shift, best_shift
from marginscope.mosaic.spectra import share_only_pixel_noise
from marginscope.mosaic.vignetting import OverlapSample, estimate_flat_field, sample_overlap

_LARGEST_WORKING_PX = 1100 * 1100
_LEAST_SHARED_SIDE = 0.25  # Tiles that meet only at a corner add little to those on their sides.
_MOST_NEIGHBOURS = 8
_ENCLOSED_SIDES = 3.7
_ONE_SPOT_PX = 10  # This close to the stage's word, a chance match is unlikely and does no harm.
_OPEN_BYTES = 100_000_000  # A row of 70 tiles of 1376 x 1040, or of 24 of 2048 x 2048.
_ENCLOSED_BYTES = 20_000_000


def measure_shift(
    a: NDArray[np.generic], b: NDArray[np.generic], expected_rc_px: Point, max_shift_px: float
) -> Point | None:
    """Where b's top-left pixel lies in a: `b[r, c]` shows what `a[r + row, c + column]` does.

    None unless exactly one shift fits, within `max_shift_px` of the expected along each axis.
    """
    _check_geometry(expected_rc_px, max_shift_px)
    shift = _measure(_working_copy(a, 1), _working_copy(b, 1), expected_rc_px, max_shift_px, 1)
    return None if shift is None else shift.rc_px


def _check_geometry(point: Point, max_shift_px: float) -> None:
    if not (math.isfinite(point[0] + point[1]) and max_shift_px >= 0):
        raise InputError(
            f"Cannot register a tile at {tuple(point)} within {max_shift_px} pixels. "
            "Check the tiles' positions, the pixel size and the stage's accuracy."
        )


def _working_copy(image: NDArray[np.generic], step: int) -> Image:
    """A finite copy, reduced `step` times (a power of two), that the caller cannot alter."""
    copy = as_image(image).copy() if step == 1 else as_image(image)
    for _ in range(step.bit_length() - 1):
        copy = halve(copy)
    if not np.isfinite(copy).all():
        known = np.isfinite(copy)
        copy[~known] = copy[known].mean() if known.any() else 0
    return copy


def _measure(a: Image, b: Image, expected: Point, max_shift_px: float, step: int) -> Shift | None:
    """Compare working copies; all lengths, given and returned, are in full-size pixels."""
    fine = best_shift(a, b, (expected[0] / step, expected[1] / step), max_shift_px / step)
    if fine is None:
        return None
    row, column = fine.rc_px[0] * step, fine.rc_px[1] * step
    bound_px = min(max_shift_px, _ONE_SPOT_PX) if fine.one_spot else max_shift_px
    if max(abs(row - expected[0]), abs(column - expected[1])) > bound_px + 0.5:
        return None
    if a.shape == b.shape and math.hypot(*fine.rc_px) < 1 and share_only_pixel_noise(a, b):
        return None
    return Shift((row, column), fine.error_px * step, fine.one_spot)


@dataclass(eq=False)
class _Tile:
    key: int
    nominal_rc_px: Point
    provisional_rc_px: Point
    step: int
    neighbours: dict[int, tuple[float, float]]
    """The share of the tile's height and width that each neighbour covers."""


@dataclass(frozen=True)
class _Link:
    shift: Shift
    sample: OverlapSample


class Registrar:
    """Measures each tile against its neighbours on arrival, and places all of them at the end.

    Thread-safe. `max_shift_px` bounds the stage's error between neighbours, along each axis.
    `load` gives back a tile, as it was added, that is no longer held in memory.
    """

    def __init__(self, max_shift_px: float, load: Callable[[int], Image]) -> None:
        self._max_shift_px = max_shift_px
        self._load = load
        self._lock = threading.Lock()
        self._layout = Layout()
        self._tiles: dict[int, _Tile] = {}
        self._links: dict[Pair, _Link | None] = {}
        # A tile with neighbours all round is needed again only if one of them is retaken.
        self._open = ImageCache(_OPEN_BYTES)
        self._enclosed = ImageCache(_ENCLOSED_BYTES)

    def add(self, key: int, image: NDArray[np.generic], nominal_rc_px: Point) -> Point:
        """Add a tile, or replace the one with this key, and return its provisional origin."""
        _check_geometry(nominal_rc_px, self._max_shift_px)
        nominal = float(nominal_rc_px[0]), float(nominal_rc_px[1])
        step = 1
        while image.size > _LARGEST_WORKING_PX * step**2:
            step *= 2
        tile = _Tile(key, nominal, nominal, step, {})
        copy = _working_copy(image, step)
        with self._lock:
            self._open.put(tile, copy)
            self._enter(tile, image.shape)
            others = self._partners(tile)
        estimates = []
        for other in others:
            if (link := self._link(tile, other)) is not None:
                sign = 1 if other.key < key else -1
                estimates.append(np.add(other.provisional_rc_px, sign * np.array(link.shift.rc_px)))
        if estimates:
            row, column = np.mean(estimates, axis=0).tolist()
            tile.provisional_rc_px = row, column
        with self._lock:
            for other in (tile, *others):
                enclosed = sum(max(share) for share in other.neighbours.values()) > _ENCLOSED_SIDES
                if enclosed and (held := self._open.pop(other)) is not None:
                    self._enclosed.put(other, held)
        return tile.provisional_rc_px

    def solve(self) -> Placement:
        """The best origins for the tiles so far, whatever the order in which they came."""
        return self._solve()[0]

    def release_pixels(self) -> None:
        """Any tile that is needed after this is loaded again."""
        self._open.clear()
        self._enclosed.clear()

    def flat_field(self) -> FlatField | None:
        """The illumination that the overlaps reveal, or None if they do not pin it down."""
        placement, links = self._solve()
        return estimate_flat_field([links[pair].sample for pair in placement.links])

    def _solve(self) -> tuple[Placement, dict[Pair, _Link]]:
        with self._lock:
            nominal = {key: tile.nominal_rc_px for key, tile in self._tiles.items()}
            wanted = {
                _pair(tile.key, other.key): (tile, other)
                for tile in self._tiles.values()
                for other in self._partners(tile)
            }
        links = {pair: link for pair, tiles in wanted.items() if (link := self._link(*tiles))}
        return place_tiles(nominal, {pair: link.shift for pair, link in links.items()}), links

    def _enter(self, tile: _Tile, shape: tuple[int, ...]) -> None:
        if (old := self._tiles.get(tile.key)) is not None:
            self._open.pop(old)
            for key in old.neighbours:
                del self._tiles[key].neighbours[old.key]
                self._links.pop(_pair(key, old.key), None)
        self._tiles[tile.key] = tile
        box = (*tile.nominal_rc_px, shape[0], shape[1])
        self._layout.put(tile.key, box)
        for key, (height, width) in self._layout.meeting(box).items():
            other = self._layout.boxes[key]
            share = height / min(box[2], other[2]), width / min(box[3], other[3])
            if key != tile.key and max(share) >= _LEAST_SHARED_SIDE:
                tile.neighbours[key] = self._tiles[key].neighbours[tile.key] = share

    def _partners(self, tile: _Tile) -> list[_Tile]:
        """The neighbours that overlap most, so that deep overlaps cost no more than thin ones."""
        shares = tile.neighbours
        keys = sorted(shares, key=lambda key: (-math.prod(shares[key]), abs(key - tile.key), key))
        return [self._tiles[key] for key in keys[:_MOST_NEIGHBOURS]]

    def _link(self, one: _Tile, other: _Tile) -> _Link | None:
        """Always from the lower key to the higher, so that the order of arrival cannot matter."""
        first, second = (one, other) if one.key < other.key else (other, one)
        pair = first.key, second.key
        with self._lock:
            if pair in self._links:
                return self._links[pair]
        step = max(first.step, second.step)
        a, b = self._pixels(first, step), self._pixels(second, step)
        row, column = np.subtract(second.nominal_rc_px, first.nominal_rc_px).tolist()
        link = None
        if (shift := _measure(a, b, (row, column), self._max_shift_px, step)) is not None:
            link = _Link(
                shift, sample_overlap(a, b, (shift.rc_px[0] / step, shift.rc_px[1] / step))
            )
        with self._lock:
            if self._tiles[first.key] is first and self._tiles[second.key] is second:
                self._links[pair] = link
        return link

    def _pixels(self, tile: _Tile, step: int) -> Image:
        with self._lock:
            copy = self._open.get(tile)
            if copy is None:
                copy = self._enclosed.get(tile)
        if copy is None:
            copy = _working_copy(self._load(tile.key), tile.step)
            self._enclosed.put(tile, copy)
        return copy if step == tile.step else _working_copy(copy, step // tile.step)


def _pair(one: int, other: int) -> Pair:
    return (one, other) if one < other else (other, one)
