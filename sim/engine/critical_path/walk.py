"""The critical path of a step, for given speeds of chips and times of calls."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from sim.engine.critical_path.graph import START, Duration, step_graph
from sim.fabric.arrays import Floats
from sim.workloads.program import Collective, Workload

CallTimes = Mapping[Collective, Floats | float]
"""Each call's time in flight, in seconds: one figure, or one for each column of a walk."""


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
        last_use: dict[int, int] = {}
        for index, node in graph.nodes.items():
            last_use |= dict.fromkeys(node.needs, index)
        finished: dict[int, list[int]] = defaultdict(list)  # clocks to free, as they can be large
        for other, index in last_use.items():
            finished[index] += [other] if other != START else []
        self._program = [
            (index, node.after or [START], node, finished[index])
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
            slowness = 1 / np.atleast_2d(np.asarray(speeds, np.float64))
            lengths = [self._length(x, call_s, slowness) for x in self.durations]
            clock = np.zeros(1)
            clocks: dict[int, Floats] = {START: clock}
            for index, after, node, finished in self._program:
                clock = clocks[after[0]]
                for other in after[1:]:
                    clock = np.maximum(clock, clocks[other])
                if node.joins_sets and together and clock.size > 1:
                    clock = clock.max(keepdims=True)
                if node.duration is not None:
                    start, (length, lost) = clock, lengths[node.duration]
                    if node.background is not None and self._in_background:
                        overlap = (clocks[node.background] - clock) / (length + lost)
                        clock = clock + lost * np.fmin(np.fmax(overlap, 0.0), 1.0)
                    clock = clock + length
                    if log is not None:
                        log.append((node.duration, start, clock))
                clocks[index] = clock
                for other in finished:
                    del clocks[other]
        return np.where(np.isnan(clock), np.inf, clock)

    def _length(
        self, duration: Duration, call_s: CallTimes, slowness: Floats
    ) -> tuple[Floats, Floats]:
        """Its seconds, and how many more if a background call runs beside all of it."""
        taken, slow = self._interference, slowness[duration.role % len(slowness)]
        compute = duration.compute_s * slow if duration.compute_s else np.zeros(1)
        total = compute
        for call, beside_s, count in duration.calls:
            time = call_s[call]
            if beside_s:
                time = np.maximum(time, beside_s * slow + taken * time)
            total = total + count * time
        return total, compute * (taken / (1 - taken))
