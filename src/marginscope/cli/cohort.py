from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from marginscope.cli.batch import Out, Scheduler, Workers, emit_rows
from marginscope.cli.margins import ModelName
from marginscope.cli.output import Json, new_app, progress_bars

app = new_app()


@app.command(epilog="Example: marginscope cohort cases/ --model our-lab.json --out study")
def cohort(
    cases: Annotated[list[Path], typer.Argument(help="Cases, or folders that hold cases.")],
    model: ModelName = None,
    out: Out = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Gather many cases' results in one table, by another model if given. No case is changed."""
    from marginscope.cohorts.batch import run_batch
    from marginscope.scan.cohort import case_row, find_cases
    from marginscope.scoring.model import load_model

    loaded = load_model(model) if model else None
    with progress_bars() as progress:
        rows = run_batch(
            partial(case_row, model=loaded),
            find_cases(cases),
            out=out,
            settings={"model": loaded and loaded.model_dump(mode="json")},
            scheduler=scheduler,
            workers=workers,
            progress=progress,
        )
    emit_rows(rows, lambda row: row["verdict"] + " (simulated)" * row["simulated"], as_json)
