"""Where the points of a sweep run: in local processes, on an executor, or on a Dask cluster.

Each worker imports this module before it can ignore Ctrl-C, so its own imports are light.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from sim.spec.errors import ScenarioError

TaskT = TypeVar("TaskT")
ResultT = TypeVar("ResultT")

CONNECT_TIMEOUT_S = 10
_WORKERS_TIMEOUT_S = 60
_MOST_IN_FLIGHT = 2000
_TRIES_ALONE = 2


def in_processes(
    function: Callable[[TaskT], ResultT], tasks: Iterable[TaskT], workers: int
) -> Iterator[tuple[TaskT, ResultT | None]]:
    """Each task with its result, as they end. The result is None if the task kills its worker.

    A dead worker breaks the whole pool, so whatever was under way is tried again, one at a time.
    """
    waiting = iter(tasks)
    while True:
        suspects: dict[Future[ResultT], TaskT] = {}
        with _pool(workers) as pool:
            yield from _completed(pool, function, waiting, workers, suspects)
        if not suspects:
            return
        for task in suspects.values():
            yield task, _retry_alone(function, task)


def on_executor(
    function: Callable[[TaskT], ResultT], tasks: Iterable[TaskT], executor: Any
) -> Iterator[tuple[TaskT, ResultT | None]]:
    """The same on a `concurrent.futures.Executor` or a Dask `Client`, which is left running."""
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if not hasattr(executor, "submit"):
        raise ScenarioError("`executor` must be a concurrent.futures.Executor or a Dask Client.")
    unfinished: dict[Future[ResultT], TaskT] = {}
    try:
        yield from _completed(executor, function, iter(tasks), _MOST_IN_FLIGHT, unfinished)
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


def _completed(
    executor: Executor,
    function: Callable[[TaskT], ResultT],
    waiting: Iterator[TaskT],
    window: int,
    running: dict[Future[ResultT], TaskT],
) -> Iterator[tuple[TaskT, ResultT | None]]:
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
            elif type(future.exception()).__name__ == "KilledWorker":  # Dask has tried it 3 times
                yield running.pop(future), None
            else:
                yield running.pop(future), future.result()


def _retry_alone(function: Callable[[TaskT], ResultT], task: TaskT) -> ResultT | None:
    for _ in range(_TRIES_ALONE):
        with _pool(1) as pool:
            for _, result in _completed(pool, function, iter([task]), 1, {}):
                return result
    return None


@contextmanager
def _pool(workers: int) -> Iterator[Executor]:
    """loky's workers are new interpreters that do not run the user's script again."""
    from loky import ProcessPoolExecutor

    from sim.collectives.algorithms import ALGORITHMS, BUILT_IN

    added = {name: x for name, x in ALGORITHMS.items() if name not in BUILT_IN}
    with ProcessPoolExecutor(
        workers, initializer=_start_worker, initargs=(os.getpid(), added)
    ) as pool:
        try:
            yield pool
        except BaseException:  # such as Ctrl-C: do not wait for the points under way
            pool.shutdown(kill_workers=True)
            raise


def _start_worker(parent: int, algorithms: dict[str, Any]) -> None:
    """Leave Ctrl-C to the parent, never outlive it, and learn the algorithms that it added."""

    def exit_with_parent() -> None:
        while os.getppid() == parent or sys.platform == "win32":
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    if algorithms:
        from sim.collectives.algorithms import ALGORITHMS

        ALGORITHMS.update(algorithms)
