import numpy as np
import pytest

from marginscope.scoring.scale import face_scale, scale_evidence, scale_holds
from marginscope.status import Status


def test_the_scale_does_not_follow_the_share_of_tumour(scorer, tissue):
    scales = [scorer.scale(tissue(kind)) for kind in ("tumour", "muscle", "fat", "positive")]
    assert max(scales) / min(scales) < 1.15


@pytest.mark.parametrize("gain", [1e-4, 0.37, 60])
def test_the_scale_follows_brightness(scorer, tissue, gain):
    section = tissue("positive")
    assert scorer.scale(section * gain) == pytest.approx(gain * scorer.scale(section), rel=0.01)


@pytest.mark.parametrize("kind", ["positive", "tumour"])
def test_a_quarter_of_the_light_flags_the_same_share(scorer, tissue, kind):
    full, quarter = (scorer.map(tissue(kind, exposure_ms=ms)).positive(0.5) for ms in (20, 5))
    assert quarter.mean() == pytest.approx(full.mean(), rel=0.05)


@pytest.mark.parametrize("kind", ["muscle", "fat"])
@pytest.mark.parametrize("exposure_ms", [20, 1])
def test_normal_tissue_is_not_stretched_into_tumour(scorer, tissue, kind, exposure_ms):
    scores = scorer.map(tissue(kind, exposure_ms=exposure_ms))
    assert (scores.status == Status.ASSESSED).all()
    assert scores.positive(0.5).mean() < 0.04


@pytest.mark.parametrize("level", [0, 5, 500])
def test_noise_alone_gives_no_scale_and_is_unseen(scorer, level):
    noise = np.abs(np.random.default_rng(0).normal(level, 8, (1000, 1000))).astype(np.float32)
    assert scorer.scale(noise) is None
    assert (scorer.map(noise).status == Status.WEAK_STAIN).all()


def test_nuclei_lost_in_noise_are_unseen_rather_than_negative(scorer, tissue):
    assert scorer.scale(tissue("tumour", exposure_ms=0.1)) is None


def test_only_sound_tissue_is_evidence(scorer, tissue, model):
    section = tissue("muscle")
    expected = scorer.scale(section[:, :500])
    section[:, 500:] *= 8
    cells = scorer.cells(section)
    cells[:, 49:] = Status.SATURATED
    assert face_scale(scale_evidence(section, cells, 10, 1.5), model) == pytest.approx(
        expected, rel=0.02
    )


def test_evidence_adds_up_over_tiles(scorer, tissue, model):
    section = tissue("positive")
    parts = [section[:400], section[400:], section[:3, :3], np.zeros((200, 200), np.float32)]
    evidence = sum(scale_evidence(part, scorer.cells(part), 10, 1.5) for part in parts)
    assert face_scale(evidence, model) == pytest.approx(scorer.scale(section), rel=0.02)


def test_a_scale_holds_only_when_close():
    assert scale_holds(100, 110)
    assert not scale_holds(100, 130)
    assert not scale_holds(130, 100)
