"""The four files that every analysis leaves: a table, an overlay, GeoJSON and a report."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from PIL import Image, ImageDraw, ImageFont
from shapely.geometry.base import BaseGeometry

from marginscope.files.tables import write_records
from marginscope.files.writing import replacing
from marginscope.histology.tissue import Tissue, resampled
from marginscope.images.regions_geojson import write_geojson
from marginscope.images.regions_raster import polygons_of
from marginscope.reports.lengths import length_text, round_length_um
from marginscope.reports.page import Page

Rgb = tuple[int, int, int]
_SIDE_PX = (900, 2000)
_AREA_RGB = (0, 158, 115)


class Overlay:
    """The slide's overview, to paint results on. The analysed area is outlined in green."""

    def __init__(self, tissue: Tissue, pixel_size_um: float | None) -> None:
        longest = max(tissue.overview.shape[:2])
        zoom = float(np.clip(longest, *_SIDE_PX)) / longest
        size = [max(round(n * zoom), 1) for n in tissue.overview.shape[1::-1]]
        how = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
        self.pixels = cv2.resize(tissue.overview, size, interpolation=how)
        self.downsample = tissue.downsample / zoom
        self._pixel_um = pixel_size_um and pixel_size_um * self.downsample
        self._area = tissue.area

    def tint(self, rgb: np.ndarray | Rgb, opacity: np.ndarray, downsample: float) -> None:
        """Lay colour over the slide. ``opacity`` (0 to 1) is a map with this ``downsample``."""
        layer = np.empty((*opacity.shape, 4), np.uint8)
        layer[..., :3], layer[..., 3] = rgb, np.rint(opacity * 255.0)
        layer = resampled(layer, downsample / self.downsample, self.pixels.shape, cv2.INTER_NEAREST)
        weight = layer[..., 3] * np.float32(1 / 255)
        self.pixels = cv2.blendLinear(layer[..., :3].copy(), self.pixels, weight, 1 - weight)

    def draw(self, shapes: Iterable[BaseGeometry], rgb: Rgb, width_px: int = 2) -> None:
        """Outline polygons that are in (x, y) pixels of the full slide."""
        rings = shapely.get_rings(polygons_of(shapely.GeometryCollection(list(shapes))))
        points, ring = shapely.get_coordinates(rings, return_index=True)
        sixteenths = np.rint((points / self.downsample - 0.5) * 16).astype(np.int32)
        if len(points):
            lines = np.split(sixteenths, np.flatnonzero(np.diff(ring)) + 1)
            cv2.polylines(self.pixels, lines, True, rgb, width_px, cv2.LINE_AA, shift=4)

    def picture(self, legend: Mapping[str, Rgb] | None = None) -> Image.Image:
        """The finished overlay, above a strip with its legend and scale bar."""
        if self._area is not None:
            self.draw([self._area], _AREA_RGB)
        height, width = self.pixels.shape[:2]
        width = max(width, _SIDE_PX[0])
        em = width // 70
        font = ImageFont.load_default(em)
        # The legend wraps, and leaves the right-hand quarter to the scale bar.
        x, y, places = float(em), height + 1.5 * em, []
        for text, rgb in (legend or {}).items():
            if x > em and x + 1.4 * em + font.getlength(text) > 0.74 * width:
                x, y = em, y + 1.6 * em
            places.append((x, y, text, rgb))
            x += font.getlength(text) + 3 * em
        picture = Image.new("RGB", (width, round(y + 1.5 * em)), "white")
        picture.paste(Image.fromarray(self.pixels))
        pen = ImageDraw.Draw(picture)
        for x, y, text, rgb in places:
            pen.rectangle((x, y - em / 2, x + em, y + em / 2), rgb)
            pen.text((x + 1.4 * em, y), text, "black", font, "lm")
        if self._pixel_um:
            length_um = round_length_um(width * self._pixel_um / 6)
            left = width - em - length_um / self._pixel_um
            pen.rectangle((left, y - em / 6, width - em, y + em / 6), "black")
            # Pillow's own font has no micro sign.
            pen.text(
                (left - em / 2, y), length_text(length_um).replace("µ", "u"), "black", font, "rm"
            )
        return picture


def write_outputs(
    folder: Path,
    name: str,
    *,
    records: Sequence[Mapping[str, object]],
    overlay: Image.Image,
    features: Iterable[Mapping[str, Any]],
    page: Page,
) -> None:
    """Write ``name``.csv, ``name``.geojson, overlay.png and report.html into ``folder``."""
    write_records(folder / f"{name}.csv", records)
    write_geojson(folder / f"{name}.geojson", features)
    with replacing(folder / "overlay.png") as partial:
        overlay.save(partial, "PNG", compress_level=1)
    page.save(folder / "report.html")
