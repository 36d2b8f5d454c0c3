import io
import json
import shutil
from pathlib import Path

import pytest

from marginscope.calibration.archive import keep, writable_folder
from marginscope.calibration.folder import record_in_force, records_folder
from marginscope.calibration.procedure import calibrate
from marginscope.calibration.record import commission, doubts_about
from marginscope.errors import InputError, StorageError
from marginscope.files.shipped import shipped
from marginscope.hardware import loading
from marginscope.hardware.microscope import Microscope
from marginscope.hardware.rig import load_rig


@pytest.fixture(scope="module")
def first_record(write_rig, tmp_path_factory):
    rig = load_rig(write_rig(tmp_path_factory.mktemp("rig")))
    with Microscope(rig) as scope:
        return keep(calibrate(scope, []), writable_folder(rig))[0]


@pytest.fixture
def calibrated(write_rig, first_record, tmp_path):
    """Writes the rig file of a calibrated rig, with whatever has changed since."""
    shutil.copytree(first_record.parent, tmp_path / first_record.parent.name)
    return lambda **changes: write_rig(tmp_path, **changes)


def commissioned(path):
    with Microscope(load_rig(path)) as scope:
        return commission(scope)


def doubts(path):
    with Microscope(load_rig(path)) as scope:
        found = doubts_about(scope.rig, commission(scope))
        assert set(found) <= set(scope.cautions)
    return " ".join(found)


def test_a_new_record_takes_over_and_the_old_one_stays(cli, calibrated, first_record):
    rig = calibrated(PixelSizeUm=1.6, name="<b>Bench</b>")
    result = cli("calibrate", "all", "--rig", rig, "--bead-um", 1, "--bead-um", 6, "--json").json
    assert (result["passed"], result["simulated"]) == (True, True)
    assert result["beads"][1]["diameter_um"] == pytest.approx(6, rel=0.025)
    assert commissioned(rig).stage.pixel_size_um == pytest.approx(1.6, rel=0.002)
    record = Path(result["record"])
    assert record.with_name(first_record.name).read_bytes() == first_record.read_bytes()
    report = Path(result["report"]).read_text(encoding="utf-8")
    assert "&lt;b&gt;Bench" in report
    assert report.count("<img") == 5


def test_a_failed_calibration_is_kept_but_never_in_force(cli, calibrated, first_record):
    rig = calibrated(Vignetting=0.8)
    result = cli("calibrate", "all", "--rig", rig, "--no-beads", "--json").json
    assert [c["name"] for c in result["checks"] if not c["passed"]] == ["Dimmest part of the field"]
    assert record_in_force(load_rig(rig)).name == first_record.name
    assert "failed its calibration" in doubts(rig)
    failed = Path(result["record"])
    failed.rename(failed.with_name("failed-0000.json"))
    assert not doubts(rig), "a calibration that passed later settles it"
    failed = failed.with_name("failed-0000.json")
    failed.rename(failed.with_name("calibration-0009.json"))
    with pytest.raises(InputError, match="failed its checks"):
        commissioned(rig)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"RigSeed": 2}, "camera"),
        ({"properties": {"Camera": {"Binning": 2}}}, "binning was '1' and is now '2'"),
        ({"objective": "10x"}, "objective"),
        ({"pattern": {"period_px": 9}}, "pattern"),
    ],
)
def test_a_record_of_another_setup_is_refused(calibrated, changes, cause):
    with pytest.raises(InputError, match=cause):
        commissioned(calibrated(**changes))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:900], "cut short"),
        (lambda text: text.replace('"format_version":1', '"format_version":2'), "newer"),
        (lambda text: json.dumps(json.loads(text) | {"stage": {}}), "stage.pixel_size_um"),
    ],
)
def test_a_damaged_record_is_refused(calibrated, damage, cause):
    rig = calibrated()
    record = record_in_force(load_rig(rig))
    record.write_text(damage(record.read_text(encoding="utf-8")), encoding="utf-8")
    with pytest.raises(InputError, match=cause):
        commissioned(rig)


def test_the_daily_check_tells_each_drift_and_keeps_the_history(cli, calibrated):
    mornings = [
        ({}, []),
        ({"Lamp": 0.5}, ["Brightness against calibration"]),
        ({"PatternAngleDeg": 3, "DarkCounts": 300}, ["Dark level drift", "Angle drift"]),
        ({"Lamp": 0}, ["Modulation against calibration"]),
        ({}, []),
    ]
    for changes, failing in mornings:
        result = cli("calibrate", "daily", "--rig", calibrated(**changes), "--json").json
        failed = [check["name"] for check in result["checks"] if not check["passed"]]
        assert (failed[:1], result["passed"]) == (failing[:1], not failing)
        assert set(failing) <= set(failed)
        assert ("failed its daily check" in doubts(calibrated())) == bool(failing)
    assert "<b>5</b>checks so far" in Path(result["report"]).read_text(encoding="utf-8")


def test_an_unreadable_last_check_is_not_taken_for_a_pass(calibrated):
    rig = calibrated()
    (records_folder(load_rig(rig)) / "daily-0001.json").write_bytes(b"{")
    assert "cannot be read" in doubts(rig)


def test_the_daily_check_needs_a_calibration(cli, write_rig, tmp_path):
    assert "calibrate all" in cli("calibrate", "daily", "--rig", write_rig(tmp_path)).err


def test_records_of_a_shipped_rig_go_to_the_user():
    rig = load_rig("shipped:simulated.toml")
    assert not records_folder(rig).is_relative_to(shipped("hardware_configs").parent)


def test_a_folder_that_cannot_be_written_is_found_before_measuring(write_rig, tmp_path):
    (tmp_path / "taken").write_text("a file")
    with pytest.raises(StorageError, match="records ="):
        writable_folder(load_rig(write_rig(tmp_path, records="taken/records")))


def test_a_real_rig_needs_a_terminal_and_is_guided_in_one(cli, calibrated, monkeypatch):
    monkeypatch.setattr(loading, "is_simulated", lambda core, camera: False)
    assert "source was 'simulated'" in cli("calibrate", "daily", "--rig", calibrated()).err
    assert "Run it in a terminal" in cli("calibrate", "all", "--rig", calibrated()).err
    terminal = io.StringIO("\n")
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", terminal)
    outcome = cli("calibrate", "all", "--rig", calibrated(Specimen="target"))
    assert outcome.err.count("Then press Enter") == 2
    assert "Put the uniform fluorescent slide" in outcome.err
    assert "terminal closed" in outcome.err
