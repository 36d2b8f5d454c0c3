import errno
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from marginscope import open_case
from marginscope.cases import face as face_module
from marginscope.cases.case import writing_case
from marginscope.errors import InputError, StorageError
from marginscope.files import writing
from marginscope.scan.replay import current_outcome
from marginscope.simulator.scene import newest_scene
from tests.scanning import acknowledged, misses_um, scan, small_rig


@pytest.fixture(scope="module")
def negative(tmp_path_factory):
    path = tmp_path_factory.mktemp("negative")
    assert scan(path, small_rig(Foci="")).result.verdict == "no-focus-found"
    return path


def test_too_little_disk_is_refused_before_any_light(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    with pytest.raises(StorageError, match="GB free"):
        scan(tmp_path)
    assert not open_case(tmp_path).faces[0].tile_files()


def test_a_disk_that_fills_stops_the_scan_and_keeps_its_tiles(tmp_path, monkeypatch):
    real_fsync = writing.os.fsync

    def fsync(handle):
        if len(list(tmp_path.rglob("*.h5"))) >= 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        real_fsync(handle)

    with monkeypatch.context() as patch:
        patch.setattr(writing.os, "fsync", fsync)
        with pytest.raises((StorageError, OSError), match="No space"):
            scan(tmp_path)
    assert not newest_scene().shutter_open
    assert not list(tmp_path.rglob("*.partial"))
    assert current_outcome(open_case(tmp_path).faces[0]).result.verdict != "no-focus-found"
    assert misses_um(scan(tmp_path, resume=True)) < 75


def test_a_slow_disk_makes_the_stage_wait_in_the_dark(tmp_path, monkeypatch):
    real_write, lit_while_waiting = face_module.write_tile, []

    def write_slowly(folder, tile):
        time.sleep(0.3)
        lit_while_waiting.append(newest_scene().shutter_open)
        real_write(folder, tile)

    monkeypatch.setattr("marginscope.scan.workers._WAITING_BYTES", 1)
    monkeypatch.setattr(face_module, "write_tile", write_slowly)
    assert misses_um(scan(tmp_path)) < 75
    assert sum(lit_while_waiting) < len(lit_while_waiting) / 2


def test_two_programs_cannot_write_one_case(negative):
    command = [sys.executable, "-m", "marginscope", "rescore", negative, "--model", "published"]
    with writing_case(negative):
        second = subprocess.run(command, capture_output=True, text=True)
    assert second.returncode == 1
    assert "Another program is writing" in second.stderr


@pytest.mark.parametrize("harm", ["flip", "cut", "delete"])
def test_a_damaged_tile_is_named_and_unseen_until_it_is_retaken(negative, tmp_path, cli, harm):
    case = shutil.copytree(negative, tmp_path / "case")
    victim = case / "faces" / "01" / "tiles" / "00004-0.h5"
    content = bytearray(victim.read_bytes())
    content[len(content) // 2] ^= 1
    victim.unlink()
    if harm != "delete":
        victim.write_bytes(content if harm == "flip" else content[:5000])
    face = cli("show", case, "--json").json["faces"][0]
    assert (face["verdict"], face["damaged_tiles"]) == ("incomplete", [victim.name])
    assert 0.3 < face["assessed_fraction"] < 0.95
    assert cli("export", case, "--out", tmp_path / "open").code == 0
    assert ",damaged," in (tmp_path / "open" / "bins.csv").read_text()
    assert scan(case, small_rig(Foci=""), resume=True).result.verdict == "no-focus-found"


@pytest.mark.parametrize("change", [{"ShiftXUm": 150}, {"Seed": 9}])
def test_resume_refuses_a_specimen_that_moved(negative, tmp_path, change):
    case = shutil.copytree(negative, tmp_path / "case")
    with pytest.raises(InputError, match="has moved"):
        scan(case, small_rig(Foci="", **change), resume=True)
    assert current_outcome(open_case(case).faces[0]).result.verdict == "no-focus-found"


@pytest.mark.parametrize(("tiles", "stop"), [(1, "kill"), (4, "kill"), (2, "terminate")])
def test_a_killed_scan_loses_nothing_and_resumes(tmp_path, cli, tiles, stop):
    arguments = ["demo", "--headless", "--out", tmp_path, "--json"]
    with subprocess.Popen([sys.executable, "-m", "marginscope", *arguments, "--seed", "3"]) as run:
        while run.poll() is None and len(list(tmp_path.rglob("*.h5"))) < tiles:
            time.sleep(0.005)
        getattr(run, stop)()
    face = open_case(tmp_path).faces[0]
    for name in acknowledged(tmp_path):
        assert face.read_tile(name).frames.any()
    if stop == "terminate" and hasattr(signal, "SIGHUP") and run.returncode:
        assert face.events("interrupted")
    assert cli("show", tmp_path, "--json").json["faces"][0]["verdict"] != "no-focus-found"
    resumed = cli(*arguments, "--resume").json["faces"][0]
    assert (resumed["verdict"], resumed["assessed_fraction"]) == ("suspicious", 1)
