"""Time the product beside a peer, turn about, so that drift affects both alike."""

import time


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
