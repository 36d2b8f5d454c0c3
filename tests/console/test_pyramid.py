import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import points_in_poly

from marginscope.console.boxes import Box
from marginscope.console.face_view import Finding
from marginscope.console.overlay import Overlay
from marginscope.console.pictures import FacePicture, Mosaic
from marginscope.console.pyramid import Pyramid
from marginscope.console.tile_pixels import TilePixels
from marginscope.scoring.foci import Focus
from marginscope.scoring.model import load_model
from marginscope.scoring.probability import ProbabilityMap
from marginscope.status import Status

SHAPE = (208, 272)


@pytest.fixture
def pyramid():
    errors = []
    pyramid = Pyramid(errors.append)
    yield pyramid
    pyramid.close()
    assert not errors


def sharp_blocks(pyramid, view):
    pyramid.blocks(view, view.width / 1000)
    while not pyramid.sharp:
        time.sleep(0.002)
    return pyramid.blocks(view, view.width / 1000)


def tile(seed):
    return np.random.default_rng(seed).uniform(0, 100, SHAPE).astype(np.float32)


def grid(side, loaded):
    def load(file, _):
        loaded.append(file)
        return tile(int(file))

    pixels = TilePixels(load)
    pixels.files = {site: str(site) for site in range(side**2)}
    corners = {site: (site % side * 250.0, site // side * 190.0) for site in pixels.files}
    overview = np.full((side * 200 // 4, side * 260 // 4), 50, np.float32)
    return Mosaic(pixels, SHAPE, 1.0, corners, overviews={4: overview})


def test_the_work_for_a_view_does_not_grow_with_the_face(pyramid):
    reads = {}
    for side in (6, 60):
        mosaic = grid(side, loaded := [])
        pyramid.show(FacePicture(mosaic, "section", 100.0, load_model()))
        assert len(sharp_blocks(pyramid, Box(0, 0, 16_000, 12_000))) <= 16
        assert loaded == []
        sharp_blocks(pyramid, Box(0, 0, 700, 500))
        reads[side] = len(loaded)
    assert reads[6] == reads[60] > 0


@pytest.mark.parametrize("view_width", [1000, 8000])
def test_painting_tile_by_tile_gives_the_picture_of_the_whole(pyramid, view_width):
    view = Box(-300, -300, view_width, 0.75 * view_width)
    mosaic = Mosaic(TilePixels(lambda *_: None), SHAPE, 1.0, {})
    picture = FacePicture(mosaic, "section", 100.0, load_model())
    pyramid.show(picture)
    # The last one is a retake, which lands a little aside.
    steps = [(0, (-200.5, -90.0)), (1, (40.2, -88.0)), (2, (41.0, 100.7)), (1, (52.0, -70.0))]
    for take, (site, xy) in enumerate(steps):
        mosaic.pixels.put(site, str(take), tile(take), tile(take))
        pyramid.touch(mosaic.place(site, xy))
        grown = sharp_blocks(pyramid, view)
    pyramid.show(picture)
    whole = {block.box: block.pixels for block in sharp_blocks(pyramid, view)}
    assert whole.keys() == {block.box for block in grown}
    for block in grown:
        np.testing.assert_array_equal(block.pixels, whole[block.box])


@given(st.integers(1, 99), st.integers(0, 1000))
def test_only_flagged_bins_are_opaque_and_only_unseen_ones_hatched(percent, seed):
    random, threshold = np.random.default_rng(seed), percent / 100
    status = random.choice([Status.ASSESSED] * 9 + list(Status), (20, 30)).astype(np.uint8)
    near = (threshold + random.normal(0, 0.004, status.shape)).clip(0, 1)
    probability = np.where(status == Status.ASSESSED, near, np.nan).astype(np.float32)
    ones = np.ones(status.shape, np.float32)
    scores = ProbabilityMap(status, probability, {"area_fraction": ones}, 75.0, ones)
    overlay = Overlay.of(scores, (0, 0), threshold)
    np.testing.assert_array_equal(overlay.colours[..., 3] == 255, probability > threshold)
    np.testing.assert_array_equal(overlay.colours[..., 3] > 0, status == Status.ASSESSED)
    np.testing.assert_array_equal(overlay.unseen > 0, status > Status.GLASS)


@given(st.integers(0, 1000))
def test_a_focus_is_outlined_along_the_edges_of_its_bins(seed):
    flagged = np.random.default_rng(seed).random((12, 9)) < 0.6
    labels, _ = ndimage.label(flagged, np.ones((3, 3)))
    cluster = labels == np.bincount(labels[flagged]).argmax()
    focus = Focus(0, 0, 0, 0, 1, tuple(map(tuple, np.argwhere(cluster).tolist())))
    (ring,) = Finding(1, focus, True, (-40.0, 500.0), 75.0, "").rings
    rows, columns = np.indices(cluster.shape) + 0.5
    centres = np.column_stack([columns.ravel(), rows.ravel()]) * 75 + (-40, 500)
    inside = points_in_poly(centres, ring).reshape(cluster.shape)
    np.testing.assert_array_equal(inside, ndimage.binary_fill_holes(cluster))
