"""What all commands share: their common options, their result and their progress bar."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from marginscope.progress import Progress


def positive(value: float | None) -> float | None:
    """A typer callback for sizes, times and the like."""
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("give a number above zero.")
    return value


Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
PixelSize = Annotated[
    float | None,
    typer.Option(
        "--pixel-size-um", callback=positive, help="µm a pixel. Overrides the file's own value."
    ),
]


def new_app(help: str | None = None) -> typer.Typer:
    """A command's ``app``. Give ``help`` to make it a group of subcommands."""
    app = typer.Typer(add_completion=False, no_args_is_help=True)
    if help:
        app.callback(help=help)(lambda: None)
    return app


def emit(result: Mapping[str, Any], text: str, as_json: bool) -> None:
    """Print the command's result for a script, or else ``text`` for a person."""
    print(json.dumps(_plain(result)) if as_json else text)


def one_or_many(results: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
    """One input's keys stand at the top level; several inputs' go in a list."""
    return results[0] if len(results) == 1 else {"results": list(results)}


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """One bar a step, on standard error. What follows a tab in its name is a changing note."""
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        redirect_stdout=False,
        refresh_per_second=4,
    )
    tasks: dict[str, progress.TaskID] = {}

    def advance(step: str, done: int, total: int) -> None:
        step, _, note = step.partition("\t")
        if step not in tasks:
            # Started late, so that a refusal is the only thing printed.
            bars.start()
            tasks[step] = bars.add_task(step, total=total, note=note)
        bars.update(tasks[step], completed=done, total=total, note=note)

    try:
        yield advance
    finally:
        if tasks:
            bars.stop()
