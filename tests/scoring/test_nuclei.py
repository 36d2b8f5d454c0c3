from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.measure import label

from benchmarks.nuclear_fields import (
    Field,
    degrade,
    match,
    measure,
    read_dsb2018,
    read_tumour_tissue,
    scatter,
    score,
    to_grey,
)
from marginscope.errors import InputError
from marginscope.scoring.mser import basins, flooding, mser, stability
from marginscope.scoring.nuclei import cores, find_nuclei, warm_up

ROWS, COLUMNS = np.mgrid[:400, :400]


def f1(fields, pixel_size_um=1.5, **options):
    centres = [measure(find_nuclei(f.image, pixel_size_um, **options))[0] for f in fields]
    return score(centres, fields, 4.5 / pixel_size_um)[0]


def assert_numbered_and_connected(labels):
    assert labels.dtype == np.int32
    assert label(labels, connectivity=2).max() == len(measure(labels)[1]) == labels.max()


@pytest.mark.parametrize("diameter_px", [5, 6, 10, 14])
def test_touching_nuclei_are_separated(diameter_px):
    rows, columns = ROWS[:60, :60] - 30, COLUMNS[:60, :60] - 20
    discs = np.minimum(np.hypot(rows, columns), np.hypot(rows, columns - diameter_px))
    image = cv2.GaussianBlur((discs <= diameter_px / 2) * 200.0, (0, 0), 1)
    centres = measure(find_nuclei(image))[0]
    np.testing.assert_allclose(np.sort(centres, 0), [(30, 20), (30, 20 + diameter_px)], atol=0.6)


@pytest.mark.parametrize(
    "conditions",
    [
        {"count": 5, "shape": (600, 600)},
        {"count": 550},
        {"count": 150, "diameters_px": (3.4, 13.4)},
        {"count": 150, "faintest": 1 / 6},
        {"count": 150, "photons": 40},
    ],
    ids=["sparse", "crowded", "mixed sizes", "mixed brightness", "noisy"],
)
def test_planted_nuclei_are_found(conditions):
    field = scatter(**conditions, seed=7)
    assert f1([field]) > 0.97
    assert_numbered_and_connected(find_nuclei(field.image))


def test_areas_follow_the_true_ones():
    field = scatter(120, diameters_px=(5, 13))
    centres, areas = measure(find_nuclei(field.image))
    found, true = match(centres, field.centres_rc_px)
    low, high = np.percentile(areas[found] / field.areas_px[true], [10, 90])
    assert 0.85 < low < high < 1.2


@pytest.mark.parametrize("pixel_size_um", [0.35, 0.75, 1.0, 2.0])
def test_other_pixel_sizes_give_the_same_nuclei(pixel_size_um):
    zoom = 1.5 / pixel_size_um
    field = scatter(40, (round(101 * zoom),) * 2, (6 * zoom, 8 * zoom), photons=200 / zoom**2)
    labels = find_nuclei(field.image, pixel_size_um)
    assert labels.shape == field.image.shape
    assert f1([field], pixel_size_um) > 0.97
    assert np.count_nonzero(labels) == pytest.approx(field.areas_px.sum(), rel=0.15)


def test_nuclei_on_bright_fibres_are_found_and_the_fibres_are_not():
    field = scatter(80, (400, 400))
    across = (0.8 * COLUMNS + 0.6 * ROWS) / 35
    fibres = cv2.GaussianBlur(150.0 * (across % 1 > 0.1), (0, 0), 1)
    image = field.image + np.random.default_rng(0).poisson(fibres)
    assert f1([Field(image, field.centres_rc_px, field.areas_px)]) > 0.93


def test_the_corners_of_cut_fibres_are_seldom_taken_for_nuclei():
    along, across = (0.8 * COLUMNS + 0.6 * ROWS) / 45, (0.8 * ROWS - 0.6 * COLUMNS) / 45
    fibres = cv2.GaussianBlur(300.0 * ((along % 1 > 0.1) & (across % 1 > 0.1)), (0, 0), 1.2)
    image = np.random.default_rng(0).poisson(fibres + 50)
    corners = 4 * (340 / 45) ** 2
    assert len(measure(find_nuclei(image, scale=1000)[30:-30, 30:-30])[1]) < 0.2 * corners


def test_a_thin_membrane_is_no_row_of_nuclei():
    distance = 0.8 * COLUMNS - 0.6 * ROWS - 30
    image = np.random.default_rng(0).poisson(10 + 150 * np.exp(-(distance**2) / 6))
    # Where it leaves the image, nothing shows that it goes on.
    assert not find_nuclei(image)[15:-15, 15:-15].any()


@pytest.mark.parametrize(
    "draw",
    [
        lambda random: np.zeros((50, 50)),
        lambda random: np.full((50, 50), 123.4),
        lambda random: COLUMNS + 0.3 * ROWS,
        lambda random: random.normal(0, 1, (1040, 1376)),
        lambda random: random.rayleigh(5, (600, 600)),
        lambda random: random.poisson(np.where(ROWS + COLUMNS > 400, 500, 3)),
        lambda random: random.poisson(100, (400, 400)) + 4000 * ((ROWS % 50 + COLUMNS % 50) == 98),
    ],
    ids=["black", "grey", "ramp", "read noise", "noise floor", "edge of tissue", "hot pixels"],
)
def test_nothing_is_found_without_nuclei(draw):
    assert not find_nuclei(draw(np.random.default_rng(0))).any()


def test_brightness_and_type_do_not_matter():
    counts = np.minimum(scatter(150).image, 255)
    expected = find_nuclei(counts)
    frozen = np.frombuffer(counts.tobytes(), np.float32).reshape(counts.shape)
    types = [counts.astype(dtype) for dtype in ("u1", ">u2", "i4", "f2", "f8")]
    for image in (*types, frozen, np.asfortranarray(counts), counts / 2**20, counts * 2**20):
        np.testing.assert_array_equal(find_nuclei(image), expected)
    assert find_nuclei(counts - 100).max() == expected.max() == 150


def test_with_a_scale_labels_do_not_depend_on_the_tiling():
    image = scatter(900, (300, 300), faintest=0.1).image
    image[:100] *= 20
    whole = find_nuclei(image, scale=200)[160:-30, 60:-30]
    part = find_nuclei(image[131:, 33:], scale=200)[29:-30, 27:-30]
    assert len(measure(whole)[1]) > 100
    np.testing.assert_array_equal(label(part), label(whole))


def test_a_faint_tile_is_not_stretched_to_the_scale():
    image = scatter(50).image
    assert find_nuclei(image, scale=200).max() == 50
    assert not find_nuclei(image / 20, scale=200).any()


def test_nothing_compiles_after_warming_up():
    warm_up()
    modules = (basins, flooding, stability, cores)
    kernels = [k for module in modules for k in vars(module).values() if hasattr(k, "signatures")]
    compiled = [len(kernel.signatures) for kernel in kernels]
    image = scatter(20).image
    find_nuclei(image.astype(np.uint16).T, 1)
    find_nuclei(image[:1], np.float32(0.5), scale=100)
    mser(to_grey(image)[:, :1], np.uint8(5), 1.5, np.inf, 3)
    assert [len(kernel.signatures) for kernel in kernels] == compiled


def test_threads_do_not_disturb_each_other():
    images = [scatter(100, (150 + 37 * i, 300 - 21 * i), seed=i).image for i in range(4)] * 5
    with ThreadPoolExecutor(4) as pool:
        for image, labels in zip(images, pool.map(find_nuclei, images), strict=True):
            np.testing.assert_array_equal(labels, find_nuclei(image))


@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=40)),
    st.sampled_from([0.05, 0.9, 1.5, 5]),
)
def test_any_image_gives_well_formed_labels(image, pixel_size_um):
    labels = find_nuclei(image, pixel_size_um)
    assert labels.shape == image.shape
    assert_numbered_and_connected(labels)


def test_real_nuclei_are_found_far_better_than_by_united_regions(data):
    fields = [degrade(*pair, seed) for seed, pair in enumerate(read_dsb2018(data))]
    united = score([measure(mser(to_grey(field.image)))[0] for field in fields], fields)[0]
    assert united == pytest.approx(0.6, abs=0.03)
    assert f1(fields) > 0.9
    assert f1(fields[1::2]) > 0.925
    assert f1([degrade(*read_tumour_tissue(data), seed=0)]) > 0.8


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (np.zeros((3, 8, 8)), {}, r"shape \(3, 8, 8\)"),
        (np.zeros((8, 8), complex), {}, "complex"),
        (np.array([[1, np.nan]]), {}, "NaN"),
        (np.array([[1, -np.inf]]), {}, "infinite"),
        (np.full((8, 8), 1e-30), {}, "nearer 1"),
        (np.zeros((8, 8)), {"pixel_size_um": 1500}, "unit"),
        (np.zeros((8, 8)), {"pixel_size_um": None}, "pixel size"),
        (np.zeros((8, 8)), {"scale": 0}, "scale"),
    ],
)
def test_unusable_input_is_refused(image, options, cause):
    with pytest.raises(InputError, match=cause):
        find_nuclei(image, **options)
