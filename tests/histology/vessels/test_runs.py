import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from marginscope.histology.vessels import outlines as tracing
from marginscope.histology.vessels import runs
from marginscope.images.slides import Window


@st.composite
def masks(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    mask = rng.random(rng.integers(1, 45, 2)) < draw(st.sampled_from([0, 0.1, 0.4, 0.6, 0.8, 1]))
    mask[rng.integers(len(mask)) :][: draw(st.integers(0, 4))] = False
    return mask


def find(mask, window_px=64, least_px=0, shapes=True):
    pieces = [
        runs.objects_in(
            mask[w.slices()].astype(np.uint8), 1, w, mask.shape[1] + 1, least_px, shapes=shapes
        )
        for w in Window(0, 0, *mask.shape).split(window_px)
    ]
    found = runs.joined(pieces)
    return found.only(found.areas_px >= least_px)


def painted(objects, shape):
    labels = np.zeros(shape[0] * objects.stride, int)
    for start, length, owner in zip(objects.starts, objects.lengths, objects.owners, strict=True):
        labels[start : start + length] = owner + 1
    return labels.reshape(shape[0], -1)[:, :-1]


def labelled(mask):
    return ndimage.label(mask, np.ones((3, 3)))[0]


@given(masks(), st.integers(1, 50), st.integers(0, 6))
def test_objects_are_scipys_whatever_the_windows(mask, window_px, least_px):
    labels = labelled(mask)
    labels = labelled(mask & (np.bincount(labels.ravel()) >= least_px)[labels])
    areas = np.bincount(labels.ravel())[1:]
    found = find(mask, window_px, least_px)
    np.testing.assert_array_equal(painted(found, mask.shape), labels)
    np.testing.assert_array_equal(found.areas_px, areas)
    centres = ndimage.center_of_mass(mask, labels, np.arange(len(areas)) + 1)
    np.testing.assert_allclose(found.centres_xy_px()[:, ::-1] - 0.5, np.reshape(centres, (-1, 2)))
    assert sorted(find(mask, window_px, least_px, shapes=False).areas_px) == sorted(areas)


@given(masks())
def test_filling_is_scipys(mask):
    found = runs.filled(find(mask, 7))
    expected = labelled(ndimage.binary_fill_holes(mask))
    np.testing.assert_array_equal(painted(found, mask.shape), expected)


@given(masks(), st.sampled_from([5, 1000]))
def test_outlines_are_valid_and_hold_exactly_their_pixels(monkeypatch, mask, at_once):
    monkeypatch.setattr(tracing, "_RUNS_AT_ONCE", at_once)
    labels, outlines = labelled(mask), list(tracing.outlines(find(mask, 9)))
    assert len(outlines) == labels.max()
    rows, columns = np.indices(mask.shape) + 0.5
    for number, outline in enumerate(outlines, 1):
        assert outline.is_valid
        inside = shapely.contains_xy(outline, columns, rows)
        np.testing.assert_array_equal(inside, labels == number)


@given(masks())
def test_a_crowded_slide_gets_one_rough_polygon_an_object(monkeypatch, mask):
    monkeypatch.setattr(tracing, "MOST_EXACT_RUNS", 0)
    outlines = list(tracing.outlines(find(mask)))
    assert len(outlines) == labelled(mask).max()
    assert all(one.is_valid and one.geom_type == "Polygon" and one.area for one in outlines)


def test_coverage_is_the_share_of_each_coarse_pixel():
    mask = np.random.default_rng(0).random((30, 42)) < 0.4
    expected = mask.reshape(10, 3, 14, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(find(mask).coverage((10, 14), 3), expected, atol=1e-6)
