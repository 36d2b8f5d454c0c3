"""The paper's classifier: a χ² feature map, then one-against-rest linear SVMs with squared loss."""

import numpy as np

from marginscope.progress import Progress, no_progress

COSTS = 2.0 ** np.arange(-10, 12.1, 0.5)
_FOLDS = 3


def chi_squared_map(histograms: np.ndarray) -> np.ndarray:
    """Three values a bin, whose dot product approximates the χ² kernel (Vedaldi and Zisserman)."""
    step = 0.5
    phase = step * np.log(np.maximum(histograms, 1e-12))
    root = np.sqrt(step * histograms)
    wave = root * float(np.sqrt(2 / np.cosh(np.pi * step)))
    return np.concatenate([root, wave * np.cos(phase), wave * np.sin(phase)], axis=-1)


def fit_svm(
    features: np.ndarray,
    labels: np.ndarray,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> tuple[np.ndarray, float, float]:
    """Weights (a row a class, the bias last), the chosen C, and its cross-validated accuracy."""
    x = np.c_[features, np.ones(len(features))].astype(np.float64)
    classes = np.unique(labels)
    fold = np.empty(len(x), int)
    for label in classes:
        fold[labels == label] = rng.permutation(np.count_nonzero(labels == label)) % _FOLDS
    right = np.zeros(len(COSTS))
    for held in range(_FOLDS):
        progress("Choosing C", held, _FOLDS)
        paths = [svm_path(x[fold != held], labels[fold != held] == c, COSTS) for c in classes]
        guesses = np.argmax(np.array(paths) @ x[fold == held].T, axis=0)
        right += np.sum(classes[guesses] == labels[fold == held], axis=1)
    best = int(np.argmax(right))
    weights = np.array([svm_path(x, labels == c, COSTS[: best + 1])[-1] for c in classes])
    progress("Choosing C", _FOLDS, _FOLDS)
    return weights, float(COSTS[best]), float(right[best] / len(x))


def svm_path(x: np.ndarray, positive: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """For each C in rising order, the w that minimises |w|²/2 + C Σ max(0, 1 - y w·x)².

    This is LIBLINEAR's problem, by Newton's method. Each C starts from the last one's answer, and
    the Hessian changes only by the few rows that cross the margin, which makes the paper's 405
    fits a matter of seconds.
    """
    from scipy.linalg import cho_factor, cho_solve

    y = np.where(positive, 1.0, -1.0)
    w, margins = np.zeros(x.shape[1]), np.zeros(len(x))
    active, gram, target = np.ones(len(x), bool), x.T @ x, y @ x
    path = []
    for cost in costs:
        for _ in range(100):
            hessian = gram.copy()
            hessian.flat[:: len(w) + 1] += 0.5 / cost
            factor = cho_factor(hessian.T, overwrite_a=True, check_finite=False)
            step = cho_solve(factor, target, check_finite=False) - w
            change = y * (x @ step)
            length = _descending_length(w, step, margins, change, cost)
            w, margins = w + length * step, margins + length * change
            crossed = (margins < 1) != active
            if length == 1 and not crossed.any():
                break
            active ^= crossed
            signed = x[crossed] * np.where(active[crossed], 1.0, -1.0)[:, None]
            gram += signed.T @ x[crossed]
            target += y[crossed] @ signed
        path.append(w)
    return np.array(path)


def _descending_length(
    w: np.ndarray, step: np.ndarray, margins: np.ndarray, change: np.ndarray, cost: float
) -> float:
    """The whole step, or the first half, quarter... of it that does not raise the objective."""

    def objective(length: float) -> float:
        shortfall = np.maximum(1 - margins - length * change, 0)
        return float(np.sum((w + length * step) ** 2) / 2 + cost * shortfall @ shortfall)

    limit, length = objective(0) * (1 + 1e-12), 1.0
    while objective(length) > limit:
        length /= 2
    return length
