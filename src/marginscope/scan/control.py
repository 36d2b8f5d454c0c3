"""How an operator's thread steers a running scan."""

import queue
import threading

from marginscope.errors import MarginscopeError


class Stopped(MarginscopeError):
    """The operator stopped the scan."""


class ScanControl:
    """Pause and stop act between tiles, with the shutter closed, so no tile is split."""

    def __init__(self) -> None:
        self.retakes: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._going = threading.Event()
        self._going.set()
        self.stopped = False

    @property
    def paused(self) -> bool:
        return not self._going.is_set()

    def pause(self) -> None:
        self._going.clear()

    def resume(self) -> None:
        self._going.set()

    def stop(self) -> None:
        self.stopped = True

    def retake(self, site: int) -> None:
        self.retakes.put(site)

    def checkpoint(self) -> None:
        """For the scan: wait out a pause, and raise after a stop."""
        while not self.stopped and not self._going.wait(0.05):
            pass
        if self.stopped:
            raise Stopped("The scan was stopped.")
