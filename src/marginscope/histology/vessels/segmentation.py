"""Find every vessel of a slide at full resolution, window by window."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from marginscope.errors import InputError
from marginscope.histology.tissue import Tissue
from marginscope.histology.vessels.examples import Examples, boundaries
from marginscope.histology.vessels.pixels import DARK, VESSEL, Classifier
from marginscope.histology.vessels.runs import Objects, filled, joined, objects_in
from marginscope.images.regions import rasterise
from marginscope.images.slides import Slide, Window
from marginscope.images.windows import map_on_threads
from marginscope.progress import Progress, no_progress

MOST_RUNS = 50_000_000
_WHOLE_SLIDE_PX = 400e6
_BLACK = 24


@dataclass(frozen=True)
class Settings:
    route: str = "auto"
    sd: float = 0.0
    least_area_um2: float | None = None
    fill_lumina: bool = False
    threshold: int | None = None
    threshold_channel: str = "grey"


@dataclass(frozen=True)
class Segmentation:
    vessels: Objects
    route: str
    least_area_um2: float
    threshold: int
    threshold_areas_px: np.ndarray
    """Of the objects that plain thresholding finds, with the same least size."""


def segment(
    slide: Slide,
    tissue: Tissue,
    examples: Examples,
    settings: Settings,
    progress: Progress = no_progress,
    window_px: int = 1024,
) -> Segmentation:
    """The result is the same whatever ``window_px``."""
    route = examples.route if settings.route == "auto" else settings.route
    if route == "colour" and tissue.is_grey:
        raise InputError(
            f"{slide.path} is grey, so the colour route cannot be used. Give --route grey, or "
            "examples that were drawn on a grey image."
        )
    least_um2 = settings.least_area_um2 or examples.least_area_um2
    least_px = least_um2 / slide.require_pixel_size_um() ** 2 - 1e-6
    threshold = settings.threshold or _midway_grey(examples)
    limits = boundaries(examples.vessels, examples.others, route, settings.sd)
    classifier = Classifier(limits, threshold, settings.threshold_channel)
    view, stride, scanned = slide.reduced(), slide.shape[1] + 1, _scanned(tissue)
    # A thin wall may be under the least size until its lumen is added.
    least_piece_px = 2 * least_px**0.5 if settings.fill_lumina else least_px

    def scan(window: Window) -> tuple[Objects, Objects]:
        flags = classifier.flags(view.read(window))
        if scanned:
            flags *= scanned.mask(window)
        elif tissue.area is not None:
            flags *= rasterise(tissue.area, window)
        return (
            objects_in(flags, VESSEL, window, stride, min(least_piece_px, least_px), shapes=True),
            objects_in(flags, DARK, window, stride, least_px, shapes=False),
        )

    pieces, dark_pieces, runs = [], [], 0
    # An unstained section can pass for glass, so glass is skipped only where that saves much.
    everywhere = scanned or replace(tissue, stained=np.ones_like(tissue.stained))
    searched = tissue if math.prod(slide.shape) > _WHOLE_SLIDE_PX else everywhere
    windows = searched.windows(view, window_px, margin_px=32)
    for piece, dark_piece in map_on_threads(scan, windows, "Finding vessels", progress):
        pieces.append(piece)
        dark_pieces.append(dark_piece)
        if (runs := runs + len(piece.starts)) > MOST_RUNS:
            raise InputError(
                f"So much of {slide.path} looks like vessel that it passes the limit of "
                f"{MOST_RUNS:,} runs of pixels. Add examples of what is not vessel, or count a "
                "part of it with --regions."
            )
    vessels, dark_px = joined(pieces), joined(dark_pieces).areas_px
    pieces.clear()
    if settings.fill_lumina:
        vessels = filled(vessels)
    vessels = vessels.only(vessels.areas_px >= least_px)
    return Segmentation(vessels, route, least_um2, threshold, dark_px[dark_px >= least_px])


def _midway_grey(examples: Examples) -> int:
    """Where a person would put the threshold: halfway from the vessels to the lightest tissue."""
    vessel = np.mean([example.mean[3] for example in examples.vessels])
    drawn = [example.mean[3] for example in examples.others if example.label != "glass"]
    return round(2.55 * (vessel + max(drawn, default=100)) / 2)


def _scanned(tissue: Tissue) -> Tissue | None:
    """A mask that leaves out the black which fills the gaps of a mosaic, if there is any.

    Unlike an inked vessel that the image's edge cuts, it runs a long way along that edge.
    """
    rim = np.ones(tissue.stained.shape, bool)
    rim[1:-1, 1:-1] = False
    least_rim_px = min(rim.shape) / 4
    black = cv2.inRange(tissue.overview, (0, 0, 0), (_BLACK,) * 3) * ~tissue.stained
    if np.count_nonzero(black[rim]) < least_rim_px:
        return None
    count, labels = cv2.connectedComponents(black)
    filling = np.bincount(labels[rim], minlength=count) >= least_rim_px
    filling[0] = False
    blank = cv2.dilate(filling[labels].view(np.uint8), np.ones((5, 5), np.uint8))
    return replace(tissue, stained=blank == 0)
