"""Uneven illumination across the camera's field, and its correction."""

from __future__ import annotations

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.errors import InputError
from marginscope.kernels import kernel

GRID_NODES = 33
"""Nodes along each side of the coarse grid; the outer ones lie on the field's edges."""

_LEAST_GAIN = 0.05


@dataclass(frozen=True, eq=False)
class FlatField:
    """Relative gain (mean 1) on a coarse grid that spans a tile of any size."""

    coarse: NDArray[np.float32]
    offset_counts: float = 0.0
    """A level that does not follow the light, such as a camera's offset; it is left as it is."""
    _inverses: dict[tuple[int, ...], NDArray[np.float32]] = field(
        default_factory=dict, init=False, repr=False
    )

    def __post_init__(self) -> None:
        coarse = np.array(self.coarse, dtype=np.float32)
        if coarse.ndim != 2 or coarse.size == 0 or not (np.isfinite(coarse) & (coarse > 0)).all():
            raise InputError("A flat field must be a table of positive gains. Calibrate again.")
        object.__setattr__(self, "coarse", coarse)

    @classmethod
    def from_image(cls, image: NDArray[np.generic]) -> FlatField:
        """Measure the gain on a picture of a uniform slide, its dark level already subtracted."""
        nodes = tuple(min(GRID_NODES - 1, side) for side in image.shape)
        means = cv2.resize(image.astype(np.float32), nodes[::-1], interpolation=cv2.INTER_AREA)
        # Odd reflection continues the slope to the edge, where vignetting is steepest.
        padded = np.pad(means, 1, mode="reflect", reflect_type="odd")
        coarse = (padded[:-1, :-1] + padded[:-1, 1:] + padded[1:, :-1] + padded[1:, 1:]) / 4
        if not coarse.min() > _LEAST_GAIN * coarse.mean() > 0:
            raise InputError(
                "Part of the uniform slide's picture is dark, so it gives no flat field. "
                "Check that the slide and the light fill the camera's field."
            )
        return cls(coarse / means.mean())

    def to_rows(self) -> list[list[float]]:
        """The gains as JSON can hold them; `from_rows` gives exactly these back."""
        return [[float(str(gain)) for gain in row] for row in self.coarse]

    @classmethod
    def from_rows(cls, rows: list[list[float]], offset_counts: float = 0.0) -> FlatField:
        """The field that `to_rows` and `offset_counts` describe."""
        return cls(np.array(rows, dtype=np.float32), offset_counts)

    def gain(self, shape: tuple[int, ...]) -> NDArray[np.float32]:
        """The gain at each pixel of a tile of this shape."""
        return _stretch(_stretch(self.coarse.T, shape[1]).T, shape[0])

    def correct(self, image: NDArray[np.float32]) -> None:
        """Divide a floating-point tile by the gain, in place."""
        inverse = self._inverses.get(image.shape)
        if inverse is None:
            inverse = self._inverses[image.shape] = np.ascontiguousarray(1 / self.gain(image.shape))
        if self.offset_counts:
            _scale_above(image, inverse, np.float32(self.offset_counts))
        else:
            image *= inverse

    def differs_from(self, other: FlatField | None) -> float:
        """The largest relative difference from another field, or from even light for None."""
        shape = (4 * GRID_NODES, 4 * GRID_NODES)
        reference = 1.0 if other is None else other.gain(shape)
        return float(np.abs(self.gain(shape) / reference - 1).max())


@kernel()
def _scale_above(image: NDArray[np.float32], factors: NDArray[np.float32], level: float) -> None:
    for r in range(image.shape[0]):
        for c in range(image.shape[1]):
            image[r, c] = (image[r, c] - level) * factors[r, c] + level


def _stretch(nodes: NDArray[np.float32], length: int) -> NDArray[np.float32]:
    """Interpolate rows of nodes, the first and last on the edges, at `length` pixel centres."""
    at = (np.arange(length) + 0.5) / length * (len(nodes) - 1)
    below = at.astype(int)
    above = np.minimum(below + 1, len(nodes) - 1)
    part = (at - below).astype(np.float32)[:, None]
    return np.asarray(nodes[below] * (1 - part) + nodes[above] * part, dtype=np.float32)
