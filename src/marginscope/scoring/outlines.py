"""The outline of a focus, for drawing and for GeoJSON."""

import numpy as np
import shapely
from numpy.typing import NDArray

from marginscope.scoring.foci import Focus


def focus_geometry(focus: Focus, bin_size: float) -> shapely.Geometry:
    """The focus's bins as one valid polygon or multipolygon, in (x, y).

    The unit is that of ``bin_size``: give the bin in µm for µm, or in pixels for QuPath.
    """
    rows, columns = np.array(sorted(focus.bins_rc)).T
    # Whole runs along a row, since a union of single bins is slow for a face full of tumour.
    breaks = np.flatnonzero((np.diff(rows) != 0) | (np.diff(columns) != 1))
    first, last = np.append(0, breaks + 1), np.append(breaks, len(rows) - 1)
    runs = shapely.box(columns[first], rows[first], columns[last] + 1, rows[last] + 1)
    united = shapely.simplify(shapely.union_all(runs), 0)
    return shapely.transform(shapely.orient_polygons(united), lambda xy: xy * bin_size)


def focus_rings(focus: Focus, bin_um: float) -> list[NDArray[np.float64]]:
    """Closed lines of (x_um, y_um) round the focus and round its holes."""
    polygons = shapely.get_parts(focus_geometry(focus, bin_um))
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(polygons)]
