"""One server's scheduler, and the programs with which its pipeline stages follow it.

Batches are chosen during the replay, on the engine's clock, so faults, stragglers and other traffic
change what gets batched. All cohorts of a server must run the same batches: the first to need a
decision makes it and appends it to a linked list, where the others read it.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from sim.workloads.program import Clock, Compute, EndStep, Op, Receive, Repeat, Sleep
from sim.workloads.serving.batching import Batch, Batcher, RequestQueue
from sim.workloads.serving.calls import CallTable, IterationCalls
from sim.workloads.serving.demand import Demand
from sim.workloads.serving.deployment import Deployment


@dataclass(slots=True)
class _Decision:
    """A node of the list of decisions."""

    action: Batch | Receive | Sleep | None
    """Run a batch, wait for sampled tokens, sleep until a request arrives, or (None) stop."""
    tokens: int = 0
    """The batch's tokens on its busiest replica."""
    compute_s: float = 0.0
    """The first stage's compute time, over all of the batch's iterations."""
    began_s: float = 0.0
    ended_s: float | None = None
    idle_until_s: float = 0.0
    """No batch starts before this time, so later stages may sleep until then."""
    admit_by_s: float = math.inf
    """If a run of decodes ends after this, its last iteration may have begun after an arrival."""
    following: "_Decision | None" = None


class ServerState:
    """A server's scheduler and statistics, in one simulation."""

    def __init__(self, deployment: Deployment, call_table: CallTable, demand: Demand) -> None:
        self.queue = RequestQueue(demand)
        self.first_token_s = [math.nan] * len(demand.prompt)
        self.end_s = self.first_token_s.copy()
        self.iterations = self.decoding = self.decodes = 0
        """Its iterations, those of them that decoded, and the tokens that they decoded."""
        self.busy_s = 0.0
        """The time that its iterations took, from the first stage to the last."""
        self._call_sizes: set[int] = set()
        self.merged_decodes = False
        """Whether it ran several iterations' compute in one piece, ahead of their collectives."""
        self.late_admission = False
        """Whether a request may have arrived during a run of decodes that did not stop for it."""
        limits, count = deployment.limits, deployment.concurrent_batches
        shares = (limits._replace(requests=(limits.requests + n) // count) for n in range(count))
        self.batchers = [Batcher(self.queue, share, deployment.footprint) for share in shares]
        self.head: _Decision | None = _Decision(None)
        """The start of the list of decisions. Dropped once the clock moves, to free old ones."""
        self._stage, self._call_table = deployment.stages[0], call_table
        self._pipelined = deployment.layout.pp > 1
        self._start_s = self._now_s = deployment.job.start
        self._ready = deque(self.batchers)
        self._in_flight: deque[Batcher] = deque()
        self._lag_s: dict[int, float] = {}
        """By batch size, how much longer than its compute the last such iteration took.

        That is mostly its collectives. It predicts how many iterations fit before the next arrival.
        """

    @property
    def rounding(self) -> float:
        """The largest share by which a call's size was changed to one of the grid's."""
        # A batch that samples nothing still sends one token's worth, to tell the first stage.
        sizes = self._call_sizes - {0} if self._pipelined or self._stage.collectives else ()
        return max((abs(self._call_table.nearest(0, x).tokens / x - 1) for x in sizes), default=0.0)

    def decide(self, now_s: float) -> _Decision:
        """What the first stage does next."""
        now_s = self._now_s = max(now_s, self._now_s)
        if now_s > self._start_s + 1e-9:
            self.head = None
        for batcher in self._ready:
            if batch := batcher.propose(now_s):
                return self._start_batch(batcher, batch, now_s)
        if self._in_flight:
            self._ready.append(self._in_flight.popleft())
            return _Decision(self._call_table.receives[0])
        if self.queue.waiting:
            self._now_s = self.queue.next_s  # the engine's clock may wake just short of it
            return _Decision(Sleep(self._now_s))
        return _Decision(None)

    def _start_batch(self, batcher: Batcher, batch: Batch, now_s: float) -> _Decision:
        """Commit a batch. A run of decodes is cut short where the next request should arrive."""
        tokens, first_s = self._stage.replica_tokens(batch), self._stage.first_s(batch)
        rise_s, admit_by_s = self._stage.cached_token_s * batch.growth, math.inf
        if self._pipelined:
            batch.iterations = 1
            self._ready.remove(batcher)
            self._in_flight.append(batcher)
            self._call_sizes.add(batch.sampled)
        elif batch.iterations > 1 and now_s < self.queue.next_s < math.inf and not batcher.full:
            gap_s = self.queue.next_s - now_s
            lag_s = self._lag_s.get(self._call_table.nearest(0, tokens).tokens, gap_s)
            batch.iterations = min(batch.iterations, _iterations_in(gap_s, first_s + lag_s, rise_s))
            if batch.iterations > 1:
                admit_by_s = self.queue.next_s + first_s + rise_s * (batch.iterations - 1) + lag_s
        batcher.commit(batch)
        self._call_sizes.add(tokens)
        iterations = batch.iterations
        self.iterations += iterations
        self.decoding += iterations * (batch.decodes > 0)
        self.decodes += iterations * batch.decodes
        decision = _Decision(
            batch, tokens, iterations * (first_s + rise_s * (iterations - 1) / 2), now_s
        )
        decision.admit_by_s = admit_by_s
        if self._pipelined and not (batcher.busy or any(x.busy for x in self.batchers)):
            decision.idle_until_s = self.queue.next_s
        return decision

    def finish(
        self, decision: _Decision, batch: Batch, calls: IterationCalls, now_s: float
    ) -> None:
        """Record the end of a batch. Every cohort of the last stage calls this."""
        for request in batch.first_tokens:
            self.first_token_s[request] = now_s
        for request in batch.finished:
            self.end_s[request] = now_s
        self.busy_s += now_s - (decision.ended_s or decision.began_s)
        decision.ended_s = now_s
        self.late_admission |= now_s > decision.admit_by_s * (1 + 1e-12)
        if not (batch.chunks or self._pipelined):
            lag_s = (now_s - decision.began_s - decision.compute_s) / batch.iterations
            self._lag_s[calls.tokens] = max(lag_s, 0.0)


def _iterations_in(seconds: float, first_s: float, rise_s: float) -> int:
    """How many iterations it takes to fill `seconds`, if each is `rise_s` longer than the last."""
    base = first_s - rise_s / 2
    return max(math.ceil(2 * seconds / (base + math.sqrt(base**2 + 2 * rise_s * seconds))), 1)


class Server:
    """Generates the ops of one server's stages."""

    def __init__(self, deployment: Deployment, call_table: CallTable, demand: Demand) -> None:
        self._deployment, self._call_table, self._demand = deployment, call_table, demand
        self.state = ServerState(deployment, call_table, demand)

    def ops(self, stage: int, clock: Clock) -> Iterator[Op]:
        """The program of one cohort of a stage.

        A workload may be replayed more than once. A cohort that starts after the clock has moved
        belongs to a new replay, and gets a fresh state.
        """
        if self.state.head is None:
            self.state = ServerState(self._deployment, self._call_table, self._demand)
        assert self.state.head
        program = self._later_stage if stage else self._first_stage
        return program(self.state, self.state.head, stage, clock)

    def _first_stage(
        self, state: ServerState, decision: _Decision, stage: int, clock: Clock
    ) -> Iterator[Op]:
        while True:
            decision.following = decision.following or state.decide(clock())
            decision = decision.following
            if isinstance(decision.action, Batch):
                yield from self._batch_ops(state, decision, decision.action, stage, clock)
            elif decision.action:
                yield decision.action
            else:
                break
        yield from idle_ops(self._deployment)

    def _later_stage(
        self, state: ServerState, decision: _Decision, stage: int, clock: Clock
    ) -> Iterator[Op]:
        idle_until_s, arriving = state.queue.arrival_s[0], self._call_table.receives[stage]
        while idle_until_s < math.inf:
            if idle_until_s > clock():
                yield Sleep(idle_until_s)
            yield arriving
            decision, batch = _next_batch(decision)
            idle_until_s = decision.idle_until_s
            yield from self._batch_ops(state, decision, batch, stage, clock)
        yield from idle_ops(self._deployment)

    def _batch_ops(
        self, state: ServerState, decision: _Decision, batch: Batch, stage: int, clock: Clock
    ) -> Iterator[Op]:
        """A stage's ops for a batch: all its compute, then all its collectives, then its send."""
        stages, calls = self._deployment.stages, self._call_table.nearest(stage, decision.tokens)
        seconds = stages[stage].first_s(batch) if stage else decision.compute_s
        yield Compute(seconds, "prefill" if batch.chunks else "decode")
        if calls.collectives and batch.iterations > 1:
            state.merged_decodes = True
            yield Repeat(calls.collectives.block, calls.collectives.times * batch.iterations)
        elif calls.collectives:
            yield calls.collectives
        if stage == len(stages) - 1:
            state.finish(decision, batch, calls, clock())
            calls = self._call_table.nearest(stage, batch.sampled)
        if calls.send:
            yield calls.send


def idle_ops(deployment: Deployment) -> tuple[Op, ...]:
    """The ops of a server with no requests left: it idles until the job's last arrival."""
    return Sleep(float(deployment.demand.arrival_s[-1])), EndStep()


def _next_batch(decision: _Decision) -> tuple[_Decision, Batch]:
    """The next batch after this decision. It is known once its activations have arrived."""
    while decision.following:
        decision = decision.following
        if isinstance(decision.action, Batch):
            return decision, decision.action
    raise AssertionError("a stage received activations that no batch sent")
