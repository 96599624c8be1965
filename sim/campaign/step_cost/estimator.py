"""A training job's step as its critical path, for the state that the job is in now."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from sim.campaign.step_cost.call_times import CallMemo, PlacedCalls, TrunkDelays
from sim.campaign.step_cost.cliques import JobCliques, calls_by_groups, find_cliques
from sim.campaign.step_cost.faults import LinkFaults
from sim.campaign.step_cost.placed_cliques import PlacedCliques
from sim.campaign.step_cost.routing import Routing
from sim.campaign.step_cost.sized_step import RESOLUTION, SizedStep, StepInputs
from sim.campaign.step_cost.slowed_cliques import SlowedClique, SlowedCliques
from sim.campaign.step_cost.slowest_sets import Speeds, slowest_sets
from sim.campaign.step_cost.trunk_loads import TrunkLoads
from sim.campaign.template import JobTemplate
from sim.fabric.arrays import NO_LOADS, Floats, Ints, Loads
from sim.workloads.build import workload

_MOST_MISFIT = 1.5
"""The factor by which the estimate at home may differ from the replay, either way."""


class Home(NamedTuple):
    """Where a job lands on an empty cluster, and the step that a replay gives there."""

    chips: Ints
    bundle: int
    step_s: float


class _SlotCliques(NamedTuple):
    cliques: JobCliques
    memo: CallMemo
    slowed: SlowedCliques
    slot: Ints
    cell: Ints
    """With `slot`, each pair of a slot and a stage of a replica set that it has ranks of."""


class TemplateSteps:
    """What the jobs of one template share: its cliques, its programs at each size, and its home."""

    def __init__(self, template: JobTemplate, routing: Routing, home: Home) -> None:
        self.template, self.routing = template, routing
        self.full = workload(template.job, template.cluster, template.chips)
        calls = calls_by_groups(self.full)
        self._keys = list(calls)
        self.step_bytes = [sum(x.size_bytes * n for x, n in some) for some in calls.values()]
        """Of each owner."""
        self.quantum_s = RESOLUTION * home.step_s
        self.slots = cache(self._new_slots)
        self._sized = cache(self._new_sized)
        self.home = home

    def sized(self, sets: int, micro_batches: int) -> tuple[SizedStep, Floats]:
        """The step on so many replica sets, and its calls' times at home.

        The microbatches are exact. For the rest, such as ZeRO's shards, sizes within 6% are alike.
        """
        template = self.template
        step = 1 << max(sets.bit_length() - 5, 0)
        return self._sized(min(-(-sets // step) * step, template.replica_sets), micro_batches)

    def _new_slots(self, bundle: int) -> _SlotCliques:
        built = self.full
        cliques = find_cliques(built, bundle * self.template.cluster.ranks_per_chip)
        slot_ranks = cliques.slot_ranks
        cells = len(built.programs) * (int(built.replica_set.max()) + 1)
        cell = built.replica_set * len(built.programs) + built.role
        pairs = (np.arange(len(cell)) // slot_ranks * cells + cell)[np.diff(cell, prepend=-1) != 0]
        leads = np.arange(len(cell) // slot_ranks) * cells + cell[::slot_ranks]
        memo = CallMemo(self.routing, cliques)
        slowed = SlowedCliques(self.routing, memo)
        return _SlotCliques(
            cliques, memo, slowed, *np.divmod(pd.unique(np.concatenate([leads, pairs])), cells)
        )

    def _new_sized(self, sets: int, micro_batches: int) -> tuple[SizedStep, Floats]:
        template, built = self.template, self.full
        if micro_batches != template.step.micro_batches or sets != template.replica_sets:
            job = template.part(sets, micro_batches)
            built = workload(job, template.cluster, job.chips or 0)
        step, calls = SizedStep(built, self._keys, self.quantum_s), self._at_home.calls
        calls.update(step)
        return step, calls.times

    @cached_property
    def _at_home(self) -> "StepEstimator":
        estimator = StepEstimator(self, self.home.bundle, None)
        bundles = self.home.chips.reshape(-1, self.home.bundle)
        estimator.move(np.arange(len(bundles)), bundles)
        return estimator

    @cached_property
    def home_step(self) -> "SoloStep":
        return self._at_home.solo(self.template.replica_sets)

    @cached_property
    def fits_replay(self) -> bool:
        """Whether the estimate at home is near enough to the replay for `corrected` to mend it."""
        return 1 / _MOST_MISFIT <= self.home_step.step_s / self.home.step_s <= _MOST_MISFIT

    def corrected(self, step_s: float) -> float:
        """An estimate, plus what the replay at home took beyond the estimate there.

        That is contention which the estimate misses. It shrinks with a shorter step, but does not
        grow when slow chips make the step longer.
        """
        estimate_s = self.home_step.step_s
        return step_s + (self.home.step_s - estimate_s) * min(step_s / estimate_s, 1.0)


@dataclass
class SoloStep:
    """A job's step with no neighbours, and what they need to know of it."""

    step_s: float
    template: JobTemplate
    sized: SizedStep
    uncontended: StepInputs
    """Of its slowest replica set."""
    state: StepInputs
    """The same, with the contention among its own calls."""
    trunk_s: Floats
    """How long each `ProcessGroups` keeps each trunk busy in a step."""
    crossing_s: Floats
    """How long each moves bytes over a trunk in a step, when nothing is in its way."""
    delays: TrunkDelays

    @property
    def all_reduce_s(self) -> float:
        """How long the data-parallel calls of a stage are in flight, at the most."""
        sized = self.sized
        seconds = (
            self.state.times[0, :, 0] * sized.counts * [x.groups.axis == "dp" for x in sized.calls]
        )
        return float(np.bincount(sized.stage, seconds).max(initial=0.0))


class _Pacer(NamedTuple):
    """The replica set that sets a job's pace, before its calls slow each other."""

    state: StepInputs
    stalled: bool
    crossing_s: Floats


class StepEstimator:
    """Follows one job's chips. Its answers depend on where they are, not on how they got there.

    Most moves change nothing that is not rounded away, and then it gives its last answer at once.
    """

    _pacer: _Pacer
    _solo: SoloStep

    def __init__(self, steps: TemplateSteps, bundle: int, variation: Floats | None) -> None:
        """`variation` has the speed of every chip of the cluster, if they differ."""
        self.steps, self._slots, self._variation = steps, steps.slots(bundle), variation
        self.bundle = bundle
        trunks = TrunkLoads(steps.routing, steps.step_bytes, steps.quantum_s)
        self._placed = PlacedCliques(steps.routing, self._slots.cliques, trunks)
        self.calls = PlacedCalls(self._placed, self._slots.memo)
        self._own_speed = np.full(len(self._placed.places), np.inf)
        """Of each slot's slowest chip, without its slowdowns."""
        self._moves = 0
        self._health: dict[int, float] = {}
        self._asked: object = None
        """What the last answer was for, besides the times of the calls."""

    def move(self, bundles: Ints, chips: Ints) -> None:
        """These bundles, by their place in rank order, now have these rows of chips, or of -1."""
        routing, size = self.steps.routing, self._slots.cliques.slot_ranks
        per_chip, slots, endpoints = routing.fabric.ranks_per_chip, bundles, chips
        if per_chip > 1:
            endpoints = (chips[..., None] * per_chip + np.arange(per_chip)).reshape(len(chips), -1)
        if (ranks := endpoints.shape[1]) != size:  # each rank is a slot
            slots = (bundles[:, None] * ranks + np.arange(ranks)).ravel()
            endpoints = endpoints.reshape(-1, 1)
        places = routing.outlines.places(endpoints)
        self._placed.move(slots.tolist(), places)
        self._own_speed[slots] = [1.0 if place else math.inf for place in places]
        if self._variation is not None:
            self._own_speed[slots] *= self._variation[endpoints // per_chip].min(axis=1)
        self._moves += 1

    def solo(
        self,
        sets: int,
        slow: Loads = NO_LOADS,
        faults: LinkFaults | None = None,
        *,
        micro_batches: int | None = None,
        varied: bool = True,
    ) -> SoloStep:
        """On so many replica sets, each with so many microbatches, by default the template's.
        `slow` has the positions of slowed chips, and their speeds.

        With none of those and no `faults`, `varied=False` gives the healthy step.
        """
        steps, calls = self.steps, self.calls
        sized, at_home = steps.sized(sets, micro_batches or steps.template.step.micro_batches)
        before, changed = calls.times, calls.update(sized)
        slowed = list(self._slots.slowed(calls, faults)) if faults else []
        varied &= self._variation is not None
        uneven = varied or slow[0].size or any(x.replica_set >= 0 for x in slowed)
        speeds = (sets, varied and self._moves, *map(np.ndarray.tobytes, slow)) if uneven else None
        health = faults.trunks if faults else {}
        if calls.times is not before or (slowed, speeds) != self._asked:
            self._asked = slowed, speeds
            self._pacer = self._find_pacer(sized, at_home, slowed, slow if uneven else None)
        elif not (changed or health or self._health):
            return self._solo
        self._health = health
        alone, stalled, crossing_s = self._pacer
        if stalled:  # it sends nothing
            state, trunk_s, step_s = alone, np.zeros(calls.trunk_bytes.shape), math.inf
        else:
            trunk_s = calls.trunk_s(health)
            state = sized.contended(alone, trunk_s)
            step_s = sized.step_s(state)
        delays = TrunkDelays(calls.memo, sized, tuple(calls.owners))
        self._solo = SoloStep(
            step_s, steps.template, sized, alone, state, trunk_s, crossing_s, delays
        )
        return self._solo

    def _find_pacer(
        self, sized: SizedStep, at_home: Floats, slowed: list[SlowedClique], slow: Loads | None
    ) -> _Pacer:
        """`slow` is None if all replica sets are alike."""
        times = self.calls.times.copy()
        for clique in (x for x in slowed if x.replica_set < 0):
            mine = times.T[sized.calls_of[clique.owner]]
            np.maximum(mine, clique.times, out=mine)
        found = [(np.ones((len(sized.compute_s), 1)), times[:3, :, None])]
        if slow is not None:
            inside = [x for x in slowed if x.replica_set >= 0]
            found = slowest_sets(sized, times[:3], self._speeds(*slow), inside)
        home = at_home[:3, :, None]
        rounded = [(x, (home + sized.rounded(y - home)).clip(0)) for x, y in found]
        for _, figures in rounded:  # rounding must not leave a call shorter than its part
            np.maximum(figures[0], figures[1], out=figures[0])
        states = [StepInputs(*x) for x in rounded]
        state = max(states, key=sized.step_s) if len(states) > 1 else states[0]
        if state.speeds.all() and np.isfinite(state.times[0]).all():
            return _Pacer(state, False, sized.per_step(times[3]))
        return _Pacer(state, True, np.zeros(len(sized.by_groups)))

    def _speeds(self, positions: Ints, speeds: Floats) -> Speeds:
        slots, by_slot = self._slots, self._own_speed.copy()
        per_chip, size = self.steps.routing.fabric.ranks_per_chip, slots.cliques.slot_ranks
        ranks = positions[:, None] * per_chip + np.arange(0, per_chip, size)
        np.minimum.at(by_slot, ranks // size, speeds[:, None])
        by_cell = np.full(int(slots.cell.max()) + 1, np.inf)
        np.minimum.at(by_cell, slots.cell, by_slot[slots.slot])
        return Speeds(by_slot, by_cell.reshape(-1, len(self.steps.full.programs)))
