"""No fault of a device may end in a false "nothing found", or with the light on."""

import time

import pytest

from marginscope import open_case
from marginscope.errors import DeviceError
from marginscope.scan.replay import current_outcome
from marginscope.simulator.readout import refuse_second_reads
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
IDENTITY_AFFINE = """
ConfigPixelSize,4x,Core,AutoShutter,0
PixelSize_um,4x,1.5
PixelSizeAffine,4x,1.0,0.0,0.0,0.0,1.0,0.0
"""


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


def test_an_identity_affine_is_named_before_the_scan_and_moves_no_tile(tmp_path):
    rig, config, cautions = small_rig(), tmp_path / "rig.cfg", []
    config.write_text(rig.config.read_text("utf-8") + IDENTITY_AFFINE, "utf-8")
    outcome = scan(
        tmp_path / "case",
        rig.model_copy(update={"config": config}),
        prepare=lambda scope: cautions.extend(scope.cautions),
    )
    assert "says 1.5 µm but its affine implies 1 µm" in cautions[0]
    assert misses_um(outcome) < 75
    assert outcome.result.assessed_fraction > 0.99


@pytest.mark.parametrize("true_um", [1.25, 2.2], ids=["gaps", "piled up"])
def test_a_pixel_size_that_is_not_the_calibrated_one_gives_no_all_clear(tmp_path, true_um):
    def change_objective(scope):
        scope.core.setProperty("Scene", "PixelSizeUm", true_um)

    rig = small_rig(Foci="", SensorWidth=1376, SensorHeight=1040, WidthMm=3.5, HeightMm=2.7)
    outcome = scan(tmp_path, rig, size_mm=(3.5, 2.7), prepare=change_objective)
    assert outcome.result.verdict != "no-focus-found"
    assert "do not match their neighbours" in " ".join(outcome.result.reasons)


def test_a_camera_whose_snap_can_be_read_only_once(tmp_path):
    rig = small_rig(Triggered=0)
    outcome = scan(tmp_path, rig, prepare=lambda scope: refuse_second_reads(scope.core))
    assert misses_um(outcome) < 75
    assert outcome.result.assessed_fraction > 0.99


def test_a_display_that_draws_ever_more_slowly_loses_no_tile(tmp_path):
    drawn = []

    def draw(*tile):
        drawn.append(tile)
        time.sleep(0.02 * len(drawn))

    outcome = scan(tmp_path, on_tile=draw)
    assert len(outcome.tiles) == len(open_case(tmp_path).faces[0].record.sites) <= len(drawn)
    assert misses_um(outcome) < 75
    assert outcome.result.assessed_fraction > 0.99
