"""Shapes as QuPath, ImageJ and painting programs save them."""

import math
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from marginscope.errors import InputError
from marginscope.files.text import read_json
from marginscope.images.regions_raster import outline
from marginscope.images.slides import is_tiff
from marginscope.images.slides_formats import open_pillow
from marginscope.images.slides_levels import refuse_large_piece

MOST_MB = 200
_MOST_MASK_SIDE_PX = 8192
_MOST_MASK_SHAPES = 200_000
_MASK_COLOURS = (None, "red", "green", "yellow", "blue", "magenta", "cyan", None)


@dataclass(frozen=True)
class Region:
    """A shape in (x, y) pixels of the full slide, with (0, 0) at its top-left corner."""

    geometry: BaseGeometry
    classification: str | None = None
    name: str | None = None
    is_detection: bool = False

    @property
    def label(self) -> str:
        """The class, or else the name: ImageJ has only names."""
        return self.classification or self.name or ""


def _mended(geometry: BaseGeometry) -> BaseGeometry:
    """Freehand outlines often cross themselves."""
    if not np.all(np.abs(shapely.get_coordinates(geometry)) < 1e9):
        raise ValueError("a coordinate is not a usable number")
    return shapely.make_valid(shapely.force_2d(geometry), method="structure", keep_collapsed=False)


def geojson_regions(path: Path) -> list[Region]:
    return list(_features(read_json(path, MOST_MB)))


def _features(item: Any) -> Iterator[Region]:
    """QuPath exports a FeatureCollection, a bare list, one feature or one geometry."""
    if isinstance(item, list) or item.get("type") == "FeatureCollection":
        for part in item if isinstance(item, list) else item["features"]:
            yield from _features(part)
        return
    properties = item.get("properties") or {}
    if geometry := item if "coordinates" in item or "geometries" in item else item["geometry"]:
        kind = properties.get("objectType") or properties.get("object_type") or item.get("id")
        classification = properties.get("classification") or properties.get("class")
        if isinstance(classification, dict):
            classification = classification.get("name") or classification.get("names")
        if isinstance(classification, list):
            classification = ": ".join(classification)
        yield Region(
            _mended(shapely.geometry.shape(geometry)),
            str(classification) if classification else None,
            str(properties["name"]) if properties.get("name") else None,
            kind in ("detection", "cell", "tile", "PathDetectionObject", "PathCellObject"),
        )
    yield from _features(properties.get("childObjects", []))


def imagej_regions(path: Path) -> list[Region]:
    too_large = InputError(f"{path} is over the limit of {MOST_MB} MB. Is it the right file?")
    if path.suffix.lower() != ".zip":
        if path.stat().st_size > MOST_MB * 1e6:
            raise too_large
        return [_imagej_region(path.read_bytes(), path.stem)]
    with zipfile.ZipFile(path) as archive:
        names = {entry: PurePosixPath(entry.filename) for entry in archive.infolist()}
        # macOS adds a hidden twin of every file.
        entries = [
            e for e, name in names.items() if name.suffix.lower() == ".roi" and name.name[0] != "."
        ]
        if sum(entry.file_size for entry in entries) > MOST_MB * 1e6:
            raise too_large
        return [_imagej_region(archive.read(entry), names[entry].stem) for entry in entries]


def _imagej_region(data: bytes, file_name: str) -> Region:
    from roifile import ROI_TYPE, ImagejRoi

    roi = ImagejRoi.frombytes(data)
    geometry: BaseGeometry
    if roi.composite:
        # ImageJ fills a composite by the even-odd rule, which is what makes its holes.
        geometry = shapely.Polygon()
        for ring in roi.coordinates(multi=True):
            if len(ring) > 2:
                geometry = geometry.symmetric_difference(_mended(shapely.Polygon(ring)))
    elif roi.roitype in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        geometry = _imagej_box(roi, oval=roi.roitype == ROI_TYPE.OVAL)
    elif roi.roitype in (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED):
        geometry = shapely.Polygon(roi.coordinates())
    elif roi.roitype == ROI_TYPE.POINT:
        geometry = shapely.MultiPoint(roi.coordinates())
    else:
        geometry = shapely.LineString(roi.coordinates())
    return Region(_mended(geometry), name=roi.name or file_name)


def _imagej_box(roi: Any, oval: bool) -> BaseGeometry:
    if roi.subpixelrect:
        x, y, width, height = roi.xd, roi.yd, roi.widthd, roi.heightd
    else:
        x, y, width, height = roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top
    if oval:
        circle = shapely.Point(x + width / 2, y + height / 2).buffer(0.5, quad_segs=64)
        return affinity.scale(circle, width, height)
    box = shapely.box(x, y, x + width, y + height)
    radius = min(roi.rounded_rect_arc_size, width - 1e-3, height - 1e-3) / 2
    return box.buffer(-radius).buffer(radius) if radius > 0 else box


def mask_regions(path: Path, slide_shape: tuple[int, int] | None) -> list[Region]:
    """One region for each value or colour. A mask may be drawn on a smaller copy of the slide."""
    pixels = _mask_pixels(path)
    height, width = slide_shape or pixels.shape[:2]
    scale_y, scale_x = height / pixels.shape[0], width / pixels.shape[1]
    if abs(scale_y / scale_x - 1) > 0.005 + 1.5 / min(pixels.shape[:2]):
        raise InputError(
            f"The mask {path} is {pixels.shape[1]} x {pixels.shape[0]} pixels, which is not the "
            f"shape of the {width} x {height} image. Give the mask that was drawn on this image."
        )
    step = math.ceil(max(pixels.shape[:2]) / _MOST_MASK_SIDE_PX)
    labels, names = _mask_labels(pixels[::step, ::step])
    corners = np.diff(np.diff(labels.astype(np.int32), axis=0), axis=1)
    if np.count_nonzero(corners) > 10 * _MOST_MASK_SHAPES:
        raise InputError(f"{path} is too finely broken up to be a mask. Is it the image itself?")
    from scipy.ndimage import find_objects

    regions = []
    for value, box in enumerate(find_objects(labels), 1):
        if box:
            shape = outline(labels[box] == value, step, (box[0].start, box[1].start))
            regions.append(
                Region(affinity.scale(shape, scale_x, scale_y, origin=(0, 0)), names[value])
            )
    return regions


def _mask_pixels(path: Path) -> np.ndarray:
    if is_tiff(path):
        import tifffile

        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            refuse_large_piece(path, (page.imagelength, page.imagewidth))
            return np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
    with open_pillow(path) as picture:
        if picture.mode in ("RGBA", "LA") and (alpha := np.asarray(picture)[..., -1]).min() < 128:
            colours = np.asarray(picture.convert("RGB")) * (alpha >= 128)[..., None]
            return colours if colours.any() else alpha
        return np.asarray(picture)


def _mask_labels(pixels: np.ndarray) -> tuple[np.ndarray, list[str | None]]:
    """Consecutive labels, 0 for the background, and each label's class."""
    if pixels.ndim == 3 and pixels.shape[2] > 2 and np.ptp(pixels[..., :3], axis=2).any():
        bright = pixels[..., :3] > pixels[..., :3].max() / 2
        labels = np.packbits(bright, axis=2, bitorder="little")[..., 0]
        # Paint on a white sheet, as well as on a black one.
        on_white = np.mean(labels == 7) > np.mean(labels == 0) and (labels % 7).any()
        return labels % 7 if on_white else labels, list(_MASK_COLOURS)
    grey = np.atleast_3d(pixels)[..., 0]
    values, counts = np.unique(grey, return_counts=True)
    between = counts[(values > 0.1 * values[-1]) & (values < 0.9 * values[-1])]
    soft_edged = values[-1] == 255 and len(values) > 16 and between.sum() < counts.sum() / 5
    if len(values) <= 2 or soft_edged:
        cut = (float(values[0]) + float(values[-1])) / 2 if len(values) > 1 else 0
        numbered = 0 < values[-1] < 255 and grey.dtype.kind in "iu"
        return (grey > cut).astype(np.uint8), [None, str(values[-1]) if numbered else None]
    values = np.union1d(values, [0])
    return np.searchsorted(values, grey), [f"{value:g}" for value in values]
