"""Files are read back with Pillow's libtiff and ome-types, not with the library that wrote them."""

import tracemalloc
from itertools import pairwise

import numpy as np
import ome_types
import pytest
from PIL import Image

from marginscope.errors import StorageError
from marginscope.images import pyramid
from marginscope.images.pyramid import write_pyramid

DESCRIPTION_TAG, TILE_WIDTH_TAG = 270, 322


def write(path, image, name="section", description="test", **options):
    def read(row, column, height, width):
        return image[row : row + height, column : column + width]

    write_pyramid(path, image.shape, image.dtype, read, 1.5, name, description, **options)


def read_levels(path):
    with Image.open(path) as file:
        assert TILE_WIDTH_TAG in file.tag_v2
        children = [np.array(child) for child in file.get_child_images()]
    with Image.open(path) as file:
        return [np.array(file), *children]


def read_ome(path):
    with Image.open(path) as file:
        # TIFF calls the tag ASCII, so Pillow does not decode the UTF-8 that OME puts there.
        return ome_types.from_xml(file.tag_v2[DESCRIPTION_TAG].encode("latin-1")).images[0]


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("f4", (1100, 4300)), ("u2", (1030, 520)), ("u1", (600, 1500)), ("u1", (700, 530, 3))],
)
def test_levels_are_the_image_and_its_block_means(tmp_path, dtype, shape):
    image = (np.random.default_rng(0).random(shape) * 250).astype(dtype)
    write(tmp_path / "a.ome.tif", image)
    levels = read_levels(tmp_path / "a.ome.tif")
    np.testing.assert_array_equal(levels[0], image, strict=True)
    assert 256 < max(levels[-1].shape) <= 512
    for fine, coarse in pairwise(levels):
        odd = [(0, side % 2) for side in fine.shape[:2]] + [(0, 0)] * (fine.ndim - 2)
        fine = np.pad(fine, odd, mode="edge").astype(float)
        means = (fine[::2, ::2] + fine[1::2, ::2] + fine[::2, 1::2] + fine[1::2, 1::2]) / 4
        np.testing.assert_allclose(coarse, means, atol=1e-3 if dtype == "f4" else 0.5)
    assert [path.name for path in tmp_path.iterdir()] == ["a.ome.tif"]


@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (3, 700), (513, 1), (1, 4, 3), (40, 33)])
def test_a_small_image_keeps_its_shape(tmp_path, shape):
    image = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    write(tmp_path / "a.ome.tif", image)
    np.testing.assert_array_equal(read_levels(tmp_path / "a.ome.tif")[0], image, strict=True)
    pixels = read_ome(tmp_path / "a.ome.tif").pixels
    assert (pixels.size_y, pixels.size_x) == shape[:2]


def test_sizes_and_the_users_text_survive(tmp_path):
    text = 'Coupe é <b> & "µ" &amp; 断端'
    write(tmp_path / "é b.ome.tif", np.zeros((20, 30), np.float32), text, text + "\x07")
    image = read_ome(tmp_path / "é b.ome.tif")
    assert (image.name, image.description) == (text, text + " ")
    assert (image.pixels.physical_size_x, image.pixels.physical_size_y) == (1.5, 1.5)
    assert image.pixels.physical_size_x_unit.value == "µm"


def test_halving_passes_over_nan_and_never_invents_a_label(tmp_path):
    image = np.full((4, 600), np.nan, np.float32)
    image[0, :2], image[3, 3] = (2, 6), 5
    write(tmp_path / "a.ome.tif", image)
    halved = read_levels(tmp_path / "a.ome.tif")[1]
    np.testing.assert_array_equal(halved[:, :2], [[4, np.nan], [np.nan, 5]])
    write(tmp_path / "b.ome.tif", np.tile(np.uint8([1, 5, 9]), (8, 200)), labels=True)
    assert set(read_levels(tmp_path / "b.ome.tif")[1].ravel()) == {1, 5, 9}


def test_a_wide_image_is_read_once_from_the_top_in_little_memory(tmp_path):
    windows, steps = [], []

    def read(*window):
        windows.append(window)
        return np.zeros(window[2:], np.uint8)

    tracemalloc.start()
    write_pyramid(
        tmp_path / "a.ome.tif",
        (1100, 60_000),
        np.uint8,
        read,
        1,
        "wide",
        "",
        progress=lambda step, done, total: steps.append(done / total),
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert windows == sorted(set(windows))
    assert sum(height * width for _, _, height, width in windows) == 1100 * 60_000
    assert steps == sorted(steps)
    assert steps[-1] == 1
    assert peak < 15e6


def test_a_large_file_is_bigtiff(tmp_path, monkeypatch):
    monkeypatch.setattr(pyramid, "_LARGEST_CLASSIC_BYTES", 1000)
    image = np.arange(2400, dtype=np.uint16).reshape(40, 60)
    write(tmp_path / "a.ome.tif", image)
    assert (tmp_path / "a.ome.tif").read_bytes()[:4] == b"II+\0"
    np.testing.assert_array_equal(read_levels(tmp_path / "a.ome.tif")[0], image)


def test_a_failure_leaves_no_file(tmp_path):
    def read(row, column, height, width):
        if row:
            raise OSError(28, "No space left on device")
        return np.zeros((height, width))

    with pytest.raises(StorageError, match="No space"):
        write_pyramid(tmp_path / "a.ome.tif", (900, 900), np.float32, read, 1, "a", "")
    assert not list(tmp_path.iterdir())
