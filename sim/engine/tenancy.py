"""Gives jobs their chips, their programs and their routes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from sim.engine import effort
from sim.engine.traffic import Router, Tenant
from sim.fabric.arrays import NO_INTS, Hashes, Ints
from sim.fabric.health import Health
from sim.fabric.network import Fabric
from sim.fabric.placement import FreeChips
from sim.fabric.symmetry import rough_shapes, shapes
from sim.spec.errors import ScenarioError
from sim.spec.jobs import Job, TransferJob
from sim.spec.scenario import Method
from sim.spec.streams import stream
from sim.workloads.build import workload
from sim.workloads.program import Collective, Groups, Workload

MAX_SHAPES = 256


@contextmanager
def _blaming(index: int) -> Iterator[None]:
    """Locate errors under a job, unless they lie with the cluster."""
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
            with _blaming(index):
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
    at = ("placement",)
    if job.chips not in (None, len(ids)):
        message = (
            f"`placement` lists {len(ids):,} chips, but `chips` is {job.chips:,}. Leave one out."
        )
        raise ScenarioError(message, at)
    _check_chip(max(ids), len(holder), "placement")
    chips = np.array(ids)
    if (counts := np.bincount(chips)).max() > 1:
        raise ScenarioError(f"`placement` lists chip {counts.argmax()} twice. List each once.", at)
    if (taken := chips[holder[chips] >= 0]).size:
        other = jobs[holder[taken[0]]].name
        message = f'jobs "{other}" and "{job.name}" are both placed on chip {taken[0]}.'
        raise ScenarioError(f"{message} Give each job chips of its own.", at)
    return chips


def _check_chip(chip: int, chips: int, key: str) -> None:
    if chip >= chips:
        raise ScenarioError(f"there is no chip {chip}: they are numbered 0 to {chips - 1}.", (key,))


def settle(
    router: Router,
    health: Health,
    placed: Sequence[tuple[Job, Ints]],
    method: Method,
    seed: int = 0,
) -> list[Tenant]:
    """Build and route each job. A run that would take far too long is refused before routing."""
    fabric, workloads, endpoints = router.fabric, [], []
    for index, (job, chips) in enumerate(placed):
        with _blaming(index):
            workloads.append(workload(job, fabric.cluster, len(chips), seed))
            effort.check_steps(workloads[-1], job)
            endpoints.append(_endpoints(fabric, job, chips))
    if method == "unfolded":
        effort.check(
            sum(float(effort.role_efforts(x, split=True)[x.role].sum()) for x in workloads), method
        )
    calls = [_calls(x) for x in workloads]
    rows = {
        groups: ends[groups.ranks]
        for ends, made in zip(endpoints, calls, strict=True)
        for groups in made
    }
    exact = {groups: shapes(fabric, ends) for groups, ends in rows.items()}
    hashes = exact if method in ("folded", "unfolded") else _sampled(fabric, health, rows, exact)
    tenants = []
    for index, ((job, chips), made) in enumerate(zip(placed, calls, strict=True)):
        with _blaming(index):
            traffic = [router.route(x, rows[x], made[x], hashes[x]) for x in made]
        sampled = any(hashes[x] is not exact[x] for x in made)
        tenants.append(Tenant(job, chips, endpoints[index], workloads[index], traffic, sampled))
    return tenants


def _endpoints(fabric: Fabric, job: Job, chips: Ints) -> Ints:
    if not isinstance(job, TransferJob):
        return fabric.endpoints(chips)
    _check_chip(job.source, fabric.chips, "source")
    _check_chip(job.target, fabric.chips, "target")
    return np.array([chip * fabric.ranks_per_chip for chip in (job.source, job.target)])


def _calls(workload: Workload) -> dict[Groups, dict[Collective, int]]:
    """How often a rank makes each call in a step."""
    calls: dict[Groups, dict[Collective, int]] = defaultdict(dict)
    for program in workload.programs:
        for call, count in program.step.calls.items():
            calls[call.groups][call] = max(count, calls[call.groups].get(call, 0))
    return calls


def _sampled(
    fabric: Fabric, health: Health, rows: dict[Groups, Ints], exact: dict[Groups, Hashes]
) -> dict[Groups, Hashes]:
    """If there are too many shapes to plan, as after random placement, the rare ones become rough.

    Rows that may have to go round a dead link keep their own.
    """
    wide = [groups for groups, ends in rows.items() if ends.shape[1] > 2 and len(ends) > 1]
    if sum(len(rows[groups]) for groups in wide) <= MAX_SHAPES:
        return exact
    found, counts = np.unique(
        np.concatenate([exact[groups] for groups in wide]), return_counts=True
    )
    if len(found) <= MAX_SHAPES:
        return exact
    commonest = np.argsort(-counts, kind="stable")[: MAX_SHAPES // 4]
    common = found[commonest[counts[commonest] >= 8]]
    domains, nodes = fabric.homes(health.links.may_stop)
    hashes = dict(exact)
    for groups in wide:
        chips = fabric.chip_of(rows[groups])
        delicate = np.isin(fabric.domain_of(chips), domains) | np.isin(fabric.node_of(chips), nodes)
        if not (kept := np.isin(exact[groups], common) | delicate.any(axis=1)).all():
            hashes[groups] = np.where(kept, exact[groups], rough_shapes(fabric, rows[groups]))
    return hashes
