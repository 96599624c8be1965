"""The critical path of a step, for given speeds of chips and times of calls."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sim.engine.critical_path.graph import Duration, step_graph
from sim.fabric.arrays import TINY, Floats, Ints
from sim.workloads.program import Collective, Workload

CallTimes = Mapping[Collective, Floats | float]
"""Each call's time in flight, in seconds: one figure, or one for each column of a walk."""
_Maximum = Callable[[Any, Any], Any]
_PLAIN: tuple[_Maximum, _Maximum] = (lambda x, y: y if y > x else x), min  # `max` is slower
_BY_COLUMN: tuple[_Maximum, _Maximum] = np.fmax, np.fmin
"""Both pairs pass over a NaN in second place, which is what stalls make of a difference."""


class Timeline(NamedTuple):
    """When each run of ops takes place, in the first column of a walk."""

    duration: Ints
    """An index into `CriticalPath.durations`."""
    start_s: Floats
    end_s: Floats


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
        self._nodes = graph.nodes

    def step_s(self, call_s: CallTimes, speeds: ArrayLike = 1.0) -> float:
        """The step's time. `speeds` has a row for each role and a column for each replica set."""
        return float(self.walk(call_s, speeds, together=True).max())

    def walk(self, call_s: CallTimes, speeds: ArrayLike = 1.0, *, together: bool = False) -> Floats:
        """When each column ends. Unless they run `together`, each is a job by itself.

        A speed of 0 or an infinite call gives an infinite time.
        """
        end = self._clocks(call_s, speeds, together=together, keep=False)[-1]
        return np.atleast_1d(np.where(np.isnan(end), np.inf, end))

    def timeline(self, call_s: CallTimes, speeds: ArrayLike = 1.0) -> Timeline:
        """Of columns that run together, and do not stall."""
        clocks = self._clocks(call_s, speeds, together=True, keep=True)
        if isinstance(clocks[-1], np.ndarray):
            clocks = np.broadcast_arrays(*clocks)  # type: ignore[assignment]
        ends = np.reshape(clocks, (len(clocks), -1))
        first, second, duration, joins_sets = self._columns
        starts = np.maximum(ends[first], ends[second])
        return Timeline(duration, np.where(joins_sets, starts.max(1), starts[:, 0]), ends[1:, 0])

    def _clocks(
        self, call_s: CallTimes, speeds: ArrayLike, *, together: bool, keep: bool
    ) -> list[Any]:
        """When each node ends. Unless asked to `keep` them, only the last is sure to be there."""
        with np.errstate(divide="ignore", invalid="ignore"):
            slowness: Any = 1 / np.atleast_2d(np.asarray(speeds, np.float64))
            # One column is walked in plain floats, which is many times faster.
            columns = (isinstance(call_s[call], np.ndarray) for call in self.calls)
            plain = slowness.shape[1] == 1 and not any(columns)
            maximum, minimum = _PLAIN if plain else _BY_COLUMN
            slowness = slowness[:, 0].tolist() if plain else slowness
            lengths, losses, loss_rates = zip(
                *(self._length(x, call_s, slowness, maximum) for x in self.durations), strict=True
            )
            joining, freeing = together and not plain, not (plain or keep)
            clocks: list[Any] = [0.0 if plain else np.zeros(1)]
            for first, second, duration, joins_sets, background in self._nodes:
                clock = maximum(clocks[first], clocks[second])
                if joining and joins_sets:
                    clock = clock.max(keepdims=True)
                if background is not None and self._in_background:
                    lost = (clocks[background] - clock) * loss_rates[duration]
                    clock = clock + minimum(losses[duration], maximum(0.0, lost))
                if freeing:
                    for other in self._last_used[len(clocks)]:
                        clocks[other] = None
                clocks.append(clock + lengths[duration])
        return clocks

    @cached_property
    def _columns(self) -> Ints:
        """The first four fields of each node."""
        return np.array([node[:4] for node in self._nodes]).T

    @cached_property
    def _last_used(self) -> list[list[int]]:
        """The clocks that each node is the last to read. With many columns they are large."""
        reader = {
            other: index
            for index, node in enumerate(self._nodes, 1)
            for other in (node.first, node.second, node.background)
        }
        found: list[list[int]] = [[] for _ in range(len(self._nodes) + 1)]
        for other, index in reader.items():
            found[index] += [] if other is None else [other]
        return found

    def _length(
        self, duration: Duration, call_s: CallTimes, slowness: Any, maximum: _Maximum
    ) -> tuple[Any, Any, Any]:
        """Its seconds; and what a background call adds, at most and for each second it runs."""
        taken, slow = self._interference, slowness[duration.role % len(slowness)]
        length = duration_s(duration, call_s, slow, taken, maximum)
        if not (taken and duration.compute_s):
            return length, 0.0, 0.0
        lost = duration.compute_s * slow * taken / (1 - taken)
        return length, lost, lost / maximum(length + lost, TINY)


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
