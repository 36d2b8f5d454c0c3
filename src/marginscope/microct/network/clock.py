"""Count a training's steps, and say early how long all of them will take."""

import time
from collections.abc import Callable

from marginscope.microct.network.record import Schedule
from marginscope.progress import Progress

# A GPU first uses up the batches that were made while it warmed up, and only then waits for the
# processes that augment. So timing goes on for enough steps or seconds to drain that queue.
_LEAST_STEPS, _ENOUGH_STEPS, _ENOUGH_S = 4, 80, 20.0
# Validation adds a fifth as many batches, each about a third of the cost of a training step.
_VALIDATION_SHARE = 1 + 1 / 5 / 3


class Clock:
    def __init__(
        self, schedule: Schedule, device: str, progress: Progress, announce: Callable[[str], None]
    ) -> None:
        self._device, self._progress, self._announce = device, progress, announce
        self._total = schedule.folds * schedule.epochs * schedule.iterations
        self._times_s: list[float] = []
        self.done = 0
        self.step_s = 0.0

    def tick(self) -> None:
        self.done += 1
        if not self.step_s:
            self._times_s.append(time.perf_counter())
            self._estimate()
        self._progress("Training", self.done, self._total)

    def _estimate(self) -> None:
        timed, left = len(self._times_s), self._total - self.done
        spent_s = self._times_s[-1] - self._times_s[0]
        if timed < _LEAST_STEPS or (timed < min(_ENOUGH_STEPS, left) and spent_s < _ENOUGH_S):
            return
        # Batches arrive in bursts, so a median would miss the waits between them.
        later_s = self._times_s[(timed - 1) // 2 :]
        self.step_s = (later_s[-1] - later_s[0]) / (len(later_s) - 1)
        self._announce(
            f"Expected time: {_duration_text(left * self.step_s * _VALIDATION_SHARE)} on the "
            f"{self._device} ({left:,} steps of {self.step_s:.2g} s). Ctrl+C stops, and --resume "
            "continues."
        )


def _duration_text(seconds: float) -> str:
    for unit, length_s in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length_s:
            return f"about {seconds / length_s:,.0f} {unit}"
    return "a minute or two"
