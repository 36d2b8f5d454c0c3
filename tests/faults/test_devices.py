"""No fault of a device may end in a false "nothing found", or with the light on."""

import pytest

from marginscope import open_case
from marginscope.errors import DeviceError
from marginscope.scan.replay import current_outcome
from marginscope.simulator.scene import newest_scene
from tests.scanning import FOCUS_XY_UM, misses_um, scan, small_rig

OVER_THE_FOCUS = "@{}:{}".format(*FOCUS_XY_UM)
SPOILING = [
    "stale-frame",
    "rolling-shutter",
    "slow-slm",
    "blank-slm",
    "frozen-slm",
    "slm-out-of-step",
    "dead-lamp",
    "lamp-dip",
    "saturation",
    "weak-stain",
    "blur",
    "vibration",
    "defocus",
    "bubble",
    "stage-slip",
]
STOPPING = ["camera-timeout", "dropped-frame", "stalled-stage", "dead-lamp", "unplugged-camera"]


def faulty_rig(fault, **scene):
    return small_rig(Fault=fault, **scene).model_copy(update={"timeout_s": 0.5})


@pytest.mark.parametrize("fault", SPOILING)
def test_a_fault_over_the_focus_never_reads_as_nothing_found(tmp_path, fault):
    outcome = scan(tmp_path, faulty_rig(fault + OVER_THE_FOCUS, Foci="330" + OVER_THE_FOCUS))
    assert outcome.result.verdict in ("suspicious", "incomplete")
    assert not newest_scene().shutter_open


@pytest.mark.parametrize(
    "fault",
    [
        "camera-timeout@7x1",
        "camera-start@7x1",
        "dropped-frame@7x1",
        "stalled-stage@7x1",
        "frozen-slm@7x3",
        "blur@7x3",
        "dead-lamp@7x1",
        "slow-stage",
        "early-idle-xy",
        "early-idle-z",
        "shared-port",
    ],
)
def test_a_passing_fault_costs_nothing(tmp_path, fault):
    outcome = scan(tmp_path, faulty_rig(fault))
    assert misses_um(outcome) < 75
    assert outcome.result.assessed_fraction > 0.99


@pytest.mark.parametrize("fault", STOPPING)
def test_a_lasting_fault_stops_the_scan_which_can_be_resumed(tmp_path, fault):
    with pytest.raises(DeviceError):
        scan(tmp_path, faulty_rig(fault + "@7"))
    assert not newest_scene().shutter_open
    face = open_case(tmp_path).faces[0]
    assert face.tile_files()
    assert current_outcome(face).result.verdict != "no-focus-found"
    assert misses_um(scan(tmp_path, resume=True)) < 75


def test_retakes_are_bounded_and_all_kept(tmp_path):
    outcome = scan(tmp_path, faulty_rig("frozen-slm" + OVER_THE_FOCUS, Foci=""))
    assert max(map(len, open_case(tmp_path).faces[0].takes().values())) == 3
    assert outcome.result.verdict == "incomplete"
    assert "no pattern was seen" in " ".join(outcome.result.reasons)


def test_a_stage_that_slips_silently_is_noticed(tmp_path):
    outcome = scan(tmp_path, faulty_rig("stage-slip@8x1", Foci=""))
    assert outcome.result.verdict == "incomplete"
    assert "misplaced" in {tile.fault for tile in outcome.tiles}


def test_a_lamp_that_was_never_on_gives_incomplete(tmp_path):
    result = scan(tmp_path, faulty_rig("dead-lamp")).result
    assert (result.verdict, result.assessed_fraction) == ("incomplete", 0)
