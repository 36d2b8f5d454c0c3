import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginscope.mosaic.placement import place_tiles
from marginscope.mosaic.refinement import Shift


def grid_of_links(side, noise_px, seed):
    rng = np.random.default_rng(seed)
    nominal = 900.0 * np.indices((side, side)).reshape(2, -1).T
    errors = rng.uniform(-10, 10, nominal.shape)
    truth = nominal + errors - errors.mean(axis=0)
    pairs = [(i, i + 1) for i in range(side**2) if (i + 1) % side]
    pairs += [(i, i + side) for i in range(side**2 - side)]
    shifts = {
        (i, j): Shift(tuple(truth[j] - truth[i] + rng.normal(0, noise_px, 2)), 0.05)
        for i, j in pairs
    }
    return dict(enumerate(map(tuple, nominal))), shifts, truth


@pytest.mark.parametrize("noise_px", [0.03, 1.0])
def test_matches_dense_least_squares_even_when_every_loop_is_open(noise_px):
    nominal, shifts, _ = grid_of_links(7, noise_px, 0)
    placement = place_tiles(nominal, shifts)
    assert len(placement.links) >= 0.95 * len(shifts)
    design = np.array([np.eye(49)[j] - np.eye(49)[i] for i, j in placement.links])
    expected = np.linalg.lstsq(design, [shifts[pair].rc_px for pair in placement.links])[0] + 2700
    np.testing.assert_allclose(list(placement.origins_rc_px.values()), expected, atol=1e-3)


@given(st.integers(0, 999), st.floats(3, 300))
def test_a_wrong_link_is_dropped(seed, error_px):
    nominal, shifts, truth = grid_of_links(5, 0.03, seed)
    # A corner tile has two links, and nothing can say which of them is wrong.
    pairs = [pair for pair in shifts if not {0, 4, 20, 24} & set(pair)]
    wrong = pairs[seed % len(pairs)]
    shifts[wrong] = Shift((shifts[wrong].rc_px[0], shifts[wrong].rc_px[1] + error_px), 0.05)
    placement = place_tiles(nominal, shifts)
    assert set(shifts) - set(placement.links) == {wrong}
    np.testing.assert_allclose(list(placement.origins_rc_px.values()), truth, atol=0.15)


def test_each_island_is_anchored_by_itself():
    nominal = {3: (0, 0), 10: (0, 90), 11: (0, 500), 12: (90, 500), 40: (7, 900)}
    placement = place_tiles(nominal, {(3, 10): Shift((2, 94), 0), (11, 12): Shift((80, 0), 0.1)})
    expected = [(-1, -2), (1, 92), (5, 500), (85, 500), (7, 900)]
    np.testing.assert_allclose(list(placement.origins_rc_px.values()), expected, atol=1e-6)
    assert list(placement.registered.values()) == [True, True, True, True, False]
