import numpy as np
import pytest
from sklearn.kernel_approximation import AdditiveChi2Sampler
from sklearn.metrics import cohen_kappa_score, roc_auc_score
from sklearn.svm import LinearSVC

from marginscope.histology.viability.evaluation import Call, agreement
from marginscope.histology.viability.logistic import fit_logistic
from marginscope.histology.viability.morphology import Kind
from marginscope.histology.viability.svm import chi_squared_map, svm_path
from marginscope.histology.viability.windows import feature_kinds


def test_chi_squared_map_is_scikit_learns():
    histograms = np.random.default_rng(0).dirichlet(np.ones(20), 9) * (np.arange(20) > 2)
    assert np.allclose(chi_squared_map(histograms), AdditiveChi2Sampler().fit_transform(histograms))


@pytest.mark.parametrize("overlap", [0, 2])
def test_svm_finds_liblinears_weights(overlap):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(300, 12))
    positive = x[:, :3].sum(axis=1) + overlap * rng.normal(size=300) > 0.5
    costs = 2.0 ** np.array([-8, -1, 3, 6])
    for cost, found in zip(costs, svm_path(np.c_[x, np.ones(300)], positive, costs), strict=True):
        peer = LinearSVC(C=cost, dual=False, tol=1e-10).fit(x, positive)
        assert found == pytest.approx(np.append(peer.coef_, peer.intercept_), abs=1e-3)


def test_nuclei_never_count_against_viability_whatever_the_examples():
    labels = np.arange(150) % 3
    nuclei = feature_kinds() == Kind.NUCLEI
    x = np.random.default_rng(0).normal(size=(150, len(nuclei))) + np.outer(labels == 1, nuclei)
    viable, necrotic, between = fit_logistic(x, labels, np.arange(150))[:, :-1][:, nuclei]
    assert min(viable.min(), between.min(), -necrotic.max()) >= 0


def test_agreement_matches_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=90)
    guess = np.where(rng.random(90) < 0.7, truth, rng.integers(3, size=90))
    scores = rng.normal(truth == 0).round(1)
    found = agreement(truth, list(map(Call, guess, scores, strict=True)))
    assert found["accuracy"] == np.mean(truth == guess)
    assert found["kappa"] == pytest.approx(cohen_kappa_score(truth, guess))
    assert found["kappa_interval"][0] < found["kappa"] < found["kappa_interval"][1]
    assert agreement(truth, list(map(Call, truth, scores, strict=True)))["kappa_interval"] is None
    assert found["auc"] == pytest.approx(roc_auc_score(truth[truth < 2] == 0, scores[truth < 2]))
    assert found["sensitivity"] == np.mean(guess[truth == 0] == 0)
