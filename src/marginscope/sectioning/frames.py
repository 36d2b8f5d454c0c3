"""Frames as the kernels take them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from marginscope.errors import InputError

# Squares of larger values, and their sums, would overflow single precision.
LARGEST_VALUE = 1e15
NOT_FINITE = (
    f"The images hold NaN, infinite or huge (over {LARGEST_VALUE:g}) values. "
    "Pass the camera's raw counts."
)


def as_frames(frames: ArrayLike, least: int = 1) -> NDArray:
    """A contiguous (N, H, W) view or copy, uint16 or float32.

    It is marked read-only whatever it was, so that each kernel compiles twice at most.
    """
    try:
        stack = np.asarray(frames)
    except ValueError as error:
        raise InputError("The frames differ in shape. Pass the frames of one tile.") from error
    if stack.dtype.kind not in "buif":
        raise InputError(f"Frames must hold real numbers, not {stack.dtype}.")
    if stack.ndim != 3 or 0 in stack.shape[1:]:
        raise InputError(
            f"Frames must be grey images stacked as (N, height, width), not {stack.shape}."
        )
    if len(stack) < least:
        raise InputError(f"A section needs {least} or more frames, one a phase, not {len(stack)}.")
    counts = np.can_cast(stack.dtype, np.uint16)
    with np.errstate(over="ignore"):
        return read_only(np.ascontiguousarray(stack, np.uint16 if counts else np.float32))


def read_only(array: NDArray) -> NDArray:
    view = array.view()
    view.flags.writeable = False
    return view


def probed(rows: NDArray, probes: NDArray) -> NDArray:
    """``rows @ probes.T`` on this thread. BLAS's own threads would spin while the cores scan."""
    return np.vecdot(probes.conj().astype(rows.dtype), rows[:, None])


def require_finite(values: NDArray) -> None:
    if (
        values.dtype.kind == "f"
        and not -LARGEST_VALUE < values.min() <= values.max() < LARGEST_VALUE
    ):
        raise InputError(NOT_FINITE)
