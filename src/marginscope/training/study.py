"""Train a model: fit it, cross-validate it by specimen, and refit its focus rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from marginscope.errors import InputError
from marginscope.progress import Progress, no_progress
from marginscope.scoring.features import (
    DEFAULT_FEATURES,
    FEATURES,
    PAPER_FEATURES,
    RED_FEATURE,
)
from marginscope.scoring.model import Model, Segmentation, Validation
from marginscope.training.evaluation import Evaluation, evaluate
from marginscope.training.faces import LabelledFace
from marginscope.training.fitting import DEFAULT_PENALTY, Examples, fit, held_out_models
from marginscope.training.focus_rule import FalseClusters, false_clusters, fit_focus_rule

_FEATURE_SETS = {"default": DEFAULT_FEATURES, "paper": PAPER_FEATURES}
_FEW_SPECIMENS = 5


@dataclass(frozen=True, eq=False)
class Training:
    model: Model
    examples: Examples
    held_out: Evaluation
    """Each specimen scored by a fit that left it out."""
    clusters: FalseClusters
    cautions: tuple[str, ...]


def untrained_model(
    name: str,
    features: str = "default",
    *,
    red: bool = False,
    threshold: float = 0.5,
    **settings: Any,
) -> Model:
    """A model with no coefficients yet. ``features`` lists names or sets, between commas.

    ``settings`` are those of ``Segmentation``. The paper's MSER is used for the paper's features
    or if any of its settings is given, and ``find_nuclei`` otherwise.
    """
    words = features.casefold().replace(",", " ").split()
    names = [name for word in words for name in _FEATURE_SETS.get(word, (word,))]
    if not names or not set(names) <= set(FEATURES):
        raise InputError(
            f"{features!r} is not a list of features. Choose, between commas, from: "
            f"{', '.join([*_FEATURE_SETS, *FEATURES])}."
        )
    given = {key: value for key, value in settings.items() if value is not None}
    if given.get("method") == "nuclei" and len(given) > 1:
        raise InputError(
            "MSER's settings apply only to --segmentation mser. Drop one or the other."
        )
    method = "mser" if given or set(names) <= set(PAPER_FEATURES) else "nuclei"
    chosen = tuple(dict.fromkeys(names + [RED_FEATURE] * red))
    return Model(
        name=name,
        features=chosen,
        intercept=0,
        coefficients=(0,) * len(chosen),
        threshold=threshold,
        segmentation=Segmentation.model_validate({"method": method} | given),
    )


def train(
    faces: Sequence[LabelledFace],
    template: Model,
    *,
    penalty: float = DEFAULT_PENALTY,
    negative_faces: Sequence[LabelledFace] = (),
    progress: Progress = no_progress,
) -> Training:
    """Fit ``template``, whose segmentation measured the faces.

    The focus rule comes from the wholly negative ``faces``, each scored by a fit that left it out,
    and from ``negative_faces``, which are used for nothing else.
    """
    examples = Examples(faces, template.features)
    examples.require_enough()
    model = fit(examples, template, penalty)
    folds = held_out_models(examples, template, penalty, progress)
    everything = [*faces, *negative_faces]
    simulated = any(face.simulated for face in everything)
    negatives = [
        face.bins.scored(folds.get(face.specimen, model)) for face in everything if face.negative
    ]
    clusters = false_clusters(negatives, model.threshold, model.bin_um)
    rule = {"focus_rule": fit_focus_rule(clusters, simulated)}
    held_out = evaluate(
        faces, [folds.get(f.specimen, model).model_copy(update=rule) for f in faces]
    )
    data = (
        f"Cross-validated over {len(examples.names)} {'simulated ' if simulated else ''}specimens "
        f"({len(faces)} images or faces), with no specimen split."
    )
    model = model.model_copy(
        update={
            **rule,
            "validation": Validation(
                data=data, **held_out.rates(), auc_interval=held_out.intervals["auc"]
            ),
            "simulated": simulated,
            "trained_on": tuple(views[0] for face in everything for views in face.fingerprints),
        }
    )
    return Training(model, examples, held_out, clusters, _cautions(model, examples, clusters))


def _cautions(model: Model, examples: Examples, clusters: FalseClusters) -> tuple[str, ...]:
    cautions = []
    if (fewest := min(len(examples.specimens(side)) for side in (True, False))) < _FEW_SPECIMENS:
        cautions.append(f"One class has only {fewest} specimens, so these figures are uncertain.")
    if not any(model.coefficients):
        cautions.append(
            "No feature is more like tumour in the tumour class, so this model tells nothing "
            "apart. Check that the classes are not swapped."
        )
    if (false := clusters.count_foci(model.focus_rule)) > clusters.assessed_cm2 / 100:
        cautions.append(
            f"Negative faces showed {false} false foci in {clusters.assessed_cm2:.3g} cm², "
            "against an aim of one in 100 cm²."
        )
    return tuple(cautions)
