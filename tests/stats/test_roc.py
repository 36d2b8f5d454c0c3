import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import calibration, metrics

from marginscope.errors import InputError
from marginscope.stats.roc import bootstrap_intervals, calibration_curve, roc_curve


@given(st.integers(0, 1000), st.integers(0, 3))
def test_auc_and_youden_agree_with_scikit_learn(seed, decimals):
    rng = np.random.default_rng(seed)
    truth = np.arange(200) < rng.integers(1, 199)
    scores = np.round(rng.normal(truth), decimals)
    roc = roc_curve(truth, scores)
    assert roc.auc == pytest.approx(metrics.roc_auc_score(truth, scores))
    false, true, _ = metrics.roc_curve(truth, scores)
    threshold, sensitivity, specificity = roc.youden()
    assert sensitivity + specificity - 1 == pytest.approx((true - false).max())
    assert np.mean(scores[truth] > threshold) == pytest.approx(sensitivity)
    assert np.mean(scores[~truth] <= threshold) == pytest.approx(specificity)


def test_one_class_is_refused():
    with pytest.raises(InputError, match="both"):
        roc_curve([1, 1], [0.2, 0.4])


def test_intervals_match_a_plain_bootstrap_over_groups():
    rng = np.random.default_rng(1)
    groups = np.repeat(np.arange(16), 200)
    truth = groups < 8
    scores = truth + rng.normal(0, 0.6, 16)[groups] + rng.normal(0, 0.8, len(groups))
    draws = []
    for _ in range(400):
        chosen = np.append(rng.integers(0, 8, 8), rng.integers(8, 16, 8))
        drawn = scores.reshape(16, -1)[chosen].ravel()
        flagged = drawn > 0.5
        draws.append(
            [roc_curve(truth, drawn).auc, flagged[truth].mean(), 1 - flagged[~truth].mean()]
        )
    intervals = bootstrap_intervals(truth, scores, groups, 0.5)
    expected = np.quantile(draws, [0.025, 0.975], axis=0).T
    assert np.array(list(intervals.values())) == pytest.approx(expected, abs=0.03)
    by_example = bootstrap_intervals(truth[::4], scores[::4], np.arange(800), 0.5, draws=200)
    assert np.ptp(intervals["auc"]) > 2 * np.ptp(by_example["auc"])


def test_one_specimen_gives_no_interval():
    intervals = bootstrap_intervals([1, 1, 0, 0], [0.9, 0.4, 0.6, 0.1], ["a", "a", "b", "c"], 0.5)
    assert intervals == {"auc": None, "sensitivity": None, "specificity": (0, 1)}


def test_calibration_agrees_with_scikit_learn():
    rng = np.random.default_rng(2)
    probability = rng.beta(0.5, 2, 500)
    truth = rng.random(500) < probability
    predicted, observed, counts = calibration_curve(truth, probability)
    expected = calibration.calibration_curve(truth, probability, n_bins=10, strategy="uniform")
    assert np.array([observed, predicted]) == pytest.approx(np.array(expected))
    assert counts.sum() == 500
