import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.draw import ellipse
from skimage.measure import regionprops

from marginscope.scoring import regions


@given(st.integers(0, 1000), st.integers(1, 70), st.integers(1, 70))
def test_regions_agree_with_scikit_image_and_opencv(seed, height, width):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(height, width)), 1)
    labels, count = ndimage.label(field > 0.25, np.ones((3, 3)))
    table = regions.measure_regions(labels, 2.0)
    assert len(table) == count
    for row, region in zip(table, regionprops(labels), strict=True):
        assert row[:2] == pytest.approx(region.centroid, abs=1e-4)
        assert row[regions.AREA_UM2] == region.area * 4
        mask = np.pad(region.image, 1).astype(np.uint8)
        lines, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        length = sum(cv2.arcLength(line, closed=True) for line in lines)
        assert row[regions.PERIMETER_UM] == pytest.approx(2 * length, abs=1e-3)
    if count > 1:
        nearest = 2 * KDTree(table[:, :2]).query(table[:, :2], k=2)[0][:, 1]
        expected = np.minimum(nearest, regions.FARTHEST_UM)
        assert table[:, regions.SPACING_UM] == pytest.approx(expected, abs=1e-3)


def test_stretch_gives_an_ellipses_axes_and_angle():
    labels = np.zeros((80, 80), np.int32)
    labels[ellipse(40, 40, 10, 30, rotation=-np.radians(25))] = 1
    cos, sin = regions.measure_regions(labels, 1)[0, [regions.STRETCH_COS, regions.STRETCH_SIN]]
    assert np.hypot(cos, sin) == pytest.approx((30**2 - 10**2) / (30**2 + 10**2), abs=0.02)
    assert np.degrees(np.arctan2(sin, cos)) / 2 == pytest.approx(25, abs=1)


def test_touching_labels_and_unused_numbers():
    table = regions.measure_regions(np.array([[2, 2, 5, 5], [2, 2, 5, 5]]), 1)
    assert table[:, :4].tolist() == [[0.5, 0.5, 4, 4], [0.5, 2.5, 4, 4]]
