"""The left panel's upper half: the case, the face, its area, and start, pause and stop."""

from collections.abc import Callable

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QCheckBox, QLineEdit, QWidget

from marginscope.console import wording
from marginscope.console.controller import Console
from marginscope.console.setup import DIRECTIONS, FACES
from marginscope.console.widgets.controls import (
    ShortenedLabel,
    button,
    choice,
    column,
    field,
    group,
    heading,
    label,
    number,
    row,
    set_role,
    show_number,
)
from marginscope.console.widgets.theme import icon
from marginscope.console.widgets.viewer import Viewer
from marginscope.scan.plan import LONGEST_SIDE_MM


class ScanPanel(QWidget):
    def __init__(self, console: Console, viewer: Viewer, choose_folder: Callable[[], None]) -> None:
        super().__init__()
        self._console, self._viewer = console, viewer
        self.case_id = QLineEdit(placeholderText="A code, never a name")
        self.case_id.textEdited.connect(console.set_case_id)
        self.folder = ShortenedLabel("small", Qt.TextElideMode.ElideLeft)
        self.browse = button("", choose_folder, picture="folder", tip="Keep the case elsewhere")
        self.face = choice(FACES, console.choose_face, typed=True)
        self.top = choice(["", *DIRECTIONS], lambda text: console.change(top=text), typed=True)
        self.right = choice(["", *DIRECTIONS], lambda text: console.change(right=text), typed=True)
        for side, box in (("top", self.top), ("right", self.right)):
            box.setToolTip(f"The direction, or the mark, beyond the screen's {side} edge")
            box.setAccessibleName(f"Orientation, {side}")
        self.sides = [number(0.1, LONGEST_SIDE_MM, " mm", self._resized) for _ in "xy"]
        self.draw = button("Draw", self._draw, picture="area", checkable=True, tip="Drag the area")
        self.centre = button("At stage", self._centre, picture="move", checkable=True)
        self.centre.setToolTip("Keep the area centred on the stage")
        self.meant = QCheckBox("Only this area is wanted")
        self.meant.setToolTip("Otherwise the scan follows the tissue beyond the area")
        self.meant.clicked.connect(lambda checked: console.change(edge_is_meant=checked))
        self.forecast = label(role="small", wrap=True)
        self.start = button("Start", self._start, picture="start", role="primary")
        self.pause = button("Pause", console.toggle_pause, picture="pause")
        self.stop = button("Stop", console.stop, picture="stop", tip="Stop after this tile")
        self._plan = group(
            column(
                field("Top is", self.top),
                field("Right is", self.right),
                field("Area", self.sides[0], label("×", "quiet"), self.sides[1]),
                field("", self.draw, self.centre),
            )
        )
        self.setLayout(
            column(
                heading("Case"),
                field("Case ID", self.case_id),
                field("Folder", self.folder, self.browse),
                heading("Face"),
                field("Face", self.face),
                self._plan,
                field("", self.meant),
                self.forecast,
                row(self.start, self.pause, self.stop),
            )
        )

    def refresh(self) -> None:
        console = self._console
        setup, book, scan, resumable = console.setup, console.book, console.scan, console.resumable
        if self.case_id.text() != book.case_id:
            self.case_id.setText(book.case_id)
        self.case_id.setEnabled(not (book.stored_id or scan))
        self.folder.setText(str(book.path))
        self.browse.setEnabled(not (book.faces or scan))
        for box, text in (
            (self.face, setup.face),
            (self.top, setup.top),
            (self.right, setup.right),
        ):
            if box.currentText() != text:
                with QSignalBlocker(box):
                    box.setCurrentText(text)
        for side, size_mm in zip(self.sides, setup.size_mm, strict=True):
            show_number(side, size_mm)
        self.face.setEnabled(scan is None)
        self._plan.setEnabled(scan is None and resumable is None)
        self.draw.setEnabled(console.area is not None)
        self.draw.setChecked(self._viewer.tool == "area")
        self.centre.setChecked(setup.centre_xy_um is None)
        self.meant.setEnabled(scan is None and resumable is not False)
        self.meant.setChecked(setup.edge_is_meant)
        self.forecast.setText(wording.forecast_text(console))
        refused = bool(console.forecast.refusal) and resumable is None
        set_role(self.forecast, "warning" if refused else "small")
        self.start.setText(" Resume" if resumable and not scan else " Start")
        self.start.setEnabled(console.ready and resumable is not False)
        paused = scan is not None and scan.control.paused
        if self.pause.text() != (text := " Continue" if paused else " Pause"):
            self.pause.setText(text)
            self.pause.setIcon(icon("start" if paused else "pause"))
        for control in (self.pause, self.stop):
            control.setEnabled(scan is not None and scan.steerable and not scan.control.stopped)

    def _resized(self, _: float) -> None:
        self._console.change(size_mm=(self.sides[0].value(), self.sides[1].value()))

    def _draw(self) -> None:
        self._viewer.set_tool("area" if self.draw.isChecked() else "pan")

    def _centre(self) -> None:
        area = self._console.area
        pinned = area.centre_xy if area and not self.centre.isChecked() else None
        self._console.change(centre_xy_um=pinned)

    def _start(self) -> None:
        # A number that is still being typed counts once its box loses the keyboard.
        self._viewer.setFocus()
        self._console.start()
