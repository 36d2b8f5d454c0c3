"""Open TIFF and OME-TIFF, tiled or in strips, at their full depth and with their pyramids."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from marginscope.errors import InputError
from marginscope.images import tiff_metadata
from marginscope.images.slides_formats import open_scanner_file
from marginscope.images.slides_levels import (
    Level,
    Source,
    are_square,
    level_downsample,
    refuse_large_piece,
    to_rgb8,
    white_level,
)

_RAW_BLOCK_SHAPE = (256, 2048)
_CODECS_THAT_GIVE_RGB = {COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG2000}


def open_tiff(path: Path) -> Source:
    tiff = tifffile.TiffFile(path)
    try:
        if not tiff.pages:
            raise ValueError("it holds no image")
        if tiff.flags & {"svs", "ndpi", "scn", "bif", "philips"}:
            # Their tiles may overlap or use private colour codes, which OpenSlide knows.
            with tiff:
                for page in tiff.pages:
                    _refuse_truncated(path, page)
            return open_scanner_file(path)
        tiff.filehandle.set_lock(True)
        series = max(
            tiff.series, key=lambda one: one.keyframe.imagelength * one.keyframe.imagewidth
        )
        planes = [_Planes(path, level) for level in series.levels]
        colour = _colour_rule(planes[-1])
        levels = [one.level(planes[0].shape, colour) for one in planes]
        # The metadata that is read describes the first image, which may be a label.
        size_um = _pixel_size_um(tiff) if series is tiff.series[0] else None
        return Source(levels, size_um, tiff.close)
    except BaseException:
        tiff.close()
        raise


def _refuse_truncated(path: Path, page: Any) -> None:
    ends = np.add(page.dataoffsets, page.databytecounts)
    if len(ends) < math.prod(page.keyframe.chunked) or ends.max() > page.parent.filehandle.size:
        raise InputError(f"{path} is cut short: some of its pixels are missing. Copy it again.")


class _Planes:
    """One level's samples, whether interleaved, in separate planes or on a page each."""

    def __init__(self, path: Path, series: Any) -> None:
        self.pages, self.first = list(series.pages), series.keyframe
        self.shape = (self.first.imagelength, self.first.imagewidth)
        stacked = {axis: n for axis, n in zip(series.axes, series.shape, strict=True) if n > 1}
        count = math.prod(n for axis, n in stacked.items() if axis not in "YXS")
        if count > 1 and not (count == stacked.get("C") == 3 and "S" not in stacked):
            raise InputError(
                f"{path} is a stack of {count} planes, not one section. "
                "Save the plane to analyse as a grey or RGB image."
            )
        for page in self.pages:
            _refuse_truncated(path, page)
        # Uncompressed pixels can be read anywhere, even if the whole image is one strip.
        self._raw = self.first.is_final and not self.first.is_tiled and len(self.pages) == count
        self.block_shape = (
            _RAW_BLOCK_SHAPE
            if self._raw
            else (
                self.first.tilelength or self.first.rowsperstrip,
                self.first.tilewidth or self.shape[1],
            )
        )
        refuse_large_piece(path, self.block_shape)
        self.grid = tuple(
            -(-n // step) for n, step in zip(self.shape, self.block_shape, strict=True)
        )

    def samples(self, row: int, column: int) -> np.ndarray:
        read = self._raw_block if self._raw else self._segment
        parts = [
            read(page, plane, row, column)
            for page in self.pages
            for plane in range(self.first.shaped[0])
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def _segment(self, page: Any, plane: int, row: int, column: int) -> np.ndarray:
        index = (plane * self.grid[0] + row) * self.grid[1] + column
        if not page.databytecounts[index]:
            # Scanners leave out the tiles of glass.
            dtype = self.first.dtype
            white = np.iinfo(dtype).max if dtype.kind in "iu" else np.nan
            return np.full((*self.block_shape, self.first.shaped[-1]), white, dtype)
        file = page.parent.filehandle
        with file.lock:
            file.seek(page.dataoffsets[index])
            data = file.read(page.databytecounts[index])
        return self.first.decode(
            data, index, jpegtables=page.jpegtables, jpegheader=self.first.jpegheader
        )[0][0]

    def _raw_block(self, page: Any, plane: int, row: int, column: int) -> np.ndarray:
        (height, width), samples = self.shape, self.first.shaped[-1]
        top, left = row * self.block_shape[0], column * self.block_shape[1]
        dtype = self.first.dtype.newbyteorder(page.parent.byteorder)
        start = page.dataoffsets[0] + (plane * height + top) * width * samples * dtype.itemsize
        shape = (min(self.block_shape[0], height - top), width, samples)
        # Only these rows are mapped, and only for the copy, so the file never counts as memory.
        rows = np.memmap(page.parent.filehandle.path, dtype, "r", start, shape)
        return np.array(rows[:, left : left + self.block_shape[1]], self.first.dtype)

    def level(self, full_shape: tuple[int, int], colour: Callable[..., np.ndarray]) -> Level:
        return Level(
            self.shape,
            level_downsample(full_shape, self.shape),
            self.block_shape,
            lambda row, column: colour(self.samples(row, column)),
        )

    def highest(self, channels: slice) -> float:
        """The greatest value in up to 256 blocks spread over the level."""
        count = self.grid[0] * self.grid[1]
        stored = np.arange(count)
        if not self._raw:
            stored = stored[np.asarray(self.first.databytecounts[:count]) > 0]
        blocks = (self.samples(*divmod(int(i), self.grid[1])) for i in stored[:: count // 256 + 1])
        return max((float(np.nanmax(block[..., channels])) for block in blocks), default=0.0)


def _colour_rule(planes: _Planes) -> Callable[[np.ndarray], np.ndarray]:
    """One rule for the whole file, so that a pixel's colour does not depend on its block."""
    page = planes.first
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        return lambda samples: palette.take(samples[..., 0], axis=0)
    if page.photometric == PHOTOMETRIC.CIELAB or (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _CODECS_THAT_GIVE_RGB
    ):
        raise ValueError(f"{page.photometric.name} colour is not supported")
    alpha = bool({EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA} & set(page.extrasamples[-1:]))
    if page.bitspersample <= 8:
        white: float = 2**page.bitspersample - 1
    else:
        white = white_level(planes.highest(slice(-1 if alpha else None)), page.dtype)

    def colour(samples: np.ndarray) -> np.ndarray:
        rgb = to_rgb8(samples, white, alpha)
        if page.photometric == PHOTOMETRIC.SEPARATED:
            return ((255 - rgb) * (1 - samples[..., 3:4] / white)).round().astype(np.uint8)
        return 255 - rgb if page.photometric == PHOTOMETRIC.MINISWHITE else rgb

    return colour


def _pixel_size_um(tiff: tifffile.TiffFile) -> float | None:
    size_um = tiff_metadata.pixel_size_um(tiff)
    ome = ElementTree.fromstring(tiff.ome_metadata or "<none/>").find(".//{*}Pixels")
    if ome is not None and ome.get("PhysicalSizeXUnit") == ome.get("PhysicalSizeYUnit"):
        sides = [float(ome.get(f"PhysicalSize{axis}", 0)) for axis in "XY"]
    else:
        sides = list(tiff.pages.first.resolution)
    # Converters copy a 72 dpi placeholder into their metadata as 352.8 µm.
    return size_um if size_um and 0 < size_um < 50 and are_square(*sides) else None
