"""The one way that inner loops are compiled."""

from collections.abc import Callable
from typing import Any

import numba


def kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Compile on first use, cache on disk, and release the GIL so the stage never waits on it."""
    return numba.njit(cache=True, nogil=True, error_model="numpy", **options)
