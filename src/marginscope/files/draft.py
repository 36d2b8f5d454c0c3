"""A file built in memory that the disk can then take without a copy."""

import io
import mmap
import threading
from collections.abc import Buffer

import numpy as np

_BLOCK_BYTES = 4096
_spare = threading.local()


class Draft(io.RawIOBase):
    """One at a time on a thread, which keeps the memory: fresh pages cost more than the copying."""

    def __init__(self, most_bytes: int) -> None:
        if len(getattr(_spare, "memory", ())) < most_bytes + _BLOCK_BYTES:
            _spare.memory = np.frombuffer(mmap.mmap(-1, most_bytes + _BLOCK_BYTES), np.uint8)
        self._memory = _spare.memory
        self._size = self._position = 0

    def blocks(self) -> memoryview:
        """The content, page-aligned and padded with zeros to whole blocks."""
        self.truncate(self._size + -self._size % _BLOCK_BYTES)
        return self._memory[: self._size].data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def truncate(self, size: int | None = None) -> int:
        size = self._position if size is None else size
        self._memory[self._size : size] = 0
        self._size = size
        return size

    def write(self, data: Buffer) -> int:
        self.truncate(max(self._size, self._position))
        values = np.frombuffer(data, np.uint8)
        end = self._position + len(values)
        # NumPy copies without the GIL, so the stage does not wait.
        self._memory[self._position : end] = values
        self._position, self._size = end, max(self._size, end)
        return len(values)

    def readinto(self, target: Buffer) -> int:
        values = self._memory[: self._size][self._position :][: memoryview(target).nbytes]
        np.frombuffer(target, np.uint8)[: len(values)] = values
        self._position += len(values)
        return len(values)
