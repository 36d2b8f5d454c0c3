"""Labelled regions drawn on a picture, kept in a GeoJSON file that QuPath opens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import NDArray

from marginscope.console.boxes import XY, Box
from marginscope.console.palette import REGION_COLOURS, region_colour, rgb
from marginscope.errors import InputError
from marginscope.files.text import read_json
from marginscope.images.regions_formats import MOST_MB, Region, geojson_regions
from marginscope.images.regions_geojson import feature, write_geojson
from marginscope.images.regions_raster import polygons_of
from marginscope.images.slides import blaming

_MOST_SHOWN = 2000


@dataclass(frozen=True, eq=False)
class Outline:
    region: Region
    label: str
    area: float
    box: Box
    rings: list[NDArray[np.float64]]
    """Closed lines of (x, y) in the viewer's plane."""


@dataclass(frozen=True, eq=False)
class Drawing:
    """The file is in the picture's pixels, whose (0, 0) lies at ``corner_xy`` in the viewer.

    Each change is on the disk before it is returned. Objects that other programs wrote are kept
    as they were written.
    """

    path: Path
    corner_xy: XY
    pixel_size: float
    regions: tuple[Region, ...] = ()
    features: tuple[Any, ...] = ()

    @classmethod
    def load(cls, path: Path, corner_xy: XY, pixel_size: float) -> Self:
        if not path.exists():
            return cls(path, corner_xy, pixel_size)
        with blaming(path):
            regions, data = geojson_regions(path), read_json(path, MOST_MB)
            features = data if isinstance(data, list) else data.get("features", [data])
            features = [feature(item) if "coordinates" in item else item for item in features]
        return cls(path, corner_xy, pixel_size, tuple(regions), tuple(features))

    @cached_property
    def outlines(self) -> list[Outline]:
        """Of the last regions in the file, which may hold every cell of a slide."""
        return [self._outline(region) for region in self.regions[-_MOST_SHOWN:]]

    def with_region(self, label: str, points_xy: Sequence[XY]) -> Self:
        if not (label := label.strip()):
            raise InputError("A region needs a class, such as Tumor. Choose or type one.")
        shape = shapely.Polygon()
        if len(points_xy) >= 3:
            pixels = np.round((np.array(points_xy) - self.corner_xy) / self.pixel_size, 1)
            # A freehand line often crosses itself.
            shape = shapely.make_valid(
                shapely.Polygon(pixels), method="structure", keep_collapsed=False
            )
        if shape.area < 1:
            raise InputError("That line encloses nothing. Drag right round the region.")
        colour = rgb(region_colour(label)) if label in REGION_COLOURS else None
        added = feature(shape, label, colour_rgb=colour)
        return replace(self, features=(*self.features, added)).saved()

    def without(self, outline: Outline) -> Self:
        if len(self.regions) != len(self.features):
            raise InputError(f"{self.path} holds nested objects. Delete from it in QuPath.")
        if outline.region not in self.regions:
            return self
        index = self.regions.index(outline.region)
        return replace(self, features=self.features[:index] + self.features[index + 1 :]).saved()

    def saved(self) -> Self:
        write_geojson(self.path, self.features)
        return self.load(self.path, self.corner_xy, self.pixel_size)

    def _outline(self, region: Region) -> Outline:
        rings = shapely.get_rings(list(polygons_of(region.geometry)))
        corners = np.reshape(region.geometry.bounds, (2, 2)) * self.pixel_size + self.corner_xy
        return Outline(
            region,
            region.label or "Unclassified",
            region.geometry.area * self.pixel_size**2,
            Box.between(*corners.tolist()),
            [shapely.get_coordinates(ring) * self.pixel_size + self.corner_xy for ring in rings],
        )
