"""marginscope viability: train, check and apply a model of tumour viability."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from marginscope.cli.batch import Out, Scheduler, Workers, emit_rows
from marginscope.cli.output import Json, PixelSize, emit, new_app, progress_bars
from marginscope.files.writing import refuse_existing

app = new_app("Measure how much of a tumour is viable on H&E slides.")


class Method(StrEnum):
    morphology = "morphology"
    paper = "paper"


Examples = Annotated[
    Path, typer.Argument(metavar="DIR", help="Holds the folders viable, necrotic and non_tumour.")
]
ModelFile = Annotated[Path, typer.Option("--model", help="A model made by viability train.")]
MethodName = Annotated[
    Method,
    typer.Option(
        "--method",
        help="morphology copes with other stains and scanners; paper is LBP/VAR and an SVM.",
    ),
]
Seed = Annotated[int, typer.Option("--seed", min=0, help="For the random draws of training.")]
ReportFolder = Annotated[
    Path | None, typer.Option("--out", help="New folder for images.csv and report.html.")
]


@app.command(epilog="Example: marginscope viability train tiles --pixel-size-um 1 --out model.json")
def train(
    folder: Examples,
    out: Annotated[Path, typer.Option("--out", help="The new model file.")],
    pixel_size_um: PixelSize = None,
    method: MethodName = Method.morphology,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train a model on images that each show one kind of tissue."""
    from marginscope.histology.viability import training
    from marginscope.histology.viability.examples import find_examples

    refuse_existing(out)
    with progress_bars() as progress:
        model = training.train(find_examples(folder, pixel_size_um), method.value, seed, progress)
    model.save(out)
    images = len(model.training_digests)
    result = {
        "model": out,
        "method": model.method,
        "pixel_size_um": model.pixel_size_um,
        "images": images,
    }
    text = (
        f"Trained on {images} images at {model.pixel_size_um:.3g} µm a pixel, and saved as {out}.\n"
        "Check it on other patients' images with: marginscope viability evaluate"
    )
    emit(result | model.training, text, as_json)


@app.command(epilog="Example: marginscope viability evaluate other-tiles --model model.json")
def evaluate(
    folder: Examples,
    model: ModelFile,
    pixel_size_um: PixelSize = None,
    out: ReportFolder = None,
    as_json: Json = False,
) -> None:
    """Class labelled images with a model, beside the nearest-neighbour baseline."""
    from marginscope.histology.viability import evaluation
    from marginscope.histology.viability.examples import find_examples
    from marginscope.histology.viability.model import load_viability_model

    if out:
        refuse_existing(out)
    trained = load_viability_model(model)
    with progress_bars() as progress:
        judged = evaluation.evaluate(find_examples(folder, pixel_size_um), trained, progress)
    _emit_evaluation(judged, f"classed by {model.name}", folder, out, as_json)


@app.command(epilog="Example: marginscope viability validate tiles --leave-out slide")
def validate(
    folder: Examples,
    leave_out: Annotated[
        str, typer.Option("--leave-out", help="The sheet's column that groups the images.")
    ] = "patient",
    sheet: Annotated[
        Path | None,
        typer.Option("--sheet", help="A table with a file column. By default, DIR/labels.csv."),
    ] = None,
    pixel_size_um: PixelSize = None,
    method: MethodName = Method.morphology,
    seed: Seed = 0,
    out: ReportFolder = None,
    as_json: Json = False,
) -> None:
    """Train and test in turn, leaving out one patient or slide at a time."""
    from marginscope.histology.viability.evaluation import cross_validate
    from marginscope.histology.viability.examples import find_examples, groups_of

    if out:
        refuse_existing(out)
    examples = find_examples(folder, pixel_size_um)
    groups = groups_of(examples, sheet or folder / "labels.csv", leave_out)
    with progress_bars() as progress:
        judged = cross_validate(examples, groups, method.value, seed, progress)
    _emit_evaluation(judged, f"leave-one-{leave_out.lower()}-out", folder, out, as_json)


def _emit_evaluation(
    judged: Any, design: str, folder: Path, out: Path | None, as_json: bool
) -> None:
    from marginscope.histology.viability.evaluation import summary

    result = summary(judged)
    result["design"] = design
    lines = [f"{result['images']} images, {design}"]
    for name, figures in (("Model", result), ("Nearest neighbour", result["nearest_neighbour"])):
        auc = "not defined" if figures["auc"] is None else f"{figures['auc']:.3f}"
        lines.append(
            f"{name}: accuracy {figures['accuracy']:.1%}, kappa {figures['kappa']:.2f}, AUC {auc}"
        )
    if result["note"]:
        lines.append(result["note"])
    if out:
        from marginscope.histology.viability.reports import write_evaluation

        write_evaluation(out, folder, judged, result)
        lines.append(f"Results are in {out}")
    emit(result, "\n".join(lines), as_json)


@app.command(
    "map", epilog="Example: marginscope viability map slides --model model.json --out maps"
)
def map_slides(
    slides: Annotated[list[Path], typer.Argument(help="Slides, or folders of them.")],
    model: ModelFile,
    regions: Annotated[
        Path | None,
        typer.Option("--regions", help="What to analyse: a file, or a folder with one a slide."),
    ] = None,
    outlines: Annotated[
        Path | None,
        typer.Option(
            "--outlines", help="Drawn tumour and necrosis to compare with: a file or folder."
        ),
    ] = None,
    pixel_size_um: PixelSize = None,
    out: Out = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Map viable and necrotic tumour, and give the viable fraction."""
    from marginscope.cohorts.batch import run_batch
    from marginscope.files.listing import expand
    from marginscope.histology.viability.model import load_viability_model
    from marginscope.histology.viability.slide_job import analyse_slide, percent
    from marginscope.images.slides import SLIDE_SUFFIXES

    options: dict[str, Any] = {
        "pixel_size_um": pixel_size_um,
        "regions": regions and regions.resolve(),
        "outlines": outlines and outlines.resolve(),
    }
    with progress_bars() as progress:
        rows = run_batch(
            partial(analyse_slide, model=load_viability_model(model), **options),
            expand(slides, SLIDE_SUFFIXES),
            out=out,
            settings={"model": model, **options},
            scheduler=scheduler,
            workers=workers,
            progress=progress,
        )

    def describe(row: Any) -> str:
        if row["viable_fraction"] is None:
            return row["note"]
        text = (
            f"{percent(row['viable_fraction'])} of {row['tumour_mm2']:.3g} mm² of tumour is viable."
        )
        if outlines:
            text += f" Pixel agreement with the outlines is {percent(row['pixel_agreement'])}."
        return f"{text} {row['note']}".strip()

    emit_rows(rows, describe, as_json)


@app.command(epilog="Example: marginscope viability agree maps/results.csv --out agreement.html")
def agree(
    table: Annotated[Path, typer.Argument(help="results.csv from viability map --outlines.")],
    out: Annotated[Path | None, typer.Option("--out", help="A new HTML report.")] = None,
    as_json: Json = False,
) -> None:
    """Correlate mapped with outlined viable fractions, over slides."""
    from marginscope.histology.viability.outlines import correlate

    if out:
        refuse_existing(out)
    result, pairs = correlate(table)
    if out:
        from marginscope.histology.viability.reports import write_correlation

        write_correlation(out, table, result, pairs)
    low, high = result["r_interval"]
    interval = f"95% interval {low:.2f} to {high:.2f}"
    emit(result, f"r = {result['pearson_r']:.2f} ({interval}) over {len(pairs)} slides", as_json)
