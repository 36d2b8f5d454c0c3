import itertools

import pytest

from marginscope.microct.network import clock
from marginscope.microct.network.record import Schedule

BURSTS = itertools.cycle([0.05] * 9 + [1.55])


@pytest.mark.parametrize(
    ("steps_s", "expected"),
    [
        # The first step sets up, and is no guide to the others.
        (itertools.chain([300], itertools.repeat(30)), "about 463 days"),
        # A quick GPU empties its queue, and then gets ten batches at once every two seconds.
        (itertools.chain([0.05] * 24, BURSTS), "about 3 days"),
    ],
)
def test_the_expected_time_is_that_of_the_steady_pace(monkeypatch, steps_s, expected):
    times_s, said = itertools.accumulate(steps_s), []
    timer = clock.Clock(Schedule(), "cuda", lambda *_: None, said.append)
    with monkeypatch.context() as patch:
        patch.setattr(clock.time, "perf_counter", lambda: next(times_s))
        for _ in range(100):
            timer.tick()
    [text] = said
    assert expected in text
