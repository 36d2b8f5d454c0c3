from pathlib import Path
from typing import Annotated

import typer

from marginscope.cli.margins import CaseArgument
from marginscope.cli.output import Json, emit, new_app, progress_bars

app = new_app()


@app.command(epilog="Example: marginscope export case1 --out case1-open")
def export(
    case: CaseArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    as_json: Json = False,
) -> None:
    """Write the section, the map, the foci and the tables as OME-TIFF, GeoJSON and CSV."""
    from marginscope.cases.case import open_case
    from marginscope.scan.export import export_case

    opened = open_case(case)
    with progress_bars() as progress:
        folders = export_case(opened, out, progress)
    faces = [{"name": name, "folder": folder} for name, folder in folders.items()]
    text = "\n".join(f"{name}: {folder}" for name, folder in folders.items())
    emit({"simulated": opened.simulated, "faces": faces}, text, as_json)
