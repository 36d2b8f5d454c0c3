from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from marginscope.scoring.model import FocusRule
from marginscope.training.faces import NORMAL, TUMOUR
from marginscope.training.fitting import Examples, fit, held_out_models
from marginscope.training.focus_rule import LARGEST_RULE_UM, FalseClusters, fit_focus_rule
from marginscope.training.labelling import Classes
from marginscope.training.measuring import Reader
from marginscope.training.sources import find_sources
from marginscope.training.study import train, untrained_model

PAPER = untrained_model("paper", "paper")


@pytest.fixture(scope="module")
def faces(sections):
    return Reader().measure(find_sources([sections], Classes()), [PAPER])[0]


def swapped(face):
    return replace(face, labels=TUMOUR + NORMAL - face.labels, negative=not face.negative)


def test_the_fit_agrees_with_scikit_learn(faces):
    examples = Examples(faces, PAPER.features)
    model = fit(examples, PAPER, penalty=1e-9)
    reference = LogisticRegression(alpha=0, class_weight="balanced", solver="newton-cholesky")
    reference.fit(examples.values.astype(float), examples.tumour)
    assert model.coefficients == pytest.approx(reference.coef_[0], rel=0.01)
    assert model.intercept == pytest.approx(reference.intercept_[0], rel=0.01)


def test_a_specimens_own_labels_never_reach_the_fit_that_scores_it(faces):
    grouped = [replace(face, specimen=face.name[-5]) for face in faces]
    changed = [swapped(face) if face.specimen == "2" else face for face in grouped]
    before, after = (
        held_out_models(Examples(each, PAPER.features), PAPER, 0.02) for each in (grouped, changed)
    )
    assert after["2"] == before["2"]
    assert after["1"] != before["1"]


def test_swapped_classes_are_not_learnt_but_pointed_out(faces):
    template = untrained_model("swapped", "cellularity,spacing_um", method="mser")
    training = train([swapped(face) for face in faces], template)
    assert training.model.coefficients == (0, 0)
    assert "swapped" in " ".join(training.cautions)


def clusters(rng, area_cm2, per_cm2, growth):
    sizes = rng.geometric(1 - growth, rng.poisson(area_cm2 * per_cm2))
    return FalseClusters(sizes.astype(float), area_cm2, 75.0)


@pytest.mark.parametrize("growth", [0.08, 0.3, 0.5])
def test_a_rule_from_ten_cm2_holds_on_much_more_tissue(growth):
    rng = np.random.default_rng(0)
    rules = [fit_focus_rule(clusters(rng, 10, 100, growth), False) for _ in range(30)]
    unseen = clusters(rng, 5000, 100, growth)
    assert np.median([unseen.count_foci(rule) for rule in rules]) / 50 < 1
    # Nor is it needlessly large: the true size for one in 100 cm², plus three bins.
    needed_bins = 1 + np.log(0.01 / 100) / np.log(growth)
    assert np.median([rule.least_area_mm2 for rule in rules]) / 0.075**2 < needed_bins + 3


def test_little_tissue_leaves_the_default_and_says_so():
    rule = fit_focus_rule(FalseClusters(np.array([40.0]), 0.2, 75.0), False)
    assert rule.least_diameter_um == FocusRule().least_diameter_um
    assert "not refitted" in rule.tested_on
    assert "1 false" in rule.tested_on


def test_a_mimic_cannot_make_the_rule_blind():
    rule = fit_focus_rule(FalseClusters(np.array([900.0, 2, 1]), 30, 75.0), True)
    assert rule.least_diameter_um == LARGEST_RULE_UM
    assert "30 cm² of simulated" in rule.tested_on
