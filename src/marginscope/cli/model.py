"""marginscope model: tune, train and evaluate the model that scores margins."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from marginscope.cli.output import Json, PixelSize, emit, new_app, positive, progress_bars
from marginscope.errors import InputError
from marginscope.files.writing import refuse_existing, write_durably

if TYPE_CHECKING:
    from marginscope.training.evaluation import Evaluation

app = new_app("Tune, train and evaluate the model that scores margins.")


class Method(StrEnum):
    nuclei = "nuclei"
    mser = "mser"


def _probability(value: float) -> float:
    if not 0 < value < 1:
        raise typer.BadParameter("give a probability between 0 and 1.")
    return value


Inputs = Annotated[
    list[Path],
    typer.Argument(
        metavar="DIR...",
        help="A folder with one folder of sections a class, or cases with drawn regions.",
    ),
]
Report = Annotated[
    Path | None, typer.Option("--out", help="A new .html file, or a new folder, for the report.")
]
Sheet = Annotated[Path | None, typer.Option(help="A CSV with the columns image and specimen.")]
Column = Annotated[str | None, typer.Option(help="The sheet's column to group by instead.")]
Positive = Annotated[
    str | None, typer.Option("--positive", help="The class that is tumour, if not tumour or tumor.")
]
Skip = Annotated[list[str] | None, typer.Option(help="A class to leave out. May be repeated.")]
Regions = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        help="QuPath GeoJSON for a case of one face, or a folder of them named by case.",
    ),
]
Simulated = Annotated[
    bool, typer.Option("--simulated", help="The images are simulated, but carry no stamp.")
]
Delta = Annotated[int | None, typer.Option(min=1, max=127, help="MSER's Delta (10).")]
MaxVariation = Annotated[
    float | None, typer.Option(callback=positive, help="MSER's MaxVariation (2.5).")
]


@app.command(epilog="Example: marginscope model tune sections --pixel-size-um 1.5 --out tune.html")
def tune(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Holds one folder of sections a class.")
    ],
    out: Report = None,
    pixel_size_um: PixelSize = None,
    delta: Delta = None,
    max_variation: MaxVariation = None,
    skip: Skip = None,
    simulated: Simulated = False,
    as_json: Json = False,
) -> None:
    """Sweep MSER's Delta, MaxVariation and MinDiversity for each class of tissue."""
    from marginscope.training import labelling, measuring, sources, study, tuning

    report = _report_file(out)
    reader = measuring.Reader(labelling.Classes(None, tuple(skip or ())), pixel_size_um, simulated)
    model = study.untrained_model("tuning", "paper", delta=delta, max_variation=max_variation)
    found = sources.find_sources(inputs, reader.classes)
    with progress_bars() as progress:
        swept = tuning.tune(reader.samples(found, model, progress), model.segmentation, progress)
    simulated = any(map(reader.is_simulated, found))
    if report:
        from marginscope.training.pages import tuning_page

        tuning_page(swept, simulated).save(report)
    result = swept.summary() | {"simulated": simulated, "report": report}
    emit(result, _framed(swept.table(), simulated, report), as_json)


@app.command(epilog="Example: marginscope model train sections --sheet mice.csv --out lab.json")
def train(
    inputs: Inputs,
    out: Annotated[Path, typer.Option("--out", help="The new model file.")],
    report: Annotated[
        Path | None, typer.Option(help="The new HTML report; by default beside the model.")
    ] = None,
    pixel_size_um: PixelSize = None,
    sheet: Sheet = None,
    specimen_column: Column = None,
    features: Annotated[
        str, typer.Option(help="default, paper, or names between commas (see docs/models.md).")
    ] = "default",
    red: Annotated[bool, typer.Option("--red", help="Add the red channel as a feature.")] = False,
    segmentation: Annotated[
        Method | None, typer.Option(help="By default mser for the paper's features, else nuclei.")
    ] = None,
    delta: Delta = None,
    max_variation: MaxVariation = None,
    threshold: Annotated[
        float, typer.Option(callback=_probability, help="A bin above this is positive.")
    ] = 0.5,
    penalty: Annotated[
        float, typer.Option(callback=positive, help="Ridge penalty; more for very few specimens.")
    ] = 0.02,
    negative_faces: Annotated[
        list[Path] | None,
        typer.Option(help="More cases or sections without tumour, for the focus rule alone."),
    ] = None,
    regions: Regions = None,
    positive_class: Positive = None,
    skip: Skip = None,
    simulated: Simulated = False,
    as_json: Json = False,
) -> None:
    """Fit a model, cross-validate it by specimen, and refit its focus rule."""
    from marginscope.scoring.model import load_model
    from marginscope.training import evaluation, labelling, measuring, pages, sources, study

    refuse_existing(out)
    page_file = _report_file(report or out.with_name(f"{out.stem}.html"))
    if page_file is None or page_file == out or out.is_dir():
        raise InputError(f"{out} cannot hold the model. Give a name such as lab.json.")
    settings = {"method": segmentation and segmentation.value, "delta": delta}
    template = study.untrained_model(
        out.stem, features, red=red, threshold=threshold, max_variation=max_variation, **settings
    )
    classes = labelling.Classes(positive_class, tuple(skip or ()))
    reader = measuring.Reader(classes, pixel_size_um, simulated, regions)
    found = sources.find_sources(inputs, classes, sheet, specimen_column)
    sources.require_both_classes(found, classes)
    extra, published = sources.negative_sources(negative_faces or [], found), load_model()
    with progress_bars() as progress:
        faces, as_published = reader.measure(found, [template, published], progress)
        (negatives,) = reader.measure(extra, [template], progress)
        training = study.train(
            faces, template, penalty=penalty, negative_faces=negatives, progress=progress
        )
    model, beside = training.model, evaluation.evaluate(as_published, published)
    pages.training_page(training, beside).save(page_file)
    write_durably(out, (model.model_dump_json(indent=2) + "\n").encode())
    result = training.held_out.summary() | {
        **model.model_dump(include={"features", "intercept", "coefficients", "focus_rule"}),
        "model": out,
        "published": beside.summary(),
        "cautions": training.cautions,
        "simulated": model.simulated,
        "report": page_file,
    }
    lines = [
        model.validation.data,
        *_result_lines([training.held_out, beside]),
        f"Least focus: {model.focus_rule.least_diameter_um:.0f} µm. {model.focus_rule.tested_on}",
        *(f"Caution: {caution}" for caution in training.cautions),
        f"Model: {out}",
    ]
    emit(result, _framed(lines, model.simulated, page_file), as_json)


@app.command(epilog="Example: marginscope model evaluate others --model lab.json --out check.html")
def evaluate(
    inputs: Inputs,
    model: Annotated[
        str | None, typer.Option(help="A model's file or name; by default the published one.")
    ] = None,
    out: Report = None,
    pixel_size_um: PixelSize = None,
    sheet: Sheet = None,
    specimen_column: Column = None,
    regions: Regions = None,
    positive_class: Positive = None,
    skip: Skip = None,
    simulated: Simulated = False,
    as_json: Json = False,
) -> None:
    """Test a model on data that it was not trained on, beside the published model."""
    from marginscope.scoring.model import load_model
    from marginscope.training import evaluation, labelling, measuring, sources

    report = _report_file(out)
    models = list(dict.fromkeys([load_model(model), load_model()]))
    classes = labelling.Classes(positive_class, tuple(skip or ()))
    reader = measuring.Reader(classes, pixel_size_um, simulated, regions)
    found = sources.find_sources(inputs, classes, sheet, specimen_column)
    sources.require_both_classes(found, classes)
    with progress_bars() as progress:
        faces = reader.measure(found, models, progress)
    evaluation.refuse_training_data(faces[0], models[0])
    results = list(map(evaluation.evaluate, faces, models, strict=True))
    simulated = any(face.simulated for face in faces[0])
    if report:
        from marginscope.training.pages import evaluation_page

        evaluation_page(models[0], results, simulated).save(report)
    result = results[0].summary()
    result |= {"published": results[-1].summary(), "simulated": simulated, "report": report}
    emit(result, _framed(_result_lines(results), simulated, report), as_json)


def _report_file(out: Path | None) -> Path | None:
    if out is None:
        return None
    refuse_existing(out)
    return out if out.suffix.lower() in (".html", ".htm") else out / "report.html"


def _result_lines(evaluations: list[Evaluation]) -> list[str]:
    own = evaluations[0].summary()
    lines = [f"{own['bins']:,} bins, of which {own['bins_not_assessed']:,} could not be assessed."]
    for evaluation in evaluations:
        auc, sensitivity, specificity = map(evaluation.rate_text, evaluation.intervals)
        lines.append(
            f"{evaluation.name}: AUC {auc}, sensitivity {sensitivity}, specificity {specificity}"
        )
        for truth, counts in evaluation.verdicts().items():
            if counts:
                verdicts = ", ".join(
                    f"{count} {verdict}" for verdict, count in counts.most_common()
                )
                lines.append(f"  {truth} faces: {verdicts}")
    return lines


def _framed(lines: list[str], simulated: bool, report: Path | None) -> str:
    last = f"Report: {report}" if report else "Add --out FILE.html for the full report with plots."
    return "\n".join(["SIMULATED DATA"] * simulated + lines + [last])
