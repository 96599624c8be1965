"""A job's programs at one size, and the memo of their critical paths."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from itertools import accumulate, pairwise

import numpy as np

from sim.campaign.step_cost.cliques import GroupCalls, calls_by_groups
from sim.campaign.step_cost.contention import CallsInStep, Overlaps
from sim.engine.critical_path.walk import CallTimes, CriticalPath
from sim.fabric.arrays import Floats
from sim.workloads.program import Workload

RESOLUTION = 2e-3
"""Each kind of call's time in a step is rounded to this share of the healthy step."""
_ROUNDS = 4
"""How often, at most, a step is walked again with the contention that the last walk showed."""


@dataclass(unsafe_hash=True)
class StepInputs:
    """All that a walk depends on, and so its cache key. The last axis is for replica sets.

    There are several only if they wait for each other in every layer. The slowest comes first.
    """

    speeds: Floats = field(compare=False)
    """A row for each stage."""
    times: Floats = field(compare=False)
    """For each of the first three figures of `CliqueLoads.times`, a row for each call."""
    _key: bytes = field(init=False)

    def __post_init__(self) -> None:
        self._key = self.speeds.tobytes() + self.times.tobytes()

    def plus(self, extra: Floats) -> "StepInputs":
        return StepInputs(self.speeds, self.times + extra) if extra.any() else self


class SizedStep:
    """The programs of a job on some of its replica sets, and the walks of them so far."""

    def __init__(self, built: Workload, keys: list[Hashable], quantum_s: float) -> None:
        """`keys` are those of `calls_by_groups` at full size, whose order the cliques follow."""
        found, self.quantum_s = calls_by_groups(built), quantum_s
        self.by_groups: list[GroupCalls] = [found.get(key, ()) for key in keys]
        self.calls = [call for calls in self.by_groups for call, _ in calls]
        self.counts = np.array([count for calls in self.by_groups for _, count in calls])
        sizes = [len(calls) for calls in self.by_groups]
        self.groups = np.repeat(np.arange(len(keys)), sizes)
        self.calls_of = [slice(*x) for x in pairwise(accumulate(sizes, initial=0))]
        self.stage = np.array(
            [built.role[call.groups.ranks[0, 0]] for call in self.calls], np.int64
        )
        self.compute_s = np.array([program.step.compute_s for program in built.programs])
        self.micro_batches, self.coupled = built.micro_batches, built.coupled
        self.path = CriticalPath(built)
        numbers = {call: index for index, call in enumerate(self.calls)}
        self.in_step = CallsInStep(self.path.durations, numbers, self.groups)
        # The NICs of each stage, out and in, count as two more links.
        nics, blocking = np.zeros((len(keys), len(built.programs), 2)), np.full(len(keys), -1)
        for call, index, stage in zip(self.calls, self.groups, self.stage, strict=True):
            target = built.role[call.groups.ranks[0, -1]]
            nics[index, stage, 0] = nics[index, target, 1] = 1.0
            blocking[index] = -1 if call.groups in built.programs[stage].step.launched else stage
        self.nics = nics.reshape(len(keys), 2 * len(built.programs))
        self.may_meet = (blocking[:, None] != blocking) | (blocking < 0)
        np.fill_diagonal(self.may_meet, False)
        self.step_s = lru_cache(20_000)(self._step_s)
        self._contention = lru_cache(32)(partial(_Contention, self))

    def _step_s(self, state: StepInputs) -> float:
        """The step, as if there were no other replica sets."""
        return self.path.step_s(self.by_call(state), state.speeds)

    def by_call(self, state: StepInputs) -> CallTimes:
        call_s = state.times[0] if state.times.shape[2] > 1 else state.times[0, :, 0].tolist()
        return dict(zip(self.calls, call_s, strict=True))

    def per_step(self, times: Floats) -> Floats:
        """Times of single calls, added up over a step for each `ProcessGroups`."""
        return np.bincount(self.groups, times * self.counts, len(self.by_groups)).astype(float)

    def rounded(self, changes: Floats) -> Floats:
        """Changes to `StepInputs.times`, rounded so that each adds whole quanta to a step."""
        quantum = self.quantum_s / np.maximum(self.counts, 1)[:, None]
        rounded: Floats = np.round(changes / quantum) * quantum
        return rounded

    def contended(self, state: StepInputs, trunk_s: Floats) -> StepInputs:
        """With the calls slowed by each other. `trunk_s` has how long each `ProcessGroups` keeps
        each trunk busy in a step."""
        return self._contention(state).on(trunk_s)


class _Contention:
    """The calls of one state, as they slow each other on the NICs and on any loads of the trunks.

    Delays are rounded, so that most loads lead to walks that have been made.
    """

    def __init__(self, sized: SizedStep, state: StepInputs) -> None:
        self._sized, self._state = sized, state
        per_step = np.array([sized.per_step(row) for row in state.times[..., 0]])
        self._among = per_step[1] > 0
        self._flight, self._moving, nic = per_step[:, self._among, None]
        self._on_nics = self._shares(nic * sized.nics[self._among])
        self._per_moving = 1 / np.maximum(self._moving.ravel(), sized.quantum_s)
        self._delayed, self._overlaps = cache(self._new_delayed), lru_cache(8)(self._new_overlaps)
        self._settled = lru_cache(64)(self._settle)

    def on(self, trunk_s: Floats) -> StepInputs:
        """Only those trunks count on which different calls could slow each other much."""
        if not len(self._moving):
            return self._state
        trunk_s = trunk_s[self._among]
        could_fill = self._per_moving @ trunk_s > 1
        shared = trunk_s.sum(axis=0) - trunk_s.max(axis=0) > 1.5 * self._sized.quantum_s
        columns = set(map(tuple, trunk_s.T[could_fill & shared].tolist()))
        return self._settled(tuple(sorted(columns)))

    def _settle(self, columns: tuple[tuple[float, ...], ...]) -> StepInputs:
        own, mean = self._shares(np.reshape(columns, (len(columns), len(self._moving))).T)
        quanta = (0.0,) * len(own)
        for _ in range(_ROUNDS):
            stretch = self._overlaps(quanta).stretches(own, mean)
            found = (stretch - 1) * self._moving.ravel() / self._sized.quantum_s
            change, quanta = np.abs(found - quanta).max(), tuple(found.round().tolist())
            if change < 1:
                break
        return self._delayed(quanta)

    def _shares(self, busy_s: Floats) -> tuple[Floats, Floats]:
        return np.minimum(busy_s / self._moving, 1.0), np.minimum(busy_s / self._flight, 1.0)

    def _new_delayed(self, quanta: tuple[float, ...]) -> StepInputs:
        """With each `ProcessGroups` moving its bytes for so many quanta longer in a step."""
        sized, times, stretch = self._sized, self._state.times.copy(), np.zeros(len(self._among))
        stretch[self._among] = np.multiply(quanta, sized.quantum_s) / self._moving.ravel()
        times[:2] += times[1] * stretch[sized.groups, None]
        return StepInputs(self._state.speeds, times)

    def _new_overlaps(self, quanta: tuple[float, ...]) -> Overlaps:
        sized, state, among = self._sized, self._delayed(quanta), self._among
        timeline = sized.path.timeline(sized.by_call(state), state.speeds)
        active = sized.in_step.activity(timeline, state.times[0, :, 0], among)
        return Overlaps(active, sized.may_meet[np.ix_(among, among)], *self._on_nics)
