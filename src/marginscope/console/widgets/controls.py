"""Small widgets in the console's style."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

from qtpy.QtCore import QSignalBlocker, QSize, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QBoxLayout,
    QComboBox,
    QDoubleSpinBox,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QSlider,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from marginscope.console.palette import QUIET, TEXT
from marginscope.console.widgets.theme import icon

Part = QWidget | QLayout | None
"""None stands for a stretch."""


def label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    """Plain, because Qt would otherwise render a case ID that looks like HTML."""
    widget = QLabel(text)
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setProperty("role", role)
    widget.setWordWrap(wrap)
    return widget


def heading(text: str) -> QLabel:
    return label(text.upper(), "heading")


class ShortenedLabel(QLabel):
    """One line that gives way, so that long text never widens the window."""

    def __init__(self, role: str = "", at: Qt.TextElideMode = Qt.TextElideMode.ElideRight) -> None:
        super().__init__()
        self._at = at
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def paintEvent(self, event: QPaintEvent) -> None:
        text = self.fontMetrics().elidedText(" ".join(self.text().split()), self._at, self.width())
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment(), text)


def button(
    text: str,
    action: Callable[[], object] | None = None,
    *,
    picture: str = "",
    role: str = "",
    tip: str = "",
    checkable: bool = False,
) -> QPushButton:
    widget = QPushButton(f" {text}" if picture and text else text)
    widget.setProperty("role", role or ("" if text else "icon"))
    widget.setCheckable(checkable)
    widget.setToolTip(tip)
    widget.setAccessibleName(text or tip)
    # A click must leave the keyboard with the viewer, where the arrows jog the stage.
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    if picture:
        widget.setIcon(icon(picture))
        widget.setIconSize(QSize(16, 16))
    if action is not None:
        widget.clicked.connect(lambda: action())
    return widget


def number(
    least: float, most: float, suffix: str, changed: Callable[[float], object], decimals: int = 1
) -> QDoubleSpinBox:
    widget = QDoubleSpinBox()
    widget.setDecimals(decimals)
    widget.setRange(least, most)
    widget.setSuffix(suffix)
    widget.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
    widget.setKeyboardTracking(False)
    widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    widget.setMinimumWidth(68)
    widget.valueChanged.connect(changed)
    return widget


def choice(
    options: Iterable[str], changed: Callable[[str], object] | None = None, *, typed: bool = False
) -> QComboBox:
    widget = QComboBox()
    widget.addItems(list(options))
    widget.setEditable(typed)
    widget.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
    widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    widget.setMinimumWidth(70)
    if changed is not None:
        widget.currentTextChanged.connect(changed)
    return widget


def slider(
    least: int, most: int, value: int, changed: Callable[[int], object], tip: str
) -> QSlider:
    widget = QSlider(Qt.Orientation.Horizontal)
    widget.setRange(least, most)
    widget.setValue(value)
    widget.setToolTip(tip)
    widget.setAccessibleName(tip)
    widget.setMinimumWidth(40)
    widget.setMaximumWidth(110)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    widget.valueChanged.connect(changed)
    return widget


class Table(QTreeWidget):
    """Rows of plain text. ``chosen`` gets the index of the row that the operator picks."""

    def __init__(self, widths: dict[str, int], chosen: Callable[[int], object]) -> None:
        super().__init__()
        self._rows: Sequence[tuple[Sequence[str], bool]] = []
        self.setHeaderLabels(list(widths))
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        self.setMinimumHeight(80)
        header = self.header()
        header.setMinimumSectionSize(16)
        header.setStretchLastSection(False)
        for column, width in enumerate(widths.values()):
            header.resizeSection(column, width)
            if not width:
                header.setSectionResizeMode(column, QHeaderView.ResizeMode.Stretch)
        self.itemClicked.connect(lambda item: chosen(self.indexOfTopLevelItem(item)))
        self.itemActivated.connect(lambda item: chosen(self.indexOfTopLevelItem(item)))

    def show_rows(
        self, texts: Sequence[Sequence[str]], current: int | None, dimmed_from: float = math.inf
    ) -> None:
        """Rows are changed in place, so that a scan does not undo the operator's scrolling."""
        rows = [(cells, index >= dimmed_from) for index, cells in enumerate(texts)]
        for index, (old, new) in enumerate(zip_longest(self._rows, rows)):
            if new is None:
                self.takeTopLevelItem(len(rows))
            elif new != old:
                item = self.topLevelItem(index) or QTreeWidgetItem(self)
                for column, text in enumerate(new[0]):
                    item.setText(column, text)
                    if old is None or old[1] != new[1]:
                        item.setForeground(column, QColor(QUIET if new[1] else TEXT))
        self._rows = rows
        chosen = None if current is None else self.topLevelItem(current)
        if chosen is None:
            self.clearSelection()
        elif not chosen.isSelected():
            self.setCurrentItem(chosen)


def row(*parts: Part, spacing: int = 6, margins: tuple[int, int] = (0, 0)) -> QBoxLayout:
    return _filled(QHBoxLayout(), parts, spacing, margins)


def column(*parts: Part, spacing: int = 6, margins: tuple[int, int] = (0, 0)) -> QBoxLayout:
    return _filled(QVBoxLayout(), parts, spacing, margins)


def field(name: str, *parts: Part) -> QBoxLayout:
    """A row behind a caption. Its inputs share the width."""
    caption = label(name, "quiet")
    caption.setFixedWidth(62)
    layout = row(caption, *parts)
    for index, part in enumerate(parts, 1):
        if isinstance(part, QComboBox | QAbstractSpinBox | ShortenedLabel):
            layout.setStretch(index, 1)
        if isinstance(part, QWidget) and not part.accessibleName():
            part.setAccessibleName(name)
    return layout


def group(layout: QLayout, name: str = "") -> QWidget:
    widget = QWidget()
    widget.setObjectName(name)
    widget.setLayout(layout)
    return widget


def set_role(widget: QWidget, role: str) -> None:
    if widget.property("role") != role:
        widget.setProperty("role", role)
        widget.style().unpolish(widget)
        widget.style().polish(widget)
        widget.updateGeometry()


def show_number(widget: QDoubleSpinBox, value: float) -> None:
    """Only a new value is set, since setting any would wipe what the operator is typing."""
    if widget.property("shown") != value:
        widget.setProperty("shown", value)
        with QSignalBlocker(widget):
            widget.setValue(value)


def _filled(
    layout: QBoxLayout, parts: Sequence[Part], spacing: int, margins: tuple[int, int]
) -> QBoxLayout:
    layout.setSpacing(spacing)
    layout.setContentsMargins(*margins, *margins)
    for part in parts:
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(part)
    return layout
