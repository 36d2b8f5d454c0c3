"""The AI score of a tumour: the mean, over sampled boxes, of the red light that DAB passes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from marginscope.errors import InputError
from marginscope.histology.ihc.clusters import CLASSES, classify_box
from marginscope.histology.ihc.sampling import in_strips, sample_boxes
from marginscope.histology.tissue import Tissue
from marginscope.images.slides import Slide, View, Window
from marginscope.images.windows import map_on_threads
from marginscope.progress import Progress, no_progress

LEAST_SAMPLED_BOXES = 30
# The paper's x5 is 1.8 µm a pixel, and its x10 is 0.9.
_PIXEL_UM_AT_X1 = 9.0
_BOX_PX = (8, 4096)
_LEAST_TISSUE_SHARE = 0.1


@dataclass(frozen=True)
class Plan:
    """How a tumour is sampled."""

    sampling: float = 0.25
    magnification: float = 5.0
    box_um: float = 115.0
    seed: int = 0

    def view_of(self, slide: Slide) -> tuple[View, int]:
        """The slide at this magnification, but never enlarged, and a box's side in its pixels."""
        view = slide.at(max(_PIXEL_UM_AT_X1 / self.magnification, slide.require_pixel_size_um()))
        box_px = round(self.box_um / view.pixel_size_um)
        if not _BOX_PX[0] <= box_px <= _BOX_PX[1]:
            raise InputError(
                f"A box of {self.box_um:g} µm is {box_px} pixels wide in {slide.path}, and must be "
                f"{_BOX_PX[0]} to {_BOX_PX[1]}. Check --box-um and --pixel-size-um."
            )
        return view, box_px


@dataclass(frozen=True)
class Box:
    window: Window
    tissue_px: int
    areas_px: np.ndarray
    """Of each intensity class, from the strongest."""
    red_sums: np.ndarray
    ai_score: float | None
    """None if the box has no DAB."""
    density_sum: float
    """Optical density in blue, summed over the DAB."""


@dataclass(frozen=True)
class Score:
    view: View
    tissue: Tissue
    boxes: list[Box]
    """Those with tissue, stained or not."""
    glass_boxes: int
    sampling: float
    labels: np.ndarray
    """The intensity classes, as in ``Classes``, in the overview's pixels."""
    note: str

    @property
    def box_scores(self) -> list[float]:
        return [box.ai_score for box in self.boxes if box.ai_score is not None]

    def summary(self) -> dict[str, Any]:
        scores = self.box_scores
        tissue_px = sum(box.tissue_px for box in self.boxes)
        stained_px = sum(box.tissue_px for box in self.boxes if box.ai_score is not None)
        dab_px = sum(int(box.areas_px.sum()) for box in self.boxes)
        pixel_mm = self.view.pixel_size_um / 1000
        overview_mm = pixel_mm * self.tissue.downsample / self.view.downsample
        return {
            "ai_score": float(np.mean(scores)) if scores else None,
            "stained_fraction": stained_px / tissue_px,
            "dab_area_fraction": dab_px / tissue_px,
            "dab_density": sum(box.density_sum for box in self.boxes) / dab_px if dab_px else None,
            "box_score_sd": float(np.std(scores, ddof=1)) if len(scores) > 1 else None,
            "boxes": len(self.boxes),
            "stained_boxes": len(scores),
            "glass_boxes": self.glass_boxes,
            "sampling": self.sampling,
            "sampled_mm2": tissue_px * pixel_mm**2,
            "tumour_mm2": np.count_nonzero(self.tissue.selected) * overview_mm**2,
            "analysed_pixel_um": self.view.pixel_size_um,
            "note": self.note,
        }

    def records(self) -> list[dict[str, Any]]:
        """A row for each box. Positions are of its top-left corner."""
        pixel_um = self.view.pixel_size_um
        records = []
        for number, box in enumerate(self.boxes, 1):
            record = {
                "box": number,
                "x_um": box.window.column * pixel_um,
                "y_um": box.window.row * pixel_um,
                "stained": box.ai_score is not None,
                "ai_score": box.ai_score,
                "tissue_um2": box.tissue_px * pixel_um**2,
                "dab_um2": box.areas_px.sum() * pixel_um**2,
            }
            for name, area_px, red_sum in zip(CLASSES, box.areas_px, box.red_sums, strict=True):
                record[f"{name}_um2"] = area_px * pixel_um**2
                record[f"{name}_mean_red"] = red_sum / area_px if area_px else None
            records.append(record)
        return records


def score_tumour(
    slide: Slide, tissue: Tissue, plan: Plan, progress: Progress = no_progress
) -> Score:
    """Score a sample of boxes, or all of them where a sample could mislead."""
    view, box_px = plan.view_of(slide)
    if tissue.is_grey:
        raise InputError(f"{slide.path} is grey, so DAB cannot be told apart. Give a colour image.")
    notes, sampling = [], plan.sampling
    windows = sample_boxes(tissue, view, box_px, sampling, plan.seed)
    labels = np.zeros(tissue.stained.shape, np.uint8)
    if sampling < 1 and len(windows) < LEAST_SAMPLED_BOXES:
        notes.append("The tumour is too small to sample, so all of it was scored.")
        windows = []
    boxes, glass_boxes = _measure(view, tissue, windows, labels, progress)
    if sampling < 1 and all(box.ai_score is None for box in boxes):
        notes = notes or ["The sample held no DAB, so all of the tumour was scored."]
        sampling = 1.0
        windows = sample_boxes(tissue, view, box_px, sampling, plan.seed)
        boxes, glass_boxes = _measure(view, tissue, windows, labels, progress)
    if not boxes:
        raise InputError(
            f"The tumour in {slide.path} is under a pixel wide at {view.pixel_size_um:.3g} µm a "
            "pixel. Check --pixel-size-um and the regions."
        )
    if all(box.ai_score is None for box in boxes):
        notes = ["No DAB was found in any box of the tumour, so there is no score."]
    return Score(view, tissue, boxes, glass_boxes, sampling, labels, " ".join(notes))


def _measure(
    view: View, tissue: Tissue, windows: list[Window], labels: np.ndarray, progress: Progress
) -> tuple[list[Box], int]:
    """The boxes with tissue, and how many were glass. Their classes are painted on ``labels``."""
    densities = np.log10(tissue.glass_rgb[2] / np.maximum(np.arange(256), 1))

    def measure_strip(strip: list[Window]) -> list[Box]:
        first, last = strip[0], strip[-1]
        span = first._replace(width=last.column + last.width - first.column)
        rgb, inside = view.read(span), tissue.mask(span, view.downsample)
        painted = np.zeros(inside.shape, np.uint8)
        boxes = []
        for window in strip:
            part = window.slices(span)
            found = classify_box(rgb[part], inside[part], tissue.glass_rgb)
            painted[part] = found.labels
            tissue_px = int(np.count_nonzero(inside[part]))
            density = float(densities[rgb[part][..., 2][found.labels > 0]].sum())
            boxes.append(
                Box(window, tissue_px, found.areas_px, found.red_sums, found.ai_score, density)
            )
        _paint(labels, painted, span, tissue.downsample / view.downsample)
        return boxes

    if not windows:
        return [], 0
    strips = map_on_threads(measure_strip, in_strips(windows), "Scoring boxes", progress)
    boxes = [box for strip in strips for box in strip]
    # A sliver at the tissue's edge would count for as much in the score as a full box, so it is
    # kept only if it holds the only DAB.
    least_px = _LEAST_TISSUE_SHARE * max(box.tissue_px for box in boxes)
    kept = [box for box in boxes if box.tissue_px > least_px]
    if all(box.ai_score is None for box in kept):
        kept = [box for box in boxes if box.tissue_px > least_px or box.ai_score is not None]
    return kept, len(boxes) - len(kept)


def _paint(overview: np.ndarray, painted: np.ndarray, span: Window, scale: float) -> None:
    """Give each of the overview's pixels the label that lies under its centre."""
    sources, targets = [], []
    for part, size in zip(span.slices(), overview.shape, strict=True):
        under = ((np.arange(size) + 0.5) * scale).astype(int)
        target = slice(*np.searchsorted(under, (part.start, part.stop)))
        sources.append(under[target] - part.start)
        targets.append(target)
    overview[tuple(targets)] = painted[np.ix_(*sources)]
