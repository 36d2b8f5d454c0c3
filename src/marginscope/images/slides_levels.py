"""What every slide format is reduced to: pyramid levels made of blocks of 8-bit RGB."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from marginscope.errors import InputError

MOST_PIXELS = 200e9
MOST_PIXELS_IN_ONE_PIECE = 400e6


@dataclass(frozen=True)
class Level:
    """One stored resolution. Blocks lie on a fixed grid, so a pixel always decodes alike."""

    shape: tuple[int, int]
    downsample: float
    block_shape: tuple[int, int]
    decode: Callable[[int, int], np.ndarray]
    """From a block's row and column on the grid to its pixels, which may overhang the level."""


@dataclass(frozen=True)
class Source:
    """An open file: its levels from the finest down, and the pixel size that it records."""

    levels: Sequence[Level]
    pixel_size_um: float | None
    close: Callable[[], None]


def level_downsample(full_shape: Sequence[int], shape: Sequence[int]) -> float:
    """How much a level is reduced. Writers round its size, which must not bend a whole factor."""
    ratio = max(full_shape) / max(shape)
    whole = max(round(ratio), 1)
    return whole if abs(max(full_shape) / whole - max(shape)) <= 1 else ratio


def are_square(x_side: float, y_side: float) -> bool:
    """Whether pixels are square enough to measure with. A side of 0 was not recorded."""
    return not x_side or not y_side or math.isclose(x_side, y_side, rel_tol=0.03)


def too_large_a_piece(path: Path) -> InputError:
    return InputError(
        f"{path} stores more than the limit of {MOST_PIXELS_IN_ONE_PIECE / 1e6:.0f} megapixels "
        "in one piece. Save it as a tiled TIFF."
    )


def refuse_large_piece(path: Path, shape: Sequence[int]) -> None:
    """Guard whatever has to be decoded all at once."""
    if math.prod(shape) > MOST_PIXELS_IN_ONE_PIECE:
        raise too_large_a_piece(path)


def white_level(highest: float, dtype: np.dtype) -> float:
    """The value that stands for white. Cameras put 10, 12 or 14 bits in 16-bit files."""
    if dtype == np.uint8:
        return 255
    if dtype.kind == "b" or (dtype.kind == "f" and highest < 2):
        return 1
    return next((2**bits - 1 for bits in (8, 10, 12, 14, 16) if highest < 2**bits), highest)


def to_rgb8(samples: np.ndarray, white: float = 255, alpha: bool = False) -> np.ndarray:
    """Grey or RGB ``(rows, columns, samples)`` as 8-bit RGB. What is transparent becomes glass."""
    if samples.dtype != np.uint8 or white != 255:
        scaled = np.nan_to_num(samples.astype(np.float32), nan=white) * np.float32(255 / white)
        samples = np.rint(np.clip(scaled, 0, 255)).astype(np.uint8)
    if samples.shape[2] < 3:
        rgb = cv2.cvtColor(samples[..., 0], cv2.COLOR_GRAY2RGB)
    elif samples.shape[2] == 4:
        rgb = cv2.cvtColor(samples, cv2.COLOR_RGBA2RGB)
    else:
        rgb = samples[..., :3]
    if alpha and samples[..., -1].min() < 255:
        opacity = cv2.cvtColor(samples[..., -1], cv2.COLOR_GRAY2RGB)
        rgb = 255 - cv2.multiply(255 - rgb, opacity, scale=1 / 255)
    return rgb
