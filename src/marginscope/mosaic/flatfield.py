"""Uneven illumination across the camera's field, and its correction."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from marginscope.errors import InputError

GRID_NODES = 33
"""Nodes along each side of the coarse grid; the outer ones lie on the field's edges."""

_LEAST_GAIN = 0.05


@dataclass(frozen=True, eq=False)
class FlatField:
    """Relative gain (mean 1) on a coarse grid that spans a tile of any size."""

    coarse: NDArray[np.float32]
    background: NDArray[np.float32] | None = None
    """Counts that do not come from the tissue (camera offset, stray light), on such a grid."""
    _maps: dict[tuple[int, ...], tuple[NDArray[np.float32], NDArray[np.float32] | None]] = field(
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
        return cls((coarse / means.mean()).astype(np.float32))

    def to_rows(self) -> list[list[float]]:
        """The gains as JSON can hold them, which is all of a field from a uniform slide."""
        return _rows(self.coarse)

    @classmethod
    def from_rows(cls, rows: list[list[float]]) -> FlatField:
        """Exactly the gains that `to_rows` described."""
        return cls(np.array(rows, np.float32))

    def to_dict(self) -> dict[str, list[list[float]]]:
        """The whole field, background included, as JSON can hold it."""
        grids = {"coarse": self.coarse, "background": self.background}
        return {name: _rows(grid) for name, grid in grids.items() if grid is not None}

    @classmethod
    def from_dict(cls, grids: dict[str, list[list[float]]]) -> FlatField:
        """Exactly the field that `to_dict` described."""
        return cls(**{name: np.array(rows, np.float32) for name, rows in grids.items()})

    def gain(self, shape: tuple[int, ...]) -> NDArray[np.float32]:
        """The gain at each pixel of a tile of this shape."""
        return _spread(self.coarse, shape)

    def correct(self, image: NDArray[np.float32]) -> None:
        """Even out a floating-point tile in place. The background keeps its mean level."""
        if image.shape not in self._maps:
            factors, shifts = np.reciprocal(self.gain(image.shape)), None
            if self.background is not None:
                shifts = self.background.mean() - _spread(self.background, image.shape) * factors
            self._maps[image.shape] = factors, shifts
        factors, shifts = self._maps[image.shape]
        image *= factors
        if shifts is not None:
            image += shifts

    def differs_from(self, other: FlatField | None) -> float:
        """The largest relative difference in gain from another field; None is even light."""
        shape = (4 * GRID_NODES, 4 * GRID_NODES)
        reference = 1.0 if other is None else other.gain(shape)
        return float(np.abs(self.gain(shape) / reference - 1).max())


def _rows(grid: NDArray[np.float32]) -> list[list[float]]:
    return [[float(str(value)) for value in row] for row in grid]


def _spread(grid: NDArray[np.float32], shape: tuple[int, ...]) -> NDArray[np.float32]:
    return np.ascontiguousarray(_stretch(_stretch(grid.T, shape[1]).T, shape[0]))


def _stretch(nodes: NDArray[np.float32], length: int) -> NDArray[np.float32]:
    """Interpolate rows of nodes, the first and last on the edges, at `length` pixel centres."""
    at = (np.arange(length) + 0.5) / length * (len(nodes) - 1)
    below = at.astype(int)
    above = np.minimum(below + 1, len(nodes) - 1)
    part = (at - below).astype(np.float32)[:, None]
    return np.asarray(nodes[below] * (1 - part) + nodes[above] * part, dtype=np.float32)
