"""An SLM that the computer sees as a monitor, on any system."""

import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

from marginscope.hardware.unconnected import GreySLM


class ScreenSLM(GreySLM):
    """Fills the screen named by its ``Screen`` property, pixel for pixel.

    The window lives in a child process. Qt must own a program's main thread, which a scan in a
    terminal cannot spare, and a console busy with painting would delay every pattern.
    """

    def __init__(self) -> None:
        super().__init__()
        self.register_property("Screen", default_value="", is_pre_init=True)
        self._shape = (0, 0)
        self._window: Any = None

    def initialize(self) -> None:
        module = "marginscope.hardware.screen_window"
        self._window = subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(self.get_property_value("Screen"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"QT_ENABLE_HIGHDPI_SCALING": "0", "PYTHONIOENCODING": "utf-8"},
        )
        height, width = self._answer().split()
        self._shape = (int(height), int(width))

    def shutdown(self) -> None:
        if window := self._window:
            self._window = None
            window.kill()
            with suppress(OSError):
                window.communicate()

    def shape(self) -> tuple[int, ...]:
        return self._shape

    def display_image(self) -> None:
        """Returns once the image is painted. When it then lights the specimen is calibrated."""
        if self._loaded is not None:
            # A window that has given up has left its reason to be read.
            with suppress(OSError):
                self._window.stdin.write(self._loaded.tobytes())
                self._window.stdin.flush()
            self._answer()

    def _answer(self) -> str:
        kind, _, text = self._window.stdout.readline().decode().strip().partition(" ")
        if kind != "ok":
            raise RuntimeError(
                text
                or "its window closed or could not open. It needs a desktop session, and on "
                "Linux the libraries of Qt's xcb platform"
            )
        return text
