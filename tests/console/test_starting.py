import os
import signal
import subprocess
import sys
import time

import pytest
from qtpy.QtCore import QTimer

from marginscope import open_case
from marginscope.console.display import display_available
from marginscope.console.widgets.window import ConsoleWindow

linux_only = pytest.mark.skipif(
    sys.platform != "linux", reason="Other systems always have a desktop"
)


@pytest.fixture
def closing_when(qapp):
    """Close the console's window once a condition on it holds."""
    timer = QTimer(interval=50)

    def arm(condition):
        def look():
            for window in qapp.topLevelWidgets():
                if isinstance(window, ConsoleWindow) and window.isVisible() and condition(window):
                    window.close()

        timer.timeout.connect(look)
        timer.start()

    yield arm
    timer.stop()


def test_the_demo_scans_in_the_window_what_it_scans_without(
    cli, tmp_path, monkeypatch, closing_when
):
    monkeypatch.setenv("DISPLAY", os.environ.get("DISPLAY", "offscreen"))
    closing_when(lambda window: window.banner.title.text() == "Suspicious")
    (shown,) = cli("demo", "--out", tmp_path / "a", "--json").json["faces"]
    (headless,) = cli("demo", "--headless", "--out", tmp_path / "b", "--json").json["faces"]
    assert (shown["verdict"], shown["tiles"]) == (headless["verdict"], headless["tiles"])
    assert shown["foci"][0]["place"] == headless["foci"][0]["place"]


def test_an_empty_console_writes_nothing(cli, tmp_path, monkeypatch, closing_when):
    monkeypatch.chdir(tmp_path)
    closing_when(lambda window: window.banner.title.text() == "No rig is connected")
    assert cli("console", "--json").json["faces"] == []
    assert not list(tmp_path.iterdir())


def test_what_is_neither_case_nor_slide_is_refused(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    for path, cause in ((tmp_path, "not a case"), (tmp_path / "notes.txt", "notes.txt")):
        outcome = cli("console", path)
        assert outcome.code == 1
        assert cause in outcome.err


@linux_only
def test_without_a_display_the_message_names_the_way_round(cli, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    assert not display_available()
    assert "marginscope scan" in cli("console").err


@linux_only
def test_a_platform_that_does_not_load_gives_the_command_that_installs_it(cli, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "absent")
    outcome = cli("console")
    assert outcome.code == 1
    assert "sudo apt-get install" in outcome.err
    assert "libxcb-cursor0" in outcome.err


def test_the_controller_needs_no_qt():
    code = "import sys, marginscope.console.wording; sys.exit('PySide6' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot send a catchable SIGTERM")
def test_a_request_to_terminate_records_the_scan_so_far(tmp_path):
    out = tmp_path / "case"
    command = [sys.executable, "-m", "marginscope", "demo", "--size-mm", "14x14", "--out", out]
    environment = {"DISPLAY": "offscreen", **os.environ}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(out.glob("faces/*/tiles/*.h5")):
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    outcome = open_case(out).faces[0].recorded_outcome()
    assert outcome.tiles
    assert outcome.result.verdict != "no-focus-found"
