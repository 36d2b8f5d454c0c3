"""The program behind `ScreenSLM`: a full-screen window fed with raw grey images on its input.

It answers each with a line: "ok", or "error" and the reason. The first "ok" gives its size.
"""

import signal
import sys
import threading

from qtpy.QtCore import QObject, QPoint, QRect, Qt, QTimer, Signal
from qtpy.QtGui import QBackingStore, QGuiApplication, QImage, QPainter, QScreen, QWindow

_OPENING_MS = 20_000
_SETTLING_MS = 100


class _Input(QObject):
    received = Signal(object)
    ended = Signal()

    def read(self, size: int) -> None:
        # A reader of its own, because Python cannot exit while a thread holds that of sys.stdin.
        with open(sys.stdin.fileno(), "rb", closefd=False) as pipe:
            while len(pixels := pipe.read(size)) == size:
                self.received.emit(pixels)
        self.ended.emit()


class _Window(QWindow):
    def __init__(self, screen: QScreen) -> None:
        super().__init__(screen)
        self._place, self._ratio = screen.geometry(), screen.devicePixelRatio()
        self._width = round(self._place.width() * self._ratio)
        self._height = round(self._place.height() * self._ratio)
        self._pixels = bytes(self._width * self._height)
        self._store = QBackingStore(self)
        self._input = _Input()
        self._input.received.connect(self._display)
        self._input.ended.connect(QGuiApplication.exit, Qt.ConnectionType.QueuedConnection)
        self._waited_ms = 0
        flags = Qt.WindowType
        self.setFlags(
            flags.FramelessWindowHint | flags.WindowStaysOnTopHint | flags.WindowDoesNotAcceptFocus
        )
        self.setCursor(Qt.CursorShape.BlankCursor)
        self.setGeometry(self._place)
        self.showFullScreen()
        self._announce_when_open()

    def exposeEvent(self, event: object) -> None:
        if self.isExposed():
            self._paint()

    def _fills_its_screen(self) -> bool:
        return (
            self.isExposed()
            and self.geometry() == self._place == self.screen().geometry()
            and self.devicePixelRatio() == self._ratio
        )

    def _announce_when_open(self) -> None:
        if self._fills_its_screen():
            print(f"ok {self._height} {self._width}", flush=True)
            threading.Thread(target=self._input.read, args=[len(self._pixels)], daemon=True).start()
        elif self._waited_ms > _OPENING_MS:
            _give_up("its window could not fill the screen")
        else:
            self._waited_ms += _SETTLING_MS
            QTimer.singleShot(_SETTLING_MS, self._announce_when_open)

    def _display(self, pixels: bytes) -> None:
        if not self._fills_its_screen():
            _give_up("its screen was unplugged, covered or resized")
            return
        self._pixels = pixels
        self._paint()
        QGuiApplication.sync()
        print("ok", flush=True)

    def _paint(self) -> None:
        grey = QImage.Format.Format_Grayscale8
        image = QImage(self._pixels, self._width, self._height, self._width, grey)
        # Without the screen's own ratio, a scaled desktop would stretch the stripes.
        image.setDevicePixelRatio(self._ratio)
        area = QRect(QPoint(0, 0), self.size())
        self._store.resize(self.size())
        self._store.beginPaint(area)
        with QPainter(self._store.paintDevice()) as painter:
            painter.drawImage(0, 0, image)
        self._store.endPaint()
        self._store.flush(area)


def _give_up(reason: str) -> None:
    print(f"error {reason}", flush=True)
    QGuiApplication.exit(1)


def _chosen_screen(wanted: str) -> QScreen | None:
    """By name or by number from 1; "auto" is the only screen that is not the primary one."""
    screens = QGuiApplication.screens()
    if wanted.lower() in ("", "auto"):
        found = [screen for screen in screens if screen != QGuiApplication.primaryScreen()]
    else:
        found = [s for number, s in enumerate(screens, 1) if wanted in (str(number), s.name())]
    if QGuiApplication.platformName() in ("offscreen", "minimal"):
        _give_up("Qt is set to draw off screen. Unset QT_QPA_PLATFORM")
    elif len(found) != 1:
        listed = "; ".join(
            f"{number}: {screen.name()}, {screen.size().width()} x {screen.size().height()}"
            for number, screen in enumerate(screens, 1)
        )
        _give_up(f"no one screen is {wanted!r}. Set slm_screen to a number or name from {listed}")
    elif found[0].devicePixelRatio() % 1:
        _give_up("the desktop scales its screen by a fraction. Set that screen's scaling to 100%")
    else:
        return found[0]
    return None


def main() -> None:
    # Ctrl-C reaches every process of a terminal; this one ends when its input does.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    application = QGuiApplication([])
    if screen := _chosen_screen(sys.argv[1]):
        window = _Window(screen)
        application.exec()
        window.close()


if __name__ == "__main__":
    main()
