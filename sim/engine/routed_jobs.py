"""Gives jobs that have their chips their programs and their routes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from sim.collectives.island_exchange import EXCHANGE_ALGORITHMS, IslandExchange
from sim.engine.cache import digest
from sim.engine.folding import budget
from sim.engine.placement import errors_under_job, islands_of, transfer_chips
from sim.engine.routing.placed_job import KeptRanks, PlacedJob
from sim.engine.routing.rails import KeptGroups, Rails, count_rails, kept_rails
from sim.engine.routing.router import GroupRouter, PlannedGroups, Routers, sample_shapes
from sim.fabric.arrays import NO_INTS, Hashes, Ints
from sim.fabric.fleet import Fleet
from sim.fabric.health import Health
from sim.fabric.topology import Fabric
from sim.spec.cluster import SITE_LEVEL
from sim.spec.errors import ScenarioError
from sim.spec.jobs import Job, TransferJob
from sim.spec.names import match
from sim.spec.scenario import Method
from sim.spec.training import TrainingJob
from sim.workloads.build import workload
from sim.workloads.program import Collective, ProcessGroups, Workload
from sim.workloads.training.islands import fragment_bytes, island_jobs, with_rounds


class _BuiltJob(NamedTuple):
    """A `PlacedJob` before it is routed."""

    job: Job
    number: int
    fabric: Fabric
    chips: Ints
    endpoints: Ints
    workload: Workload
    calls: Mapping[ProcessGroups, dict[Collective, int]] = {}
    rails: Rails = Rails.every(1)
    groups: Sequence[KeptGroups] = ()

    def on(self, rails: Rails) -> "_BuiltJob":
        groups = [KeptGroups.of(x, self.endpoints, rails) for x in self.calls]
        return self._replace(rails=rails, groups=groups)


def route_jobs(
    routers: Routers,
    health: Health,
    placed: Sequence[tuple[Job, Ints]],
    method: Method,
    seed: int = 0,
    *,
    estimate: bool = False,
) -> list[PlacedJob]:
    """Build and route each job, or each of its islands.

    A run that would take far too long is refused before routing. Islands readily repeat their steps
    for an `estimate`, and where no other traffic could meet those.
    """
    built: list[_BuiltJob] = []
    for index, (job, chips) in enumerate(placed):
        islands = job.islands if isinstance(job, TrainingJob) else None
        apart = islands is not None and not (islands.count or islands.overlap_steps)
        readily = estimate or (apart and len(placed) == 1 and not health.declared)
        with errors_under_job(index):
            for part in build_job(health.fleet, job, index, chips, method, seed, readily):
                budget.check_steps(part.workload, job)
                built.append(part)
    if method == "unfolded":
        budget.check_unfolded([x.workload for x in built])
    # A transfer holds no chips, so it may use the NICs of another job's rails.
    visits = (x.fabric.chip_of(x.endpoints) for x in built if not len(x.chips))
    visited, jobs = np.concatenate([NO_INTS, *visits]), []
    slabs = health.perfect and not visited.size and method != "unfolded"
    for one in built:
        calls, fabric, ends = _calls(one.workload), one.fabric, one.endpoints
        rails = Rails.every(count_rails(fabric, one.workload, ends, chain(*calls.values()), slabs))
        if method != "unfolded":
            rails = kept_rails(fabric, health, ends, rails.width, visited)
        jobs.append(one._replace(calls=calls).on(rails))
    sampled: dict[ProcessGroups, Hashes] = {}
    for fabric, router in routers.items() if method in ("auto", "banded") else ():
        own = [(x.endpoints, x.groups) for x in jobs if x.fabric is fabric]
        sampled |= sample_shapes(router, health, own)
    jobs = [x.on(Rails.every(1)) if sampled.keys() & x.calls else x for x in jobs]
    return _routed(routers, health, jobs, sampled)


def build_job(
    fleet: Fleet,
    job: Job,
    number: int,
    chips: Ints,
    method: Method = "auto",
    seed: int = 0,
    readily: bool = False,
) -> Iterator[_BuiltJob]:
    """The job with its programs, or each of its islands."""
    if isinstance(job, TrainingJob) and len(islands := islands_of(fleet, job, chips)) > 1:
        yield from _build_islands(fleet, job, number, islands, method, readily)
        return
    used = transfer_chips(fleet, job) if isinstance(job, TransferJob) else chips
    fabric = fleet.fabric_of(used[0])
    endpoints = fabric.endpoints(chips) if len(chips) else used * fabric.ranks_per_chip
    built = workload(job, fabric.cluster, len(chips), seed)
    yield _BuiltJob(job, number, fabric, chips, endpoints, built)


def _build_islands(
    fleet: Fleet, job: TrainingJob, number: int, islands: list[Ints], method: Method, readily: bool
) -> Iterator[_BuiltJob]:
    fabrics = [fleet.fabric_of(chips[0]) for chips in islands]
    sizes = [(x.cluster, len(chips)) for x, chips in zip(fabrics, islands, strict=True)]
    parts, exchange = island_jobs(job, sizes), _exchange(fleet, job, islands)
    workloads = [
        with_rounds(workload(part, *size), part, replace(exchange, island=island))
        for island, (part, size) in enumerate(zip(parts, sizes, strict=True))
    ]
    if method in ("auto", "banded") and budget.too_long_to_play(workloads, readily=readily):
        workloads = [replace(x, repeats_steps=True) for x in workloads]
    for part, fabric, chips, built in zip(parts, fabrics, islands, workloads, strict=True):
        yield _BuiltJob(part, number, fabric, chips, fabric.endpoints(chips), built)


def _exchange(fleet: Fleet, job: TrainingJob, islands: list[Ints]) -> IslandExchange:
    """By the algorithm that the job names between sites, or else the faster on the site links.

    Islands that share a site meet in a ring, which leaves each site only once.
    """
    levels = job.algorithms.get("dp")
    named = levels.items() if isinstance(levels, dict) else ()
    given = next((name for level, name in named if match(level, [SITE_LEVEL])), "auto")
    apart = len({int(fleet.site_of(chips[0])) for chips in islands}) == len(islands)
    names: Sequence[str] = EXCHANGE_ALGORITHMS if apart else EXCHANGE_ALGORITHMS[:1]
    if not match(given, ["auto"]):
        if not (name := match(given, EXCHANGE_ALGORITHMS)):
            message = f"islands meet by {' or '.join(EXCHANGE_ALGORITHMS)}, not by {given}."
            raise ScenarioError(message, ("algorithms", "dp"))
        names = [name]
    key, size = digest(*islands), fragment_bytes(job)
    options = (IslandExchange(key, 0, name, islands, fleet) for name in names)
    return min(options, key=lambda option: option.between_sites()[1] + option.wire_time(size))


def undisturbed(routers: Routers, placed: PlacedJob, fleet: Fleet) -> PlacedJob:
    """The same job on the same routes, for a replay with no faults, variation or neighbours."""
    calls, width = {x.groups: x.calls for x in placed.routed}, placed.rails.width
    if width == 1 and not placed.sampled:  # undisturbed, it may lie on slabs
        made = chain(*calls.values())
        width = count_rails(placed.fabric, placed.workload, placed.endpoints, made, True)
    if len(placed.rails.kept) == 1 and width == placed.rails.width:
        return placed
    known = placed.job, placed.number, placed.fabric, placed.chips, placed.endpoints
    job = _BuiltJob(*known, placed.workload, calls).on(Rails.first(width))
    return _routed(routers, Health(fleet), [job], {})[0]


def _routed(
    routers: Routers,
    health: Health,
    jobs: Sequence[_BuiltJob],
    sampled: Mapping[ProcessGroups, Hashes],
) -> list[PlacedJob]:
    """`sampled` has the shapes of those groups that borrow a route."""

    def plan(job: _BuiltJob) -> list[PlannedGroups]:
        shapes = (sampled.get(x.groups) for x in job.groups)
        return list(map(routers[job.fabric].plan, job.groups, job.calls.values(), shapes))

    planned: dict[GroupRouter, list[PlannedGroups]] = defaultdict(list)
    jobs = list(jobs)
    for place, job in enumerate(jobs):
        router = routers[job.fabric]
        with errors_under_job(job.number):
            if not all(map(router.keeps_rails_alike, plans := plan(job))):
                jobs[place] = job.on(Rails.every(1))
                plans = plan(jobs[place])
        planned[router] += plans
    routed = {router.fabric: router.route_all(plans, health) for router, plans in planned.items()}
    placed = []
    for job in jobs:
        by_rank = job.endpoints, job.workload.role, job.workload.replica_set
        endpoints, *labels = map(job.rails.pick, by_rank)
        placed.append(
            PlacedJob(
                *job[:6],
                [next(routed[job.fabric]) for _ in job.groups],
                any(x in sampled for x in job.calls),
                job.rails,
                KeptRanks(job.fabric.chip_of(endpoints), *labels),
            )
        )
    return placed


def _calls(workload: Workload) -> dict[ProcessGroups, dict[Collective, int]]:
    """How often a rank makes each call in a step."""
    calls: dict[ProcessGroups, dict[Collective, int]] = defaultdict(dict)
    for program in workload.programs:
        for call, count in program.step.calls.items():
            calls[call.groups][call] = max(count, calls[call.groups].get(call, 0))
    return calls
