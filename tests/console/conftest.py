import threading
from contextlib import ExitStack

import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

from marginscope.console.app import showing
from marginscope.console.controller import Console
from marginscope.console.desk import Meter
from marginscope.hardware.rig import simulated_rig
from marginscope.simulator.scene import newest_scene

LEFT = Qt.MouseButton.LeftButton


def specimen_rig(**scene):
    """Eight tiles on the calibrated rig, with one focus 0.3 mm right of and 0.8 mm above centre."""
    defaults = {"Specimen": "positive", "Seed": 1, "WidthMm": 3, "HeightMm": 5, "TimeScale": 0}
    return simulated_rig(**defaults | {"Foci": "500@300:-800"} | scene)


class Operator:
    """Works the window with the mouse and the keyboard."""

    def __init__(self, qtbot, window):
        self.qtbot, self.window, self.console = qtbot, window, window.console

    @property
    def scene(self):
        return newest_scene()

    @property
    def notice(self):
        strip = self.window.messages.notice
        return strip.message.text() if strip.isVisible() else ""

    def until(self, condition):
        """The generous limit allows for compiling kernels on a busy machine."""
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=240_000)
        self.window.refresh()

    def settle(self):
        instrument, desk = self.console.instrument, self.console.desk
        for _ in range(2):
            self.until(lambda: desk.idle and not (instrument and instrument.activity))

    def click(self, control):
        assert control.isVisible()
        assert control.isEnabled()
        QTest.mouseClick(control, LEFT, pos=QPoint(8, control.height() // 2))
        self.window.refresh()

    def type(self, control, text):
        assert control.isEnabled()
        line = control.lineEdit() if hasattr(control, "lineEdit") else control
        control.setFocus()
        line.selectAll()
        QTest.keyClicks(control, text)
        self.window.viewer.setFocus()
        self.window.refresh()

    def press(self, key):
        QTest.keyClick(self.window.viewer, key)

    def pick_row(self, table, index):
        middle = table.visualItemRect(table.topLevelItem(index)).center()
        QTest.mouseClick(table.viewport(), LEFT, pos=middle)
        self.window.refresh()

    def hover(self, xy):
        # pyqtgraph drops mouse moves that come faster than a hundred a second.
        self.qtbot.wait(15)
        QTest.mouseMove(self.window.viewer.viewport(), self._on_screen(xy))
        self.window.viewer.viewport().repaint()
        return self.window.viewer.hover_text

    def click_at(self, xy):
        QTest.mouseClick(self.window.viewer.viewport(), LEFT, pos=self._on_screen(xy))

    def drag(self, *points_xy):
        viewport = self.window.viewer.viewport()
        self.hover(points_xy[0])
        QTest.mousePress(viewport, LEFT, pos=self._on_screen(points_xy[0]))
        for xy in points_xy[1:]:
            self.hover(xy)
        QTest.mouseRelease(viewport, LEFT, pos=self._on_screen(points_xy[-1]))
        self.window.refresh()

    def screen(self):
        """The viewer as an image, once it is sharp."""
        viewport = self.window.viewer.viewport()
        self.window.refresh()
        viewport.repaint()
        self.until(lambda: self.console.review.pyramid.sharp)
        return viewport.grab().toImage()

    def start(self, width="3", height="5"):
        self.type(self.window.scan.sides[0], width)
        self.type(self.window.scan.sides[1], height)
        self.click(self.window.scan.start)

    def close(self):
        self.window.close()
        self.qtbot.waitUntil(lambda: not self.window.isVisible(), timeout=240_000)

    def _on_screen(self, xy):
        return self.window.viewer.lens.point(xy).toPoint()


@pytest.fixture(name="specimen_rig", scope="session")
def specimen_rig_fixture():
    return specimen_rig


@pytest.fixture
def operate(qtbot, tmp_path):
    """Open a console as `run_console` does, and give its operator."""
    with ExitStack() as stack:

        def open_console(rig=None, case=None):
            console = Console(rig, case or tmp_path / "case")
            stack.callback(console.close)
            window = stack.enter_context(showing(console))
            operator = Operator(qtbot, window)
            stack.callback(operator.close)
            stack.callback(console.halt)
            with qtbot.waitActive(window):
                window.show()
            operator.settle()
            return operator

        yield open_console


class Gate:
    def __init__(self):
        self.after = None
        self.reached, self._opened = threading.Event(), threading.Event()

    def close_after(self, tiles):
        self.reached.clear()
        self._opened.clear()
        self.after = tiles

    def open(self):
        self.after = None
        self._opened.set()

    def pass_through(self, step, done):
        if step == "Scanning" and self.after is not None and done >= self.after:
            self.reached.set()
            self._opened.wait()


@pytest.fixture
def gate(operate, monkeypatch):
    """Holds a scan between two tiles, so that a test acts at a known point at any speed."""
    gate, report = Gate(), Meter.__call__

    def gated(meter, step, done, total):
        report(meter, step, done, total)
        gate.pass_through(step, done)

    monkeypatch.setattr(Meter, "__call__", gated)
    yield gate
    gate.open()
