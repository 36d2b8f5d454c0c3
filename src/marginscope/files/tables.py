"""Tables as spreadsheets save them, and CSV that spreadsheets open safely."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn
from unicodedata import normalize

from marginscope.errors import InputError
from marginscope.files.text import read_bytes, read_text
from marginscope.files.writing import replacing

_SEPARATORS = "\t;,|"
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_MOST_WORKBOOK_MB = 20
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NO_VALUE = {"", "na", "n/a", "#n/a", "#div/0!", "nan", "null", "none", "nd", "n.d.", "-", "–", "—"}
_NUMBER = {
    point: re.compile(
        rf"[+-]?(?=[{point}]?\d)([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d*)([{point}]\d*)?(e[+-]?\d+)?%?"
    )
    for point, group in (".,", ",.")
}
_Row = tuple[int, tuple[str, ...]]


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
            if self.header.count(name) == 1:
                return name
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
        cells = self.texts(*names)
        readings = {point: [_number(cell, point) for cell in cells] for point in ".,"}
        whole = [point for point, values in readings.items() if None not in values]
        if not whole:
            best = min(readings.values(), key=lambda values: values.count(None))
            self._refuse(best.index(None), *names, fault="is not a number. Write it like 1234.5")
        point = whole[0]
        if len(whole) > 1 and readings["."] != readings[","]:
            index = next(i for i, cell in enumerate(cells) if "." in cell or "," in cell)
            point = self._decimal_point(cells[index]) or self._refuse(
                index,
                *names,
                fault="could be a decimal or thousands. Save the table with commas between "
                "columns, decimal points and no thousands separator",
            )
        return [value for value in readings[point] if value is not None]

    def is_numeric(self, name: str) -> bool:
        """Whether most of the column's values are numbers."""
        given = [cell for cell in self.texts(name) if _number(cell, ".") is not math.nan]
        return 2 * sum(map(_is_number, given)) > len(given)

    def _decimal_point(self, example: str) -> str | None:
        """For a column such as 1,234: other columns are the best witness, then the separator."""
        witnessed = set()
        for row in self.rows:
            for cell in row:
                points = [point for point in ".," if _number(cell, point) is not None]
                witnessed.update(points if len(points) == 1 else [])
        if len(witnessed) == 1:
            return witnessed.pop()
        # Spreadsheets separate with semicolons where the comma is the decimal point.
        usual = "," if self.separator == ";" else "."
        return usual if usual in example else None

    def _refuse(self, index: int, *names: str, fault: str) -> NoReturn:
        raise InputError(
            f"{self.path}, line {self.line_numbers[index]}: {self.texts(*names)[index]!r} in "
            f"column {self.find(*names)!r} {fault}."
        )


def _number(cell: str, point: str) -> float | None:
    """None for text, and the one object ``math.nan`` for no value, so that lists compare equal."""
    cell = re.sub(r"(?<=\d)[\s'’](?=\d{3}|%)", "", normalize("NFKC", cell).casefold()).replace(
        "−", "-"
    )
    if cell in _NO_VALUE:
        return math.nan
    if not _NUMBER[point].fullmatch(cell):
        return None
    value = float(cell.rstrip("%").replace(",."[point == ","], "").replace(point, "."))
    return value / 100 if cell.endswith("%") else value if math.isfinite(value) else None


def _is_number(cell: str) -> bool:
    return any(_number(cell, point) not in (None, math.nan) for point in ".,")


def read_table(path: Path, *, has: Sequence[str] = ()) -> Table:
    """Read a CSV with any usual separator, or a workbook's first sheet.

    Titles above the header and empty rows are skipped. Any column that it ``has`` marks the header.
    """
    separator, rows = (
        _workbook_rows(path) if path.suffix.lower() in _WORKBOOKS else _text_rows(path)
    )
    start = _header_index(rows, {column_key(name) for name in has})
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


def _header_index(rows: list[_Row], keys: set[str]) -> int:
    """A title fills fewer cells than the header, which is as full as the usual row."""
    top = [cells for _, cells in rows[:1000]]
    filled = [sum(map(bool, cells)) for cells in top]
    usual = max(set(filled), key=lambda n: (n > 1, filled.count(n), n), default=0)
    named = [i for i, cells in enumerate(top) if keys & set(map(column_key, cells))]
    if named:
        return max(named, key=lambda index: min(filled[index], usual))
    start = next((index for index, count in enumerate(filled) if count >= usual), 0)
    # R and pandas leave the first column unnamed, and people often the last.
    if start and filled[start - 1] >= max(2, usual - 1) and any(map(_is_number, top[start])):
        return start - 1
    return start


def _workbook_rows(path: Path) -> tuple[str, list[_Row]]:
    from python_calamine import CalamineError, load_workbook

    data = read_bytes(path, _MOST_WORKBOOK_MB)
    tells_merges = path.suffix.lower() != ".ods"
    try:
        sheet = load_workbook(io.BytesIO(data)).get_sheet_by_index(
            0, load_merged_cells=tells_merges
        )
    except CalamineError as error:
        raise InputError(f"{path} is damaged or not a workbook. Save it again as CSV.") from error
    rows = [
        [f"{value:.15g}" if isinstance(value, float) else str(value) for value in row]
        for row in sheet.to_python(skip_empty_area=False)
    ]
    # Text merged down a column, as a group's name often is, belongs to each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if tells_merges else ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row) and not _is_number(rows[top][left]):
                row[left] = rows[top][left]
    return ",", _filled(enumerate(rows, 1))


def _text_rows(path: Path) -> tuple[str, list[_Row]]:
    text = read_text(path)
    try:
        separator = max(_SEPARATORS, key=lambda mark: _evenness(_split(text[:100_000], mark)))
        # A quote that is never closed would silently swallow the rest, and so this last line too.
        *rows, (line, last) = _split(text + "\nend", separator)
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Save it as CSV.") from error
    if last != ("end",):
        raise InputError(f"{path}, line {line} opens a quote and never closes it. Is it cut short?")
    return separator, rows


def _split(text: str, separator: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return _filled((reader.line_num - "".join(row).count("\n"), row) for row in reader)


def _filled(rows: Iterable[tuple[int, list[str]]]) -> list[_Row]:
    tidy = (
        (line, tuple(_unguard(cell.strip("\0\u200b\ufeff").strip()) for cell in row))
        for line, row in rows
    )
    return [(line, cells) for line, cells in tidy if any(cells)]


def _evenness(rows: list[_Row]) -> int:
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
