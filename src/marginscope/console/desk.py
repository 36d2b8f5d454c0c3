"""What the console's threads tell and ask the operator, and work that needs no microscope."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from marginscope.errors import MarginscopeError
from marginscope.progress import Progress
from marginscope.scan.control import Stopped


class Declined(Stopped):
    """The operator cancelled a question. To a scan that is a stop."""

    def __init__(self) -> None:
        super().__init__("Cancelled by the operator.")


@dataclass(frozen=True)
class Notice:
    text: str
    kind: Literal["note", "caution", "fault"] = "note"
    document: Path | None = None


@dataclass
class Question:
    text: str
    answered: threading.Event = field(default_factory=threading.Event)
    confirmed: bool = False


@dataclass(frozen=True)
class Reading:
    step: str
    done: int
    total: int
    seconds_left: float | None


class Meter:
    """A `Progress` that keeps its last reading. Time left follows the pace of the last units."""

    def __init__(self, changed: threading.Event) -> None:
        self.reading: Reading | None = None
        self._changed = changed
        self._marks: deque[tuple[float, int]] = deque(maxlen=60)

    def __call__(self, step: str, done: int, total: int) -> None:
        if self.reading is None or self.reading.step != step:
            self.restart()
        now_s, marks = time.monotonic(), self._marks
        marks.append((now_s, done))
        then_s, before = marks[0]
        left_s = (now_s - then_s) / (done - before) * (total - done) if done > before else None
        self.reading = Reading(step, done, total, left_s)
        self._changed.set()

    def restart(self) -> None:
        """After a pause, which says nothing about the pace."""
        self._marks = deque(maxlen=self._marks.maxlen)

    def clear(self) -> None:
        self.reading = None


class Desk:
    """Any thread may call it. The window redraws whenever it finds ``changed`` set."""

    def __init__(self) -> None:
        self.changed = threading.Event()
        self.notice: Notice | None = None
        self.question: Question | None = None
        self.meter = Meter(self.changed)
        self.closing = False
        self._quick = ThreadPoolExecutor(1, "desk")
        self._slow = ThreadPoolExecutor(1, "errands")
        self._pending: dict[Future[None], str | None] = {}

    @property
    def activity(self) -> str | None:
        """The errand in hand."""
        return next(filter(None, list(self._pending.values())), None)

    @property
    def idle(self) -> bool:
        return not self._pending

    def later(self, work: Callable[[], object]) -> None:
        """Do something short off the window's thread, in the order asked."""
        self._submit(self._quick, None, work)

    def errand(self, activity: str, work: Callable[[Progress], object]) -> None:
        """Do something long. Closing the console ends it at its next report of progress."""

        def progress(step: str, done: int, total: int) -> None:
            if self.closing:
                raise Declined
            self.meter(step, done, total)

        def run() -> None:
            self.meter.clear()
            work(progress)

        self._submit(self._slow, activity, run)

    def join(self) -> None:
        self._slow.shutdown()
        self._quick.shutdown()

    def _submit(
        self, pool: ThreadPoolExecutor, activity: str | None, work: Callable[[], object]
    ) -> None:
        def run() -> None:
            with self.reporting():
                work()

        def finished(future: Future[None]) -> None:
            del self._pending[future]
            self.changed.set()

        if not self.closing:
            future = pool.submit(run)
            self._pending[future] = activity
            future.add_done_callback(finished)
            self.changed.set()

    def tell(self, notice: Notice | None) -> None:
        self.notice = notice
        self.changed.set()

    def report(self, error: Exception) -> None:
        """Show a failure as one plain message."""
        if isinstance(error, Declined):
            self.tell(Notice(str(error)))
        elif isinstance(error, MarginscopeError | OSError):
            self.tell(Notice(str(error), "fault"))
        else:
            logging.getLogger("marginscope").error("Unexpected error", exc_info=error)
            text = f"Unexpected error ({type(error).__name__}: {error}). Stored tiles are safe."
            self.tell(Notice(text, "fault"))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """No failure inside may take the window down with it."""
        try:
            yield
        except Exception as error:
            self.report(error)
        finally:
            self.changed.set()

    def pose(self, text: str) -> Question:
        self.question = question = Question(text)
        self.changed.set()
        return question

    def answer(self, confirmed: bool) -> None:
        question, self.question = self.question, None
        if question is not None:
            question.confirmed = confirmed
            question.answered.set()
        self.changed.set()
