"""How a model does on labelled faces, by bin and by face."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marginscope.errors import InputError
from marginscope.scoring.model import Model
from marginscope.scoring.verdict import FaceResult, judge_face
from marginscope.stats.roc import Interval, Roc, bootstrap_intervals, roc_curve
from marginscope.training.faces import TUMOUR, LabelledFace
from marginscope.training.fingerprints import find_copy


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Every labelled bin with tissue. One that was not assessed was not flagged, so scores 0."""

    name: str
    threshold: float
    tumour: NDArray[np.bool_]
    probability: NDArray[np.float64]
    assessed: NDArray[np.bool_]
    specimen: NDArray[np.intp]
    faces: tuple[tuple[LabelledFace, FaceResult], ...]

    @cached_property
    def roc(self) -> Roc:
        return roc_curve(self.tumour, self.probability)

    @cached_property
    def intervals(self) -> dict[str, Interval | None]:
        return bootstrap_intervals(self.tumour, self.probability, self.specimen, self.threshold)

    def rates(self, among: NDArray[np.bool_] | None = None) -> dict[str, float | None]:
        """AUC, sensitivity and specificity, over all bins or those ``among`` them."""
        among = np.ones_like(self.tumour) if among is None else among
        tumour, probability = self.tumour[among], self.probability[among]
        if tumour.all() or not tumour.any():
            return dict.fromkeys(("auc", "sensitivity", "specificity"))
        return {
            "auc": roc_curve(tumour, probability).auc,
            "sensitivity": float(np.mean(probability[tumour] > self.threshold)),
            "specificity": float(np.mean(probability[~tumour] <= self.threshold)),
        }

    def rate_text(self, rate: str) -> str:
        """One of ``rates`` with its 95% interval, where there is one."""
        interval = self.intervals[rate]
        bounds = f" ({interval[0]:.3f}–{interval[1]:.3f})" if interval else ""
        return f"{self.rates()[rate]:.3f}{bounds}"

    def verdicts(self) -> dict[str, Counter[str]]:
        """The verdicts on faces with tumour, and on those known to have none."""
        return {
            "positive": Counter(result.verdict for face, result in self.faces if face.positive),
            "negative": Counter(result.verdict for face, result in self.faces if face.negative),
        }

    def summary(self) -> dict[str, Any]:
        threshold, sensitivity, specificity = self.roc.youden()
        positive, negative = self.verdicts().values()
        return {
            "model": self.name,
            **self.rates(),
            **{f"{name}_interval": interval for name, interval in self.intervals.items()},
            "threshold": self.threshold,
            "youden": {
                "threshold": threshold,
                "sensitivity": sensitivity,
                "specificity": specificity,
            },
            "bins": len(self.tumour),
            "tumour_bins": int(self.tumour.sum()),
            "bins_not_assessed": int(np.sum(~self.assessed)),
            "assessed_only": self.rates(self.assessed),
            "specimens": len(np.unique(self.specimen)),
            "faces": {
                "sensitivity": positive["suspicious"] / positive.total() if positive else None,
                "specificity": negative["no-focus-found"] / negative.total() if negative else None,
                "positive": dict(positive),
                "negative": dict(negative),
            },
        }


def evaluate(faces: Sequence[LabelledFace], models: Model | Sequence[Model]) -> Evaluation:
    """Score the ``faces`` with one model, or each with its own, as in cross-validation."""
    each = [models] * len(faces) if isinstance(models, Model) else models
    numbers: dict[str, int] = {}
    tumour, probability, specimen, results = [], [], [], []
    for face, model in zip(faces, each, strict=True):
        scores, counted = face.bins.scored(model), face.counted
        tumour.append(face.labels[counted] == TUMOUR)
        probability.append(scores.probability[counted])
        specimen.append(np.full(counted.sum(), numbers.setdefault(face.specimen, len(numbers))))
        results.append((face, judge_face(scores, model, edge_is_meant=True)))
    truth, values = np.concatenate(tumour), np.concatenate(probability).astype(float)
    assessed = np.isfinite(values)
    if truth.all() or not truth.any():
        missing = "normal" if truth.any() else "tumour"
        raise InputError(
            f"There is only one class: no labelled {missing} bin holds tissue. Add {missing} "
            "sections or regions."
        )
    if not assessed.any():
        raise InputError(
            "No bin could be assessed. Check that the images are sections with bright nuclei, "
            "and that their pixel size is right."
        )
    return Evaluation(
        each[0].name,
        each[0].threshold,
        truth,
        np.nan_to_num(values),
        assessed,
        np.concatenate(specimen),
        tuple(results),
    )


def refuse_training_data(faces: Sequence[LabelledFace], model: Model) -> None:
    seen = [
        face.name
        for face in faces
        if any(find_copy(views, model.trained_on) is not None for views in face.fingerprints)
    ]
    if seen:
        others = f" and {len(seen) - 1} more" if len(seen) > 1 else ""
        raise InputError(
            f"The model {model.name!r} was trained on the pixels of {seen[0]}{others}, so the "
            "result would flatter it. Evaluate it on other specimens."
        )
