import time
from pathlib import Path
from typing import Annotated, Any

import typer

from marginscope.cli import margins
from marginscope.cli.output import Json, PixelSize, new_app
from marginscope.errors import InputError

app = new_app()

_SCENE = {"Specimen": "positive", "Seed": 1, "WidthMm": 3.0, "HeightMm": 5.0, "ReliefUm": 60}


@app.command(epilog="Example: marginscope demo --headless --specimen negative --seed 2")
def demo(
    headless: Annotated[bool, typer.Option("--headless", help="Open no window.")] = False,
    specimen: Annotated[
        str | None, typer.Option(help="positive (the default), negative, or an image file.")
    ] = None,
    pixel_size_um: PixelSize = None,
    size_mm: margins.Size = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Another seed, another specimen.")] = None,
    case_id: margins.CaseId = None,
    out: Annotated[
        Path | None, typer.Option(metavar="CASE", help="By default a new folder here.")
    ] = None,
    face: margins.FaceName = margins.FIRST_FACE,
    resume: margins.Resume = False,
    as_json: Json = False,
) -> None:
    """Scan one face of a simulated specimen on the simulated rig."""
    if resume and out is None:
        raise InputError("--resume needs the case to continue. Name it with --out.")
    given: dict[str, Any] = {"Specimen": specimen, "Seed": seed, "ImagePixelSizeUm": pixel_size_um}
    if size_mm:
        given["WidthMm"], given["HeightMm"] = margins.parse_size_mm(size_mm)
    from marginscope.console.display import display_available
    from marginscope.hardware.rig import simulated_rig
    from marginscope.scan.plan import FaceRequest
    from marginscope.scan.summary import orientation_from

    out = out or _new_folder()
    scene = {**_SCENE, **(_stored_scene(out, face) if resume else {})}
    scene |= {key: value for key, value in given.items() if value is not None}
    rig = simulated_rig(**scene)
    size = scene["WidthMm"], scene["HeightMm"]
    request = FaceRequest(
        face, size, (0, 0), orientation_from("anterior", "lateral"), resume=resume
    )
    if not headless and display_available():
        from marginscope.console.app import run_console

        run_console(rig, out, start=request, case_id=case_id)
        margins.print_case(out, as_json)
        return
    from marginscope.cases.case import open_case
    from marginscope.review.report import next_report_path, write_report

    margins.scan_in_terminal(rig, out, case_id, request, size_given=bool(size_mm))
    case = open_case(out)
    margins.print_case(out, as_json, report=write_report(case, next_report_path(case)))


def _new_folder() -> Path:
    name = time.strftime("demo-%Y%m%d-%H%M%S")
    while Path(name).exists():
        name += "+"
    return Path(name)


def _stored_scene(out: Path, name: str) -> dict[str, Any]:
    from marginscope.cases.case import is_case, open_case

    face = open_case(out).find_face(name) if is_case(out) else None
    return (face.record.rig or {}).get("properties", {}).get("Scene", {}) if face else {}
