"""`marginscope console`: the operator's window."""

from pathlib import Path
from typing import Annotated

import typer

from marginscope.cli import margins
from marginscope.cli.output import Json, PixelSize, emit, new_app
from marginscope.errors import InputError

app = new_app()


@app.command(epilog="Example: marginscope console --rig bench.toml")
def console(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="[CASE]", help="A case to open, a folder for a new one, or a slide to draw on."
        ),
    ] = None,
    rig_file: Annotated[
        Path | None, typer.Option("--rig", help="The rig's .toml file. Without it, review only.")
    ] = None,
    case_id: margins.CaseId = None,
    pixel_size_um: PixelSize = None,
    as_json: Json = False,
) -> None:
    """Run a case, review a saved one, or draw regions on a histology slide."""
    from marginscope.cases.case import is_case, open_case
    from marginscope.console.app import run_console
    from marginscope.hardware.rig import load_rig

    rig = load_rig(rig_file) if rig_file else None
    slide = path if path and path.is_file() else None
    if slide and slide.name == "case.json":
        path, slide = slide.parent, None
    if pixel_size_um and not slide:
        raise InputError("--pixel-size-um is for a slide. A case records its own pixel size.")
    if path and not slide and (rig is None or (path.is_dir() and any(path.iterdir()))):
        open_case(path)
    case_path = None if slide else path
    last = run_console(rig, case_path, case_id=case_id, slide=slide, pixel_size_um=pixel_size_um)
    if is_case(last):
        margins.print_case(last, as_json)
    else:
        emit({"case": None, "simulated": False, "faces": []}, "No case was open.", as_json)
