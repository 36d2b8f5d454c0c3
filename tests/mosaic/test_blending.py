from concurrent.futures import ThreadPoolExecutor

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from marginscope.mosaic.blending import blend
from marginscope.mosaic.rendering import MosaicRenderer, reduce_tile

ORIGINS = {0: (0, 0), 1: (1.3, 50.5), 2: (38.75, 0.2), 3: (41.5, 47.9)}
SHAPE = (50, 63)


def waves(origin, shape):
    r, c = np.indices(shape) + np.reshape(origin, (2, 1, 1))
    return (3 + np.sin(r / 4) + np.cos(c / 5 + r / 9)).astype(np.float32)


def tiles():
    return [(origin, waves(origin, SHAPE)) for origin in ORIGINS.values()]


@given(st.integers(1, 30), st.integers(1, 30), st.integers(-9, 9))
def test_a_lone_tile_is_unchanged(height, width, at):
    tile = np.random.default_rng(0).normal(0, 1e4, (height, width)).astype(np.float32)
    tile[0, 0] = np.nan
    mosaic = blend((at - 1, -at - 1, height + 2, width + 2), [((at, -at), tile)], fill=-1)
    np.testing.assert_array_equal(mosaic, np.pad(tile, 1, constant_values=-1))


@given(st.integers(1, 4), st.integers(1, 4), st.floats(-0.49, 0.5), st.floats(-0.49, 0.5))
def test_a_tiny_tile_keeps_its_level_at_any_fraction(height, width, row, column):
    mosaic = blend((0, 0, height, width), [((-row, -column), np.full((height, width), 7))])
    np.testing.assert_allclose(mosaic, 7, rtol=1e-6)


def test_fractional_origins_rebuild_the_scene():
    np.testing.assert_allclose(blend((4, 3, 82, 105), tiles()), waves((4, 3), (82, 105)), atol=0.02)


def test_a_step_in_brightness_is_spread_over_the_overlap():
    pair = [((0, 0), np.zeros((9, 60))), ((0, 41), np.ones((9, 60)))]
    np.testing.assert_allclose(blend((4, 40, 1, 21), pair)[0], np.linspace(0, 1, 21), atol=1e-6)


def test_a_bright_spot_casts_no_negative_ring():
    assert blend((0, 0, 9, 9), [((0.4, 0.3), np.pad([[1000.0]], 4))]).min() == 0


@given(st.integers(-5, 90), st.integers(-5, 110), st.integers(1, 60), st.integers(1, 60))
def test_a_pixel_does_not_depend_on_the_window(row, column, height, width):
    whole = blend((-5, -5, 160, 180), tiles())[row + 5 :, column + 5 :][:height, :width]
    renderer = MosaicRenderer(ORIGINS, SHAPE, lambda key: waves(ORIGINS[key], SHAPE), cache_bytes=1)
    np.testing.assert_array_equal(renderer.read_window(row, column, height, width), whole)


def test_threads_load_each_tile_once_and_an_unreadable_one_is_left_out():
    loads = []

    def load(key):
        loads.append(key)
        return None if key == 3 else waves(ORIGINS[key], SHAPE)

    renderer = MosaicRenderer(ORIGINS, SHAPE, load)
    assert renderer.shape == (92, 114)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda row: renderer.read_window(row, 0, 1, 114), range(92)))
    np.testing.assert_array_equal(np.vstack(rows), blend((0, 0, 92, 114), tiles()[:3]))
    assert sorted(key for key in loads if key != 3) == [0, 1, 2]


def test_an_overview_shows_block_means_whoever_reduces_the_tiles():
    def load(key):
        return waves(ORIGINS[key], SHAPE)

    overview = MosaicRenderer(ORIGINS, SHAPE, load, reduction=2).read_window(2, 2, 40, 50)
    kept = MosaicRenderer(ORIGINS, SHAPE, lambda key: reduce_tile(load(key), 2), reduction=2)
    np.testing.assert_array_equal(kept.read_window(2, 2, 40, 50), overview)
    expected = waves((4, 4), (80, 100)).reshape(40, 2, 50, 2).mean(axis=(1, 3))
    np.testing.assert_allclose(overview, expected, atol=0.06)
