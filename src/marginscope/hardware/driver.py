"""The one thread that commands the devices, and waits that can be timed out or halted."""

import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

from marginscope.errors import DeviceError, MarginscopeError
from marginscope.hardware.loading import sentence

_WATCH_S = 0.05
_GRACE_S = 0.15
_NAP_S = 0.01


class Halted(MarginscopeError):
    """The operator stopped the microscope. Not a fault, so nothing should be tried again."""

    def __init__(self) -> None:
        super().__init__("The microscope was halted: the stages are stopped and the light is off.")


class Unanswered(DeviceError):
    """A call into a device never came back."""


@dataclass
class _Job:
    work: Callable[[], Any]
    haltable: bool
    finished: threading.Event = field(default_factory=threading.Event)
    result: Any = None
    error: BaseException | None = None
    cancelled: bool = False


class Driver:
    """Runs jobs in order on one thread, since devices may share a port or mind their thread.

    A call into a device cannot be interrupted. So the caller keeps watch, and if a call overruns
    or a halt is ignored, it leaves that thread behind and carries on with a new one.
    """

    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self.halted = False
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._job: _Job | None = None
        self._watched: tuple[str, float] | None = None
        self._last_waits_s: dict[Hashable, float] = {}
        self._threads: list[threading.Thread] = []
        self._start_thread()

    def run[T](self, work: Callable[[], T], *, haltable: bool = True) -> T:
        """Do ``work`` on the device thread and wait for it. Only making safe is not haltable."""
        if threading.current_thread() is self._thread:
            return self._run_nested(work, haltable)
        if threading.current_thread() in self._threads:
            raise Halted  # It was left behind, and whatever it was doing is no longer wanted.
        job = _Job(work, haltable)
        try:
            self._jobs.put(job)
            while not job.finished.wait(_WATCH_S):
                self._watch(job)
        except BaseException:
            self._cancel(job)
            raise
        if job.error is not None:
            raise job.error
        result: T = job.result
        return result

    def post(self, work: Callable[[], object]) -> None:
        """Have ``work`` done next, halted or not, without waiting for it."""
        self._jobs.put(_Job(work, haltable=False))

    def close(self) -> None:
        """Joined, since a daemon thread still inside the core aborts Python as it exits."""
        self._jobs.put(None)
        self._thread.join(self.timeout_s)

    @contextmanager
    def commanding(self, device: str, needs_s: float = 0.0) -> Iterator[None]:
        """Around calls to a device: bounds their time and turns any failure into a DeviceError."""
        self.check()
        outer, self._watched = self._watched, (device, time.monotonic() + needs_s + self.timeout_s)
        try:
            yield
        except MarginscopeError:
            raise
        except Exception as error:
            raise DeviceError(
                f"The {device} failed: {sentence(error)} Check its power and its cable."
            ) from error
        finally:
            if threading.current_thread() is self._thread:
                self._watched = outer

    def check(self) -> None:
        """Raise Halted if the job in hand should go no further."""
        job = self._job
        if threading.current_thread() is not self._thread or job is None:
            raise Halted
        if job.haltable and (self.halted or job.cancelled):
            raise Halted

    def sleep_until(self, moment_s: float) -> None:
        """Until this ``perf_counter`` time. An Event's wait would be too coarse on Windows."""
        self.check()
        while (left_s := moment_s - time.perf_counter()) > 0:
            time.sleep(min(left_s, _NAP_S))
            self.check()

    def poll(self, ready: Callable[[], bool], limit_s: float, kind: Hashable = None) -> bool:
        """Whether ``ready`` came true in time. It is noticed within 0.2 ms or 0.3% of the wait.

        A wait of the same ``kind`` as an earlier one will take as long, so most of it is slept.
        """
        start_s = time.perf_counter()
        expected_s = self._last_waits_s.get(kind, 0.0)
        while not ready():
            waited_s = time.perf_counter() - start_s
            if waited_s > limit_s:
                return False
            early_s = min(0.85 * expected_s - waited_s, expected_s / 5)
            time.sleep(min(max(early_s, waited_s / 300, 2e-4), _NAP_S))
            self.check()
        if kind is not None:
            self._last_waits_s[kind] = time.perf_counter() - start_s
        return True

    def _start_thread(self) -> None:
        self._job = self._watched = None
        self._thread = threading.Thread(target=self._serve, name="devices", daemon=True)
        self._threads.append(self._thread)
        self._thread.start()

    def _serve(self) -> None:
        while threading.current_thread() is self._thread and (job := self._jobs.get()):
            self._job = job
            try:
                self.check()
                job.result = job.work()
            except BaseException as error:
                job.error = error
            job.finished.set()

    def _run_nested[T](self, work: Callable[[], T], haltable: bool) -> T:
        job = self._job
        assert job is not None
        before, job.haltable = job.haltable, job.haltable and haltable
        try:
            self.check()
            return work()
        finally:
            job.haltable = before

    def _watch(self, job: _Job) -> None:
        if job.haltable and self.halted and self._job is job and self._watched is not None:
            raise Halted
        device, deadline_s = self._watched or ("", math.inf)
        if time.monotonic() > deadline_s:
            stuck = self._job
            self._start_thread()
            if stuck is job:
                job.finished.set()
                raise Unanswered(
                    f"The {device} did not answer in time (timeout_s is {self.timeout_s:g}). "
                    "Check its power and its cable, then start again."
                )

    def _cancel(self, job: _Job) -> None:
        job.cancelled = True
        with suppress(KeyboardInterrupt):
            job.finished.wait(_GRACE_S)
        if job.haltable and self._job is job and not job.finished.is_set():
            self._start_thread()
