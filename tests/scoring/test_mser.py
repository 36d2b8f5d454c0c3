from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from benchmarks.nuclear_fields import degrade, read_dsb2018, read_tumour_tissue, scatter, to_grey
from benchmarks.vlfeat import library, vlfeat_mask
from marginscope.errors import InputError
from marginscope.scoring.mser import mser

needs_vlfeat = pytest.mark.skipif(library() is None, reason="VLFeat is not installed")

SETTINGS = {
    "paper": {},
    "fine": {"delta": 1, "min_area_px": 1, "max_area_px": 30, "max_variation": 0.5},
    "strict": {"delta": 5, "max_area_px": 100, "max_variation": 0.4, "min_diversity": 0.2},
    "loose": {"delta": 30, "max_variation": 10},
    "unlimited": {"delta": 3, "max_area_px": 10**6, "max_variation": 1e9, "min_diversity": 1},
    "no delta": {"delta": 0, "min_area_px": 2},
}
any_settings = pytest.mark.parametrize("options", SETTINGS.values(), ids=SETTINGS)


def assert_as_vlfeat(image, **options):
    """The mask is VLFeat's, and its labels number its connected parts from 1."""
    labels, expected = mser(image, **options), vlfeat_mask(image, **options)
    np.testing.assert_array_equal(labels > 0, expected)
    count, parts = cv2.connectedComponents(expected.astype(np.uint8), connectivity=8)
    pairs = np.unique(labels[expected].astype(np.int64) * count + parts[expected])
    assert list(pairs // count) == list(range(1, count))
    return count - 1


def smooth_noise(random, shape, sigma_px, levels):
    image = cv2.GaussianBlur(random.random(shape), (0, 0), sigma_px)
    image = cv2.normalize(image, None, 0, levels, cv2.NORM_MINMAX)
    return np.clip(image, 0, 255).astype(np.uint8)


@needs_vlfeat
@any_settings
def test_matches_vlfeat_on_fields_large_enough_to_be_pruned(options):
    random = np.random.default_rng(0)
    images = [
        to_grey(scatter(60, (301, 258), photons=100).image),
        to_grey(scatter(900, (258, 301), photons=2000).image),
        random.integers(0, 256, (255, 255), np.uint8),
        smooth_noise(random, (256, 256), 0.7, 60) + 100,
        smooth_noise(random, (256, 256), 2, 400),
    ]
    assert sum(assert_as_vlfeat(image, **options) for image in images) > 0


@needs_vlfeat
@any_settings
def test_matches_vlfeat_on_real_images(data, options):
    pairs = [read_tumour_tissue(data), *read_dsb2018(data)[:19:6]]
    images = [image for image, _ in pairs] + [to_grey(degrade(*p, seed=0).image) for p in pairs]
    assert sum(assert_as_vlfeat(image, **options) for image in images) > 0


@needs_vlfeat
def test_matches_vlfeat_on_plateaus_at_random_settings():
    random, regions = np.random.default_rng(1), 0
    for _ in range(600):
        shape, sigma_px = random.integers(1, 70, 2), random.choice([0.1, 0.7, 2])
        steps = smooth_noise(random, shape, sigma_px, random.choice([3, 8, 25]))
        image = (steps * random.choice([1, 2, 9]) + random.choice([0, 30])).astype(np.uint8)
        least = int(random.choice([0, 1, 3, 7, 20]))
        regions += assert_as_vlfeat(
            image,
            delta=int(random.choice([1, 2, 5, 10, 255])),
            min_area_px=least,
            max_area_px=least + int(random.choice([0, 5, 50, 5000])),
            max_variation=random.choice([0.25, 1, 2.5, 100]),
            min_diversity=random.choice([0, 0.5, 0.9, 1]),
        )
    assert regions > 1000


@needs_vlfeat
@settings(max_examples=200)
@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.integers(0, 5)),
    st.integers(0, 4),
    st.sampled_from([0, 0.25, 0.5, 1]),
)
def test_matches_vlfeat_on_tiny_images(image, delta, min_diversity):
    assert_as_vlfeat(image, delta=delta, min_area_px=1, min_diversity=min_diversity)


def test_area_limits_are_inclusive():
    image = np.zeros((20, 200), np.uint8)
    for row, area in enumerate((6, 7, 176, 177)):
        image[3 * row, :area] = 100
    assert sorted(np.bincount(mser(image).ravel())[1:]) == [7, 176]


def test_a_region_must_be_bright_and_stand_delta_clear():
    image = np.full((40, 40), 100, np.uint8)
    image[2:6, 2:6], image[12:16, 2:6], image[22:26, 2:6] = 111, 110, 0
    np.testing.assert_array_equal(mser(image), image == 111)


def test_diagonal_neighbours_and_nested_regions_are_one():
    image = np.zeros((40, 40), np.uint8)
    image[5:12, 5:12] = image[12:19, 12:19] = 80
    image[7:10, 7:10] = 200
    np.testing.assert_array_equal(mser(image), image > 0)


@pytest.mark.parametrize("shape", [(0, 0), (0, 5), (1, 1), (30, 31)])
@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_image_has_no_region(shape, level):
    labels = mser(np.full(shape, level, np.uint8))
    assert (labels.shape, labels.dtype, labels.any()) == (shape, np.int32, False)


def test_views_and_read_only_arrays_give_the_same_and_stay_unchanged():
    image = to_grey(scatter(100).image)
    frozen = np.frombuffer(image.tobytes(), np.uint8).reshape(image.shape)
    for view in (image.T, image[::-1, ::2], frozen):
        np.testing.assert_array_equal(mser(view), mser(view.copy()))
    np.testing.assert_array_equal(image, frozen)
    assert image.flags.writeable


def test_threads_and_earlier_calls_do_not_disturb_a_result():
    images = [to_grey(scatter(100, (150 + 37 * i, 300 - 21 * i), seed=i).image) for i in range(6)]
    alone = [mser(image) for image in images]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(mser, images[::-1] * 10))
    for expected, labels in zip(alone[::-1] * 10, together, strict=True):
        np.testing.assert_array_equal(labels, expected)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((8, 8), np.uint16), "not uint16"),
        (np.zeros((8, 8)), "not float64"),
        (np.zeros((8, 8, 3), np.uint8), r"shape \(8, 8, 3\)"),
        (np.broadcast_to(np.uint8(0), (40_000, 40_000)), "tiles"),
    ],
)
def test_an_unusable_image_is_refused(image, cause):
    with pytest.raises(InputError, match=cause):
        mser(image)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("delta", -1),
        ("delta", 256),
        ("delta", 2.5),
        ("delta", "10"),
        ("min_area_px", -1),
        ("max_area_px", 6),
        ("max_variation", np.nan),
        ("min_diversity", 1.5),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(InputError, match=name):
        mser(np.zeros((8, 8), np.uint8), **{name: value})
