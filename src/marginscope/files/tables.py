"""Tables as spreadsheets save them, and CSV that spreadsheets open safely."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from marginscope.errors import InputError
from marginscope.files.text import read_text
from marginscope.files.writing import replacing

_SEPARATORS = "\t;,|"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_EMPTY = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def column_key(name: str) -> str:
    """The form in which headers are compared: ``X (µm)`` and ``x_um`` are one column."""
    return re.sub(r"[\W_]+", "", name.casefold().replace("μ", "u"))


@dataclass(frozen=True)
class Table:
    """Cells as text. Columns are found whatever their letter case, spacing or punctuation."""

    path: Path
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    line_numbers: tuple[int, ...]
    separator: str

    def find(self, *names: str) -> str | None:
        """The header of the first of ``names`` that the table has."""
        for name in names:
            matches = [title for title in self.header if column_key(title) == column_key(name)]
            if len(matches) > 1:
                raise InputError(f"{self.path} has two columns named {name!r}. Rename one.")
            if matches:
                return matches[0]
        return None

    def texts(self, *names: str) -> list[str]:
        title = self.find(*names)
        if title is None:
            raise InputError(
                f"{self.path} has no column {names[0]!r}. Its columns are: "
                f"{', '.join(self.header)}."
            )
        index = self.header.index(title)
        return [row[index] for row in self.rows]

    def numbers(self, *names: str) -> list[float]:
        """A column of numbers, with NaN for empty cells. Ambiguous separators are refused."""
        cells = [re.sub(r"[\s'’]", "", cell).replace("−", "-") for cell in self.texts(*names)]
        decimal_mark = self._decimal_mark(cells, names[0])
        grouping = "." if decimal_mark == "," else ","
        number = re.compile(
            rf"[+-]?(\d{{1,3}}([{grouping}]\d{{3}})+|\d*)([{decimal_mark}]\d*)?([eE][+-]?\d+)?"
        )
        values = []
        for cell, line in zip(cells, self.line_numbers, strict=True):
            if cell.casefold() in _EMPTY:
                values.append(math.nan)
            elif number.fullmatch(cell) and re.match(r"[+-]?[.,]?\d", cell):
                values.append(float(cell.replace(grouping, "").replace(decimal_mark, ".")))
            else:
                raise InputError(
                    f"{self.path}, line {line}: {cell!r} in column {names[0]!r} is not a number. "
                    "Write it like 1234.5."
                )
        return values

    def _decimal_mark(self, column: list[str], name: str) -> str:
        # The column itself is the best witness; the rest of the table is the next best.
        for cells in (column, (cell for row in self.rows for cell in row)):
            for cell in cells:
                mark = re.fullmatch(r"[+-]?[\d.,]*([.,])\d+([eE][+-]?\d+)?", cell)
                if mark and not _GROUPED.fullmatch(cell) and cell.count(mark[1]) == 1:
                    return mark[1]
        for cell, line in zip(column, self.line_numbers, strict=True):
            # Spreadsheets that separate with semicolons may group thousands with a point.
            if _GROUPED.fullmatch(cell) and ("," in cell or self.separator == ";"):
                raise InputError(
                    f"{self.path}, line {line}: {cell!r} in column {name!r} could be a decimal "
                    "or thousands. Save the table with commas between columns, decimal points "
                    "and no thousands separator."
                )
        return "."


def read_table(path: Path) -> Table:
    """Read a CSV with any usual separator, skipping titles above the header and empty rows."""
    text = read_text(path)
    try:
        separator = max(_SEPARATORS, key=lambda mark: _evenness(_rows(text[:100_000], mark)))
        rows = _rows(text, separator)
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Save it as CSV.") from error
    # A title fills fewer cells than the header, which is as full as the usual row.
    filled = [sum(map(bool, cells)) for _, cells in rows]
    usual = max(Counter(filled).items(), key=lambda item: (item[0] > 1, item[1], item[0]),
                default=(0, 0))[0]  # fmt: skip
    start = next((i for i, count in enumerate(filled) if count >= usual), 0)
    if len(rows) - start < 2:
        raise InputError(f"{path} needs a header row with at least one row below it.")
    header = rows[start][1]
    body = [(line, cells) for line, cells in rows[start + 1 :] if cells != header]
    for line, cells in body:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line} has more cells than the header. "
                f"Put quotes around any value that holds {separator!r}."
            )
    padding = ("",) * len(header)
    return Table(
        path,
        header,
        tuple((cells + padding)[: len(header)] for _, cells in body),
        tuple(line for line, _ in body),
        separator,
    )


def _rows(text: str, separator: str) -> list[tuple[int, tuple[str, ...]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, tuple(_unguard(cell.strip()) for cell in row)) for row in reader)
    return [(line, cells) for line, cells in rows if any(cells)]


def _evenness(rows: list[tuple[int, tuple[str, ...]]]) -> int:
    """How many rows share the commonest width: most do under the true separator."""
    return max(Counter(len(cells) for _, cells in rows if len(cells) > 1).values(), default=0)


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def _cell(value: object) -> object:
    if isinstance(value, str):
        return "'" + value if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    # NaN is the only value that differs from itself, whichever float type holds it.
    return "" if value != value else value


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV. ``None`` and NaN are left empty, and text never becomes a formula."""
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def write_records(path: Path, records: Sequence[Mapping[str, object]]) -> None:
    """Write mappings as a CSV whose columns are all their keys, in order of appearance."""
    header = list(dict.fromkeys(key for record in records for key in record))
    write_table(path, header, ([record.get(key) for key in header] for record in records))
