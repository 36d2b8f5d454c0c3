"""How much repeated readings of the same images vary."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from marginscope.cohorts.sheets import NAME_COLUMNS, are_data, label_key
from marginscope.errors import InputError
from marginscope.files.tables import read_table

MEASURES = {
    "count": "count",
    "area_um2": "area",
    "threshold_count": "count by plain thresholding",
    "threshold_area_um2": "area by plain thresholding",
}


def variation(paths: Sequence[Path]) -> dict[str, Any]:
    """SD over mean for each image that is read at least twice, and the mean of those.

    Rows with the same name are readings of one image, in one table or in several.
    """
    readings: dict[str, tuple[str, list[tuple[float, ...]]]] = {}
    for path in paths:
        table = read_table(path, has=["count"])
        columns = [
            table.numbers(key) if key == "count" or table.find(key) else [np.nan] * len(table.rows)
            for key in MEASURES
        ]
        names = table.texts(*NAME_COLUMNS)
        for name, is_data, *values in zip(names, are_data(table), *columns, strict=True):
            if is_data and name and np.isfinite(values[0]):
                readings.setdefault(label_key(name), (name, []))[1].append(tuple(values))
    images = [_image(name, np.array(rows)) for name, rows in readings.values() if len(rows) > 1]
    if not images:
        raise InputError(
            "No image is read twice in these tables. Count the same images again with other "
            "examples and another --out, and give both results.csv."
        )
    means = {}
    for key in MEASURES:
        known = [image[f"{key}_cv"] for image in images if image[f"{key}_cv"] is not None]
        means[f"{key}_cv"] = float(np.mean(known)) if known else None
    return means | {"images": images}


def _image(name: str, readings: np.ndarray) -> dict[str, Any]:
    record: dict[str, Any] = {"name": name, "readings": len(readings)}
    for key, column in zip(MEASURES, readings.T, strict=True):
        values = column[np.isfinite(column)]
        mean, sd = (values.mean(), values.std(ddof=1)) if len(values) > 1 else (None, None)
        record |= {f"{key}_mean": mean, f"{key}_sd": sd, f"{key}_cv": sd and sd / mean}
    return record
