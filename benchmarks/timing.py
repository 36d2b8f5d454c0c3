"""Time the product beside a peer, turn about, so that drift affects both alike."""

import sys
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


def race(contenders, repeats=5, clock=time.process_time):
    """Each named callable's best time in seconds. A first, untimed call warms each up.

    The default clock counts processor time over all threads. Pass ``time.perf_counter`` for work
    that waits or that is meant to use several cores.
    """
    best = dict.fromkeys(contenders, float("inf"))
    for run in contenders.values():
        run()
    for _ in range(repeats):
        for name, run in contenders.items():
            start = clock()
            run()
            best[name] = min(best[name], clock() - start)
    return best


def print_race(title, seconds, product="marginscope"):
    peers = ", ".join(
        f"{name} {value * 1e3:.2f} ms ({value / seconds[product]:.1f}x)"
        for name, value in seconds.items()
        if name != product
    )
    print(f"{title}: {product} {seconds[product] * 1e3:.2f} ms; {peers}", flush=True)


def peak_memory_mb():
    """Of this process so far."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


class Cost(NamedTuple):
    seconds: float
    peak_mb: float
    output: str

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.peak_mb:.0f} MB"


def run_python(*arguments, **options):
    """Time a new Python process, start-up included. Memory is summed over its workers too."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start_s, peak, family, polls = time.perf_counter(), 0, [], 0
        command = [sys.executable, *map(str, arguments)]
        process = psutil.Popen(command, stdout=output, stderr=errors, **options)
        while process.poll() is None:
            with suppress(psutil.Error):
                # Listing processes is slow enough to disturb the timing.
                if polls % 50 == 0:
                    family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            polls += 1
            time.sleep(0.02)
        seconds = time.perf_counter() - start_s
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{errors.read()}")
        return Cost(seconds, peak / 1e6, output.read())


def run_command(*arguments, **options):
    return run_python("-m", "marginscope", *arguments, **options)
