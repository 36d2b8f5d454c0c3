import _thread
import json
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

from marginscope.errors import DeviceError, InputError
from marginscope.hardware.microscope import Halted, Microscope
from marginscope.sectioning.estimation import estimate_pattern
from marginscope.simulator.scene import Scene, newest_scene

ROUTES = pytest.mark.parametrize("triggered", [0, 1], ids=["snaps", "sequence"])


def steps_deg(frames):
    phases = np.degrees(estimate_pattern(frames).phases_rad)
    return phases - phases[0]


def lit_tile(scope, *args):
    with scope.light():
        return scope.acquire(*args)


@ROUTES
@pytest.mark.parametrize("shows_on_upload", [0, 1])
@pytest.mark.parametrize("phases", [3, 5])
def test_each_frame_has_its_phase(small_rig, triggered, shows_on_upload, phases):
    rig = small_rig(Triggered=triggered, SlmShowsOnUpload=shows_on_upload, phases=phases)
    with Microscope(rig) as scope:
        assert scope.triggered == bool(triggered)
        for x_um in (0, 300, 600):
            scope.move_to((x_um, 0))
            frames = lit_tile(scope)
            assert steps_deg(frames) == pytest.approx(np.arange(phases) * 360 / phases, abs=1)
        assert (frames.dtype, frames.shape) == (np.uint16, (phases, 192, 256))
        assert scope.snap().mean() == pytest.approx(100, abs=1), "dark outside light()"


@ROUTES
def test_a_declined_tile_is_one_frame_and_the_next_is_whole(small_rig, triggered):
    with Microscope(small_rig(Triggered=triggered)) as scope:
        for wanted in (False, False, True, True):
            scope.move_to((scope.position()[0] + 100, 0))
            frames = lit_tile(scope, lambda frame, wanted=wanted: wanted)
            assert len(frames) == (3 if wanted else 1)
            if wanted:
                assert steps_deg(frames) == pytest.approx([0, 120, 240], abs=1)


def test_the_slm_is_given_its_settling_time(small_rig):
    rig = small_rig(Triggered=0, TimeScale=1, SettleMs=30, exposure_ms=5, settle_ms=31)
    with Microscope(rig) as scope:
        frames = lit_tile(scope)
        assert estimate_pattern(frames - 100.0).modulation > 0.8
        assert steps_deg(frames) == pytest.approx([0, 120, 240], abs=1)
        assert scope.waited_ms >= 31


def test_a_rolling_shutter_rules_out_sequences(small_rig):
    with Microscope(small_rig(camera={"readout_ms": 10})) as scope:
        assert not scope.triggered


@ROUTES
@pytest.mark.parametrize(
    "fault",
    ["camera-timeout", "camera-start", "dropped-frame", "unplugged-slm"],
)
def test_a_fault_is_a_device_error_with_the_light_off(small_rig, triggered, fault, capfd):
    with Microscope(small_rig(Triggered=triggered)) as scope:
        lit_tile(scope)
        scope.set_property("Scene", "Fault", fault)
        with pytest.raises(DeviceError):
            lit_tile(scope)
        assert not newest_scene().shutter_open
        scope.set_property("Scene", "Fault", "")
        assert steps_deg(lit_tile(scope)) == pytest.approx([0, 120, 240], abs=1)
    assert "Traceback" not in capfd.readouterr().err


@ROUTES
@pytest.mark.parametrize("declined", [False, True])
def test_a_leftover_frame_never_stands_for_a_new_position(small_rig, triggered, declined):
    with Microscope(small_rig(Triggered=triggered, Specimen="glass")) as scope:
        lit_tile(scope, lambda frame: not declined)
        scope.set_property("Scene", "Specimen", "uniform")
        scope.set_property("Scene", "Fault", "stale-frame@1x1")
        scope.move_to((500, 0))
        frames = lit_tile(scope)
        assert newest_scene().faults.struck
        assert frames.mean(axis=(1, 2)).min() > 500


@ROUTES
@pytest.mark.parametrize("strikes", ["", "x1"], ids=["for good", "once"])
def test_a_camera_that_falls_one_frame_behind(small_rig, triggered, strikes):
    with Microscope(small_rig(Triggered=triggered)) as scope:
        phase_rad = estimate_pattern(lit_tile(scope)).phases_rad[0]
        scope.set_property("Scene", "Fault", f"stale-frame@1{strikes}")
        for x_um, specimen in [(100, "uniform"), (200, "glass"), (300, "uniform")]:
            scope.set_property("Scene", "Specimen", specimen)
            scope.move_to((x_um, 0))
            before = newest_scene().frames
            frames = lit_tile(scope)
            assert ((frames.mean(axis=(1, 2)) > 500) == (specimen == "uniform")).all()
        assert estimate_pattern(frames).phases_rad[0] == pytest.approx(phase_rad, abs=0.05)
        assert newest_scene().frames - before == (3 if strikes else 6)


@ROUTES
def test_a_hung_camera_is_left_behind(small_rig, triggered, monkeypatch):
    release = threading.Event()
    try:
        with Microscope(small_rig(Triggered=triggered, timeout_s=0.4)) as scope:
            monkeypatch.setattr(Scene, "take_frame", lambda *_, **__: release.wait() and None)
            with pytest.raises(DeviceError, match="camera"):
                lit_tile(scope)
            assert not newest_scene().shutter_open
    finally:
        release.set()


def test_a_retake_after_a_hang_is_lit_again(small_rig, monkeypatch):
    release, take_frame = threading.Event(), Scene.take_frame
    with Microscope(small_rig(Triggered=0, timeout_s=0.3)) as scope, scope.light():
        monkeypatch.setattr(Scene, "take_frame", lambda *_, **__: release.wait() and None)
        with pytest.raises(DeviceError, match="did not answer"):
            scope.acquire()
        assert not newest_scene().shutter_open
        monkeypatch.setattr(Scene, "take_frame", take_frame)
        release.set()
        assert scope.acquire().mean(axis=(1, 2)).min() > 500


def test_work_that_was_interrupted_commands_nothing_more(small_rig):
    release, finished = threading.Event(), threading.Event()
    with Microscope(small_rig()) as scope:

        def work():
            try:
                with scope.light():
                    _thread.interrupt_main()
                    release.wait()
                    scope.move_to((500, 0))
            finally:
                finished.set()

        with pytest.raises(KeyboardInterrupt):
            scope.run(work)
        assert not newest_scene().shutter_open
        release.set()
        finished.wait()
        assert scope.position() == (0, 0, 0)
        assert scope.snap().mean() == pytest.approx(100, abs=1)


def test_a_request_to_terminate_closes_the_shutter(small_rig):
    with pytest.raises(SystemExit), Microscope(small_rig()) as scope, scope.light():
        signal.raise_signal(signal.SIGTERM)
    assert not newest_scene().shutter_open
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_python_exits_although_the_camera_hangs(tmp_path):
    script = """
import logging, threading
from marginscope.errors import DeviceError
from marginscope.hardware.microscope import Microscope
from marginscope.hardware.rig import simulated_rig
from marginscope.simulator.scene import Scene
Scene.take_frame = lambda *_, **__: threading.Event().wait()
try:
    with Microscope(simulated_rig().model_copy(update={"timeout_s": 0.3})) as scope:
        scope.snap()
except DeviceError:
    print(logging.root.level)
"""
    home = dict.fromkeys(["HOME", "XDG_DATA_HOME", "USERPROFILE"], str(tmp_path))
    run = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, env=os.environ | home, timeout=200
    )
    assert (run.returncode, run.stdout.strip(), run.stderr) == (0, b"30", b"")
    assert not list(tmp_path.rglob("*.log")), "pymmcore-plus must not open its log"


@pytest.mark.parametrize("target", [((50_001, 0), None), ((0, np.nan), None), ((10, 10), -1501)])
def test_moves_past_the_limits_are_refused_whole(small_rig, target):
    with Microscope(small_rig()) as scope:
        assert not scope.can_reach(*target)
        with pytest.raises(DeviceError, match="travel limits"):
            scope.move_to(*target)
        assert scope.position() == (0, 0, 0)


@pytest.mark.parametrize("fault", ["early-idle-xy", "early-idle-z"])
def test_a_drive_that_claims_to_be_idle_is_read_back(small_rig, fault):
    with Microscope(small_rig(Fault=fault)) as scope:
        assert scope.move_to((900, 400), 50) == pytest.approx((900, 400, 50), abs=2)


@pytest.mark.parametrize("fault", ["stalled-stage", "stalled-z"])
def test_a_stalled_drive_is_stopped_and_reported(small_rig, fault):
    with Microscope(small_rig(Fault=fault, timeout_s=0.3)) as scope:
        with pytest.raises(DeviceError, match="did not arrive"):
            scope.move_to((900, 400), 50)
        assert not newest_scene().xy.busy
        assert not newest_scene().z.busy


def test_a_long_move_gets_time_by_its_distance(small_rig):
    rig = small_rig(TimeScale=1, StageSpeedMmS=20, timeout_s=0.3, stage={"speed_um_per_s": 20_000})
    with Microscope(rig) as scope:
        assert scope.move_to((16_000, 0))[0] == 16_000


def test_backlash_is_cancelled_from_either_side(small_rig):
    with Microscope(small_rig(BacklashUm=8)) as scope:
        scope.set_backlash((8, 8))
        for target in [(500, 300), (0, 300), (1, 299), (700, 0), (700, 900)]:
            assert scope.move_to(target)[:2] == pytest.approx(target)
            assert newest_scene().true_position_um[:2] == pytest.approx(target)


def test_a_reversed_axis_keeps_the_controllers_limits(small_rig):
    rig = small_rig(stage={"reverse_x": True}, limits={"x_um": (0, 1000)})
    with Microscope(rig) as scope:
        assert scope.move_to((-400, 50))[:2] == (-400, 50)
        assert tuple(newest_scene().true_position_um[:2]) == (400, 50)
        assert not scope.can_reach((400, 0))


@pytest.mark.parametrize("how", ["halt", "ctrl-c"])
def test_stopping_in_mid_move_ends_motion_and_light(small_rig, how):
    rig = small_rig(TimeScale=1, StageSpeedMmS=0.1, stage={"speed_um_per_s": 100})
    with Microscope(rig) as scope:
        stop = {"halt": scope.halt, "ctrl-c": _thread.interrupt_main}[how]

        def long_move():
            with scope.light():
                scope.start_move((40_000, 0))
                threading.Timer(0.1, stop).start()
                scope.finish_move()

        with pytest.raises(Halted if how == "halt" else KeyboardInterrupt):
            long_move()
        assert not newest_scene().shutter_open
        assert not newest_scene().xy.busy
        if how == "halt":
            with pytest.raises(Halted):
                lit_tile(scope)
            scope.rearm()
        assert 0 < scope.position()[0] < 40_000


@pytest.mark.parametrize("take", [Microscope.snap, Microscope.acquire])
def test_a_halt_does_not_wait_for_a_long_exposure(small_rig, take):
    with Microscope(small_rig(TimeScale=1, timeout_s=0.3, exposure_ms=50_000)) as scope:
        threading.Timer(0.1, scope.halt).start()
        with pytest.raises(Halted), scope.light():
            take(scope)
        assert not newest_scene().shutter_open


def test_a_halt_acts_while_no_call_is_under_way(small_rig):
    with Microscope(small_rig()) as scope, scope.light():
        scope.halt()
        assert not scope.run(lambda: newest_scene().shutter_open, haltable=False)


def test_a_shutter_that_will_not_close_is_said_so(small_rig):
    with Microscope(small_rig()) as scope:
        with pytest.raises(DeviceError, match="light may still be on"), scope.light():
            scope.set_property("Scene", "Fault", "unplugged-shutter")
        scope.set_property("Scene", "Fault", "")
    assert not newest_scene().shutter_open


def test_every_command_comes_from_one_thread(small_rig):
    with Microscope(small_rig(Fault="shared-port")) as scope:
        scope.move_to((100, 100), 5)
        other = threading.Thread(target=scope.position)
        other.start()
        other.join()
        lit_tile(scope)
        assert scope.get_property("Scene", "Threads") == "devices"
        assert not json.loads(scope.get_property("Scene", "FaultsStruck"))


def test_a_manual_stage_asks_for_each_new_position(small_rig):
    asked = []
    with Microscope(small_rig(stage={"manual": True}), asked.append) as scope:
        for target in [(0, 0), (1800, 0), (1800, 0), (1800, -1300)]:
            assert scope.move_to(target)[:2] == target
        assert newest_scene().true_position_um[:2] == pytest.approx(target, abs=13)
    assert len(asked) == 2
    assert "+0.000 mm in x and -1.300 mm in y" in asked[1]


def test_the_second_channel_is_switched_back(small_rig):
    channel = {"device": "Channel", "main": "Green", "second": "Red", "exposure_ms": 7}
    with Microscope(small_rig(Specimen="muscle", second_channel=channel)) as scope, scope.light():
        green = scope.snap(None).astype(float)
        red = scope.snap_second_channel()
        assert (newest_scene().red, scope.exposure_ms) == (False, 20)
        assert not np.allclose((red - 100.0) / 7, (green - 100) / 20, rtol=0.2)


def test_compiled_demo_devices(demo_rig):
    with Microscope(demo_rig) as scope:
        assert scope.simulated
        assert scope.sensor.saturation_counts == 4095
        assert scope.move_to((300, -200), 12) == pytest.approx((300, -200, 12), abs=0.1)
        with scope.light():
            assert scope.shutter_is_open()
            assert scope.acquire().shape == (3, 1040, 1376)
        assert not scope.shutter_is_open()


def test_a_manual_stage_without_an_operator_stops(demo_rig):
    manual = demo_rig.stage.model_copy(update={"manual": True})
    with (
        Microscope(demo_rig.model_copy(update={"stage": manual})) as scope,
        pytest.raises(InputError, match="needs an operator"),
    ):
        scope.move_to((100, 0))
