"""The options and the running of the commands that make or read a case."""

import math
import re
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from marginscope.cli.output import emit, progress_bars
from marginscope.errors import DeviceError, InputError

if TYPE_CHECKING:
    from marginscope.hardware.rig import Rig
    from marginscope.scan.live import LiveFace
    from marginscope.scan.plan import FaceRequest

FIRST_FACE = "face 1"


def as_text(value: str | None) -> str | None:
    from marginscope.files.text import storable

    return value and storable(value)


CaseArgument = Annotated[Path, typer.Argument(metavar="CASE", help="The case's folder.")]
CaseOut = Annotated[
    Path, typer.Option("--out", metavar="CASE", help="A new case folder, or one to add a face to.")
]
FaceName = Annotated[
    str, typer.Option("--face", callback=as_text, help="superior, lateral, or any name.")
]
CaseId = Annotated[
    str | None, typer.Option("--case-id", callback=as_text, help="A code, never a patient's name.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Continue a face that the case has.")]
Size = Annotated[
    str | None, typer.Option("--size-mm", metavar="WxH", help="Width and height; 3x5 by default.")
]
ModelName = Annotated[
    str | None, typer.Option("--model", help="A model's JSON file, or a shipped model's name.")
]

_SECONDS_BETWEEN_NOTES = 1.0


def parse_size_mm(text: str) -> tuple[float, float]:
    number = r"\s*(\d+[.,]?\d*|[.,]\d+)\s*(?:mm)?\s*"
    match = re.fullmatch(f"{number}[x×*]{number}", text, re.IGNORECASE)
    if match:
        width_mm, height_mm = (float(side.replace(",", ".")) for side in match.groups())
        if width_mm and height_mm:
            return width_mm, height_mm
    raise InputError(f"--size-mm {text!r} is not a width and a height. Write it like 3x5.")


def print_case(path: Path, as_json: bool, **more: Any) -> None:
    from marginscope.cases.case import open_case
    from marginscope.scan.summary import summarise_case, summary_text

    with progress_bars() as progress:
        summary = summarise_case(open_case(path), progress)
    lines = [summary_text(summary), *(f"{key.title()}: {value}" for key, value in more.items())]
    emit({**summary, **more}, "\n".join(lines), as_json)


def scan_in_terminal(
    rig: Rig, out: Path, case_id: str | None, request: FaceRequest, *, size_given: bool
) -> None:
    from marginscope.calibration.record import commission
    from marginscope.cases.case import writing_case
    from marginscope.cli.operator import guided
    from marginscope.hardware.microscope import Microscope
    from marginscope.scan.run import scan_face

    with (
        _terminate_as_interrupt(),
        writing_case(out, case_id) as case,
        guided() as (progress, prompt),
    ):
        face = case.face_to_resume(request.name, request.resume)
        if size_given and face and (planned := face.record.size_mm) not in (None, request.size_mm):
            raise InputError(
                "Face {!r} was planned as {:g}x{:g} mm. ".format(face.name, *planned or ())
                + "Resume it without --size-mm, or scan the new area as another --face."
            )
        try:
            with Microscope(rig, prompt) as scope:
                calibration = commission(scope)
                for caution in scope.cautions:
                    print(caution, file=sys.stderr)
                notes = Notes()
                scan_face(
                    scope,
                    calibration,
                    case,
                    request,
                    on_tile=notes.update,
                    progress=lambda step, done, total: progress(step + notes.text, done, total),
                )
        except (DeviceError, KeyboardInterrupt) as error:
            if case.find_face(request.name) is None:
                raise
            advice = f"The tiles so far are kept in {out}; add --resume to continue."
            if isinstance(error, DeviceError):
                raise DeviceError(f"{error} {advice}") from error
            print(f"Stopped. {advice}", file=sys.stderr)
            raise


class Notes:
    """What the tiles have shown so far, for the progress bar."""

    def __init__(self) -> None:
        self.text = ""
        self._due_s = 0.0

    def update(self, tile: object, live: LiveFace) -> None:
        if (start_s := time.monotonic()) >= self._due_s:
            self._due_s = math.inf
            result = live.snapshot().result
            # A large face takes longer to judge, and the note must stay a small part of the work.
            self._due_s = start_s + max(_SECONDS_BETWEEN_NOTES, 50 * (time.monotonic() - start_s))
            self.text = f"\t{result.positive_fraction:.1%} flagged, foci: {len(result.foci)}"


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """A closed terminal or a shutdown must close the shutter as Ctrl-C does."""
    names = (
        ("SIGTERM", "SIGHUP", "SIGBREAK") if threading.current_thread().name == "MainThread" else ()
    )
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    before = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
