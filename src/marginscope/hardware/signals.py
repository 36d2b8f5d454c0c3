"""Let a request to terminate unwind the program, so that the shutter closes on the way out."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# A closed terminal sends SIGHUP; on Windows, Ctrl-Break sends SIGBREAK.
_ENDING = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Only the main thread may handle signals, and a program's own handlers are left alone."""
    on_main = threading.current_thread() is threading.main_thread()
    taken = [s for s in _ENDING if on_main and signal.getsignal(s) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
