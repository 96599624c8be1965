"""Times that no replay of a layout can beat: its critical path, from much relaxed to whole."""

import math
from collections.abc import Hashable
from dataclasses import replace
from functools import cache, cached_property

from sim.collectives.planner import Planner
from sim.collectives.solo import SoloTimer
from sim.engine.placement import islands_of, place, replica_set_chips
from sim.fabric.arrays import Ints
from sim.fabric.fleet import Fleet
from sim.fabric.health import chip_speeds
from sim.fabric.topology import Fabric
from sim.spec.errors import ScenarioError
from sim.spec.scenario import Scenario
from sim.spec.training import Parallel, TrainingJob
from sim.studies.plan.space import Candidate
from sim.studies.step_walker import FirstGroups, FreeGroups, StepWalker
from sim.workloads.layout import Layout, lay_out
from sim.workloads.models.shapes import Cut, Stack
from sim.workloads.training.dispatch import expert_bundle
from sim.workloads.training.step import Step, settle


class Bounds:
    """Lower bounds on the step time of a job's layouts, in its place in a replay.

    The fabric is built on first use, as `computing` alone dismisses most numbers of chips. A job's
    step is no shorter than that of its first island alone, so that is what is bounded.
    """

    def __init__(
        self, scenario: Scenario, index: int, job: TrainingJob, set_ranks: int = 1
    ) -> None:
        """Islands that take all they can are whole replica sets, of `set_ranks` ranks."""
        self._set_ranks, self._smaller = set_ranks, dict[tuple[int, ...], Bounds]()
        self._scenario, self._index, self._job = scenario, index, job
        cluster = scenario.cluster
        self._cluster, self._chips = cluster, job.chips_held(cluster.chips_in(job.sites))
        self._held: Ints | None = None
        """Its chips, or its first island's, if they are found before any layout is known."""
        self._island_ranks = [self._chips * cluster.ranks_per_chip]
        if cluster.sites or job.islands:
            self._find_sites()
        self._software = job.software or self._cluster.software
        size = self._fleet.size if cluster.sites else cluster.chips
        self._speeds = chip_speeds(size, scenario.variation, scenario.seed)
        self._top_speed = float(self._speeds.max())
        self._stacks: dict[Cut, Stack] = {}
        self._exchanging: dict[Hashable, float] = {}
        self._groups, self._endpoints = cache(self._new_groups), cache(self._new_endpoints)
        self._calls_s = cache(self._new_calls_s)
        self._shared = cache(self._new_shared_walker)

    def ranks(self, layout: Candidate) -> int:
        """How many the job has with this layout, whatever its `dp`. 0 if an island has none."""
        ranks = self._ranks_by_island(layout)[1]
        return sum(ranks) * all(ranks)

    def of(self, layout: Candidate) -> "Bounds":
        """Those for the chips that the job has with this layout."""
        size, ranks = self._ranks_by_island(layout)
        if list(ranks) == self._island_ranks:
            return self
        if ranks not in self._smaller:
            self._smaller[ranks] = Bounds(self._scenario, self._index, self._job, size)
        return self._smaller[ranks]

    def _ranks_by_island(self, layout: Candidate) -> tuple[int, tuple[int, ...]]:
        """With the ranks that each is a multiple of."""
        job, size = self._job, 1
        if job.fills_sites:
            size = replica_set_chips(layout.applied(job).parallel, 1)
        return size, tuple(x - x % size for x in self._island_ranks)

    def _find_sites(self) -> None:
        fleet, jobs = self._fleet, list(self._scenario.jobs)
        jobs[self._index] = self._job.model_copy(update={"parallel": Parallel(tp=self._set_ranks)})
        held = place(fleet, jobs, self._scenario.seed)[self._index]
        islands = islands_of(fleet, self._job, held)
        self._island_ranks = [len(x) * fleet.fabric_of(x[0]).ranks_per_chip for x in islands]
        self._held, self._chips = islands[0], len(islands[0])
        self._cluster = self._fabric.cluster

    def _applied(self, layout: Candidate) -> TrainingJob:
        """The job with this layout; of one with islands, the first island."""
        job, replica = layout.applied(self._job), sum(self._island_ranks) // layout.dp
        if not job.islands:
            return job
        if uneven := [ranks for ranks in self._island_ranks if ranks % replica]:
            message = f"an island of {uneven[0]:,} ranks holds no whole replicas of {replica:,}."
            raise ScenarioError(message, ("parallel",))
        parallel = job.parallel.model_copy(update={"dp": None})
        own = {"global_batch": None, "micro_batches": layout.micro_batches(self._job)}
        return job.model_copy(update=own | {"parallel": parallel})

    def step(self, layout: Candidate) -> Step:
        return settle(self._applied(layout), self._cluster, self._chips, self._stacks)

    def computing(self, family: Candidate, known: dict[Hashable, float]) -> float:
        """A family's work with free collectives. What is `known` holds for any number of chips."""
        if (key := _layer_key(family)) not in known:
            step = self._without(family, "thrashing", "host_time_per_peer", "jitter")
            known[key] = StepWalker(step, FreeGroups(step.layout)).microbatch_s()
        return self._spread(family, known[key]) / self._top_speed

    def exchanging(self, family: Candidate) -> float:
        """A family's work with the collectives inside its layers, which `pp` seldom changes."""
        job = self._applied(family)
        groups = self._groups(lay_out(job.parallel, job.model, self._island_ranks[0], job.name))
        shapes = frozenset(groups.stage_shapes(across_replicas=False))
        if (key := (_layer_key(family), shapes, self._speeds_of(groups))) not in self._exchanging:
            step = self._without(family, "thrashing", "host_time_per_peer")
            self._exchanging[key] = self._walker(step).microbatch_s()
        return self._spread(family, self._exchanging[key])

    def sharding(self, layout: Candidate) -> float:
        """The collectives of its layers, with those of ZeRO 2 and 3, if computes were free."""
        return self._spread(layout, self._calls_s(layout._replace(virtual_stages=1)))

    def relaxed(self, step: Step, layout: Candidate, *, any_zero: bool = False) -> float:
        """`StepWalker.relaxed_s`. With `any_zero` it leaves out all that ZeRO's stages change."""
        if self._software.thrashing and not any_zero:
            return self._walker(step).relaxed_s(step)
        zero = 1 if any_zero else max(layout.zero, 1)
        walker = self._shared(layout._replace(zero=zero, virtual_stages=1))
        return walker.relaxed_s(step, closing=not any_zero)

    def whole(self, step: Step) -> float:
        return self._walker(step).whole_s()

    def _spread(self, family: Candidate, microbatch_s: float) -> float:
        """The busiest stage has at least the mean work, and one microbatch's passes are serial."""
        schedule = family.schedule or self._job.parallel.schedule
        serial = 0.0 if schedule in ("zero_bubble", "dualpipe_v") else 1.0
        return microbatch_s * max(family.micro_batches(self._job) / family.pp, serial)

    def _new_calls_s(self, layout: Candidate) -> float:
        step = self._without(layout, "thrashing")
        return StepWalker(step, self._groups(step.layout), [math.inf]).microbatch_s()

    def _new_shared_walker(self, family: Candidate) -> StepWalker:
        """For layouts whose layers cost the same, apart from what their memory's use adds."""
        return self._walker(self._without(family, "thrashing"))

    def _without(self, family: Candidate, *slowdowns: str) -> Step:
        """A family's step without these constants of its software, which only ever add time."""
        job = self._applied(family)
        job = job.model_copy(update={"parallel": job.parallel.model_copy(update={"split": "even"})})
        software = self._software.model_copy(update=dict.fromkeys(slowdowns, 0.0))
        return replace(settle(job, self._cluster, self._chips, self._stacks), software=software)

    def _walker(self, step: Step) -> StepWalker:
        groups = self._groups(step.layout)
        return StepWalker(step, groups, self._speeds_of(groups))

    def _speeds_of(self, groups: FirstGroups) -> tuple[float, ...]:
        """Of each stage's first rank, or one figure for all."""
        if not self._scenario.variation:
            return (1.0,)
        chips = self._fabric.chip_of(groups.first_endpoints)
        return tuple(self._speeds[chips].tolist())

    def _new_groups(self, layout: Layout) -> FirstGroups:
        bundle = expert_bundle(layout, self._cluster)
        return FirstGroups(layout, self._timer, self._endpoints(bundle))

    @cached_property
    def _fleet(self) -> Fleet:
        return Fleet(self._scenario.cluster)

    @cached_property
    def _fabric(self) -> Fabric:
        return self._fleet.fabric_of(0 if self._held is None else self._held[0])

    @cached_property
    def _timer(self) -> SoloTimer:
        return SoloTimer(Planner(self._fabric))

    def _new_endpoints(self, bundle: int) -> Ints:
        scenario, held = self._scenario, self._held
        if held is None or not self._job.islands:
            held = place(self._fleet, scenario.jobs, scenario.seed, {self._index: bundle})[
                self._index
            ]
        return self._fabric.endpoints(held)


def _layer_key(family: Candidate) -> Hashable:
    """Equal for families in which a rank computes and sends the same in each layer."""
    degrees = family.tp, family.cp, family.ep, family.expert_tp or family.most_expert_tp
    return *degrees, family.micro_batch, family.recompute, family.schedule
