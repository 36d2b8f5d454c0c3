"""What the pyramid renders: a face's mosaic in one of its layers, or a histology slide."""

import math
import threading
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.console.boxes import XY, Box
from marginscope.console.palette import CANVAS, YELLOW, rgb
from marginscope.console.tile_pixels import Channel, TilePixels
from marginscope.images.slides import Slide, Window
from marginscope.mosaic.blending import blend
from marginscope.mosaic.layout import Layout
from marginscope.mosaic.overlap import Image
from marginscope.mosaic.rendering import reduce_tile
from marginscope.scan.pictures import as_grey
from marginscope.scoring.model import Model
from marginscope.scoring.segmentation import label_nuclei
from marginscope.sectioning.staining import virtual_he

Layer = Literal["section", "widefield", "nuclei", "he"]

COARSEST_OUTLINES = 2
"""Nuclei are outlined only up to this reduction; beyond it they are smaller than their lines."""

_CANVAS_BGRA = (*rgb(CANVAS)[::-1], 255)
_OUTLINE_BGRA = (*rgb(YELLOW)[::-1], 255)
# The scale leaves headroom above the nuclei, which a screen does not need.
_WHITE_OVER_SCALE = 0.75
# Fresh muscle is bright in both images, and at full dose would be as dark as its nuclei.
_DILUTION = 1.8
_CONTEXT_PX = 32


class Mosaic:
    """Where a face's tiles lie, and their pixels. A scan adds to it while it is being drawn."""

    def __init__(
        self,
        pixels: TilePixels,
        tile_shape: tuple[int, int],
        pixel_size_um: float,
        corners_xy_um: Mapping[int, XY],
        *,
        origin_xy_um: XY = (0.0, 0.0),
        overviews: Mapping[int, Image] | None = None,
    ) -> None:
        self.pixels, self.pixel_size_um = pixels, pixel_size_um
        # Within a pixel of zero, so that blocks from before the final stitch still line up.
        self.corner_xy_um = origin_xy_um[0] % pixel_size_um, origin_xy_um[1] % pixel_size_um
        self._tile_shape, self._origin_xy_um = tile_shape, origin_xy_um
        self._overviews = dict(overviews or {})
        self._layout, self._lock = Layout(), threading.Lock()
        self.boxes: dict[int, Box] = {}
        for site, xy_um in corners_xy_um.items():
            self._layout.put(site, (*self._rc_px(xy_um), *tile_shape))
            self.boxes[site] = self._box(xy_um)
        self.extent = reduce(Box.joined, self.boxes.values()) if self.boxes else None

    def place(self, site: int, xy_um: XY) -> Box:
        """Add or move a tile, and give the part of the face that changed."""
        box = self._box(xy_um)
        with self._lock:
            changed = box.joined(self.boxes.get(site, box))
            self._layout.put(site, (*self._rc_px(xy_um), *self._tile_shape))
            self.boxes = self.boxes | {site: box}
            self.extent = box.joined(self.extent or box)
        return changed

    def read(self, window: Window, reduction: int, channel: Channel) -> Image:
        """NaN where no tile lies."""
        with self._lock:
            row, column, height, width = (side * reduction for side in window)
            sites = self._layout.meeting((row, column, height, width))
            origins = {site: self._layout.boxes[site][:2] for site in sites}
        if channel == "section" and any(reduction % step == 0 for step in self._overviews):
            return self._from_overview(window, reduction, origins)
        tiles = (
            ((top / reduction, left / reduction), image)
            for site, (top, left) in origins.items()
            if (image := self.pixels.get(site, channel, reduction)) is not None
        )
        return blend(window, tiles, fill=math.nan)

    def _from_overview(self, window: Window, reduction: int, origins: Mapping[int, XY]) -> Image:
        """The stitched section that came with the result spares reading every tile."""
        if (overview := self._overviews.get(reduction)) is None:
            step = max(step for step in self._overviews if reduction % step == 0)
            overview = reduce_tile(self._overviews[step], reduction // step)
            self._overviews[reduction] = overview
        top, left = self._rc_px(self._origin_xy_um)
        image = blend(window, [((top / reduction, left / reduction), overview)])
        covered = np.zeros(image.shape, np.bool_)
        height, width = (math.ceil(side / reduction) for side in self._tile_shape)
        for top, left in origins.values():
            tile = Window(round(top / reduction), round(left / reduction), height, width)
            covered[tile.overlap(window).slices(window)] = True
        image[~covered] = math.nan
        return image

    def _rc_px(self, xy_um: XY) -> tuple[float, float]:
        x_um, y_um = xy_um[0] - self.corner_xy_um[0], xy_um[1] - self.corner_xy_um[1]
        return y_um / self.pixel_size_um, x_um / self.pixel_size_um

    def _box(self, xy_um: XY) -> Box:
        rows, columns = self._tile_shape
        return Box(*xy_um, columns * self.pixel_size_um, rows * self.pixel_size_um)


@dataclass(frozen=True)
class FacePicture:
    mosaic: Mosaic
    layer: Layer
    scale: float | None
    model: Model
    brightness: float = 1.0

    @property
    def corner_xy(self) -> XY:
        return self.mosaic.corner_xy_um

    @property
    def pixel_size(self) -> float:
        return self.mosaic.pixel_size_um

    @property
    def extent(self) -> Box:
        return self.mosaic.extent or Box(0, 0, 0, 0)

    @property
    def finest_level(self) -> int:
        """Outlines are drawn enlarged, or they would cover the nuclei."""
        return -2 if self.layer == "nuclei" else 0

    @property
    def look(self) -> Hashable:
        widefield = self._white("widefield") if self.layer in ("widefield", "he") else None
        return self.mosaic, self.layer, self._white("section"), widefield

    def render(self, window: Window, reduction: float) -> NDArray[np.uint8]:
        if self.layer == "nuclei" and reduction <= COARSEST_OUTLINES:
            return self._outlined(window, reduction)
        channel: Channel = "widefield" if self.layer == "widefield" else "section"
        image = self.mosaic.read(window, int(reduction), channel)
        if self.layer != "he":
            return self._grey(image, channel)
        widefield = self.mosaic.read(window, int(reduction), "widefield")
        whites = _DILUTION * self._white("section"), _DILUTION * self._white("widefield")
        stained = virtual_he(np.nan_to_num(image), np.nan_to_num(widefield), *whites)
        return _on_canvas(cv2.cvtColor(stained, cv2.COLOR_RGB2BGRA), np.isnan(image))

    def _white(self, channel: Channel) -> float:
        if channel == "section" and self.scale:
            return _WHITE_OVER_SCALE * self.scale / self.brightness
        return (self.mosaic.pixels.brightest[channel] or 1.0) / self.brightness

    def _grey(self, image: Image, channel: Channel) -> NDArray[np.uint8]:
        grey = as_grey(np.fmax(image, 0), self._white(channel))
        return _on_canvas(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGRA), np.isnan(image))

    def _outlined(self, window: Window, reduction: float) -> NDArray[np.uint8]:
        row, column, height, width = (math.floor(side * reduction) for side in window)
        full = Window(row, column, height, width).grown(_CONTEXT_PX)
        section = self.mosaic.read(full, 1, "section")
        labels = label_nuclei(np.nan_to_num(section), self.pixel_size, self.scale, self.model)
        drawn = Window(*(round(side / reduction) for side in full))
        size = drawn.width, drawn.height
        picture = np.asarray(cv2.resize(self._grey(section, "section"), size), np.uint8)
        enlarged = cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
        labelled = enlarged.astype(np.float32)
        cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
        picture[cv2.dilate(labelled, cross) != labelled] = _OUTLINE_BGRA
        return np.ascontiguousarray(picture[window.slices(drawn)])


@dataclass(frozen=True)
class SlidePicture:
    """Its plane is in µm if the slide states a pixel size, and otherwise in pixels."""

    slide: Slide
    corner_xy: XY = (0.0, 0.0)
    finest_level: int = 0
    look: Hashable = None

    @property
    def pixel_size(self) -> float:
        return self.slide.pixel_size_um or 1.0

    @property
    def extent(self) -> Box:
        rows, columns = self.slide.shape
        return Box(0, 0, columns * self.pixel_size, rows * self.pixel_size)

    def render(self, window: Window, reduction: float) -> NDArray[np.uint8]:
        view = self.slide.reduced(reduction)
        picture = np.full((window.height, window.width, 4), _CANVAS_BGRA, np.uint8)
        inside = window.overlap(view.whole)
        if inside.height and inside.width:
            picture[inside.slices(window)] = cv2.cvtColor(view.read(inside), cv2.COLOR_RGB2BGRA)
        return picture


def _on_canvas(picture: NDArray, empty: NDArray[np.bool_]) -> NDArray[np.uint8]:
    packed = picture.view(np.uint32)[..., 0]
    packed[empty] = np.array(_CANVAS_BGRA, np.uint8).view(np.uint32)[0]
    return picture
