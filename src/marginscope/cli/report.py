from pathlib import Path
from typing import Annotated

import typer

from marginscope.cli.margins import CaseArgument
from marginscope.cli.output import Json, emit, new_app, progress_bars

app = new_app()


@app.command(epilog="Example: marginscope report case1 --out case1.html")
def report(
    case: CaseArgument,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="The PDF goes beside it. By default, in the case."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write the case's report as one self-contained page, and as PDF."""
    from marginscope.cases.case import open_case
    from marginscope.review.report import next_report_path, write_report

    opened = open_case(case)
    page = out or next_report_path(opened)
    if page.suffix.lower() not in (".html", ".htm"):
        page = page.with_name(page.name.removesuffix(".pdf").removesuffix(".PDF") + ".html")
    pdf = page.with_suffix(".pdf")
    with progress_bars() as progress:
        write_report(opened, page, progress, pdf=pdf)
    emit({"simulated": opened.simulated, "report": page, "pdf": pdf}, f"{page}\n{pdf}", as_json)
