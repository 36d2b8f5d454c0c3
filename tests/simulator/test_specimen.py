import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, spatial

from benchmarks.simulator_difficulty import found_in_place, roc_auc_score, score
from marginscope.errors import InputError
from marginscope.scoring.model import load_model
from marginscope.simulator.anatomy import Patch, Tissue
from marginscope.simulator.optics import render_section
from marginscope.simulator.specimen import make_specimen
from marginscope.simulator.window import Window

places = st.tuples(*[st.floats(-14_000, 14_000)] * 2)


@given(
    kind=st.sampled_from(["negative", "tumour", "fat", "beads-6", "target"]),
    seed=st.integers(0, 1000),
    xy=places,
    step=st.tuples(*[st.integers(1, 90)] * 2),
    turn=st.floats(0, 360),
)
def test_windows_agree_where_they_overlap(kind, seed, xy, step, turn):
    specimen = make_specimen(kind, seed, (30, 30))
    first = Window(xy, (121, 141), 1.53, turn)
    second = Window(first.xy_um(60 + step[0], 70 + step[1]), first.shape, 1.53, turn)
    a, b = specimen.fluorescence(first), specimen.fluorescence(second)
    for one, other in ((a.focal, b.focal), (a.haze, b.haze)):
        shared = one[step[0] :, step[1] :], other[: -step[0], : -step[1]]
        np.testing.assert_allclose(*shared, atol=2e-3)


def test_a_turned_or_mirrored_window_sees_the_same_tissue():
    specimen = make_specimen("negative", 2)
    upright, turned, mirrored = (
        specimen.fluorescence(Window((40.0, 70.0), (200, 200), 1.5, *pose)).focal
        for pose in ((0, False), (90, False), (0, True))
    )
    np.testing.assert_allclose(turned, np.rot90(upright), atol=2e-3)
    np.testing.assert_allclose(mirrored, upright[:, ::-1], atol=2e-3)


def test_seeds_repeat_and_differ():
    window = Window((0.0, 0.0), (200, 200))
    a, again, b = (make_specimen("tumour", s).fluorescence(window).focal for s in (1, 1, 2))
    assert np.array_equal(a, again)
    assert np.corrcoef(a.ravel(), b.ravel())[0, 1] < 0.5


@given(seed=st.integers(0, 1000), size_mm=st.tuples(*[st.floats(0.4, 12)] * 2))
def test_tissue_and_its_focus_fit_inside_the_size(seed, size_mm):
    specimen = make_specimen("positive", seed, size_mm)
    window = specimen.whole(min(size_mm) * 1000 / 80)
    truth = specimen.truth(window)
    assert not truth[[0, -1]].any()
    assert not truth[:, [0, -1]].any()
    assert (truth > 0).mean() > 0.5
    (focus,) = specimen.foci
    area_um2 = (truth == Tissue.TUMOUR).sum() * window.pixel_size_um**2
    assert 2 * np.sqrt(area_um2 / np.pi) == pytest.approx(focus.diameter_um, rel=0.1)


def test_foci_mimics_and_fragments_are_where_they_are_listed():
    foci = [Patch(500, -700, 400), 300, 300]
    specimen = make_specimen("negative", 4, (5, 5), foci=foci, mimics=3, fragments=2)
    window = specimen.whole(10)
    truth = specimen.truth(window)
    assert specimen.foci[0] == foci[0]
    assert ndimage.label(truth == Tissue.TUMOUR)[1] == 3
    assert {p.tissue for p in specimen.mimics} == {Tissue.NERVE, Tissue.MARROW, Tissue.INFLAMMATION}

    def at(image, patch):
        return image[tuple(np.rint(window.rc_px(patch.x_um, patch.y_um)).astype(int))]

    assert all(at(truth, patch) == patch.tissue for patch in (*specimen.foci, *specimen.mimics))
    pieces = ndimage.label(truth > 0)[0]
    assert len({at(pieces, patch) for patch in (*specimen.fragments, foci[0])} - {0}) == 3


@pytest.mark.parametrize("kind", ["tumour", "muscle", "fat", "beads-10"])
def test_listed_centres_are_the_bright_spots(kind):
    specimen, window = make_specimen(kind, 3), Window((100.0, -50.0), (400, 500), 1.5, 30, True)
    focal, centres = specimen.fluorescence(window).focal, specimen.centres_rc_px(window)
    assert ndimage.map_coordinates(focal, centres.T, order=1, mode="nearest").min() > 0.18
    inner = np.pad(focal[10:-10, 10:-10], 10)
    assert spatial.KDTree(centres).query(np.argwhere(inner > 0.5))[0].max() < 10


def test_muscle_stands_out_in_red_and_fat_is_dark_but_not_glass():
    window = Window((0.0, 0.0), (300, 300))
    green, red = (
        {
            kind: np.median(render_section(make_specimen(kind), window, red=is_red)[1]) - 100
            for kind in ("tumour", "muscle", "fat", "glass")
        }
        for is_red in (False, True)
    )
    assert red["muscle"] > 2 * red["tumour"]
    assert green["muscle"] < 1.2 * green["tumour"]
    assert green["muscle"] / 3 > green["fat"] > 5 * green["glass"] > 0


@pytest.mark.parametrize("diameter_um", [1, 6, 10])
def test_a_bead_is_a_blurred_solid_sphere(diameter_um):
    specimen = make_specimen(f"beads-{diameter_um}")
    field = Window((0.0, 0.0), (1000, 1000))
    xy = np.column_stack(field.xy_um(*specimen.centres_rc_px(field).T))
    gaps = spatial.KDTree(xy).query(xy, 2)[0][:, 1]
    assert 0.1 < (gaps < 1.001 * diameter_um).mean() < 0.25
    lone = xy[np.argmax(gaps * (np.abs(xy).max(1) < 600))]
    image = specimen.fluorescence(Window(tuple(lone), (31, 31))).focal
    variance = (image * (1.5 * (np.arange(31) - 15)) ** 2).sum() / image.sum()
    # Along one axis a ball's variance is r²/5; a disc's would be r²/4.
    assert variance == pytest.approx(diameter_um**2 / 20 + (4.4 / 2.3548) ** 2, rel=0.005)


@given(seed=st.integers(0, 1000))
def test_relief_is_the_span_of_the_surface(seed):
    specimen = make_specimen("glass", seed, (30, 20), relief_um=500)
    heights = specimen.surface_um(*np.mgrid[-15e3:15e3:101j, -10e3:10e3:101j])
    assert (heights.min(), heights.max()) == pytest.approx((-250, 250), abs=2)


def test_an_image_file_serves_as_the_specimen(tmp_path):
    image = np.zeros((100, 200), np.uint16)
    image[20:30, 150:160] = 3000
    tifffile.imwrite(path := tmp_path / "spot.tif", image)
    with pytest.raises(InputError, match="pixel size"):
        make_specimen(path)
    specimen, window = make_specimen(path, image_pixel_size_um=3), Window((0.0, 0.0), (300, 500))
    assert specimen.size_um == (600, 300)
    centre = ndimage.center_of_mass(specimen.fluorescence(window).focal)
    assert window.xy_um(*centre) == pytest.approx((165, -75), abs=0.05)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"kind": "liver"}, "No specimen 'liver'"),
        ({"size_mm": (0, 3)}, "sides"),
        ({"size_mm": (float("nan"), 3)}, "sides"),
        ({"seed": -1}, "seed"),
        ({"foci": [-3]}, "diameter"),
        ({"foci": [9000]}, "No room"),
        ({"fragments": 5}, "fragments"),
    ],
)
def test_impossible_specimens_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        make_specimen(**arguments)


def test_the_published_model_finds_tumour_but_not_every_bin_of_it():
    model, bins = load_model(), []
    for seed in range(40, 45):
        specimen = make_specimen("positive", seed, (2.4, 2.4))
        result, *tissue_and_probability = score(specimen, model)
        assert found_in_place(result, specimen)
        assert len(result.foci) == 1
        bins.append(tissue_and_probability)
    tissue, probability = np.hstack(bins)
    assert 0.84 < roc_auc_score(tissue == Tissue.TUMOUR, probability) < 0.96
    assert 0.005 < (probability[tissue != Tissue.TUMOUR] > 0.5).mean() < 0.03
