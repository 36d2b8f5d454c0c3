"""Any window of a mosaic, blended on demand from tiles that are loaded as needed."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.images.cache import ImageCache
from marginscope.mosaic.blending import blend
from marginscope.mosaic.layout import Layout
from marginscope.mosaic.overlap import Image, Point, as_image, nearest_pixel


def reduce_tile(image: NDArray[np.generic], reduction: int) -> Image:
    """Means of blocks of `reduction` pixels a side; a last, partial block repeats the edge."""
    tile = as_image(image)
    rows, columns = (-side % reduction for side in tile.shape)
    if rows or columns:
        tile = np.pad(tile, ((0, rows), (0, columns)), mode="edge")
    size = tile.shape[1] // reduction, tile.shape[0] // reduction
    return np.asarray(cv2.resize(tile, size, interpolation=cv2.INTER_AREA))


class MosaicRenderer:
    """Serves windows of a mosaic from any thread, holding at most `cache_bytes` of tiles.

    Origins and `tile_shape` are in full-size pixels; `shape` and windows are in pixels
    `reduction` times as large. `load` returns a tile at full size or as `reduce_tile` leaves
    it, or None for one that cannot be read, which is left out.
    """

    def __init__(
        self,
        origins_rc_px: Mapping[int, Point],
        tile_shape: tuple[int, int],
        load: Callable[[int], NDArray[np.generic] | None],
        *,
        reduction: int = 1,
        cache_bytes: int = 400_000_000,
    ) -> None:
        self._load = load
        self._reduction = reduction
        self._tile_shape = tuple(math.ceil(side / reduction) for side in tile_shape)
        self._origins = {
            key: (r / reduction, c / reduction) for key, (r, c) in origins_rc_px.items()
        }
        self._cache = ImageCache(cache_bytes)
        self._loading = {key: threading.Lock() for key in origins_rc_px}
        self._layout = Layout()
        for key, origin in self._origins.items():
            self._layout.put(
                key, (*nearest_pixel(origin), self._tile_shape[0], self._tile_shape[1])
            )
        boxes = self._layout.boxes.values()
        self.shape = (
            int(max((box[0] + box[2] for box in boxes), default=0)),
            int(max((box[1] + box[3] for box in boxes), default=0)),
        )
        """From (0, 0) to the farthest edges of the tiles."""

    def read_window(self, row: int, column: int, height: int, width: int) -> Image:
        """The blended mosaic in this window, zero where no tile lies."""
        window = row, column, height, width
        return blend(window, self._tiles_in(window))

    def _tiles_in(self, window: tuple[int, int, int, int]) -> Iterator[tuple[Point, Image]]:
        for key in self._layout.meeting(window):
            if (tile := self._tile(key)) is not None:
                yield self._origins[key], tile

    def _tile(self, key: int) -> Image | None:
        with self._loading[key]:
            tile = self._cache.get(key)
            if tile is None and (loaded := self._load(key)) is not None:
                ready = loaded.shape == self._tile_shape
                # A copy, since a view would keep more memory alive than the cache counts.
                tile = as_image(loaded).copy() if ready else reduce_tile(loaded, self._reduction)
                self._cache.put(key, tile)
            return tile
