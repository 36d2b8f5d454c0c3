import shutil
import subprocess
import sys

import pytest

from marginscope.errors import DeviceError
from marginscope.hardware.microscope import Microscope
from marginscope.hardware.unconnected import UnconnectedSLM
from marginscope.simulator import devices
from marginscope.simulator.scene import newest_scene


def with_config(rig, folder, edit, encoding="utf-8", **changes):
    path = folder / "rig é.cfg"
    path.write_bytes(edit(rig.config.read_text("utf-8")).encode(encoding))
    return rig.model_copy(update={"config": path, **changes})


def refusal(rig):
    with pytest.raises(DeviceError) as caught, Microscope(rig):
        pass
    return str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_a_cfg_as_windows_and_micro_manager_save_it(small_rig, tmp_path, encoding):
    extra = "# 1.5 µm pixels\nDelay,Shutter,5.0\nFocusDirection,Z,0\nProperty,Core,AutoShutter,1\n"
    rig = with_config(small_rig(), tmp_path, lambda t: (t + extra).replace("\n", "\r\n"), encoding)
    with Microscope(rig) as scope:
        assert not scope.core.getAutoShutter()
        assert scope.snap().shape == (192, 256)


def test_roles_are_found_from_the_devices(small_rig, tmp_path):
    def without_roles(text):
        return "\n".join(line for line in text.split("\n") if "#py Property,Core" not in line)

    with Microscope(with_config(small_rig(), tmp_path, without_roles)) as scope:
        assert vars(scope.roles) == {
            "camera": "Camera",
            "slm": "SLM",
            "xy": "XY",
            "z": "Z",
            "shutter": "Shutter",
        }


def test_devices_that_fail_to_start_are_all_named(small_rig, monkeypatch, capfd):
    def fail(device):
        raise OSError("COM3 is in use")

    monkeypatch.setattr(devices.XYStage, "initialize", fail)
    monkeypatch.setattr(devices.Camera, "initialize", fail)
    message = refusal(small_rig())
    assert "XY did not start: COM3 is in use" in message
    assert "Camera did not start" in message
    assert not newest_scene().shutter_open
    assert "Traceback" not in capfd.readouterr().err


def test_wrong_labels_and_properties_arrive_together(small_rig):
    rig = small_rig(devices={"xy": "Camera"}, limits={"z_um": None})
    message = refusal(rig.with_properties("Camera", Gian=2).with_properties("Lamp", On=1))
    for part in ("'Camera' is not", "z_um", "Gian", "[properties.Lamp]"):
        assert part in message


def test_missing_adapters_and_bad_lines_arrive_together(small_rig, tmp_path):
    extra = "Device,Cam,PVCAM,Camera-1\nDevice,G,GenericSLM,GenericSLM\nPixelSize_um,4x,1,5\n"
    message = refusal(with_config(small_rig(), tmp_path, lambda text: text + extra))
    for part in ("PVCAM", "test window", "decimals need a point", "mm_path"):
        assert part in message


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs a compiler")
def test_both_interface_versions_are_named(small_rig, tmp_path):
    source = b"long GetDeviceInterfaceVersion(void) { return 71; }"
    stub = tmp_path / "libmmgr_dal_Old.so.0"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", stub], input=source, check=True)
    rig = with_config(small_rig(), tmp_path, lambda t: t + "Device,A,Old,A\n", mm_path=tmp_path)
    assert "interface version 71, but this pymmcore needs version 75" in refusal(rig)


def test_the_test_window_is_told_by_its_size(demo_rig, monkeypatch):
    monkeypatch.setattr(UnconnectedSLM, "shape", lambda slm: (128, 128))
    assert "test window" in refusal(demo_rig)


def test_a_colour_camera_is_refused(demo_rig):
    assert "PixelType" in refusal(demo_rig.with_properties("Camera", PixelType="32bitRGB"))


def test_an_identity_affine_is_noticed(demo_rig, tmp_path):
    preset = (
        "ConfigPixelSize,4x,Objective,Label,4x\nPixelSize_um,4x,1.5\n"
        "PixelSizeAffine,4x,1.0,0.0,0.0,0.0,1.0,0.0\n"
    )
    with Microscope(with_config(demo_rig, tmp_path, lambda text: text + preset)) as scope:
        assert "implies 1 µm" in scope.cautions[0]
        assert not scope.geometry.measured
