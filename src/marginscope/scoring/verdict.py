"""The verdict on a face. What was not seen is never negative."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.errors import InputError
from marginscope.scoring.foci import Focus, find_clusters, patch_areas_mm2, patches
from marginscope.scoring.model import Model
from marginscope.scoring.probability import ProbabilityMap
from marginscope.status import Status

Verdict = Literal["suspicious", "no-focus-found", "incomplete"]
Mask = NDArray[np.bool_]
_MOST_SMALLER_CLUSTERS = 20


@dataclass(frozen=True)
class FaceResult:
    verdict: Verdict
    reasons: tuple[str, ...]
    foci: tuple[Focus, ...]
    smaller_clusters: tuple[Focus, ...]
    """The strongest of the clusters that fall short of a focus."""
    positive_fraction: float
    assessed_fraction: float
    assessed_mm2: float
    unseen_mm2: Mapping[str, float]
    least_focus_um: float
    rule_tested_on: str


def judge_face(
    scores: ProbabilityMap,
    model: Model,
    *,
    edge_is_meant: bool,
    doubts: Sequence[str] = (),
    threshold: float | None = None,
) -> FaceResult:
    """``suspicious`` if there is a focus; else ``incomplete`` if one could have been missed.

    ``edge_is_meant`` records that only part of the tissue was to be scanned. Each of the
    ``doubts`` is a sentence that rules out ``no-focus-found``.
    """
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"A threshold of {threshold} is no probability. Give one from 0 to 1.")
    rule = model.focus_rule
    status, share = _with_holes_missing(scores)
    assessed = status == Status.ASSESSED
    positive = scores.positive(threshold or model.threshold)
    foci, smaller = find_clusters(scores, positive, rule.least_area_mm2, _MOST_SMALLER_CLUSTERS)
    areas_mm2 = np.bincount(status.ravel(), share.ravel(), len(Status)) * (scores.bin_um / 1e3) ** 2
    assessed_mm2 = float(areas_mm2[Status.ASSESSED])

    def large(mask: Mask) -> NDArray[np.int32]:
        """Labels for those patches of ``mask`` that could hold the least focus."""
        labels, count = patches(mask)
        areas = patch_areas_mm2(labels, count, share, scores.bin_um)
        return labels * (areas >= rule.least_area_mm2)[labels]

    unseen = status > Status.GLASS
    hiding = unseen & (large(unseen | positive) > 0)
    gaps = [*doubts, *_unseen_reasons(status, share, hiding if assessed_mm2 else unseen, scores)]
    if not assessed_mm2:
        gaps.append("No tissue was assessed.")
    elif areas_mm2.sum() < rule.least_area_mm2:
        gaps.append("The tissue that was assessed is smaller than the least focus.")
    if not edge_is_meant and large(assessed | unseen)[_beside_outside(status)].any():
        gaps.append("Tissue runs past the scanned area.")

    verdict: Verdict = "suspicious" if foci else "incomplete" if gaps else "no-focus-found"
    positive_mm2 = float(share[positive].sum(dtype=float)) * (scores.bin_um / 1e3) ** 2
    return FaceResult(
        verdict=verdict,
        reasons=(*_findings(verdict, foci, rule.least_diameter_um), *gaps),
        foci=foci,
        smaller_clusters=smaller,
        positive_fraction=min(positive_mm2 / assessed_mm2, 1.0) if assessed_mm2 else 0.0,
        assessed_fraction=assessed_mm2 / float(areas_mm2.sum()) if assessed_mm2 else 0.0,
        assessed_mm2=assessed_mm2,
        unseen_mm2={s.label: float(areas_mm2[s]) for s in Status if s.unseen and areas_mm2[s]},
        least_focus_um=rule.least_diameter_um,
        rule_tested_on=rule.tested_on,
    )


def _findings(verdict: Verdict, foci: Sequence[Focus], least_um: float) -> list[str]:
    if verdict == "suspicious":
        across = f"{max(focus.diameter_um for focus in foci) / 1000:.2f} mm across"
        if len(foci) == 1:
            return [f"One focus was found, {across}."]
        return [f"{len(foci)} foci were found; the largest is {across}."]
    if verdict == "no-focus-found":
        return [f"No focus of {least_um / 1000:.2f} mm or more was found."]
    return []


def _unseen_reasons(
    status: NDArray[np.uint8], share: NDArray[np.float32], where: Mask, scores: ProbabilityMap
) -> list[str]:
    areas_mm2 = np.bincount(status[where], share[where], len(Status)) * (scores.bin_um / 1e3) ** 2
    return [
        f"{float(f'{areas_mm2[cause]:.3g}'):g} mm² was not assessed: {Status(cause).reason}."
        for cause in np.argsort(-areas_mm2, kind="stable")
        if areas_mm2[cause]
    ]


def _with_holes_missing(scores: ProbabilityMap) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """A gap that tiles enclose and that tissue reaches is unseen tissue, not the scan's edge."""
    status = scores.status
    labels, count = patches(status == Status.OUTSIDE, connectivity=4)
    is_hole = np.zeros(count, np.bool_)
    is_hole[labels[_grown((status == Status.ASSESSED) | (status > Status.GLASS), 0)]] = True
    for border in (0, labels[0], labels[-1], labels[:, 0], labels[:, -1]):
        is_hole[border] = False
    holes = is_hole[labels]
    return (
        np.where(holes, np.uint8(Status.MISSING), status),
        np.where(holes, np.float32(1), scores.tissue_share),
    )


def _beside_outside(status: NDArray[np.uint8]) -> Mask:
    return _grown(status == Status.OUTSIDE, beyond_the_grid=1)


def _grown(mask: Mask, beyond_the_grid: int) -> Mask:
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    return cv2.dilate(mask.astype(np.uint8), cross, borderValue=(beyond_the_grid,)) > 0
