"""Open the console's window, and run it until it is closed."""

import gc
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from marginscope.console.display import require_window

if TYPE_CHECKING:
    from marginscope.console.controller import Console
    from marginscope.console.widgets.window import ConsoleWindow
    from marginscope.hardware.rig import Rig
    from marginscope.scan.plan import FaceRequest

_ENDING = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


def run_console(
    rig: Rig | None,
    case_path: Path | None,
    *,
    start: FaceRequest | None = None,
    case_id: str | None = None,
    slide: Path | None = None,
    pixel_size_um: float | None = None,
) -> Path:
    """Give the folder of the case that was open last, which exists only if a face was scanned.

    ``start`` is scanned as soon as the rig is loaded. ``slide`` is shown in place of the case.
    """
    require_window()
    from marginscope.console.controller import Console

    console = Console(rig, case_path, case_id)
    try:
        if slide is not None:
            console.review.open_slide(slide, pixel_size_um)
        if start is not None:
            console.start(start)
        with showing(console) as window:
            window.showMaximized()
            from qtpy.QtWidgets import QApplication

            QApplication.exec()
    finally:
        console.close()
    return console.book.path


@contextmanager
def showing(console: Console) -> Iterator[ConsoleWindow]:
    """A window on ``console``, in a process that is set up to keep it responsive."""
    # Otherwise qtpy and pyqtgraph may each choose another binding, if several are installed.
    os.environ["QT_API"] = "pyside6"
    from qtpy.QtWidgets import QApplication

    from marginscope.console.widgets.theme import apply_theme
    from marginscope.console.widgets.window import ConsoleWindow
    from marginscope.scan.workers import prompt_threads

    application = QApplication.instance() or QApplication(["marginscope"])
    assert isinstance(application, QApplication)
    apply_theme(application)
    window = ConsoleWindow(console)

    def end(*_: object) -> None:
        console.halt()
        console.begin_closing()

    handlers = {number: signal.signal(number, end) for number in _ENDING}
    # A full collection over the libraries' objects would stall the window for a tenth of a second.
    gc.freeze()
    try:
        with prompt_threads():
            yield window
    finally:
        gc.unfreeze()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        window.deleteLater()
