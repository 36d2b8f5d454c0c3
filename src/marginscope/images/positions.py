"""Read tile positions from Fiji's TileConfiguration.txt or from a table."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from marginscope.errors import InputError
from marginscope.files.tables import Table, read_table
from marginscope.files.text import read_text

_FIJI_LINE = re.compile(r"([^;]+);[^;]*;\s*\(([^()]*)\)\s*;?")
_NAME_COLUMNS = ("name", "file", "file_name", "image", "tile", "path")
_AXIS_COLUMNS = ("{}_{}", "stage_{}_{}", "position_{}_{}", "{}_position_{}", "pos_{}_{}")


@dataclass(frozen=True)
class Position:
    """A tile's top left corner. ``name`` is empty in a table that goes by order."""

    name: str
    xy_um: tuple[float, float]


def read_positions(path: Path, pixel_size_um: float) -> list[Position]:
    text = read_text(path)
    if re.search(r";\s*\(", text):
        return _fiji_positions(path, text, pixel_size_um)
    table = read_table(path)
    x_um, y_um = (_axis_um(table, axis, pixel_size_um) for axis in "xy")
    names = table.texts(*_NAME_COLUMNS) if table.find(*_NAME_COLUMNS) else [""] * len(x_um)
    for line, x, y in zip(table.line_numbers, x_um, y_um, strict=True):
        if not math.isfinite(x + y):
            raise InputError(f"{path}, line {line} has no position. Fill in both x and y.")
    return [Position(name, (x, y)) for name, x, y in zip(names, x_um, y_um, strict=True)]


def _axis_um(table: Table, axis: str, pixel_size_um: float) -> list[float]:
    units_um = {"um": 1.0, "microns": 1.0, "mm": 1e3, "px": pixel_size_um, "pixels": pixel_size_um}
    for unit, unit_um in units_um.items():
        if column := table.find(*(form.format(axis, unit) for form in _AXIS_COLUMNS)):
            return [value * unit_um for value in table.numbers(column)]
    raise InputError(
        f"{table.path} has no {axis} column with a unit (it has {', '.join(table.header)}). "
        "Name the columns name, x_um and y_um; x_mm and x_px work too."
    )


def _fiji_positions(path: Path, text: str, pixel_size_um: float) -> list[Position]:
    positions = []
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        if line.startswith("#") or ";" not in line:
            continue
        entry = _FIJI_LINE.fullmatch(line)
        values = entry[2] if entry else ""
        # With decimal commas, only the space after a comma tells x from y.
        parts = re.split(r",\s+" if re.search(r",\s", values) else ",", values)
        try:
            x_px, y_px, *z_px = (float(part.replace(",", ".")) for part in parts)
        except ValueError:
            x_px, y_px, z_px = math.nan, math.nan, []
        if not entry or len(z_px) > 1 or not math.isfinite(x_px + y_px):
            raise InputError(
                f"{path}, line {number} is not a tile position. "
                "Write it like: tile1.tif; ; (460.0, 0.0)"
            )
        positions.append(Position(entry[1].strip(), (x_px * pixel_size_um, y_px * pixel_size_um)))
    return positions
