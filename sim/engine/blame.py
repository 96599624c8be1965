"""Which chips and links held a job back, and roughly by how much."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sim.engine.accounts import Accounts
from sim.engine.clock import seconds
from sim.engine.estimate import DETOUR, STOPPED, Estimate
from sim.engine.simulation import Simulation
from sim.engine.traffic import Tenant
from sim.engine.wires import Wires
from sim.fabric.arrays import Floats

MAX_ROWS = 20


class _Suspect(NamedTuple):
    delay_s: float
    component: str
    kind: str
    cause: str
    factor: float


def blame(
    simulation: Simulation, accounts: Sequence[Accounts], delays: Sequence[float]
) -> Iterator[dict[str, Any]]:
    """Rows of `blame`. `delays` holds each job's measured loss in a step, which no row exceeds."""
    wires = simulation.wires
    late = [
        (x, delay)
        for x, delay in zip(accounts, delays, strict=True)
        if delay > 1e-9 * (x.step_s or 0)
    ]
    everyone = (
        sum((_offered(x.job.tenant, wires) for x in accounts), np.zeros(len(wires.ids)))
        if late
        else 0.0
    )
    for account, delay in late:
        tenant = account.job.tenant
        own = _offered(tenant, wires) if len(accounts) > 1 else everyone
        share = np.divide(own, everyone, out=np.ones(len(wires.ids)), where=own > 0)
        estimate = Estimate(tenant, wires, (wires.label > 0) | (share < 1 - 1e-9))
        suspects = [*_chips(account, estimate), *_links(account, estimate, share)]
        worst: dict[tuple[str, str], _Suspect] = {}
        for suspect in sorted(suspects, key=lambda x: -x.delay_s):
            if suspect.delay_s > 1e-6 * delay:
                worst.setdefault((suspect.component, suspect.cause), suspect)
        for suspect in list(worst.values())[:MAX_ROWS]:
            cost = min(suspect.delay_s, delay)
            yield suspect._asdict() | {
                "job": tenant.job.name,
                "delay_s": cost,
                "share": cost / delay,
            }


def _offered(tenant: Tenant, wires: Wires) -> Floats:
    """The bytes that a job puts on each link."""
    total = np.zeros(len(wires.ids))
    for traffic in tenant.traffic:
        total[wires.places[traffic]] += traffic.bytes_a_step() * tenant.workload.steps
    return total


def _chips(accounts: Accounts, estimate: Estimate) -> Iterator[_Suspect]:
    simulation, job, workload = accounts.simulation, accounts.job, accounts.job.tenant.workload
    health, conditions = simulation.health, simulation.network.chips
    chips = simulation.router.fabric.chip_of(job.tenant.endpoints)
    labels = health.chips.of(chips)
    running = np.array([x.mean(job.start, job.end, while_up=True) for x in conditions])[labels]
    down = np.array([seconds(x.downtime(job.start, job.end)) for x in conditions])[labels]
    speed = np.maximum(health.speeds(chips) * running, STOPPED)
    stages, _ = estimate.stages(np.ones(len(chips)), np.ones(len(estimate.wires.ids)))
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


def _links(accounts: Accounts, estimate: Estimate, share: Floats) -> Iterator[_Suspect]:
    job, network, wires = accounts.job, accounts.simulation.network, estimate.wires
    faulty = np.flatnonzero(network.faulty)
    mean, down = np.ones(len(network.links)), np.zeros(len(network.links))
    mean[faulty] = [network.links[x].mean(job.start, job.end) for x in faulty]
    down[faulty] = [seconds(network.links[x].downtime(job.start, job.end)) for x in faulty]
    mean, down = mean[network.quotient.of], down[network.quotient.of]
    factors = np.maximum(mean + wires.avoidable * DETOUR * down / accounts.duration, STOPPED)
    faults = estimate.link_delays(factors)
    faults = np.maximum(faults, (faults > 0) * ~wires.avoidable * down / accounts.steps)
    faults[~np.isin(wires.ids, wires.health.struck_links)] = (
        0.0  # a dead chip answers for its links
    )
    for cause, delays, left in (
        ("fault", faults, mean),
        ("contention", estimate.link_delays(share), share),
    ):
        for link in np.argsort(-delays, kind="stable")[: 2 * MAX_ROWS].tolist():
            name, kind = wires.fabric.describe(int(wires.ids[link]))
            yield _Suspect(float(delays[link]), name, kind, cause, float(left[link]))
