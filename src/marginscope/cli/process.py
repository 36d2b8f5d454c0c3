from pathlib import Path
from typing import Annotated, Literal

import typer

from marginscope.cli import margins
from marginscope.cli.output import Json, PixelSize, new_app, positive, progress_bars
from marginscope.errors import InputError

app = new_app()


@app.command(epilog="Example: marginscope process frames/ --out case1 --pixel-size-um 1.5")
def process(
    context: typer.Context,
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="FILES_OR_FOLDER...", help="TIFF or PNG frames, or one case."),
    ],
    out: margins.CaseOut,
    phases: Annotated[int, typer.Option(help="Frames a tile; 1 for finished sections.")] = 3,
    pixel_size_um: PixelSize = None,
    positions: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Fiji's TileConfiguration.txt, or a CSV: name,x_um,y_um."
        ),
    ] = None,
    model: margins.ModelName = None,
    face: Annotated[
        str | None,
        typer.Option(
            callback=margins.as_text, help="The new face's name, or the one to take from a case."
        ),
    ] = None,
    case_id: margins.CaseId = None,
    resume: margins.Resume = False,
    stage_accuracy_um: Annotated[
        float, typer.Option(callback=positive, max=2000, help="How far off neighbours may lie.")
    ] = 50.0,
    demodulation: Annotated[
        Literal["corrected", "plain"], typer.Option(help="plain is the paper's formula.")
    ] = "corrected",
    as_json: Json = False,
) -> None:
    """Section, stitch and score frames from disk, or replay a case into a new one."""
    from marginscope.cases.case import is_case, open_case, writing_case
    from marginscope.scan.replay import copy_face
    from marginscope.scan.sources import find_source, process_source
    from marginscope.scoring.model import load_model

    if any(map(is_case, inputs)):
        if len(inputs) > 1 or pixel_size_um or positions:
            raise InputError("A case is replayed alone, with its own pixel size and positions.")
        if out.resolve() == inputs[0].resolve():
            raise InputError("Give a new --out, or use `marginscope rescore` to stay in the case.")
        stored, other = open_case(inputs[0]), load_model(model) if model else None
        faces = [stored.face(face)] if face else stored.faces
        for option in ("phases", "demodulation", "stage_accuracy_um"):
            given, origin = context.params[option], context.get_parameter_source(option)
            stored_values = {getattr(each.record, option) for each in faces}
            if origin and origin.name != "DEFAULT" and stored_values - {given}:
                raise InputError(
                    f"A case is replayed as it was stored. Leave out --{option.replace('_', '-')}."
                )
        with writing_case(out, case_id or stored.case_id) as case, progress_bars() as progress:
            for each in faces:
                copy_face(each, case, other, resume, progress)
    else:
        source = find_source(
            inputs,
            load_model(model),
            name=face or margins.FIRST_FACE,
            phases=phases,
            pixel_size_um=pixel_size_um,
            positions=positions,
            stage_accuracy_um=stage_accuracy_um,
            demodulation=demodulation,
        )
        with writing_case(out, case_id) as case, progress_bars() as progress:
            process_source(source, case, resume=resume, progress=progress)
    margins.print_case(out, as_json)
