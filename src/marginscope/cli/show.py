from marginscope.cli.margins import CaseArgument, print_case
from marginscope.cli.output import Json, new_app

app = new_app()


@app.command(epilog="Example: marginscope show case1")
def show(case: CaseArgument, as_json: Json = False) -> None:
    """Give each face's verdict and foci, also during or after an interrupted scan."""
    print_case(case, as_json)
