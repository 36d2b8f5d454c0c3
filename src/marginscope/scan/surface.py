"""The specimen's surface between the points where it was measured, and how sure that is.

A Gaussian process: a tilted plane plus smooth relief. The relief's height and breadth are not
known beforehand, so several are tried and weighted by how well each explains the points.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray

_HEIGHTS_UM, _BREADTHS_UM = np.array(
    list(product((3.0, 20.0, 60.0, 150.0, 300.0), (2500.0, 4000.0, 7000.0, 12000.0, 20000.0)))
).T
_TILT = 0.02
_OFFSET_UM = 500.0
_AUTOFOCUS_ERROR_UM = 4.0
# Only the newest points are fitted, so that a tile costs the same late in a large face.
_MOST_POINTS = 60
_LEAST_WEIGHT = 1e-3


class FocusSurface:
    def __init__(self, start_z_um: float) -> None:
        self.points_xyz_um: list[tuple[float, float, float]] = []
        self._start_z_um = start_z_um

    def add(self, xy_um: tuple[float, float], z_um: float) -> None:
        self.points_xyz_um.append((*xy_um, z_um))
        points = np.array(self.points_xyz_um[-_MOST_POINTS:])
        self._mean = points.mean(axis=0)
        self._xy_um, z = points[:, :2] - self._mean[:2], points[:, 2] - self._mean[2]
        self._kinds = np.arange(len(_HEIGHTS_UM))
        covariance = self._covariance(self._xy_um, self._xy_um)
        covariance += _AUTOFOCUS_ERROR_UM**2 * np.eye(len(z))
        inverse = np.linalg.inv(covariance)
        evidence = -0.5 * (inverse @ z @ z + np.linalg.slogdet(covariance)[1])
        weights = np.exp(evidence - evidence.max())
        self._kinds = np.flatnonzero(weights > _LEAST_WEIGHT)
        self._weights = weights[self._kinds] / weights[self._kinds].sum()
        self._inverse = inverse[self._kinds]
        self._gains = self._inverse @ z

    def predict(self, xy_um: tuple[float, float]) -> tuple[float, float]:
        """The height there, and its standard error, in µm."""
        if not self.points_xyz_um:
            return self._start_z_um, _OFFSET_UM
        point = np.array([xy_um]) - self._mean[:2]
        cross = self._covariance(point, self._xy_um)
        heights = (cross[:, 0] * self._gains).sum(axis=1)
        explained = cross @ self._inverse @ cross.transpose(0, 2, 1)
        variances = (self._covariance(point, point) - explained).ravel()
        height = self._weights @ heights
        variance = self._weights @ (variances + (heights - height) ** 2)
        return float(height + self._mean[2]), float(np.sqrt(max(variance, 0)))

    def _covariance(self, a_um: NDArray, b_um: NDArray) -> NDArray:
        squared = np.square(a_um[:, None] - b_um[None]).sum(axis=2)
        height, breadth = (
            values[self._kinds, None, None] for values in (_HEIGHTS_UM, _BREADTHS_UM)
        )
        relief = height**2 * np.exp(-0.5 * squared / breadth**2)
        return _OFFSET_UM**2 + _TILT**2 * (a_um @ b_um.T) + relief
