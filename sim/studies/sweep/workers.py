"""Where the points of a sweep run: in this process, in local ones, or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from sim.spec.errors import ScenarioError

Task = TypeVar("Task")
Answer = TypeVar("Answer")

CONNECT_TIMEOUT_S = 10
_WORKERS_TIMEOUT_S = 60
_MOST_IN_FLIGHT = 2000
_TRIES_ALONE = 2


def in_processes(
    function: Callable[[Task], Answer], tasks: Iterable[Task], workers: int
) -> Iterator[tuple[Task, Answer | None]]:
    """Each task with its answer, as they end. The answer is None if the task kills its worker.

    A dead worker breaks the whole pool, so whatever was under way is tried again, one at a time.
    """
    waiting = iter(tasks)
    while True:
        suspects: dict[Future[Answer], Task] = {}
        with _pool(workers) as pool:
            yield from _drain(pool, function, waiting, workers, suspects)
        if not suspects:
            return
        for task in suspects.values():
            yield task, _alone(function, task)


def on_executor(
    function: Callable[[Task], Answer], tasks: Iterable[Task], executor: Any
) -> Iterator[tuple[Task, Answer | None]]:
    """The same on a `concurrent.futures.Executor` or a Dask `Client`, which is left running."""
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if not hasattr(executor, "submit"):
        raise ScenarioError("`executor` must be a concurrent.futures.Executor or a Dask Client.")
    unfinished: dict[Future[Answer], Task] = {}
    try:
        yield from _drain(executor, function, iter(tasks), _MOST_IN_FLIGHT, unfinished)
    finally:
        for future in unfinished:
            future.cancel()
    if unfinished:
        raise ScenarioError("the executor stopped before the sweep was done. Run it again.")


@contextmanager
def dask_client(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise ScenarioError(
            "a scheduler needs Dask. In ultrasim's folder, run: pip install '.[dask]'"
        ) from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise ScenarioError(
            f"cannot reach a Dask scheduler at {address}: {str(error).rstrip('.')}. Check the "
            "address (like tcp://HOST:8786), or leave it out to use local processes."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKERS_TIMEOUT_S)
        except TimeoutError:
            raise ScenarioError(
                f"the scheduler at {address} has no workers. Start one: dask worker {address}"
            ) from None
        yield client


def _drain(
    executor: Executor,
    function: Callable[[Task], Answer],
    waiting: Iterator[Task],
    window: int,
    running: dict[Future[Answer], Task],
) -> Iterator[tuple[Task, Answer | None]]:
    """Keep `window` tasks in flight. If the executor breaks, they are left in `running`."""
    broken = False
    while not broken:
        for task in islice(waiting, window - len(running)):
            try:
                running[executor.submit(function, task)] = task
            except BrokenProcessPool:
                running[Future()], broken = task, True
        if not running:
            return
        for future in wait(running, 0 if broken else None, FIRST_COMPLETED).done:
            if future.cancelled() or isinstance(future.exception(), BrokenProcessPool):
                broken = True
            elif type(future.exception()).__name__ == "KilledWorker":  # Dask has tried it thrice
                yield running.pop(future), None
            else:
                yield running.pop(future), future.result()


def _alone(function: Callable[[Task], Answer], task: Task) -> Answer | None:
    for _ in range(_TRIES_ALONE):
        with _pool(1) as pool:
            for _, answer in _drain(pool, function, iter([task]), 1, {}):
                return answer
    return None


@contextmanager
def _pool(workers: int) -> Iterator[Executor]:
    # Forked workers start at once, know the algorithms that the user has added, and do not run
    # the user's script again. Elsewhere than on Linux, forking is not safe.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    stop = context.RawValue("b", 0)
    pool = ProcessPoolExecutor(workers, context, _serve, (stop, os.getpid()))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)
            pool.submit(int)
        yield pool
    except BaseException:
        stop.value = 1
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _serve(stop: Any, parent: int) -> None:
    """Leave Ctrl-C to the parent, and never outlive it."""

    def watch() -> None:
        while not stop.value and (os.getppid() == parent or sys.platform == "win32"):
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
