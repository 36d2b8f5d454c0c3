"""Map viable tumour, necrosis and host tissue over a whole slide."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import cv2
import numpy as np

from marginscope.errors import InputError
from marginscope.histology.tissue import Tissue, has_colour, resampled
from marginscope.histology.viability.model import HOST, NECROTIC, VIABLE, ViabilityModel
from marginscope.histology.viability.texture import CELL_PX, WINDOW_PX, window_sums
from marginscope.histology.viability.windows import LEAST_TISSUE, PIECE_PX, window_starts
from marginscope.images.slides import Slide, View, Window
from marginscope.images.windows import map_on_threads
from marginscope.progress import Progress, no_progress

# A window, the smoothing and the interpolation together carry a score this far.
_REACH_PX = 4 * CELL_PX
_MOST_UNFAMILIAR = 0.5


class Finding(IntEnum):
    """The first three are a model's classes. ``BLURRED`` and ``FRAGMENTS`` are not assessed."""

    VIABLE = 0
    NECROTIC = 1
    NON_TUMOUR = 2
    BLURRED = 3
    FRAGMENTS = 4
    GLASS = 5


@dataclass(frozen=True)
class ViabilityMap:
    """Results in the pixels of the slide's overview."""

    findings: np.ndarray
    lead: np.ndarray
    """From -1 for surely necrotic to 1 for surely viable."""
    unfamiliar: np.ndarray | None
    """Tumour that is unlike the model's examples of it, if the model can tell."""
    tissue: Tissue
    slide_pixel_um: float

    def areas_mm2(self) -> dict[Finding, float]:
        pixel_mm2 = (self.slide_pixel_um * self.tissue.downsample / 1000) ** 2
        return {
            f: np.count_nonzero(self.findings == f) * pixel_mm2
            for f in Finding
            if f != Finding.GLASS
        }

    def summary(self) -> dict[str, Any]:
        """``viable_fraction`` is of the tumour that was assessed, and ``None`` without any."""
        areas = self.areas_mm2()
        tumour = areas[Finding.VIABLE] + areas[Finding.NECROTIC]
        assessed = (tumour + areas[Finding.NON_TUMOUR]) / sum(areas.values())
        notes = []
        if assessed < 0.9:
            blurred = areas[Finding.BLURRED] > areas[Finding.FRAGMENTS]
            why = "blurred" if blurred else "in pieces too small to judge"
            notes.append(
                f"{1 - assessed:.0%} of the tissue was not assessed, mostly because it is {why}."
            )
        if assessed and not tumour:
            notes.append("No tumour was found in the tissue that was assessed.")
        unfamiliar = None
        if tumour and self.unfamiliar is not None:
            unfamiliar = float(self.unfamiliar[self.findings <= Finding.NECROTIC].mean())
            if unfamiliar > _MOST_UNFAMILIAR:
                notes.append(
                    f"Do not rely on this: {unfamiliar:.0%} of what was called tumour is unlike "
                    "the tumour in training, and may be normal tissue. Add such tissue to the "
                    "examples and train again."
                )
        return {
            "viable_fraction": areas[Finding.VIABLE] / tumour if tumour else None,
            "assessed_fraction": assessed,
            "unfamiliar_fraction": unfamiliar,
            "tumour_mm2": tumour,
            **{f"{finding.name.lower()}_mm2": area for finding, area in areas.items()},
            "note": " ".join(notes),
        }


def map_viability(
    slide: Slide,
    tissue: Tissue,
    model: ViabilityModel,
    progress: Progress = no_progress,
    piece_px: int = PIECE_PX,
) -> ViabilityMap:
    """Average the scores of the sharp windows over each cell, smooth them, and take the best."""
    if model.needs_colour and not has_colour(tissue.overview):
        raise InputError(
            f"{slide.path} is grey, and this model needs colour to find nuclei. Give the colour "
            "image, or train with --method paper."
        )
    view = model.view_of(slide)
    windows = _window_scores(view, tissue, model, progress, piece_px)
    cells = window_sums(np.pad(windows, ((1, 1), (1, 1), (0, 0))))
    sharp, blurred = cells[..., 3], cells[..., 4]
    smooth = cv2.GaussianBlur(cells[..., :4].copy(), (5, 5), 1.0, borderType=cv2.BORDER_CONSTANT)
    scores = smooth[..., :3] / np.maximum(smooth[..., 3:], 1e-9)

    def enlarged(grid: np.ndarray, how: int) -> np.ndarray:
        return resampled(
            grid, view.downsample * CELL_PX / tissue.downsample, tissue.stained.shape, how
        )

    scores = enlarged(scores, cv2.INTER_LINEAR)
    unseen = np.select([blurred > sharp, sharp == 0], [Finding.BLURRED, Finding.FRAGMENTS])
    findings = np.maximum(
        model.decide(scores), enlarged(unseen.astype(np.uint8), cv2.INTER_NEAREST)
    )
    findings[~tissue.selected] = Finding.GLASS
    lead = scores[..., VIABLE] - scores[..., NECROTIC]
    # Decision values lie about 2 apart when the SVMs are sure; probabilities, 1.
    lead = np.clip(lead / 2 if model.method == "paper" else lead, -1, 1)
    # It stays in the areas: viable tumour varies more than necrosis does, so leaving out what is
    # unfamiliar would lower the viable fraction.
    unfamiliar = None
    if model.familiar:
        outvoted = enlarged((cells[..., 5] > 0).astype(np.uint8), cv2.INTER_NEAREST)
        unfamiliar = (outvoted > 0) & (findings <= Finding.NECROTIC)
    return ViabilityMap(findings, lead, unfamiliar, tissue, slide.require_pixel_size_um())


def _window_scores(
    view: View, tissue: Tissue, model: ViabilityModel, progress: Progress, piece_px: int
) -> np.ndarray:
    """Six numbers a window: three weighted scores, its weight if sharp and if blurred, and a vote.

    Only tumour votes: with its weight if it is unfamiliar, and against that otherwise.
    """
    starts = window_starts(view)
    near = tissue.windows(
        view,
        piece_px,
        margin_px=_REACH_PX,
        least_px=LEAST_TISSUE / 4 * min(WINDOW_PX, *view.shape) ** 2,
    )
    pieces = [piece for piece in map(starts.overlap, near) if piece.height and piece.width]

    def score(piece: Window) -> np.ndarray:
        windows = model.describer.describe(view, piece, tissue.glass_rgb)
        weight = np.where(windows.tissue >= LEAST_TISSUE, windows.tissue * windows.inside, 0)
        sharp = weight * (windows.sharpness >= model.least_sharpness)
        scores = model.scores(windows.features)
        vote = sharp * (model.decide(scores) != HOST)
        if model.familiar:
            vote *= np.where(model.familiar.excludes(windows.features), 1, -1)
        return np.dstack([scores * sharp[..., None], sharp, weight - sharp, vote])

    grid = np.zeros((starts.height // CELL_PX, starts.width // CELL_PX, 6), np.float32)
    for piece, scored in zip(
        pieces, map_on_threads(score, pieces, "Classifying tissue", progress), strict=True
    ):
        grid[Window(*(n // CELL_PX for n in piece)).slices()] = scored
    return grid
