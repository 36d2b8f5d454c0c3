"""What neighbouring tiles say about each other: whether they match, and what lies between."""

from collections.abc import Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.mosaic.layout import Layout
from marginscope.mosaic.placement import Placement
from marginscope.scan.tile import TileScore
from marginscope.scoring.probability import ProbabilityMap
from marginscope.scoring.segmentation import TileNuclei
from marginscope.status import Status

# Registration is sure to succeed in an overlap this wide that holds this many nuclei.
_SURE_OVERLAP_PX, _SURE_NUCLEI = 48, 40
_LIKELY_OVERLAP_PX, _LIKELY_NUCLEI = 32, 8
# Less than either may be the specimen's edge, which two tiles need not put in the same cell.
_CONTRADICTING_NUCLEI, _CONTRADICTING_SHARE = 12, 0.6
# The outline of stitched tiles has steps of up to the stage's error, which are no gaps.
_SHALLOWEST_GAP_UM = 300.0


def unmatched(layout: Layout, placement: Placement, scores: Mapping[int, TileScore]) -> set[int]:
    """Tiles that ought to match an earlier neighbour and do not: tissue may have gone unseen."""
    group = {site: {site} for site in scores}
    for a, b in placement.links:
        if a in group and b in group and group[a] is not group[b]:
            small, large = sorted((group[a], group[b]), key=len)
            large |= small
            group.update(dict.fromkeys(small, large))
    sure, likely = set(), []
    for site, box in layout.boxes.items():
        for other, (height, width) in layout.meeting(box).items():
            if other >= site or group[site] is group[other]:
                continue
            fewer, more = sorted(
                _nuclei_under(scores[a].nuclei, layout, a, b)
                for a, b in ((site, other), (other, site))
            )
            # Of two tiles in one place, the barer may be the one that is scored.
            stacked = 2 * height * width > box[2] * box[3]
            nuclei = more if stacked else fewer
            if min(height, width) >= _SURE_OVERLAP_PX and nuclei >= _SURE_NUCLEI:
                sure.add(site)
            if min(height, width) >= _LIKELY_OVERLAP_PX and nuclei >= _LIKELY_NUCLEI:
                likely.append(site)
    # One such failure is chance. Where most fail, the pixel size or the axes are wrong.
    return sure.union(likely) if len(likely) > max(len(placement.links), 1) else sure


def doubtful_glass(
    layout: Layout, scores: Mapping[int, TileScore], *, lamp_checked: bool
) -> set[int]:
    """Empty tiles that may be unlit tissue.

    Those are the ones where a neighbour shows tissue and, if the lamp was not checked, the ones
    that no chain of empty tiles joins to glass seen beside tissue.
    """
    empty = {
        site
        for site, score in scores.items()
        if Status.ASSESSED not in score.quality.cells and Status.GLASS in score.quality.cells
    }
    contradicted, vouched = set(), []
    for site in empty:
        for other in layout.meeting(layout.boxes[site]).keys() - empty:
            own, theirs = (
                _cells_under(scores, layout, *pair) for pair in ((site, other), (other, site))
            )
            # A sliver that the empty tile could not assess is still one that it saw.
            blank = not (own > Status.GLASS).any()
            along_a_side = 2 * max(theirs.shape) > min(scores[other].quality.cells.shape)
            filled = (
                np.count_nonzero(theirs == Status.ASSESSED) > _CONTRADICTING_SHARE * theirs.size
            )
            nuclei = _nuclei_under(scores[other].nuclei, layout, other, site)
            if blank and (nuclei >= _CONTRADICTING_NUCLEI or (along_a_side and filled)):
                contradicted.add(site)
            elif Status.GLASS in theirs:
                vouched.append(site)
    if lamp_checked:
        return contradicted
    doubted = set(empty)
    while vouched:
        if (site := vouched.pop()) in doubted and site not in contradicted:
            doubted.remove(site)
            vouched += layout.meeting(layout.boxes[site]).keys() & doubted
    return doubted


def mark_gaps(bins: ProbabilityMap) -> None:
    """Ground that no tile covers, with tissue on both sides, is unseen tissue and not an edge."""
    outside = bins.status == Status.OUTSIDE
    tissue = ~outside & (bins.status != Status.GLASS)
    depth = max(round(_SHALLOWEST_GAP_UM / bins.bin_um), 1) | 1
    gaps = _gaps_in_rows(outside, tissue, depth) | _gaps_in_rows(outside.T, tissue.T, depth).T
    bins.status[gaps] = Status.MISSING
    bins.tissue_share[gaps] = 1


def _gaps_in_rows(outside: NDArray, tissue: NDArray, depth: int) -> NDArray[np.bool_]:
    def after_tissue(step: int) -> NDArray[np.bool_]:
        covered = np.where(outside[:, ::step], 0, np.arange(outside.shape[1]))
        last = np.maximum.accumulate(covered, axis=1)
        return np.take_along_axis(tissue[:, ::step], last, axis=1)[:, ::step]

    between = np.ascontiguousarray(outside & after_tissue(1) & after_tissue(-1), np.uint8)
    return cv2.morphologyEx(between, cv2.MORPH_OPEN, np.ones((depth, 1)), borderValue=(0,)) > 0


def _nuclei_under(nuclei: TileNuclei, layout: Layout, site: int, other: int) -> int:
    in_other = nuclei.regions[:, :2] + np.subtract(layout.boxes[site], layout.boxes[other])[:2]
    return int(((in_other >= 0) & (in_other < nuclei.shape)).all(axis=1).sum())


def _cells_under(scores: Mapping[int, TileScore], layout: Layout, site: int, other: int) -> NDArray:
    quality, own, theirs = scores[site].quality, layout.boxes[site], layout.boxes[other]
    start_px = np.subtract(theirs[:2], own[:2])
    top, left, bottom, right = (
        np.rint(np.append(start_px, start_px + theirs[2:]) / quality.cell_px).clip(0).astype(int)
    )
    return quality.cells[top:bottom, left:right]
