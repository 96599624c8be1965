"""A cohort: the ranks that one chip agent stands for, and the counters of where their time went."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from sim.engine.speed import ComputeSpeed
from sim.workloads.program import Collective, Compute


@dataclass(slots=True)
class CallCounters:
    """Totals over one rank's calls of one kind. Times are in ticks."""

    count: int = 0
    in_flight: int = 0
    queued: int = 0
    """Behind earlier calls on the same engine."""
    peer_wait: int = 0
    exposed: int = 0
    """In flight while the rank waited for it."""

    def add(self, other: "CallCounters", times: int) -> None:
        for name in self.__slots__:
            setattr(self, name, getattr(self, name) + times * getattr(other, name))


TimedOp = tuple[int, int, Collective | tuple[Compute, ...]]
"""The start and the end of one call, or of some computes in a row."""


@dataclass(frozen=True, eq=False)
class TimedSegment:
    """The ops of a fused segment, timed from its start. Each playing of it shares this."""

    ops: tuple[TimedOp, ...]


@dataclass(eq=False)
class Cohort:
    """Ranks of one job that run the same program in lockstep."""

    rank: int
    """The lowest."""
    size: int
    role: int
    """The index of their program."""
    speed: ComputeSpeed
    awaited_stream: str | None = None
    """The stream whose collective engine it is waiting for."""
    waiting_since: int = 0
    ledger: Counter[str] = field(default_factory=Counter)
    """One rank's ticks by category, apart from exposed communication, which is in `calls`."""
    calls: dict[Collective, CallCounters] = field(default_factory=lambda: defaultdict(CallCounters))
    dp_overlap: int = 0
    """The ticks that are counted twice because data-parallel calls were in flight together."""
    timed_ops: list[TimedOp] = field(default_factory=list)
    timed_segments: list[tuple[int, TimedSegment]] = field(default_factory=list)
    """With the time at which each started."""
    timeline_room: int = 0
    """How many more ops to keep for the `timeline` table."""
    _dp_calls: int = 0
    _dp_since: int = 0

    def count_dp_call(self, change: int, now: int) -> None:
        """A data-parallel call has started (1) or ended (-1)."""
        if self._dp_calls > 1:
            self.dp_overlap += (self._dp_calls - 1) * (now - self._dp_since)
        self._dp_calls, self._dp_since = self._dp_calls + change, now

    def record(self, what: Collective | tuple[Compute, ...], start: int, end: int) -> None:
        """Keep an op for the timeline, if that follows this cohort and has room."""
        if self.timeline_room:
            self.timeline_room -= 1
            self.timed_ops.append((start, end, what))
