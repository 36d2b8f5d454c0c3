import shutil

import numpy as np
import pytest
import tifffile
from shapely import Point, box

from marginscope import open_case
from marginscope.cli import main
from marginscope.images.regions_geojson import feature, write_geojson
from marginscope.simulator.anatomy import Patch
from marginscope.simulator.optics import render_section
from marginscope.simulator.specimen import make_specimen

# A face of 1.2 mm with a focus of 0.6 mm, left of centre; outlines are in pixels.
OUTLINES = [
    feature(Point(300, 400).buffer(190), "Tumor"),
    feature(box(0, 0, 800, 800).difference(Point(300, 400).buffer(230)), "Stroma"),
]


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    """Cases of two overlapping tiles each."""
    folder = tmp_path_factory.mktemp("cases")
    for seed in range(4):
        specimen = make_specimen(
            "positive", seed, (1.2, 1.2), foci=[Patch(-150, 0, 600)], edge=False
        )
        section = render_section(specimen, specimen.whole(), seed=seed)[0].astype(np.uint16)
        tiles = tmp_path_factory.mktemp("tiles")
        tifffile.imwrite(tiles / "a.tif", section[:, :450])
        tifffile.imwrite(tiles / "b.tif", section[:, 350:])
        (tiles / "at.csv").write_text("name,x_um,y_um\na.tif,0,0\nb.tif,525,0\n")
        options = ["--phases", 1, "--pixel-size-um", 1.5, "--positions", tiles / "at.csv"]
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in ["process", tiles, "--out", folder / f"m{seed}", *options]])
        assert not stop.value.code
    return folder


@pytest.fixture
def cases(unlabelled, tmp_path):
    return shutil.copytree(unlabelled, tmp_path / "cases")


def test_train_on_regions_drawn_in_the_console_and_test_on_qupaths(cli, cases, tmp_path):
    for name in ("m0", "m1", "m2"):
        write_geojson(open_case(cases / name).faces[0].regions_path, OUTLINES)
    held_out = shutil.move(cases / "m3", tmp_path / "m3")
    model = tmp_path / "lab.json"
    trained = cli("model", "train", cases, "--out", model, "--json").json
    assert trained["specimens"] == 3
    assert 3 * 30 < trained["tumour_bins"] < 3 * 46

    command = ["model", "evaluate", "--model", model, "--json"]
    assert "no labelled face" in cli(*command, held_out).err
    write_geojson(tmp_path / "qupath.geojson", OUTLINES)
    result = cli(*command, held_out, "--regions", tmp_path / "qupath.geojson").json
    assert result["auc"] > 0.98
    assert result["auc_interval"] is None
    assert result["faces"]["positive"] == {"suspicious": 1}

    renamed = shutil.copytree(cases / "m1", tmp_path / "new")
    assert "trained on the pixels" in cli(*command, renamed).err


def test_regions_from_a_folder_and_their_faults(cli, cases, tmp_path):
    drawn = tmp_path / "drawn"
    write_geojson(drawn / "M0.geojson", OUTLINES)
    write_geojson(drawn / "m1.geojson", OUTLINES[:1])
    write_geojson(drawn / "m2.geojson", [feature(box(0, 0, 800, 800))])
    command = ["model", "evaluate", "--regions", drawn, "--json"]
    assert cli(*command, cases / "m0").json["auc"] > 0.9
    assert "only one class" in cli(*command, cases / "m1").err
    assert "Give each a class" in cli(*command, cases / "m2").err
    assert (
        "one file, for 4" in cli("model", "evaluate", cases, "--regions", drawn / "m1.geojson").err
    )


def test_a_case_in_a_class_folder_is_wholly_that_class(cli, cases, other_sections, tmp_path):
    shutil.copytree(other_sections / "fat", tmp_path / "data" / "fat")
    shutil.copytree(cases / "m0", tmp_path / "data" / "tumour" / "m0")
    result = cli("model", "evaluate", tmp_path / "data", "--json").json
    assert (result["tumour_bins"], result["specimens"]) == (16 * 16, 5)
