import numpy as np
import pytest
import tifffile
from shapely import box

from marginscope.errors import InputError
from marginscope.histology.outputs import Overlay
from marginscope.histology.tissue import find_tissue
from marginscope.images.slides import Window, open_slide


def glass(colour=(243, 243, 243), fall_off=0.0):
    y, x = np.mgrid[-1:1:600j, -1:1:800j]
    light = (1 - fall_off * (x * x + y * y) / 2)[..., None] * colour
    return np.clip(light + np.random.default_rng(0).normal(0, 1.5, light.shape), 0, 255).astype(
        np.uint8
    )


@pytest.fixture
def slide_of(tmp_path):
    def opened(rgb):
        tifffile.imwrite(tmp_path / "a.tif", rgb)
        return open_slide(tmp_path / "a.tif", 2.0)

    return opened


@pytest.mark.parametrize("stain", [(230, 170, 200), (222, 222, 238), (70, 40, 20), (90, 90, 90)])
def test_tissue_is_found_and_only_its_windows_are_listed(slide_of, stain):
    rgb = glass(fall_off=0.15)
    rgb[210:390, 210:590] = stain
    rgb[:, :40] = 0
    with slide_of(rgb) as slide:
        tissue = find_tissue(slide)
        assert tissue.selected.sum() == pytest.approx(180 * 380, rel=0.04)
        assert tissue.windows(slide.reduced(2), 100) == [
            Window(100, 100, 100, 100),
            Window(100, 200, 100, 100),
        ]
        left = find_tissue(slide, box(0, 0, 300, 600))
        assert left.windows(slide.reduced(), 200) == [Window(200, 200, 200, 200)]
        assert left.mask(Window(110, 110, 50, 60), 2).sum() == 50 * 40
        with pytest.raises(InputError, match="inside the regions, only glass"):
            find_tissue(slide, box(650, 0, 800, 200))


@pytest.mark.parametrize(
    ("colour", "fall_off"), [((300, 300, 300), 0), ((243, 243, 243), 0.2), ((190, 197, 205), 0.1)]
)
def test_glass_with_a_speck_of_dust_gets_a_message(slide_of, colour, fall_off):
    rgb = glass(colour, fall_off)
    rgb[100:106, 100:106] = 60
    with slide_of(rgb) as slide, pytest.raises(InputError, match="only glass"):
        find_tissue(slide)


def test_fluorescence_gets_a_message(data):
    path = data / "slide_formats/test3-TRITC 2 (560).ndpi"
    with open_slide(path) as slide, pytest.raises(InputError, match="nearly black"):
        find_tissue(slide)


def test_overlay_paints_where_the_slide_is_meant(slide_of):
    with slide_of(np.full((300, 450, 3), (230, 170, 200), np.uint8)) as slide:
        overlay = Overlay(find_tissue(slide), slide.pixel_size_um)
    opacity = np.zeros((6, 9))
    opacity[1, 2] = 1
    overlay.tint((0, 0, 255), opacity, 50)
    overlay.draw([box(300, 100, 400, 200)], (0, 0, 0))
    picture = np.asarray(overlay.picture({"Blue": (0, 0, 255)}))[:600]
    blue = np.argwhere((picture == (0, 0, 255)).all(axis=2))
    assert (*blue.min(axis=0), *blue.max(axis=0)) == (100, 200, 199, 299)
    assert picture[300, 600].max() < 40
