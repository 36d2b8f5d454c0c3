"""The strips above and below the viewer."""

from functools import partial

from qtpy.QtCore import Qt, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFrame, QLabel, QProgressBar, QPushButton, QSizePolicy, QWidget

from marginscope.console import wording
from marginscope.console.controller import Console
from marginscope.console.desk import Notice
from marginscope.console.palette import QUIET
from marginscope.console.pictures import Layer
from marginscope.console.widgets.controls import (
    ShortenedLabel,
    button,
    column,
    group,
    label,
    row,
    set_role,
    slider,
)
from marginscope.console.widgets.theme import TONES, icon
from marginscope.console.widgets.viewer import Tool, Viewer

_LAYERS: dict[Layer, str] = {
    "section": "Section",
    "widefield": "Widefield",
    "nuclei": "Nuclei",
    "he": "H&&E",
}
_TOOLS: dict[Tool, tuple[str, str]] = {
    "pan": ("Pan", "Drag to pan; click to pick a focus"),
    "move": ("Drive", "Click to drive the stage there"),
    "ruler": ("Ruler", "Drag to measure"),
    "region": ("Region", "Drag round a region to label it"),
    "retake": ("Retake", "Click a tile to take it again"),
}
_CAPTIONS_FROM_PX = 1120


def picture(name: str, colour: str = QUIET, size_px: int = 16) -> QLabel:
    widget = QLabel()
    widget.setPixmap(icon(name, colour).pixmap(size_px))
    return widget


class FaceBar(QWidget):
    """Every face of the case with its verdict so far."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self.chips: dict[str, QPushButton] = {}
        self._row = row(None, spacing=4, margins=(8, 6))
        self.setLayout(self._row)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def refresh(self) -> None:
        console = self._console
        faces, review = console.book.faces, console.review
        self.setVisible(bool(faces))
        for name in self.chips.keys() - faces.keys():
            self.chips.pop(name).deleteLater()
        room_px = (self.width() - 16) // max(len(faces), 1) - 4
        for name, view in faces.items():
            if name not in self.chips:
                self.chips[name] = button(name, partial(self._choose, name), checkable=True)
                self._row.insertWidget(self._row.count() - 1, self.chips[name])
            chip, headline = self.chips[name], wording.face_headline(view)
            short = chip.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, 110)
            text = f" {short}: {headline.title.lower()}"
            if chip.fontMetrics().horizontalAdvance(text) + 44 > room_px:
                text = f" {short}"
            chip.setText(text.replace("&", "&&"))
            chip.setChecked(review.slide is None and name == review.face_name)
            if chip.toolTip() != headline.title:
                chip.setToolTip(headline.title)
                chip.setIcon(icon(headline.tone, TONES[headline.tone]))

    def _choose(self, name: str) -> None:
        self._console.choose_face(name)
        self._console.desk.changed.set()


class Banner(QFrame):
    """The verdict. It always comes from the model's own threshold."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self.setObjectName("banner")
        self._console = console
        self._sign = QLabel()
        self.title = ShortenedLabel("verdict")
        self.detail = label(wrap=True)
        self.figures = {name: label(role="verdict") for name in wording.FIGURES}
        self._figures = group(
            row(
                *(
                    column(None, value, label(name, "small"), None, spacing=1)
                    for name, value in self.figures.items()
                ),
                spacing=22,
            )
        )
        words = column(self.title, self.detail, spacing=1)
        layout = row(self._sign, words, self._figures, spacing=14, margins=(14, 8))
        layout.setStretchFactor(words, 1)
        self.setLayout(layout)

    def refresh(self) -> None:
        headline = wording.headline(self._console)
        if self.property("role") != headline.tone:
            set_role(self, headline.tone)
            self._sign.setPixmap(icon(headline.tone, TONES[headline.tone]).pixmap(32))
        self.title.setText(headline.title)
        self.detail.setText(headline.detail)
        view = self._console.review.view
        self._figures.setVisible(view is not None)
        if view is not None:
            for value, text in zip(self.figures.values(), wording.figures(view), strict=True):
                value.setText(text)


class Strip(QFrame):
    """A message in the window itself: a dialog would block the control that stops the rig."""

    def __init__(self, *buttons: QPushButton) -> None:
        super().__init__()
        self.setObjectName("notice")
        self.message = label(wrap=True)
        self.message.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        layout = row(self.message, *buttons, margins=(14, 6))
        layout.setStretchFactor(self.message, 1)
        self.setLayout(layout)

    def show_text(self, text: str, role: str) -> None:
        self.setVisible(bool(text))
        self.message.setText(text)
        set_role(self, role)


class Messages(QWidget):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console, desk = console, console.desk
        self.open = button("Open", self._open, picture="report")
        self.dismiss = button("Dismiss", lambda: desk.tell(None))
        self.confirm = button("Done", lambda: desk.answer(True), role="primary", tip="Enter")
        self.cancel = button("Cancel", console.stop)
        self.notice = Strip(self.open, self.dismiss)
        self.question = Strip(self.confirm, self.cancel)
        self.trial = Strip(button("End trial", lambda: console.review.try_threshold(None)))
        self.setLayout(column(self.trial, self.notice, self.question, spacing=1))

    def refresh(self) -> None:
        desk = self._console.desk
        notice, question = desk.notice or Notice(""), desk.question
        self.notice.show_text(notice.text, notice.kind)
        self.open.setVisible(notice.document is not None)
        self.question.show_text(question.text if question else "", "question")
        self.trial.show_text(wording.trial_text(self._console.review), "caution")

    def _open(self) -> None:
        if (notice := self._console.desk.notice) and notice.document:
            QDesktopServices.openUrl(QUrl.fromLocalFile(notice.document))


class ToolBar(QWidget):
    def __init__(self, console: Console, viewer: Viewer) -> None:
        super().__init__()
        self._console, self._viewer = console, viewer
        review = console.review
        self.layers = {
            layer: button(text, partial(review.set_layer, layer), role="flat", checkable=True)
            for layer, text in _LAYERS.items()
        }
        self.tools = {
            tool: button("", partial(viewer.set_tool, tool), picture=tool, tip=tip, checkable=True)
            for tool, (_, tip) in _TOOLS.items()
        }
        self.fit = button("", viewer.fit, picture="fit", tip="Show all (Home)")
        self.opacity = slider(0, 100, 70, self._fade, "Opacity of the probability overlay")
        self.brightness = slider(-20, 20, 0, self._brighten, "Brightness on the screen only")
        self._look = group(
            row(
                row(*self.layers.values(), spacing=2),
                row(picture("overlay"), self.opacity),
                row(picture("brightness"), self.brightness),
                spacing=14,
            )
        )
        tools = row(*self.tools.values(), self.fit, spacing=3)
        self.setLayout(row(self._look, None, tools, margins=(8, 6)))
        self.setMinimumWidth(600)

    def refresh(self) -> None:
        console, viewer = self._console, self._viewer
        review, on_stage = console.review, console.stage_field is not None
        self._look.setEnabled(review.view is not None)
        for layer, control in self.layers.items():
            control.setChecked(layer == review.layer)
        usable = {
            "area": console.area is not None and console.scan is None,
            "move": on_stage and console.ready,
            "region": review.drawing_key is not None,
            "retake": on_stage and review.view is not None,
        }
        if not usable.get(viewer.tool, True):
            viewer.set_tool("pan")
        for tool, control in self.tools.items():
            control.setEnabled(usable.get(tool, True))
            control.setChecked(tool == viewer.tool)
            captioned = self.width() >= _CAPTIONS_FROM_PX
            control.setText(f" {_TOOLS[tool][0]}" * captioned)
            set_role(control, "flat" if captioned else "icon")

    def _fade(self, percent: int) -> None:
        self._viewer.set_opacity(percent / 100)

    def _brighten(self, tenths_of_a_stop: int) -> None:
        self._console.review.set_brightness(2 ** (tenths_of_a_stop / 10))


class Footer(QFrame):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self.setObjectName("footer")
        self._console = console
        self.activity = label()
        self.progress = QProgressBar(textVisible=False, maximum=1000)
        self.rig = ShortenedLabel("small")
        self.rig.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.activity.setFixedWidth(360)
        layout = row(self.activity, self.progress, self.rig, spacing=16, margins=(12, 6))
        layout.setStretchFactor(self.progress, 2)
        layout.setStretchFactor(self.rig, 3)
        self.setLayout(layout)

    def refresh(self) -> None:
        text, share = wording.activity(self._console)
        self.activity.setText(text)
        self.progress.setVisible(share is not None)
        self.progress.setValue(round(1000 * (share or 0)))
        self.rig.setText(wording.rig_text(self._console))
