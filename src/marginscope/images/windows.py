"""Rectangles of pixels, and running a function over many of them."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from marginscope.progress import Progress, no_progress

# Each thread holds a window and its working arrays, so this also bounds memory.
_MOST_THREADS = 6


class Window(NamedTuple):
    row: int
    column: int
    height: int
    width: int

    def grown(self, margin_px: int) -> Window:
        row, column, height, width = self
        return Window(
            row - margin_px, column - margin_px, height + 2 * margin_px, width + 2 * margin_px
        )

    def slices(self, within: Window | None = None) -> tuple[slice, slice]:
        """Where it lies in the whole image, or in the pixels of the window ``within``."""
        top = self.row - (within.row if within else 0)
        left = self.column - (within.column if within else 0)
        return slice(top, top + self.height), slice(left, left + self.width)

    def overlap(self, other: Window) -> Window:
        top, left = max(self.row, other.row), max(self.column, other.column)
        bottom = min(self.row + self.height, other.row + other.height)
        right = min(self.column + self.width, other.column + other.width)
        return Window(top, left, max(bottom - top, 0), max(right - left, 0))

    def split(self, size_px: int) -> list[Window]:
        """Squares that cover it, row by row; the last of each row and column is cut to fit."""
        return [
            self.overlap(Window(row, column, size_px, size_px))
            for row in range(self.row, self.row + self.height, size_px)
            for column in range(self.column, self.column + self.width, size_px)
        ]


def thread_count() -> int:
    return min(os.process_cpu_count() or 1, _MOST_THREADS)


def map_on_threads[T, R](
    function: Callable[[T], R], items: Sequence[T], step: str = "", progress: Progress = no_progress
) -> Iterator[R]:
    """Results in the order of ``items``. Only a few are ever waiting, so memory stays flat."""
    threads = thread_count()
    progress(step, 0, len(items))
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[R]] = deque(pool.submit(function, item) for item in items[:threads])
        for done in range(len(items)):
            if done + threads < len(items):
                waiting.append(pool.submit(function, items[done + threads]))
            result = waiting.popleft().result()
            progress(step, done + 1, len(items))
            yield result
