import json
from dataclasses import replace

import numpy as np
import pytest

from marginscope import open_case
from marginscope.cases.case import writing_case
from marginscope.errors import InputError
from marginscope.hardware.microscope import Microscope
from marginscope.hardware.rig import Limits, StageSettings, simulated_rig
from marginscope.scan.assembly import UNMEASURED
from marginscope.scan.control import ScanControl
from marginscope.scan.replay import score_stored
from marginscope.scan.run import retake_site
from marginscope.scan.summary import shown_orientation
from marginscope.scan.surface import FocusSurface
from marginscope.simulator.scene import newest_scene
from marginscope.status import Status
from tests.scanning import misses_um, scan, small_rig


@pytest.mark.parametrize("seed", [11, 12, 13])
@pytest.mark.parametrize("specimen", ["positive", "negative"])
def test_the_imperfect_rig_gives_the_true_verdict_at_the_true_place(tmp_path, specimen, seed):
    rig = simulated_rig(Specimen=specimen, Seed=seed, WidthMm=3, HeightMm=4, TimeScale=0)
    outcome = scan(tmp_path, rig, size_mm=(3, 4))
    assert outcome.result.assessed_fraction > 0.99
    if specimen == "negative":
        assert outcome.result.verdict == "no-focus-found"
    else:
        focus = max(newest_scene().specimen.foci, key=lambda patch: patch.diameter_um)
        assert misses_um(outcome, (focus.x_um, focus.y_um)) < focus.diameter_um / 2


def test_a_replay_gives_the_same_bins(tmp_path):
    live = scan(tmp_path, size_mm=(3.5, 1.7))
    again = score_stored(open_case(tmp_path).faces[0], None)
    np.testing.assert_array_equal(again.map.status, live.map.status)
    np.testing.assert_allclose(again.map.probability, live.map.probability, atol=1e-5)
    assert again.result.verdict == live.result.verdict


def test_scores_come_tile_by_tile_and_never_say_nothing_found(tmp_path):
    results = []
    scan(
        tmp_path, small_rig(Foci=""), on_tile=lambda _, live: results.append(live.snapshot().result)
    )
    assert len(results) == 9
    assert {result.verdict for result in results} == {"incomplete"}
    assert results[0].assessed_mm2 < results[-1].assessed_mm2


def test_a_scan_follows_tissue_beyond_its_area(tmp_path):
    outcome = scan(tmp_path, size_mm=(0.5, 0.5), centre_stage_xy_um=(-500, -300))
    assert misses_um(outcome) < 75
    assert "runs past" not in " ".join(outcome.result.reasons)


def test_tissue_past_the_area_is_incomplete_unless_a_part_was_meant(tmp_path):
    rig, area = small_rig(Foci=""), {"size_mm": (1, 0.7), "extend": False}
    result = scan(tmp_path, rig, **area).result
    assert (result.verdict, result.reasons) == (
        "incomplete",
        ("Tissue runs past the scanned area.",),
    )
    meant = scan(tmp_path, rig, **area, edge_is_meant=True, resume=True)
    assert meant.result.verdict == "no-focus-found"


def test_the_travel_limits_bound_the_plan_and_its_extension(tmp_path):
    limits = Limits(x_um=(-200, 200), y_um=(-200, 200), z_um=(-500, 500))
    rig = small_rig(Foci="").model_copy(update={"limits": limits})
    with pytest.raises(InputError, match="travel limits"):
        scan(tmp_path / "wide", rig)
    assert scan(tmp_path / "narrow", rig, size_mm=(0.5, 0.5)).result.verdict == "incomplete"


def test_glass_gets_one_frame_and_no_fragment_or_fat_is_skipped(tmp_path):
    rig = small_rig(Specimen="fat", Foci="", Fragments=3, WidthMm=3, HeightMm=2.5)
    outcome = scan(tmp_path, rig, size_mm=(5, 3.5))
    face = open_case(tmp_path).faces[0]
    assert {len(face.read_tile(name).frames) for name in face.tile_files()} == {1, 3}
    assert outcome.result.verdict == "no-focus-found"
    for fragment in newest_scene().specimen.fragments:
        column, row = np.subtract((fragment.x_um, fragment.y_um), outcome.origin_xy_um) // 75
        assert outcome.map.status[int(row), int(column)] == Status.ASSESSED


@pytest.mark.parametrize(
    ("specimen", "verdict"), [("tumour", "suspicious"), ("glass", "incomplete")]
)
def test_faces_of_one_kind(tmp_path, specimen, verdict):
    rig = small_rig(Specimen=specimen, Foci="")
    assert scan(tmp_path, rig, size_mm=(1.5, 0.7)).result.verdict == verdict


@pytest.mark.parametrize("stain", [0.25, 2.5])
def test_the_survey_fits_the_exposure_to_the_stain(tmp_path, stain):
    outcome = scan(tmp_path, small_rig(Stain=stain))
    assert misses_um(outcome) < 75
    assert outcome.result.assessed_fraction > 0.98
    face = open_case(tmp_path).faces[0]
    assert 0.35 * 4095 < np.percentile(face.read_tile("00004-0.h5").frames, 99.9) < 4095


def test_the_scan_follows_a_curved_surface(tmp_path):
    scan(tmp_path, small_rig(ReliefUm=150, WidthMm=4, HeightMm=3, ShiftZUm=200), size_mm=(4, 3))
    face, specimen = open_case(tmp_path).faces[0], newest_scene().specimen
    errors_um = [
        abs(take.z_um - 200 - specimen.surface_um(take.xy_um[0] + 516, take.xy_um[1] + 390))
        for tile in face.recorded_outcome().tiles
        if tile.figures["tissue_fraction"] > 0.5 and (take := face.read_tile(tile.file).take)
    ]
    assert len(errors_um) > 8
    assert max(errors_um) < 32


def test_the_surface_knows_where_it_is_unsure():
    surface = FocusSurface(0)
    for x_um in range(0, 9000, 2000):
        for y_um in range(0, 9000, 2000):
            surface.add((x_um, y_um), 0.01 * x_um + 80 * np.sin(y_um / 3000))
    z_um, error_um = surface.predict((3000, 5000))
    assert z_um == pytest.approx(30 + 80 * np.sin(5 / 3), abs=4)
    assert surface.predict((3000, 20000))[1] > 10 * error_um


def test_a_stop_keeps_its_tiles_and_resume_finishes_the_face(tmp_path):
    control, rig = ScanControl(), small_rig(Foci="", TimeScale=1)
    stopped = scan(tmp_path, rig, control=control, on_tile=lambda *_: control.stop())
    assert stopped.result.verdict == "incomplete"
    assert 0 < len(stopped.tiles) < 9
    with pytest.raises(InputError, match="--resume"):
        scan(tmp_path, rig)
    resumed = scan(tmp_path, rig, resume=True)
    assert (resumed.result.verdict, len(resumed.tile_files)) == ("no-focus-found", 9)


def test_a_retake_keeps_both_tiles_and_both_results(tmp_path):
    scan(tmp_path)
    with writing_case(tmp_path) as case, Microscope(small_rig()) as scope:
        outcome = retake_site(scope, case.faces[0], 4)
    face = open_case(tmp_path).faces[0]
    assert face.takes()[4] == {0: "00004-0.h5", 1: "00004-1.h5"}
    assert outcome.tiles[4].file == "00004-1.h5"
    assert len(face.result_folders()) == 2
    assert face.record.finished


def test_registration_places_the_tiles_of_a_manual_stage(tmp_path):
    rig = small_rig(OperatorErrorUm=20).model_copy(update={"stage": StageSettings(manual=True)})
    outcome = scan(tmp_path, rig)
    assert misses_um(outcome) < 75
    assert sum(tile.registered for tile in outcome.tiles) >= 8


def test_a_real_rig_without_measured_geometry_gives_no_all_clear_and_no_direction(tmp_path):
    def as_real(scope):
        scope.simulated, scope.geometry = False, replace(scope.geometry, measured=False)

    outcome = scan(tmp_path, small_rig(Foci=""), prepare=as_real, orientation={"top": "anterior"})
    assert (outcome.result.verdict, outcome.result.reasons) == ("incomplete", (UNMEASURED,))
    assert shown_orientation(open_case(tmp_path).faces[0].record) == {}


def test_the_case_records_what_it_was_scanned_with(tmp_path):
    scan(tmp_path, simulated_rig(TimeScale=0), size_mm=(1, 1), edge_is_meant=True)
    record = json.loads((tmp_path / "faces" / "01" / "face.json").read_text())
    assert record["format_version"] == record["calibration"]["format_version"] == 1
    assert record["model"]["coefficients"] == [44.074, -0.962, -0.8652]
    assert "pyDevice" in record["configuration"]


def test_a_rig_that_failed_its_check_clears_no_margin(tmp_path, monkeypatch):
    with monkeypatch.context() as failing:
        failing.setattr("marginscope.scan.run.doubts_about", lambda *_: ["The check failed."])
        scan(tmp_path, small_rig(Foci=""), size_mm=(0.5, 0.5), edge_is_meant=True)
    mended = scan(tmp_path, small_rig(Foci=""), resume=True).result
    assert (mended.verdict, mended.reasons) == ("incomplete", ("The check failed.",))


def test_a_resume_keeps_the_size_and_a_rescore(tmp_path, cli):
    demo = "demo", "--headless", "--out", tmp_path, "--json"
    cli(*demo, "--size-mm", "1.5x1")
    assert "planned as 1.5x1 mm" in cli(*demo, "--resume", "--size-mm", "3x2").err
    cli("rescore", tmp_path, "--model", "published-area-shape")
    assert cli(*demo, "--resume").json["faces"][0]["model"] == "published-area-shape"


def test_another_objective_than_the_rig_file_s_clears_no_margin(tmp_path):
    def swap(scope):
        scope.set_property("Scene", "PixelSizeUm", 1.25)

    result = scan(tmp_path, small_rig(Foci=""), prepare=swap).result
    assert result.verdict == "incomplete"
    assert "do not match" in result.reasons[0]
