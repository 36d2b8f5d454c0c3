"""The options and the printing of every command that takes many inputs."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from marginscope.cli.output import emit, one_or_many
from marginscope.errors import InputError

Out = Annotated[
    Path | None,
    typer.Option(
        "--out", help="Folder for results.csv and each input's files. A rerun skips what is done."
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address."),
]
Workers = Annotated[
    int | None,
    typer.Option(
        "--workers", min=1, help="Inputs at a time. By default, what the cores and memory allow."
    ),
]


def emit_rows(
    rows: Sequence[Mapping[str, Any]], describe: Callable[[Mapping[str, Any]], str], as_json: bool
) -> None:
    """Print a batch; ``describe`` words a good row. The command fails only if every input did."""
    failures = [f"{row['name']}: {row['error']}" for row in rows if "error" in row]
    if len(failures) == len(rows):
        raise InputError("\n  ".join(["No input could be used.", *failures]))
    lines = [f"{row['name']}: {describe(row)}" for row in rows if "error" not in row]
    folders = [Path(row["folder"]) for row in rows if "folder" in row]
    if folders:
        lines.append(f"Results are in {folders[0] if len(rows) == 1 else folders[0].parent}")
    result = one_or_many(rows)
    emit(
        {**result, "failed": len(failures)} if len(rows) > 1 else result, "\n".join(lines), as_json
    )
    if failures:
        heading = f"{len(failures)} of {len(rows)} inputs could not be used."
        print("\n  ".join([heading, *failures]), file=sys.stderr)
