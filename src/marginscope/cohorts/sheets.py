"""Read a table of results as measurements by group."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from marginscope.cohorts.ledger import stem
from marginscope.errors import InputError
from marginscope.files.tables import Table, column_key, read_table

MOST_GROUPS = 30
NAME_COLUMNS = ("name", "file", "slide", "sample", "case", "id")
IDENTIFIER = re.compile(
    r"(.*[\s_])?id|(no|nr|number|index|row|name|sample|slide|case|mouse|rat|animal|patient)\W*(id|no)?\W*|\W*"
)
_SUMMARY_ROW = re.compile(r"(grand|sub)?total|sum|mean|average|median|sd|se|sem|stdev")


@dataclass(frozen=True)
class Study:
    path: Path
    by: str
    groups: tuple[str, ...]
    measures: dict[str, dict[str, np.ndarray]]
    """For each column, each group's values, with NaN where one is missing."""
    notes: tuple[str, ...]
    simulated: bool

    def group_named(self, label: str) -> str:
        for group in self.groups:
            if label_key(group) == label_key(label):
                return group
        raise InputError(f"There is no group {label!r}. The groups are: {', '.join(self.groups)}.")


def read_study(
    path: Path, by: Sequence[str], columns: Sequence[str] = (), key: Path | None = None
) -> Study:
    """Group ``columns``, or else every numeric one, by the columns ``by``.

    With ``key``, those are in that second sheet, whose rows are matched by name.
    """
    table = read_table(path, has=NAME_COLUMNS if key else by)
    labels = _labels_from(read_table(key, has=by), by, table) if key else _labels(table, by)
    kept = [bool(label) and data for label, data in zip(labels, are_data(table), strict=True)]
    left_out = [line for line, keep in zip(table.line_numbers, kept, strict=True) if not keep]
    groups, membership = _groups(list(compress(labels, kept)), path, by)
    table = replace(
        table,
        rows=tuple(compress(table.rows, kept)),
        line_numbers=tuple(compress(table.line_numbers, kept)),
    )
    measures = {}
    for column in columns or _measured_columns(table, by):
        values = np.array(table.numbers(column))
        measures[table.find(column) or column] = {
            group: values[membership == index] for index, group in enumerate(groups)
        }
    lines = ", ".join(map(str, left_out[:20])) + ("…" if len(left_out) > 20 else "")
    notes = (f"Left out, as having no group or as a note or total: line {lines}.",) if lines else ()
    flags = table.texts("simulated") if table.find("simulated") else []
    simulated = any(flag.casefold() == "true" for flag in flags)
    return Study(path, " and ".join(by), groups, measures, notes, simulated)


def label_key(label: str) -> str:
    return "".join(unicodedata.normalize("NFKC", label).casefold().split())


def are_data(table: Table) -> Iterator[bool]:
    """False for a note or a total. "SD" on several rows is a group, not a deviation."""
    firsts = [label_key(row[0]).rstrip(":") for row in table.rows]
    counts = Counter(firsts)
    for first, row in zip(firsts, table.rows, strict=True):
        yield counts[first] > 1 or (any(row[1:]) and not _SUMMARY_ROW.fullmatch(first))


def _labels(table: Table, by: Sequence[str]) -> list[str]:
    return [
        " / ".join(parts) if all(parts) else "" for parts in zip(*map(table.texts, by), strict=True)
    ]


def _labels_from(key: Table, by: Sequence[str], table: Table) -> list[str]:
    """The key may give a file's name with or without its suffix."""
    names = key.texts(key.find(*NAME_COLUMNS) or key.header[0])
    known: dict[str, str] = {}
    for name, label in zip(names, _labels(key, by), strict=True):
        if label_key(known.setdefault(label_key(name), label)) != label_key(label):
            raise InputError(f"{key.path} puts {name!r} in two groups. Keep one of its rows.")
    return [
        known.get(label_key(name))
        or known.get(label_key(stem(Path(name)).removesuffix("_labels")), "")
        for name in table.texts(*NAME_COLUMNS)
    ]


def _groups(labels: list[str], path: Path, by: Sequence[str]) -> tuple[tuple[str, ...], np.ndarray]:
    """The groups, each under its commonest spelling, and each row's group.

    Grades, doses and days are put in order; other groups keep the order in which they appear.
    """
    spellings: dict[str, Counter[str]] = {}
    for label in labels:
        spellings.setdefault(label_key(label), Counter())[" ".join(label.split())] += 1
    if len(spellings) == len(labels) or len(spellings) > MOST_GROUPS:
        raise InputError(
            f"{path} has {len(spellings)} different values of {by[0]!r} in {len(labels)} rows that "
            "have one. Write the group on every row (no merged cells), and use at most "
            f"{MOST_GROUPS} groups."
        )
    if len({re.sub(r"[\d.+]", "", key) for key in spellings}) == 1:
        spellings = {key: spellings[key] for key in natsorted(spellings, alg=ns.FLOAT)}
    order = {key: index for index, key in enumerate(spellings)}
    names = tuple(counts.most_common(1)[0][0] for counts in spellings.values())
    return names, np.array([order[label_key(label)] for label in labels])


def _measured_columns(table: Table, by: Sequence[str]) -> list[str]:
    grouping = set(map(column_key, by))
    columns = [
        title
        for title in table.header
        if column_key(title) not in grouping
        and not IDENTIFIER.fullmatch(title.casefold())
        and table.is_numeric(title)
    ]
    if not columns:
        raise InputError(f"{table.path} has no column of measurements. Name one with --column.")
    return columns
