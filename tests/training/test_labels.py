from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from shapely import box

from marginscope.errors import InputError
from marginscope.images.regions import Region
from marginscope.training.fingerprints import find_copy, fingerprints
from marginscope.training.labelling import Classes, region_labels
from marginscope.training.sheet import specimens_of
from marginscope.training.sources import find_sources


@pytest.mark.parametrize("name", ["tumour", "Tumor", "TUMOURS", "tumour_2", "Tumor: Positive"])
def test_names_for_tumour(name):
    assert Classes().is_positive(name)


@pytest.mark.parametrize("name", ["non_tumour", "tumour-free", "no tumor", "muscle", ""])
def test_names_for_normal_tissue(name):
    assert not Classes().is_positive(name)


def test_regions_label_the_bins_that_they_fill():
    regions = [
        Region(box(50, 0, 160, 50), "Tumor"),
        Region(box(-500, -500, 300, 100), "Muscle"),
        Region(box(200, -900, 250, 900), "Ignore*"),
        Region(box(0, 100, 300, 150)),
        Region(box(900, 900, 999, 999), "Tumor"),
    ]
    bins = SimpleNamespace(status=np.zeros((3, 7)), bin_um=75.0)
    assert region_labels(regions, bins, 1.5, Classes()).tolist() == [
        [0, 1, 1, -1, -1, 0, -1],
        [0, 0, 0, 0, -1, 0, -1],
        [-1] * 7,
    ]


def test_a_sheet_may_name_files_in_any_usual_way(tmp_path):
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("File,Patient\nC:\\d\\tumour\\1.TIF,A\nfat/1.png,B\nIMG.2,a\n")
    paths = [Path("x/tumour/1.tif"), Path("x/fat/1.tif"), Path("x/fat/img.2.ome.tif")]
    assert specimens_of(paths, sheet) == ["A", "B", "A"]
    with pytest.raises(InputError, match="several specimens"):
        specimens_of([Path("x/muscle/1.tif")], sheet)
    with pytest.raises(InputError, match=r"no specimen for 3\.tif"):
        specimens_of([Path("x/fat/3.tif")], sheet)


def test_a_folder_within_a_class_is_one_specimen(tmp_path):
    for name in (
        "tumour/m1/a.png",
        "tumour/m1/b.PNG",
        "fat/m1/a.png",
        "fat/c.png",
        "fat/Thumbs.db",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    sources = find_sources([tmp_path, tmp_path], Classes())
    assert [source.specimen for source in sources] == ["m1", "fat/c.png", "m1", "m1"]


def test_fingerprints_tell_apart_images_that_are_mostly_the_same_glass():
    rng = np.random.default_rng(0)
    images = np.zeros((40, 300, 400))
    images[:, :60, :60] = rng.poisson(0.05, (40, 60, 60))
    known = [fingerprints(image)[0] for image in images]
    assert find_copy(fingerprints(7 * images[3].T + 100), known) == 3
    assert all(find_copy(fingerprints(images[n]), known[:n]) is None for n in range(40))
    assert fingerprints(np.full((50, 50), 9)) == ()
