import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from marginscope.errors import InputError
from marginscope.scoring.model import FocusRule
from marginscope.scoring.outlines import focus_geometry, focus_rings
from marginscope.scoring.probability import ProbabilityMap
from marginscope.scoring.verdict import judge_face
from marginscope.status import Status

SYMBOLS = {
    ".": Status.ASSESSED,
    "T": Status.ASSESSED,
    "g": Status.GLASS,
    "o": Status.OUTSIDE,
    "?": Status.UNPATTERNED,
}


@pytest.fixture(scope="module")
def judge(model):
    """Judge a face drawn in text, under a rule that needs four bins."""
    four_bins = model.model_copy(update={"focus_rule": FocusRule(least_diameter_um=160)})

    def run(picture, edge_is_meant=True, **options):
        letters = np.array([list(line) for line in picture.split()])
        status = np.vectorize(SYMBOLS.get)(letters).astype(np.uint8)
        probability = np.select([letters == "T", letters == "."], [0.9, 0.2], np.nan)
        share = np.isin(letters, list(".T?")).astype(np.float32)
        scores = ProbabilityMap(status, probability, {"area_fraction": share}, 75.0, share)
        return judge_face(scores, four_bins, edge_is_meant=edge_is_meant, **options)

    return run


@pytest.mark.parametrize(
    ("picture", "verdict"),
    [
        ("..... ..... .....", "no-focus-found"),
        ("TT..T T...T .....", "no-focus-found"),
        ("T.... .T.T. ..T..", "suspicious"),
        ("TT??? TT??? ?????", "suspicious"),
        ("??..? ?...? .....", "no-focus-found"),
        ("??... ??... .....", "incomplete"),
        ("T?... TT... .....", "incomplete"),
        ("ggggg ggggg", "incomplete"),
        ("ooooo ooooo", "incomplete"),
        ("gg.gg ggggg", "incomplete"),
        ("...... ..oo.. ..oo.. ......", "incomplete"),
        ("gggggg.. ggoogg.. ggoogg.. gggggg..", "no-focus-found"),
        ("..oo.. ..oo.. ..oo..", "no-focus-found"),
    ],
)
def test_the_rule(judge, picture, verdict):
    assert judge(picture).verdict == verdict


@pytest.mark.parametrize(
    ("picture", "verdict"),
    [
        ("ggggg g...g g...g ggggg", "no-focus-found"),
        ("ggggg g.... g...g ggggg", "incomplete"),
        ("gggggo g...oo g...go gggggo", "incomplete"),
        ("gggggg. g...ggg g...ggg ggggggg", "no-focus-found"),
        ("TT... TT...", "suspicious"),
    ],
)
def test_tissue_past_the_scanned_area(judge, picture, verdict):
    assert judge(picture, edge_is_meant=False).verdict == verdict


def test_reasons_name_the_cause(judge):
    assert "no pattern was seen" in " ".join(judge("??g").reasons)
    assert "runs past" in " ".join(judge("... ...", edge_is_meant=False).reasons)
    doubted = judge("... ...", doubts=["The scan was stopped."])
    assert (doubted.verdict, doubted.reasons) == ("incomplete", ("The scan was stopped.",))
    assert judge("TT TT", doubts=["The scan was stopped."]).verdict == "suspicious"


def test_figures_and_ranking(judge):
    result = judge("TT..TTT.gg TT..TTT.gg ........?? T.TT......")
    assert [len(focus.bins_rc) for focus in result.foci] == [6, 4]
    assert [len(focus.bins_rc) for focus in result.smaller_clusters] == [2, 1]
    first = result.foci[0]
    assert (first.x_um, first.y_um, first.score) == pytest.approx((412.5, 75, 0.9))
    assert first.area_mm2 == pytest.approx(6 * 0.075**2)
    assert result.positive_fraction == pytest.approx(13 / 34)
    assert result.assessed_fraction == pytest.approx(34 / 36)
    assert result.unseen_mm2 == pytest.approx({"unpatterned": 2 * 0.075**2})


def test_another_threshold(judge):
    assert judge("TT TT", threshold=0.95).verdict == "no-focus-found"
    assert judge(".. ..", threshold=0.1).verdict == "suspicious"
    with pytest.raises(InputError, match="threshold"):
        judge("TT TT", threshold=50)


@given(st.integers(0, 10_000))
def test_losing_sight_of_bins_never_clears_a_suspicious_face(judge, seed):
    rng = np.random.default_rng(seed)
    letters = rng.choice(list(".T"), (6, 6), p=(0.7, 0.3))
    letters[2:4, 2:4] = "T"
    letters[rng.random((6, 6)) < rng.random()] = "?"
    assert judge(" ".join(map("".join, letters))).verdict != "no-focus-found"


def test_an_outline_covers_exactly_the_focus(judge):
    (focus,) = judge("TTT. T.T. TTT. ...T").foci
    shape = focus_geometry(focus, 75)
    assert shape.is_valid
    assert shape.area == 9 * 75**2
    centres = (np.array(focus.bins_rc)[:, ::-1] + 0.5) * 75
    assert shapely.contains_xy(shape, *centres.T).all()
    assert [len(ring) for ring in focus_rings(focus, 75)] == [5, 5, 5]
