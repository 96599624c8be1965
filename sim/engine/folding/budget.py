"""What a replay will cost, known before it starts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sim.engine.folding.link_classes import LinkClasses
from sim.engine.routing.placed_job import PlacedJob
from sim.fabric.arrays import Floats, Ints, firsts
from sim.spec.errors import ScenarioError
from sim.spec.jobs import Job
from sim.spec.scenario import Method
from sim.workloads.program import ProcessGroups, Tally, Workload

PER_SECOND = 20_000
"""Roughly the effort that a laptop gets through in a second."""
CHEAP = 5 * PER_SECOND
"""What `auto` will spend on cohorts to stay exact, and on crowded calls once it is not."""
CROWDED = 15 * PER_SECOND
"""What it will spend, to stay exact, on calls that cannot be fused because they share links."""
MOST = 600 * PER_SECOND
"""A run beyond this is refused."""
MOST_UNFOLDED = 1 << 17
_FOLD = "Use `method: auto` or `folded`: folding gives the same answer."


def role_efforts(workload: Workload, split: bool = False) -> Floats:
    """The effort of replaying one cohort of each role: about its operations that cannot be fused.

    If roles are `split` among cohorts, calls on different groups meet different cohorts, and so
    cannot be fused with each other.
    """
    steps = float(workload.steps)
    return np.array([_step_effort(program.step, split) * steps for program in workload.programs])


def _step_effort(step: Tally, split: bool) -> float:
    blocking: Counter[ProcessGroups] = Counter()
    for call, count in step.calls.items():
        blocking[call.groups] += count * (call.groups not in step.launched)
    switches = blocking.total() - max(blocking.values(), default=0)
    return 12 + step.breaks + (1.5 * switches if split else 0)


def check_steps(workload: Workload, job: Job) -> None:
    """Refuse a job that is too long to replay even with one cohort for each role."""
    if (total := float(role_efforts(workload).sum())) > MOST:
        key = next((key for key in ("tokens", "steps", "repeat") if getattr(job, key, None)), None)
        way_out = "Replay a few steps, or add `campaign` to simulate the whole run."
        if workload.steps == 1:
            way_out = "Make it smaller."
        raise ScenarioError(
            f'replaying {workload.steps:,} step{"s" * (workload.steps > 1)} of job "{job.name}" '
            f"would take {_duration(total)}. {way_out}",
            (key,) if key else (),
        )


def check_unfolded(workloads: Sequence[Workload]) -> None:
    """Refuse to give each rank a cohort if that would take too long, or too much memory."""
    apart = [x for x in workloads if not x.lockstep]
    check(sum(float(role_efforts(x, split=True)[x.role].sum()) for x in apart), "unfolded")
    if (ranks := sum(len(x.role) for x in apart)) > MOST_UNFOLDED:
        raise ScenarioError(
            f"an unfolded replay has processes for each of {ranks:,} ranks, and holds at most "
            f"{MOST_UNFOLDED:,}. {_FOLD}",
            ("method",),
        )


def check(total: float, method: Method) -> None:
    """Refuse a replay that would take too long."""
    if total > MOST:
        way_out = "Use fewer `bands` or fewer steps."
        if method == "unfolded":
            way_out = _FOLD
        raise ScenarioError(
            f"this {method} replay would take {_duration(total)}. {way_out}", ("method",)
        )


def _duration(effort: float) -> str:
    minutes = effort / PER_SECOND / 60
    return f"about {minutes:.0f} minutes" if minutes < 120 else f"about {minutes / 60:,.0f} hours"


def of_cohorts(workload: Workload, cohort: Ints) -> float:
    """The effort of replaying a job whose ranks are in these cohorts, counted from 0."""
    roles = workload.role[firsts(cohort)]
    return float(role_efforts(workload, len(roles) > len(workload.programs))[roles].sum())


def of_bands(jobs: Sequence[PlacedJob], bands: int) -> float:
    """The most that banding these jobs would cost."""
    return sum(
        float(role_efforts(x, x.coupled).sum()) * min(bands, int(x.replica_set.max()) + 1)
        for x in (placed.workload for placed in jobs)
    )


@dataclass(frozen=True)
class CrowdedCalls:
    """A communicator whose blocking calls share links with others, and so cannot be fused."""

    groups: ProcessGroups
    phases: float
    """In all of its calls. This is its effort if the crowd is in lockstep."""
    fewest: float
    """What is left of those if all the calls in a row are merged."""
    size: int
    """The most communicators on one of its links."""
    links: int
    """How many classes of links it crosses."""

    def effort(self, coalesced: int = 1) -> float:
        return max(self.phases / coalesced, self.fewest) * (
            min(self.size, 6) + self.size * (0.15 + self.links / 1000)
        )


def crowds(jobs: Sequence[PlacedJob], classes: LinkClasses) -> list[CrowdedCalls]:
    """Communicators with the same cohorts call one after another, so they count as one."""
    found = []
    used: dict[tuple[PlacedJob, tuple[int, ...]], list[Ints]] = defaultdict(list)
    for placed, communicators in zip(jobs, classes.communicators, strict=True):
        workload = placed.workload
        split = workload.coupled and any(len(rows.callers) > 1 for rows in communicators)
        for rows in communicators:
            routed = rows.routed
            step = workload.programs[workload.role[routed.groups.ranks[0, 0]]].step
            if routed.groups in step.launched or not rows.crossings:
                continue
            links = rows.classes
            links = links[classes.limit(rows, links)]
            used[placed, tuple(rows.callers)].append(links)
            plans = rows.shapes[0].route.calls
            legs = [
                sum(bool(x.links.size) for x in plans[p].flows) for p in routed.pattern.values()
            ]
            phases = workload.steps * float(np.dot(legs, list(routed.calls.values())))
            merged = max(step.breaks / 2, 1) * workload.steps * min(sum(legs), 3 * max(legs))
            found.append((routed.groups, links, phases, phases if split else min(phases, merged)))
    users = np.zeros(len(classes.first), np.int64)
    for parts in used.values():
        users[np.concatenate(parts)] += 1
    return [
        CrowdedCalls(groups, phases, fewest, size, len(np.unique(links)))
        for groups, links, phases, fewest in found
        if (size := int(users[links].max(initial=0))) > 1
    ]
