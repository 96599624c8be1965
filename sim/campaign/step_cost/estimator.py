"""A training job's step as its critical path, for the state that the job is in now."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from sim.campaign.step_cost.call_times import PlacedCalls
from sim.campaign.step_cost.cliques import JobCliques, calls_by_groups, find_cliques
from sim.campaign.step_cost.faults import LinkFaults
from sim.campaign.step_cost.placed_cliques import PlacedCliques, Routing
from sim.campaign.step_cost.sized_step import RESOLUTION, SizedStep, StepInputs
from sim.campaign.step_cost.slowed_cliques import SlowedClique, slowed_cliques
from sim.campaign.template import JobTemplate
from sim.fabric.arrays import NO_INTS, Floats, Ints
from sim.workloads.build import workload

_CANDIDATES = 8
"""How many of the replica sets with the most work are walked."""
_COUPLED_SETS = 2
"""The same for each stage, where sets wait for each other, besides that with the slowest chip."""


class Home(NamedTuple):
    """Where a job lands on an empty cluster, and the step that a replay gives there."""

    chips: Ints
    bundle: int
    step_s: float


class _Slots(NamedTuple):
    cliques: JobCliques
    slot: Ints
    cell: Ints
    """With `slot`, each pair of a slot and a stage of a replica set that it has ranks of."""


class _Speeds(NamedTuple):
    """Those of the slowest chips. Where there are no chips, they are infinite."""

    by_slot: Floats
    by_stage: Floats
    """A row for each replica set."""


class TemplateSteps:
    """What the jobs of one template share: its cliques, its programs at each size, and its home."""

    def __init__(self, template: JobTemplate, routing: Routing, home: Home) -> None:
        self.template, self.routing = template, routing
        self.full = workload(template.job, template.cluster, template.chips)
        self._keys = list(calls_by_groups(self.full))
        self.quantum_s = RESOLUTION * home.step_s
        self.slots = cache(self._new_slots)
        self._sized = cache(self._new_sized)
        self.home = home

    def sized(self, sets: int) -> tuple[SizedStep, Floats]:
        """The step on so many replica sets, and its calls' times at home.

        The microbatches are exact. For the rest, such as ZeRO's shards, sizes within 6% are alike.
        """
        template = self.template
        micro_batches = -(-template.step.micro_batches * template.replica_sets // sets)
        step = 1 << max(sets.bit_length() - 5, 0)
        return self._sized(min(-(-sets // step) * step, template.replica_sets), micro_batches)

    def _new_slots(self, bundle: int) -> _Slots:
        built = self.full
        cliques = find_cliques(built, bundle * self.template.cluster.ranks_per_chip)
        slot_ranks = cliques.slot_ranks
        cells = len(built.programs) * (int(built.replica_set.max()) + 1)
        cell = built.replica_set * len(built.programs) + built.role
        pairs = (np.arange(len(cell)) // slot_ranks * cells + cell)[np.diff(cell, prepend=-1) != 0]
        leads = np.arange(len(cell) // slot_ranks) * cells + cell[::slot_ranks]
        return _Slots(cliques, *np.divmod(pd.unique(np.concatenate([leads, pairs])), cells))

    def _new_sized(self, sets: int, micro_batches: int) -> tuple[SizedStep, Floats]:
        template, built = self.template, self.full
        if micro_batches != template.step.micro_batches or sets != template.replica_sets:
            job = template.resized(sets)
            changes = {"micro_batches": micro_batches, "global_batch": None, "check_memory": False}
            built = workload(job.model_copy(update=changes), template.cluster, job.chips or 0)
        step = SizedStep(built, self._keys)
        return step, self._at_home.calls.update(step.by_groups)

    @cached_property
    def _at_home(self) -> "StepEstimator":
        estimator = StepEstimator(self, self.home.bundle, None)
        estimator.move(np.arange(len(self.home.chips)), self.home.chips)
        return estimator

    @cached_property
    def home_step(self) -> "SoloStep":
        return self._at_home.solo(self.template.replica_sets)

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
    state: StepInputs
    """Of its slowest replica set, with the contention among its own calls."""
    trunk_s: Floats
    """How long each `ProcessGroups` keeps each trunk busy in a step."""
    crossing_s: Floats
    """How long each moves bytes over a trunk in a step, when nothing is in its way."""
    quantum_s: float

    @property
    def all_reduce_s(self) -> float:
        """How long the data-parallel calls of a stage are in flight, at the most."""
        sized = self.sized
        seconds = (
            self.state.times[0, :, 0] * sized.counts * [x.groups.axis == "dp" for x in sized.calls]
        )
        return float(np.bincount(sized.stage, seconds).max(initial=0.0))

    def beside(self, stretch: Floats) -> float:
        """The step when neighbours make each `ProcessGroups` cross trunks so many times slower."""
        moving = np.maximum(self.sized.per_step(self.state.times[1, :, 0]), 1e-300)
        extra = np.round((stretch - 1) * self.crossing_s / self.quantum_s) * self.quantum_s
        return self.sized.step_s([self.sized.stretched(self.state, 1 + extra / moving)])[0]


class StepEstimator:
    """Follows one job's chips. Its answers depend on where they are, not on how they got there."""

    def __init__(self, steps: TemplateSteps, bundle: int, variation: Floats | None) -> None:
        """`variation` has the speed of every chip of the cluster, if they differ."""
        self.steps, self._slots, self._variation = steps, steps.slots(bundle), variation
        self._placed = PlacedCliques(steps.routing, self._slots.cliques, steps.template.chips)
        self.calls = PlacedCalls(self._placed)
        self._own_speed = np.ones(len(self._placed.first))

    def move(self, positions: Ints, chips: Ints) -> None:
        """These positions in rank order now have these chips, or -1."""
        slots = self._placed.move(positions, chips)
        if self._variation is not None:
            self._own_speed[slots] = self._variation[self._placed.chips_of(slots)].min(axis=1)

    def _speeds(self, positions: Ints, speeds: Floats) -> _Speeds:
        slots, by_slot = self._slots, np.where(self._placed.first < 0, np.inf, self._own_speed)
        np.minimum.at(by_slot, self._placed.slots_of(positions), speeds[:, None])
        by_cell = np.full(int(slots.cell.max()) + 1, np.inf)
        np.minimum.at(by_cell, slots.cell, by_slot[slots.slot])
        return _Speeds(by_slot, by_cell.reshape(-1, len(self.steps.full.programs)))

    def solo(
        self,
        sets: int,
        slow: tuple[Ints, Floats] = (NO_INTS, np.empty(0)),
        faults: LinkFaults | None = None,
        *,
        varied: bool = True,
    ) -> SoloStep:
        """On so many replica sets. `slow` has the positions of slowed chips, and their speeds.

        With none of those and no `faults`, `varied=False` gives the healthy step.
        """
        steps, calls = self.steps, self.calls
        sized, at_home = steps.sized(sets)
        times = calls.update(sized.by_groups)
        slowed = list(slowed_cliques(calls, faults)) if faults else []
        for clique in (x for x in slowed if x.replica_set < 0):
            columns = slice(*sized.starts[clique.owner : clique.owner + 2])
            times[:, columns] = np.maximum(times[:, columns], clique.times)
        states = [StepInputs(np.ones((len(sized.compute_s), 1)), times[:3, :, None])]
        slowed = [x for x in slowed if x.replica_set >= 0]
        if slowed or slow[0].size or (varied and self._variation is not None):
            states = _slowest_sets(sized, times[:3], self._speeds(*slow), slowed)
        quantum, at_home = (
            steps.quantum_s / np.maximum(sized.counts, 1)[:, None],
            at_home[:3, :, None],
        )
        for state in states:
            state.times[:] = (at_home + np.round((state.times - at_home) / quantum) * quantum).clip(
                0
            )
        walked = sized.step_s(states)
        state, step_s = states[walked.index(max(walked))], max(walked)
        trunk_s = np.zeros((len(sized.by_groups), 2 * len(steps.routing.trunk_capacity)))
        crossing_s = np.zeros(len(trunk_s))
        if step_s < math.inf:  # a job that is stalled sends nothing
            health = steps.routing.trunk_health(faults).repeat(2) if faults else 1.0
            busy_s = calls.trunk_s.reshape(trunk_s.shape) / np.maximum(health, 1e-300)
            trunk_s = np.round(busy_s / steps.quantum_s) * steps.quantum_s
            crossing_s = sized.per_step(times[3])
            shared = _contended_trunks(
                trunk_s, sized.per_step(state.times[1, :, 0]), steps.quantum_s
            )
            state = sized.stretched(state, sized.stretches(state, shared))
            (step_s,) = sized.step_s([state])
        return SoloStep(step_s, steps.template, sized, state, trunk_s, crossing_s, steps.quantum_s)


def _contended_trunks(trunk_s: Floats, moving_s: Floats, quantum_s: float) -> Floats:
    """The distinct columns of `trunk_s` on which different calls could slow each other much."""
    could_fill = (1 / np.maximum(moving_s, quantum_s)) @ trunk_s > 1
    others_s = trunk_s.sum(axis=0) - trunk_s.max(axis=0, initial=0.0)
    columns = sorted(
        set(map(tuple, trunk_s[:, could_fill & (others_s > 1.5 * quantum_s)].T.tolist()))
    )
    return np.reshape(columns, (len(columns), len(trunk_s))).T


def _slowest_sets(
    sized: SizedStep, times: Floats, speeds: _Speeds, slowed: list[SlowedClique]
) -> list[StepInputs]:
    """The few replica sets of which one sets the pace."""
    stages, by_stage = len(sized.compute_s), speeds.by_stage
    with np.errstate(divide="ignore", invalid="ignore"):
        work = sized.compute_s / by_stage
        extras: dict[int, Floats] = {}
        for clique in slowed:
            columns = slice(*sized.starts[clique.owner : clique.owner + 2])
            extra, stage = (
                (clique.times[:3] - times[:, columns]).clip(0),
                sized.stage[columns.start],
            )
            if clique.slot is not None:
                # Its calls have time to spare if another slot of its stage computes for longer.
                spare = (
                    work[clique.replica_set, stage]
                    - sized.compute_s[stage] / speeds.by_slot[clique.slot]
                )
                extra *= np.fmax(1 - spare / (extra[0] @ sized.counts[columns]), 0.0)
            known = extras.setdefault(clique.replica_set, np.zeros(times.shape))
            known[:, columns] = np.fmax(known[:, columns], extra)
    for index, extra in extras.items():
        work[index] += np.bincount(sized.stage, extra[0] * sized.counts, stages)
    if sized.coupled:  # the sets wait for each other in every layer, so each stage has its own
        picks = [*np.argsort(-work, axis=0, kind="stable")[:_COUPLED_SETS], by_stage.argmin(axis=0)]
        picks = [np.where(np.isfinite(by_stage[x, np.arange(stages)]), x, picks[0]) for x in picks]
    else:
        score = work.max(axis=1) * max(sized.micro_batches - 1, 1) + work.sum(axis=1)
        _, firsts = np.unique(-score, return_index=True)
        picks = [np.full(stages, index) for index in firsts[:_CANDIDATES] if score[index]]
    states = []
    for pick in picks:
        mine = times.copy()
        for index in extras.keys() & set(pick.tolist()):
            mine += np.where(pick[sized.stage] == index, extras[index], 0.0)
        states.append(StepInputs(by_stage[pick, np.arange(stages), None], mine[..., None]))
    if sized.coupled:
        return [StepInputs(*(np.concatenate(x, axis=-1) for x in zip(*states, strict=True)))]
    return states
