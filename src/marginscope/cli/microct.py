"""``marginscope microct``: segment and measure bone, vessels and metastases."""

import math
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from marginscope.cli.batch import Out, Scheduler, Workers, emit_rows
from marginscope.cli.output import Json, emit, new_app, progress_bars
from marginscope.errors import InputError, require_extra
from marginscope.files.writing import refuse_existing

app = new_app("Segment and measure bone, vessels and metastases in micro-CT.")

_FORMATS = "NIfTI, NRRD, MetaImage, TIFF stacks, folders of slices, or folders of these."
Scans = Annotated[list[Path], typer.Argument(help=_FORMATS)]
VoxelSize = Annotated[
    str | None,
    typer.Option(
        "--voxel-size-um",
        "--pixel-size-um",
        metavar="X[,Y,Z]",
        help="µm a voxel. Overrides the file's own value.",
    ),
]
Reference = Annotated[
    Path | None,
    typer.Option(help="True labels, or a folder of them named like the scans: gives Dice."),
]
Device = Annotated[str | None, typer.Option(help="cuda, cpu or mps. By default cuda, if present.")]
# What a volume of the paper's size takes, which limits how many run at once.
_MEMORY_GB = 6.0


def _voxel_um(text: str | None) -> tuple[float, float, float] | None:
    if text is None:
        return None
    try:
        edges = [float(part) for part in re.split("[,x×]", text)]
    except ValueError:
        edges = []
    if len(edges) not in (1, 3) or not all(0 < edge < math.inf for edge in edges):
        raise InputError(
            f"{text!r} is no voxel size. Write it like 3.5 or 3.5,3.5,7 (X,Y,Z in µm)."
        )
    x, y, z = edges if len(edges) == 3 else edges * 3
    return z, y, x


def _partners(volumes: list[Path], among: Path | None) -> dict[Path, Path]:
    from marginscope.microct.reading import partners

    return {a.resolve(): b.absolute() for a, b in partners(volumes, among).items()} if among else {}


def _batch(
    job: Any,
    volumes: list[Path],
    settings: Mapping[str, Any],
    describe: Callable[[Mapping[str, Any]], str],
    as_json: bool,
    **options: Any,
) -> None:
    from marginscope.cohorts.batch import run_batch

    settings = {"command": job.func.__name__, "voxel size": job.keywords["voxel_um"], **settings}
    with progress_bars() as progress:
        rows = run_batch(
            job, volumes, settings=settings, memory_gb=_MEMORY_GB, progress=progress, **options
        )
    emit_rows(rows, describe, as_json)


def _listed(values: Mapping[str, float | None], form: str) -> str:
    return ", ".join(f"{k} {'–' if v is None else form.format(v)}" for k, v in values.items())


def _segmentation_text(row: Mapping[str, Any]) -> str:
    text = f"{_listed(row['image_fraction'], '{:.2%}')} of the image"
    if "bone_above" in row:
        text += (
            f"; grey above {_listed({k: row[f'{k}_above'] for k in ('bone', 'vessel')}, '{:.5g}')}"
        )
    return f"{text}; Dice {_listed(row['dice'], '{:.3f}')}" if "dice" in row else text


def _measurement_text(row: Mapping[str, Any]) -> str:
    fractions = {"BV/TV": row["bv_tv"], "VV/TV": row["vv_tv"], "Me.V/TV": row["mev_tv"]}
    lengths = {"V.Th": row["v_th_um"], "VMI": row["vmi_um"]}
    text = f"{_listed(fractions, '{:.2%}')}, {_listed(lengths, '{:.1f} µm')}"
    return f"{text}\n  {row['notes']}" if row["notes"] else text


@app.command(epilog="Example: marginscope microct measure labels/ --out measured")
def measure(
    labels: Annotated[
        list[Path], typer.Argument(help=f"1 bone, 2 vessel, 3 metastasis. {_FORMATS}")
    ],
    whole_image: Annotated[
        bool,
        typer.Option(
            "--whole-image", help="The whole image is the total volume, as for a trabecular cube."
        ),
    ] = False,
    images: Annotated[
        Path | None, typer.Option(help="The scan, or a folder of them, to show in the report.")
    ] = None,
    voxel_size: VoxelSize = None,
    out: Out = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """BV/TV, VV/TV, Me.V/TV, vessel thickness and the distance from vessels to metastases."""
    from marginscope.microct.jobs import measure_job
    from marginscope.microct.reading import find_volumes

    volumes = find_volumes(labels)
    job = partial(
        measure_job,
        voxel_um=_voxel_um(voxel_size),
        whole_image=whole_image,
        images=_partners(volumes, images),
    )
    settings = {"whole image": whole_image, "images": images is not None}
    options = {"out": out, "scheduler": scheduler, "workers": workers}
    _batch(job, volumes, settings, _measurement_text, as_json, **options)


@app.command(epilog="Example: marginscope microct draft scans/ --voxel-size-um 3.5 --out drafts")
def draft(
    scans: Scans,
    sigma_px: Annotated[float, typer.Option(min=0, max=20, help="Gaussian smoothing.")] = 0.8,
    bone_above: Annotated[
        float | None, typer.Option(help="Grey above this is bone. By default, Otsu's threshold.")
    ] = None,
    vessel_above: Annotated[
        float | None, typer.Option(help="Grey above this is vessel. By default, past bone's peak.")
    ] = None,
    vessels: Annotated[bool, typer.Option(help="Whether a contrast agent fills vessels.")] = True,
    largest_piece: Annotated[
        bool, typer.Option("--largest-piece", help="Keep only the largest connected bone.")
    ] = False,
    reference: Reference = None,
    voxel_size: VoxelSize = None,
    out: Out = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Draft bone and vessels by thresholds, to correct into training labels."""
    from marginscope.microct.draft import Recipe
    from marginscope.microct.jobs import draft_job
    from marginscope.microct.reading import find_volumes

    volumes = find_volumes(scans)
    recipe = Recipe(sigma_px, bone_above, vessel_above, vessels, largest_piece)
    references = _partners(volumes, reference)
    job = partial(draft_job, voxel_um=_voxel_um(voxel_size), recipe=recipe, references=references)
    settings = {**vars(recipe), "reference": reference}
    options = {"out": out, "scheduler": scheduler, "workers": workers}
    _batch(job, volumes, settings, _segmentation_text, as_json, **options)


@app.command(epilog="Example: marginscope microct train images/ labels/ --out model")
def train(
    images: Annotated[Path, typer.Argument(help="A folder of scans.")],
    labels: Annotated[Path, typer.Argument(help="A folder of their labels, under the same names.")],
    out: Annotated[Path, typer.Option(help="A new folder for the model.")],
    epochs: Annotated[int, typer.Option(min=1)] = 1000,
    iterations: Annotated[int, typer.Option(min=1, help="Steps in an epoch.")] = 250,
    folds: Annotated[int, typer.Option(min=1, max=5, help="How many of the five to train.")] = 5,
    small: Annotated[
        bool, typer.Option("--small", help="32-voxel patches and a narrow network, for a CPU.")
    ] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Continue a stopped training.")] = False,
    learning_curve: Annotated[
        str | None,
        typer.Option(metavar="5,10,15", help="Train on so many volumes, and test on 12 others."),
    ] = None,
    classes: Annotated[
        str, typer.Option(help="Names of labels 1, 2, ...")
    ] = "bone,vessel,metastasis",
    seed: Annotated[int, typer.Option(min=0, max=10**9)] = 0,
    device: Device = None,
    voxel_size: VoxelSize = None,
    as_json: Json = False,
) -> None:
    """Train nnU-Net. The defaults are the paper's, and take days on a GPU."""
    from marginscope.microct.dice import mean_dice
    from marginscope.microct.network.record import Schedule
    from marginscope.microct.reading import find_volumes, partners

    pairs = partners(find_volumes([images]), labels)
    sizes = _sizes(learning_curve) if learning_curve else None
    schedule = Schedule(
        epochs=epochs,
        iterations=iterations,
        folds=folds,
        small=small,
        classes=_class_names(classes),
        voxel_um=_voxel_um(voxel_size),
        seed=seed,
    )
    require_extra("microct", "torch", "nnunetv2")
    if sys.platform == "win32" and not str(out.resolve()).isascii():
        raise InputError(
            f"On Windows, nnU-Net cannot read from {out.resolve()}. Choose an --out whose whole "
            "path is in plain English letters. The finished model can be moved anywhere."
        )
    from marginscope.microct.network import curve, runtime, training

    result: dict[str, Any]
    with progress_bars() as progress:
        session = training.Session(
            runtime.choose_device(device), resume, progress, lambda t: print(t, file=sys.stderr)
        )
        if sizes:
            tests = curve.learning_curve(pairs, out, sizes, schedule, session)
            means = {size: mean_dice(dice.values()) for size, dice in tests.items()}
            result = {"learning_curve": [{"volumes": n, "dice": d} for n, d in means.items()]}
            lines = [f"{n} volumes: Dice {_listed(d, '{:.3f}')}" for n, d in means.items()]
        else:
            held_out = training.train(pairs, out, schedule, session).held_out_dice
            result = {"dice": mean_dice(held_out.values()), "held_out": held_out}
            lines = [f"Dice on {len(held_out)} held out: {_listed(result['dice'], '{:.3f}')}"]
    emit({"out": out, **result}, "\n".join([*lines, f"Saved in {out}"]), as_json)


def _sizes(text: str) -> list[int]:
    if not re.fullmatch(r"\d+(,\d+)*", text.replace(" ", "")):
        raise InputError(f"{text!r} is no list of sizes. Write it like 5,10,15.")
    return [int(size) for size in text.replace(" ", "").split(",")]


def _class_names(text: str) -> tuple[str, ...]:
    names = tuple(name.strip() for name in text.split(","))
    # nnU-Net gives these two names meanings of its own.
    if len(set(names) - {"", "background", "ignore"}) < len(names):
        raise InputError("--classes needs a different name for each label from 1 up, like a,b,c.")
    return names


@app.command(epilog="Example: marginscope microct segment scans/ --model model --out segmented")
def segment(
    scans: Scans,
    model: Annotated[Path, typer.Option(help="A folder made by `microct train`.")],
    reference: Reference = None,
    fast: Annotated[
        bool, typer.Option("--fast", help="One fold and no reflections: up to 40 times quicker.")
    ] = False,
    device: Device = None,
    voxel_size: VoxelSize = None,
    out: Out = None,
    scheduler: Scheduler = None,
    workers: Annotated[int, typer.Option(min=1, help="Scans at a time; one fills a GPU.")] = 1,
    as_json: Json = False,
) -> None:
    """Label scans with a trained model."""
    from marginscope.microct.jobs import segment_job
    from marginscope.microct.network.record import RECORD, load_trained
    from marginscope.microct.reading import find_volumes

    volumes = find_volumes(scans)
    load_trained(model)
    if not (out or reference):
        raise InputError(
            "The labels would be lost. Add --out FOLDER, or --reference for Dice alone."
        )
    if not scheduler:
        require_extra("microct", "torch", "nnunetv2")
    job = partial(
        segment_job,
        voxel_um=_voxel_um(voxel_size),
        model=model.resolve(),
        references=_partners(volumes, reference),
        device=device,
        fast=fast,
    )
    settings = {"model": model / RECORD, "fast": fast, "reference": reference}
    options = {"out": out, "scheduler": scheduler, "workers": workers}
    _batch(job, volumes, settings, _segmentation_text, as_json, **options)


@app.command(epilog="Example: marginscope microct simulate --count 6 --out phantoms")
def simulate(
    out: Annotated[Path, typer.Option(help="A new folder, for images/ and labels/.")],
    count: Annotated[int, typer.Option(min=1)] = 6,
    size_px: Annotated[int, typer.Option(min=32, max=512, help="The cube's edge.")] = 64,
    seed: Annotated[int, typer.Option(min=0, help="The first bone's seed.")] = 0,
    as_json: Json = False,
) -> None:
    """Write simulated bones with vessels and lytic lesions, to try the other commands on."""
    from marginscope.microct.phantom import write_phantoms

    refuse_existing(out)
    with progress_bars() as progress:
        write_phantoms(out, range(seed, seed + count), size_px, progress)
    emit({"out": out, "count": count, "simulated": True}, f"{count} bones are in {out}", as_json)
