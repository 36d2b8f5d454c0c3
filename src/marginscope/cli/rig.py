"""`marginscope rig`: draft a rig file, and try it on the hardware."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from marginscope.cli.output import Json, emit, new_app, progress_bars
from marginscope.errors import DeviceError, InputError

app = new_app("Draft a rig file from a Micro-Manager configuration, or try one on the hardware.")


@app.command(epilog="Example: marginscope rig init MMConfig.cfg --out bench.toml")
def init(
    config: Annotated[Path, typer.Argument(help="A Micro-Manager .cfg file.")],
    out: Annotated[Path, typer.Option(help="The rig file to write.")],
    slm: Annotated[
        Literal["generic", "dmd", "screen"] | None,
        typer.Option(help="The template to start from. Default: told from the devices."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Draft a rig file, marking what you must fill in. No hardware is loaded."""
    from marginscope.files.writing import refuse_existing, write_durably
    from marginscope.hardware.configuration import read_configuration
    from marginscope.hardware.drafting import draft_rig
    from marginscope.hardware.rig import UNFILLED

    if out.is_dir():
        raise InputError(f"{out} is a folder. Name the file to write, such as {out / 'rig.toml'}.")
    refuse_existing(out)
    draft = draft_rig(read_configuration(config), out, slm)
    write_durably(out, draft.text.encode())
    result = {"rig": out, **asdict(draft)}
    del result["text"]
    lines = [
        f"Wrote {out}.",
        *(f"  {role}: {label}" for role, label in draft.roles.items() if label),
        *draft.notes,
        f'Replace "{UNFILLED}" in {", ".join(draft.to_fill)}.',
        f'Then run: marginscope rig check "{out}"',
    ]
    emit(result, "\n".join(lines), as_json)


@app.command(epilog="Example: marginscope rig check bench.toml")
def check(
    rig: Annotated[Path, typer.Argument(help="The rig's .toml file.")], as_json: Json = False
) -> None:
    """Try each device, moving the stages a little, and report all problems together."""
    from marginscope.calibration.inspection import inspect_rig

    with progress_bars() as progress:
        found = inspect_rig(rig, progress)
    lines = [
        *(f"ok       {name}: {text}" for name, text in found.working.items()),
        *(f"warning  {text}" for text in found.warnings),
        *(["The camera is simulated."] if found.simulated else []),
        "The rig cannot scan yet." if found.problems else "Every device works.",
    ]
    emit({"ok": not found.problems, **asdict(found)}, "\n".join(lines), as_json)
    if found.problems:
        raise DeviceError("\n- ".join([f"{rig} has problems:", *found.problems]))
