import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from marginscope import errors
from marginscope.errors import InputError, MarginscopeError
from marginscope.images.slides import Window, open_slide
from marginscope.images.windows import map_on_threads

RGB = np.random.default_rng(0).integers(0, 256, (601, 733, 3), np.uint8)
GREY = np.repeat(RGB[..., :1], 3, axis=2)
PLANES = np.moveaxis(RGB, 2, 0)


def pixels(path):
    with open_slide(path) as slide:
        return slide.reduced().read()


def write_pyramid(path, **options):
    with tifffile.TiffWriter(path) as file:
        file.write(RGB, tile=(128, 128), **options)
        file.write(
            np.full((150, 183, 3), 7, np.uint8),
            tile=(128, 128),
            subfiletype=int("subifds" in options),
        )


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (RGB, {}, RGB),
        (RGB, {"rowsperstrip": 7, "compression": "lzw"}, RGB),
        (RGB, {"tile": (64, 128), "compression": "zlib", "bigtiff": True}, RGB),
        (PLANES, {"photometric": "rgb", "planarconfig": "separate"}, RGB),
        (PLANES, {"photometric": "rgb", "planarconfig": "separate", "tile": (64, 64)}, RGB),
        (PLANES, {"photometric": "minisblack", "ome": True, "metadata": {"axes": "CYX"}}, RGB),
        (PLANES, {"imagej": True, "metadata": {"axes": "CYX"}}, RGB),
        (RGB.astype(np.uint16) * 257, {"byteorder": ">"}, RGB),
        (np.rint(RGB * (4095 / 255)).astype(np.uint16), {"tile": (64, 64)}, RGB),
        ((RGB / 255).astype(np.float32), {"photometric": "rgb"}, RGB),
        (RGB[..., 0], {}, GREY),
        (255 - RGB[..., 0], {"photometric": "miniswhite"}, GREY),
        (RGB[..., 0] > 99, {"photometric": "minisblack"}, (GREY > 99) * 255),
        (
            RGB[..., 0],
            {"colormap": np.tile(np.arange(256, dtype=np.uint16)[::-1] * 257, (3, 1))},
            255 - GREY,
        ),
        (
            np.dstack([RGB, np.where(RGB[..., 0] > 99, 255, 0).astype(np.uint8)]),
            {},
            np.where(GREY > 99, RGB, 255),
        ),
        (np.dstack([255 - RGB, 0 * RGB[..., 0]]), {"photometric": "separated"}, RGB),
    ],
)
def test_every_tiff_layout_gives_the_same_pixels(tmp_path, stored, options, expected):
    tifffile.imwrite(tmp_path / "é 1.TIF", stored, **options)
    assert np.array_equal(pixels(tmp_path / "é 1.TIF"), expected)


def test_an_uncompressed_tiff_wider_than_a_block(tmp_path):
    wide = np.tile(RGB[:300], (1, 3, 1))
    tifffile.imwrite(tmp_path / "a.tif", wide)
    assert np.array_equal(pixels(tmp_path / "a.tif"), wide)


def test_twelve_bit_png_keeps_its_range(tmp_path):
    (tmp_path / "a.png").write_bytes(
        imagecodecs.png_encode(np.rint(RGB * (4095 / 255)).astype(np.uint16))
    )
    assert np.array_equal(pixels(tmp_path / "a.png"), RGB)


def test_tiles_left_out_of_a_tiff_are_glass(tmp_path):
    tiles = iter([RGB[:64, :64], None])
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(64, 128, 3), dtype=np.uint8, tile=(64, 64))
    assert (pixels(tmp_path / "a.tif")[:, 64:] == 255).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (
            "a.ome.tif",
            {"subifds": 1, "metadata": {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm"}},
        ),
        ("a.svs", {"description": "Aperio Image Library v1\n|MPP = 0.5", "metadata": None}),
    ],
)
def test_coarse_views_come_from_the_pyramid(tmp_path, name, options):
    write_pyramid(tmp_path / name, **options)
    with open_slide(tmp_path / name) as slide:
        assert slide.pixel_size_um == 0.5
        assert np.array_equal(slide.at(0.5).read(), RGB)
        assert (slide.at(2).read()[:149, :182] == 7).all()
        assert slide.at(1.5).read().mean() == pytest.approx(RGB.mean(), abs=1)


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    path = tmp_path_factory.mktemp("slides") / "noise.tif"
    tifffile.imwrite(path, RGB, tile=(64, 64))
    with open_slide(path) as slide:
        yield slide


@given(
    st.sampled_from([0.7, 1, 1.137, 2, 3, 4.5]),
    st.tuples(st.integers(-30, 200), st.integers(-30, 200), st.integers(1, 90), st.integers(1, 90)),
)
def test_a_pixel_is_the_same_in_every_window(noise, downsample, box):
    view, around = noise.reduced(downsample), Window(-30, -30, 320, 320)
    assert np.array_equal(view.read(Window(*box)), view.read(around)[Window(*box).slices(around)])


@pytest.mark.parametrize(("downsample", "how"), [(2.5, cv2.INTER_AREA), (0.8, cv2.INTER_LINEAR)])
def test_resampling_agrees_with_opencv(noise, downsample, how):
    expected = cv2.resize(
        RGB[:600, :600], None, fx=1 / downsample, fy=1 / downsample, interpolation=how
    )
    found = noise.reduced(downsample).read(Window(0, 0, *expected.shape[:2]))
    assert np.abs(found.astype(int) - expected)[:-1, :-1].max() <= 1


@pytest.mark.parametrize("suffix", ["tif", "png", "jpg"])
@pytest.mark.parametrize(("dpi", "size_um"), [(72, None), (96, None), (300, None), (50800, 0.5)])
def test_printing_resolutions_are_not_believed(tmp_path, suffix, dpi, size_um):
    Image.fromarray(RGB[:9, :9]).save(tmp_path / f"a.{suffix}", dpi=(dpi, dpi))
    with open_slide(tmp_path / f"a.{suffix}") as slide:
        assert slide.pixel_size_um == pytest.approx(size_um)
        if size_um is None:
            with pytest.raises(InputError, match="--pixel-size-um"):
                slide.at(1)
    with open_slide(tmp_path / f"a.{suffix}", 2.0) as slide:
        assert slide.pixel_size_um == 2


@pytest.mark.parametrize("sides_um", [(0.5, 1.0), (352.8, 352.8)])
def test_oblong_or_placeholder_ome_pixels_are_not_believed(tmp_path, sides_um):
    sizes = dict(zip(("PhysicalSizeX", "PhysicalSizeY"), sides_um, strict=True))
    tifffile.imwrite(tmp_path / "a.ome.tif", RGB, metadata=sizes)
    with open_slide(tmp_path / "a.ome.tif") as slide:
        assert slide.pixel_size_um is None


@pytest.mark.parametrize("suffix", ["tif", "png", "jpg", "svs"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.6])
def test_truncated_files_are_refused_on_opening(tmp_path, suffix, kept):
    path = tmp_path / f"a.{suffix}"
    if suffix == "svs":
        write_pyramid(path, description="Aperio Image Library v1", metadata=None)
    else:
        Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match="cut short"):
        open_slide(path)


@pytest.mark.parametrize("side", [25_000, 500_000])
def test_a_picture_too_large_to_decode_is_refused_from_its_header(tmp_path, side):
    data = bytearray(imagecodecs.png_encode(RGB[:8, :8].copy()))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match="tiled TIFF"):
        open_slide(tmp_path / "a.png")


def test_a_stack_is_not_taken_for_its_first_plane(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([RGB, RGB]))
    with pytest.raises(InputError, match="stack of 2"):
        open_slide(tmp_path / "a.tif")


def test_only_scanner_formats_need_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    write_pyramid(tmp_path / "a.ome.tif", subifds=1)
    assert pixels(tmp_path / "a.ome.tif").shape == RGB.shape
    (tmp_path / "a.mrxs").write_bytes(b"1234")
    with pytest.raises(MarginscopeError, match=r"\[histology\]"):
        open_slide(tmp_path / "a.mrxs")


def test_threads_keep_order_and_do_not_run_ahead():
    started = []
    results = map_on_threads(lambda n: started.append(n) or n * n, range(100))
    assert next(results) == 0
    assert len(started) <= 9
    assert list(results) == [n * n for n in range(1, 100)]


@pytest.mark.parametrize(
    ("name", "shape", "size_um"),
    [
        ("cmu-1-small-region.svs", (2967, 2220), 0.499),
        ("test3-TRITC 2 (560).ndpi", (4864, 3968), 0.2282),
        ("OS-1-detail.ome.tif", (1101, 1101), 0.2271),
        ("boxes.tiff", (250, 300), None),
    ],
)
def test_real_slides(data, name, shape, size_um):
    path = data / "slide_formats" / name
    if "ome" in name:
        expected = tifffile.imread(path)[50:250, 90:290]
    else:
        with openslide.OpenSlide(path) as reference:
            expected = np.asarray(reference.read_region((90, 50), 0, (200, 200)))[..., :3]
    with open_slide(path) as slide:
        assert (slide.shape, slide.pixel_size_um) == (
            shape,
            size_um and pytest.approx(size_um, 1e-3),
        )
        assert np.array_equal(slide.reduced().read(Window(50, 90, 200, 200)), expected)


def test_real_pictures_of_every_kind(data):
    found = {
        p.name: pixels(p).astype(int)
        for p in (data / "image_variants").glob("*.*")
        if p.suffix != ".md"
    }
    for turn in (3, 6, 8):
        assert np.abs(found[f"hopper_orientation_{turn}.jpg"] - found["hopper.jpg"]).mean() < 8
    assert np.array_equal(found["16bit.cropped.tif"], found["16bit.MM.cropped.tif"])
    assert np.abs(found["pil123p.png"] - found["pil123rgba.png"]).mean() < 5
    assert (found["pil123rgba.png"][0, 0] == 255).all()
    assert found["pil_sample_cmyk.jpg"][0, 0] == pytest.approx([255, 0, 0], abs=60)
    assert np.abs(found["test_L_16.png"] - found["test_LA_8.png"]).max() <= 2
