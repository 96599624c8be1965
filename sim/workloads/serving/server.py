"""One server's scheduler, and the programs by which its stages follow it.

The first cohort to need a decision makes it, on the engine's clock, and the others read it from a
log. So faults, stragglers and other traffic change what gets batched, as they would in life.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from sim.workloads.program import Clock, Compute, EndStep, Op, Receive, Repeat, Send, Sleep
from sim.workloads.serving.batching import Batch, Lane, Queue
from sim.workloads.serving.calls import Ladder, Rung
from sim.workloads.serving.demand import Demand
from sim.workloads.serving.deployment import Deployment


@dataclass(slots=True)
class _Entry:
    """A decision: to run a batch, to wait, or, with None, to stop."""

    what: Batch | Receive | Sleep | None
    tokens: int = 0
    """On the fullest replica."""
    compute_s: float = 0.0
    """On the first stage."""
    began_s: float = 0.0
    ended_s: float | None = None
    quiet_until_s: float = 0.0
    """No batch follows this one sooner."""
    following: "_Entry | None" = None


class Shift:
    """What a server does in one simulation."""

    def __init__(self, deployment: Deployment, ladder: Ladder, demand: Demand) -> None:
        self.queue = Queue(demand)
        self.first_token_s = [math.nan] * len(demand.prompt)
        self.end_s = self.first_token_s.copy()
        self.iterations = self.decoding = self.decodes = 0
        """How many iterations it ran, how many of them decoded, and for how many requests."""
        self.busy_s = 0.0
        """The time that its iterations took, from the first stage to the last."""
        limits, count = deployment.limits, deployment.lanes
        shares = (limits._replace(requests=(limits.requests + n) // count) for n in range(count))
        self.lanes = [Lane(self.queue, share, deployment.footprint) for share in shares]
        self.head: _Entry | None = _Entry(None)
        """The start of the log. It is let go once the clock has moved."""
        self._stage, self._ladder = deployment.stages[0], ladder
        self._pipelined = deployment.layout.pp > 1
        self._last = deployment.layout.pp - 1
        self._start_s = self._now_s = deployment.job.start
        self._ready = deque(self.lanes)
        self._flying: deque[tuple[Lane, int]] = deque()
        self._lag_s: dict[int, float] = {}
        """By rung, how much longer than its compute an iteration was last seen to take."""

    def decide(self, now_s: float) -> _Entry:
        now_s = self._now_s = max(now_s, self._now_s)
        if now_s > self._start_s + 1e-9:
            self.head = None
        for lane in self._ready:
            if batch := lane.propose(now_s):
                return self._launch(lane, batch, now_s)
        if self._flying:
            lane, sampled = self._flying.popleft()
            self._ready.append(lane)
            send = self._ladder.nearest(self._last, sampled).send
            assert send
            return _Entry(Receive(send))
        if self.queue.waiting:
            self._now_s = self.queue.next_s  # the clock may round it down
            return _Entry(Sleep(self._now_s))
        return _Entry(None)

    def _launch(self, lane: Lane, batch: Batch, now_s: float) -> _Entry:
        tokens, first_s = self._stage.fullest(batch), self._stage.first_s(batch)
        rise_s, gap_s = self._stage.key_s * batch.growth, self.queue.next_s - now_s
        if self._pipelined:
            batch.times = 1
            self._ready.remove(lane)
            self._flying.append((lane, batch.sampled))
        elif batch.times > 1 and 0 < gap_s < math.inf and not lane.full:
            lag_s = self._lag_s.get(self._ladder.nearest(0, tokens).tokens, gap_s)
            batch.times = min(batch.times, _iterations_in(gap_s, first_s + lag_s, rise_s))
        lane.commit(batch)
        times = batch.times
        self.iterations += times
        self.decoding += times * (batch.decodes > 0)
        self.decodes += times * batch.decodes
        entry = _Entry(batch, tokens, times * (first_s + rise_s * (times - 1) / 2), now_s)
        if self._pipelined and not any(lane.busy for lane in self.lanes):
            entry.quiet_until_s = self.queue.next_s
        return entry

    def finish(self, entry: _Entry, batch: Batch, rung: Rung, now_s: float) -> None:
        """A cohort of the last stage has ended the batch."""
        for request in batch.firsts:
            self.first_token_s[request] = now_s
        for request in batch.lasts:
            self.end_s[request] = now_s
        self.busy_s += now_s - (entry.ended_s or entry.began_s)
        entry.ended_s = now_s
        if not batch.chunks:
            lag_s = (now_s - entry.began_s - entry.compute_s) / batch.times
            self._lag_s[rung.tokens] = max(lag_s, 0.0)


def _iterations_in(seconds: float, first_s: float, rise_s: float) -> int:
    """How many iterations it takes to reach this time, if each is longer than the last."""
    base = first_s - rise_s / 2
    return max(math.ceil(2 * seconds / (base + math.sqrt(base**2 + 2 * rise_s * seconds))), 1)


class Server:
    def __init__(self, deployment: Deployment, ladder: Ladder, demand: Demand) -> None:
        self._deployment, self._ladder, self._demand = deployment, ladder, demand
        self.shift = Shift(deployment, ladder, demand)

    def ops(self, stage: int, clock: Clock) -> Iterator[Op]:
        """A cohort's program. One that starts after the clock has moved is of a new simulation."""
        if self.shift.head is None:
            self.shift = Shift(self._deployment, self._ladder, self._demand)
        assert self.shift.head
        walk = self._follow if stage else self._lead
        return walk(self.shift, self.shift.head, stage, clock)

    def _lead(self, shift: Shift, entry: _Entry, stage: int, clock: Clock) -> Iterator[Op]:
        while True:
            entry.following = entry.following or shift.decide(clock())
            entry = entry.following
            if isinstance(entry.what, Batch):
                yield from self._work(shift, entry, entry.what, stage, clock)
            elif entry.what:
                yield entry.what
            else:
                break
        yield from standing_by(self._deployment)

    def _follow(self, shift: Shift, entry: _Entry, stage: int, clock: Clock) -> Iterator[Op]:
        quiet_until_s = shift.queue.arrival_s[0]
        while quiet_until_s < math.inf:
            if quiet_until_s > clock():
                yield Sleep(quiet_until_s)
            # If it is not decided yet, the next batch will most likely be like the last.
            tokens = (_next_batch(entry) or entry).tokens
            arriving = self._ladder.nearest(stage - 1, tokens).send
            assert arriving
            yield Receive(arriving)
            following = _next_batch(entry)
            assert following
            assert isinstance(following.what, Batch)
            entry, quiet_until_s = following, following.quiet_until_s
            yield from self._work(shift, entry, following.what, stage, clock)
        yield from standing_by(self._deployment)

    def _work(
        self, shift: Shift, entry: _Entry, batch: Batch, stage: int, clock: Clock
    ) -> Iterator[Op]:
        """Nothing overlaps in an iteration, so all its computes can go before all its calls."""
        stages, rung = self._deployment.stages, self._ladder.nearest(stage, entry.tokens)
        seconds = stages[stage].first_s(batch) if stage else entry.compute_s
        yield Compute(seconds, "prefill" if batch.chunks else "decode")
        if rung.repeats:
            yield Repeat(rung.block, rung.repeats * batch.times)
        if stage == len(stages) - 1:
            shift.finish(entry, batch, rung, clock())
            rung = self._ladder.nearest(stage, batch.sampled) if stage else rung
        if rung.send:
            yield Send(rung.send)


def standing_by(deployment: Deployment) -> tuple[Op, ...]:
    """What a server does that has no more requests."""
    return Sleep(float(deployment.demand.arrival_s[-1])), EndStep()


def _next_batch(entry: _Entry) -> _Entry | None:
    following = entry.following
    while following and not isinstance(following.what, Batch):
        following = following.following
    return following
