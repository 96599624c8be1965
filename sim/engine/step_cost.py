"""What one step of some jobs costs now: the question that a campaign asks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sim.engine.metrics.jobs import JobMetrics
from sim.engine.placement import route_jobs
from sim.engine.routing.placed_job import PlacedJob
from sim.engine.routing.router import GroupRouter
from sim.engine.simulation import Simulation, collect_garbage
from sim.fabric.arrays import NO_LOADS, Floats, Ints, summed
from sim.fabric.health import Health
from sim.fabric.topology import Fabric
from sim.spec.cluster import Cluster
from sim.spec.faults import Fault
from sim.spec.jobs import Job
from sim.spec.scenario import Method

_ONE_STEP = {"start": 0.0, "steps": 1, "tokens": None, "repeat": 1}


@dataclass(frozen=True)
class StepCost:
    step_s: float
    """Infinite if the step cannot finish."""
    ledger: dict[str, float]
    """The share of the job's chip time in each category."""
    columns: dict[str, Any]
    """Its row of `jobs`."""
    memory: Sequence[Mapping[str, object]]
    trunks: dict[tuple[str, int], float]
    """The bytes a step on the trunk of each tier and group, in the busier direction."""
    exact: bool


def step_costs(
    cluster: Cluster,
    jobs: Sequence[tuple[Job, Ints]],
    *,
    faults: Sequence[Fault] = (),
    speeds: Floats | None = None,
    method: Method = "auto",
    bands: int = 8,
) -> list[StepCost]:
    """Replay one step of each job on its chips, side by side. `speeds` covers the whole cluster."""
    router = GroupRouter(Fabric(cluster))
    placed = [
        (
            job.model_copy(update={k: v for k, v in _ONE_STEP.items() if hasattr(job, k)}),
            np.asarray(chips),
        )
        for job, chips in jobs
    ]
    health = Health(router.fabric, faults, speeds)
    collect_garbage(sum(len(chips) for _, chips in placed))
    routed = route_jobs(router, health, placed, method)
    simulation = Simulation(router, health, routed, method, bands)
    costs = []
    for index, job in enumerate(simulation.run().jobs):
        accounts = JobMetrics(simulation, index)
        total = sum(accounts.ledger.values())
        costs.append(
            StepCost(
                math.inf if accounts.step_s is None else accounts.step_s,
                {category: time / total for category, time in accounts.ledger.items()},
                accounts.row(),
                accounts.findings.rows.get("memory", ()),
                _trunks(simulation.router.fabric, job.placed),
                simulation.partition.method != "banded",
            )
        )
    return costs


def _trunks(fabric: Fabric, placed: PlacedJob) -> dict[tuple[str, int], float]:
    links, total = (
        summed((x.links, x.bytes_a_step()) for x in placed.routed) if fabric.trunks else NO_LOADS
    )
    found: dict[tuple[str, int], float] = {}
    for trunks in fabric.trunks:
        mine = trunks.within(links)
        for group, amount in zip(
            trunks.owner(links[mine]).tolist(), total[mine].tolist(), strict=True
        ):
            key = (trunks.name, group)
            found[key] = max(found.get(key, 0.0), amount)
    return found
