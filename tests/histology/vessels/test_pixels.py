import numpy as np
import pytest
from skimage.color import rgb2lab

from marginscope.histology.vessels.examples import Example, boundaries
from marginscope.histology.vessels.pixels import DARK, VESSEL, Classifier, appearances

COLOURS = np.random.default_rng(0).integers(0, 256, (20_000, 3), np.uint8)


def example(rgb, sd=2.0):
    return Example(label="", mean=appearances(np.array(rgb))[0].tolist(), sd=(sd,) * 4)


def is_vessel(rgb, vessels, others, route, sds=0.0):
    limits = boundaries(tuple(map(example, vessels)), tuple(map(example, others)), route, sds)
    return Classifier(limits).flags(rgb) & VESSEL > 0


def test_lab_is_scikit_images():
    np.testing.assert_allclose(appearances(COLOURS)[:, :3], rgb2lab(COLOURS), atol=0.01)


def test_the_colour_route_is_nearest_in_l_and_then_in_a_and_b():
    colours = np.array([(40, 35, 35), (50, 30, 110), (235, 225, 235)], np.uint8)
    (vessel, nucleus, background), lab = rgb2lab(colours), rgb2lab(COLOURS)
    dark = abs(lab[:, 0] - vessel[0]) < abs(lab[:, 0] - background[0])
    own, other = (np.linalg.norm(lab[:, 1:] - mean[1:], axis=1) for mean in (vessel, nucleus))
    found = is_vessel(COLOURS, colours[:1], colours[1:], "colour")
    assert np.count_nonzero(found != (dark & (own < other))) <= 3


@pytest.mark.parametrize(("sds", "last"), [(0, 120), (2, 125), (-2, 115)])
def test_the_grey_route_is_nearest_mean_and_an_sd_moves_it_halfway(sds, last):
    ramp = np.arange(256, dtype=np.uint8)[:, None].repeat(3, axis=1)
    found = is_vessel(ramp, [[40] * 3], [[201] * 3, [250] * 3], "grey", sds)
    assert np.flatnonzero(found).tolist() == list(range(last + 1))


def test_vessels_may_have_two_colours():
    vessels, others = [(30, 30, 30), (130, 70, 30)], [(60, 50, 140), (220, 215, 230)]
    found = is_vessel(np.array(vessels + others), vessels, others, "colour")
    assert found.tolist() == [True, True, False, False]


def test_plain_thresholding_reads_the_chosen_channel_every_time():
    classifier = Classifier(
        boundaries((example([0] * 3),), (example([99] * 3),), "grey"), 90, "blue"
    )
    for _ in range(2):
        np.testing.assert_array_equal(classifier.flags(COLOURS) & DARK > 0, COLOURS[:, 2] < 90)
