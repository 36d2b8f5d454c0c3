"""Ask the operator to do something by hand, in the terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from marginscope.cli.output import progress_bars
from marginscope.errors import InputError
from marginscope.progress import Progress


@contextmanager
def guided() -> Iterator[tuple[Progress, Callable[[str], None] | None]]:
    """Progress bars, and a prompt for a Microscope if there is a terminal to ask in."""
    with ExitStack() as stack:
        bars = stack.enter_context(progress_bars())

        def prompt(instruction: str) -> None:
            nonlocal bars
            # Live bars would paint over the question.
            stack.close()
            print(f"{instruction} Then press Enter. ", end="", file=sys.stderr, flush=True)
            if not sys.stdin.readline():
                raise InputError("The terminal closed before the operator answered. Start again.")
            bars = stack.enter_context(progress_bars())

        def progress(step: str, done: int, total: int) -> None:
            bars(step, done, total)

        yield progress, prompt if sys.stdin is not None and sys.stdin.isatty() else None
