import numpy as np
import pytest

from marginscope.stats.groups import compare_groups

# Dobson's plant weights, which R ships as PlantGrowth. The expected values are R's.
PLANTS = {
    "ctrl": [4.17, 5.58, 5.18, 6.11, 4.50, 4.61, 5.17, 4.53, 5.33, 5.14],
    "trt1": [4.81, 4.17, 4.41, 3.59, 5.87, 3.83, 6.03, 4.89, 4.32, 4.69],
    "trt2": [6.31, 5.12, 5.54, 5.50, 5.37, 5.29, 4.92, 6.15, 5.80, 5.26],
}


def test_agrees_with_r():
    result = compare_groups(PLANTS)
    assert (result.test, result.p) == ("ANOVA", pytest.approx(0.01591, abs=1e-5))
    assert result.equal_variance_p == pytest.approx(0.2371, abs=1e-4)
    assert result.rank_p == pytest.approx(0.01842, abs=1e-5)
    assert [pair.p for pair in result.pairs] == pytest.approx([0.194, 0.175, 0.013], abs=1e-3)
    control = result.groups["ctrl"]
    assert (control.mean, control.sd, control.se) == pytest.approx(
        (5.032, 0.5831, 0.1844), abs=1e-4
    )


def test_a_control_limits_the_pairs():
    pairs = compare_groups(PLANTS, control="trt2").pairs
    assert [(pair.first, pair.second) for pair in pairs] == [("trt2", "ctrl"), ("trt2", "trt1")]
    assert pairs[0].difference == pytest.approx(-0.494)


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ([5, 5.1, 5.2, 5.1, 5, 5.05, 5.1, 9], "not normally"),
        (np.multiply(PLANTS["trt1"], 10), "variances differ"),
        ([7, 8, 9], "too small"),
        ([7, 7, 7, 7], "not normally"),
    ],
)
def test_a_failed_assumption_gives_a_rank_test(other, reason):
    result = compare_groups({"ctrl": PLANTS["ctrl"], "other": other})
    assert (result.test, result.p) == ("Mann-Whitney", result.rank_p)
    assert reason in result.reason
    assert compare_groups(PLANTS | {"other": other}).test == "Kruskal-Wallis"


def test_small_groups_get_the_exact_rank_test():
    # Of the 20 ways to split six values in two, two are this extreme.
    assert compare_groups({"a": [1, 2, 3], "b": [4, 5, 6]}).p == pytest.approx(0.1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("b", [[np.nan, np.nan], [3], [1, 1]])
def test_nothing_to_test_gives_no_p(b):
    result = compare_groups({"a": [1, 1, np.nan], "b": b})
    assert (result.p, result.groups["a"].n, result.groups["a"].missing) == (None, 2, 1)


def test_false_alarms_come_at_about_the_stated_rate():
    rng = np.random.default_rng(0)
    draws = (dict(zip("abc", rng.lognormal(size=(3, 7)), strict=True)) for _ in range(150))
    assert np.mean([compare_groups(groups).p < 0.05 for groups in draws]) < 0.09
