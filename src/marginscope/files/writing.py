"""Writes that a crash or a full disk cannot leave half done."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from marginscope.errors import InputError, StorageError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name to write to; it becomes ``path`` only if the block succeeds."""
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            _rename(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Check the free space on that disk and the folder's permissions."
        ) from error


def _rename(source: Path, target: Path) -> None:
    # Windows refuses while a virus scanner or a reader has either file open, which soon passes.
    for _ in range(40):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.05)
    source.replace(target)


def write_durably(path: Path, data: bytes | memoryview, *, uncached: bool = False) -> None:
    """Put ``data`` at ``path``, whole and on the disk itself, before returning.

    ``uncached`` needs data in whole pages of memory. Copying a tile into the system's cache takes
    as long as finding its nuclei.
    """
    with replacing(path) as partial, partial.open("wb", buffering=0) as file:
        if uncached and sys.platform == "linux":
            import fcntl

            # Some file systems have no direct writes.
            with suppress(OSError):
                fcntl.fcntl(file, fcntl.F_SETFL, os.O_DIRECT)
        left = memoryview(data).cast("B")
        while left:
            left = left[file.write(left) :]
        os.fsync(file.fileno())
    # Windows cannot open a folder to sync it; NTFS journals the rename instead.
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def refuse_existing(path: Path) -> None:
    """Guard an ``--out``: only a new name or an empty folder will do."""
    if path.is_file() or (path.is_dir() and any(path.iterdir())):
        raise InputError(f"{path} already exists and is never overwritten. Choose another name.")
