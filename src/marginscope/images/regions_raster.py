"""From outlines to masks and back. A pixel is inside an outline if its centre is."""

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry


def polygons_of(geometry: BaseGeometry) -> np.ndarray:
    """The parts that have an area, even inside a collection."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return parts[shapely.area(parts) > 0]


def rasterise(
    geometry: BaseGeometry, window: tuple[int, int, int, int], downsample: float = 1.0
) -> np.ndarray:
    """The boolean mask of a window (row, column, height, width) of a view of the slide.

    ``geometry`` is in (x, y) pixels of the full slide, and its parts must not overlap.
    """
    top, left, height, width = window
    points, ring = shapely.get_coordinates(
        shapely.get_rings(polygons_of(geometry)), return_index=True
    )
    x, y = (points / downsample - 0.5).T
    rows = np.clip(np.ceil(y), top, top + height).astype(np.int64)
    crossed = np.abs(np.diff(rows)) * (ring[:-1] == ring[1:])
    # One entry for each row of pixel centres that each edge crosses.
    edge = np.repeat(np.arange(len(crossed)), crossed)
    row = np.minimum(rows[edge], rows[edge + 1]) + np.arange(len(edge))
    row -= np.repeat(np.cumsum(crossed) - crossed, crossed)
    at = x[edge] + (row - y[edge]) * (x[edge + 1] - x[edge]) / (y[edge + 1] - y[edge])
    column = np.clip(np.ceil(at) - left, 0, width).astype(np.int64)
    # Every row is crossed an even number of times, so runs alternate from start to finish.
    runs = np.diff(np.sort((row - top) * width + column), prepend=0, append=height * width)
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)


def outline(
    mask: np.ndarray, downsample: float = 1.0, origin_rc_px: tuple[float, float] = (0, 0)
) -> shapely.MultiPolygon:
    """The exact outline of a mask's pixels, holes included, in (x, y) pixels of the full slide.

    ``origin_rc_px`` is the mask's top-left corner, in the mask's own pixels.
    """
    # Contours run through pixel centres. At twice the size, those round to the pixels' corners.
    doubled = cv2.resize(
        (mask != 0).astype(np.uint8), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST
    )
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return shapely.MultiPolygon()
    points = ((np.concatenate(contours)[:, 0] + 1) // 2 + origin_rc_px[::-1]) * downsample
    numbers = np.arange(len(contours))
    rings = shapely.linearrings(points, indices=np.repeat(numbers, [len(c) for c in contours]))
    parent = hierarchy[0, :, 3]
    owner = np.unique(np.where(parent < 0, numbers, parent), return_inverse=True)[1]
    order = np.lexsort((parent >= 0, owner))
    polygons = shapely.polygons(rings[order], indices=owner[order])
    # Pixels that meet only at a corner make a ring touch itself, which GeoJSON forbids.
    mended = shapely.make_valid(shapely.remove_repeated_points(polygons), method="structure")
    return shapely.MultiPolygon(list(shapely.get_parts(mended)))
