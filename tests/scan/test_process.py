import csv
import json

import numpy as np
import pytest
import tifffile

from marginscope import open_case
from tests.scan.tiles import SIZE, STEP_PX, cut, save, tissue


@pytest.fixture(scope="module")
def positive():
    return tissue([500])


@pytest.fixture(scope="module")
def negative():
    return tissue([])


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_face_in_tiles_gives_the_bins_of_the_face_whole(tmp_path, cli, positive):
    cli("process", save(tmp_path / "whole.tif", positive), *SIZE, "--out", tmp_path / "a")
    whole = open_case(tmp_path / "a").faces[0].recorded_outcome()
    summary = cli(
        "process", *cut(tmp_path / "é t", positive), "--out", tmp_path / "b", "--json"
    ).json
    tiled = open_case(tmp_path / "b").faces[0].recorded_outcome()
    assert (summary["simulated"], summary["faces"][0]["verdict"]) == (False, "suspicious")
    origins = np.array([tile.origin_rc_px for tile in tiled.tiles])
    np.testing.assert_allclose(origins, np.array(list(np.ndindex(3, 3))) * STEP_PX, atol=0.25)
    np.testing.assert_array_equal(tiled.map.status, whole.map.status)
    difference = tiled.map.features["area_fraction"] - whole.map.features["area_fraction"]
    assert np.nanmean(np.abs(difference)) < 0.004
    assert np.mean(tiled.map.positive(0.5) == whole.map.positive(0.5)) > 0.97


SPOILS = {
    "frozen": lambda tile: tile[[0, 0, 0]],
    "unlit": lambda tile: np.random.default_rng(0).normal(100, 2, tile.shape).astype(np.uint16),
    "black": np.zeros_like,
    "saturated": lambda tile: np.minimum(tile.astype(int) * 30, 4095).astype(np.uint16),
}


@pytest.mark.parametrize("spoil", SPOILS)
def test_one_spoilt_tile_makes_a_clear_face_incomplete(tmp_path, cli, negative, spoil):
    arguments = cut(tmp_path / "in", negative, SPOILS[spoil])
    face = cli("process", *arguments, "--out", tmp_path / "case", "--json").json["faces"][0]
    assert face["verdict"] == "incomplete"
    assert 0.7 < face["assessed_fraction"] < 0.99


@pytest.mark.parametrize("spoil", SPOILS)
def test_spoilt_frames_alone_are_incomplete(tmp_path, cli, negative, spoil):
    frames = save(tmp_path / "f.tif", SPOILS[spoil](negative[:, :400, :400]))
    face = cli("process", frames, *SIZE, "--out", tmp_path / "case", "--json").json["faces"][0]
    assert (face["verdict"], face["assessed_fraction"]) == ("incomplete", 0)


def test_a_missing_tile_is_never_negative(tmp_path, cli, negative):
    arguments = cut(tmp_path / "in", negative)
    (tmp_path / "in" / "tile 10.TIF").unlink()
    assert "tile 10.TIF" in cli("process", *arguments, "--out", tmp_path / "a").err
    lines = arguments[2].read_text().splitlines()
    arguments[2].write_text("\n".join(lines[:5] + lines[6:]))
    face = cli("process", *arguments, "--out", tmp_path / "b", "--json").json["faces"][0]
    assert face["verdict"] == "incomplete"


def test_export_replay_and_rescore(tmp_path, cli, positive):
    case, out = tmp_path / "case", tmp_path / "open"
    arguments = cut(tmp_path / "in", positive)
    first = cli("process", *arguments, "--out", case, "--case-id", "=P/007", "--json").json
    assert cli("export", case, "--out", out, "--json").json["faces"][0]["folder"] == str(out)
    with tifffile.TiffFile(out / "section.ome.tif") as tiff:
        assert tiff.asarray().shape == (1060, 1060)
        assert 'PhysicalSizeX="1.5"' in tiff.ome_metadata
    bins, probability = table(out / "bins.csv"), tifffile.imread(out / "probability.ome.tif")
    np.testing.assert_allclose(
        [float(b["probability"] or "nan") for b in bins], probability.ravel(), atol=1e-6
    )
    assert (float(bins[1]["x_um"]), float(bins[1]["y_um"])) == (112.5, 37.5)
    assert table(out / "tiles.csv")[4]["name"] == "tile 10.TIF"
    outline = json.loads((out / "foci.geojson").read_text())["features"][0]["geometry"]
    centre_um = np.mean(outline["coordinates"][0], axis=0) * 1.5
    focus = first["faces"][0]["foci"][0]
    np.testing.assert_allclose(centre_um, (focus["x_um"], focus["y_um"]), atol=100)
    assert "already exists" in cli("export", case, "--out", out).err
    for path in (*out.iterdir(), case / "events.jsonl"):
        assert b"P/007" not in path.read_bytes()

    copy = cli("process", case, "--out", tmp_path / "copy", "--json").json
    assert (copy["case_id"], copy["faces"][0]["foci"]) == ("=P/007", first["faces"][0]["foci"])
    face = cli("rescore", case, "--model", "published-area-shape", "--json").json["faces"][0]
    assert face["earlier_results"] == [{"model": "published", "verdict": "suspicious"}]
    assert face["positive_fraction"] != first["faces"][0]["positive_fraction"]
    rows = cli("cohort", case, tmp_path / "copy", tmp_path / "in", "--workers", 1, "--json").json
    assert [row.get("verdict") for row in rows["results"]] == ["suspicious", "suspicious", None]


def test_faces_are_added_and_never_overwritten(tmp_path, cli, negative):
    arguments = "process", save(tmp_path / "f.tif", negative[:, :300, :300]), *SIZE, "--out"
    case = tmp_path / "case"
    assert cli(*arguments, case, "--face", "../Up").code == 0
    assert "--resume" in cli(*arguments, case, "--face", "../up").err
    assert cli(*arguments, case, "--face", "../up", "--resume").code == 0
    assert len(cli(*arguments, case, "--face", "CON", "--json").json["faces"]) == 2
    assert "not a case" in cli(*arguments, tmp_path).err
    cli("export", case, "--out", tmp_path / "open")
    assert {path.name for path in (tmp_path / "open").iterdir()} == {"_Up", "_CON"}


@pytest.mark.parametrize(
    ("shapes", "options", "cause"),
    [
        ([(4, 40, 40)], SIZE, "does not divide by 3"),
        ([(3, 40, 40), (3, 40, 50)], SIZE, "different shapes"),
        ([(3, 40, 40)], (), "--pixel-size-um"),
        ([(5, 40, 40), (4, 40, 40)], SIZE, "split between"),
        ([(2, 40, 40)], (*SIZE, "--phases", 2), "3 or more"),
        ([None], SIZE, "Cannot read"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_case(tmp_path, cli, shapes, options, cause):
    for index, shape in enumerate(shapes):
        path = save(tmp_path / "in" / f"{index}.tif", np.ones(shape or (3, 40, 40), np.uint16))
        if shape is None:
            path.write_bytes(path.read_bytes()[:-900])
    outcome = cli("process", tmp_path / "in", *options, "--out", tmp_path / "case")
    assert outcome.code == 1
    assert cause in outcome.err
    assert not (tmp_path / "case").exists()


@pytest.mark.parametrize("shape", [(3, 2, 2), (3, 7, 300), (3, 49, 51)])
def test_tiny_tiles_keep_their_shape_and_prove_nothing(tmp_path, cli, negative, shape):
    frames = save(tmp_path / "f.tif", negative[:, : shape[1], : shape[2]])
    face = cli("process", frames, *SIZE, "--out", tmp_path / "c", "--json").json["faces"][0]
    assert face["verdict"] == "incomplete"
    cli("export", tmp_path / "c", "--out", tmp_path / "o")
    assert tifffile.imread(tmp_path / "o" / "section.ome.tif").size == shape[1] * shape[2]


@pytest.mark.parametrize(
    ("folder", "options", "tiles", "stitched"),
    [
        ("sim_3phase", SIZE, 3, False),
        ("sim_5phase/HE", (*SIZE, "--phases", 5), 3, False),
        ("thick_tissue_unlabelled", (*SIZE, "--phases", 1), 1, True),
        ("tiff_formats/181003_multi_pos_time_course_1_MMStack.ome.tif", ("--phases", 1), 20, True),
    ],
)
def test_real_files(tmp_path, cli, data, folder, options, tiles, stitched):
    face = cli("process", data / folder, *options, "--out", tmp_path, "--json").json["faces"][0]
    assert (face["tiles"], face["stitched"]) == (tiles, stitched)


def test_real_tiles_land_where_fiji_puts_them(tmp_path, cli, data):
    from marginscope.images.positions import read_positions

    folder, case = data / "tiles_brain", tmp_path / "case"
    grid = folder / "TileConfiguration.txt"
    cli("process", folder, "--phases", 1, "--positions", grid, "--out", case)
    fiji = {p.name: p.xy_um for p in read_positions(folder / "TileConfiguration.registered.txt", 1)}
    tiles = open_case(case).faces[0].recorded_outcome().tiles
    on_tissue = [
        tile for tile in tiles if tile.figures["tissue_fraction"] > 0.5 and tile.registered
    ]
    offsets = np.array([np.subtract(t.origin_rc_px[::-1], fiji[t.name]) for t in on_tissue])
    assert len(offsets) >= 12
    assert np.abs(offsets - np.median(offsets, axis=0)).max() < 1
