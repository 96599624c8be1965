"""Why a job has stopped for good: something is down, or its ranks wait for each other."""

from collections.abc import Iterator

import numpy as np

from sim.engine.agents import Chip, JobState, Request, describe
from sim.engine.clock import ticks
from sim.engine.teams import Network
from sim.fabric.arrays import Bools, Ints
from sim.spec.errors import ScenarioError
from sim.workloads.program import EndStep, Receive

_MAX_LISTED = 5


def diagnose(job: JobState, network: Network) -> tuple[str, int]:
    """The reason that a job failed, and since when it has stood still. A deadlock is raised."""
    wires, health = network.wires, network.wires.health
    chips = np.unique(wires.fabric.chip_of(job.tenant.endpoints))
    dead_chips = chips[np.array([not x.factor for x in network.chips])[health.chips.of(chips)]]
    blocking: Bools = np.zeros(len(network.links), np.bool_)
    calls = []
    for run in (meeting.playing for meeting in job.meetings):
        if run and run.stuck:
            leg, _ = run.stuck
            calls.append(run.piece.first)
            if leg.load:
                blocking[leg.load.path] |= network.arbiter.capacity[leg.load.path] == 0
    if not calls and not dead_chips.size:
        raise _deadlock(job)
    causes = _causes(network, dead_chips, wires.ids[blocking[network.quotient.of]])
    names = list(causes)
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    waiter = f"its {calls[0].op}" if calls and not dead_chips.size else "it"
    down = "is down and never comes" if len(names) == 1 else "are down and never come"
    reason = f"{waiter} waits for {', '.join(names[:_MAX_LISTED])}{more}, which {down} back"
    return reason, max(job.end, min(causes.values(), default=0), *_halts(job))


def _halts(job: JobState) -> Iterator[int]:
    """When each piece of work under way came to a halt. What went down later changed nothing."""
    for chip in job.chips:
        if chip.awaits is None:
            yield chip.cohort.stopped or 0
    for run in (meeting.playing for meeting in job.meetings):
        if run and run.stuck:
            yield run.stuck[1]
        elif run:
            yield min((x.stopped for x in run.members if x.stopped is not None), default=0)


def _causes(network: Network, chips: Ints, links: Ints) -> dict[str, int]:
    """The components that keep these chips or links down for ever, and since when."""
    health, fabric = network.wires.health, network.wires.fabric
    since = [ticks(x.start) if not x.factor and x.duration is None else None for x in health.faults]
    turned = {dial: None if factor else time for time, dial, factor in network.dials.turns}
    since += [turned.get(dial) for dial in range(len(health.declared))]
    causes: dict[str, int] = {}
    for part, time, (its_chips, its_links) in zip(
        (*health.faults, *health.declared), since, health.covered, strict=True
    ):
        if time is not None and (
            np.isin(its_chips, chips).any()
            or np.isin(np.concatenate([its_links, fabric.links.around(its_chips)]), links).any()
        ):
            causes[part.label] = min(time, causes.get(part.label, time))
    return causes


def _deadlock(job: JobState) -> ScenarioError:
    waits = [text for chip in job.chips if (text := _wait(chip))]
    listed = "; ".join(waits[: 2 * _MAX_LISTED]) + ("; ..." if len(waits) > 2 * _MAX_LISTED else "")
    return ScenarioError(
        f'job "{job.tenant.job.name}" is in a deadlock: {listed}. Every rank of a group must join '
        "its collectives in the same order, and every receive needs a send."
    )


def _wait(chip: Chip) -> str:
    rank = f"rank {chip.cohort.rank}"
    match chip.awaits:
        case Request(engine=engine):
            call = engine.queue[0].piece.first
            meeting = chip.meetings[call.groups]
            present = {request.engine.chip for request in meeting.arrived}
            absent = [str(x.cohort.rank) for x in meeting.callers if x not in present]
            return f"{rank} waits in {describe(call)} for rank {', '.join(absent[:_MAX_LISTED])}"
        case Receive(collective=call):
            pairs = call.groups.ranks
            source = ", ".join(map(str, pairs[pairs[:, 1] == chip.cohort.rank, 0]))
            return f"{rank} waits for a {describe(call)} from rank {source}"
        case EndStep():
            return f"{rank} has ended its step"
    return ""
