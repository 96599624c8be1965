"""What a replay comes to for the cluster as a whole: its summary, its chips and its events."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sim.engine.clock import seconds
from sim.engine.metrics.jobs import JobMetrics
from sim.engine.simulation import Simulation
from sim.fabric.arrays import Ints
from sim.tables.approximations import Approximation


def summary(simulation: Simulation, measured: Sequence[JobMetrics]) -> dict[str, Any]:
    total_s = seconds(simulation.end)

    def share(chip_s: float) -> float:
        return min(chip_s / (simulation.fleet.chips.total * total_s), 1.0) if total_s else 0.0

    return {
        "simulated_s": total_s,
        "method": simulation.partition.method,
        "agents": sum(len(job.agents) for job in simulation.jobs if job.placed.chips.size),
        "utilisation": share(sum(x.ledger.get("compute", 0.0) for x in measured)),
        "allocation": share(sum(x.duration * len(x.job.placed.chips) for x in measured)),
    }


def approximations(
    simulation: Simulation, measured: Sequence[JobMetrics]
) -> Iterator[Approximation]:
    """The shortcuts that banding, each workload and each collective took."""
    yield from simulation.approximations
    links_shared = len(simulation.by_job) > 1 or simulation.arbiter.rates.shared_peak.any()
    for metrics in measured:
        placed, found = metrics.job.placed, dict(metrics.findings.approximations)
        if links_shared or simulation.health.covered:
            found |= metrics.findings.approximations_if_disturbed
        routes = dict.fromkeys(shape.route for routed in placed.routed for shape in routed.shapes)
        for flow in (flow for route in routes for call in route.calls for flow in call.flows):
            found |= flow.approximations
        yield from (Approximation(name, placed.job.name, detail) for name, detail in found.items())


def unallocated(simulation: Simulation) -> list[dict[str, Any]]:
    """The ledger's lines for the time that no job held a chip."""

    def downtime(labels: Ints, start: int, end: int) -> int:
        counts = zip(simulation.chip_health, np.bincount(labels).tolist(), strict=False)
        return sum(health.downtime(start, end) * count for health, count in counts)

    histories = simulation.health.chips
    free = simulation.fleet.chips.total * simulation.end
    down = downtime(histories.labels, 0, simulation.end)
    for job in simulation.jobs:
        free -= len(job.placed.chips) * (job.end - job.start)
        down -= downtime(histories.of(job.placed.chips), job.start, job.end)
    lines = {"idle": free - down, "down": down}
    return [{"category": line, "chip_s": seconds(time)} for line, time in lines.items() if time]


def chips(simulation: Simulation, measured: Sequence[JobMetrics]) -> Callable[[], dict[str, Any]]:
    """A function that gives the columns of `chips`. It does not keep the agents alive."""
    fleet, end_s = simulation.fleet, seconds(simulation.end)
    jobs = [
        (placed.job.name, placed.chips, placed.rails, metrics.compute_s)
        for metrics in measured
        if (placed := metrics.job.placed).chips.size
    ]

    def columns() -> dict[str, Any]:
        job, compute_s = np.empty(fleet.size, object), np.zeros(fleet.size)
        for name, held, rails, by_rank in jobs:
            job[held] = name
            compute_s[held] = rails.spread(by_rank).reshape(len(held), -1).mean(axis=1)
        job, compute_s = job[fleet.mask()], compute_s[fleet.mask()]
        return {
            "chip": np.arange(len(job)),
            "job": job,
            "compute_s": compute_s,
            "utilisation": np.minimum(compute_s / (end_s or 1.0), 1.0),
        }

    return columns


def events(simulation: Simulation) -> list[dict[str, Any]]:
    """The rows of `events`: each job's start and end, and each change of health."""
    rows: list[dict[str, Any]] = []
    for job, *_ in simulation.by_job:
        name, ending = job.placed.job.name, "fail" if job.failure else "finish"
        rows.append({"time_s": job.placed.job.start, "kind": "start", "job": name})
        rows.append({"time_s": seconds(job.end), "kind": ending, "job": name})
    if simulation.health.covered:
        rows += _health_events(simulation)
    return sorted(rows, key=lambda row: row["time_s"])


def _health_events(simulation: Simulation) -> Iterator[dict[str, Any]]:
    health, end_s = simulation.health, seconds(simulation.end)
    holder = np.full(simulation.fleet.size, None, object)
    for job in simulation.jobs:
        holder[job.placed.chips] = job.placed.job.name
    changes = [(x.start, index, "fault", x.factor) for index, x in enumerate(health.faults)]
    changes += [(x.end, index, "repair", 1.0) for index, x in enumerate(health.faults)]
    changes += [
        (seconds(time), len(health.faults) + part, "fault" if factor < 1 else "repair", factor)
        for time, part, factor in simulation.overrides.changes
    ]
    parts = (*health.faults, *health.declared)
    for time, index, kind, factor in changes:
        if time <= end_s:
            jobs = set(holder[health.covered[index][0]]) - {None}
            yield {
                "time_s": time,
                "kind": kind,
                "job": jobs.pop() if len(jobs) == 1 else None,
                "component": parts[index].label,
                "factor": factor,
            }
