import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.feature import local_binary_pattern

import marginscope
from marginscope.errors import InputError
from marginscope.histology.viability.texture import CIRCLES, VAR_EDGES, codes_and_variances


def reference(grey, method):
    return np.nan_to_num([local_binary_pattern(grey, *circle, method) for circle in CIRCLES])


@given(st.integers(1, 30), st.integers(1, 300), st.sampled_from([1, 2, 4, 200]))
def test_codes_are_scikit_images_even_where_neighbours_tie(height, width, levels):
    grey = np.random.default_rng(width).integers(55, 55 + levels, (height, width), np.uint8)
    codes, variances = codes_and_variances(np.pad(grey, 4))
    assert np.array_equal(codes, reference(grey, "uniform"))
    assert np.allclose(variances, reference(grey, "var"), atol=1e-8)


def test_a_piece_has_the_codes_of_the_whole():
    grey = np.random.default_rng(0).integers(200, 202, (300, 600), np.uint8)
    codes, _ = codes_and_variances(grey[246:294, 496:554], (250, 500))
    assert np.array_equal(codes, reference(grey, "uniform")[:, 250:290, 500:550])


def test_rows_are_joint_histograms_of_overlapping_windows(draw):
    grey = draw("viable", (200, 450), 0)[..., 1]
    grey.flags.writeable = False
    codes, levels = reference(grey, "uniform"), np.digitize(reference(grey, "var"), VAR_EDGES)
    joint = (codes.astype(int) + np.array([0, 10])[:, None, None]) * 8 + levels
    expected = [
        np.bincount(joint[:, row : row + 128, column : column + 128].ravel(), minlength=224)
        / 128**2
        for row in range(0, 200 - 127, 64)
        for column in range(0, 450 - 127, 64)
    ]
    assert np.array_equal(marginscope.histology.texture_features(grey), expected)


@pytest.mark.parametrize(
    "image",
    [np.zeros((200, 200)), np.zeros((200, 200, 3), np.uint8), np.zeros((99, 200), np.uint8)],
)
def test_other_arrays_are_refused(image):
    with pytest.raises(InputError, match="2-D uint8"):
        marginscope.histology.texture_features(image)
