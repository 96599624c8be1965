"""Gives jobs their chips, their programs and their routes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import NamedTuple

import numpy as np

from sim.engine.folding import budget
from sim.engine.routing.placed_job import KeptRanks, PlacedJob
from sim.engine.routing.rails import KeptGroups, Rails, count_rails, kept_rails
from sim.engine.routing.router import GroupRouter, PlannedGroups, sample_shapes
from sim.fabric.arrays import NO_INTS, Hashes, Ints
from sim.fabric.health import Health
from sim.fabric.placement import FreeChips
from sim.fabric.topology import Fabric
from sim.spec.errors import ScenarioError
from sim.spec.inference import InferenceJob
from sim.spec.jobs import Job, TransferJob
from sim.spec.scenario import Method
from sim.spec.streams import stream
from sim.spec.training import TrainingJob
from sim.workloads.build import workload
from sim.workloads.layout import lay_out
from sim.workloads.program import Collective, ProcessGroups, Workload
from sim.workloads.training.dispatch import expert_bundle


@contextmanager
def _errors_under_job(index: int) -> Iterator[None]:
    """Point errors at this job in the scenario, unless they lie with the cluster."""
    try:
        yield
    except ScenarioError as error:
        raise error if error.at[:1] == ("cluster",) else error.under("jobs", index) from None


def place(
    fabric: Fabric, jobs: Sequence[Job], seed: int, bundles: Mapping[int, int] | None = None
) -> list[Ints]:
    """The chips of each job. Those that list theirs get them first, then the rest in order.

    `bundles` has, by a job's index, a bundle to use in place of that of its own layout.
    """
    holder = np.full(fabric.chips, -1)
    held = [NO_INTS] * len(jobs)
    for index, job in enumerate(jobs):
        if isinstance(job.placement, tuple) and job.chips_held(fabric.chips):
            with _errors_under_job(index):
                held[index] = _listed(job.placement, job, jobs, holder)
            holder[held[index]] = index
    free = FreeChips(fabric, holder < 0)
    for index, job in enumerate(jobs):
        if isinstance(job.placement, str) and (count := job.chips_held(fabric.chips)):
            if count > free.count:
                raise _no_room(job, count, free.count, fabric.chips).under("jobs", index)
            bundle = (bundles or {}).get(index) or _bundle(job, fabric, count)
            if job.placement == "packed" and count <= free.usable(bundle):
                held[index] = free.packed(count, bundle)
            else:
                held[index] = free.pick(job.placement, count, stream(seed, f"placement {job.name}"))
            free.remove(held[index])
    return held


def _bundle(job: Job, fabric: Fabric, chips: int) -> int:
    if isinstance(job, TrainingJob | InferenceJob) and job.parallel.ep > 1:
        with suppress(ScenarioError):  # it is raised again when the job is built
            layout = lay_out(job.parallel, job.model, chips * fabric.ranks_per_chip, job.name)
            return expert_bundle(layout, fabric.cluster)
    return 1


def _no_room(job: Job, count: int, free: int, chips: int) -> ScenarioError:
    asked = f"{count:,} chips" if job.chips else f"all {count:,} chips, as it gives no `chips`"
    if count > chips:
        cause = f"the cluster has {chips:,}. Make the job smaller or the cluster larger."
    else:
        cause = (
            f"other jobs leave {free:,} of {chips:,}. A replay runs jobs side by side on chips of "
            "their own; a `campaign` lets them queue."
        )
    return ScenarioError(f'job "{job.name}" needs {asked}, but {cause}', ("chips",))


def _listed(ids: tuple[int, ...], job: Job, jobs: Sequence[Job], holder: Ints) -> Ints:
    _check_chip(max(ids), len(holder), "placement")
    chips = np.array(ids)
    if (taken := chips[holder[chips] >= 0]).size:
        other = jobs[holder[taken[0]]].name
        message = f'jobs "{other}" and "{job.name}" are both placed on chip {taken[0]}.'
        raise ScenarioError(f"{message} Give each job chips of its own.", ("placement",))
    return chips


def _check_chip(chip: int, chips: int, key: str) -> None:
    if chip >= chips:
        raise ScenarioError(f"there is no chip {chip}: they are numbered 0 to {chips - 1}.", (key,))


class _BuiltJob(NamedTuple):
    """A `PlacedJob` before it is routed."""

    job: Job
    chips: Ints
    endpoints: Ints
    workload: Workload
    calls: dict[ProcessGroups, dict[Collective, int]]
    rails: Rails
    groups: list[KeptGroups]

    def on(self, rails: Rails) -> "_BuiltJob":
        groups = [KeptGroups.of(x, self.endpoints, rails) for x in self.calls]
        return self._replace(rails=rails, groups=groups)


def route_jobs(
    router: GroupRouter,
    health: Health,
    placed: Sequence[tuple[Job, Ints]],
    method: Method,
    seed: int = 0,
) -> list[PlacedJob]:
    """Build and route each job. A run that would take far too long is refused before routing."""
    fabric, workloads, endpoints = router.fabric, [], []
    for index, (job, chips) in enumerate(placed):
        with _errors_under_job(index):
            workloads.append(workload(job, fabric.cluster, len(chips), seed))
            budget.check_steps(workloads[-1], job)
            endpoints.append(_endpoints(fabric, job, chips))
    if method == "unfolded":
        budget.check_unfolded(workloads)
    # A transfer holds no chips, so it may use the NICs of another job's rails.
    visits = (ends for ends, (_, chips) in zip(endpoints, placed, strict=True) if not len(chips))
    visited, jobs = fabric.chip_of(np.concatenate([NO_INTS, *visits])), []
    slabs = health.perfect and not visited.size and method != "unfolded"
    for (job, chips), ends, built in zip(placed, endpoints, workloads, strict=True):
        calls = _calls(built)
        rails = Rails.every(count_rails(fabric, built, ends, chain(*calls.values()), slabs))
        if method != "unfolded":
            rails = kept_rails(fabric, health, ends, rails.width, visited)
        jobs.append(_BuiltJob(job, chips, ends, built, calls, rails, []).on(rails))
    if method in ("folded", "unfolded"):
        return _routed(router, health, jobs, {})
    sampled = sample_shapes(router, health, [(x.endpoints, x.groups) for x in jobs])
    jobs = [x.on(Rails.every(1)) if sampled.keys() & x.calls else x for x in jobs]
    return _routed(router, health, jobs, sampled)


def undisturbed(router: GroupRouter, placed: PlacedJob) -> PlacedJob:
    """The same job on the same routes, for a replay with no faults, variation or neighbours."""
    calls, width = {x.groups: x.calls for x in placed.routed}, placed.rails.width
    if width == 1 and not placed.sampled:  # undisturbed, it may lie on slabs
        made = chain(*calls.values())
        width = count_rails(router.fabric, placed.workload, placed.endpoints, made, True)
    if len(placed.rails.kept) == 1 and width == placed.rails.width:
        return placed
    rails = Rails.first(width)
    job = _BuiltJob(placed.job, placed.chips, placed.endpoints, placed.workload, calls, rails, [])
    return _routed(router, Health(router.fabric), [job.on(rails)], {})[0]


def _routed(
    router: GroupRouter,
    health: Health,
    jobs: Sequence[_BuiltJob],
    sampled: Mapping[ProcessGroups, Hashes],
) -> list[PlacedJob]:
    """`sampled` has the shapes of those groups that borrow a route."""

    def plan(job: _BuiltJob) -> list[PlannedGroups]:
        shapes = (
            sampled[x.groups] if x.groups in sampled else router.shapes(x) for x in job.groups
        )
        return list(map(router.plan, job.groups, job.calls.values(), shapes))

    planned, jobs = [], list(jobs)
    for index, job in enumerate(jobs):
        with _errors_under_job(index):
            if not all(map(router.keeps_rails_alike, plans := plan(job))):
                jobs[index] = job.on(Rails.every(1))
                plans = plan(jobs[index])
        planned += plans
    routed, placed = router.route_all(planned, health), []
    for job in jobs:
        by_rank = job.endpoints, job.workload.role, job.workload.replica_set
        endpoints, *labels = map(job.rails.pick, by_rank)
        placed.append(
            PlacedJob(
                *job[:4],
                [next(routed) for _ in job.groups],
                any(x in sampled for x in job.calls),
                job.rails,
                KeptRanks(router.fabric.chip_of(endpoints), *labels),
            )
        )
    return placed


def _endpoints(fabric: Fabric, job: Job, chips: Ints) -> Ints:
    if not isinstance(job, TransferJob):
        return fabric.endpoints(chips)
    _check_chip(job.source, fabric.chips, "source")
    _check_chip(job.target, fabric.chips, "target")
    return np.array([chip * fabric.ranks_per_chip for chip in (job.source, job.target)])


def _calls(workload: Workload) -> dict[ProcessGroups, dict[Collective, int]]:
    """How often a rank makes each call in a step."""
    calls: dict[ProcessGroups, dict[Collective, int]] = defaultdict(dict)
    for program in workload.programs:
        for call, count in program.step.calls.items():
            calls[call.groups][call] = max(count, calls[call.groups].get(call, 0))
    return calls
