import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import ImageGrab

from marginscope.errors import DeviceError
from marginscope.hardware.microscope import Microscope

# macOS may have Xvfb from XQuartz, but its Qt cannot draw there.
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("Xvfb"), reason="needs Linux and Xvfb"
)


@pytest.fixture
def x_server(monkeypatch):
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "642x480x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        server.display = ":" + server.stdout.readline().decode().strip()
        monkeypatch.setenv("DISPLAY", server.display)
        monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
        yield server
        server.terminate()


@pytest.mark.parametrize("scale", ["1", "2"])
def test_the_screen_shows_each_image_pixel_for_pixel(small_rig, x_server, monkeypatch, scale):
    monkeypatch.setenv("QT_SCALE_FACTOR", scale)
    with Microscope(small_rig(devices={"slm_screen": "1"}, timeout_s=30)) as scope:
        assert scope.slm_shape == (480, 642)
        noise = np.random.default_rng(0).integers(256, size=scope.slm_shape, dtype=np.uint8)
        for image in (noise, *scope.stripes(12)):
            scope.snap_under(image)
            shown = np.asarray(ImageGrab.grab(xdisplay=x_server.display))
            assert (shown == image[..., None]).all()


def test_a_screen_that_disappears_stops_the_rig(small_rig, x_server):
    with Microscope(small_rig(devices={"slm_screen": "1"}, timeout_s=30)) as scope:
        x_server.terminate()
        x_server.wait()
        with pytest.raises(DeviceError, match="SLM failed"):
            scope.snap()


@pytest.mark.parametrize(
    ("screen", "scale", "advice"), [("auto", "1", "1: screen, 642 x 480"), ("1", "1.5", "100%")]
)
def test_an_unusable_screen_is_refused(small_rig, x_server, monkeypatch, screen, scale, advice):
    monkeypatch.setenv("QT_SCALE_FACTOR", scale)
    rig = small_rig(devices={"slm_screen": screen})
    with pytest.raises(DeviceError, match=advice), Microscope(rig):
        pass
