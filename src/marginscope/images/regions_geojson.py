"""Write outlines as GeoJSON that QuPath opens. Light to import: no geometry library is needed."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from marginscope.files.writing import replacing


def feature(
    geometry: Any,
    classification: str | None = None,
    *,
    name: str | None = None,
    colour_rgb: tuple[int, int, int] | None = None,
    measurements: Mapping[str, float] | None = None,
    kind: Literal["annotation", "detection"] = "annotation",
) -> dict[str, Any]:
    """One QuPath object.

    ``geometry`` is a shapely shape or a GeoJSON mapping, in (x, y) pixels of the full-resolution
    image with (0, 0) at the top-left corner of its first pixel. QuPath slows down with more than
    a few thousand annotations, so numerous small objects should be detections.
    """
    properties: dict[str, Any] = {"objectType": kind}
    if name:
        properties["name"] = name
    colour = {"color": list(colour_rgb)} if colour_rgb else {}
    properties |= (
        {"classification": {"name": classification, **colour}} if classification else colour
    )
    if measurements:
        # JSON has no NaN, and QuPath treats an absent measurement as one.
        properties["measurements"] = {
            key: float(value) for key, value in measurements.items() if math.isfinite(value)
        }
    geometry = getattr(geometry, "__geo_interface__", geometry)
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def write_geojson(path: Path, features: Iterable[Mapping[str, Any]]) -> None:
    """Save the results of ``feature`` as one FeatureCollection, holding one at a time."""
    encoder = json.JSONEncoder(separators=(",", ":"), default=lambda array: array.tolist())
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        file.writelines("," * bool(n) + encoder.encode(one) for n, one in enumerate(features))
        file.write("]}")
        file.flush()
        os.fsync(file.fileno())
