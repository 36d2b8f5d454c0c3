"""Measure the examples that someone drew on an image."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from marginscope.errors import InputError
from marginscope.histology.tissue import glass_colour
from marginscope.histology.vessels.examples import (
    COLOUR,
    GREY,
    LIGHTNESS,
    MOST_EXAMPLES,
    Example,
    Examples,
    boundaries,
)
from marginscope.histology.vessels.pixels import VESSEL, Classifier, appearances
from marginscope.images.regions import rasterise, read_regions
from marginscope.images.slides import Slide, Window

# ImageJ's names carry a number, and a mask has only values or colours.
_VESSEL = re.compile(r"\s*(blood\s*)?vessels?[\W\d_]*|1|red", re.IGNORECASE)
_MOST_SIDE_PX = 1024
_MOST_PIXELS = 20_000
_POINT_RADIUS_PX = 1.5
# Distances in CIELAB, where about 2 can just be seen.
_SAME = 3.0
_DISTINCT = 20.0
_LEAST_PART = 0.1
# The same vessel covers a few pixels more or fewer, according to where it lies on the grid.
_SIZE_ALLOWANCE = 0.8


@dataclass(frozen=True)
class _Patch:
    label: str
    rgb: np.ndarray
    """Evenly spread pixels from inside it, one a row."""
    area_px: float
    is_vessel: bool


def learn_examples(slide: Slide, path: Path, route: str = "auto") -> Examples:
    """``path`` holds regions drawn on ``slide``. Class Vessel is positive, and any other is not."""
    pixel_um = slide.require_pixel_size_um()
    patches = _patches(slide, path)
    if route == "auto":
        colours = np.array([appearances(p.rgb)[:, COLOUR].mean(axis=0) for p in patches])
        route = "colour" if np.abs(colours).max() > _SAME else "grey"
    channels = GREY if route == "grey" else LIGHTNESS + COLOUR
    drawn = [patch for patch in patches if patch.is_vessel]
    vessels, others = _sorted_parts(patches, channels)
    for vessel in vessels:
        nearest = min(others, key=lambda other: _distance(vessel, other, channels))
        if _distance(vessel, nearest, channels) < _SAME:
            raise InputError(
                f"In {path}, {vessel.label} looks the same as {nearest.label} on "
                f"{slide.path.name}, by the {route} route. Redraw one, and check that the "
                "examples belong to this image."
            )
    # Ink and glass are both colourless, so without this only tissue would be told from ink.
    glass = _example(
        "glass", appearances(glass_colour(np.concatenate([p.rgb for p in patches])[:, None]))
    )
    if min(glass.mean[0] - vessel.mean[0] for vessel in vessels) > _DISTINCT:
        others += (glass,)
    classifier = Classifier(boundaries(vessels, others, route))
    least_px = min(p.area_px * np.mean(classifier.flags(p.rgb) & VESSEL) for p in drawn)
    return Examples(
        drawn_on=slide.path.name,
        route="grey" if route == "grey" else "colour",
        least_area_um2=max(_SIZE_ALLOWANCE * least_px, 1) * pixel_um**2,
        vessels=vessels,
        others=others,
    )


def _patches(slide: Slide, path: Path) -> list[_Patch]:
    regions = read_regions(path, slide.shape)
    regions = [region for region in regions if not region.is_detection] or regions
    shapes = [(r.label, part) for r in regions for part in shapely.get_parts(r.geometry)]
    if len(shapes) > MOST_EXAMPLES:
        raise InputError(
            f"{path} has {len(shapes)} examples, over the limit of {MOST_EXAMPLES}. "
            "A few of each kind are enough."
        )
    if len({bool(_VESSEL.fullmatch(label)) for label, _ in shapes}) < 2:
        labels = ", ".join(sorted({label or "unclassified" for label, _ in shapes})[:10])
        raise InputError(
            f"{path} needs regions of class Vessel, and of some other class for the background "
            f"and the nuclei. It has: {labels}. In ImageJ, name the selections so."
        )
    return [_patch(slide, label, shape, path) for label, shape in shapes]


def _patch(slide: Slide, label: str, shape: BaseGeometry, path: Path) -> _Patch:
    name = f"{label or 'the unclassified region'} at {shape.centroid.x:.0f}, {shape.centroid.y:.0f}"
    shape = shape if shape.area >= 2 else shape.buffer(_POINT_RADIUS_PX)
    shape = shape.intersection(shapely.box(0, 0, slide.shape[1], slide.shape[0]))
    if shape.area:
        left, top, right, bottom = shape.bounds
        step = math.ceil(max(right - left, bottom - top) / _MOST_SIDE_PX)
        row, column = int(top / step), int(left / step)
        window = Window(row, column, int(bottom / step) + 1 - row, int(right / step) + 1 - column)
        rgb = slide.reduced(step).read(window)[rasterise(shape, window, step)]
        if len(rgb):
            some = rgb[:: math.ceil(len(rgb) / _MOST_PIXELS)]
            return _Patch(name, some, len(rgb) * step**2, bool(_VESSEL.fullmatch(label)))
    raise InputError(
        f"In {path}, {name} covers no pixel of {slide.path.name}, which is {slide.shape[1]} x "
        f"{slide.shape[0]}. Give examples drawn on this image, or saved by vessels examples."
    )


def _sorted_parts(
    patches: list[_Patch], channels: list[int]
) -> tuple[tuple[Example, ...], tuple[Example, ...]]:
    """Examples of vessel and of other things, freed of what a loose outline took in."""
    mixed = [_parts(patch, channels) for patch in patches if not patch.is_vessel]
    main_others = [parts[0] for parts in mixed]
    white = _example("white", appearances(np.full(3, 255)))

    def unlike(example: Example, those: list[Example]) -> float:
        return min(_distance(example, other, channels) for other in those)

    vessels = [
        max(_parts(patch, channels), key=lambda part: unlike(part, [*main_others, white]))
        for patch in patches
        if patch.is_vessel
    ]
    lesser = [
        part for parts in mixed for part in parts[1:] if unlike(part, vessels) > _DISTINCT / 2
    ]
    return tuple(vessels), (*main_others, *lesser)


def _parts(patch: _Patch, channels: list[int]) -> list[Example]:
    """The patch whole or, if two-means finds two distinct looks in it, those: the larger first."""
    looks = appearances(patch.rgb)
    values = looks[:, channels] - looks[:, channels].mean(axis=0)
    side = values @ np.linalg.eigh(values.T @ values)[1][:, -1] > 0
    for _ in range(8):
        if side.all() or not side.any():
            return [_example(patch.label, looks)]
        one, other = values[side].mean(axis=0), values[~side].mean(axis=0)
        side = (values - (one + other) / 2) @ (one - other) > 0
    if np.linalg.norm(one - other) < _DISTINCT or abs(side.mean() - 0.5) > 0.5 - _LEAST_PART:
        return [_example(patch.label, looks)]
    parts = sorted((looks[side], looks[~side]), key=len, reverse=True)
    return [_example(patch.label, part) for part in parts]


def _example(label: str, looks: np.ndarray) -> Example:
    mean, sd = (tuple(values.round(3).tolist()) for values in (looks.mean(0), looks.std(0)))
    return Example(label=label, mean=mean, sd=sd)


def _distance(one: Example, other: Example, channels: list[int]) -> float:
    return math.hypot(*(one.mean[channel] - other.mean[channel] for channel in channels))
