"""Output arrays whose memory is used again once nothing refers to them.

Faulting in a tile's worth of fresh pages takes longer than demodulating it.
"""

import math
import weakref
from collections import deque
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

_LARGEST_KEPT_BYTES = 40 << 20
_CACHE_LINE_BYTES = 64
_spare: deque[NDArray[np.uint8]] = deque(maxlen=3)


def empty_floats(shape: tuple[int, ...]) -> NDArray[np.float32]:
    count = math.prod(shape)
    size = 4 * count + _CACHE_LINE_BYTES
    if size > _LARGEST_KEPT_BYTES:
        return np.empty(shape, np.float32)
    block = np.empty(0, np.uint8)
    with suppress(IndexError):
        block = _spare.pop()
    if block.size != size:
        block = np.empty(size, np.uint8)
    # Behind a memoryview, this array is the base of every view of it, and so outlives them all.
    values = np.frombuffer(block.data, np.float32, count, -block.ctypes.data % _CACHE_LINE_BYTES)
    weakref.finalize(values, _spare.append, block)
    return values.reshape(shape)
