"""Fit the logistic model, and score each specimen with a fit that never saw it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from marginscope.errors import InputError
from marginscope.progress import Progress, no_progress
from marginscope.scoring.features import FEATURES, bin_features
from marginscope.scoring.model import Model
from marginscope.status import Status
from marginscope.training.faces import NORMAL, TUMOUR, LabelledFace

DEFAULT_PENALTY = 0.02
CLASS_NAMES = {TUMOUR: "tumour", NORMAL: "normal"}
_LEAST_SPECIMENS = 2
_LEAST_BINS = 20
_MOST_BINS_A_CLASS = 30_000
_MOST_FOLDS = 20


class Examples:
    """The bins that a fit can learn from: labelled, assessed, and with every feature defined."""

    def __init__(self, faces: Sequence[LabelledFace], features: Sequence[str]) -> None:
        values, labels, specimens = [], [], []
        for face in faces:
            measured = bin_features(face.bins.sums, features)
            table = np.stack([measured[name] for name in features], axis=-1)
            usable = face.counted & (face.bins.status == Status.ASSESSED)
            usable &= np.isfinite(table).all(axis=-1)
            values.append(table[usable])
            labels.append(face.labels[usable])
            specimens.append(np.full(usable.sum(), face.specimen, object))
        self.features = tuple(features)
        self.values = np.concatenate(values)
        self.tumour = np.concatenate(labels) == TUMOUR
        self.names, self.specimen = np.unique(np.concatenate(specimens), return_inverse=True)

    def specimens(self, tumour: bool) -> NDArray[np.intp]:
        return np.unique(self.specimen[self.tumour == tumour])

    def require_enough(self) -> None:
        for label, name in CLASS_NAMES.items():
            bins = int(np.sum(self.tumour == label))
            specimens = len(self.specimens(bool(label)))
            if bins < _LEAST_BINS:
                raise InputError(
                    f"Too few images: only {bins} {name} bins show nuclei and could be assessed, "
                    f"and {_LEAST_BINS} are needed. Add images, and check their pixel size."
                )
            if specimens < _LEAST_SPECIMENS:
                raise InputError(
                    f"Too few images or specimens: all {name} tissue comes from one, so the model "
                    f"cannot be tested on another. Give at least {_LEAST_SPECIMENS} of each class."
                )


def fit(examples: Examples, template: Model, penalty: float, left_out: Sequence[int] = ()) -> Model:
    """``template`` with coefficients fitted to all but the ``left_out`` specimens.

    The classes weigh the same, so 0.5 is a balanced threshold. Coefficients of standardised
    features have a ridge ``penalty``, and may not point against what pathology expects.
    """
    kept = ~np.isin(examples.specimen, left_out)
    sides = [np.flatnonzero(kept & (examples.tumour == side)) for side in (False, True)]
    sides = [rows[:: -(-len(rows) // _MOST_BINS_A_CLASS)] for rows in sides]
    rows = np.concatenate(sides)
    weight = np.concatenate([np.full(len(side), 0.5 / len(side)) for side in sides])
    values, tumour = examples.values[rows].astype(float), examples.tumour[rows]
    centre = weight @ values
    spread = np.sqrt(weight @ (values - centre) ** 2)
    spread[spread <= 1e-6 * np.abs(centre)] = np.inf
    design = np.column_stack([np.ones(len(rows)), (values - centre) / spread])
    ridge = np.append(0, np.full(len(centre), penalty))

    def loss(beta: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        log_odds = design @ beta
        value = weight @ (np.logaddexp(0, log_odds) - tumour * log_odds) + ridge @ beta**2 / 2
        return value, (weight * (expit(log_odds) - tumour)) @ design + ridge * beta

    limits = {1: (0, None), -1: (None, 0), 0: (None, None)}
    bounds = [limits[0], *(limits[FEATURES[name].towards_tumour] for name in examples.features)]
    beta = minimize(loss, np.zeros(len(ridge)), jac=True, bounds=bounds, tol=1e-10).x
    coefficients = beta[1:] / spread
    return template.model_copy(
        update={
            "intercept": float(beta[0] - coefficients @ centre),
            "coefficients": tuple(coefficients.tolist()),
        }
    )


def held_out_models(
    examples: Examples, template: Model, penalty: float, progress: Progress = no_progress
) -> dict[str, Model]:
    """For each specimen, a model fitted without it.

    One specimen is left out at a time, or a twentieth of them when there are more than twenty.
    """
    everyone = np.arange(len(examples.names))
    has_tumour, has_normal = (np.isin(everyone, examples.specimens(side)) for side in (True, False))
    # Dealt out by kind, with mixed specimens in the middle, no fold holds the whole of a class.
    order = np.argsort(has_tumour.astype(int) - has_normal, kind="stable")
    count = min(len(order), _MOST_FOLDS)
    models = {}
    for fold in range(count):
        left_out = order[fold::count].tolist()
        model = fit(examples, template, penalty, left_out)
        models.update(dict.fromkeys(examples.names[left_out], model))
        progress("Cross-validating", fold + 1, count)
    return models
