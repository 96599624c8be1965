"""The fastest layouts of a job on given chips, by branch and bound.

Layouts wait in a heap, ordered by a lower bound on their time. The first is put through the next of
a series of ever costlier and tighter bounds, and last through a simulation. The search ends when
the first cannot beat the layouts that were simulated. The job's own layout goes ahead of them all,
so that the answer is never worse than it, however soon time runs out.
"""

import heapq
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sim.api import run
from sim.engine.simulation import few_collections
from sim.spec.base import Progress
from sim.spec.errors import ScenarioError
from sim.spec.scenario import Scenario
from sim.spec.training import TrainingJob
from sim.studies.plan.bounds import Bounds
from sim.studies.plan.space import Candidate, Space
from sim.views.formats import records
from sim.workloads.training.memory import check_fit, memory, needed
from sim.workloads.training.step import Step

_GREED = (0, 0, 0, 0, 0.02, 0.02, 0.05, 0.05, 0.1, 0.2, 100)
"""For each tenth of the time that the job's own layout leaves, a penalty on a layout for each test
that it has yet to pass. This turns the search from best-first to depth-first, so that it has
answers when time is up."""
_MOST_OVERRUN = 1.5
"""A search with a `slowest_s` may take this multiple of its time while it has found nothing."""
_FIRST_LAYOUT_TEST = 3
"""The index of the first test of a single layout. Earlier ones bound several at once."""
_MEMORY_TEST = 5
"""The index of the test that checks memory."""
_TIE = 1e-7
"""Times this close, relative to each other, are equal."""

_Bounded = Iterator[tuple[Candidate, float]]
"""The layouts that pass a test, each with a bound on its step time."""


class Timer:
    """The time that a plan may take."""

    def __init__(self, limit_s: float, progress: Progress | None) -> None:
        self._limit_s, self._progress, self._start = limit_s, progress, time.perf_counter()

    def part(self, number: int, weights: Sequence[float]) -> "Timer":
        """For one of several searches in a row: its share of what is left, but never less than
        half of its share of the whole."""
        parts = len(weights)

        def report(what: str, share: float) -> None:
            if self._progress:
                self._progress(f"{what}, {number + 1} of {parts}", (number + share) / parts)

        left_s = self._limit_s - (time.perf_counter() - self._start)
        each_s = max(left_s / sum(weights[number:]), self._limit_s / sum(weights) / 2)
        return Timer(each_s * weights[number], report)

    def used(self) -> float:
        """The share of the limit that has passed. Also reports progress."""
        share = (time.perf_counter() - self._start) / self._limit_s
        if self._progress:
            self._progress("searching layouts", min(share, 1.0))
        return share


class Trial(NamedTuple):
    """A layout that was simulated."""

    token_s: float
    """A step's time over its tokens."""
    layout: Candidate
    row: dict[str, Any]
    """Its row of `jobs`, for one step."""
    notes: list[str]


@dataclass
class SearchResult:
    trials: list[Trial] = field(default_factory=list)
    """Fastest first."""
    simulated: int = 0
    unexplored_s: float = math.inf
    """If time ran out: the least time for a token that an untried layout may have."""
    refusal: ScenarioError | None = None
    """Why the layout that came nearest to running could not. Its place is in the scenario."""
    all_refused: bool = False
    """Whether no layout could run at all, rather than none being fast enough."""
    replay_errors: list[tuple[Candidate, ScenarioError]] = field(default_factory=list)
    """The layouts that fit and might have been listed, but whose replay was refused or failed."""


class _OutOfTime(Exception):
    pass


class _QueuedLayout(NamedTuple):
    token_s: float
    cp: int
    """Of equally fast layouts, the one that splits sequences least comes first."""
    layout: Candidate
    depth: int
    """How many of the search's tests it has been through."""


@few_collections()
def fastest(
    scenario: Scenario,
    index: int,
    space: Space,
    timer: Timer,
    *,
    top: int,
    share: float = 1.0,
    slowest_s: float = math.inf,
    slack: float = 1.0,
    patient: bool = False,
) -> SearchResult:
    """The `top` layouts of job `index` in a replay, of those that need at most `slowest_s` for a
    token. The search may take up to `share` of the time. Any other layout within `slack` times
    the time of the last of those comes too. If `patient`, a replay that has begun is finished."""
    return _BranchAndBound(scenario, index, space, timer).run(top, share, slowest_s, slack, patient)


def with_job(scenario: Scenario, index: int, job: TrainingJob) -> Scenario:
    jobs = (*scenario.jobs[:index], job, *scenario.jobs[index + 1 :])
    return scenario.model_copy(update={"jobs": jobs})


class _BranchAndBound:
    def __init__(self, scenario: Scenario, index: int, space: Space, timer: Timer) -> None:
        self.scenario, self.index, self.space, self.timer = scenario, index, space, timer
        job = scenario.jobs[index]  # not the space's, which may be on another number of chips
        assert isinstance(job, TrainingJob)
        self.job = job.model_copy(update={"steps": 1, "tokens": None})
        self.bounds = Bounds(scenario, index, self.job)
        self.found = SearchResult()
        self._progress: Callable[..., Any] | None = None
        self._nearest = (-1, 0.0)
        self._replayed: set[Candidate] = set()
        self._tests = (
            self._family,
            self._exchanging,
            self._pipelined,
            self._sharded,
            self._staged,
            self._chained,
            self._simulated,
        )

    def run(
        self, top: int, share: float, slowest_s: float, slack: float, patient: bool
    ) -> SearchResult:
        found, start = self.found, self.timer.used()
        families = list(self.space.families(self.bounds.ranks))
        # None has a bound yet. If time is too short to give each one, the usual sort must have it.
        heap = [(-1 / (x.cp * x.micro_batch), _QueuedLayout(0.0, x.cp, x, 0)) for x in families]
        greed = 0.0
        heapq.heapify(heap)

        def cutoff() -> float:
            """What a layout must beat to be listed."""
            beaten = [trial.token_s * slack * (1 - _TIE) for trial in found.trials[top - 1 : top]]
            return min([slowest_s, *beaten])

        def queued(entry: _QueuedLayout) -> tuple[float, _QueuedLayout]:
            if greed and not entry.depth:  # or a huge space would never get past the first test
                return math.inf, entry
            return entry.token_s * (1 + greed) ** (len(self._tests) - 1 - entry.depth), entry

        def used(*_: object) -> float:
            """The share of its time that is gone. It may overrun only to find any layout at all."""
            gone = (self.timer.used() - start) / share
            if gone >= 1 and (found.trials or (slowest_s < math.inf and gone >= _MOST_OVERRUN)):
                raise _OutOfTime
            return gone

        self._progress = None if patient else used
        too_slow = False
        with suppress(_OutOfTime):
            if own := self.space.own_layout(families):
                self._try_first(own, slowest_s)
            begun = min(used(), 0.9)
            while heap and (greed or heap[0][0] <= cutoff()):
                if (due := _GREED[min(int((used() - begun) / (1 - begun) * 10), 10)]) > greed:
                    greed = due
                    heap = sorted(queued(entry) for _, entry in heap)
                promising = heap[0][1].token_s <= cutoff()
                successors = self._run_next_test(heap[0][1]) if promising else []
                too_slow |= not promising
                heapq.heappop(heap)
                for successor in successors:
                    heapq.heappush(heap, queued(successor))
        if heap and (least := min(entry.token_s for _, entry in heap)) <= cutoff():
            found.unexplored_s = least
        found.all_refused = not (heap or too_slow or found.trials)
        found.trials = [
            x
            for rank, x in enumerate(found.trials)
            if x.token_s <= (slowest_s if rank < top else cutoff())
        ]
        return found

    def _try_first(self, layout: Candidate, slowest_s: float) -> None:
        """Put one layout through its tests in a row, ahead of the heap."""
        family = layout._replace(zero=0, virtual_stages=1)
        entries = self._run_next_test(_QueuedLayout(0.0, layout.cp, family, 0))
        entries = [x._replace(layout=layout, depth=_FIRST_LAYOUT_TEST) for x in entries]
        while entries and entries[0].token_s <= slowest_s:
            entries = self._run_next_test(entries[0])

    def _run_next_test(self, entry: _QueuedLayout) -> list[_QueuedLayout]:
        """The layouts that an entry expands to, with tighter bounds; none if it is refused."""
        try:
            bounds = list(self._tests[entry.depth](entry.layout))
        except ScenarioError as error:
            self._refused(error, entry.depth)
            return []
        depth = entry.depth + 1
        return [
            _QueuedLayout(max(rounded(seconds / x.tokens(self.job)), entry.token_s), x.cp, x, depth)
            for x, seconds in bounds
        ]

    def _family(self, family: Candidate) -> _Bounded:
        yield family, self.bounds.of(family).computing(family, self.space.layer_work)

    def _exchanging(self, family: Candidate) -> _Bounded:
        seconds = self.bounds.of(family).exchanging(family)
        for chunks in self.space.interleavings(family):
            yield family._replace(virtual_stages=chunks), seconds

    def _pipelined(self, layout: Candidate) -> _Bounded:
        zeros = self.space.zeros(layout)
        step = self.bounds.of(layout).step(layout._replace(zero=max(zeros, default=0)))
        seconds = self.bounds.of(layout).relaxed(step, layout, any_zero=True)
        for zero in zeros:
            yield layout._replace(zero=zero), seconds

    def _sharded(self, layout: Candidate) -> _Bounded:
        """ZeRO 2 and 3 are mostly too slow however they are interleaved, which is quick to see."""
        if layout.zero < 2:
            yield layout, 0.0
        elif self._may_fit(self.bounds.of(layout).step(layout)):
            yield layout, self.bounds.of(layout).sharding(layout)

    def _staged(self, layout: Candidate) -> _Bounded:
        if self._may_fit(step := self.bounds.of(layout).step(layout)):
            yield layout, self.bounds.of(layout).relaxed(step, layout)

    def _chained(self, layout: Candidate) -> _Bounded:
        step = self.bounds.of(layout).step(layout)
        check_fit(step, memory(step))
        yield layout, self.bounds.of(layout).whole(step)

    def _simulated(self, layout: Candidate) -> _Bounded:
        if layout in self._replayed:
            return
        self._replayed.add(layout)
        scenario = with_job(self.scenario, self.index, layout.applied(self.job))
        try:
            result = run(scenario, progress=self._progress)
            self.found.simulated += 1
            row = records(result.jobs)[self.index]
            if row["status"] == "failed":
                raise ScenarioError(f"it fails: {row['reason']}")
        except ScenarioError as error:
            self.found.replay_errors.append((layout, error))
            raise
        self.found.trials.append(Trial(1 / row["tokens_per_s"], layout, row, result.notes))
        self.found.trials.sort(key=lambda x: (rounded(x.token_s), x.layout.cp, x.layout))
        yield from ()

    def _may_fit(self, step: Step) -> bool:
        """A quick memory check of the first stage. It omits buffers, which can grow with ZeRO."""
        parts = needed(step, 0)
        if (fill := (sum(parts.values()) - parts["buffers"]) / step.cluster.rank_memory) <= 1:
            return True
        if (_MEMORY_TEST, -fill) > self._nearest:  # keep the message of the least overflow
            try:
                check_fit(step, memory(step))
            except ScenarioError as error:
                self._refused(error, _MEMORY_TEST, -fill)
        return False

    def _refused(self, error: ScenarioError, depth: int, nearness: float = -math.inf) -> None:
        if (depth, nearness) > self._nearest:
            self._nearest = depth, nearness
            elsewhere = error.placed or error.at[:1] in (("cluster",), ("jobs",))
            self.found.refusal = error if elsewhere else error.under("jobs", self.index)


def rounded(figure: float) -> float:
    """To eight figures, so that rounding errors do not break ties."""
    return float(f"{figure:.8g}")
