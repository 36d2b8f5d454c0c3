"""``marginscope compare``: statistics by group for any table of results."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from marginscope.cli.output import Json, emit, new_app
from marginscope.errors import require_extra
from marginscope.files.writing import refuse_existing

if TYPE_CHECKING:
    from marginscope.stats.groups import Comparison

app = new_app()


@app.command(epilog="Example: marginscope compare results.csv --by treatment --out groups.html")
def compare(
    table: Annotated[Path, typer.Argument(help="A CSV or workbook with one row for each subject.")],
    by: Annotated[list[str], typer.Option(help="The column of groups. Repeat it to cross two.")],
    column: Annotated[
        list[str] | None, typer.Option(help="A measure to compare. By default, every numeric one.")
    ] = None,
    groups: Annotated[
        Path | None, typer.Option(help="A second sheet that gives each name its --by column.")
    ] = None,
    control: Annotated[
        str | None, typer.Option(help="Compare groups with this one, not with each other.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The report: FILE.html, or a new folder for it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Means with errors, box plots and tests by group."""
    from marginscope.cohorts.sheets import read_study

    if out:
        refuse_existing(out)
    study = read_study(table, by, column or (), groups)
    control = control and study.group_named(control)
    require_extra("histology", "statsmodels")
    from marginscope.stats.groups import compare_groups

    results = {name: compare_groups(values, control) for name, values in study.measures.items()}
    lines = [*(_text(name, result) for name, result in results.items()), *study.notes]
    if out:
        from marginscope.cohorts.report import write_report

        out = out if out.suffix.lower() in (".html", ".htm") else out / "report.html"
        write_report(out, study, results)
        lines.append(f"The report is {out}")
    measures = {name: asdict(result) for name, result in results.items()}
    facts = {"by": study.by, "groups": study.groups, "measures": measures, "notes": study.notes}
    emit(facts | {"simulated": study.simulated}, "\n".join(lines), as_json)


def _text(name: str, result: Comparison) -> str:
    from marginscope.reports.page import cell_text

    test = f"{result.test} p = {result.p:.3g}. " if result.test else ""
    lines = [f"{name}: {test}{result.reason}"]
    width = max(map(len, result.groups))
    for group, s in result.groups.items():
        count = f"n = {s.n}" + (f", {s.missing} missing" if s.missing else "")
        lines.append(f"  {group:<{width}}  {cell_text(s.mean)} ± {cell_text(s.se)} SE ({count})")
    if len(result.pairs) > 1:
        lines += [f"  {p.second} against {p.first}: p = {p.p:.3g} (Holm)" for p in result.pairs]
    return "\n".join(lines)
