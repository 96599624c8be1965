"""Which chips and links held a job back, and what each would cost if it alone were slow."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sim.engine.clock import seconds
from sim.engine.critical_path.call_times import DETOUR, STOPPED, CallTimer
from sim.engine.critical_path.walk import CallTimes, CriticalPath
from sim.engine.metrics.jobs import JobMetrics
from sim.engine.routing.link_table import LinkTable
from sim.engine.routing.placed_job import PlacedJob
from sim.engine.simulation import Simulation
from sim.fabric.arrays import Floats, Ints

MAX_ROWS = 20
MAX_CANDIDATES = 256
"""For each cause, how many chips or links are walked: those that add most to their own ops."""


class _Suspect(NamedTuple):
    delay_s: float
    component: str
    kind: str
    cause: str
    factor: float


class _HealthyStep:
    """A job's step with nothing slow, in which each call takes as long as in its slowest group."""

    def __init__(self, placed: PlacedJob, timer: CallTimer) -> None:
        self.timer, self.call_s, workload = timer, timer.healthy(), placed.workload
        known = all(program.step_ops is not None for program in workload.programs)
        self._path = CriticalPath(workload) if known else None
        self._exchange, self._per_step = workload.exchange, workload.exchanges / workload.steps

    def delays(self, added_s: Floats, call_s: CallTimes, speeds: Floats | float = 1.0) -> Floats:
        """How much longer the step is in each column, whose slow part adds `added_s` to its ops.

        A server decides its ops as it goes, so it has no path to walk, and all of `added_s` counts.
        """
        if self._path is None or not added_s.any():
            return added_s
        delays = self._path.walk(call_s, speeds) - self._path.step_s(self.call_s)
        if call := self._exchange:  # it is no part of a step, and is taken to be exposed
            delays = delays + self._per_step * (call_s[call] - self.call_s[call])
        return delays


def blame(
    simulation: Simulation, accounts: Sequence[JobMetrics], delays: Sequence[float]
) -> Iterator[dict[str, Any]]:
    """Rows of `blame`. `delays` holds each job's measured loss in a step, which no row exceeds."""
    table = simulation.link_table
    late = [
        (x, delay)
        for x, delay in zip(accounts, delays, strict=True)
        if delay > 1e-9 * (x.step_s or 0)
    ]
    contended = bool(late) and len(simulation.by_job) > 1
    everyone = sum(_offered(x.job.placed, table) for x in accounts) if contended else 0.0
    for account, delay in late:
        placed, share = account.job.placed, np.ones(len(table.ids))
        if contended:
            parts = simulation.by_job[placed.number]
            own = sum((_offered(x.placed, table) for x in parts), np.zeros(len(table.ids)))
            np.divide(own, everyone, out=share, where=own > 0)
            share[share > 1 - 1e-9] = 1.0
        step = _HealthyStep(placed, CallTimer(placed, table, (table.label > 0) | (share < 1)))
        suspects = [*_chips(account, step), *_faulty_links(account, step)]
        if contended:
            suspects += _links(account, step, "contention", share, share, np.zeros(len(share)))
        worst: dict[tuple[str, str], _Suspect] = {}
        for suspect in sorted(suspects, key=lambda x: -x.delay_s):
            if suspect.delay_s > 1e-6 * delay:
                worst.setdefault((suspect.component, suspect.cause), suspect)
        for suspect in list(worst.values())[:MAX_ROWS]:
            cost = min(suspect.delay_s, delay)
            yield suspect._asdict() | {
                "job": placed.job.name,
                "delay_s": cost,
                "share": cost / delay,
            }


def _offered(placed: PlacedJob, table: LinkTable) -> Floats:
    """The bytes that a job puts on each link."""
    total, workload = np.zeros(len(table.ids)), placed.workload
    for routed in placed.routed:
        times = workload.exchanges if workload.exchange in routed.calls else workload.steps
        total[table.places[routed]] += routed.bytes_a_step() * times
    return total


def _candidates(costs: Floats) -> Ints:
    """The indices of the largest costs above 0, largest first."""
    some = np.flatnonzero(costs > 0)
    if len(some) > MAX_CANDIDATES:
        some = some[costs[some] >= np.partition(costs[some], -MAX_CANDIDATES)[-MAX_CANDIDATES]]
    return some[np.argsort(-costs[some], kind="stable")[:MAX_CANDIDATES]]


def _chips(metrics: JobMetrics, step: _HealthyStep) -> Iterator[_Suspect]:
    """A chip is walked at its mean speed while it was up. The time that it was down is added."""
    simulation, job, workload = metrics.simulation, metrics.job, metrics.job.placed.workload
    health, histories = simulation.health, simulation.chip_health
    chips, role, _ = job.placed.kept
    labels, own_speed = health.chips.of(chips), health.speeds(chips)
    running = np.array([x.mean(job.start, job.end, while_up=True) for x in histories])
    down_s = np.array([seconds(x.downtime(job.start, job.end)) for x in histories]) / metrics.steps
    speed = np.maximum(own_speed * running[labels], STOPPED)
    compute_s = np.array([program.step.compute_s for program in workload.programs])
    added_s = compute_s[role] * np.maximum(1 / speed - 1, 0.0)
    ranks = _candidates(added_s + down_s[labels])
    _, column = np.unique(chips[ranks], return_inverse=True)  # a chip's ranks are slow together
    speeds = np.ones((len(compute_s), len(ranks)))
    speeds[role[ranks], column] = np.minimum(speed[ranks], 1.0)
    column_added_s = np.zeros(len(ranks))
    np.maximum.at(column_added_s, column, added_s[ranks])
    delays = step.delays(column_added_s, step.call_s, speeds)[column] + down_s[labels[ranks]]
    for rank, delay in zip(ranks.tolist(), delays.tolist(), strict=True):
        mean = histories[labels[rank]].mean(job.start, job.end)
        cause = "fault" if mean < 1 else "variation"
        number = simulation.fleet.chips.number(chips[rank])
        yield _Suspect(delay, f"chip {number}", "chip", cause, float(own_speed[rank] * mean))


def _faulty_links(metrics: JobMetrics, step: _HealthyStep) -> Iterator[_Suspect]:
    """A link is walked at its mean health. A dead chip's links are left to the chip's own row."""
    job, simulation, table = metrics.job, metrics.simulation, metrics.simulation.link_table
    if not table.health.struck_links.size:
        return iter(())
    classes = simulation.network.classes
    mean, down = np.ones(len(classes.first)), np.zeros(len(classes.first))
    for agent in simulation.links:
        mean[agent.classes] = agent.health.mean(job.start, job.end)
        down[agent.classes] = seconds(agent.health.downtime(job.start, job.end))
    struck = np.flatnonzero(table.label)
    struck = struck[np.isin(table.ids[struck], table.health.struck_links)]
    mean, down, detours = (
        mean[classes.of[struck]],
        down[classes.of[struck]],
        table.bypassable[struck],
    )
    health, factors, outage_s = (
        np.ones(len(table.ids)),
        np.ones(len(table.ids)),
        np.zeros(len(table.ids)),
    )
    health[struck] = mean
    factors[struck] = np.maximum(mean + detours * DETOUR * down / metrics.duration, STOPPED)
    outage_s[struck] = ~detours * down / metrics.steps
    return _links(metrics, step, "fault", health, factors, outage_s)


def _links(
    metrics: JobMetrics,
    step: _HealthyStep,
    cause: str,
    health: Floats,
    factors: Floats,
    outage_s: Floats,
) -> Iterator[_Suspect]:
    """Walks each link at its factor. One that slows any call costs at least its outage.

    The arrays have an entry for each link of the table. `health` is only reported.
    """
    table = metrics.simulation.link_table
    counts = {call: n for x in metrics.job.placed.routed for call, n in x.calls.items()}
    slowed, added_s = list(step.timer.by_slow_link(factors)), np.zeros(len(factors))
    for call, links, call_s in slowed:
        added_s[links] += counts[call] * np.maximum(call_s - step.call_s[call], 0.0)
    chosen = _candidates(np.maximum(added_s, outage_s * (added_s > 0)))
    parts = [table.fleet.describe(link) for link in table.ids[chosen].tolist()]
    columns = {part: index for index, part in enumerate(parts)}  # both directions are one part
    column_of = np.full(len(factors), -1, np.int32)
    column = column_of[chosen] = np.array([columns[part] for part in parts], np.int64)
    times = {call: np.full(len(chosen), healthy) for call, healthy in step.call_s.items()}
    for call, links, call_s in slowed:
        walked = column_of[links] >= 0
        np.maximum.at(times[call], column_of[links[walked]], call_s[walked])
    column_added_s = np.zeros(len(chosen))
    np.maximum.at(column_added_s, column, added_s[chosen])
    delays = np.maximum(step.delays(column_added_s, times)[column], outage_s[chosen])
    for (name, kind), delay, left in zip(
        parts, delays.tolist(), health[chosen].tolist(), strict=True
    ):
        yield _Suspect(delay, name, kind, cause, left)
