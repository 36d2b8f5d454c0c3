"""The dark theme, and icons drawn from a few lines each."""

from functools import cache
from pathlib import Path

from qtpy.QtCore import QByteArray, Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPalette, QPixmap
from qtpy.QtSvg import QSvgRenderer
from qtpy.QtWidgets import QApplication

from marginscope.console.palette import (
    BLUE,
    CANVAS,
    FAINT,
    LINE,
    ORANGE,
    PANEL,
    QUIET,
    RAISED,
    RED,
    TEXT,
    YELLOW,
)

_FAMILIES = ["Segoe UI", "SF Pro Text", "Helvetica Neue", "Inter", "Liberation Sans", "Noto Sans"]
_FOLDER = Path(__file__).parent.as_posix()

STYLE = f"""
QWidget {{ color: {TEXT}; }}
QWidget:disabled {{ color: {FAINT}; }}
QMainWindow, #side, #header, #footer {{ background: {PANEL}; }}
#header {{ border-bottom: 1px solid {LINE}; }}
#footer {{ border-top: 1px solid {LINE}; }}
QScrollArea {{ border: none; }}
QToolTip {{ background: {RAISED}; color: {TEXT}; border: 1px solid {FAINT}; padding: 4px; }}
QLabel[role="brand"] {{ font-size: 17px; font-weight: 600; }}
QLabel[role="case"] {{ font-size: 15px; }}
QLabel[role="heading"] {{ color: {QUIET}; font-size: 11px; font-weight: 600; letter-spacing: 1px;
    border-bottom: 1px solid {LINE}; padding: 8px 0 4px 0; qproperty-indent: 0; }}
QLabel[role="quiet"] {{ color: {QUIET}; }}
QLabel[role="small"] {{ color: {QUIET}; font-size: 12px; }}
QLabel[role="warning"] {{ color: {YELLOW}; font-size: 12px; }}
QLabel[role="verdict"] {{ font-size: 20px; font-weight: 600; }}
QLabel[role="stamp"], QLabel[role="simulated"] {{ color: {QUIET}; border: 1px solid {FAINT};
    border-radius: 3px; padding: 2px 4px; font-size: 10px; font-weight: 600; max-height: 14px; }}
QLabel[role="simulated"] {{ color: {YELLOW}; border-color: #8c8526; }}
QPushButton {{ background: {RAISED}; border: 1px solid {LINE}; border-radius: 4px;
    padding: 0 9px; min-height: 26px; }}
QPushButton:hover {{ border-color: {FAINT}; background: #2a3441; }}
QPushButton:focus {{ border-color: {BLUE}; outline: none; }}
QPushButton:pressed {{ background: {CANVAS}; }}
QPushButton:checked {{ background: #17384f; border-color: #3d87b3; color: #e8f5fd; }}
QPushButton:disabled {{ background: {PANEL}; border-color: {RAISED}; }}
QPushButton:checked:disabled {{ background: {RAISED}; color: {FAINT}; }}
QPushButton::menu-indicator {{ width: 0; }}
QPushButton[role="flat"] {{ background: transparent; border-color: transparent; }}
QPushButton[role="flat"]:hover, QPushButton[role="flat"]:focus {{ background: {RAISED}; }}
QPushButton[role="flat"]:checked:enabled {{ background: #17384f; border-color: #3d87b3; }}
QPushButton[role="icon"] {{ padding: 0 5px; }}
QPushButton[role="primary"] {{ background: #1669a0; border-color: #2b86c0; color: white;
    font-weight: 600; }}
QPushButton[role="primary"]:hover {{ background: #1b7aba; }}
QPushButton[role="primary"]:disabled {{ background: #16283a; border-color: #16283a;
    color: {FAINT}; }}
QPushButton[role="halt"] {{ background: {RED}; border-color: #ec6a60; color: white;
    font-weight: 700; padding: 0 16px; min-height: 32px; }}
QPushButton[role="halt"]:hover {{ background: #e04035; }}
QLineEdit {{ background: {CANVAS}; border: 1px solid {LINE}; border-radius: 4px; padding: 0 5px;
    min-height: 24px; placeholder-text-color: {FAINT}; }}
QLineEdit:focus {{ border-color: {BLUE}; }}
QComboBox QLineEdit, QAbstractSpinBox QLineEdit {{ min-height: 0; border: none; padding: 0;
    background: transparent; }}
QComboBox {{ background: {CANVAS}; border: 1px solid {LINE}; border-radius: 4px; padding: 0 5px;
    min-height: 24px; combobox-popup: 0; }}
QComboBox:focus {{ border-color: {BLUE}; }}
QComboBox::drop-down {{ border: none; width: 22px; }}
QComboBox::down-arrow {{ image: url("{_FOLDER}/chevron.svg"); width: 14px; height: 14px; }}
QComboBox QAbstractItemView {{ background: {RAISED}; border: 1px solid {FAINT};
    selection-background-color: #17384f; }}
QAbstractSpinBox {{ background: {CANVAS}; border: 1px solid {LINE}; border-radius: 4px;
    padding: 0 4px; min-height: 24px; }}
QAbstractSpinBox:focus {{ border-color: {BLUE}; }}
QTreeView {{ background: {CANVAS}; border: 1px solid {LINE}; border-radius: 4px; outline: none; }}
QTreeView::item {{ height: 25px; padding-left: 3px; }}
QTreeView::item:hover {{ background: {RAISED}; }}
QTreeView::item:selected {{ background: #17384f; color: #e8f5fd; }}
QHeaderView::section {{ background: {CANVAS}; color: {QUIET}; border: none; font-size: 12px;
    border-bottom: 1px solid {LINE}; padding: 4px 0 4px 6px; }}
QCheckBox::indicator {{ background: {CANVAS}; border: 1px solid {FAINT}; border-radius: 3px;
    width: 13px; height: 13px; }}
QCheckBox::indicator:checked {{ background: #1669a0; image: url("{_FOLDER}/check.svg"); }}
QCheckBox::indicator:disabled {{ background: {PANEL}; border-color: {LINE}; }}
QLineEdit:disabled, QComboBox:disabled, QAbstractSpinBox:disabled {{ background: {PANEL};
    color: {QUIET}; }}
QSlider::groove:horizontal {{ height: 3px; background: {LINE}; border-radius: 1px; }}
QSlider::sub-page:horizontal {{ background: #3d87b3; border-radius: 1px; }}
QSlider::handle:horizontal {{ background: {TEXT}; width: 11px; margin: -4px 0;
    border-radius: 5px; }}
QSlider::handle:disabled, QSlider::sub-page:horizontal:disabled {{ background: {LINE}; }}
QProgressBar {{ background: {LINE}; border: none; border-radius: 3px; max-height: 6px; }}
QProgressBar::chunk {{ background: {BLUE}; border-radius: 3px; }}
QMenu {{ background: {RAISED}; border: 1px solid {FAINT}; padding: 4px; }}
QMenu::item {{ padding: 6px 18px; }}
QMenu::item:selected {{ background: #17384f; }}
QScrollBar:vertical {{ background: transparent; width: 8px; }}
QScrollBar::handle:vertical {{ background: {LINE}; border-radius: 4px; min-height: 24px; }}
QScrollBar::add-line, QScrollBar::sub-line, QScrollBar::add-page, QScrollBar::sub-page {{
    height: 0; background: none; }}
#banner, #notice {{ background: {RAISED}; border-left: 4px solid {FAINT}; }}
#banner[role="suspicious"] {{ background: #3b2311; border-color: {ORANGE}; }}
#banner[role="incomplete"], #notice[role="caution"] {{ background: #33311a;
    border-color: {YELLOW}; }}
#banner[role="no-focus-found"], #notice[role="question"] {{ background: #142c3d;
    border-color: {BLUE}; }}
#notice[role="fault"] {{ background: #431a19; border-color: #ec6a60; }}
"""

_ICONS = {
    "logo": "M12 3a9 9 0 1 0 0 18a9 9 0 1 0 0-18M8.5 8.5v7M12 6.5v11M15.5 8.5v7",
    "start": "M8 5v14l11-7z",
    "pause": "M9 5v14M15 5v14",
    "stop": "M6 6h12v12H6z",
    "halt": "M8 3h8l5 5v8l-5 5H8l-5-5V8zM8 12h8",
    "up": "M6 15l6-6l6 6",
    "down": "M6 9l6 6l6-6",
    "left": "M15 6l-6 6l6 6",
    "right": "M9 6l6 6l-6 6",
    "pan": "M6 3l13 9l-6 1.5L10 20z",
    "move": "M12 6a6 6 0 1 0 0 12a6 6 0 1 0 0-12M12 2v7M12 15v7M2 12h7M15 12h7",
    "area": "M4 8V4h4M16 4h4v4M20 16v4h-4M8 20H4v-4M11 4h2M11 20h2M4 11v2M20 11v2",
    "ruler": "M3 16L16 3l5 5L8 21zM7 12l2 2M10 9l2 2M13 6l2 2",
    "region": "M4 20l1-5L16 4l4 4L9 19zM14 6l4 4",
    "retake": "M20 12a8 8 0 1 1-2.5-5.8M19 2.5V7h-4.5",
    "fit": "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5M9.5 9.5h5v5h-5z",
    "folder": "M3 6h6l2 2h10v11H3z",
    "rig": "M4 7h9M17 7h3M4 17h3M11 17h9M15 4.5v5M9 14.5v5",
    "report": "M6 3h8l4 4v14H6zM9 12h6M9 16h6",
    "accept": "M5 12.5l5 5L19 7",
    "reject": "M6 6l12 12M18 6L6 18",
    "brightness": "M12 8a4 4 0 1 0 0 8a4 4 0 1 0 0-8M12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.5 1.5"
    "M17.5 17.5L19 19M5 19l1.5-1.5M17.5 6.5L19 5",
    "overlay": "M12 4l9 5l-9 5l-9-5zM3 14l9 5l9-5",
    "suspicious": "M12 3L2 20h20zM12 10v4.5M12 17.2v.1",
    "incomplete": "M4 4h16v16H4zM4 12l8-8M4 20L20 4M12 20l8-8",
    "no-focus-found": "M12 3a9 9 0 1 0 0 18a9 9 0 1 0 0-18M8 12h8",
    "pending": "M12 3a9 9 0 1 0 0 18a9 9 0 1 0 0-18M12 7v5l3 2",
}

TONES = {"suspicious": ORANGE, "incomplete": YELLOW, "no-focus-found": BLUE, "pending": QUIET}
"""Each verdict also has an icon of its own, so that colour is never the only cue."""


def apply_theme(application: QApplication) -> None:
    application.setStyle("Fusion")
    font = application.font()
    font.setFamilies([*_FAMILIES, font.family()])
    font.setPixelSize(13)
    application.setFont(font)
    palette = QPalette(QColor(RAISED), QColor(PANEL))
    role = QPalette.ColorRole
    colours = {role.Base: CANVAS, role.Highlight: "#1669a0", role.PlaceholderText: FAINT}
    colours |= dict.fromkeys((role.Text, role.WindowText, role.ButtonText), TEXT)
    for part, colour in colours.items():
        palette.setColor(part, QColor(colour))
    application.setPalette(palette)
    application.setStyleSheet(STYLE)
    application.setWindowIcon(icon("logo", BLUE))


@cache
def icon(name: str, colour: str = TEXT) -> QIcon:
    result = QIcon()
    for mode, ink in ((QIcon.Mode.Normal, colour), (QIcon.Mode.Disabled, FAINT)):
        svg = (
            f'<svg viewBox="0 0 24 24"><path d="{_ICONS[name]}" fill="none" stroke="{ink}" '
            'stroke-width="1.9" stroke-linecap="round" stroke-linejoin="round"/></svg>'
        )
        for size in (16, 32, 64):
            pixmap = QPixmap(size, size)
            pixmap.fill(Qt.GlobalColor.transparent)
            with QPainter(pixmap) as painter:
                QSvgRenderer(QByteArray(svg.encode())).render(painter)
            result.addPixmap(pixmap, mode)
    return result
