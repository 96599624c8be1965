"""Replays the steps of a scenario's jobs, side by side, and fills the result's tables."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from sim.engine.clock import seconds
from sim.engine.metrics import cluster
from sim.engine.metrics.blame import blame
from sim.engine.metrics.jobs import JobMetrics
from sim.engine.metrics.links import link_tables
from sim.engine.metrics.timeline import TimelineRecorder
from sim.engine.placement import place, route_jobs
from sim.engine.routing.router import GroupRouter
from sim.engine.scripting import Script
from sim.engine.simulation import Simulation, collect_garbage, few_collections
from sim.engine.slowdown import time_alone
from sim.fabric.health import Health, chip_speeds
from sim.fabric.topology import Fabric
from sim.spec.base import Progress
from sim.spec.scenario import Scenario
from sim.tables.lazy import Tables
from sim.tables.outcome import Outcome


@few_collections()
def replay(
    scenario: Scenario,
    *,
    progress: Progress | None = None,
    script: Script | None = None,
    fuse: bool = True,
) -> Outcome:
    """With `fuse` off, every operation is played by itself: slower, and the same answer."""
    collect_garbage(scenario.cluster.chips)
    report = progress or (lambda *_: None)
    fabric = Fabric(scenario.cluster)
    speeds = (
        chip_speeds(fabric.chips, scenario.variation, scenario.seed) if scenario.variation else None
    )
    health = Health(fabric, scenario.faults, speeds, script.components if script else ())
    router = GroupRouter(fabric)
    report("routing", 0.0)
    placed = list(zip(scenario.jobs, place(fabric, scenario.jobs, scenario.seed), strict=True))
    jobs = route_jobs(router, health, placed, scenario.method, scenario.seed)
    report("folding", 0.0)
    simulation = Simulation(router, health, jobs, scenario.method, scenario.bands, fuse)
    timeline = TimelineRecorder(simulation, scenario.timeline_ranks)
    simulation.run(script, progress)
    measured = [JobMetrics(simulation, index) for index in range(len(jobs))]
    alone_s, approximations = [], list(cluster.approximations(simulation, measured))
    for index, metrics in enumerate(measured):
        report("replaying each job alone", index / len(measured))
        alone_s.append(time_alone(metrics, scenario, approximations))

    tables = Tables(_rows(measured, alone_s))
    tables["links"], tables["link_load"] = link_tables(simulation, seconds(simulation.end))
    tables["events"] = cluster.events(simulation)
    tables["chips"], tables["timeline"] = cluster.chips(simulation, measured), timeline.columns()
    return Outcome(
        cluster.summary(simulation, measured),
        tables,
        [*(note for x in measured for note in x.findings.notes), *timeline.notes()],
        approximations,
    )


def _rows(
    measured: list[JobMetrics], alone_s: list[float | None]
) -> dict[str, list[Mapping[str, Any]]]:
    """The rows of the tables that go job by job."""
    rows: dict[str, list[Mapping[str, Any]]] = defaultdict(list)
    simulation, delays = measured[0].simulation, []
    for metrics, time in zip(measured, alone_s, strict=True):
        job, name = metrics.job, {"job": metrics.job.placed.job.name}
        slowdown = None if time is None else metrics.duration / time if time else 1.0
        delays.append((metrics.duration - time) / metrics.steps if time else 0.0)
        rows["jobs"].append(metrics.row() | {"slowdown": slowdown})
        bounds = map(seconds, (job.start, *job.barrier.step_ends))
        for step, (start, end) in enumerate(pairwise(bounds)):
            rows["steps"].append(name | {"step": step, "start_s": start, "end_s": end})
        rows["collectives"] += metrics.collectives()
        rows["breakdown"] += [
            name | {"category": x, "chip_s": s} for x, s in metrics.ledger.items()
        ]
        for table, found in metrics.findings.rows.items():
            rows[table] += [name | dict(row) for row in found]
    rows["breakdown"] += cluster.unallocated(simulation)
    rows["blame"] += blame(simulation, measured, delays)
    return rows
