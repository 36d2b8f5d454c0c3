"""Threads that store tiles and then process them, with a ceiling on what may wait."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import cv2
from threadpoolctl import threadpool_limits

from marginscope.images.windows import thread_count
from marginscope.scan.heap import release_freed_memory, reuse_freed_memory

_WAITING_BYTES = 200e6
# One thread waits for the disk while the other prepares the next file.
_STORING_THREADS = 2


def prepare_process() -> None:
    """Lasting settings. A program whose other threads use OpenCV must call this before they run."""
    reuse_freed_memory()
    if cv2.getNumThreads() != 1:
        cv2.setNumThreads(1)


@contextmanager
def prompt_threads() -> Iterator[None]:
    """Python lets a thread keep the interpreter for 5 ms; the stage or the window would wait."""
    interval_s = sys.getswitchinterval()
    sys.setswitchinterval(2e-4)
    try:
        yield
    finally:
        sys.setswitchinterval(interval_s)


@contextmanager
def tiles_in_parallel() -> Iterator[None]:
    """Every core has a tile, so a library's own threads could only spin and wait."""
    prepare_process()
    try:
        with prompt_threads(), threadpool_limits(1):
            yield
    finally:
        release_freed_memory()


class Workers:
    """The first error in any job reaches the next caller. Storing goes on regardless."""

    def __init__(self, job_bytes: int) -> None:
        threads = thread_count()
        self._room = int(min(max(_WAITING_BYTES // job_bytes, 1), 24))
        # Tiles that wait long leave the processor's cache.
        self._little_room = min(self._room, threads + _STORING_THREADS + 1)
        self._storing = ThreadPoolExecutor(_STORING_THREADS, "store")
        self._working = ThreadPoolExecutor(threads, "score")
        self._changed = threading.Condition()
        self._pending = 0
        self._error: BaseException | None = None
        self._closing = False

    def submit[T](
        self, fetch: Callable[[], T], work: Callable[[T], None], *, urgent: bool = False
    ) -> None:
        """Queue ``work(fetch())``, and wait for room. An ``urgent`` caller may get far ahead."""
        with self._changed:
            self._pending += 1
        self._storing.submit(self._fetch, fetch, work)
        self._wait_for(self._room if urgent else self._little_room)

    def drain(self) -> None:
        self._wait_for(0)

    def close(self) -> None:
        """Finish storing what was submitted, and drop the processing that has not begun."""
        self._closing = True
        self._storing.shutdown()
        self._working.shutdown()

    def _wait_for(self, most_pending: int) -> None:
        with self._changed:
            # On Windows only a wait with a time-out lets Ctrl-C through.
            while self._pending > most_pending and not self._error:
                self._changed.wait(0.2)
            if self._error:
                raise self._error

    def _fetch[T](self, fetch: Callable[[], T], work: Callable[[T], None]) -> None:
        try:
            self._working.submit(self._work, work, fetch())
        except BaseException as error:
            self._done(error)

    def _work[T](self, work: Callable[[T], None], item: T) -> None:
        try:
            if not (self._error or self._closing):
                work(item)
        except BaseException as error:
            self._done(error)
        else:
            self._done(None)

    def _done(self, error: BaseException | None) -> None:
        with self._changed:
            self._error = self._error or error
            self._pending -= 1
            self._changed.notify_all()
