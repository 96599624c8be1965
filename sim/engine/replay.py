"""Replays the steps of a scenario's jobs, side by side, and fills the result's tables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from sim.engine.clock import seconds
from sim.engine.metrics import cluster, sites
from sim.engine.metrics.blame import blame
from sim.engine.metrics.islands import fullest, merged_ledger, merged_row
from sim.engine.metrics.jobs import JobMetrics
from sim.engine.metrics.links import link_tables
from sim.engine.metrics.timeline import TimelineRecorder
from sim.engine.placement import place
from sim.engine.routed_jobs import route_jobs
from sim.engine.routing.router import routers_of
from sim.engine.scripting import Script
from sim.engine.simulation import Simulation, collect_garbage, few_collections
from sim.engine.slowdown import time_alone
from sim.fabric.fleet import Fleet
from sim.fabric.health import Health, chip_speeds
from sim.spec.base import Progress
from sim.spec.scenario import Scenario
from sim.spec.training import TrainingJob
from sim.tables.lazy import Tables
from sim.tables.outcome import Outcome
from sim.tables.power import swing
from sim.workloads.training.islands import island_notes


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
    fleet, variation = Fleet(scenario.cluster), scenario.variation
    speeds = chip_speeds(fleet.size, variation, scenario.seed) if variation else None
    health = Health(fleet, scenario.faults, speeds, script.components if script else ())
    routers = routers_of(fleet)
    report("routing", 0.0)
    placed = list(zip(scenario.jobs, place(fleet, scenario.jobs, scenario.seed), strict=True))
    jobs = route_jobs(routers, health, placed, scenario.method, scenario.seed)
    report("folding", 0.0)
    simulation = Simulation(routers, health, jobs, scenario.method, scenario.bands, fuse)
    timeline = TimelineRecorder(simulation, scenario.timeline_ranks)
    sites.record_computes(simulation)
    simulation.run(script, progress)
    measured = [JobMetrics(simulation, index) for index in range(len(jobs))]
    alone_s, approximations = [], list(dict.fromkeys(cluster.approximations(simulation, measured)))
    by_job = [list(x) for _, x in groupby(measured, lambda x: x.job.placed.number)]
    for index, parts in enumerate(by_job):
        report("replaying each job alone", index / len(by_job))
        alone_s.append(time_alone(parts, scenario, approximations))

    tables = Tables(rows := _rows(by_job, alone_s))
    down, computing = (
        list(sites.down_intervals(simulation)),
        list(sites.compute_intervals(measured)),
    )
    steps = [(x["start_s"], x["end_s"]) for x in rows["steps"]]
    tables["links"], tables["link_load"] = link_tables(simulation, seconds(simulation.end))
    tables["events"] = cluster.events(simulation)
    tables["chips"], tables["timeline"] = cluster.chips(simulation, measured), timeline.columns()
    return Outcome(
        cluster.summary(simulation, measured),
        tables,
        [*(note for parts in by_job for note in _notes(scenario, parts)), *timeline.notes()],
        approximations,
        list(sites.site_use(measured, down)),
        down + computing,
        swing(scenario.cluster, computing, np.reshape(steps, (-1, 2))),
    )


def _notes(scenario: Scenario, parts: list[JobMetrics]) -> Iterator[str]:
    """Of a job, which may be several islands."""
    yield from (note for metrics in parts for note in metrics.findings.notes)
    job, steps = scenario.jobs[parts[0].job.placed.number], parts[0].job.placed.workload.steps
    if not (isinstance(job, TrainingJob) and job.islands):
        return
    held, whole = sum(len(x.job.placed.chips) for x in parts), scenario.cluster.chips_in(job.sites)
    yield from island_notes(job.name, len(parts), held, job.chips_held(whole))
    if len(parts) > 1 and job.steps not in (None, 1, steps):
        yield f'Islands play whole rounds, so job "{job.name}" ran {steps:,} steps.'


def _rows(
    by_job: list[list[JobMetrics]], alone_s: list[float | None]
) -> dict[str, list[Mapping[str, Any]]]:
    """The rows of the tables that go job by job."""
    rows: dict[str, list[Mapping[str, Any]]] = defaultdict(list)
    simulation, delays = by_job[0][0].simulation, []
    for parts, time in zip(by_job, alone_s, strict=True):
        own = [x.row() for x in parts]
        metrics = fullest(parts, own)
        job, name = metrics.job, {"job": metrics.job.placed.job.name}
        slowdown = None if time is None else metrics.duration / time if time else 1.0
        delays += [(metrics.duration - time) / metrics.steps if time else 0.0] * len(parts)
        rows["jobs"].append(merged_row(own) | {"slowdown": slowdown})
        ends = map(max, zip(*(x.job.barrier.step_ends for x in parts), strict=False))
        bounds = [seconds(x) for x in (job.start, *ends)]
        if len(parts) > 1 and not job.failure:  # the last waits for the round's last exchange
            bounds[-1] = seconds(job.end)
        for step, (start, end) in enumerate(pairwise(bounds)):
            rows["steps"].append(name | {"step": step, "start_s": start, "end_s": end})
        for island, part in enumerate(parts):
            where = {"island": island if len(parts) > 1 else None}
            rows["collectives"] += [row | where for row in part.collectives()]
        ledger = merged_ledger(parts)
        rows["breakdown"] += [name | {"category": x, "chip_s": s} for x, s in ledger.items()]
        for table, found in metrics.findings.rows.items():
            rows[table] += [name | dict(row) for row in found]
    rows["breakdown"] += cluster.unallocated(simulation)
    blamed = blame(simulation, [x for parts in by_job for x in parts], delays)
    rows["blame"] += {(x["job"], x["component"], x["cause"]): x for x in blamed}.values()
    return rows
