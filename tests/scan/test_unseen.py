"""Ways in which files or a case's folder could hide tumour."""

import os
import shutil
import sys

import numpy as np
import pytest

from tests.scan.tiles import SIZE, cut, save, tissue


@pytest.fixture(scope="module")
def negative():
    return tissue([])


@pytest.fixture(scope="module")
def positive():
    return tissue([500])


def first_face(outcome):
    return outcome.json["faces"][0]


def placed(folder, tiles):
    """``tiles`` are frames, each with its x and y in pixels."""
    rows = ["name,x_um,y_um"]
    for index, (frames, x_px, y_px) in enumerate(tiles):
        rows.append(f"{save(folder / f'{index}.tif', frames).name},{x_px * 1.5},{y_px * 1.5}")
    (folder / "at.csv").write_text("\n".join(rows))
    return folder, "--positions", folder / "at.csv", *SIZE, "--out", folder / "case", "--json"


def piece(frames, x_px, y_px, side=400):
    return frames[:, y_px : y_px + side, x_px : x_px + side], x_px, y_px


def test_sound_tiles_are_clear_and_say_what_that_covers(tmp_path, cli, negative):
    text = cli("process", *cut(tmp_path / "in", negative), "--out", tmp_path / "case").out
    assert "no-focus-found" in text
    assert "imaged area only" in text


@pytest.mark.parametrize("step_px", [370, 400])
def test_a_black_tile_with_little_overlap_is_not_glass(tmp_path, cli, negative, step_px):
    black = np.random.default_rng(0).normal(100, 2, (3, 400, 400)).astype(np.uint16)
    tiles = [piece(negative, 0, 0), (black, step_px, 0)]
    assert first_face(cli("process", *placed(tmp_path, tiles)))["verdict"] == "incomplete"


@pytest.mark.parametrize(
    "corners", [[(0, 0), (600, 0)], [(0, 0), (660, 0), (0, 330), (330, 330), (660, 330)]]
)
def test_a_gap_between_tiles_is_unseen(tmp_path, cli, negative, corners):
    face = first_face(cli("process", *placed(tmp_path, [piece(negative, *xy) for xy in corners])))
    assert face["verdict"] == "incomplete"
    assert face["unseen_mm2"]["missing"] > 0.1


@pytest.mark.parametrize("order", [1, -1])
def test_tiles_in_one_place_do_not_hide_each_other(tmp_path, cli, order):
    from marginscope.simulator.optics import render_frames
    from marginscope.simulator.specimen import make_specimen
    from marginscope.simulator.window import Window

    window = Window((0, 0), (400, 400))
    tiles = [(render_frames(make_specimen(kind, 1), window), 0, 0) for kind in ("tumour", "fat")]
    face = first_face(cli("process", *placed(tmp_path, tiles[::order])))
    assert face["verdict"] != "no-focus-found"


def test_mixed_bit_depths_and_spare_positions_are_refused(tmp_path, cli, negative):
    frames = piece(negative, 0, 0)[0]
    arguments = placed(tmp_path, [(frames, 0, 0), ((frames // 16).astype(np.uint8), 330, 0)])
    assert "16-bit and 1.tif is 8-bit" in cli("process", *arguments).err
    (tmp_path / "1.tif").unlink()
    arguments[2].write_text("name,x_um,y_um\n0.tif,0,0\n0.tif,500,0")
    assert "more positions" in cli("process", *arguments).err


def test_resume_knows_other_frames_and_mends_a_damaged_tile(tmp_path, cli, negative, positive):
    arguments = "process", save(tmp_path / "f.tif", negative), *SIZE, "--out", tmp_path / "case"
    cli(*arguments)
    save(tmp_path / "f.tif", positive)
    assert "other frames" in cli(*arguments, "--resume").err
    save(tmp_path / "f.tif", negative)
    cli("rescore", tmp_path / "case", "--model", "published-area-shape")
    (tmp_path / "case/faces/01/tiles/00000-0.h5").write_bytes(b"torn")
    face = first_face(cli(*arguments, "--resume", "--json"))
    assert (face["assessed_fraction"], face["model"]) == (1, "published-area-shape")


@pytest.fixture
def case(tmp_path, cli, negative, positive):
    for name, frames in (("deep", positive), ("top", negative)):
        path = save(tmp_path / f"{name}.tif", frames)
        cli("process", path, *SIZE, "--face", name, "--out", tmp_path / "case")
    return tmp_path / "case"


@pytest.mark.parametrize("damage", [os.remove, lambda path: path.write_text('{"na')])
def test_a_face_without_its_record_stays_in_view(case, cli, damage):
    damage(case / "faces/01/face.json")
    lost, sound = cli("show", case, "--json").json["faces"]
    assert (lost["name"], lost["verdict"]) == ("deep (damaged)", "incomplete")
    assert "The last verdict in the log is suspicious." in lost["reasons"]
    assert sound["verdict"] == "no-focus-found"
    assert cli("cohort", case, "--workers", 1, "--json").json["verdict"] == "incomplete"
    assert cli("report", case, "--out", case.parent / "r.html").code == 0
    assert "deep (damaged)" in (case.parent / "r.html").read_text(encoding="utf-8")


def test_a_damaged_rescore_is_not_passed_over(case, cli):
    cli("rescore", case, "--face", "top", "--model", "published-area-shape")
    result = case / "faces/02/results/0002"
    (result / "maps.npz").write_bytes(b"")
    assert cli("show", case, "--json").json["faces"][1]["model"] == "published-area-shape"
    (result / "result.json").write_bytes(b"")
    face = cli("show", case, "--json").json["faces"][1]
    assert face["verdict"] == "incomplete"
    assert "rescore" in face["reasons"][0]


def test_folders_copied_or_deleted_by_hand(case, cli):
    shutil.copytree(case / "faces/01", case / "faces/01 - Copy")
    shutil.rmtree(case / "faces/02")
    again = cli("process", case.parent / "top.tif", *SIZE, "--face", "top", "--out", case, "--json")
    assert [face["verdict"] for face in again.json["faces"]] == ["suspicious", "no-focus-found"]


def test_a_replay_refuses_settings_that_it_would_ignore(case, cli):
    replay = "process", case, "--face", "top", "--out", case.parent / "copy"
    assert "--demodulation" in cli(*replay, "--demodulation", "plain").err
    assert cli(*replay, "--phases", 3).code == 0


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems allow only text in names.")
def test_names_that_are_not_text(tmp_path, cli, negative):
    name = os.fsdecode(b"caf\xe9")
    path = save(tmp_path / f"{name}.tif", negative[:, :300, :300])
    summary = cli("process", path, *SIZE, "--case-id", name, "--out", tmp_path / "c", "--json").json
    assert summary["case_id"] == "caf\ufffd"
