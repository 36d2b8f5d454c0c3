"""The console's window."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QAction, QCloseEvent, QKeyEvent, QKeySequence, QResizeEvent, QShortcut
from qtpy.QtWidgets import (
    QFileDialog,
    QLayout,
    QMainWindow,
    QMenu,
    QPushButton,
    QScrollArea,
    QWidget,
)

from marginscope.console.controller import Console
from marginscope.console.palette import BLUE
from marginscope.console.widgets.bars import Banner, FaceBar, Footer, Messages, ToolBar, picture
from marginscope.console.widgets.controls import ShortenedLabel, button, column, group, label, row
from marginscope.console.widgets.review_panel import FociPanel, RegionsPanel
from marginscope.console.widgets.rig_panel import JOGS, RigPanel
from marginscope.console.widgets.scan_panel import ScanPanel
from marginscope.console.widgets.theme import icon
from marginscope.console.widgets.viewer import Viewer
from marginscope.hardware.rig import load_rig, simulated_rig
from marginscope.images.slides import SLIDE_SUFFIXES

_LOOK_MS = 20
_LEFT_PX, _RIGHT_PX = 292, 320
_ZOOMS = {Qt.Key.Key_Plus: 2.0, Qt.Key.Key_Equal: 2.0, Qt.Key.Key_Minus: 0.5}


class ConsoleWindow(QMainWindow):
    """It looks for changes on a timer, so other threads never touch Qt and only painting skips."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self.console = console
        self.viewer = viewer = Viewer(console)
        self.scan = ScanPanel(console, viewer, self._choose_folder)
        self.rig = RigPanel(console, viewer)
        self.foci = FociPanel(console, viewer)
        self.regions = RegionsPanel(console, viewer, self._save_regions)
        self.faces, self.banner = FaceBar(console), Banner(console)
        self.messages, self.toolbar = Messages(console), ToolBar(console, viewer)
        self.footer = Footer(console)
        self.orders: dict[str, QAction] = {}
        middle = column(self.faces, self.banner, self.messages, self.toolbar, viewer, spacing=0)
        middle.setStretchFactor(viewer, 1)
        left = column(self.scan, self.rig, margins=(12, 4))
        left.setStretchFactor(self.rig, 1)
        self._left = _side(left, _LEFT_PX)
        right = _side(column(self.foci, self.regions, margins=(12, 4)), _RIGHT_PX)
        body = row(self._left, middle, right, spacing=0)
        self.setCentralWidget(group(column(self._header(), body, self.footer, spacing=0)))
        self.setWindowTitle("marginscope")
        self.resize(1366, 768)
        escape = QShortcut(QKeySequence(Qt.Key.Key_Escape), self)
        escape.setContext(Qt.ShortcutContext.ApplicationShortcut)
        escape.activated.connect(console.halt)
        self._timer = QTimer(self, interval=_LOOK_MS)
        self._timer.timeout.connect(self._look)
        self._timer.start()
        self.refresh()
        viewer.setFocus()

    def refresh(self) -> None:
        console = self.console
        console.catch_up()
        review = console.review
        drawing = review.slide is not None or self.viewer.tool == "region"
        self.foci.setVisible(not drawing)
        self.regions.setVisible(drawing)
        self._left.setVisible(console.instrument is not None and review.slide is None)
        for part in (self.scan, self.rig, self.faces, self.banner, self.messages, self.toolbar):
            part.refresh()
        (self.regions if drawing else self.foci).refresh()
        self.footer.refresh()
        self.viewer.refresh()
        self.title.setText(review.slide.slide.path.name if review.slide else console.book.case_id)
        self.simulated.setVisible(console.simulated and review.slide is None)
        self.report.setEnabled(
            bool(console.book.faces) and not (console.scan or console.desk.activity)
        )
        for name, action in self.orders.items():
            if name in ("Daily check", "Calibrate", "Calibrate without beads"):
                action.setEnabled(console.ready)
        self.orders["Reconnect"].setEnabled(console.instrument is not None)
        self.orders["Close slide"].setEnabled(review.slide is not None)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key in JOGS and self.viewer.hasFocus():
            self.rig.jog(key, fine=bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier))
        elif key in _ZOOMS:
            self.viewer.zoom(_ZOOMS[key])
        elif key == Qt.Key.Key_Home:
            self.viewer.fit()
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.viewer.hasFocus():
            # A held key must not confirm the next move, which nobody has made yet.
            if not event.isAutoRepeat():
                self.console.desk.answer(True)
        else:
            super().keyPressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.console.desk.changed.set()

    def closeEvent(self, event: QCloseEvent) -> None:
        """The window stays until the last tile is stored and the rig is unloaded."""
        self.console.begin_closing()
        event.setAccepted(self.console.closed)
        if event.isAccepted():
            self._timer.stop()

    def _look(self) -> None:
        desk, pyramid = self.console.desk, self.console.review.pyramid
        if desk.closing and self.console.closed:
            self.close()
        elif desk.changed.is_set():
            desk.changed.clear()
            self.refresh()
        if pyramid.changed.is_set():
            pyramid.changed.clear()
            self.viewer.redraw()

    def _header(self) -> QWidget:
        console, review = self.console, self.console.review
        slides = f"Slides ({' '.join(f'*{suffix}' for suffix in SLIDE_SUFFIXES)})"
        case = self._menu(
            "Case",
            "folder",
            {
                "New case": console.new_case,
                "Open case…": partial(self._ask_path, "Open a case's folder", console.open_case),
                "Open slide…": partial(self._ask_path, "Open a slide", console.open_slide, slides),
                "Close slide": lambda: review.show_face(review.face_name),
            },
        )
        rig = self._menu(
            "Rig",
            "rig",
            {
                "Connect…": partial(
                    self._ask_path, "Open a rig file", self._connect, "Rigs (*.toml)"
                ),
                "Reconnect": console.reconnect,
                "Use the simulated rig": lambda: console.connect(simulated_rig),
                "Daily check": console.check_daily,
                "Calibrate": console.calibrate,
                "Calibrate without beads": lambda: console.calibrate(beads=False),
            },
        )
        self.title = ShortenedLabel("case")
        self.simulated = label("SIMULATED", "simulated")
        self.report = button("Report", console.write_report, picture="report", role="flat")
        self.halt = button("HALT  (Esc)", console.halt, role="halt", tip="Stop motion and light")
        self.halt.setIcon(icon("halt", "white"))
        brand = group(
            row(picture("logo", BLUE, 26), label("marginscope", "brand"), None, spacing=8)
        )
        brand.setFixedWidth(_LEFT_PX - 16)
        stamps = row(self.simulated, label("RESEARCH USE ONLY", "stamp"))
        menus = row(case, rig, self.report, spacing=2)
        layout = row(brand, self.title, stamps, menus, self.halt, spacing=14, margins=(12, 7))
        layout.setStretchFactor(self.title, 1)
        return group(layout, "header")

    def _menu(self, text: str, image: str, orders: dict[str, Callable[[], object]]) -> QPushButton:
        opener = button(text, picture=image, role="flat")
        menu = QMenu(opener)
        for name, order in orders.items():
            self.orders[name] = menu.addAction(name)
            self.orders[name].triggered.connect(lambda _=False, order=order: order())
        opener.setMenu(menu)
        return opener

    def _ask_path(
        self, title: str, chosen: Callable[[Path], object], files: str = "", *, save: bool = False
    ) -> None:
        """Not modal, so that the rig can be halted meanwhile. Without ``files``, a folder."""
        dialog = QFileDialog(self, title, str(self.console.book.path.parent), files)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if save:
            dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
            dialog.setDefaultSuffix("geojson")
            dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
        else:
            modes = QFileDialog.FileMode
            dialog.setFileMode(modes.ExistingFile if files else modes.Directory)
        dialog.fileSelected.connect(lambda name: chosen(Path(name)))
        dialog.show()

    def _choose_folder(self) -> None:
        self._ask_path("Choose where cases are kept", self.console.new_case)

    def _save_regions(self) -> None:
        save = self.console.review.save_regions_as
        self._ask_path("Save the regions", save, "GeoJSON (*.geojson)", save=True)

    def _connect(self, path: Path) -> None:
        self.console.connect(partial(load_rig, path))


def _side(layout: QLayout, width_px: int) -> QScrollArea:
    area = QScrollArea(widgetResizable=True)
    area.setWidget(group(layout, "side"))
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setFixedWidth(width_px)
    return area
