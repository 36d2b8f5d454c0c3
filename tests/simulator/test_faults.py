import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from marginscope.errors import InputError
from marginscope.simulator.faults import Fault, FaultPlan
from marginscope.simulator.readout import refuse_second_reads


@pytest.fixture
def rig(bench):
    return bench(Specimen="tumour", Noise=0)


def test_rules_strike_from_a_position_or_at_a_place_so_many_times():
    plan = FaultPlan("blur@3x2; dead-lamp@2, Bubble@250:-5.5")
    seen = []
    for x in range(0, 600, 100):
        plan.look_at((x - 60, -60, x + 60, 60), moved=True)
        seen.append([plan.strikes(f) for f in (Fault.BLUR, Fault.DEAD_LAMP, Fault.BUBBLE)])
    assert np.transpose(seen).tolist() == [
        [0, 0, 1, 1, 0, 0],
        [0, 1, 1, 1, 1, 1],
        [0, 0, 1, 1, 0, 0],
    ]
    assert plan.struck == {"blur": 2, "dead-lamp": 5, "bubble": 2}


@pytest.mark.parametrize(("text", "cause"), [("frozen@1", "frozen-slm"), ("blur@x", "Cannot read")])
def test_a_mistyped_fault_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        FaultPlan(text)


@pytest.mark.parametrize(
    ("fault", "least", "most"),
    [
        ("frozen-slm", 0, 0.001),
        ("blank-slm", 0, 0.001),
        ("dropped-frame", 0, 0.001),
        ("dead-lamp", 0, 0.001),
        ("weak-stain", 0.03, 0.05),
        ("bubble", 0.02, 0.05),
        ("defocus", 0, 0.1),
        ("slow-slm", 0.48, 0.52),
        ("rolling-shutter", 0.6, 0.8),
        ("lamp-dip", 0.59, 0.61),
    ],
)
def test_faults_that_weaken_the_section(rig, plain_section, fault, least, most):
    good = rig.triplet()
    rig.set(Fault=fault)
    assert least <= plain_section(rig.triplet()).mean() / plain_section(good).mean() <= most
    rig.set(Fault="")
    assert np.array_equal(rig.triplet(), good)


@pytest.mark.parametrize("fault", ["blur", "vibration"])
def test_faults_that_blur(rig, fault):
    sharp = rig.snap(255)
    rig.set(Fault=f"{fault}@1x1")
    assert np.diff(rig.snap()).std() < 0.5 * np.diff(sharp).std()
    assert np.array_equal(rig.snap(), sharp)


def test_saturation(rig):
    rig.set(Fault="saturation")
    assert (rig.triplet() == 3995).mean() > 0.9


@pytest.mark.parametrize("acquire", ["triplet", "sequence"])
@pytest.mark.parametrize("fault", ["slm-out-of-step", "stale-frame"])
def test_faults_that_show_each_pattern_one_frame_late(rig, fault, acquire):
    good = rig.triplet()
    rig.set(Fault=fault)
    assert np.array_equal(getattr(rig, acquire)(), good[[2, 0, 1]])


def test_a_stale_frame_shows_the_last_position_once(rig):
    rig.set(Fault="stale-frame@2x1")
    rig.core.setXYPosition(0, 0)
    first = rig.triplet()
    rig.core.setXYPosition(400, 0)
    spoilt, retake = rig.sequence(), rig.sequence()
    assert np.array_equal(spoilt, [first[2], *retake[1:]])
    assert rig.json("FaultsStruck") == {"stale-frame": 1}


def test_a_sequence_with_a_dropped_frame_is_short(rig):
    rig.set(Fault="dropped-frame@1x1")
    assert np.array_equal(rig.sequence(), rig.sequence()[1:])


@pytest.mark.parametrize(
    ("fault", "call"),
    [
        ("camera-timeout", lambda core: core.snapImage()),
        ("camera-start", lambda core: core.startSequenceAcquisition(1, 0, True)),
        ("unplugged-camera", lambda core: core.snapImage()),
        ("unplugged-slm", lambda core: core.displaySLMImage("SLM")),
        ("unplugged-xy", lambda core: core.getXYPosition()),
        ("unplugged-z", lambda core: core.setPosition(1)),
        ("unplugged-shutter", lambda core: core.setShutterOpen(True)),
        ("unplugged-channel", lambda core: core.setState("Channel", 1)),
    ],
)
def test_faults_that_raise_leave_the_light_on_and_pass(rig, fault, call):
    rig.set(Fault=f"{fault}@1x1")
    with pytest.raises((RuntimeError, TimeoutError)):
        call(rig.core)
    assert rig.get("ShutterOpen")
    call(rig.core)


def test_a_shared_port_garbles_a_second_threads_call(rig):
    rig.set(Fault="shared-port")
    rig.core.getXYPosition()
    with ThreadPoolExecutor(thread_name_prefix="window") as pool:
        assert "serial port" in str(pool.submit(rig.core.getXYPosition).exception())
    assert rig.get("Threads") == f"{threading.current_thread().name};window_0"


@pytest.mark.parametrize(("fault", "label"), [("stalled-stage", "XY"), ("stalled-z", "Z")])
def test_a_stalled_drive_stays_busy_half_way(rig, fault, label):
    rig.set(Fault=fault)
    rig.core.setXYPosition(100, 0)
    rig.core.setPosition(100)
    assert sorted(rig.json("TruePositionUm")) == [0, 50, 100]
    assert rig.core.deviceBusy(label)
    rig.core.stop(label)
    assert not rig.core.deviceBusy(label)


def test_a_drive_that_is_idle_too_soon_arrives_later(rig, monkeypatch):
    rig.set(Fault="early-idle-xy; early-idle-z")
    monkeypatch.setattr(time, "perf_counter", lambda: 1000.0)
    rig.core.setXYPosition(100, 0)
    rig.core.setPosition(40)
    assert not rig.core.deviceBusy("XY")
    assert not rig.core.deviceBusy("Z")
    assert rig.json("TruePositionUm") == [0, 0, 0]
    monkeypatch.setattr(time, "perf_counter", lambda: 1001.0)
    assert rig.json("TruePositionUm") == [100, 0, 40]


def test_a_slow_stage_outlasts_the_wait_and_blurs_the_frame(rig):
    sharp = rig.snap(255)
    rig.set(Fault="slow-stage", TimeScale=1)
    rig.core.setXYPosition(10, 0)
    assert rig.get("BusyS") > rig.core.getTimeoutMs() / 1000
    assert np.diff(rig.snap()).std() < 0.2 * np.diff(sharp).std()


def test_a_slipping_stage_reports_a_place_where_it_is_not(rig):
    rig.set(Fault="stage-slip@1x1")
    for x_um in (1000, 2000):
        rig.core.setXYPosition(x_um, 0)
        assert (rig.core.getXYPosition()[0], rig.json("TruePositionUm")[0]) == (x_um, x_um - 300)


def test_a_snap_that_can_be_read_only_once(rig):
    refuse_second_reads(rig.core)
    first = rig.snap(255)
    with pytest.raises(RuntimeError, match="buffer read failed"):
        rig.core.getImage()
    assert np.array_equal(rig.snap(), first)
