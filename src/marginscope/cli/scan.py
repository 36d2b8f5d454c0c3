from pathlib import Path
from typing import Annotated

import typer

from marginscope.cli import margins
from marginscope.cli.output import Json, new_app, positive

app = new_app()


@app.command(
    epilog="Example: marginscope scan --rig rig.toml --out case1 --face superior --size-mm 20x15"
)
def scan(
    rig: Annotated[Path, typer.Option(metavar="RIG.toml", help="The rig file.")],
    out: margins.CaseOut,
    face: margins.FaceName = margins.FIRST_FACE,
    size_mm: margins.Size = None,
    case_id: margins.CaseId = None,
    resume: margins.Resume = False,
    top: Annotated[str | None, typer.Option(help="What lies towards the stage's -y.")] = None,
    right: Annotated[str | None, typer.Option(help="What lies towards the stage's +x.")] = None,
    extend: Annotated[bool, typer.Option(help="Follow tissue beyond the area.")] = True,
    part: Annotated[
        bool, typer.Option("--part", help="Record that only this area of the tissue is meant.")
    ] = False,
    exposure_ms: Annotated[
        float | None, typer.Option(callback=positive, help="By default the survey chooses.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Scan and score one face, centred where the stage stands, without a window."""
    size = margins.parse_size_mm(size_mm or "3x5")
    from marginscope.hardware.rig import load_rig

    loaded = load_rig(rig)
    from marginscope.scan.plan import FaceRequest
    from marginscope.scan.summary import orientation_from

    request = FaceRequest(
        face,
        size,
        orientation=orientation_from(top, right),
        extend=extend,
        edge_is_meant=part,
        exposure_ms=exposure_ms,
        resume=resume,
    )
    margins.scan_in_terminal(loaded, out, case_id, request, size_given=bool(size_mm))
    margins.print_case(out, as_json)
