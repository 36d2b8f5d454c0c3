"""The left panel's lower half: live preview, exposure and the stage."""

from functools import partial

import numpy as np
import pyqtgraph as pg
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QGridLayout, QSizePolicy, QWidget

from marginscope.console.controller import Console
from marginscope.console.palette import BLUE, CANVAS, YELLOW
from marginscope.console.preview import Preview
from marginscope.console.tile_pixels import Channel
from marginscope.console.widgets.controls import (
    button,
    choice,
    column,
    field,
    heading,
    label,
    number,
    row,
    show_number,
)
from marginscope.console.widgets.viewer import Viewer
from marginscope.reports.lengths import length_text

Key = Qt.Key
JOGS = {
    Key.Key_Left: (-1, 0, 0),
    Key.Key_Right: (1, 0, 0),
    Key.Key_Up: (0, -1, 0),
    Key.Key_Down: (0, 1, 0),
    Key.Key_PageUp: (0, 0, 1),
    Key.Key_PageDown: (0, 0, -1),
}
_PAD = {
    Key.Key_Left: (1, 0, "left", "Left (←)"),
    Key.Key_Right: (1, 2, "right", "Right (→)"),
    Key.Key_Up: (0, 1, "up", "Up (↑)"),
    Key.Key_Down: (1, 1, "down", "Down (↓)"),
}
_STEPS_UM = ((20, 2), (200, 10), (1000, 50), (5000, 200))


class Histogram(pg.PlotWidget):
    def __init__(self) -> None:
        super().__init__(background=CANVAS, enableMenu=False)
        self._preview: Preview | None = None
        plot = self.getPlotItem()
        plot.hideAxis("left")
        plot.hideAxis("bottom")
        plot.hideButtons()
        plot.setMouseEnabled(False, False)
        plot.setRange(xRange=(0, 1), yRange=(0, 1.05), padding=0)
        self.curve = pg.PlotCurveItem([0, 1], [0], stepMode="center", fillLevel=0)
        self.curve.hide()
        plot.addItem(self.curve)
        self.setMinimumHeight(36)
        self.setMaximumHeight(120)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setToolTip("The camera's counts, from none to saturation")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def show_preview(self, preview: Preview | None) -> None:
        if preview is self._preview:
            return
        self._preview = preview
        self.curve.setVisible(preview is not None)
        if preview is not None:
            # On a logarithmic scale, so that a few saturated nuclei show beside all the glass.
            heights = np.log1p(1e4 * preview.histogram)
            colour = pg.mkColor(BLUE if preview.saturated is None else YELLOW)
            edges = np.linspace(0, 1, len(heights) + 1)
            self.curve.setData(edges, heights / heights.max(), pen=colour, brush=colour.darker(250))


class RigPanel(QWidget):
    def __init__(self, console: Console, viewer: Viewer) -> None:
        super().__init__()
        self._console, self._viewer = console, viewer
        channels: dict[Channel, str] = {"widefield": "Widefield", "section": "Sectioned"}
        self.previews = {
            channel: button(text, partial(self._preview, channel), checkable=True)
            for channel, text in channels.items()
        }
        self.histogram = Histogram()
        self.warning = label(role="warning")
        self.exposure = number(0.1, 60_000, " ms", self._expose)
        self.automatic = QCheckBox("Auto in scan")
        self.automatic.setToolTip("Let each scan choose its own exposure")
        self.automatic.clicked.connect(lambda checked: console.change(automatic_exposure=checked))
        self.step = choice(f"{length_text(xy)}, Z {length_text(z)}" for xy, z in _STEPS_UM)
        self.step.setCurrentIndex(1)
        self.step.setToolTip("The step of a jog. With Shift it is a tenth of this.")
        self.step.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        pad = QGridLayout()
        pad.setSpacing(4)
        self.jogs = {}
        for key, (pad_row, pad_column, picture, tip) in _PAD.items():
            self.jogs[key] = button("", partial(self.jog, key), picture=picture, tip=tip)
            pad.addWidget(self.jogs[key], pad_row, pad_column)
        for key, text, tip in (
            (Key.Key_PageUp, "Z+", "Page Up"),
            (Key.Key_PageDown, "Z−", "Page Down"),
        ):
            self.jogs[key] = button(text, partial(self.jog, key), tip=tip)
        self.focus = button("Focus", self._focus, tip="Find the surface automatically")
        focusing = row(
            self.jogs[Key.Key_PageDown], self.jogs[Key.Key_PageUp], self.focus, spacing=4
        )
        layout = column(
            heading("Microscope"),
            field("Preview", *self.previews.values()),
            self.histogram,
            self.warning,
            field("Exposure", self.exposure, self.automatic),
            row(pad, column(self.step, focusing, spacing=4), spacing=10),
        )
        layout.addStretch(1)
        layout.setStretchFactor(self.histogram, 100)
        self.setLayout(layout)

    def refresh(self) -> None:
        console = self._console
        instrument, state = console.instrument, console.rig_state
        self.setEnabled(console.ready and console.stage_field is not None)
        for channel, control in self.previews.items():
            control.setChecked(instrument is not None and instrument.previewing == channel)
        preview = instrument.preview if instrument else None
        self.histogram.show_preview(preview)
        self.warning.setText(preview.warning if preview else "")
        self.automatic.setChecked(console.setup.automatic_exposure)
        if instrument and state:
            show_number(self.exposure, state.exposure_ms)
            for control in (self.focus, self.jogs[Key.Key_PageUp], self.jogs[Key.Key_PageDown]):
                control.setEnabled(not instrument.rig.stage.manual_focus)

    def jog(self, key: Qt.Key, fine: bool = False) -> None:
        if (instrument := self._console.instrument) and self.jogs[key].isEnabled():
            xy_um, z_um = (
                step / (10 if fine else 1) for step in _STEPS_UM[self.step.currentIndex()]
            )
            right, down, up = JOGS[key]
            instrument.jog((right * xy_um, down * xy_um), up * z_um)

    def _preview(self, channel: Channel) -> None:
        if instrument := self._console.instrument:
            instrument.set_preview(None if instrument.previewing == channel else channel)
            self._viewer.setFocus()

    def _expose(self, exposure_ms: float) -> None:
        if instrument := self._console.instrument:
            instrument.set_exposure(exposure_ms)

    def _focus(self) -> None:
        if instrument := self._console.instrument:
            instrument.autofocus()
