"""marginscope ihc: score DAB immunohistochemistry, and check how well scores agree."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from marginscope.cli.batch import Out, Scheduler, Workers, emit_rows
from marginscope.cli.output import (
    Json,
    PixelSize,
    emit,
    new_app,
    one_or_many,
    positive,
    progress_bars,
)
from marginscope.files.writing import refuse_existing

app = new_app("Score DAB immunohistochemistry, and check how well scores agree.")


def _fraction(value: float) -> float:
    if not 0.001 <= value <= 1:
        raise typer.BadParameter("give a fraction from 0.001 to 1, such as 0.25 for 25%.")
    return value


@app.command(epilog="Example: marginscope ihc score slides --regions outlines --out scores")
def score(
    slides: Annotated[list[Path], typer.Argument(help="Slides, or folders of them.")],
    regions: Annotated[
        Path | None,
        typer.Option(
            "--regions", help="The tumour and its exclusions: a file, or a folder with one a slide."
        ),
    ] = None,
    sampling: Annotated[
        float, typer.Option("--sampling", callback=_fraction, help="Share of the tumour to score.")
    ] = 0.25,
    magnification: Annotated[
        float,
        typer.Option(
            "--magnification", callback=positive, help="5 is 1.8 µm a pixel, and 10 is 0.9."
        ),
    ] = 5.0,
    box_um: Annotated[
        float, typer.Option("--box-um", callback=positive, help="The side of a box.")
    ] = 115.0,
    seed: Annotated[int, typer.Option("--seed", min=0, help="For the boxes' random start.")] = 0,
    pixel_size_um: PixelSize = None,
    out: Out = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Give each tumour its AI score, from 0 to 255. A low score is a strong stain."""
    from marginscope.cohorts.batch import run_batch
    from marginscope.files.listing import expand
    from marginscope.histology.ihc.scoring import Plan
    from marginscope.histology.ihc.slide_job import score_slide
    from marginscope.images.slides import SLIDE_SUFFIXES

    plan = Plan(sampling, magnification, box_um, seed)
    options: dict[str, Any] = {
        "pixel_size_um": pixel_size_um,
        "regions": regions and regions.resolve(),
    }
    with progress_bars() as progress:
        rows = run_batch(
            partial(score_slide, plan=plan, **options),
            expand(slides, SLIDE_SUFFIXES),
            out=out,
            settings=asdict(plan) | options,
            scheduler=scheduler,
            workers=workers,
            progress=progress,
        )
    emit_rows(rows, _describe, as_json)


def _describe(row: Any) -> str:
    if row["ai_score"] is None:
        return row["note"]
    return (
        f"AI score {row['ai_score']:.1f}; {row['stained_fraction']:.0%} stained "
        f"({row['stained_boxes']} of {row['boxes']} boxes). {row['note']}"
    ).strip()


@app.command(
    epilog="Example: marginscope ihc agree first/results.csv second/results.csv grades.csv "
    "--out agreement"
)
def agree(
    tables: Annotated[
        list[Path],
        typer.Argument(help="Results of ihc score, or sheets of grades. Rows are matched by name."),
    ],
    scores: Annotated[
        list[str] | None,
        typer.Option("--score", metavar="COLUMN", help="A column of scores. May be repeated."),
    ] = None,
    grades: Annotated[
        list[str] | None,
        typer.Option("--grade", metavar="COLUMN", help="A column of grades. May be repeated."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", help="New folder for agreement.csv and report.html.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare runs, observers, and scores with grades: every pair of columns."""
    from marginscope.histology.ihc.comparisons import compare_all
    from marginscope.histology.ihc.readings import read_readings

    if out:
        refuse_existing(out)
    comparisons = compare_all(read_readings(tables, scores or (), grades or ()))
    lines = [f"{one.title}: {one.text}" for one in comparisons]
    if out:
        from marginscope.histology.ihc.agreement_report import write_agreement

        write_agreement(out, comparisons)
        lines.append(f"Results are in {out}")
    emit(one_or_many([one.result for one in comparisons]), "\n".join(lines), as_json)
