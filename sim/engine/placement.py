"""Gives jobs their chips, their programs and their routes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

import numpy as np

from sim.engine.folding import budget
from sim.engine.routing.placed_job import PlacedJob
from sim.engine.routing.rails import count_rails, rail_shapes
from sim.engine.routing.router import GroupRouter, PlannedGroups, sample_shapes
from sim.fabric.arrays import NO_INTS, Ints
from sim.fabric.health import Health
from sim.fabric.placement import FreeChips
from sim.fabric.topology import Fabric
from sim.spec.errors import ScenarioError
from sim.spec.jobs import Job, TransferJob
from sim.spec.scenario import Method
from sim.spec.streams import stream
from sim.workloads.build import workload
from sim.workloads.program import Collective, ProcessGroups, Workload


@contextmanager
def _errors_under_job(index: int) -> Iterator[None]:
    """Point errors at this job in the scenario, unless they lie with the cluster."""
    try:
        yield
    except ScenarioError as error:
        raise error if error.at[:1] == ("cluster",) else error.under("jobs", index) from None


def place(fabric: Fabric, jobs: Sequence[Job], seed: int) -> list[Ints]:
    """The chips of each job. Those that list theirs get them first, then the rest in order."""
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
            held[index] = free.pick(job.placement, count, stream(seed, f"placement {job.name}"))
            free.remove(held[index])
    return held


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
    calls = [_calls(x) for x in workloads]
    rows = {
        groups: ends[groups.ranks]
        for ends, made in zip(endpoints, calls, strict=True)
        for groups in made
    }
    rails = [
        count_rails(fabric, built, ends, chain(*made.values()))
        for built, ends, made in zip(workloads, endpoints, calls, strict=True)
    ]
    exact = {
        groups: rail_shapes(fabric, groups, rows[groups], count)
        for made, count in zip(calls, rails, strict=True)
        for groups in made
    }
    hashes = (
        exact if method in ("folded", "unfolded") else sample_shapes(fabric, health, rows, exact)
    )
    sampled = [any(hashes[x] is not exact[x] for x in made) for made in calls]
    # A transfer holds no chips, so it may use the NICs of another job's rails.
    alike = health.perfect and method != "unfolded" and all(len(chips) for _, chips in placed)
    rails = [
        count if alike and not rough else 1 for count, rough in zip(rails, sampled, strict=True)
    ]
    planned = []
    for index, made in enumerate(calls):
        with _errors_under_job(index):
            planned += [(router.plan(x, rows[x], made[x], hashes[x]), rails[index]) for x in made]
    routed = router.route_all(planned, health)
    return [
        PlacedJob(
            job,
            chips,
            endpoints[i],
            workloads[i],
            [next(routed) for _ in made],
            sampled[i],
            rails[i],
        )
        for i, ((job, chips), made) in enumerate(zip(placed, calls, strict=True))
    ]


def undisturbed(router: GroupRouter, placed: PlacedJob) -> PlacedJob:
    """The same job on the same routes, for a replay with no faults, variation or neighbours."""
    if placed.sampled or placed.rails > 1:
        return placed
    calls = (call for routed in placed.routed for call in routed.calls)
    rails = count_rails(router.fabric, placed.workload, placed.endpoints, calls)
    if rails == 1:
        return placed
    planned = [
        (PlannedGroups(x.groups, x.endpoints, x.calls, x.pattern, x.routes), rails)
        for x in placed.routed
    ]
    routed = list(router.route_all(planned, Health(router.fabric)))
    return replace(placed, routed=routed, rails=rails)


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
