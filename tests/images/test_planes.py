import numpy as np
import pytest
import tifffile
from PIL import Image

from marginscope.errors import InputError
from marginscope.images.planes import list_planes, read_image, read_planes
from marginscope.images.positions import read_positions

FRAMES = np.random.default_rng(0).integers(0, 4096, (3, 20, 30), np.uint16)
GREY = {"photometric": "minisblack"}
AT_1_5_UM = {"resolution": (1 / 1.5, 1 / 1.5), "imagej": True}


@pytest.mark.parametrize(
    ("options", "pixel_size_um"),
    [
        (GREY, None),
        ({**GREY, "byteorder": ">", "resolution": (300, 300)}, None),
        ({**GREY, "compression": "lzw", "bigtiff": True}, None),
        ({**GREY, "tile": (16, 16), "resolution": (5000, 5000), "resolutionunit": "CENTIMETER"}, 2),
        ({"photometric": "rgb", "planarconfig": "separate"}, None),
        ({**AT_1_5_UM, "metadata": {"unit": "micron", "axes": "TYX"}}, 1.5),
        ({**AT_1_5_UM, "metadata": {"unit": "um", "axes": "TYX"}, "truncate": True}, 1.5),
        (
            {**GREY, "ome": True, "metadata": {"PhysicalSizeX": 650, "PhysicalSizeXUnit": "nm"}},
            0.65,
        ),
    ],
)
def test_tiff_as_programs_save_it(tmp_path, options, pixel_size_um):
    tifffile.imwrite(tmp_path / "a.tif", FRAMES, **options)
    frames, found_um = read_planes(tmp_path / "a.tif")
    np.testing.assert_array_equal(frames, FRAMES)
    assert found_um == pytest.approx(pixel_size_um)


def test_a_16_bit_png_keeps_its_depth(tmp_path):
    Image.fromarray(FRAMES[0]).save(tmp_path / "a.png", dpi=(96, 96))
    image, pixel_size_um = read_image(tmp_path / "a.png")
    np.testing.assert_array_equal(image, FRAMES[0])
    assert pixel_size_um is None


def test_ome_positions_follow_their_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for x_mm in (1, 2):
            plane = {"PositionX": [x_mm] * 3, "PositionXUnit": ["mm"] * 3, "PositionY": [5] * 3}
            tiff.write(FRAMES, **GREY, metadata={"axes": "TYX", "Plane": plane})
    positions = [plane.stage_xy_um for plane in list_planes(tmp_path / "a.ome.tif")]
    assert positions == [(1000, 5)] * 3 + [(2000, 5)] * 3


@pytest.mark.parametrize("suffix", ["tif", "png"])
@pytest.mark.parametrize("kept", [0, 0.05, 0.5, 0.9])
def test_a_file_cut_short_is_refused(tmp_path, suffix, kept):
    path, pages = tmp_path / f"a.{suffix}", [Image.fromarray(frame) for frame in FRAMES]
    pages[0].save(path)
    if suffix == "tif":
        pages[0].save(path, save_all=True, append_images=pages[1:])
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match="Cannot read"):
        list_planes(path)


def test_micro_manager_frames_come_position_by_position(data):
    (path,) = (data / "tiff_formats").glob("*.ome.tif")
    planes, reference = list_planes(path), tifffile.imread(path)
    assert (planes[0].pixel_size_um, planes[9].stage_xy_um[0]) == (5.2304, -57494.55)
    np.testing.assert_array_equal(planes[13].read(), reference[3, 1])


@pytest.mark.parametrize(
    "text",
    [
        "dim = 2\n# tiles\na.tif; ; (10.25, -4.0)\n",
        "dim = 3\r\na.tif; ; (10,25, -4,0, 0,0)\r\n",
        "name,x_um,y_um\na.tif,20.5,-8\n",
        "Scan of Monday\n\nFile;X (µm);Y (µm)\na.tif;20,5;-8\n",
        "tile\tx_px\ty_px\na.tif\t10.25\t-4\n",
    ],
)
def test_positions_as_people_save_them(tmp_path, text):
    (tmp_path / "p.txt").write_text(text, encoding="utf-8-sig", newline="")
    (position,) = read_positions(tmp_path / "p.txt", 2.0)
    assert (position.name, position.xy_um) == ("a.tif", (20.5, -8))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("name,x,y\na,1,2", "unit"), ("x_um,y_um\n1,2\n3,", "line 3"), ("a.tif; ; (1, b)", "line 1")],
)
def test_unclear_positions_are_refused(tmp_path, text, cause):
    (tmp_path / "p.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_positions(tmp_path / "p.txt", 1.0)
