"""Whether what a model calls tumour resembles the tumour that it was trained on.

A classifier must put skin or lymphocytes in one of its classes. Their Mahalanobis distance from the
training tumour shows that it had nothing to go on.
"""

from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from marginscope.histology.viability.logistic import evened
from marginscope.histology.viability.morphology import Kind
from marginscope.histology.viability.windows import feature_kinds

_FAMILIAR_SHARE = 0.95
_FOLDS = 20
# Added to each variance, as a share of it, so that a few examples still give a full ellipsoid.
_SHRINKAGE = 0.02


class Familiar(BaseModel):
    """The ellipsoid of features that holds nearly all tumour of images left out of its fit."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    centre: tuple[float, ...]
    whitening: tuple[tuple[float, ...], ...]
    most_distance: Annotated[float, Field(gt=0)]

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        lengths = {len(self.centre), len(self.whitening), *map(len, self.whitening)}
        if lengths != {np.sum(feature_kinds() != Kind.PATTERN)}:
            raise ValueError("its lists are not of the right lengths; train it again")
        return self

    def excludes(self, features: np.ndarray) -> np.ndarray:
        ellipsoid = np.array(self.centre), np.array(self.whitening)
        return _distances(_measures(features), *ellipsoid) > self.most_distance


def fit_familiar(features: np.ndarray, images: np.ndarray) -> Familiar | None:
    """From windows of tumour and the number of each one's image. It takes two images."""
    x, folds = _measures(features), np.unique(images, return_inverse=True)[1] % _FOLDS
    if not folds.any():
        return None
    # Windows of one image are far more alike than those of two, so distances are cross-validated.
    held_out = [_distances(x[folds == f], *_ellipsoid(x[folds != f])) for f in np.unique(folds)]
    centre, whitening = _ellipsoid(x)
    return Familiar(
        centre=centre.tolist(),
        whitening=whitening.tolist(),
        most_distance=float(np.quantile(np.concatenate(held_out), _FAMILIAR_SHARE)),
    )


def _measures(features: np.ndarray) -> np.ndarray:
    """Without the hundreds of texture bins, which also tell scanners apart."""
    return evened(features)[..., feature_kinds() != Kind.PATTERN].astype(float)


def _ellipsoid(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    covariance = np.cov(x.T, ddof=0) + np.diag(_SHRINKAGE * (x.std(axis=0) + 1e-3) ** 2)
    return x.mean(axis=0), np.linalg.inv(np.linalg.cholesky(covariance)).T


def _distances(x: np.ndarray, centre: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    return np.linalg.norm((x - centre) @ whitening, axis=-1)
