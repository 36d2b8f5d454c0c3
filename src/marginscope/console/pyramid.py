"""Blocks of a picture at powers of two, rendered behind the viewer, which never waits for them."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from marginscope.console.boxes import XY, Box
from marginscope.images.windows import Window

Key = tuple[int, int, int]
"""A block's level, row and column. Pixels at level n are 2**n times the picture's own."""

_BLOCK_PX = 384
_MOST_BLOCKS = 80
_COARSEST_LEVEL = 12


class Source(Protocol):
    """A picture whose pixel (0, 0) starts at ``corner_xy`` in the viewer's plane."""

    @property
    def corner_xy(self) -> XY: ...
    @property
    def pixel_size(self) -> float: ...
    @property
    def extent(self) -> Box: ...
    @property
    def finest_level(self) -> int: ...
    @property
    def look(self) -> Hashable:
        """Blocks that were rendered under another look are out of date."""

    def render(self, window: Window, reduction: float) -> NDArray[np.uint8]:
        """Opaque BGRA for a window in pixels ``reduction`` times the picture's own."""


@dataclass(frozen=True)
class Block:
    pixels: NDArray[np.uint8]
    box: Box
    look: Hashable


class Pyramid:
    """Any thread may call it. The work for a view depends on the screen, not on the picture."""

    def __init__(self, on_error: Callable[[Exception], None]) -> None:
        self.changed = threading.Event()
        self._on_error = on_error
        self._source: Source | None = None
        self._blocks: OrderedDict[Key, Block] = OrderedDict()
        self._touched: dict[Key, list[Window]] = {}
        self._wanted: list[Key] = []
        self._rendering: Key | None = None
        self._releases: list[Callable[[], None]] = []
        self._epoch = 0
        self._closed = False
        self._wake = threading.Condition()
        self._thread = threading.Thread(target=self._serve, name="pyramid", daemon=True)
        self._thread.start()

    def show(self, source: Source | None, *, same_subject: bool = False) -> None:
        """With ``same_subject``, what is on screen stays until it is replaced."""
        with self._wake:
            kept = self._wanted if same_subject else []
            self._blocks = OrderedDict((k, self._blocks[k]) for k in kept if k in self._blocks)
            self._source, self._wanted = source, kept
            self._touched.clear()
            self._epoch += 1
            self._wake.notify()
        self.changed.set()

    def touch(self, box: Box) -> None:
        """This part of the picture has changed."""
        with self._wake:
            if (source := self._source) is None:
                return
            for key in {*self._blocks, *filter(None, [self._rendering])}:
                part = _window_of(source, box, key[0]).grown(2).overlap(_block_window(key))
                if part.height and part.width:
                    self._touched.setdefault(key, []).append(part)
            self._wake.notify()

    def blocks(self, view: Box, screen_pixel: float) -> list[Block]:
        """What there is to draw now, coarsest first. What is missing gets rendered next."""
        with self._wake:
            if (source := self._source) is None:
                return []
            level = round(math.log2(screen_pixel / source.pixel_size))
            level = min(max(level, source.finest_level), _COARSEST_LEVEL)
            self._wanted = _keys_in(source, view, level)
            found = {stand_in for key in self._wanted for stand_in in self._stand_ins(key)}
            for key in found:
                self._blocks.move_to_end(key)
            if self._next():
                self._wake.notify()
            order = sorted(found, key=lambda key: (key[0] == level, -key[0]))
            return [self._blocks[key] for key in order]

    @property
    def sharp(self) -> bool:
        """Whether the last view that was asked for is rendered in full."""
        with self._wake:
            return self._rendering is None and self._next() is None

    def when_unused(self, release: Callable[[], None]) -> None:
        """Call ``release`` once no earlier source is being read."""
        with self._wake:
            self._releases.append(release)
            self._wake.notify()

    def close(self) -> None:
        with self._wake:
            self._closed = True
            self._wake.notify()
        self._thread.join()

    def _stand_ins(self, key: Key) -> Iterator[Key]:
        level, row, column = key
        for up in range(_COARSEST_LEVEL - level + 1):
            if (above := (level + up, row >> up, column >> up)) in self._blocks:
                yield above
                return
        for down in (1, 2):
            for r, c in np.ndindex(1 << down, 1 << down):
                below = (level - down, (row << down) + r, (column << down) + c)
                if below in self._blocks:
                    yield below

    def _next(self) -> Key | None:
        if self._source is None:
            return None
        look = self._source.look
        for key in self._wanted:
            # Until the window asks again, these may be blocks of a layer that had finer levels.
            if key[0] < self._source.finest_level:
                continue
            if key in self._touched or key not in self._blocks or self._blocks[key].look != look:
                return key
        return None

    def _serve(self) -> None:
        while True:
            with self._wake:
                self._rendering = None
                self._wake.wait_for(lambda: self._closed or self._releases or self._next())
                while self._releases:
                    self._releases.pop()()
                key, source, epoch = self._next(), self._source, self._epoch
                if self._closed:
                    return
                if key is None or source is None:
                    continue
                self._rendering, parts = key, self._touched.pop(key, [])
                old = self._blocks.get(key)
            block = self._rendered(source, key, old, parts)
            with self._wake:
                if epoch == self._epoch:
                    self._blocks[key] = block
                    while len(self._blocks) > max(_MOST_BLOCKS, 2 * len(self._wanted)):
                        self._touched.pop(self._blocks.popitem(last=False)[0], None)
            self.changed.set()

    def _rendered(self, source: Source, key: Key, old: Block | None, parts: list[Window]) -> Block:
        whole, reduction, look = _block_window(key), 2.0 ** key[0], source.look
        area_px = sum(part.height * part.width for part in parts)
        try:
            if old is None or old.look != look or area_px > _BLOCK_PX**2:
                pixels = source.render(whole, reduction)
            else:
                pixels = old.pixels.copy()
                for part in parts:
                    pixels[part.slices(whole)] = source.render(part, reduction)
        except Exception as error:
            self._on_error(error)
            pixels = np.full((_BLOCK_PX, _BLOCK_PX, 4), (0, 0, 0, 255), np.uint8)
        size = reduction * source.pixel_size
        x, y = source.corner_xy[0] + whole.column * size, source.corner_xy[1] + whole.row * size
        return Block(pixels, Box(x, y, _BLOCK_PX * size, _BLOCK_PX * size), look)


def _block_window(key: Key) -> Window:
    return Window(key[1] * _BLOCK_PX, key[2] * _BLOCK_PX, _BLOCK_PX, _BLOCK_PX)


def _window_of(source: Source, box: Box, level: int) -> Window:
    size = source.pixel_size * 2.0**level
    x, y = (box.x - source.corner_xy[0]) / size, (box.y - source.corner_xy[1]) / size
    row, column = math.floor(y), math.floor(x)
    bottom, right = math.ceil(y + box.height / size), math.ceil(x + box.width / size)
    return Window(row, column, bottom - row, right - column)


def _keys_in(source: Source, view: Box, level: int) -> list[Key]:
    """The blocks that show any of the picture, from the middle of the view outwards."""
    seen = _window_of(source, view, level)
    row, column, height, width = seen.overlap(_window_of(source, source.extent, level))
    if not (height and width):
        return []
    middle = np.add(seen[:2], np.divide(seen[2:], 2)) / _BLOCK_PX - 0.5
    keys = [
        (level, r, c)
        for r in range(row // _BLOCK_PX, (row + height - 1) // _BLOCK_PX + 1)
        for c in range(column // _BLOCK_PX, (column + width - 1) // _BLOCK_PX + 1)
    ]
    return sorted(keys, key=lambda key: math.dist(key[1:], middle))
