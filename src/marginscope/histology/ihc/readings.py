"""Columns of scores and of grades, from results and from sheets, keyed by sample."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path, PureWindowsPath

from marginscope.cohorts.sheets import IDENTIFIER, NAME_COLUMNS, are_data, label_key
from marginscope.errors import InputError
from marginscope.files.tables import Table, column_key, read_table
from marginscope.images.slides import SLIDE_SUFFIXES

MOST_READINGS = 12
MOST_GRADES = 30
_HIGHEST_GRADE = 12
_WORDS = {"negative": 0, "weak": 1, "moderate": 2, "strong": 3}
_SUFFIX = re.compile(rf"(\.ome)?({'|'.join(map(re.escape, SLIDE_SUFFIXES))})$", re.IGNORECASE)
_WRITTEN_BY_SCORE = ("stained_fraction", "stained_boxes", "dab_um2")
_NOT_A_READING = re.compile(r"batch|age|year|block|seed|run|date|group|cohort")


@dataclass(frozen=True)
class Reading:
    title: str
    is_grade: bool
    values: dict[str, float]
    """By sample, with NaN where one has none."""


def read_readings(
    paths: Sequence[Path], scores: Sequence[str] = (), grades: Sequence[str] = ()
) -> list[Reading]:
    """The named columns, or else all that hold scores or grades. Small whole numbers are grades."""
    tables = [_data_rows(read_table(p, has=[*NAME_COLUMNS, *scores, *grades])) for p in paths]
    for name in (*scores, *grades):
        if not any(table.find(name) for table in tables):
            columns = ", ".join(dict.fromkeys(title for t in tables for title in t.header))
            raise InputError(f"No table has a column {name!r}. Their columns are: {columns}.")
    keyed = [(table, _samples(table, alone=len(tables) == 1)) for table in tables]
    found = [
        (table.path, Reading(title, is_grade, dict(zip(samples, values, strict=True))))
        for table, samples in keyed
        for title, is_grade, values in _columns(table, scores, grades)
    ]
    if not 2 <= len(found) <= MOST_READINGS:
        titles = ", ".join(reading.title for _, reading in found[:20]) or "none"
        raise InputError(
            f"Agreement needs 2 to {MOST_READINGS} columns of scores or grades, and these were "
            f"found: {titles}. Give another table, or name columns with --score and --grade."
        )
    uses = Counter(column_key(reading.title) for _, reading in found)
    by_folder = len({path.name for path in paths}) < len(paths)
    return [
        replace(
            one, title=f"{one.title} ({path.resolve().parent.name if by_folder else path.stem})"
        )
        if uses[column_key(one.title)] > 1
        else one
        for path, one in found
    ]


def _data_rows(table: Table) -> Table:
    kept = list(are_data(table))
    return replace(
        table,
        rows=tuple(compress(table.rows, kept)),
        line_numbers=tuple(compress(table.line_numbers, kept)),
    )


def _name_column(table: Table) -> str | None:
    named = (title for title in table.header if IDENTIFIER.fullmatch(title.casefold()))
    first = None if table.is_numeric(table.header[0]) else table.header[0]
    return table.find(*NAME_COLUMNS) or next(named, first)


def _samples(table: Table, alone: bool) -> list[str]:
    """Names without letter case, folder or suffix, unless that would make two of them one."""
    if alone:
        return [str(line) for line in table.line_numbers]
    if (column := _name_column(table)) is None:
        raise InputError(f"{table.path} does not name its samples. Add a column called name.")
    names = table.texts(column)
    for tidy in (lambda name: _SUFFIX.sub("", PureWindowsPath(name).name), str):
        keys = [
            label_key(tidy(name)) or f"{table.path}:{line}"
            for name, line in zip(names, table.line_numbers, strict=True)
        ]
        if len(set(keys)) == len(keys):
            return keys
    twice = names[keys.index(Counter(keys).most_common(1)[0][0])]
    raise InputError(f"{table.path} has two rows for {twice!r}. Keep one, or use two columns.")


def _columns(
    table: Table, scores: Sequence[str], grades: Sequence[str]
) -> list[tuple[str, bool, list[float]]]:
    columns_as_text = map(_with_grades_as_numbers, zip(*table.rows, strict=True))
    table = replace(table, rows=tuple(zip(*columns_as_text, strict=True)))
    kinds = {table.find(name): False for name in scores} | {table.find(g): True for g in grades}
    titles = [title for title in kinds if title]
    if not titles:
        titles = _likely_columns(table)
    elif not (scores and grades):
        # Naming the grades leaves the scores to be found, and the other way round.
        others = (title for title in _likely_columns(table) if title not in titles)
        titles += [t for t in others if _are_grades(table.numbers(t)) == bool(scores)]
    columns = []
    for title in titles:
        values = table.numbers(title)
        is_grade = kinds.get(title, _are_grades(values))
        if is_grade and len({value for value in values if math.isfinite(value)}) > MOST_GRADES:
            raise InputError(
                f"{title!r} in {table.path} has over {MOST_GRADES} different values, which is too "
                "many for grades. Name it with --score."
            )
        columns.append((title, is_grade, values))
    return columns


def _likely_columns(table: Table) -> list[str]:
    titles = [
        title
        for title in table.header
        if title
        and title != _name_column(table)
        and not IDENTIFIER.fullmatch(title.casefold())
        and not _NOT_A_READING.fullmatch(column_key(title))
        and table.is_numeric(title)
    ]
    if table.find(*_WRITTEN_BY_SCORE):
        # The counts and areas beside a score are no readings, but a column added by hand may be.
        added = table.header[table.header.index("note") + 1 :] if "note" in table.header else ()
        return [t for t in titles if t in added or re.search("aiscore|grade", column_key(t))]
    return titles


def _with_grades_as_numbers(cells: Sequence[str]) -> Sequence[str]:
    """Pathologists write 2+ and moderate for 2. Among scores, negative is far from meaning 0."""
    if any(re.search(r"\d[\d.,]", cell) for cell in cells):
        return cells
    return [str(_WORDS.get(c.casefold(), re.sub(r"^(\d)\s*\+$", r"\1", c))) for c in cells]


def _are_grades(values: Sequence[float]) -> bool:
    return all(v.is_integer() and 0 <= v <= _HIGHEST_GRADE for v in values if math.isfinite(v))
