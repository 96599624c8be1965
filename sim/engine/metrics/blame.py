"""Which chips and links held a job back, and roughly by how much."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sim.engine.clock import seconds
from sim.engine.folding.estimate import DETOUR, STOPPED, Estimate
from sim.engine.metrics.jobs import JobMetrics
from sim.engine.routing.link_table import LinkTable
from sim.engine.routing.placed_job import PlacedJob
from sim.engine.simulation import Simulation
from sim.fabric.arrays import Floats

MAX_ROWS = 20


class _Suspect(NamedTuple):
    delay_s: float
    component: str
    kind: str
    cause: str
    factor: float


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
    everyone = (
        sum((_offered(x.job.placed, table) for x in accounts), np.zeros(len(table.ids)))
        if late
        else 0.0
    )
    for account, delay in late:
        placed = account.job.placed
        own = _offered(placed, table) if len(accounts) > 1 else everyone
        share = np.divide(own, everyone, out=np.ones(len(table.ids)), where=own > 0)
        estimate = Estimate(placed, table, (table.label > 0) | (share < 1 - 1e-9))
        suspects = [*_chips(account, estimate), *_links(account, estimate, share)]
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
    total = np.zeros(len(table.ids))
    for routed in placed.routed:
        total[table.places[routed]] += routed.bytes_a_step() * placed.workload.steps
    return total


def _chips(accounts: JobMetrics, estimate: Estimate) -> Iterator[_Suspect]:
    simulation, job, workload = accounts.simulation, accounts.job, accounts.job.placed.workload
    health, conditions = simulation.health, simulation.chip_health
    chips = simulation.router.fabric.chip_of(job.placed.endpoints)
    labels = health.chips.of(chips)
    running = np.array([x.mean(job.start, job.end, while_up=True) for x in conditions])[labels]
    down = np.array([seconds(x.downtime(job.start, job.end)) for x in conditions])[labels]
    speed = np.maximum(health.speeds(chips) * running, STOPPED)
    stages, _ = estimate.stages(np.ones(len(chips)), np.ones(len(estimate.table.ids)))
    extra = estimate.compute[workload.role] * (1 / speed - 1)
    spare = (stages.max(axis=1, keepdims=True) - stages).ravel()[estimate.cell]
    share = 1 / workload.micro_batches
    delay = share * extra + (1 - share) * np.maximum(extra - spare, 0.0) + down / accounts.steps
    ranks = simulation.router.fabric.ranks_per_chip
    mean = np.array([x.mean(job.start, job.end) for x in conditions])
    for rank in np.argsort(-delay, kind="stable")[: MAX_ROWS * ranks].tolist():
        factor = float(health.speeds(chips[rank : rank + 1])[0] * mean[labels[rank]])
        cause = "fault" if mean[labels[rank]] < 1 else "variation"
        yield _Suspect(float(delay[rank]), f"chip {chips[rank]}", "chip", cause, factor)


def _links(accounts: JobMetrics, estimate: Estimate, share: Floats) -> Iterator[_Suspect]:
    job, network, table = accounts.job, accounts.simulation.network, estimate.table
    mean, down = np.ones(len(network.classes.first)), np.zeros(len(network.classes.first))
    for agent in accounts.simulation.links:
        mean[agent.classes] = agent.health.mean(job.start, job.end)
        down[agent.classes] = seconds(agent.health.downtime(job.start, job.end))
    mean, down = mean[network.classes.of], down[network.classes.of]
    factors = np.maximum(mean + table.bypassable * DETOUR * down / accounts.duration, STOPPED)
    faults = estimate.link_delays(factors)
    faults = np.maximum(faults, (faults > 0) * ~table.bypassable * down / accounts.steps)
    faults[~np.isin(table.ids, table.health.struck_links)] = (
        0.0  # a dead chip answers for its links
    )
    for cause, delays, left in (
        ("fault", faults, mean),
        ("contention", estimate.link_delays(share), share),
    ):
        for link in np.argsort(-delays, kind="stable")[: 2 * MAX_ROWS].tolist():
            name, kind = table.fabric.describe(int(table.ids[link]))
            yield _Suspect(float(delays[link]), name, kind, cause, float(left[link]))
