"""Pyramidal OME-TIFF of any size, written a window at a time."""

import math
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
import tifffile
from numpy.typing import DTypeLike, NDArray

from marginscope.files.writing import replacing
from marginscope.images.windows import Window, map_on_threads
from marginscope.progress import Progress, no_progress

ReadWindow = Callable[[int, int, int, int], NDArray[Any]]
Pixels = Iterator[tuple[Window, NDArray[Any]]]

_TILE_PX = 512
_WINDOW_WIDTH_PX = 8 * _TILE_PX
_LARGEST_CLASSIC_BYTES = 2**31  # Some readers take classic TIFF's offsets as signed.
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


def write_pyramid(
    path: Path,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    read_window: ReadWindow,
    pixel_size_um: float,
    name: str,
    description: str,
    *,
    labels: bool = False,
    parallel: bool = False,
    progress: Progress = no_progress,
) -> None:
    """Write a grey (height, width) or RGB (height, width, 3) image with its halved copies.

    `read_window(row, column, height, width)` is asked for each pixel once, in bands from the
    top, and from several threads if `parallel`. Halved copies are means that pass over NaN, or
    samples if the values are `labels`.
    """
    dtype = np.dtype(dtype)
    shapes = [tuple(int(side) for side in shape)]
    while max(shapes[-1][:2]) > _TILE_PX:
        shapes.append((-(-shapes[-1][0] // 2), -(-shapes[-1][1] // 2), *shapes[-1][2:]))
    tile = tuple(min(_TILE_PX, math.ceil(side / 16) * 16) for side in shapes[0][:2])
    tiles = sum(math.ceil(s[0] / tile[0]) * math.ceil(s[1] / tile[1]) for s in shapes)
    big = tiles * math.prod(tile + shapes[0][2:]) * dtype.itemsize >= _LARGEST_CLASSIC_BYTES

    def read_base(row: int, column: int, height: int, width: int) -> NDArray[Any]:
        window = np.ascontiguousarray(read_window(row, column, height, width), dtype)
        return window.reshape(height, width, *shape[2:])

    def counted(pixels: Pixels) -> Pixels:
        for window, values in pixels:
            done = window.row * shape[1] + window.height * (window.column + window.width)
            progress(f"Writing {name}", done, math.prod(shape[:2]))
            yield window, values

    with replacing(path) as partial, ExitStack() as stack:
        tiff = stack.enter_context(tifffile.TiffWriter(partial, bigtiff=big, ome=True))
        read: ReadWindow = read_base
        for level, level_shape in enumerate(shapes):
            halved = _HalvedCopy(
                stack.enter_context(tempfile.TemporaryFile(dir=path.parent)), labels
            )
            pixels = _read_all(level_shape, read, parallel and not level)
            tiff.write(
                _tiles(pixels if level else counted(pixels), halved),
                shape=level_shape,
                dtype=dtype,
                tile=tile,
                photometric="rgb" if len(shape) == 3 else "minisblack",
                # Masks shrink many times over; camera noise hardly does, and slowly.
                compression="zlib" if dtype.itemsize == 1 else None,
                maxworkers=1,
                resolution=(1e4 / (pixel_size_um * 2**level),) * 2,
                resolutionunit="CENTIMETER",
                subifds=None if level else len(shapes) - 1,
                subfiletype=1 if level else 0,
                metadata=None if level else _metadata(shape, pixel_size_um, name, description),
            )
            read = halved.read_window


def _metadata(
    shape: tuple[int, ...], pixel_size_um: float, name: str, description: str
) -> dict[str, Any]:
    return {
        "axes": "YXS"[: len(shape)],
        "Name": _NOT_IN_XML.sub(" ", name),
        "Description": _NOT_IN_XML.sub(" ", description),
        "PhysicalSizeX": float(pixel_size_um),
        "PhysicalSizeXUnit": "µm",
        "PhysicalSizeY": float(pixel_size_um),
        "PhysicalSizeYUnit": "µm",
    }


class _HalvedCopy:
    """The next level, parked on disk because a TIFF's levels are written one after another."""

    def __init__(self, file: IO[bytes], labels: bool) -> None:
        self._file = file
        self._labels = labels
        self._offsets: dict[tuple[int, int], int] = {}

    def add(self, row: int, column: int, window: NDArray[Any]) -> None:
        self._offsets[row // 2, column // 2] = self._file.tell()
        np.save(self._file, window[::2, ::2].copy() if self._labels else _halve(window))

    def read_window(self, row: int, column: int, height: int, width: int) -> NDArray[Any]:
        columns = range(column, column + width, _WINDOW_WIDTH_PX // 2)
        rows = range(row, row + height, _TILE_PX // 2)
        return np.vstack([np.hstack([self._piece(r, c) for c in columns]) for r in rows])

    def _piece(self, row: int, column: int) -> NDArray[Any]:
        self._file.seek(self._offsets[row, column])
        return np.asarray(np.load(self._file))


def _read_all(shape: tuple[int, ...], read: ReadWindow, parallel: bool) -> Pixels:
    whole = Window(0, 0, *shape[:2])
    windows = [
        whole.overlap(Window(row, column, _TILE_PX, _WINDOW_WIDTH_PX))
        for row in range(0, shape[0], _TILE_PX)
        for column in range(0, shape[1], _WINDOW_WIDTH_PX)
    ]

    def pixels(window: Window) -> tuple[Window, NDArray[Any]]:
        return window, read(*window)

    return map_on_threads(pixels, windows) if parallel else map(pixels, windows)


def _tiles(pixels: Pixels, halved: _HalvedCopy) -> Iterator[NDArray[Any]]:
    for window, values in pixels:
        halved.add(window.row, window.column, values)
        for left in range(0, window.width, _TILE_PX):
            yield values[:, left : left + _TILE_PX]


def _halve(window: NDArray[Any]) -> NDArray[Any]:
    rows, columns = window.shape[0] % 2, window.shape[1] % 2
    if rows or columns:
        window = cv2.copyMakeBorder(window, 0, rows, 0, columns, cv2.BORDER_REPLICATE)

    def means(image: NDArray[Any]) -> NDArray[Any]:
        return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    halved = means(window)
    if window.dtype.kind == "f" and np.isnan(halved).any():
        known = ~np.isnan(window)
        with np.errstate(invalid="ignore"):
            return means(np.where(known, window, 0)) / means(known.astype(window.dtype))
    return halved
