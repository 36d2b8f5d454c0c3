"""The default classifier: logistic regressions that start from what is known of the tissues.

A training set holds few patients, often one a class, so a free classifier learns to tell patients
apart. Here more nuclei can only speak for viable tumour, and even matrix, fibres and gaps only
for host tissue; the other features are held back, most of all between viable and necrotic.
"""

import numpy as np

from marginscope.histology.viability.morphology import Kind
from marginscope.histology.viability.windows import feature_kinds

# Penalties on squared weights for each Kind, against the mean loss of a window.
_SORTING_PENALTIES = (0.3, 0.01, 1e3, 1e3)
_HOST_PENALTIES = (0.3, 0.05, 0.05, 0.1)
_VIABILITY_PENALTIES = (0.05, 1e3, 0.05, 0.5)
# Before training: the log odds that a standard deviation more of nuclei gives viable tumour, and
# that one more of matrix, fibres and gaps gives host tissue.
_PRIOR = 2.0
# An example of tumour often holds host tissue too; a row for each label, a column for each truth.
_MAY_HOLD = np.array([[1, 0, 0.3], [0, 1, 0.1], [0, 0, 1]])
_SURELY_HOST = 0.75
_MOST_HOST_IN_TUMOUR = 0.6
_MOST_DEVIATIONS = 2.5


def evened(features: np.ndarray) -> np.ndarray:
    """Roots of shares and logarithms of contrasts, whose spread is then much more even."""
    return np.where(
        feature_kinds() == Kind.CONTRAST, np.log(features + 3e-4), np.sqrt(np.abs(features))
    )


def design(features: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Standardised and clipped, so that tissue unlike any example cannot win on one feature."""
    return np.clip((evened(features) - centre) / spread, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)


def probabilities(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Viable, necrotic and host, from the three rows of ``fit_logistic``."""
    logits = x @ weights[:, :-1].T + weights[:, -1]
    host = 1 / (1 + np.exp(logits[..., :2]).sum(axis=-1))
    viable = 1 / (1 + np.exp(-logits[..., 2]))
    return np.stack([(1 - host) * viable, (1 - host) * (1 - viable), host], axis=-1)


def fit_logistic(x: np.ndarray, labels: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Log odds, bias last: viable over host, necrotic over host, and viable over necrotic."""
    x = np.c_[x, np.ones(len(x))].astype(np.float32)
    labels = _without_host(x, labels, images)
    weights = 1 / np.bincount(labels)[labels] / 3
    against_host = _softmax_fit(x, np.eye(3)[labels], weights, _HOST_PENALTIES)
    tumour = labels < 2
    viable, necrotic = _softmax_fit(
        x[tumour], np.eye(2)[labels[tumour]], weights[tumour], _VIABILITY_PENALTIES
    )
    return np.vstack([against_host, viable - necrotic])


def _without_host(x: np.ndarray, labels: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Relabel the bone and stroma in examples of tumour, which would be learnt as tumour.

    They are found by a model with too few features to recognise a patient.
    """
    rows = _softmax_fit(
        x, _MAY_HOLD[labels], 1 / np.bincount(labels)[labels] / 3, _SORTING_PENALTIES
    )
    host = 1 / (1 + np.exp(x @ rows.T).sum(axis=1))
    labels = labels.copy()
    for image in np.unique(images):
        own = images == image
        cut = max(_SURELY_HOST, np.quantile(host[own], 1 - _MOST_HOST_IN_TUMOUR))
        labels[own & (host > cut)] = 2
    return labels


def _softmax_fit(
    x: np.ndarray, compatible: np.ndarray, weights: np.ndarray, penalties: tuple[float, ...]
) -> np.ndarray:
    """Rows for viable and necrotic, relative to host. ``compatible`` may lack the host column."""
    from scipy.optimize import Bounds, minimize

    kinds = np.append(feature_kinds(), -1)
    nuclei, host = kinds == Kind.NUCLEI, kinds == Kind.HOST
    penalty = np.append(np.take(penalties, kinds[:-1]), 0)
    prior = _PRIOR * np.array([nuclei / nuclei.sum(), np.zeros(len(kinds)), host / host.sum()])
    # The search runs in units in which the penalties are alike, and so takes far fewer steps.
    unit = 1 / np.sqrt(penalty + 0.05)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        rows = np.vstack([flat.reshape(2, -1) * unit, np.zeros(len(kinds))])
        logits = (x @ rows[: compatible.shape[1]].T.astype(np.float32)).astype(np.float64)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True)) + 1e-300
        p = odds / odds.sum(axis=1, keepdims=True)
        likelihood = (p * compatible).sum(axis=1, keepdims=True)
        residuals = (p - p * compatible / likelihood)[:, :2] * weights[:, None]
        away = rows - prior - (rows - prior).mean(axis=0)
        gradient = residuals.T.astype(np.float32) @ x + penalty * away[:2]
        value = -weights @ np.log(likelihood[:, 0]) + np.sum(penalty * away**2) / 2
        return value, (gradient * unit).ravel()

    lower = np.where(np.concatenate([nuclei, np.zeros_like(nuclei)]), 0, -np.inf)
    upper = np.where(np.concatenate([host, host | nuclei]), 0, np.inf)
    found = minimize(
        loss,
        np.zeros(len(lower)),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lower, upper),
        options={"ftol": 1e-6},
    )
    return found.x.reshape(2, -1) * unit
