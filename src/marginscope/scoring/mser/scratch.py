"""Working arrays that a thread keeps, since fresh pages would cost as much as the work itself."""

import math
import threading

import numpy as np
from numpy.typing import DTypeLike

# Enough for any camera's frame. A whole mosaic's arrays are not worth holding on to.
_MOST_KEPT_BYTES = 64 << 20


class _Kept(threading.local):
    def __init__(self) -> None:
        self.buffers: dict[str, np.ndarray] = {}


_kept = _Kept()


def scratch(name: str, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An uninitialised array, valid until this thread asks for the same name again."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    buffer = _kept.buffers.get(name)
    if buffer is None or buffer.size < size:
        buffer = np.empty(size, np.uint8)
        if size <= _MOST_KEPT_BYTES:
            _kept.buffers[name] = buffer
    return buffer[:size].view(dtype).reshape(shape)
