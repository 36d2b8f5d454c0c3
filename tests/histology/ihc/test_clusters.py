import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from benchmarks.stained_sections import DAB, GLASS, HAEMATOXYLIN, ihc_tumour
from marginscope.histology.ihc.clusters import classify_box, cluster_starts


def inertia(values, labels):
    return sum(values[labels == n].var() * np.sum(labels == n) for n in np.unique(labels))


def classify(rgb, glass=GLASS):
    return classify_box(np.clip(rgb, 0, 255).round(), np.ones(rgb.shape[:2], bool), glass)


def box(background, spots, share=0.3, noise=0.0):
    rgb = np.full((64, 64, 3), background, float)
    rgb[: round(64 * share)] = spots
    return rgb + np.random.default_rng(0).normal(0, noise, rgb.shape)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=14).filter(any), st.integers(1, 4))
def test_no_split_has_less_inertia(counts, clusters):
    values = np.repeat(np.arange(len(counts)), counts)
    distinct = np.unique(values)
    splits = itertools.combinations(distinct[1:], min(clusters, len(distinct)) - 1)
    best = min(inertia(values, np.digitize(values, split)) for split in splits)
    starts = cluster_starts(np.array(counts), clusters)
    assert inertia(values, np.digitize(values, starts)) == pytest.approx(best)


def test_a_stained_box_follows_the_paper_as_scikit_learn_does():
    rgb = ihc_tumour((400, 400))[140:268, 140:268]
    contrast = rgb[..., 0].astype(float) - rgb[..., 1]
    first = KMeans(3, n_init=10, random_state=0).fit(contrast.reshape(-1, 1))
    dab = (first.labels_ == first.cluster_centers_.argmax()).reshape(contrast.shape)
    found = classify(rgb)
    assert found.ai_score == pytest.approx(rgb[dab, 0].mean(), abs=1)
    red, classes = rgb[found.labels > 0, 0].astype(float), found.labels[found.labels > 0]
    second = KMeans(4, n_init=10, random_state=0).fit(red[:, None])
    assert inertia(red, classes) <= second.inertia_ * (1 + 1e-9)
    means = [red[classes == n].mean() for n in range(1, 5)]
    assert means == sorted(means) == pytest.approx(found.red_sums / found.areas_px)


@pytest.mark.parametrize("noise", [0, 3, 8])
@pytest.mark.parametrize(
    ("background", "spots"),
    [
        (GLASS, GLASS),
        ((205, 205, 228), (70, 80, 160)),
        ((215, 200, 230), (125, 85, 170)),
        ((235, 160, 200), (110, 60, 150)),
        (GLASS, (90, 90, 90)),
        (GLASS, (15, 15, 15)),
    ],
    ids=["glass", "blue haematoxylin", "purple haematoxylin", "eosin", "dust", "ink"],
)
def test_what_is_not_brown_has_no_score(background, spots, noise):
    found = classify(box(background, spots, noise=noise / (2 if max(spots) < 100 else 1)))
    assert found.ai_score is None
    assert not found.labels.any()


def test_yellowish_glass_is_not_a_stain():
    glass = np.array([240, 232, 212])
    assert classify(box(glass, glass * 0.9, noise=2), glass).ai_score is None


@pytest.mark.parametrize("counterstain", [0, 0.15])
@pytest.mark.parametrize("amount", [0.3, 1, 2, 6])
def test_weak_to_nearly_black_dab_scores_its_red(amount, counterstain):
    brown = GLASS * np.exp(-amount * DAB - counterstain * HAEMATOXYLIN)
    found = classify(box((200, 200, 225), brown, noise=1))
    assert found.ai_score == pytest.approx(brown[0], abs=1)


def test_weak_dab_is_found_beside_nuclei_with_more_red_over_green():
    found = classify(box((135, 90, 175), (215, 197, 178), share=0.05))
    assert found.ai_score == 215
    assert found.areas_px.sum() == 3 * 64


def test_pixels_outside_the_tissue_take_no_part():
    rgb = box((200, 200, 225), (140, 90, 50)).astype(np.uint8)
    tissue = np.zeros((64, 64), bool)
    tissue[30:] = True
    assert classify_box(rgb, tissue, GLASS).ai_score is None
