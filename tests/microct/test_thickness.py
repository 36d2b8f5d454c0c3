import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from marginscope.errors import InputError
from marginscope.microct.distance import distance_to
from marginscope.microct.thickness import WALL_GAP_PX2, local_thickness
from tests.microct.shapes import AXES, about, brute_thickness, coordinates, radius

VOXELS = st.sampled_from([(1, 1, 1), (3.5, 3.5, 3.5), (2, 1, 1), (1, 1.5, 1.25), (2, 2, 7)])


def blobs(seed, shape, sigma, share):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
    return field > np.quantile(field, 1 - share)


@given(
    st.integers(0, 999),
    st.permutations([2, 7, 19]) | st.just([6, 7, 9]),
    st.floats(0, 3),
    st.floats(0.05, 0.97),
    VOXELS,
)
def test_thickness_equals_brute_force(seed, shape, sigma, share, voxel):
    mask = blobs(seed, shape, sigma, share)
    np.testing.assert_allclose(
        local_thickness(mask, voxel), brute_thickness(mask, voxel), rtol=1e-6
    )


def test_thickness_equals_brute_force_across_blocks():
    mask = blobs(1, (18, 18, 20), 4, 0.8)
    np.testing.assert_allclose(local_thickness(mask), brute_thickness(mask), rtol=1e-6)


@given(st.integers(0, 999), st.permutations([3, 12, 20]), st.floats(0.002, 0.9), VOXELS)
def test_distance_equals_scipy(seed, shape, share, voxel):
    mask = blobs(seed, shape, 1, share)
    expected = ndimage.distance_transform_edt(~mask, voxel)
    np.testing.assert_allclose(distance_to(mask, voxel), expected, atol=1e-4)


@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize("shift", [(0, 0, 0), (0.5, 0.5, 0.5), (0.2, 0.3, 0.1)])
@pytest.mark.parametrize("voxel", [(1, 1, 1), (1.5, 1, 1)])
def test_cylinders_within_three_percent(axis, shift, voxel):
    mask = about(axis, coordinates((48, 64, 64), voxel, shift))[1] <= 10
    assert local_thickness(mask, voxel)[mask].mean() == pytest.approx(20, rel=0.03)


@pytest.mark.parametrize("shift", [(0, 0, 0), (0.2, 0.3, 0.1)])
def test_spheres_and_shells_within_three_percent(shift):
    out = radius(coordinates((100,) * 3, shift=shift))
    for mask, truth in (out <= 12, 24), ((out <= 48) & (out > 12), 36):
        assert local_thickness(mask)[mask].mean() == pytest.approx(truth, rel=0.03)


def test_extremes():
    nothing = np.zeros((3, 4, 5), bool)
    assert not local_thickness(nothing).any()
    assert np.isinf(distance_to(nothing, (1, 1, 1))).all()
    with pytest.raises(InputError, match="fills the whole"):
        local_thickness(~nothing)


def levelwise_thickness(mask, voxel):
    """The definition again, by one of SciPy's transforms for each radius: for larger volumes."""
    grid, half = np.ones([2 * n - 1 for n in mask.shape], bool), np.divide(voxel, 2)
    grid[::2, ::2, ::2] = mask
    radii, best = ndimage.distance_transform_edt(grid, half).round(9), np.zeros(mask.shape)
    for r in np.unique(radii):
        best[ndimage.distance_transform_edt(radii != r, half)[::2, ::2, ::2] < r - 1e-8] = r
    return 2 * np.sqrt(np.maximum(best**2 - WALL_GAP_PX2 * min(voxel) ** 2, 0))


@pytest.mark.parametrize("shape", [(5, 6, 64), (7, 4, 71), (1, 9, 33), (33, 5, 1)])
@pytest.mark.parametrize("voxel", [(1, 1, 1), (1, 1, 2), (1.5, 1, 1.25)])
def test_thickness_across_vectors(shape, voxel):
    mask = blobs(2, shape, 2, 0.7)
    np.testing.assert_allclose(
        local_thickness(mask, voxel), levelwise_thickness(mask, voxel), rtol=1e-6
    )


@pytest.mark.parametrize("length", [45, 46, 47, 130])
@pytest.mark.parametrize("axis", range(3))
def test_spheres_too_large_for_sixteen_bits(length, axis):
    mask = np.ones((3, 2, length), bool)
    mask[1, 0, 0] = False
    mask = np.moveaxis(mask, 2, axis)
    np.testing.assert_allclose(local_thickness(mask), brute_thickness(mask), rtol=1e-6)
