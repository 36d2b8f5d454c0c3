"""The command line: one module a command, each with its own ``app``."""

import gc
import io
import logging
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from marginscope import __version__
from marginscope.errors import MarginscopeError

_COMMANDS = {
    "Margins": ["demo", "console", "scan", "process", "show", "report", "export", "rescore"],
    "Rigs and models": ["rig", "calibrate", "model"],
    "Follow-up analyses": ["viability", "ihc", "vessels", "microct", "cohort", "compare"],
}
_PANELS = {name: panel for panel, names in _COMMANDS.items() for name in names}


class _LazyCommands(TyperGroup):
    """Imports only the command that was asked for."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_PANELS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _PANELS:
            return None
        command: Any = typer.main.get_command(import_module(f"{__name__}.{cmd_name}").app)
        command.name = cmd_name
        command.rich_help_panel = _PANELS[cmd_name]
        return command


app = typer.Typer(
    cls=_LazyCommands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


@app.callback(invoke_without_command=True, epilog="Example: marginscope demo")
def _root(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Scan and score tumour margins with structured illumination. For research use only."""
    if version:
        print(f"marginscope {__version__}")
        raise typer.Exit


def main(args: list[str] | None = None) -> None:
    # A Windows console or pipe may lack a character of a case ID; that must not end a scan.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Loading numba makes many lasting objects, which the collector would keep revisiting.
    gc.set_threshold(100_000)
    # tifffile logs the damage that our own message goes on to name.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    try:
        app(args, prog_name="marginscope")
    except (MarginscopeError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
