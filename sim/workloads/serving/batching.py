"""Continuous batching as vLLM does it, in tokens. Nothing here knows the hardware.

Each iteration decodes a token for every running request, and spends the rest of its token budget on
prompts, first come first served. When the KV cache is full, the latest request is preempted: its
cache is freed, and prefilled again later.
"""

import heapq
import math
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from sim.workloads.serving.demand import Demand


class CacheFootprint(NamedTuple):
    """How much KV cache a request holds and reads. The unit is one token in all layers."""

    padded: bool = False
    """Whether a request takes the cache of its final length from the start."""
    window: float = math.inf
    full_share: float = 1.0
    """The share of the layers that use full attention, and so keep tokens beyond the window."""

    def of(self, tokens: float) -> float:
        """The footprint of a request that is this many tokens long."""
        return min(tokens, self.window) + self.full_share * max(tokens - self.window, 0)

    def longest_in(self, capacity: float) -> float:
        """The longest request that fits in a cache of this capacity: the inverse of `of`."""
        if capacity < self.window:
            return capacity
        spare = capacity - self.window
        return self.window + spare / self.full_share if self.full_share else math.inf


class BatchLimits(NamedTuple):
    """The most requests in a batch, tokens in an iteration, and tokens in the KV cache."""

    requests: int
    tokens: int
    cache: float


@dataclass(slots=True)
class Batch:
    """The work of one iteration or, if it only decodes, of several `iterations` in a row."""

    decodes: int
    context: float
    """The cached tokens that the decodes read in the first iteration."""
    growth: float
    """How many more they read in each later iteration."""
    chunks: list[tuple[int, int]]
    """The start and end, in tokens, of each prompt chunk that it prefills."""
    tokens: int
    sampled: int
    """How many requests get an output token."""
    iterations: int = 1
    first_tokens: list[int] = field(default_factory=list)
    """The requests that get their first token."""
    finished: list[int] = field(default_factory=list)
    """The requests that get their last token."""


class RequestQueue:
    """A server's requests, by index: which are waiting, when each began, and its preemptions."""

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
        """The arrival time of the request at the head of the queue."""
        return self.arrival_s[self.waiting[0]] if self.waiting else math.inf


class Batcher:
    """Forms the batches of one set of running requests, within its share of the KV cache.

    A server has one. A pipelined server has up to one for each stage, which share its queue.
    """

    def __init__(self, queue: RequestQueue, limits: BatchLimits, footprint: CacheFootprint) -> None:
        self.queue, self.limits, self.footprint = queue, limits, footprint
        self.peak = 0.0
        """The most cache that it has held."""
        self._iteration = 0
        self._running: dict[int, int] = {}
        """For each decoding request, its cached tokens minus `_iteration`, in order of admission.

        Stored so, no entry needs updating as iterations pass.
        """
        self._milestones: list[tuple[int, int]] = []
        """A heap of (iteration, request) at which a request ends or fills its sliding window."""
        self._held = 0.0
        """The cache that the running requests hold."""
        self._growth = 0.0
        """How much each iteration adds to that."""
        self._prefilling: int | None = None
        """The request whose prompt is partly prefilled, up to token `_prefilled`."""
        self._prefilled = 0

    @property
    def busy(self) -> bool:
        return bool(self._running) or self._prefilling is not None

    @property
    def full(self) -> bool:
        return len(self._running) >= self.limits.requests

    def propose(self, now_s: float) -> Batch | None:
        """The next batch, with the most `iterations` that it can run unchanged.

        The caller may lower `iterations`, and must then call `commit`.
        """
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
            batch.iterations += int(max(min(self._milestones[0][0] - self._iteration, room), 0))
        return batch

    def commit(self, batch: Batch) -> None:
        """Advance past the batch's iterations, and release the requests that end in it."""
        self._iteration += batch.iterations - 1
        self._held += (batch.iterations - 1) * self._growth
        self.peak = max(self.peak, self._held + self._reserved())
        while self._milestones and self._milestones[0][0] <= self._iteration:
            request = heapq.heappop(self._milestones)[1]
            if self._running[request] + self._iteration < self.queue.final[request]:
                self._growth -= 1 - self.footprint.full_share
                self._push_milestone(request)
            else:
                self._release(request, ended=True)
                batch.finished.append(request)

    def _prefill(self, batch: Batch, now_s: float) -> None:
        """Fill the batch's token budget with prompts that arrived by `now_s` and fit."""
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
                self._push_milestone(request)
                batch.sampled += 1
                if known == queue.prompt[request]:
                    batch.first_tokens.append(request)

    def _push_milestone(self, request: int) -> None:
        offset, until = self._running[request], self.queue.final[request]
        if offset + self._iteration < self.footprint.window < until and not self.footprint.padded:
            until = int(self.footprint.window)
        heapq.heappush(self._milestones, (until - offset, request))

    def _preempt(self) -> None:
        if (request := self._prefilling) is None:
            request = next(reversed(self._running))
            self.queue.known[request] = self._running[request] + self._iteration + 1
            self._release(request, ended=False)
            self._milestones = sorted(
                milestone for milestone in self._milestones if milestone[1] != request
            )
        self._prefilling = None
        self.queue.preemptions[request] += 1
        self.queue.waiting.appendleft(request)

    def _release(self, request: int, *, ended: bool) -> None:
        tokens = self._running.pop(request) + self._iteration
        self._held -= self._size(request, tokens)
        # A request that ends just as it reaches the window still counts at its earlier slope.
        decoded = ended and tokens > self.queue.known[request]
        self._growth -= self._slope(tokens - decoded)
        if not self._running:
            self._held = self._growth = 0.0

    def _reserved(self) -> float:
        """The cache set aside for the prompt being prefilled, which gets all of it up front."""
        request = self._prefilling
        return 0.0 if request is None else self._size(request, self.queue.known[request])

    def _size(self, request: int, tokens: int) -> float:
        return self.footprint.of(self.queue.final[request] if self.footprint.padded else tokens)

    def _slope(self, tokens: int) -> float:
        """How much a request's footprint grows with its next token."""
        if self.footprint.padded:
            return 0.0
        return 1.0 if tokens < self.footprint.window else self.footprint.full_share
