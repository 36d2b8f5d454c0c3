import math

import pytest
from qtpy.QtCore import Qt

from marginscope import open_case
from marginscope.cases.case import writing_case
from marginscope.hardware import loading
from marginscope.hardware.rig import StageSettings
from marginscope.scan.replay import current_outcome

CASE_ID = "<b>S&T</b> 17"


def stored(operator, name="superior"):
    return open_case(operator.console.book.path).face(name)


def test_a_whole_case(operate, gate, specimen_rig, cli):
    operator = operate(specimen_rig())
    window, console = operator.window, operator.console
    operator.type(window.scan.case_id, CASE_ID)
    operator.type(window.scan.top, "anterior")
    operator.type(window.scan.right, "lateral")
    gate.close_after(3)
    operator.start()
    operator.until(lambda: gate.reached.is_set() and console.review.view)

    assert "so far" in window.banner.title.text()
    assert window.footer.activity.text().startswith("Scanning: 3 of 8")
    assert operator.hover((0, 2400)) == "Not assessed: not imaged"
    operator.click(window.scan.pause)
    gate.open()
    operator.until(lambda: len(console.review.view.mosaic.boxes) == 3)
    operator.qtbot.wait(200)
    assert len(stored(operator).tile_files()) == 3
    assert not operator.scene.shutter_open
    assert window.footer.activity.text().startswith("Paused")

    gate.close_after(5)
    operator.click(window.scan.pause)
    operator.until(gate.reached.is_set)
    operator.click(window.scan.stop)
    gate.open()
    operator.settle()
    assert len(stored(operator).tile_files()) == 5
    assert not stored(operator).record.finished
    assert window.scan.start.text().strip() == "Resume"

    operator.click(window.scan.start)
    operator.settle()
    assert window.banner.title.text() == "Suspicious"
    assert not window.scan.start.isEnabled()
    assert len(operator.scene.threads) == 1
    operator.close()

    reviewer = operate(case=console.book.path)
    window = reviewer.window
    assert window.title.text() == CASE_ID
    assert window.simulated.isVisible()
    reviewer.pick_row(window.foci.table, 0)
    assert math.dist(reviewer.console.review.selected.xy_um, (300, -800)) < 150
    assert "lateral" in window.foci.place.text()
    assert "anterior" in window.foci.place.text()
    reviewer.type(window.foci.comment, "<i>dense</i> nuclei")
    reviewer.click(window.foci.accept)
    reviewer.settle()
    assert window.foci.table.topLevelItem(0).text(4) == "Accepted"
    reviewer.click(window.report)
    reviewer.settle()
    page = reviewer.console.desk.notice.document
    assert "&lt;i&gt;dense&lt;/i&gt; nuclei" in page.read_text(encoding="utf-8")
    assert page.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    shown = cli("show", console.book.path, "--json").json
    assert shown["case_id"] == CASE_ID
    assert shown["faces"][0]["foci"][0]["review"] == "accepted"


def test_a_device_fault_leaves_a_message_no_light_and_a_working_window(operate, gate, specimen_rig):
    operator = operate(specimen_rig(Specimen="negative", Foci=""))
    window = operator.window
    gate.close_after(2)
    operator.start()
    operator.until(gate.reached.is_set)
    scope = operator.console.instrument._scope
    scope.set_property("Scene", "Fault", "unplugged-camera")
    gate.open()
    operator.settle()

    assert "camera" in operator.notice
    assert "Traceback" not in operator.notice
    assert not operator.scene.shutter_open
    assert window.banner.title.text() == "Incomplete"
    assert len(stored(operator).tile_files()) == 2

    scope.set_property("Scene", "Fault", "")
    operator.click(window.scan.start)
    operator.settle()
    assert operator.notice == ""
    assert window.banner.title.text() == "No focus found"
    assert window.banner.figures["Least focus"].text().endswith(" mm")


@pytest.mark.parametrize("ending", ["halt while paused", "close"])
def test_ending_in_mid_scan_loses_nothing(operate, gate, specimen_rig, ending):
    operator = operate(specimen_rig(Specimen="negative", Foci=""))
    window = operator.window
    gate.close_after(2)
    operator.start()
    operator.until(gate.reached.is_set)
    if ending == "close":
        window.close()
        assert window.isVisible()
        gate.open()
        operator.close()
    else:
        operator.click(window.scan.pause)
        operator.press(Qt.Key.Key_Escape)
        gate.open()
        operator.settle()
        assert operator.notice.startswith("Halted")
        assert window.scan.start.isEnabled()
    assert not operator.scene.shutter_open
    with writing_case(operator.console.book.path) as case:
        outcome = case.face("superior").recorded_outcome()
    assert len(outcome.tiles) == 2
    assert outcome.result.verdict == "incomplete"


def test_a_focus_is_reviewed_and_a_tile_retaken_during_the_scan(operate, gate, specimen_rig):
    operator = operate(specimen_rig())
    window, review = operator.window, operator.console.review
    gate.close_after(7)
    operator.start()
    operator.until(lambda: gate.reached.is_set() and review.view)
    operator.until(lambda: review.view.result.assessed_fraction > 0.7 and review.appraisal.foci)
    assert window.banner.title.text() == "Suspicious so far"
    operator.click(window.toolbar.tools["retake"])
    operator.click_at((700, -800))
    site = review.view.site_at((700, -800))
    operator.pick_row(window.foci.table, 0)
    operator.click(window.foci.reject)
    operator.until(lambda: operator.console.desk.idle)
    gate.open()
    operator.settle()

    face = stored(operator)
    assert len(face.takes()[site]) == 2
    assert [event["site"] for event in face.events("retake")] == [site]
    assert window.foci.table.topLevelItem(0).text(4) == "Rejected"
    assert window.banner.title.text() == "Suspicious"


def test_preview_exposure_jog_and_halt(operate, specimen_rig):
    operator = operate(specimen_rig())
    window, console = operator.window, operator.console
    operator.click(window.rig.previews["widefield"])
    operator.until(lambda: console.instrument.preview)
    assert operator.scene.shutter_open
    assert window.rig.warning.text() == ""
    assert window.rig.histogram.curve.isVisible()

    operator.type(window.rig.exposure, "200")
    operator.until(lambda: "saturated" in window.rig.warning.text())
    operator.type(window.rig.exposure, "20")
    for key in (Qt.Key.Key_Right, Qt.Key.Key_Up, Qt.Key.Key_PageUp):
        operator.press(key)
        operator.settle()
    assert console.rig_state.field.centre_xy == pytest.approx((200, -200), abs=10)
    assert console.rig_state.position_um[2] == pytest.approx(10, abs=1)

    operator.click(window.toolbar.tools["move"])
    operator.click_at((-900, 1500))
    operator.settle()
    assert console.rig_state.field.centre_xy == pytest.approx((-900, 1500), abs=40)

    operator.click(window.rig.previews["section"])
    operator.until(lambda: console.instrument.previewing == "section")
    operator.click(window.halt)
    operator.until(lambda: console.instrument.preview is None and not operator.scene.shutter_open)
    operator.press(Qt.Key.Key_Left)
    operator.settle()
    assert console.rig_state.field.centre_xy == pytest.approx((-1100, 1500), abs=40)
    assert not operator.scene.shutter_open
    assert operator.notice == ""


def test_the_drawn_area_is_forecast_and_scanned(operate, specimen_rig):
    operator = operate(specimen_rig())
    window = operator.window
    operator.click(window.scan.draw)
    operator.drag((-500, -1400), (0, 0), (1100, -200))
    operator.click(window.scan.meant)
    operator.settle()
    assert window.scan.sides[0].value() == pytest.approx(1.6, abs=0.11)
    assert window.scan.forecast.text().startswith("1 tile, about")

    operator.click(window.scan.start)
    operator.settle()
    (box,) = operator.console.review.view.mosaic.boxes.values()
    assert box.centre_xy == pytest.approx((300, -800), abs=50)

    operator.type(window.scan.face, "deep")
    assert operator.console.review.view is None
    assert not window.scan.meant.isChecked()
    operator.click(window.faces.chips["superior"])
    assert window.banner.title.text() == "Suspicious"


def test_what_cannot_be_scanned_is_refused_before_anything_is_written(operate, specimen_rig):
    operator = operate(specimen_rig())
    window = operator.window
    operator.type(window.scan.top, "inferior")
    operator.start()
    assert "different axis" in operator.notice
    operator.type(window.scan.top, "medial")
    operator.type(window.scan.sides[0], "140")
    operator.settle()
    assert "travel limits" in window.scan.forecast.text()
    operator.click(window.scan.start)
    operator.settle()
    assert "travel limits" in operator.notice
    assert not operator.console.book.faces
    assert not operator.console.book.path.exists()

    operator.type(window.scan.face, "lateral")
    assert window.scan.top.currentText() == ""


def test_a_calibration_of_another_camera_rules_out_scanning(operate, specimen_rig):
    operator = operate(specimen_rig(SensorWidth=512, SensorHeight=384))
    operator.start()
    operator.settle()
    assert "another setup" in operator.notice
    assert not operator.console.book.path.exists()
    assert operator.window.orders["Calibrate"].isEnabled()


def test_a_real_rig_of_unmeasured_geometry_shows_no_direction(operate, specimen_rig, monkeypatch):
    monkeypatch.setattr(loading, "is_simulated", lambda *_: False)
    operator = operate(specimen_rig(RigSeed=0, Foci="500@0:0"))
    window = operator.window
    assert "not calibrated" in operator.notice
    operator.type(window.scan.top, "anterior")
    operator.type(window.scan.right, "lateral")
    assert operator.console.orientation == {}
    operator.click(window.scan.meant)
    operator.start("1", "1")
    operator.settle()
    operator.pick_row(window.foci.table, 0)
    assert operator.console.orientation == {}
    words = window.banner.detail.text() + window.foci.place.text()
    assert not any(way in words for way in ("anterior", "posterior", "lateral", "medial"))
    assert not window.simulated.isVisible()


def test_a_manual_stage_asks_in_the_window(operate, specimen_rig):
    operator = operate(specimen_rig().model_copy(update={"stage": StageSettings(manual=True)}))
    window, console = operator.window, operator.console
    operator.click(window.scan.meant)
    operator.start("3", "1")
    operator.until(lambda: console.desk.question)
    operator.click(window.messages.cancel)
    operator.settle()
    assert stored(operator).recorded_outcome().result.verdict == "incomplete"

    operator.click(window.scan.start)
    asked = []
    while True:
        operator.until(lambda: console.desk.question or not console.scan)
        if not console.desk.question:
            break
        asked.append(window.messages.question.message.text())
        assert window.halt.isEnabled()
        operator.click(window.messages.confirm)
    assert len(asked) >= 2
    assert all(text.startswith("Move the stage") for text in asked)
    assert len(current_outcome(stored(operator)).tiles) == 2

    operator.press(Qt.Key.Key_Down)
    operator.until(lambda: console.desk.question)
    operator.click(window.halt)
    operator.settle()
    assert console.desk.question is None


def test_calibration_and_the_daily_check_run_from_the_menu(operate, specimen_rig, tmp_path):
    rig = specimen_rig(RigSeed=3, SensorWidth=512, SensorHeight=384)
    operator = operate(rig.model_copy(update={"records": tmp_path / "records"}))
    window = operator.window
    assert "not calibrated" in window.footer.rig.text()
    window.orders["Calibrate without beads"].trigger()
    operator.settle()
    assert operator.notice.startswith("The calibration passed")
    assert operator.console.desk.notice.document.is_file()
    assert operator.console.rig_state.geometry.mirrored
    window.orders["Daily check"].trigger()
    operator.settle()
    assert operator.notice == "The daily check passed."
    assert not operator.scene.shutter_open


def test_a_rig_that_cannot_load_leaves_the_window_usable(operate, specimen_rig, tmp_path):
    operator = operate(specimen_rig().model_copy(update={"config": tmp_path / "gone.cfg"}))
    assert "gone.cfg" in operator.notice
    assert not operator.window.scan.start.isEnabled()
    operator.window.orders["Use the simulated rig"].trigger()
    operator.until(lambda: operator.console.ready)
    assert operator.window.scan.start.isEnabled()
