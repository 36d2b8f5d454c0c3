"""Read grey camera frames from TIFF and PNG, one plane at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tifffile import PLANARCONFIG, TiffFile, TiffPage

from marginscope.errors import InputError
from marginscope.images import tiff_metadata

SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg")
MOST_PIXELS = 150_000_000
SIMULATED_STAMP = "marginscope: simulated data"

_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@dataclass(frozen=True)
class Plane:
    """Where one frame lies in a file, and what the file says about it."""

    path: Path
    shape: tuple[int, int]
    pixel_size_um: float | None = None
    depth: str = "8-bit"
    stage_xy_um: tuple[float, float] | None = None
    simulated: bool = False
    page_offset: int | None = None
    """Of the TIFF directory, so that a late page is reached without walking the chain."""
    sample: int | None = None
    raw: tuple[int, np.dtype] | None = None
    """Offset and type of uncompressed pixels, which are read without a decoder."""

    def read(self) -> NDArray:
        """The pixels in their stored type. A colour image gives its brightest channel."""
        with _reading(self.path):
            image = self._decode()
            if image.ndim == 3:
                image = image[..., :3].max(axis=2) if image.shape[2] > 2 else image[..., 0]
            image = image.reshape(self.shape)
        if image.dtype.kind not in "uif":
            raise InputError(f"{self.path} holds {image.dtype} pixels, not grey levels.")
        if image.dtype.kind == "f" and not np.isfinite(image).all():
            raise InputError(f"{self.path} holds NaN or infinite pixels. Save it without them.")
        return image.astype(image.dtype.newbyteorder("="), copy=False)

    def _decode(self) -> NDArray:
        if self.raw:
            offset, dtype = self.raw
            return np.fromfile(self.path, dtype, self.shape[0] * self.shape[1], offset=offset)
        if self.page_offset is None:
            from imagecodecs import imread

            return imread(self.path.read_bytes(), ["png", "jpeg8"])
        with TiffFile(self.path) as tiff:
            tiff.filehandle.seek(self.page_offset)
            image = TiffPage(tiff, index=0).asarray()
        return image if self.sample is None else image[self.sample]


def list_planes(path: Path) -> list[Plane]:
    """Every frame of a file, from its headers alone; a file that is cut short is refused."""
    with _reading(path):
        with path.open("rb") as file:
            is_tiff = file.read(4) in _TIFF_MAGIC
        planes = _tiff_planes(path) if is_tiff else [_picture_plane(path)]
        if not planes:
            raise ValueError("it holds no image")
    for plane in planes:
        rows, columns = plane.shape
        if not 0 < rows * columns <= MOST_PIXELS:
            raise InputError(
                f"{path} is {columns} x {rows} pixels; the limit for one frame is "
                f"{MOST_PIXELS // 10**6} million. Cut it into overlapping tiles."
            )
    return planes


def read_planes(path: Path) -> tuple[NDArray, float | None]:
    """All frames of a file as (N, H, W), and its pixel size in µm if it has one."""
    planes = list_planes(path)
    if len({plane.shape for plane in planes}) > 1:
        raise InputError(f"{path} holds images of different sizes. Save one size to a file.")
    return stack_planes(planes), planes[0].pixel_size_um


def stack_planes(planes: Sequence[Plane]) -> NDArray:
    """Frames of one shape as (N, H, W). Plain camera frames are read straight into their place."""
    if any(plane.raw is None or plane.raw[1] != np.uint16 for plane in planes):
        return np.stack([plane.read() for plane in planes])
    frames = np.empty((len(planes), *planes[0].shape), np.uint16)
    for plane, frame in zip(planes, frames, strict=True):
        assert plane.raw is not None
        with _reading(plane.path), plane.path.open("rb") as file:
            file.seek(plane.raw[0])
            if file.readinto(frame.data) < frame.nbytes:
                raise ValueError("it is cut short")
    return frames


def read_image(path: Path) -> tuple[NDArray, float | None]:
    """The first frame of a file, and its pixel size in µm if it has one."""
    plane = list_planes(path)[0]
    return plane.read(), plane.pixel_size_um


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    # Decoders raise whatever they happen to meet in a damaged file.
    try:
        yield
    except Exception as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"Cannot read {path} as an image: {cause}. Use a whole TIFF or PNG file."
        ) from error


def _picture_plane(path: Path) -> Plane:
    with Image.open(path, formats=["PNG", "JPEG"]) as picture:
        dots_per_inch = float(picture.info.get("dpi", (0, 0))[0])
        plane = Plane(
            path,
            (picture.height, picture.width),
            tiff_metadata.believed_pixel_size_um(dots_per_inch, 25_400),
            "16-bit" if picture.mode.startswith("I") else "8-bit",
        )
        picture.verify()
    return plane


def _tiff_planes(path: Path) -> list[Plane]:
    with TiffFile(path) as tiff:
        pages = [page.aspage() for page in tiff.pages]
        _check_whole(tiff, pages)
        common = Plane(
            path,
            (0, 0),
            tiff_metadata.pixel_size_um(tiff),
            simulated=SIMULATED_STAMP in pages[0].description,
        )
        ome_positions = tiff_metadata.ome_positions_xy_um(tiff)
        by_site: dict[object, list[Plane]] = {}
        for index, page in enumerate(pages):
            if page.is_reduced:
                continue
            fields = tiff_metadata.micro_manager_fields(tiff, page)
            position = ome_positions.get(index)
            if "XPositionUm" in fields and "YPositionUm" in fields:
                position = (float(fields["XPositionUm"]), float(fields["YPositionUm"]))
            # Micro-Manager may interleave positions; a tile's frames must stay together.
            by_site.setdefault(fields.get("PositionIndex"), []).extend(
                _page_planes(tiff, page, replace(common, stage_xy_um=position))
            )
    return [plane for planes in by_site.values() for plane in planes]


def _page_planes(tiff: TiffFile, page: TiffPage, plane: Plane) -> list[Plane]:
    stored = page.dtype or np.dtype(np.uint8)
    plane = replace(
        plane,
        shape=(page.imagelength, page.imagewidth),
        depth="floating-point" if stored.kind == "f" else f"{8 * stored.itemsize}-bit",
        page_offset=page.offset,
    )
    if page.samplesperpixel > 1 and page.planarconfig == PLANARCONFIG.SEPARATE:
        # Three frames saved from Python or MATLAB often end up as the planes of one RGB page.
        return [replace(plane, sample=sample) for sample in range(page.samplesperpixel)]
    if page.samplesperpixel > 1 or not page.is_final or page.dtype is None:
        return [plane]
    dtype = page.dtype.newbyteorder(tiff.byteorder)
    # ImageJ saves a stack over 4 GB as one directory followed by all the frames.
    count = (tiff.imagej_metadata or {}).get("images", 1) if len(tiff.pages) == 1 else 1
    if page.dataoffsets[0] + count * page.nbytes > tiff.filehandle.size:
        raise ValueError("it is cut short")
    return [
        replace(plane, raw=(page.dataoffsets[0] + index * page.nbytes, dtype))
        for index in range(count)
    ]


def _check_whole(tiff: TiffFile, pages: list[TiffPage]) -> None:
    """tifffile only logs a broken chain of pages, which would silently drop tiles."""
    file = tiff.filehandle
    file.seek(tiff.pages.next_page_offset or 0)
    chain_ends = file.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize)
    ends = (
        offset + count
        for page in pages
        for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True)
    )
    if not pages or not chain_ends or max(ends, default=0) > file.size:
        raise ValueError("it is cut short")
