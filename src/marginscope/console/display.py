"""Whether a window can open here. Light to import."""

import os
import subprocess
import sys

from marginscope.errors import MarginscopeError

_DEBIAN = (
    "libegl1 libgl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon-x11-0 libx11-xcb1 "
    "libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-image0 libxcb-render-util0 libxcb-shape0 "
    "libxcb-randr0 libxcb-shm0 libxcb-sync1 libxcb-xfixes0 libxcb-xkb1 fonts-dejavu-core"
)
_FEDORA = (
    "mesa-libEGL mesa-libGL fontconfig dbus-libs libxkbcommon-x11 xcb-util-cursor xcb-util-wm "
    "xcb-util-keysyms xcb-util-image xcb-util-renderutil dejavu-sans-fonts"
)
_NO_DESKTOP = (
    "The console needs a desktop, and {}. Run it on the microscope's own screen, or use "
    "`marginscope scan` and `marginscope report`, which need none."
)
_TRIAL = "from PySide6.QtWidgets import QApplication; QApplication([])"


def display_available() -> bool:
    """False on Linux outside a desktop session."""
    return sys.platform != "linux" or bool(
        os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    )


def require_window() -> None:
    """Raise an error with the remedy if Qt cannot start.

    Qt aborts the process when its platform does not load, so that is tried in a child.
    """
    if not display_available() and not os.environ.get("QT_QPA_PLATFORM"):
        raise MarginscopeError(_NO_DESKTOP.format("neither DISPLAY nor WAYLAND_DISPLAY is set"))
    if sys.platform != "linux":
        return
    trial = subprocess.run(
        [sys.executable, "-P", "-c", _TRIAL], capture_output=True, text=True, errors="replace"
    )
    if trial.returncode == 0:
        return
    # Qt blames libxcb-cursor whatever the cause, so its advice is not passed on.
    if "could not connect to display" in trial.stderr:
        display = os.environ.get("DISPLAY", "")
        raise MarginscopeError(_NO_DESKTOP.format(f"the display {display!r} does not answer"))
    raise MarginscopeError(
        "Qt cannot open a window, most likely because a system library is missing.\n"
        f"On Debian or Ubuntu, run: sudo apt-get install {_DEBIAN}\n"
        f"On Fedora or RHEL, run: sudo dnf install {_FEDORA}"
    )
