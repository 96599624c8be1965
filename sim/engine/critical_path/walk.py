"""The critical path of a step, for given speeds of chips and times of calls."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sim.engine.critical_path.graph import START, Duration, step_graph
from sim.fabric.arrays import Floats
from sim.workloads.program import Collective, Workload

CallTimes = Mapping[Collective, Floats | float]
"""Each call's time in flight, in seconds: one figure, or one for each column of a walk."""
_Maximum = Callable[[Any, Any], Any]


class CriticalPath:
    """Walks a step with one clock for each role and column. A column is usually a replica set.

    A compute adds its time at the speed of the slowest chip there. A call waits for its stream and
    its group, and a receive for its send. Different calls never share a link, so a replay with the
    same speeds and call times takes at least as long. One thing is only estimated: what a launched
    call takes from a run of ops that it partly overlaps. `interference=False` leaves that out.
    """

    def __init__(self, workload: Workload, *, interference: bool = True) -> None:
        self._interference, self._in_background = workload.interference, interference
        graph = step_graph(workload)
        self.durations = graph.durations
        self.calls = list(dict.fromkeys(x[0] for one in graph.durations for x in one.calls))
        """The calls whose times a walk needs."""
        self._program = [
            (index, node.after or [START], node)
            for index, node in graph.nodes.items()
            if index != START
        ]

    def step_s(self, call_s: CallTimes, speeds: ArrayLike = 1.0) -> float:
        """The step's time. `speeds` has a row for each role and a column for each replica set."""
        return float(self.walk(call_s, speeds, together=True).max())

    def walk(
        self,
        call_s: CallTimes,
        speeds: ArrayLike = 1.0,
        *,
        together: bool = False,
        log: list[tuple[int, Floats, Floats]] | None = None,
    ) -> Floats:
        """When each column ends. Unless they run `together`, each is a job by itself.

        A speed of 0 or an infinite call gives an infinite time. `log` is given the index into
        `durations`, the start and the end of each run of ops.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            slowness: Any = 1 / np.atleast_2d(np.asarray(speeds, np.float64))
            # One column is walked in plain floats, which is several times faster.
            columns = (isinstance(call_s[call], np.ndarray) for call in self.calls)
            plain = log is None and slowness.shape[1] == 1 and not any(columns)
            maximum: _Maximum = max if plain else np.maximum
            slowness = slowness[:, 0].tolist() if plain else slowness
            lengths = [self._length(x, call_s, slowness, maximum) for x in self.durations]
            clock: Any = 0.0 if plain else np.zeros(1)
            clocks = {START: clock}
            for index, after, node in self._program:
                clock = clocks[after[0]]
                for other in after[1:]:
                    clock = maximum(clock, clocks[other])
                if node.duration is not None:
                    if node.joins_sets and together and not plain:
                        clock = clock.max(keepdims=True)
                    start, (length, lost) = clock, lengths[node.duration]
                    if node.background is not None and self._in_background:
                        overlap = np.divide(clocks[node.background] - clock, length + lost)
                        share = np.fmin(np.fmax(overlap, 0.0), 1.0)
                        clock = clock + np.fmin(lost * share, lost)  # infinite, not NaN
                    clock = clock + length
                    if log is not None:
                        log.append((node.duration, start, clock))
                clocks[index] = clock
                if not plain:
                    for other in self._finished[index]:
                        del clocks[other]
        return np.atleast_1d(np.where(np.isnan(clock), np.inf, clock))

    @cached_property
    def _finished(self) -> dict[int, list[int]]:
        """After each node, the clocks that can be freed. With many columns they are large."""
        last_use = {other: index for index, _, node in self._program for other in node.needs}
        finished: dict[int, list[int]] = {index: [] for index, _, _ in self._program}
        for other, index in last_use.items():
            finished[index] += [other] if other != START else []
        return finished

    def _length(
        self, duration: Duration, call_s: CallTimes, slowness: Any, maximum: _Maximum
    ) -> tuple[Any, Any]:
        """Its seconds, and how many more if a background call runs beside all of it."""
        taken, slow = self._interference, slowness[duration.role % len(slowness)]
        lost = (
            duration.compute_s * slow * taken / (1 - taken) if taken and duration.compute_s else 0.0
        )
        return duration_s(duration, call_s, slow, taken, maximum), lost


def duration_s(
    duration: Duration,
    call_s: CallTimes,
    slowness: Any,
    interference: float,
    maximum: _Maximum = np.maximum,
) -> Any:
    """The time of ops in a row on a chip that is `slowness` times slower than a healthy one."""
    total = duration.compute_s * slowness if duration.compute_s else 0.0
    for call, beside_s, count in duration.calls:
        time = call_s[call]
        if beside_s:
            time = maximum(time, beside_s * slowness + interference * time)
        total = total + count * time
    return total
