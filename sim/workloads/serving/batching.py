"""Continuous batching as vLLM does it. It knows tokens and no hardware.

Each iteration decodes a token for every running request, and spends the rest of its token budget
on prompts, first come first served. When the KV cache is full, the request that came last gives
its part up, and later computes it again.
"""

import heapq
import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from sim.workloads.serving.demand import Demand


class Footprint(NamedTuple):
    """How much KV cache a request holds and reads, in tokens of every layer."""

    padded: bool = False
    window: float = math.inf
    beyond: float = 1.0
    """The share of the layers that keep tokens beyond the window."""

    def of(self, tokens: float) -> float:
        return min(tokens, self.window) + self.beyond * max(tokens - self.window, 0)


class Limits(NamedTuple):
    requests: int
    tokens: int
    """In one iteration."""
    cache: float
    """In tokens."""


@dataclass(slots=True)
class Batch:
    """The work of one iteration or, if it only decodes, of `times` in a row."""

    decodes: int
    context: float
    """The cache that the decodes read in the first iteration."""
    growth: float
    """How much more they read in each one after it."""
    chunks: list[tuple[int, int]]
    """Where each piece of a prompt starts and ends."""
    tokens: int
    sampled: int
    """How many requests get a token."""
    times: int = 1
    firsts: list[int] = field(default_factory=list)
    """The requests that get their first token."""
    lasts: list[int] = field(default_factory=list)


class Queue:
    """A server's requests, and what has become of them."""

    def __init__(self, demand: Demand) -> None:
        self.arrival_s: list[float] = demand.arrival_s.tolist()
        self.prompt: list[int] = demand.prompt.tolist()
        self.final: list[int] = demand.final.tolist()
        self.known = self.prompt.copy()
        """The tokens to prefill: the prompt and, after a preemption, the answer so far."""
        self.waiting = deque(range(len(self.prompt)))
        self.start_s = [math.nan] * len(self.prompt)
        self.preemptions = [0] * len(self.prompt)

    @property
    def next_s(self) -> float:
        """When the first in line arrives, or arrived."""
        return self.arrival_s[self.waiting[0]] if self.waiting else math.inf


class Lane:
    """Requests that are batched together. A pipeline keeps one lane in each stage."""

    def __init__(self, queue: Queue, limits: Limits, footprint: Footprint) -> None:
        self.queue, self.limits, self.footprint = queue, limits, footprint
        self.peak = 0.0
        """The most cache that it has held."""
        self._iteration = 0
        self._running: dict[int, int] = {}
        """Add the iteration to get a request's cached tokens. The latest admitted is last."""
        self._turns: list[tuple[int, int]] = []
        """A heap of the iterations at which requests end, or reach the attention window."""
        self._held = self._growth = 0.0
        self._prefilling: int | None = None
        self._prefilled = 0

    @property
    def busy(self) -> bool:
        return bool(self._running) or self._prefilling is not None

    @property
    def full(self) -> bool:
        return len(self._running) >= self.limits.requests

    def propose(self, now_s: float) -> Batch | None:
        """The next batch, with as many `times` as it can run unchanged. `commit` must follow."""
        preempted = False
        while self._held + self._growth + self._reserved() > self.limits.cache + 1e-6:
            self._preempt()
            preempted = True
        decodes, context = len(self._running), self._held + self._growth
        batch = Batch(decodes, context, self._growth, [], decodes, decodes)
        self._held = context
        self._iteration += 1
        self._prefill(batch, -math.inf if preempted else now_s)
        if not batch.tokens:
            return None
        if not (batch.chunks or preempted):
            room = (self.limits.cache - context) // self._growth if self._growth > 0 else math.inf
            batch.times += int(max(min(self._turns[0][0] - self._iteration, room), 0))
        return batch

    def commit(self, batch: Batch) -> None:
        """Move on past the batch, whose `times` may have been lowered."""
        self._iteration += batch.times - 1
        self._held += (batch.times - 1) * self._growth
        self.peak = max(self.peak, self._held + self._reserved())
        while self._turns and self._turns[0][0] <= self._iteration:
            request = heapq.heappop(self._turns)[1]
            if self._running[request] + self._iteration < self.queue.final[request]:
                self._growth -= 1 - self.footprint.beyond
                self._set_turn(request)
            else:
                self._release(request, ended=True)
                batch.lasts.append(request)

    def _prefill(self, batch: Batch, now_s: float) -> None:
        queue, limits = self.queue, self.limits
        while batch.tokens < limits.tokens:
            if (request := self._prefilling) is None:
                if queue.next_s > now_s or self.full:
                    return
                request = queue.waiting[0]
                if self._held + self._size(request, queue.known[request]) > limits.cache + 1e-6:
                    return
                self._prefilling, self._prefilled = queue.waiting.popleft(), 0
                if math.isnan(queue.start_s[request]):
                    queue.start_s[request] = now_s
            start, known = self._prefilled, queue.known[request]
            self._prefilled = min(known, start + limits.tokens - batch.tokens)
            batch.chunks.append((start, self._prefilled))
            batch.tokens += self._prefilled - start
            if self._prefilled == known:
                self._prefilling = None
                self._running[request] = known - self._iteration
                self._held += self._size(request, known)
                self._growth += self._slope(known)
                self._set_turn(request)
                batch.sampled += 1
                if known == queue.prompt[request]:
                    batch.firsts.append(request)

    def _set_turn(self, request: int) -> None:
        offset, until = self._running[request], self.queue.final[request]
        if offset + self._iteration < self.footprint.window < until and not self.footprint.padded:
            until = int(self.footprint.window)
        heapq.heappush(self._turns, (until - offset, request))

    def _preempt(self) -> None:
        if (request := self._prefilling) is None:
            request = next(reversed(self._running))
            self.queue.known[request] = self._running[request] + self._iteration + 1
            self._release(request, ended=False)
            self._turns = sorted(turn for turn in self._turns if turn[1] != request)
        self._prefilling = None
        self.queue.preemptions[request] += 1
        self.queue.waiting.appendleft(request)

    def _release(self, request: int, *, ended: bool) -> None:
        tokens = self._running.pop(request) + self._iteration
        self._held -= self._size(request, tokens)
        # One that ends just as it reaches the window has not had that turn.
        decoded = ended and tokens > self.queue.known[request]
        self._growth -= self._slope(tokens - decoded)
        if not self._running:
            self._held = self._growth = 0.0

    def _reserved(self) -> float:
        """A prompt gets all its room when it is admitted."""
        request = self._prefilling
        return 0.0 if request is None else self._size(request, self.queue.known[request])

    def _size(self, request: int, tokens: int) -> float:
        return self.footprint.of(self.queue.final[request] if self.footprint.padded else tokens)

    def _slope(self, tokens: int) -> float:
        if self.footprint.padded:
            return 0.0
        return 1.0 if tokens < self.footprint.window else self.footprint.beyond
