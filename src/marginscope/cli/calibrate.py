"""`marginscope calibrate`: commission a rig, check it each morning, and size beads."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from marginscope.cli.operator import guided
from marginscope.cli.output import Json, PixelSize, emit, new_app, positive

if TYPE_CHECKING:
    from marginscope.calibration.figures import BeadFigures, Check

app = new_app("Measure a rig, check it each morning, or size beads.")

RigFile = Annotated[Path, typer.Option("--rig", help="The rig's .toml file.")]


@app.command("all", epilog="Example: marginscope calibrate all --rig bench.toml")
def calibrate_all(
    rig_file: RigFile,
    bead_um: Annotated[
        list[float] | None,
        typer.Option("--bead-um", help="A phantom's bead size; repeat it. Default: 1, 6 and 10."),
    ] = None,
    beads: Annotated[bool, typer.Option(help="Do the bead study.")] = True,
    as_json: Json = False,
) -> None:
    """Measure the camera, stage, SLM, sectioning and resolution. Scans then use the result."""
    from marginscope.calibration.archive import keep, writable_folder
    from marginscope.calibration.procedure import BEAD_SIZES_UM, calibrate
    from marginscope.hardware.microscope import Microscope
    from marginscope.hardware.rig import load_rig

    sizes_um = {positive(size) or 0.0 for size in bead_um or BEAD_SIZES_UM} if beads else set()
    rig = load_rig(rig_file)
    with guided() as (progress, prompt), Microscope(rig, prompt) as scope:
        folder = writable_folder(rig)
        measured = calibrate(scope, sorted(sizes_um), progress)
    record = measured.record
    path, report = keep(measured, folder)
    outcome = "Scans now use it." if record.passed else "It is not in force."
    lines = [
        f"Calibration {_outcome(record.passed, record.simulated)}. {outcome}",
        *(f"  {name}: {text}" for name, text in record.summary().items()),
        *(f"  {_beads_text(figures)}" for figures in record.beads),
        f"  {record.frequency_advice}",
    ]
    _emit_checks(record.figures(), record.checks, lines, path, report, as_json)


@app.command(epilog="Example: marginscope calibrate daily --rig bench.toml")
def daily(rig_file: RigFile, as_json: Json = False) -> None:
    """Pass or fail the rig on the uniform slide, and update its trends."""
    from marginscope.calibration.archive import writable_folder
    from marginscope.calibration.daily import check_daily, keep_daily
    from marginscope.hardware.microscope import Microscope
    from marginscope.hardware.rig import load_rig

    rig = load_rig(rig_file)
    with guided() as (progress, prompt), Microscope(rig, prompt) as scope:
        folder = writable_folder(rig)
        result = check_daily(scope, progress)
    lines = [
        f"Daily check {_outcome(result.passed, result.simulated)}.",
        *(f"  {check.name}: {check.reading} ({check.limits})" for check in result.checks),
    ]
    figures = {"passed": result.passed, "simulated": result.simulated}
    _emit_checks(figures, result.checks, lines, *keep_daily(result, folder), as_json)


@app.command(
    "beads",
    epilog="Example: marginscope calibrate beads b.tif --pixel-size-um 1.5 --psf-fwhm-um 4.4",
)
def calibrate_beads(
    image: Annotated[
        Path | None, typer.Argument(help="A picture or a focus stack. Without it, take one.")
    ] = None,
    pixel_size_um: PixelSize = None,
    psf_fwhm_um: Annotated[
        float | None,
        typer.Option(callback=positive, help="The optics' blur. Default: fitted with the size."),
    ] = None,
    rig_file: Annotated[
        Path | None, typer.Option("--rig", help="The rig that takes the picture, if none is given.")
    ] = None,
    bead_um: Annotated[
        float, typer.Option(callback=positive, help="The phantom to ask for, with --rig.")
    ] = 10.0,
    out: Annotated[Path | None, typer.Option(help="An HTML page of the beads found.")] = None,
    as_json: Json = False,
) -> None:
    """Size lone beads, as MSER sees them and with the blur removed."""
    from marginscope.calibration.bead_sources import beads_in_file, beads_on_rig
    from marginscope.errors import InputError
    from marginscope.files.writing import refuse_existing

    if out is not None:
        refuse_existing(out)
    if image is not None and rig_file is not None:
        raise InputError("Give either a picture of beads or --rig to take one, not both.")
    if image is not None:
        field = beads_in_file(image, pixel_size_um, psf_fwhm_um)
    elif rig_file is not None:
        from marginscope.hardware.microscope import Microscope
        from marginscope.hardware.rig import load_rig

        with guided() as (_, prompt), Microscope(load_rig(rig_file), prompt) as scope:
            field = beads_on_rig(scope, bead_um, pixel_size_um, psf_fwhm_um)
    else:
        raise InputError("Name a picture of beads, or give --rig RIG.toml to take one.")
    if out is not None:
        from marginscope.calibration.report import beads_report

        beads_report(field, str(image or rig_file)).save(out)
    figures = field.study.figures
    result = figures.model_dump() | {"resolved": figures.resolved, "simulated": field.simulated}
    emit(result, _beads_text(figures) + " Simulated." * field.simulated, as_json)


def _outcome(passed: bool, simulated: bool) -> str:
    return ("passed" if passed else "FAILED") + " on simulated hardware" * simulated


def _beads_text(beads: BeadFigures) -> str:
    label = f" of {beads.nominal_um:g} µm" if beads.nominal_um else ""
    by_mser = f"{beads.mser_diameter_um:.3g} µm" if beads.mser_diameter_um else "no region"
    size = (
        f"{beads.diameter_um:.4g} µm with a blur of {beads.psf_fwhm_um:.3g} µm removed"
        if beads.resolved
        else f"too small to size; they show a resolution of {beads.resolution_um:.3g} µm"
    )
    return f"Lone beads{label}: {beads.count}, {size}. By MSER: {by_mser}."


def _emit_checks(
    figures: dict[str, Any],
    checks: Sequence[Check],
    lines: list[str],
    record: Path,
    report: Path,
    as_json: bool,
) -> None:
    rows = [check.model_dump() | {"passed": check.passed} for check in checks]
    complaints = [check.complaint for check in checks if not check.passed]
    if complaints:
        complaints.append("Until this passes, scans cannot clear a margin.")
    emit(
        figures | {"checks": rows, "record": record, "report": report},
        "\n".join([*lines, *complaints, f"Report: {report}"]),
        as_json,
    )
