"""How well a model classes example images, beside the nearest-neighbour baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from marginscope.errors import InputError
from marginscope.histology.viability.examples import Example, example_windows, usable
from marginscope.histology.viability.model import CLASSES, HOST, NECROTIC, VIABLE, ViabilityModel
from marginscope.histology.viability.training import Described, describe_examples, fit
from marginscope.histology.viability.windows import LEAST_TISSUE, Method, Windows
from marginscope.images.windows import map_on_threads
from marginscope.progress import Progress, no_progress
from marginscope.stats.roc import roc_curve

# Pathologists label an image as tumour although much of it is host tissue, and most of it glass.
_LEAST_TUMOUR_SHARE = 0.25
_WEIGHT_OF_GLASS = 0.25


@dataclass(frozen=True)
class Call:
    """One classifier's answer for one image."""

    label: int
    score: float
    """Above 0 for viable, below 0 for necrotic."""


@dataclass(frozen=True)
class Judged:
    example: Example
    model: Call
    baseline: Call
    blurred_fraction: float
    seen_in_training: bool

    def record(self) -> dict[str, Any]:
        return {
            "file": self.example.name,
            "label": CLASSES[self.example.label],
            "predicted": CLASSES[self.model.label],
            "score": self.model.score,
            "nearest_neighbour": CLASSES[self.baseline.label],
            "blurred_fraction": self.blurred_fraction,
        }


def judge(example: Example, windows: Windows, model: ViabilityModel) -> Judged:
    """Class an image from all its windows. One with no tissue holds no tumour."""
    seen = example.digest() in model.training_digests
    judged = usable(windows, model.describer)
    if not len(judged.tissue):
        return Judged(example, Call(HOST, 0.0), Call(HOST, 0.0), 0.0, seen)
    scores = model.scores(judged.features)
    classes = model.decide(scores)
    if model.method == "paper":
        mean = scores.mean(axis=0)
        # The scores only break ties between the windows' votes.
        votes = np.bincount(classes, minlength=3) + np.tanh(mean) / 4
        call = Call(int(votes.argmax()), float(mean[VIABLE] - mean[NECROTIC]))
    else:
        tissue = judged.tissue * judged.inside
        glass = windows.inside.sum() - judged.inside.sum()
        share = tissue[classes != HOST].sum() / (tissue.sum() + _WEIGHT_OF_GLASS * glass)
        viable, necrotic, _ = tissue @ scores
        lead = float((viable - necrotic) / (viable + necrotic + 1e-12))
        call = Call(HOST if share < _LEAST_TUMOUR_SHARE else VIABLE if lead > 0 else NECROTIC, lead)
    shares = np.bincount(model.nearest_classes(judged.features), minlength=3) / len(scores)
    baseline = Call(int(shares.argmax()), float(shares[VIABLE] - shares[NECROTIC]))
    blurred = judged.sharpness[judged.tissue >= LEAST_TISSUE] < model.least_sharpness
    return Judged(example, call, baseline, float(blurred.sum() / max(len(blurred), 1)), seen)


def evaluate(
    examples: Sequence[Example], model: ViabilityModel, progress: Progress = no_progress
) -> list[Judged]:
    def one(example: Example) -> Judged:
        (windows,) = example_windows(example, model.describer)
        return judge(example, windows, model)

    return list(map_on_threads(one, examples, "Classifying images", progress))


def cross_validate(
    examples: Sequence[Example],
    groups: Sequence[str],
    method: Method = "morphology",
    seed: int = 0,
    progress: Progress = no_progress,
) -> list[Judged]:
    """Class each group's images with a model that was trained on all the other groups."""
    folds = leaving_each_out(examples, groups, method, seed, progress)
    judged = {
        one.example: judge(one.example, one.own, model) for model, held in folds for one in held
    }
    return [judged[example] for example in examples]


def leaving_each_out(
    examples: Sequence[Example],
    groups: Sequence[str],
    method: Method,
    seed: int = 0,
    progress: Progress = no_progress,
) -> Iterator[tuple[ViabilityModel, list[Described]]]:
    """For each group, a model trained without it, and its images."""
    for label, name in enumerate(CLASSES):
        holders = {g for g, example in zip(groups, examples, strict=True) if example.label == label}
        if len(holders) == 1:
            raise InputError(
                f"Every {name} image belongs to {holders.pop()}, so with that left out the class "
                "cannot be learnt. Add images from another, or leave out smaller groups."
            )
    describer, described = describe_examples(examples, method, seed, progress)
    pairs, distinct = list(zip(described, groups, strict=True)), list(dict.fromkeys(groups))
    for done, held in enumerate(distinct, 1):
        model = fit([one for one, group in pairs if group != held], describer, seed)
        yield model, [one for one, group in pairs if group == held]
        progress("Leaving each out", done, len(distinct))


def summary(judged: Sequence[Judged]) -> dict[str, Any]:
    truth = np.array([one.example.label for one in judged])
    blurred = sum(one.blurred_fraction > 0.5 for one in judged)
    seen = sum(one.seen_in_training for one in judged)
    notes = {
        f"{seen} of the images were used in training, so these figures flatter the model.": seen,
        f"{blurred} of the images are mostly blurred; a map would not assess them.": blurred,
    }
    return {
        **agreement(truth, [one.model for one in judged]),
        "images": len(judged),
        "blurred_images": blurred,
        "seen_in_training": seen,
        "note": " ".join(note for note, count in notes.items() if count),
        "classes": list(CLASSES),
        "nearest_neighbour": agreement(truth, [one.baseline for one in judged]),
    }


def agreement(truth: np.ndarray, calls: Sequence[Call]) -> dict[str, Any]:
    """Accuracy and kappa over all classes; the rest for viable against necrotic."""
    confusion = np.bincount(3 * truth + [call.label for call in calls], minlength=9).reshape(3, 3)
    (viable, necrotic, _), right = confusion.sum(axis=1), confusion.diagonal()
    tumour = truth != HOST
    scores = np.array([call.score for call in calls])
    wrong = (viable - right[VIABLE]) * (necrotic - right[NECROTIC])
    draws = np.random.default_rng(0).multinomial(len(truth), confusion.ravel() / len(truth), 2000)
    kappas = _kappa(draws.reshape(-1, 3, 3))
    defined = kappas[np.isfinite(kappas)]
    # Without a single error every resample agrees, which would pass for certainty.
    varies = len(np.unique(defined.round(9))) > 1
    return {
        "accuracy": right.sum() / len(truth),
        "auc": roc_curve(truth[tumour] == VIABLE, scores[tumour]).auc
        if viable and necrotic
        else None,
        "kappa": float(_kappa(confusion)),
        "kappa_interval": np.quantile(defined, [0.025, 0.975]).tolist() if varies else None,
        "sensitivity": right[VIABLE] / viable if viable else None,
        "specificity": right[NECROTIC] / necrotic if necrotic else None,
        "diagnostic_odds_ratio": right[VIABLE] * right[NECROTIC] / wrong if wrong else None,
        "confusion": confusion.tolist(),
    }


def _kappa(confusions: np.ndarray) -> np.ndarray:
    total = confusions.sum(axis=(-2, -1))
    chance = (confusions.sum(axis=-1) * confusions.sum(axis=-2)).sum(axis=-1) / total
    with np.errstate(invalid="ignore"):
        return (np.trace(confusions, axis1=-2, axis2=-1) - chance) / (total - chance)
