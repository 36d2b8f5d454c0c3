"""Read any slide or picture as 8-bit RGB, window by window, at a stated scale."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Self

import cv2
import numpy as np

from marginscope.errors import InputError, MarginscopeError
from marginscope.images.cache import ImageCache
from marginscope.images.slides_formats import open_picture, open_scanner_file
from marginscope.images.slides_levels import MOST_PIXELS, Level, Source
from marginscope.images.windows import Window, map_on_threads
from marginscope.progress import Progress, no_progress

__all__ = ["SLIDE_SUFFIXES", "Slide", "View", "Window", "open_slide"]

_SCANNER_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".czi")
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp")
SLIDE_SUFFIXES = (*_SCANNER_SUFFIXES, ".tif", ".tiff", ".btf", ".qptiff", *_PICTURE_SUFFIXES)
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PIECE_PX = 2048


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn a decoder's failure into one message. Damaged files raise errors of every type."""
    try:
        yield
    except MarginscopeError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot read {path} ({error or type(error).__name__}). It is missing, damaged, cut "
            "short or of another format: check the path, or copy or export it again."
        ) from error


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _TIFF_SIGNATURES


def open_slide(path: Path, pixel_size_um: float | None = None) -> Slide:
    """Open a file for a ``with`` block. ``pixel_size_um`` overrides the file's own."""
    with blaming(path):
        # NDPI's offsets wrap at 4 GB, and DICOM files may begin like a TIFF.
        if is_tiff(path) and path.suffix.lower() not in (".ndpi", ".dcm"):
            from marginscope.images.slides_tiff import open_tiff

            source = open_tiff(path)
        elif path.suffix.lower() in (*_SCANNER_SUFFIXES, ".dcm"):
            source = open_scanner_file(path)
        else:
            source = open_picture(path)
    if not 0 < math.prod(source.levels[0].shape) <= MOST_PIXELS:
        source.close()
        raise InputError(
            f"{path} is empty or over the limit of {MOST_PIXELS / 1e9:.0f} gigapixels. "
            "Export the part to analyse."
        )
    return Slide(path, source, pixel_size_um)


class Slide:
    """An open slide. Any number of threads may read it."""

    def __init__(self, path: Path, source: Source, pixel_size_um: float | None = None) -> None:
        self.path = path
        self.shape = source.levels[0].shape
        self.pixel_size_um = pixel_size_um or source.pixel_size_um
        self._source = source
        self._decoding = [Lock() for _ in range(61)]
        # A strip spans the slide, so a whole row of windows needs the same strips.
        in_strips = source.levels[0].block_shape[1] == self.shape[1]
        self._blocks = ImageCache((600 if in_strips else 96) * 10**6)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._blocks.clear()
        self._source.close()

    def require_pixel_size_um(self) -> float:
        if self.pixel_size_um is None:
            raise InputError(
                f"{self.path} records no usable pixel size (a printing resolution such as 72 dpi "
                "is not one, and pixels must be square). Give it with --pixel-size-um."
            )
        return self.pixel_size_um

    def at(self, pixel_size_um: float) -> View:
        """The slide at this scale, finer or coarser than its own."""
        return self.reduced(pixel_size_um / self.require_pixel_size_um())

    def reduced(self, downsample: float = 1.0) -> View:
        """The slide with pixels ``downsample`` times as wide, from the cheapest sharp level."""
        levels = self._source.levels
        sharp = [level for level in levels if level.downsample <= downsample * 1.02]
        return View(self, downsample, max(sharp, key=lambda one: one.downsample, default=levels[0]))

    def fitting(self, longest_side_px: int) -> View:
        """An overview: a whole multiple of a stored level, which is the quickest to make."""
        least = max(max(self.shape) / longest_side_px, 1.0)
        stored = self.reduced(least).level.downsample
        return self.reduced(stored * math.ceil(least / stored))

    def stored_pixels(self, level: Level, window: Window) -> np.ndarray:
        """A window of a level. Beyond the image, its edge is repeated."""
        (height, width), (down, across) = level.shape, level.block_shape
        rows = np.clip([window.row, window.row + window.height - 1], 0, height - 1).tolist()
        columns = np.clip([window.column, window.column + window.width - 1], 0, width - 1).tolist()
        inside = Window(rows[0], columns[0], rows[1] - rows[0] + 1, columns[1] - columns[0] + 1)
        pixels = np.empty((inside.height, inside.width, 3), np.uint8)
        for row in range(rows[0] // down, rows[1] // down + 1):
            for column in range(columns[0] // across, columns[1] // across + 1):
                block = Window(row * down, column * across, down, across)
                shared = block.overlap(inside)
                pixels[shared.slices(inside)] = self._block(level, row, column)[
                    shared.slices(block)
                ]
        if inside == window:
            return pixels
        below, beside = window.height - inside.height, window.width - inside.width
        above = min(max(inside.row - window.row, 0), below)
        before = min(max(inside.column - window.column, 0), beside)
        return cv2.copyMakeBorder(
            pixels, above, below - above, before, beside - before, cv2.BORDER_REPLICATE
        )

    def _block(self, level: Level, row: int, column: int) -> np.ndarray:
        key = (level.downsample, row, column)
        # Threads that want one block wait for one decoding of it: it may be a whole image.
        with self._decoding[hash(key) % len(self._decoding)]:
            if (block := self._blocks.get(key)) is None:
                with blaming(self.path):
                    block = level.decode(row, column)
                self._blocks.put(key, block)
        return block


@dataclass(frozen=True)
class View:
    """A slide at one scale. Its pixel (r, c) starts at (r, c) times ``downsample`` on the slide."""

    slide: Slide
    downsample: float
    level: Level

    @property
    def shape(self) -> tuple[int, int]:
        height, width = (max(round(n / self.downsample), 1) for n in self.slide.shape)
        return height, width

    @property
    def whole(self) -> Window:
        return Window(0, 0, *self.shape)

    @property
    def pixel_size_um(self) -> float:
        return self.slide.require_pixel_size_um() * self.downsample

    def read(self, window: Window | None = None, progress: Progress = no_progress) -> np.ndarray:
        """``(height, width, 3)`` uint8 RGB; the whole view by default.

        A pixel has the same value in every window that holds it. Beyond the image, its edge is
        repeated. Only the result's size counts against memory, however much lies under it.
        """
        if window is None:
            pieces = self.whole.split(self._piece_px)
            return self._joined(
                self.whole,
                pieces,
                map_on_threads(self._piece, pieces, "Reading the slide", progress),
            )
        window = Window(*window)
        pieces = window.split(self._piece_px + self._piece_px // 4)
        if len(pieces) == 1:
            return self._piece(window)
        return self._joined(window, pieces, map(self._piece, pieces))

    @property
    def _factor(self) -> float:
        factor = self.downsample / self.level.downsample
        return round(factor) if math.isclose(factor, round(factor), rel_tol=1e-9) else factor

    @property
    def _piece_px(self) -> int:
        return max(int(_PIECE_PX / max(self._factor, 1)), 1)

    @staticmethod
    def _joined(window: Window, pieces: list[Window], parts: Iterator[np.ndarray]) -> np.ndarray:
        pixels = np.empty((window.height, window.width, 3), np.uint8)
        for piece, part in zip(pieces, parts, strict=True):
            pixels[piece.slices(window)] = part
        return pixels

    def _piece(self, window: Window) -> np.ndarray:
        factor = self._factor
        if isinstance(factor, int):
            stored = self.slide.stored_pixels(self.level, Window(*(n * factor for n in window)))
            if factor == 1:
                return stored
            return cv2.resize(stored, (window.width, window.height), interpolation=cv2.INTER_AREA)
        from marginscope.images.slides_resampling import resample, taps

        rows, row_weights = taps(window.row, window.height, factor)
        columns, column_weights = taps(window.column, window.width, factor)
        needed = Window(
            int(rows[0]),
            int(columns[0]),
            int(rows[-1] - rows[0]) + row_weights.shape[1],
            int(columns[-1] - columns[0]) + column_weights.shape[1],
        )
        stored = self.slide.stored_pixels(self.level, needed)
        return resample(stored, rows - rows[0], row_weights, columns - columns[0], column_weights)
