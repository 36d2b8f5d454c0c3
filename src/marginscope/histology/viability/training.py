"""Train a viability model from example images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from marginscope.errors import InputError
from marginscope.histology.viability import logistic
from marginscope.histology.viability.examples import Example, example_windows, usable
from marginscope.histology.viability.familiarity import fit_familiar
from marginscope.histology.viability.model import (
    CLASSES,
    HOST,
    MOST_REFERENCES,
    ViabilityModel,
    packed_references,
    view_at,
)
from marginscope.histology.viability.svm import chi_squared_map, fit_svm
from marginscope.histology.viability.texture import (
    FEATURES,
    VAR_BINS,
    VAR_EDGES,
    codes_and_variances,
)
from marginscope.histology.viability.windows import (
    LEAST_TISSUE,
    Describer,
    Method,
    Windows,
    least_sharpness,
)
from marginscope.images.slides import Window
from marginscope.images.windows import map_on_threads
from marginscope.progress import Progress, no_progress

_FINEST_UM = {"paper": 0.44, "morphology": 1.0}
_MOST_SVM_WINDOWS = 1872  # of each class, as in the paper
# Totals over all examples, so that time and memory stay modest for a large set.
_VARIANTS = 480
_KEPT_WINDOWS = 24_000


@dataclass(frozen=True)
class Described:
    """An example's windows, and the usable ones of its variants."""

    example: Example
    own: Windows
    varied: Windows


def train(
    examples: Sequence[Example],
    method: Method = "morphology",
    seed: int = 0,
    progress: Progress = no_progress,
) -> ViabilityModel:
    describer, described = describe_examples(examples, method, seed, progress)
    return fit(described, describer, seed, progress)


def describe_examples(
    examples: Sequence[Example], method: Method, seed: int = 0, progress: Progress = no_progress
) -> tuple[Describer, list[Described]]:
    _require_classes([example.label for example in examples], "images")
    pixel_um = max(_FINEST_UM[method], *map_on_threads(_pixel_size_um, examples))
    edges = _even_var_edges(examples, pixel_um) if method == "paper" else (VAR_EDGES, VAR_EDGES)
    describer = Describer(method, pixel_um, edges)
    variants = 0 if method == "paper" else int(np.clip(_VARIANTS // len(examples), 2, 16))
    most = max(_KEPT_WINDOWS // len(examples), 8)

    def describe(example: Example) -> Described:
        whole, *others = example_windows(example, describer, variants, seed=seed)
        rng = np.random.default_rng(seed)
        own, varied = (
            windows[np.sort(rng.permutation(len(windows.tissue))[:most])]
            for windows in (whole, usable(Windows.joined(others or [whole]), describer))
        )
        return Described(example, own, varied)

    return describer, list(map_on_threads(describe, examples, "Measuring examples", progress))


def fit(
    described: Sequence[Described],
    describer: Describer,
    seed: int = 0,
    progress: Progress = no_progress,
) -> ViabilityModel:
    rng = np.random.default_rng(seed)
    parts = [usable(one.own, describer) for one in described]
    own = Windows.joined(parts)
    labels = np.repeat(
        [one.example.label for one in described], [len(part.tissue) for part in parts]
    )
    _require_classes(labels[own.tissue >= LEAST_TISSUE].tolist(), "images that show tissue")
    summary: dict[str, float] = {
        f"{name}_images": sum(one.example.label == label for one in described)
        for label, name in enumerate(CLASSES)
    }
    fitted: dict[str, Any]
    if describer.method == "paper":
        chosen = _balanced(labels, _MOST_SVM_WINDOWS, rng)
        weights, cost, accuracy = fit_svm(
            chi_squared_map(own.features[chosen]), labels[chosen], rng, progress
        )
        fitted = {"weights": weights.tolist()}
        summary |= {"windows": len(chosen), "c": cost, "threefold_window_accuracy": accuracy}
    else:
        fitted, summary["windows"] = _fit_morphology(described, describer)
    return ViabilityModel(
        method=describer.method,
        pixel_size_um=describer.pixel_size_um,
        least_sharpness=least_sharpness(own),
        needs_colour=describer.method != "paper" and any(d.example.has_colour() for d in described),
        training=summary,
        training_digests=tuple(one.example.digest() for one in described),
        var_edges=np.asarray(describer.var_edges).tolist(),
        references=packed_references(
            own.features[_balanced(labels, MOST_REFERENCES, rng), :FEATURES]
        ),
        **fitted,
    )


def _fit_morphology(
    described: Sequence[Described], describer: Describer
) -> tuple[dict[str, Any], int]:
    # An image's own windows are thinned, so that they count as much as a few of its variants.
    parts = [Windows.joined([usable(one.own, describer)[::3], one.varied]) for one in described]
    images = np.repeat(np.arange(len(parts)), [len(part.tissue) for part in parts])
    labels = np.array([one.example.label for one in described])[images]
    windows = Windows.joined(parts)
    even = logistic.evened(windows.features)
    centre, spread = even.mean(axis=0), even.std(axis=0) + 1e-3
    x = logistic.design(windows.features, centre, spread)
    weights = logistic.fit_logistic(x, labels, images)
    called = logistic.probabilities(x, weights).argmax(axis=1)
    tumour = (labels != HOST) & (called == labels)
    fitted = {
        "centre": centre.tolist(),
        "spread": spread.tolist(),
        "weights": weights.tolist(),
        "familiar": fit_familiar(windows.features[tumour], images[tumour]),
    }
    return fitted, len(x)


def _require_classes(labels: Sequence[int], what: str) -> None:
    if missing := [name for label, name in enumerate(CLASSES) if label not in labels]:
        raise InputError(f"Training needs all three classes. Add {what} to: {', '.join(missing)}.")


def _pixel_size_um(example: Example) -> float:
    if example.pixel_size_um:
        return example.pixel_size_um
    with example.open() as slide:
        return slide.require_pixel_size_um()


def _even_var_edges(examples: Sequence[Example], pixel_um: float) -> list[list[float]]:
    """Edges that put as many of the training pixels in each VAR bin, as Ojala et al. advise."""

    def variances(example: Example) -> np.ndarray:
        with example.open() as slide:
            view = view_at(slide, pixel_um)
            middle = Window(view.shape[0] // 2, view.shape[1] // 2, 0, 0).grown(256)
            grey = cv2.cvtColor(view.read(middle.overlap(view.whole)), cv2.COLOR_RGB2GRAY)
        return codes_and_variances(grey)[1][:, ::5, ::5].reshape(2, -1)

    sample = np.hstack(list(map_on_threads(variances, examples[:: len(examples) // 200 + 1])))
    return np.quantile(sample, np.arange(1, VAR_BINS) / VAR_BINS, axis=1).T.tolist()


def _balanced(labels: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """The indices of as many windows of each class in turn, drawn at random."""
    count = min(int(np.bincount(labels).min()), most)
    return np.concatenate(
        [rng.choice(np.flatnonzero(labels == c), count, replace=False) for c in range(3)]
    )
