"""Why a job has stopped for good: something is down, or its ranks wait for each other."""

from collections.abc import Iterator, Sequence

import numpy as np

from sim.engine.clock import ticks
from sim.engine.fusion.segments import ComputeRun
from sim.engine.hardware.chip import ChipAgent
from sim.engine.hardware.rendezvous import describe
from sim.engine.health import HealthOverrides, PartHealth
from sim.engine.job import ReplayedJob
from sim.engine.routing.link_table import LinkTable
from sim.engine.sharing.network import Network
from sim.fabric.arrays import Bools, Ints
from sim.spec.errors import ScenarioError
from sim.workloads.program import EndStep, Receive

_MAX_LISTED = 5


def diagnose(
    parts: Sequence[ReplayedJob],
    network: Network,
    chip_health: Sequence[PartHealth],
    overrides: HealthOverrides,
) -> tuple[str, int]:
    """The reason that a job failed, and since when it has stood still. A deadlock is raised.

    `parts` is the job itself, or those of its islands that have not ended.
    """
    table, capacity = network.table, network.arbiter.rates.capacity
    chips = np.unique(np.concatenate([x.placed.fabric.chip_of(x.placed.endpoints) for x in parts]))
    dead_chips = chips[np.array([not x.factor for x in chip_health])[table.health.chips.of(chips)]]
    blocking: Bools = np.zeros(len(capacity), np.bool_)
    calls = []
    for executor in (meeting.playing for job in parts for meeting in job.rendezvous):
        if executor and executor.blocked:
            calls.append(executor.blocked.call)
            if load := executor.blocked.flow.load:
                blocking[load.path] |= capacity[load.path] == 0
    if not calls and not dead_chips.size:
        raise _deadlock(parts[0])
    causes = _causes(table, overrides, dead_chips, table.ids[blocking[network.classes.of]])
    names = list(causes)
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    waiter = f"its {calls[0].op}" if calls and not dead_chips.size else "it"
    down = "is down and never comes" if len(names) == 1 else "are down and never come"
    reason = f"{waiter} waits for {', '.join(names[:_MAX_LISTED])}{more}, which {down} back"
    progress = (time for job in parts for time in (job.start, *_last_progress(job)))
    return reason, max(min(causes.values(), default=0), *progress)


def _last_progress(job: ReplayedJob) -> Iterator[int]:
    """When each chip and call last got anywhere. What went down after that changed nothing."""
    for chip in job.agents:
        yield chip.began
        if isinstance(chip.instruction, ComputeRun):
            yield chip.cohort.speed.down_since or 0
    for meeting in job.rendezvous:
        yield meeting.last_end
        if (executor := meeting.playing) and executor.blocked:
            yield executor.blocked.since
        elif executor:
            times = (member.speed.down_since for member in executor.members)
            yield min((time for time in times if time is not None), default=0)


def _causes(
    table: LinkTable, overrides: HealthOverrides, chips: Ints, links: Ints
) -> dict[str, int]:
    """The components that keep these chips or links down for ever, and since when."""
    health, around = table.health, table.fleet.around
    since = [ticks(x.start) if not x.factor and x.duration is None else None for x in health.faults]
    latest = {part: None if factor else time for time, part, factor in overrides.changes}
    since += [latest.get(part) for part in range(len(health.declared))]
    causes: dict[str, int] = {}
    for part, time, (its_chips, its_links) in zip(
        (*health.faults, *health.declared), since, health.covered, strict=True
    ):
        if time is not None and (
            np.isin(its_chips, chips).any()
            or np.isin(np.concatenate([its_links, around(its_chips)]), links).any()
        ):
            causes[part.label] = min(time, causes.get(part.label, time))
    return causes


def _deadlock(job: ReplayedJob) -> ScenarioError:
    waits = [text for chip in job.agents if (text := _waits_for(chip))]
    listed = "; ".join(waits[: 2 * _MAX_LISTED]) + ("; ..." if len(waits) > 2 * _MAX_LISTED else "")
    return ScenarioError(
        f'job "{job.placed.job.name}" is in a deadlock: {listed}. Every rank of a group must join '
        "its collectives in the same order, and every receive needs a send."
    )


def _waits_for(chip: ChipAgent) -> str:
    cohort, rank = chip.cohort, f"rank {chip.cohort.rank}"
    match chip.instruction:
        case Receive(collective=call):
            pairs = call.groups.ranks
            source = ", ".join(map(str, pairs[pairs[:, 1] == cohort.rank, 0]))
            return f"{rank} waits for a {describe(call)} from rank {source}"
        case EndStep():
            return f"{rank} has ended its step"
    for groups, meeting in chip.rendezvous.items():
        present = {request.cohort: request for request in meeting.waiting}
        request = present.get(cohort)
        if request and (cohort.awaited_stream == groups.stream or not request.background):
            absent = [str(x.rank) for x in meeting.callers if x not in present]
            call = request.segment.first
            return f"{rank} waits in {describe(call)} for rank {', '.join(absent[:_MAX_LISTED])}"
    return ""
