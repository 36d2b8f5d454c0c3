"""A camera whose snap can be read only once. A Python device never hears of a read, so this
fault is put into the core."""

from typing import Any

import numpy as np


def refuse_second_reads(core: Any) -> None:
    """From now on, ``core.getImage`` fails unless a snap was taken since it was last called."""
    snap, read, unread = core.snapImage, core.getImage, False

    def snap_anew() -> None:
        nonlocal unread
        snap()
        unread = True

    def read_once(*args: Any, **options: Any) -> np.ndarray:
        nonlocal unread
        if not unread:
            raise RuntimeError("Camera image buffer read failed.")
        unread = False
        return np.asarray(read(*args, **options))

    core.snapImage, core.getImage = snap_anew, read_once
