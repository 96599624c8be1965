"""When each op of a segment happens, if it has its links to itself and no speed changes."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from sim.engine.clock import seconds, ticks_for
from sim.engine.cohort import TimedOp, TimedSegment
from sim.engine.fusion.segments import Segment, SegmentOp
from sim.engine.sharing.communicator import FoldedFlow
from sim.engine.sharing.loads import Burst, Carrier, LinkLoad
from sim.engine.speed import ComputeSpeed

MAX_PULSES = 5000
"""The most ops of one fused stretch whose timing is kept, for the peaks of non-blocking trunks."""


class TimedFlow(NamedTuple):
    """A phase of a call that has its links to itself. Times are in ticks."""

    flow: FoldedFlow
    rate: int
    lag: int
    """Before its bytes start to move."""
    transfer: int
    length: int

    @staticmethod
    def of(flow: FoldedFlow, rate: int) -> "TimedFlow":
        lag, transfer = 0 if flow.overlapped else flow.latency, ticks_for(flow.work, rate)
        return TimedFlow(flow, rate, lag, transfer, max(flow.latency, lag + transfer))


Deliveries = list[tuple[Carrier, list[Burst]]]
"""The bursts that each link carries."""


@dataclass(slots=True)
class _Played:
    deliveries: Deliveries
    times: int = 0


class Timetable:
    """A segment's times at one set of speeds. An index counts ops on through its repeats."""

    def __init__(
        self,
        segment: Segment,
        flows: Mapping[SegmentOp, Sequence[TimedFlow]],
        speeds: tuple[int, ...],
        any_member: ComputeSpeed,
    ) -> None:
        """`speeds` has one for each member, and `any_member` knows the job's interference."""
        self.ops, self.flows, self.speeds, self._any_member = segment.ops, flows, speeds, any_member
        self.in_flight = {op: sum(x.length for x in flows[op]) for op in flows}
        self.length = {
            op: max(x, self.compute_time(op, min(speeds))) for op, x in self.in_flight.items()
        }
        self._starts = list(accumulate(map(self.length.__getitem__, self.ops), initial=0))
        self.duration = self._starts[-1]
        self.mask = 0
        """The links that it must reserve."""
        for load in (x.flow.load for op in flows for x in flows[op] if x.flow.load):
            self.mask |= load.mask
        self._played: dict[range, _Played] = {}
        self._timed: dict[tuple[int, range], TimedSegment] = {}

    def start(self, index: int) -> int:
        """When an op begins."""
        rounds, place = divmod(index, len(self.ops))
        return rounds * self.duration + self._starts[place]

    def op_at(self, time: int) -> int:
        """The index of the op that is under way at this time."""
        rounds, rest = divmod(time, self.duration)
        return rounds * len(self.ops) + bisect.bisect_right(self._starts, rest) - 1

    def compute_time(self, op: SegmentOp, speed: int) -> int:
        return ticks_for(
            self._any_member.with_interference(op.work, 0, self.in_flight[op], speed), speed
        )

    def _counts(self, indices: range) -> Counter[SegmentOp]:
        """How often each op comes up among these."""
        rounds, rest = divmod(len(indices), len(self.ops))
        first = indices.start % len(self.ops)
        counts = Counter((self.ops * 2)[first : first + rest])
        for op, count in Counter(self.ops).items() if rounds else ():
            counts[op] += count * rounds
        return counts

    def timed(self, indices: range, speed: int) -> TimedSegment:
        """These ops, as a rank with this speed plays them."""
        if (speed, indices) not in self._timed:
            timed: list[TimedOp] = []
            for index in indices:
                op, start = self.ops[index % len(self.ops)], self.start(index)
                if op.call:
                    timed.append((start, start + self.in_flight[op], op.call))
                if op.work:
                    timed.append((start, start + self.compute_time(op, speed), op.computes))
            self._timed[speed, indices] = TimedSegment(tuple(timed))
        return self._timed[speed, indices]

    def play(self, indices: range) -> Deliveries:
        """Count these ops as played. Returns their bursts, timed from the start of the segment."""
        if (played := self._played.get(indices)) is None:
            by_link: dict[Carrier, list[Burst]] = defaultdict(list)
            for burst in self._each_burst(indices) if len(indices) == 1 else self._means(indices):
                for link in burst.load.carriers:
                    by_link[link].append(burst)
            played = self._played[indices] = _Played(list(by_link.items()))
        played.times += 1
        return played.deliveries

    def take_played(self) -> Counter[SegmentOp]:
        """How often each op has been played since this was last asked."""
        total: Counter[SegmentOp] = Counter()
        for indices, played in self._played.items():
            total.update({op: n * played.times for op, n in self._counts(indices).items()})
            played.times = 0
        return total

    def _each_burst(self, indices: range) -> Iterator[Burst]:
        for index in indices:
            start = self.start(index)
            for flow, rate, lag, transfer, length in self.flows[self.ops[index % len(self.ops)]]:
                if flow.load and flow.work:
                    times = seconds(start + lag), seconds(start + lag + transfer)
                    yield Burst(flow.load, *times, flow.work, rate)
                start += length

    def _means(self, indices: range) -> Iterator[Burst]:
        """One burst for each load, which lasts as long as all of these ops."""
        work: Counter[LinkLoad] = Counter()
        rates: dict[LinkLoad, int] = {}
        for op, count in self._counts(indices).items():
            for timed in self.flows[op]:
                if (load := timed.flow.load) and timed.flow.work:
                    work[load] += count * timed.flow.work
                    rates[load] = timed.rate
        pulses: dict[LinkLoad, list[tuple[float, float]]] = defaultdict(list)
        if any(load.crosses_non_blocking for load in work):
            for burst in islice(self._each_burst(indices), MAX_PULSES):
                if burst.load.crosses_non_blocking:
                    pulses[burst.load].append((burst.start_s, burst.end_s))
        times = seconds(self.start(indices.start)), seconds(self.start(indices.stop))
        for load, amount in work.items():
            yield Burst(load, *times, amount, rates[load], np.reshape(pulses[load], (-1, 2)))
