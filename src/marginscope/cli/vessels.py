"""marginscope vessels: count vessels in sections from examples."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from marginscope.cli.batch import Out, Scheduler, Workers, emit_rows
from marginscope.cli.output import Json, PixelSize, emit, new_app, positive, progress_bars
from marginscope.files.writing import refuse_existing

app = new_app("Count vessels in sections, and place them about the two main vessels.")


class Route(StrEnum):
    auto = "auto"
    grey = "grey"
    colour = "colour"


class Channel(StrEnum):
    grey = "grey"
    red = "red"
    green = "green"
    blue = "blue"


def _numbers(text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        raise typer.BadParameter("give numbers with commas between them.") from None
    if not all(0 <= number < 1e9 for number in numbers):
        raise typer.BadParameter("give numbers from zero up.")
    return numbers


def _point(text: str) -> tuple[float, ...]:
    if len(point := _numbers(text)) != 2:
        raise typer.BadParameter("give the image's pixels as X,Y, such as 1200,850.")
    return point


def _bins(text: str) -> tuple[float, ...]:
    edges = _numbers(text)
    if edges[-1] < 1 or list(edges) != sorted(set(edges)):
        raise typer.BadParameter("give a width of 1 or more, or rising edges such as 0,100,250.")
    return edges


def _multiple(value: float) -> float:
    if not -20 <= value <= 20:
        raise typer.BadParameter("give a number from -20 to 20.")
    return value


def _place(flag: str, help: str) -> Any:
    return typer.Option(flag, metavar="X,Y", parser=_point, help=help)


RouteName = Annotated[
    Route, typer.Option("--route", help="By default colour, unless the examples are all grey.")
]


@app.command(
    epilog="Example: marginscope vessels count section.tif --examples examples.geojson --out counts"
)
def count(
    images: Annotated[list[Path], typer.Argument(help="Images or slides, or folders of them.")],
    examples: Annotated[
        Path,
        typer.Option(
            "--examples",
            help="Drawn regions (class Vessel, and any others for what is not), a folder with "
            "one such file an image, or a file saved by vessels examples.",
        ),
    ],
    regions: Annotated[
        Path | None,
        typer.Option("--regions", help="Where to count: a file, or a folder with one an image."),
    ] = None,
    route: RouteName = Route.auto,
    sd: Annotated[
        float,
        typer.Option(
            "--sd", callback=_multiple, help="SDs of the vessel examples to add. More finds more."
        ),
    ] = 0.0,
    least_area_um2: Annotated[
        float | None,
        typer.Option(
            "--least-area-um2", callback=positive, help="By default, from the smallest example."
        ),
    ] = None,
    fill_lumina: Annotated[
        bool, typer.Option("--fill-lumina", help="Count what a vessel's wall encloses as its area.")
    ] = False,
    inlet: Annotated[Any, _place("--input", "The main vessel that flows in.")] = None,
    outlet: Annotated[Any, _place("--output", "The main vessel that flows out.")] = None,
    top: Annotated[Any, _place("--top", "A point on the sample's top side.")] = None,
    landmarks: Annotated[
        Path | None,
        typer.Option(
            "--landmarks", help="Points classed Input, Output, Top or Bottom: a file or a folder."
        ),
    ] = None,
    bins_um: Annotated[
        Any,
        typer.Option(
            "--bins-um", metavar="WIDTH|EDGES", parser=_bins, help="Bins of distance, in µm."
        ),
    ] = "100",
    threshold: Annotated[
        int | None,
        typer.Option(
            "--threshold", min=1, max=255, help="For the comparison with plain thresholding."
        ),
    ] = None,
    threshold_channel: Annotated[
        Channel, typer.Option("--threshold-channel", help="What that comparison looks at.")
    ] = Channel.grey,
    pixel_size_um: PixelSize = None,
    out: Out = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Count and measure the vessels that look like the examples."""
    from dataclasses import asdict

    from marginscope.cohorts.batch import run_batch
    from marginscope.files.listing import expand
    from marginscope.histology.vessels.segmentation import Settings
    from marginscope.histology.vessels.slide_job import count_slide, examples_for
    from marginscope.images.slides import SLIDE_SUFFIXES

    paths = expand(images, SLIDE_SUFFIXES)
    settings = Settings(
        route.value, sd, least_area_um2, fill_lumina, threshold, threshold_channel.value
    )
    points = {"input": inlet, "output": outlet, "top": top}
    options: dict[str, Any] = {
        "pixel_size_um": pixel_size_um,
        "regions": regions and regions.resolve(),
        "landmarks": landmarks and landmarks.resolve(),
        "points": {name: point for name, point in points.items() if point},
        "bins_um": bins_um,
    }
    shared = examples_for(paths, examples.resolve(), pixel_size_um, route.value)
    identity = shared if isinstance(shared, Path) else shared.model_dump_json()
    with progress_bars() as progress:
        rows = run_batch(
            partial(count_slide, examples=shared, settings=settings, **options),
            paths,
            out=out,
            settings={"examples": identity, **asdict(settings), **options},
            scheduler=scheduler,
            workers=workers,
            progress=progress,
        )
    emit_rows(rows, _describe, as_json)


def _describe(row: Any) -> str:
    return (
        f"count {row['count']:,}, area {row['area_um2']:,.0f} µm². Plain thresholding counts "
        f"{row['threshold_count']:,}. {row['note']}"
    ).strip()


@app.command(
    "examples",
    epilog="Example: marginscope vessels examples section.tif drawn.geojson --out study.json",
)
def save_examples(
    image: Annotated[Path, typer.Argument(help="The image that the examples were drawn on.")],
    drawn: Annotated[Path, typer.Argument(help="Regions of class Vessel, and of other classes.")],
    out: Annotated[Path, typer.Option("--out", help="The new file, for vessels count --examples.")],
    route: RouteName = Route.auto,
    pixel_size_um: PixelSize = None,
    as_json: Json = False,
) -> None:
    """Measure drawn examples once, to use on every image of a study."""
    from marginscope.histology.vessels.learning import learn_examples
    from marginscope.images.slides import open_slide

    refuse_existing(out)
    with open_slide(image, pixel_size_um) as slide:
        learnt = learn_examples(slide, drawn, route.value)
    learnt.save(out)
    text = (
        f"Saved {len(learnt.vessels)} examples of vessel and {len(learnt.others)} of other things "
        f"as {out}. The least vessel is {learnt.least_area_um2:.4g} µm²."
    )
    emit({"examples": out, **learnt.model_dump()}, text, as_json)


@app.command(
    epilog="Example: marginscope vessels repeatability first/results.csv second/results.csv"
)
def repeatability(
    tables: Annotated[
        list[Path], typer.Argument(help="results.csv from each reading of the same images.")
    ],
    out: Annotated[Path | None, typer.Option("--out", help="A new CSV, a row an image.")] = None,
    as_json: Json = False,
) -> None:
    """How much repeated readings vary: their SD over their mean."""
    from marginscope.files.tables import write_records
    from marginscope.histology.vessels.repeatability import MEASURES, variation

    if out:
        refuse_existing(out)
    result = variation(tables)
    lines = [f"SD over mean, averaged over the images ({len(result['images'])})"]
    lines += [
        f"  {words}: {result[f'{key}_cv']:.2%}"
        for key, words in MEASURES.items()
        if result.get(f"{key}_cv") is not None
    ]
    if out:
        write_records(out, result["images"])
    emit(result, "\n".join(lines), as_json)
