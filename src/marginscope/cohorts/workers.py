"""Run tasks in other processes, here or on a Dask cluster, and outlive those that crash."""

import logging
import multiprocessing
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from marginscope.cohorts.ledger import Row
from marginscope.errors import InputError, MarginscopeError, require_extra

Tasks = Mapping[Path, Callable[[], Row]]
CONNECT_TIMEOUT_S = 10.0
WORKER_PATIENCE_S = 300.0
_CRASHED = {
    "error": "The process working on it crashed. The file may be damaged, or memory ran out: "
    "run it again with fewer --workers."
}


def affordable_workers(memory_gb: float) -> int:
    """One a core, but no more than the free memory holds at ``memory_gb`` each."""
    import joblib
    import psutil

    return max(1, min(joblib.cpu_count(), int(psutil.virtual_memory().available / 1e9 / memory_gb)))


def run_locally(tasks: Tasks, workers: int) -> Iterator[tuple[Path, Row]]:
    """Yield results as they come. Each process is its own pool, so a crash names its input."""
    waiting = list(tasks)[::-1]
    idle = [_new_process() for _ in range(min(workers, len(waiting)))]
    busy: dict[Future[Row], tuple[Path, ProcessPoolExecutor]] = {}
    try:
        while waiting or busy:
            while waiting and idle:
                source, process = waiting.pop(), idle.pop()
                busy[process.submit(tasks[source])] = source, process
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                source, process = busy.pop(future)
                crashed = isinstance(future.exception(), BrokenProcessPool)
                idle.append(_new_process() if crashed else process)
                yield source, _CRASHED if crashed else future.result()
    finally:
        for process in idle + [process for _, process in busy.values()]:
            process.shutdown()


def _new_process() -> ProcessPoolExecutor:
    tiff_log_level = logging.getLogger("tifffile").level
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, (tiff_log_level,))


def _start(tiff_log_level: int) -> None:
    """Be as quiet as the parent, and end with it: a rerun may claim an orphan's folder."""
    logging.getLogger("tifffile").setLevel(tiff_log_level)

    def watch(parent: Any) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=(multiprocessing.parent_process(),), daemon=True).start()


def run_on_cluster(tasks: Tasks, address: str) -> Iterator[tuple[Path, Row]]:
    """Yield results as they come. Workers need marginscope and the same paths to the files."""
    require_extra("cluster", "distributed")
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Check the address (such as "
            "tcp://host:8786), or leave --scheduler out to use this computer."
        ) from error
    with client:
        suspects = []
        for source, row in _gather(client, tasks):
            if row is _CRASHED:
                suspects.append(source)
            else:
                yield source, row
        # Dask blames every task that shared a worker with the one that crashed it.
        for source in suspects:
            alone = len(suspects) == 1
            yield from [(source, _CRASHED)] if alone else _gather(client, {source: tasks[source]})


def _gather(client: Any, tasks: Tasks) -> Iterator[tuple[Path, Row]]:
    from distributed import KilledWorker

    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    sources = {client.submit(task, pure=False): source for source, task in tasks.items()}
    for future in sources:
        future.add_done_callback(finished.put)
    try:
        for _ in sources:
            future = _next_finished(client, finished)
            try:
                yield sources[future], future.result()
            except KilledWorker:
                yield sources[future], _CRASHED
    except (CancelledError, OSError, ImportError) as error:
        raise MarginscopeError(
            f"The cluster failed ({error}). Check that its scheduler is up and that its workers "
            "have marginscope installed, then run the command again to continue."
        ) from error


def _next_finished(client: Any, finished: queue.SimpleQueue[Any]) -> Any:
    staffed_at = time.monotonic()
    while time.monotonic() - staffed_at < WORKER_PATIENCE_S:
        try:
            return finished.get(timeout=1)
        except queue.Empty:
            if client.nthreads():
                staffed_at = time.monotonic()
    raise MarginscopeError(
        f"The cluster has had no worker for {WORKER_PATIENCE_S:.0f} s. Start some with "
        "`dask worker ADDRESS`, then run the command again to continue."
    )
