import json
import tomllib

import pytest

from marginscope.files.shipped import shipped
from marginscope.hardware.rig import UNFILLED, load_rig

# The camera, XY stage, focus drive and SLM of each real configuration, read from its text.
ROLES = {
    "gently_MMConfig_tracking_screening": ("HamCam1", "XYStage:XY:31", None, None),
    "kmd_Zyla_Obis405_ASI_Stage": ("Andor Zyla 4.2", "ASI Stage", None, None),
    "kmd_ht-main-testing": ("Andor Zyla 4.2", "ASI XYStage", "Analog Z-Stage", None),
    "laikasu_MMConfig": (None, "TIXYDrive", "TIZDrive", None),
    "mmsite_All": ("ABSCam", "ASI_XY", "TIZDrive", None),
    "mmsite_MMConfig_ham": ("CAM", None, None, None),
    "nicolase_demoNicoLaseShutterAndSwitcher": ("DCam", None, None, None),
    "pertz_TiMoench_w_TTL_PrimeBSI": ("Camera", "TIXYDrive", "TIZDrive", "Mosaic3"),
    "qi2lab_SIM": ("HamamatsuHam_DCAM", "MicroDrive XY Stage", "TriggerScope-Focus", None),
    "qi2lab_sim_odt_nidaq_c1": (
        "HamamatsuHam_DCAM",
        "MicroDrive XY Stage",
        "MCL NanoDrive Z Stage",
        None,
    ),
}


@pytest.mark.parametrize("name", ROLES)
def test_drafts_of_real_configurations(cli, data, tmp_path, name):
    out = tmp_path / "rig.toml"
    draft = cli(
        "rig", "init", data / "micromanager_cfg" / f"{name}.cfg", "--out", out, "--json"
    ).json
    assert tuple(draft["roles"][role] for role in ("camera", "xy", "z", "slm")) == ROLES[name]
    written = tomllib.loads(out.read_text(encoding="utf-8"))
    assert written["devices"]["xy"] == (ROLES[name][1] or UNFILLED)
    assert written["pattern"].get("binary", False) == (ROLES[name][3] == "Mosaic3")
    checked = cli("rig", "check", out)
    assert checked.code == 1
    assert "limits.x_um" in checked.err
    assert "adapter" in checked.err


@pytest.mark.parametrize(
    ("line", "role"),
    [
        ("Prior,XYStage", "xy"),
        ("Prior,ZStage", "z"),
        ("Marzhauser,XY Stage", "xy"),
        ("ZeissCAN29,ZeissFocusAxis", "z"),
        ("LeicaDMI,FocusDrive", "z"),
        ("LeicaDMI,IL-Shutter", "shutter"),
        ("GenericSLM,GenericSLM", "slm"),
        ("MightexPolygon,Polygon400", "slm"),
        ("Andor,Andor", "camera"),
        ("BaslerPylon,BaslerCamera", "camera"),
        ("ASITiger,TigerCommHub", None),
        ("DemoCamera,DWheel", None),
    ],
)
def test_roles_are_told_from_names_in_the_adapter(cli, tmp_path, line, role):
    (tmp_path / "a.cfg").write_text(f'Device,My "thing",{line}\n')
    draft = cli("rig", "init", tmp_path / "a.cfg", "--out", tmp_path / "a.toml", "--json").json
    assert [key for key, label in draft["roles"].items() if label] == [role] * bool(role)
    assert tomllib.loads((tmp_path / "a.toml").read_text(encoding="utf-8"))["config"] == "a.cfg"


def test_a_draft_once_filled_in_passes_its_check(cli, demo_rig, tmp_path):
    out = tmp_path / "rig.toml"
    assert cli("rig", "init", demo_rig.config, "--out", out).code == 0
    assert "never overwritten" in cli("rig", "init", demo_rig.config, "--out", out).err
    text = out.read_text(encoding="utf-8").replace(f'size_um = "{UNFILLED}"', "size_um = 1.5")
    text = text.replace(f'_um = "{UNFILLED}"', "_um = [-300, 300]").replace(UNFILLED, "4x")
    out.write_text(text, encoding="utf-8")
    found = cli("rig", "check", out, "--json").json
    assert (found["ok"], found["simulated"]) == (True, True)
    assert any("No pattern was seen" in warning for warning in found["warnings"])


def test_a_manual_stage_leaves_nothing_to_fill_in_for_its_drives(cli, tmp_path):
    devices = "Device,C,Andor,Andor\nDevice,S,Prior,Shutter\nPixelSize_um,4x,1.5\n"
    (tmp_path / "a.cfg").write_text(devices)
    out = tmp_path / "rig.toml"
    assert "set manual = true" in cli("rig", "init", tmp_path / "a.cfg", "--out", out).out
    text = out.read_text(encoding="utf-8").replace("= false", "= true")
    for key, value in {"objective": '"4x"', "x_um": "[0, 9]", "y_um": "[0, 9]"}.items():
        text = text.replace(f'{key} = "{UNFILLED}"', f"{key} = {value}")
    out.write_text(text, encoding="utf-8")
    rig = load_rig(out)
    assert (rig.devices.xy, rig.devices.z, rig.limits.z_um) == (None, None, None)


def test_a_file_that_is_no_configuration(cli, tmp_path):
    (tmp_path / "a.cfg").write_text("[metadata]\nname = a\n")
    assert "names no device" in cli("rig", "init", tmp_path / "a.cfg", "--out", tmp_path / "a").err
    assert not (tmp_path / "a").exists()


def test_check_tries_every_device_whatever_fails_first(cli, tmp_path):
    text = (shipped("hardware_configs") / "simulated.toml").read_text(encoding="utf-8")
    text = text.replace('"simulated.cfg"', '"shipped:simulated.cfg"\ntimeout_s = 0.3')
    text += 'SensorWidth = 200\nTimeScale = 0\nFault = "stalled-stage; stalled-z; camera-start"\n'
    (tmp_path / "rig.toml").write_text(text, encoding="utf-8")
    outcome = cli("rig", "check", tmp_path / "rig.toml", "--json")
    found = json.loads(outcome.out)
    assert (outcome.code, found["ok"], list(found["working"])) == (1, False, ["model", "shutter"])
    for part in ("another setup", "camera failed", "XY is", "focus drive is"):
        assert part in outcome.err
