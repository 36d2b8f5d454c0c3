"""Have the C library's allocator reuse the memory of tiles that are done with."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_GLIBC = platform.libc_ver()[0] == "glibc"


def reuse_freed_memory() -> None:
    """By default glibc gives each tile fresh pages, and keeps what a thread frees for that thread.

    The first makes the stage wait, and the second costs 400 MB after a large face.
    """
    if _GLIBC:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def release_freed_memory() -> None:
    """Between faces, or the holes that each one leaves would add up."""
    if _GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
