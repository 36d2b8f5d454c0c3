"""The weighted sum of frames whose magnitude is the section."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from marginscope.errors import InputError
from marginscope.kernels import kernel
from marginscope.sectioning.blocks import empty_floats
from marginscope.sectioning.frames import LARGEST_VALUE, NOT_FINITE
from marginscope.sectioning.noise import Noise

# Everything in fastmath except the assumption that no value is NaN or infinite.
_FAST = {"reassoc", "contract", "arcp", "nsz", "afn"}


@dataclass(frozen=True, eq=False)
class Mixing:
    """``sum(weights[n] * frame[n]) + offset`` is the phasor: amplitude * exp(i stripe phase)."""

    weights: NDArray[np.complex128]
    offset: complex = 0j

    @property
    def noise_gain(self) -> float:
        """The variance of the phasor's real or imaginary part, over that of one frame."""
        return np.vdot(self.weights, self.weights).real / 2

    def table(self) -> NDArray[np.float32]:
        """Real and imaginary weights of: the first frame, each other's excess over it, and one.

        Working on differences keeps haze out of the rounding, and makes equal frames give zero.
        """
        leak = self.weights.sum()
        terms = np.array([leak if abs(leak) > 1e-12 else 0, *self.weights[1:], self.offset])
        return terms.astype(np.complex64).view(np.float32).reshape(-1, 2)


@lru_cache(maxsize=32)
def mixing_for(phases_rad: Sequence[float]) -> Mixing:
    """The least-squares fit of ``a + b cos(phase) + c sin(phase)`` to equally bright frames."""
    design = np.stack([np.ones(len(phases_rad)), np.cos(phases_rad), -np.sin(phases_rad)], axis=1)
    if not np.isfinite(design).all() or np.linalg.matrix_rank(design, tol=1e-3) < 3:
        raise InputError("The pattern needs three or more distinct phases. Calibrate again.")
    _, real, imaginary = np.linalg.pinv(design)
    return Mixing(real + 1j * imaginary)


def mix(frames: NDArray, mixing: Mixing, noise: Noise) -> tuple[NDArray, NDArray]:
    """The phasor's magnitude, less the bias that ``noise`` gives it, and the frames' mean."""
    section, widefield = empty_floats((2, *frames.shape[1:]))
    floor = np.array([noise.slope, noise.intercept, noise.least]) * (2 * mixing.noise_gain)
    is_float = frames.dtype.kind == "f"
    if not _mix(frames, mixing.table(), floor.astype(np.float32), is_float, section, widefield):
        raise InputError(NOT_FINITE)
    return section, widefield


@kernel(fastmath=_FAST)
def _is_finite(section: NDArray, widefield: NDArray) -> bool:
    power = np.float32(0)
    for x in range(len(section)):
        power += section[x] * section[x] + widefield[x] * widefield[x]
    return bool(power < len(section) * LARGEST_VALUE**2)


@kernel(fastmath=_FAST)
def _mix(
    frames: NDArray,
    table: NDArray,
    floor: NDArray,
    check: bool,
    section: NDArray,
    widefield: NDArray,
) -> bool:
    """False if ``check`` finds a value that is not finite. Rows are checked while in the cache."""
    height, width = section.shape
    parts = np.empty((2, width), np.float32)
    if floor[2] == 0:
        for row in range(height):
            _mix_row(frames, row, table, parts, section[row], widefield[row], True)
            if check and not _is_finite(section[row], widefield[row]):
                return False
        return True
    # The last five rows of power stay in the cache. The first and last rows stand in beyond.
    power, columns = np.empty((5, width), np.float32), np.empty(width + 4, np.float32)
    for row in range(-2, height + 2):
        source = min(max(row, 0), height - 1)
        _mix_row(frames, source, table, parts, power[row % 5], widefield[source], False)
        if row >= 2:
            done = row - 2
            _unbias(power, power[done % 5], columns, widefield[done], floor, section[done])
            if check and not _is_finite(section[done], widefield[done]):
                return False
    return True


@kernel(fastmath=_FAST)
def _mix_row(
    frames: NDArray,
    row: int,
    table: NDArray,
    parts: NDArray,
    out: NDArray,
    mean: NDArray,
    root: bool,
) -> None:
    count, width = len(frames), len(out)
    first, second, third = frames[0, row], frames[1, row], frames[2, row]
    re0, re1, re2, re_offset = table[0, 0], table[1, 0], table[2, 0], table[count, 0]
    im0, im1, im2, im_offset = table[0, 1], table[1, 1], table[2, 1], table[count, 1]
    share = np.float32(1 / count)
    if count == 3:
        for x in range(width):
            base = np.float32(first[x])
            one, two = np.float32(second[x]) - base, np.float32(third[x]) - base
            real = re0 * base + re1 * one + re2 * two + re_offset
            imaginary = im0 * base + im1 * one + im2 * two + im_offset
            power = real * real + imaginary * imaginary
            out[x] = np.sqrt(power) if root else power
            mean[x] = base + (one + two) * share
        return
    reals, imaginaries = parts[0], parts[1]
    for x in range(width):
        mean[x] = first[x]
        reals[x], imaginaries[x] = re0 * mean[x] + re_offset, im0 * mean[x] + im_offset
    for index in range(1, count):
        frame, re, im = frames[index, row], table[index, 0], table[index, 1]
        for x in range(width):
            excess = np.float32(frame[x]) - np.float32(first[x])
            reals[x] += re * excess
            imaginaries[x] += im * excess
            mean[x] += share * excess
    for x in range(width):
        power = reals[x] * reals[x] + imaginaries[x] * imaginaries[x]
        out[x] = np.sqrt(power) if root else power


@kernel(fastmath=_FAST)
def _unbias(
    rows: NDArray, power: NDArray, columns: NDArray, mean: NDArray, floor: NDArray, out: NDArray
) -> None:
    """Scale each magnitude by how much of its 5 x 5 neighbourhood's power is noise.

    Subtracting noise pixel by pixel would leave isolated peaks on black, which look like nuclei.
    The linear term is exact for strong signals; the square takes over where there is none.
    """
    for x in range(len(out)):
        columns[x + 2] = rows[0, x] + rows[1, x] + rows[2, x] + rows[3, x] + rows[4, x]
    columns[0] = columns[1] = columns[2]
    columns[-1] = columns[-2] = columns[-3]
    pixels = np.float32(25)
    slope, intercept, least = pixels * floor[0], pixels * floor[1], pixels * floor[2]
    for x in range(len(out)):
        near = columns[x] + columns[x + 1] + columns[x + 2] + columns[x + 3] + columns[x + 4]
        noise = max(slope * mean[x] + intercept, least)
        share = noise / max(near, noise)
        gain = np.float32(1) - share * (np.float32(0.25) + np.float32(0.5) * share)
        out[x] = np.sqrt(power[x]) * gain
