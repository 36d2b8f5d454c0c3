"""Import pymmcore-plus without its side effects on the process."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def _quiet_import() -> Iterator[None]:
    """The import would set the root logger to DEBUG and open a log under the home folder."""
    if "pymmcore_plus" in sys.modules:
        yield
        return
    level = logging.root.level
    # This is the only switch that turns the log file off; PYMM_LOG_FILE can only move it.
    silence = not os.environ.get("PYMM_LOG_FILE") and "PYTEST_RUNNING" not in os.environ
    if silence:
        os.environ["PYTEST_RUNNING"] = "1"
    try:
        yield
    finally:
        logging.root.setLevel(level)
        if silence:
            del os.environ["PYTEST_RUNNING"]
    # What these loggers would print, often with a traceback, reaches the user as a DeviceError.
    for name in ("pymmcore-plus", "pymmcore_plus"):
        logger = logging.getLogger(name)
        files = [handler for handler in logger.handlers if isinstance(handler, logging.FileHandler)]
        logger.handlers = [*files, logging.NullHandler()]


# Otherwise the kind of signals would depend on whether a window was opened before the core.
os.environ["PYMM_SIGNALS_BACKEND"] = "psygnal"

with _quiet_import():
    from pymmcore_plus import DeviceType
    from pymmcore_plus._discovery import PYMMCORE_DIV as DEVICE_INTERFACE
    from pymmcore_plus._discovery import discover_mm, get_device_interface_version
    from pymmcore_plus._pymmcore import CMMCore
    from pymmcore_plus.experimental.unicore import SLMDevice, UniMMCore
    from pymmcore_plus.experimental.unicore.core._config import load_from_string
    from pymmcore_plus.experimental.unicore.core._unicore import AcquisitionThread

__all__ = [
    "DEVICE_INTERFACE",
    "CMMCore",
    "DeviceType",
    "SLMDevice",
    "UniMMCore",
    "discover_mm",
    "get_device_interface_version",
    "load_from_string",
]

_earlier_hook = threading.excepthook


def _log_sequence_errors(raised: threading.ExceptHookArgs) -> None:
    """A Python camera's error only ends its thread; the missing frames are what gets reported."""
    if isinstance(raised.thread, AcquisitionThread):
        logging.getLogger("pymmcore-plus").error("%s", raised.exc_value)
    else:
        _earlier_hook(raised)


threading.excepthook = _log_sequence_errors
