"""Run one job over many inputs: a bad one is reported, and a rerun skips what is done."""

import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from marginscope import __version__
from marginscope.cohorts.ledger import Row, open_ledger
from marginscope.cohorts.workers import affordable_workers, run_locally, run_on_cluster
from marginscope.errors import InputError, MarginscopeError
from marginscope.progress import Progress, no_progress

Job = Callable[[Path, Path | None, Progress], Mapping[str, Any]]
"""Takes an input and an empty folder for its files (or None), and gives a row that JSON can hold.

It must pickle, as a ``functools.partial`` of a module's function does.
"""


def run_batch(
    job: Job,
    inputs: Sequence[Path],
    *,
    out: Path | None,
    settings: Mapping[str, Any],
    scheduler: str | None = None,
    workers: int | None = None,
    memory_gb: float = 1.5,
    progress: Progress = no_progress,
) -> list[Row]:
    """A row for each distinct input, in order, led by its ``name``.

    A lone input's error is raised; among several it becomes the row's ``error``. ``settings``
    holds whatever changes a result, and a Path in it stands for that file's content.
    ``memory_gb``, what one job needs, limits the default number of ``workers``.
    """
    names = _names(map(_absolute, inputs))
    out = out and out.resolve()
    analysis = getattr(job, "func", job).__module__
    identity = {"analysis": analysis, "version": __version__, **settings}
    with open_ledger(out, identity) if out else nullcontext() as ledger:
        claims = {source: ledger.claim(source) if ledger else (None, None) for source in names}
        rows = {source: row for source, (_, row) in claims.items() if row is not None}
        tasks = {
            source: partial(_attempt, job, source, folder)
            for source, (folder, row) in claims.items()
            if row is None
        }
        results: Iterable[tuple[Path, Row]]
        if scheduler and tasks:
            results = run_on_cluster(tasks, scheduler)
        elif len(names) == 1:
            results = [(source, _run(job, source, claims[source][0], progress)) for source in tasks]
        else:
            results = run_locally(tasks, workers or affordable_workers(memory_gb))
        count = progress if len(names) > 1 else no_progress
        count("Inputs", len(rows), len(names))
        for source, result in results:
            rows[source] = {"name": names[source], **result}
            if ledger and "error" not in result:
                ledger.finish(source, rows[source])
            if "error" in result and len(names) == 1:
                raise InputError(result["error"])
            count("Inputs", len(rows), len(names))
        if ledger:
            ledger.write_results(rows)
    # The results folder may have been moved since an earlier run, so this is never stored.
    return [
        rows[source] | ({"folder": str(folder)} if folder and "error" not in rows[source] else {})
        for source, (folder, _) in claims.items()
    ]


def _absolute(path: Path) -> Path:
    """A link to a file keeps its own name and suffix."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _names(sources: Iterable[Path]) -> dict[Path, str]:
    """File names, with as many of their folders as it takes to tell them apart."""
    names = {source: source.name for source in sources}
    depth = 1
    while len(counts := Counter(names.values())) < len(names):
        depth += 1
        for source, name in names.items():
            if counts[name] > 1:
                names[source] = Path(*source.parts[-depth:]).as_posix()
    return names


def _run(job: Job, source: Path, folder: Path | None, progress: Progress) -> Row:
    if folder:
        # The ledger gave this input the folder, so anything there is from an attempt cut short.
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    return json.loads(json.dumps(dict(job(source, folder, progress)), default=_plain))


def _attempt(job: Job, source: Path, folder: Path | None) -> Row:
    try:
        return _run(job, source, folder, no_progress)
    except (MarginscopeError, OSError) as error:
        return {"error": str(error)}
    except Exception as error:
        return {"error": f"Failed with {type(error).__name__}: {error}"}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
