import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from marginscope.stats import agreement


@pytest.mark.parametrize("seed", range(4))
def test_kappa_and_its_interval_match_references(seed):
    from statsmodels.stats.inter_rater import cohens_kappa

    rng = np.random.default_rng(seed)
    first = rng.integers(1, 5, 60)
    second = np.clip(first + rng.integers(-1, 2, 60), 1, 4)
    found = agreement.weighted_kappa(first, second)
    reference = cohens_kappa(np.array(found.confusion), wt="linear")
    assert found.kappa == pytest.approx(cohen_kappa_score(first, second, weights="linear"))
    assert found.kappa_interval == pytest.approx((reference.kappa_low, reference.kappa_upp))
    assert found.acceptable == (reference.kappa > 0.6)


def test_a_grade_that_nobody_gave_still_counts_as_a_step():
    first, second = np.array([0, 0, 1, 3, 3, 1]), np.array([0, 1, 3, 3, 1, 1])
    expected = cohen_kappa_score(first, second, labels=[0, 1, 2, 3], weights="linear")
    assert agreement.weighted_kappa(first, second).kappa == pytest.approx(expected)


def test_constant_readings_have_no_kappa_or_correlation():
    same = np.full(5, 2.0)
    assert agreement.weighted_kappa(same, same).kappa is None
    assert agreement.spearman(same, np.arange(5.0)).spearman_r is None


def test_spearman_regression_and_limits_match_references():
    from statsmodels.regression.linear_model import OLS

    rng = np.random.default_rng(0)
    first = rng.normal(160, 15, 28).round()
    second = first + rng.normal(0, 5, 28)
    rank, reference = agreement.spearman(first, second), stats.spearmanr(first, second)
    assert (rank.spearman_r, rank.spearman_p) == pytest.approx(tuple(reference))
    fisher = np.tanh(np.arctanh(reference.statistic) + np.array([-1.96, 1.96]) / 5)
    assert rank.spearman_interval == pytest.approx(fisher, abs=1e-4)
    line = agreement.regression(first, second)
    intervals = OLS(second, np.c_[np.ones(28), first]).fit().conf_int()
    np.testing.assert_allclose([line.intercept_interval, line.slope_interval], intervals)
    limits, change = agreement.bland_altman(first, second), second - first
    assert limits.mean_difference_interval == pytest.approx(
        tuple(stats.ttest_rel(second, first).confidence_interval())
    )
    assert np.ptp(limits.limits_of_agreement) == pytest.approx(3.92 * change.std(ddof=1), rel=1e-4)


@pytest.mark.parametrize(
    ("slope", "shift", "noise", "expected"),
    [
        (1, 0, 0, []),
        (1, 0, 1, []),
        (1.3, 0, 1, ["slope"]),
        (1, 30, 1, ["intercept"]),
        (0, 160, 0, ["slope", "intercept", "correlation"]),
    ],
)
def test_the_acceptance_rule(slope, shift, noise, expected):
    first = np.linspace(120, 200, 28)
    second = slope * first + shift + noise * np.resize([1, -1, -1, 1], 28)
    found = agreement.objections(
        agreement.regression(first, second), agreement.spearman(first, second)
    )
    assert len(found) == len(expected)
    assert all(word in text for word, text in zip(expected, found, strict=True))
