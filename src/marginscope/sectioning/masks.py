"""Neighbourhood operations on cell maps. A tile's border mirrors what lies inside it."""

import cv2
import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def pooled(values: NDArray, span: int) -> NDArray:
    """The mean over ``span`` x ``span`` cells."""
    # Not a box filter, whose running sums leave the rounding of bright cells in dark ones.
    weights = np.full(span, 1 / span)
    return cv2.sepFilter2D(
        np.asarray(values, np.float64), -1, weights, weights, borderType=cv2.BORDER_REFLECT
    )


def pooled_over(values: NDArray, where: Mask, span: int) -> NDArray[np.float64]:
    """The mean over those cells nearby that lie in ``where``; NaN if there are none."""
    share = pooled(where, span)
    return pooled(values * where, span) / np.where(share > 0, share, np.nan)


def highest(values: NDArray, span: int) -> NDArray:
    return cv2.dilate(values.astype(np.float32), np.ones((span, span), np.uint8))


def grown(mask: Mask, span: int) -> Mask:
    """Dilated by a disc ``span`` cells across."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (span, span))
    return cv2.dilate(mask.view(np.uint8), disc).view(np.bool_)


def wide_parts(mask: Mask, span: int) -> Mask:
    """What a disc ``span`` cells across can cover without leaving ``mask``."""
    return grown(~grown(~mask, span), span)


def joined_to(mask: Mask, seeds: Mask) -> Mask:
    """The connected parts of ``mask`` that hold a seed."""
    count, found = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    labels = np.asarray(found, np.int32)
    keep = np.zeros(count, np.bool_)
    keep[labels[seeds & mask]] = True
    return keep[labels]


def quantile(values: NDArray, share: float) -> float:
    """An order statistic, several times quicker than ``np.quantile`` on a cell map."""
    rank = int(share * (values.size - 1))
    return float(np.partition(values, rank, axis=None)[rank])
