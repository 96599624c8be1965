"""The size of a replay, counted before it starts: the ops that its agents must play one by one.

docs/model.md states the count for users, under "Cohorts".
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sim.engine.folding.link_classes import LinkClasses
from sim.engine.routing.placed_job import PlacedJob
from sim.fabric.arrays import Floats, Ints, firsts
from sim.spec.errors import ScenarioError
from sim.spec.jobs import Job
from sim.spec.scenario import Method
from sim.workloads.program import (
    Block,
    Communicate,
    Compute,
    ProcessGroups,
    Program,
    Repeat,
    Workload,
)

LIMIT = 150_000
"""The most ops that a replay adds to those of plain banding, in order to be more exact."""
MAX_OPS = 20_000_000
"""A replay of more ops is refused."""
MAX_UNFOLDED_RANKS = 1 << 17
"""An unfolded replay of more ranks is refused, for the memory that their agents would take."""

_REPEATED_STEP = 10
"""The ops that a step counts as if it is repeated, and not played."""
_USE_FOLDING = "Use `method: auto` or `folded`: folding gives the same answer."
_WAYS_OUT = {
    "unfolded": _USE_FOLDING,
    "folded": "Use `method: auto` or `banded`, or fewer steps.",
    "banded": "Use fewer `bands` or fewer steps.",
}


def cohort_ops(placed: PlacedJob, cohort: Ints) -> float:
    """The ops of a job whose kept ranks are in these cohorts, which are counted from 0."""
    workload, roles = placed.workload, placed.kept.role[firsts(cohort)]
    return float(_role_ops(workload, split=len(roles) > len(workload.programs))[roles].sum())


def band_ops(jobs: Sequence[PlacedJob], bands: int) -> float:
    """The ops of plain banding: a cohort for each role of each band, and no shared links."""
    return sum(
        float(_role_ops(x.workload, split=x.workload.coupled).sum()) * min(bands, x.kept.sets)
        for x in jobs
    )


def _role_ops(workload: Workload, split: bool) -> Floats:
    """The ops of one cohort of each role. `split` says that a role has several cohorts."""
    per_step = [
        program.step.breaks + _passes(program) + (_splitting_calls(program) if split else 0)
        for program in workload.programs
    ]
    played = played_steps(workload)
    return np.array(per_step, np.float64) * played + _REPEATED_STEP * (workload.steps - played)


def played_steps(workload: Workload) -> float:
    """An island that repeats its steps plays one beside an exchange, and one without."""
    return min(workload.steps, 2.0) if workload.repeats_steps else float(workload.steps)


def too_long_to_play(islands: Sequence[Workload], *, readily: bool = False) -> bool:
    """Whether playing every step of these adds more than the limit to repeating them, or if they
    are repeated `readily`, a hundredth of it."""
    each = (_role_ops(x, False) - _role_ops(replace(x, repeats_steps=True), False) for x in islands)
    return sum(float(ops.sum()) for ops in each) > LIMIT / (100 if readily else 1)


def _passes(program: Program) -> int:
    """The parts of a step that are each fused into one op, such as a microbatch's forward pass.

    A program that is made up as it runs, as in serving, has these among its `breaks`.
    """
    return sum(
        isinstance(x, Block | Repeat | Compute | Communicate) for x in program.step_ops or ()
    )


def _splitting_calls(program: Program) -> int:
    """The calls that end a segment, because they meet other cohorts than most of its calls do."""
    by_groups: Counter[ProcessGroups] = Counter()
    for call, count in program.step.calls.items():
        if call.op != "send":  # sends are among the `breaks`
            by_groups[call.groups] += count
    return by_groups.total() - max(by_groups.values(), default=0)


@dataclass(frozen=True)
class SharedCalls:
    """One communicator's blocking calls, which share links with others and so cannot be fused."""

    groups: ProcessGroups
    phases: int
    """Those of all its calls that load a link, in the whole replay."""
    fewest: int
    """How many are left if all that can be are coalesced."""
    others: int
    """How many other communicators use the busiest of its links."""


def shared_ops(shared: Sequence[SharedCalls], coalesced: int = 1) -> float:
    """The ops of these calls, if so many in a row are played as one.

    A phase counts once for each other communicator, whose rate is solved again when it starts.
    """
    return sum(max(x.phases / coalesced, x.fewest) * x.others for x in shared)


def shared_calls(jobs: Sequence[PlacedJob], classes: LinkClasses) -> list[SharedCalls]:
    """The calls that share a link with those of other cohorts."""
    found = []
    # Communicators of the same cohorts call one after another, so together they are one sharer.
    links_of_sharer: dict[tuple[PlacedJob, tuple[int, ...]], list[Ints]] = defaultdict(list)
    for placed, communicators in zip(jobs, classes.communicators, strict=True):
        workload, steps = placed.workload, int(played_steps(placed.workload))
        split = workload.coupled and any(len(rows.callers) > 1 for rows in communicators)
        passes = [_passes(program) or program.step.breaks for program in workload.programs]
        for rows in communicators:
            groups, made = rows.routed.groups, rows.routed.calls
            role = workload.role[groups.ranks[0, 0]]
            if groups in workload.programs[role].step.launched or not rows.crossings:
                continue
            links = rows.classes[classes.limit(rows, rows.classes)]
            links_of_sharer[placed, tuple(rows.callers)].append(links)
            routes, pattern = rows.shapes[0].route.calls, rows.routed.pattern
            each = {x: sum(bool(y.links.size) for y in routes[pattern[x]].flows) for x in made}
            phases = fewest = sum(each[call] * count for call, count in made.items())
            if not split:  # coalescing can leave as little as one call of each kind in a pass
                kinds = {(call.op, call.purpose): each[call] for call in made}
                fewest = min(phases, passes[role] * sum(kinds.values()))
            found.append((groups, links, phases * steps, fewest * steps))
    sharers = np.zeros(len(classes.first), np.int64)
    for parts in links_of_sharer.values():
        sharers[np.concatenate(parts)] += 1
    return [
        SharedCalls(groups, phases, fewest, most - 1)
        for groups, links, phases, fewest in found
        if (most := int(sharers[links].max(initial=0))) > 1
    ]


def check_steps(workload: Workload, job: Job) -> None:
    """Refuse a job that is too long to replay even with one cohort for each role."""
    if (ops := float(_role_ops(workload, split=False).sum())) > MAX_OPS:
        key = next((key for key in ("tokens", "steps", "repeat") if getattr(job, key, None)), None)
        way_out = "Replay a few steps, or add `campaign` to simulate the whole run."
        if workload.steps == 1:
            way_out = "Make it smaller."
        elif workload.exchange:
            shorter = "a smaller `sync_every`" if workload.repeats_steps else "`method: auto`"
            way_out = f"Islands play whole rounds, so use {shorter}, and ask for few steps."
        raise ScenarioError(
            f'replaying {workload.steps:,} step{"s" * (workload.steps > 1)} of job "{job.name}" '
            f"{_too_many(ops)} {way_out}",
            (key,) if key else (),
        )


def check_unfolded(workloads: Sequence[Workload]) -> None:
    """Refuse to give each rank a cohort if that makes too many ops, or takes too much memory."""
    apart = [x for x in workloads if not x.lockstep]
    check(sum(float(_role_ops(x, split=True)[x.role].sum()) for x in apart), "unfolded")
    if (ranks := sum(len(x.role) for x in apart)) > MAX_UNFOLDED_RANKS:
        raise ScenarioError(
            f"an unfolded replay has processes for each of {ranks:,} ranks, and holds at most "
            f"{MAX_UNFOLDED_RANKS:,}. {_USE_FOLDING}",
            ("method",),
        )


def check(ops: float, method: Method) -> None:
    """Refuse a replay of too many ops."""
    if ops > MAX_OPS:
        message = f"this {method} replay {_too_many(ops)} {_WAYS_OUT[method]}"
        raise ScenarioError(message, ("method",))


def _too_many(ops: float) -> str:
    return f"would play {ops:,.0f} ops one by one, and the most is {MAX_OPS:,}."
