import json
import math
import shutil

import numpy as np
import pytest
import shapely
from PIL import Image
from qtpy.QtCore import Qt
from qtpy.QtGui import QImage
from qtpy.QtWidgets import QFileDialog

from marginscope import open_case
from marginscope.calibration.record import commission
from marginscope.cases.case import writing_case
from marginscope.hardware.microscope import Microscope
from marginscope.images.regions import read_regions
from marginscope.scan.layers import face_renderer
from marginscope.scan.pictures import as_grey
from marginscope.scan.plan import FaceRequest
from marginscope.scan.run import scan_face

FOCUS_XY_UM = (300, -800)
SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0.1)])


@pytest.fixture(scope="module")
def scanned(tmp_path_factory, specimen_rig):
    path = tmp_path_factory.mktemp("scanned") / "case"
    with Microscope(specimen_rig()) as scope, writing_case(path, "R-1") as case:
        scan_face(scope, commission(scope), case, FaceRequest("deep", (3, 5), (0, 0)))
    return path


@pytest.fixture
def case(scanned, tmp_path):
    return shutil.copytree(scanned, tmp_path / "copy é")


def rgb(image):
    image = image.convertToFormat(QImage.Format.Format_RGBX8888)
    return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3].copy()


def patch(operator, xy, half_px=12):
    point = operator.window.viewer.lens.point(xy).toPoint()
    rows, columns = (slice(at - half_px, at + half_px) for at in (point.y(), point.x()))
    return rgb(operator.screen())[rows, columns].astype(float)


def zoom_to_focus(operator):
    operator.pick_row(operator.window.foci.table, 0)
    viewer = operator.window.viewer
    operator.until(lambda: not viewer.gliding)
    assert math.dist(viewer.view.centre_xy, FOCUS_XY_UM) < 150
    assert viewer.view.height < 1500


def test_a_click_zooms_to_the_nuclei_that_were_scored(operate, case):
    operator = operate(case=case)
    operator.window.toolbar.opacity.setValue(0)
    zoom_to_focus(operator)
    face = open_case(case).face("deep")
    outcome, lens = face.recorded_outcome(), operator.window.viewer.lens
    x_px, y_px = np.subtract(FOCUS_XY_UM, outcome.origin_xy_um) / face.record.pixel_size_um
    half = round(40 * lens.pixel / face.record.pixel_size_um)
    window = round(y_px) - half, round(x_px) - half, 2 * half, 2 * half
    exported = as_grey(face_renderer(face, outcome).read_window(*window), outcome.scale)
    expected = np.array(Image.fromarray(exported).resize((80, 80), Image.Resampling.BILINEAR))
    seen = patch(operator, FOCUS_XY_UM, 40)[..., 1]
    assert np.corrcoef(seen.ravel(), expected.ravel())[0, 1] > 0.7


def test_each_layer_shows_something_of_its_own(operate, case):
    operator = operate(case=case)
    toolbar = operator.window.toolbar
    toolbar.opacity.setValue(0)
    zoom_to_focus(operator)
    seen = {}
    for layer, control in toolbar.layers.items():
        operator.click(control)
        seen[layer] = patch(operator, FOCUS_XY_UM, 40)
    red, green, blue = np.moveaxis(np.array(list(seen.values())), -1, 0)
    assert (red[:2] == blue[:2]).all()
    assert green[1].std() / green[1].mean() < green[0].std() / green[0].mean()
    assert 0.05 < np.mean(green[2] > blue[2] + 50) < 0.7
    assert green[3].mean() < min(red[3].mean(), blue[3].mean())


def test_a_damaged_tile_is_hatched_at_any_opacity(operate, case):
    face = open_case(case).face("deep")
    (face.tile_folder / face.takes()[2][0]).write_bytes(b"torn")
    middle = tuple(np.add(face.record.sites[2].xy_um, (1000, 780)))
    operator = operate(case=case)
    operator.window.toolbar.opacity.setValue(0)
    hatched = patch(operator, middle)
    assert 0.1 < np.mean(hatched[..., 2] > hatched[..., 0] + 50) < 0.4
    assert operator.hover(middle) == "Not assessed: the stored tile is damaged"
    assert operator.hover((-400, 1000)).startswith("Tumour probability 0.")
    assert "damaged" in operator.window.foci.unseen.text()
    assert operator.window.banner.title.text() != "No focus found"


def test_a_trial_threshold_changes_the_list_and_never_the_verdict(operate, case):
    operator = operate(case=case)
    window = operator.window
    operator.type(window.foci.threshold, "0.02")
    operator.settle()
    count = len(operator.console.review.appraisal.foci)
    assert count > 1
    assert f"{count} foci" in window.messages.trial.message.text()
    assert window.banner.figures["Foci"].text() == "1"
    assert not window.foci.accept.isEnabled()
    face = open_case(case).face("deep")
    assert len(face.result_folders()) == 1
    assert [event["threshold"] for event in face.events("threshold_tried")] == [0.02]
    operator.click(window.foci.reset)
    assert len(operator.console.review.appraisal.foci) == 1
    assert not window.messages.trial.isVisible()


def test_a_decision_on_a_locked_case_is_refused_aloud(operate, case):
    operator = operate(case=case)
    operator.pick_row(operator.window.foci.table, 0)
    with writing_case(case):
        operator.click(operator.window.foci.reject)
        operator.settle()
    assert "Another program" in operator.notice
    assert operator.window.foci.table.topLevelItem(0).text(4) == ""


def test_a_case_made_from_files_is_shown_but_never_drives_the_stage(
    operate, cli, specimen_rig, tmp_path
):
    section = np.random.default_rng(0).integers(100, 900, (61, 83), np.uint16)
    Image.fromarray(section).save(source := tmp_path / "section.tif")
    options = "--phases", 1, "--pixel-size-um", 0.7, "--out", tmp_path / "made"
    assert cli("process", source, *options).code == 0
    operator = operate(specimen_rig(), tmp_path / "made")
    toolbar = operator.window.toolbar
    for control in toolbar.layers.values():
        operator.click(control)
        assert patch(operator, operator.console.review.extent.centre_xy).mean() > 30
    assert operator.notice == ""
    assert not toolbar.tools["move"].isEnabled()
    assert not toolbar.tools["retake"].isEnabled()
    assert not operator.window.simulated.isVisible()


def test_the_ruler_measures(operate, case):
    operator = operate(case=case)
    operator.click(operator.window.toolbar.tools["ruler"])
    operator.drag((-600, -800), (0, 0), (600, 800))
    length, unit = operator.window.viewer.ruler_text.split()
    assert (float(length), unit) == (pytest.approx(2.0, abs=0.03), "mm")


def test_driving_to_a_focus_and_retaking_its_tile(operate, case, specimen_rig):
    operator = operate(specimen_rig(), case)
    window = operator.window
    operator.pick_row(window.foci.table, 0)
    operator.click(window.foci.drive)
    operator.settle()
    assert math.dist(operator.console.rig_state.position_um[:2], FOCUS_XY_UM) < 150
    assert "still lies as it was scanned" in operator.notice

    operator.until(lambda: not window.viewer.gliding)
    operator.click(window.toolbar.tools["retake"])
    operator.click_at(FOCUS_XY_UM)
    operator.settle()
    face = open_case(case).face("deep")
    site = operator.console.review.view.site_at(FOCUS_XY_UM)
    assert list(face.takes()[site]) == [0, 1]
    assert operator.console.review.view.mosaic.pixels.files[site] == face.takes()[site][1]
    assert len(face.result_folders()) == 2


def test_regions_on_a_face_are_saved_in_mosaic_pixels(operate, case):
    operator = operate(case=case)
    window = operator.window
    operator.click(window.toolbar.tools["region"])
    operator.drag(*(SQUARE * 800 + (-100, -1200)))
    operator.type(window.regions.kind, "Normal")
    operator.drag(*(SQUARE * 600 + (-600, 500)))
    operator.settle()
    face = open_case(case).face("deep")
    tumour, normal = read_regions(face.regions_path)
    focus, size_um = face.recorded_outcome().result.foci[0], face.record.pixel_size_um
    assert (tumour.label, normal.label) == ("Tumor", "Normal")
    assert tumour.geometry.contains(shapely.Point(focus.x_um / size_um, focus.y_um / size_um))
    assert tumour.geometry.area * size_um**2 == pytest.approx(800**2, rel=0.08)

    operator.pick_row(window.regions.table, 0)
    operator.click(window.regions.delete)
    operator.settle()
    assert [region.label for region in read_regions(face.regions_path)] == ["Normal"]
    assert len(face.events("region_drawn")) == 2


def test_regions_on_a_slide_join_those_that_qupath_wrote(operate, tmp_path):
    slide = tmp_path / "slide.png"
    pixels = np.full((900, 1200, 3), 240, np.uint8)
    pixels[200:500, 700:1000] = (200, 40, 90)
    Image.fromarray(pixels).save(slide)
    earlier = {
        "type": "Feature",
        "geometry": shapely.box(10, 10, 90, 90).__geo_interface__,
        "properties": {"classification": {"name": "Stroma"}, "measurements": {"Area": 6400.0}},
    }
    slide.with_suffix(".geojson").write_text(json.dumps([earlier]))
    operator = operate()
    window = operator.window
    window.orders["Open slide…"].trigger()
    dialog = window.findChild(QFileDialog)
    assert not dialog.isModal()
    dialog.selectFile(str(slide))
    dialog.accept()
    operator.settle()
    assert patch(operator, (850, 350)).mean(axis=(0, 1)) == pytest.approx((200, 40, 90), abs=1)

    operator.click(window.toolbar.tools["region"])
    operator.type(window.regions.kind, "Vessel")
    operator.drag(*(SQUARE * 300 + (700, 200)))
    operator.settle()
    kept, _ = json.loads(slide.with_suffix(".geojson").read_text())["features"]
    assert kept["properties"] == earlier["properties"]
    vessel = read_regions(slide.with_suffix(".geojson"))[1]
    assert vessel.label == "Vessel"
    assert vessel.geometry.bounds == pytest.approx((700, 200, 1000, 500), abs=4)

    operator.console.review.save_regions_as(slide)
    operator.settle()
    assert "never overwritten" in operator.notice
    operator.console.review.save_regions_as(tmp_path / "mine.geojson")
    operator.settle()
    assert len(read_regions(tmp_path / "mine.geojson")) == 2


def test_a_regions_file_that_cannot_be_read_is_never_replaced(operate, case):
    path = open_case(case).face("deep").regions_path
    path.write_text("{ not json")
    operator = operate(case=case)
    operator.click(operator.window.toolbar.tools["region"])
    operator.drag(*(SQUARE * 800))
    operator.settle()
    assert "regions.geojson" in operator.notice
    assert path.read_text() == "{ not json"


def test_a_scanner_s_slide_opens_at_its_own_scale(operate, data, tmp_path):
    slide = shutil.copy(data / "slide_formats" / "cmu-1-small-region.svs", tmp_path / "a.svs")
    operator = operate()
    operator.console.open_slide(slide)
    operator.settle()
    assert "0.499 µm" in operator.window.banner.detail.text()
    operator.press(Qt.Key.Key_Plus)
    operator.until(lambda: not operator.window.viewer.gliding)
    red, green, _ = patch(operator, operator.window.viewer.view.centre_xy, 50).mean(axis=(0, 1))
    assert red > green + 15


@pytest.mark.parametrize("size", [(1366, 700), (1920, 1080)])
def test_the_window_fits_the_screen(operate, case, specimen_rig, size):
    operator = operate(specimen_rig(), case)
    window = operator.window
    operator.console.set_case_id("W" * 300)
    window.resize(*size)
    operator.qtbot.wait(60)
    assert (window.width(), window.height()) == size
    for control in (window.halt, window.scan.stop, window.rig.focus, window.foci.accept):
        assert control.visibleRegion().boundingRect() == control.rect()
