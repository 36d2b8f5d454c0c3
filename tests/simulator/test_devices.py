import threading
import time

import numpy as np
import pytest
from numba.core import event
from scipy import ndimage

from marginscope.errors import InputError
from marginscope.simulator.scene import newest_scene


def assert_moved(before, after, shift_rc_px):
    inner = np.s_[40:-40, 40:-40]
    expected = ndimage.shift(before, shift_rc_px)[inner]
    assert (after[inner] - expected).std() < 0.05 * expected.std()


def test_every_device_says_that_it_is_simulated_and_cores_share_nothing(bench):
    one, other = bench(Specimen="glass"), bench(Specimen="uniform")
    for label in ("Camera", "SLM", "XY", "Z", "Shutter", "Channel", "Scene"):
        assert one.core.getProperty(label, "Simulated") == "yes"
    one.core.setXYPosition(10, 20)
    assert other.core.getXYPosition() == (0, 0)
    assert other.snap(255).mean() > 30 * one.snap(255).mean() > 0
    other.core.setShutterOpen(False)
    assert (one.get("ShutterOpen"), newest_scene().shutter_open) == (1, False)
    assert other.snap().mean() == pytest.approx(0, abs=0.1)


def test_the_camera_sees_any_image_on_the_slm(bench):
    rig = bench(Specimen="uniform", Vignetting=0)
    rows, columns = np.indices(rig.stripes(0).shape)
    spot = np.hypot(rows - rows.mean() + 20, columns - columns.mean() - 40) < 15
    frame = rig.snap(255 * spot)
    bright = np.argwhere(frame > frame.max() / 2)
    assert bright.mean(0) == pytest.approx((127.5 - 35, 167.5 + 70), abs=0.3)
    assert len(bright) == pytest.approx(spot.sum() * 1.75**2, rel=0.05)


def test_grey_response_exposure_binning_and_mirrors(bench):
    rig = bench(Specimen="uniform", SlmGamma=2.2, Noise="no")
    black, grey, white = (rig.snap(level).mean() for level in (0, 128, 255))
    assert (grey - black) / (white - black) == pytest.approx((128 / 255) ** 2.2, rel=0.01)
    rig.set(SlmBinary=1)
    assert [rig.snap(level).mean() for level in (127, 128)] == [black, white]
    rig.core.setExposure(2.5)
    rig.core.setProperty("Camera", "Binning", "2")
    assert rig.snap().shape == (128, 168)
    assert rig.snap().mean() == pytest.approx(white * 4 / 8, rel=0.01)


@pytest.mark.parametrize("on_upload", [0, 1])
def test_when_an_upload_shows(bench, on_upload):
    rig = bench(Specimen="uniform", SlmShowsOnUpload=on_upload)
    rig.core.setSLMPixelsTo("SLM", 255)
    assert (rig.snap().mean() > 1000) == on_upload
    rig.core.displaySLMImage("SLM")
    assert rig.snap().mean() > 1000


def test_an_slm_that_has_not_settled_still_shows_the_old_image(bench):
    rig = bench(Specimen="uniform", TimeScale=1, SettleMs=1e6)
    early = rig.snap(255).mean()
    rig.set(SettleMs=0)
    assert early < 0.05 * rig.snap().mean()


@pytest.mark.parametrize("seed", range(1, 9))
def test_the_picture_moves_as_the_hidden_geometry_says(bench, seed):
    steady = {"BacklashUm": 0, "StageErrorUm": 0, "Vignetting": 0, "Flicker": 0, "Noise": 0}
    rig = bench(Specimen="target", RigSeed=seed, **steady)
    before = rig.snap(255)
    rig.core.setXYPosition(30, 12)
    turn = np.exp(1j * np.radians(rig.get("RotationDeg") + 90 * rig.get("QuarterTurns")))
    way = -(30 + 12j) / turn / rig.get("PixelSizeUm")
    assert_moved(before, rig.snap(), (way.imag, -way.real if rig.get("Mirrored") else way.real))


def test_overrides_outlast_the_seed_and_bad_values_change_nothing(bench):
    rig = bench(SlmGamma="1.25", RigSeed="7")
    assert rig.get("PixelSizeUm") != 1.5
    for name, value in [("SlmGamma", -1), ("Seed", "many"), ("Foci", "300@5"), ("Stain", "inf")]:
        with pytest.raises(InputError, match=name):
            rig.set(**{name: value})
    assert rig.get("SlmGamma") == 1.25


def test_backlash_stage_error_and_displacement(bench):
    rig = bench(Specimen="target", BacklashUm=8, Vignetting=0, Noise=0)

    def arrive(via_x_um):
        rig.core.setXYPosition(via_x_um, 0)
        rig.core.setXYPosition(0, 0)
        assert rig.core.getXYPosition() == (0, 0)
        return rig.json("TruePositionUm")[0]

    assert (arrive(-100), arrive(100)) == (-4, 4)
    rig.set(BacklashUm=0, StageErrorUm=2)
    assert np.std([arrive(100) for _ in range(300)]) == pytest.approx(2, rel=0.15)
    before = rig.snap(255)
    rig.set(ShiftXUm=15)
    assert_moved(before, rig.snap(), (0, 10))


def test_an_operator_lands_near_the_place_but_not_on_it(bench):
    rig = bench(OperatorXYUm="400:-300", OperatorErrorUm=12)
    assert 0 < np.abs(np.subtract(rig.json("TruePositionUm"), (400, -300, 0))).max() <= 12


def test_moves_take_time_and_can_be_stopped(bench):
    rig = bench(TimeScale=1, StageSpeedMmS=1)
    rig.core.setXYPosition(100_000, 0)
    time.sleep(0.01)
    assert rig.core.deviceBusy("XY")
    assert rig.get("BusyS") == pytest.approx(100.012)
    rig.core.stop("XY")
    assert not rig.core.deviceBusy("XY")
    assert 0 < rig.core.getXYPosition()[0] < 100_000


def test_a_triggered_sequence_gives_the_frames_that_snaps_give(bench):
    rig = bench(Noise=0)
    assert np.array_equal(rig.sequence(), rig.triplet())
    rig.set(Triggered=0)
    assert rig.core.getSLMSequenceMaxLength("SLM") == 0


def test_continuous_acquisition_runs_until_stopped(bench):
    rig = bench()
    rig.core.startContinuousSequenceAcquisition(0)
    while rig.core.getRemainingImageCount() < 4:
        time.sleep(0.005)
    rig.core.stopSequenceAcquisition()
    assert not np.array_equal(rig.core.popNextImage(), rig.core.popNextImage())
    assert rig.get("Threads") == threading.current_thread().name


def test_flicker_and_bleaching(bench):
    rig = bench(Specimen="muscle", Bleaching=0.02)
    first, second = (rig.snap(255).mean() for _ in range(2))
    assert second / first == pytest.approx(0.98, abs=0.001)
    rig.set(Bleaching=0, Flicker=0.03)
    means = [rig.snap().mean() for _ in range(100)]
    assert np.std(means) / np.mean(means) == pytest.approx(0.03, rel=0.25)


def test_the_red_filter_brightens_muscle(bench):
    rig = bench(Specimen="muscle")
    green = rig.snap(128).mean()
    rig.core.setConfig("Channel", "Red")
    assert rig.snap().mean() > 1.5 * green


def test_replay_renders_four_tiles_that_join_and_books_the_tile_time(bench):
    rig = bench(Replay=1, ReplayPitchXUm=450, ReplayPitchYUm=330, Vignetting=0, Noise=0)
    tiles = {}
    for row, column in np.ndindex(4, 5):
        rig.core.setXYPosition(7 + 450 * column, -900 + 330 * row)
        tiles[row, column] = rig.triplet().mean(0)
    assert (rig.get("Frames"), rig.get("FramesRendered")) == (60, 12)
    np.testing.assert_allclose(tiles[2, 3][:, 300:], tiles[2, 4][:, :36], rtol=0.01, atol=1)
    np.testing.assert_allclose(tiles[1, 1][220:], tiles[2, 1][:36], rtol=0.01, atol=1)
    assert np.abs(tiles[0, 0] - tiles[0, 1]).mean() > 20
    rig.set(TimeScale=1, TileMs=50, BusyS=0)
    rig.core.setXYPosition(7, -900)
    rig.core.waitForDevice("XY")
    rig.triplet()
    assert rig.get("BusyS") == pytest.approx(0.05, rel=0.01)


def test_nothing_compiles_once_the_camera_is_up(bench):
    rig = bench(RigSeed=3, Mimics=2, Bubbles=1, ReliefUm=100, Fault="rolling-shutter@1x1")
    with event.install_recorder("numba:compile") as compiled:
        for change in ({}, {"Replay": 1}, {"Replay": 0, "Specimen": "beads-6"}):
            rig.set(**change)
            rig.triplet()
    assert not compiled.buffer
