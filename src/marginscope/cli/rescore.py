from typing import Annotated

import typer

from marginscope.cli.margins import CaseArgument, print_case
from marginscope.cli.output import Json, new_app, progress_bars

app = new_app()


@app.command(epilog="Example: marginscope rescore case1 --model our-lab.json")
def rescore(
    case: CaseArgument,
    model: Annotated[str, typer.Option(help="A model's JSON file, or a shipped model's name.")],
    face: Annotated[str | None, typer.Option(help="By default, every face.")] = None,
    as_json: Json = False,
) -> None:
    """Score a case with another model. The earlier results stay in the case."""
    from marginscope.cases.case import open_case, writing_case
    from marginscope.scan import replay
    from marginscope.scoring.model import load_model

    loaded = load_model(model)
    with writing_case(open_case(case).path) as opened, progress_bars() as progress:
        for each in [opened.face(face)] if face else opened.faces:
            replay.rescore(each, loaded, progress)
    print_case(case, as_json)
