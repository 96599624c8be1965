"""Replays the steps of a scenario's jobs, side by side, and fills the result's tables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from sim.engine.accounts import Accounts
from sim.engine.blame import blame
from sim.engine.clock import seconds
from sim.engine.meters import link_rows
from sim.engine.placement import place, settle
from sim.engine.routing import Router
from sim.engine.scripting import Script
from sim.engine.simulation import Simulation, sweep_up
from sim.engine.timeline import Timeline
from sim.fabric.health import Health, chip_speeds
from sim.fabric.topology import Fabric
from sim.spec.base import Progress
from sim.spec.scenario import Method, Scenario
from sim.tables.approximations import Approximation
from sim.tables.columns import frame
from sim.tables.outcome import Outcome


def replay(
    scenario: Scenario,
    *,
    progress: Progress | None = None,
    script: Script | None = None,
    fuse: bool = True,
) -> Outcome:
    """With `fuse` off, every operation is played by itself: slower, and the same answer."""
    sweep_up(scenario.cluster.chips)
    report = progress or (lambda *_: None)
    fabric = Fabric(scenario.cluster)
    speeds = (
        chip_speeds(fabric.chips, scenario.variation, scenario.seed) if scenario.variation else None
    )
    health = Health(fabric, scenario.faults, speeds, script.components if script else ())
    router = Router(fabric)
    report("routing", 0.0)
    placed = list(zip(scenario.jobs, place(fabric, scenario.jobs, scenario.seed), strict=True))
    tenants = settle(router, health, placed, scenario.method, scenario.seed)
    report("folding", 0.0)
    simulation = Simulation(router, health, tenants, scenario.method, scenario.bands, fuse)
    timeline = Timeline(simulation, scenario.timeline_ranks)
    simulation.run(script, progress)
    accounts = [Accounts(simulation, index) for index in range(len(tenants))]
    alone = []
    for index, account in enumerate(accounts):
        report("replaying each job alone", index / len(accounts))
        alone.append(_alone(account, scenario))
    delays = [
        (x.duration - time) / x.steps if time else 0.0
        for x, time in zip(accounts, alone, strict=True)
    ]

    total_s = seconds(simulation.end)
    rows: dict[str, list[Mapping[str, Any]]] = defaultdict(list)
    for account, time in zip(accounts, alone, strict=True):
        job, name = account.job, {"job": account.job.tenant.job.name}
        slowdown = None if time is None else account.duration / time if time else 1.0
        rows["jobs"].append(account.row() | {"slowdown": slowdown})
        for step, (start, end) in enumerate(pairwise(map(seconds, (job.start, *job.step_ends)))):
            rows["steps"].append(name | {"step": step, "start_s": start, "end_s": end})
        rows["collectives"] += account.collectives()
        rows["breakdown"] += [
            name | {"category": x, "chip_s": s} for x, s in account.ledger.items()
        ]
        for table, found in account.findings.rows.items():
            rows[table] += [name | dict(row) for row in found]
    rows["breakdown"] += _unheld(simulation, accounts)
    rows["links"] += link_rows(simulation.network, total_s)
    rows["events"] += sorted(_events(simulation), key=lambda row: row["time_s"])
    rows["blame"] += blame(simulation, accounts, delays)
    tables = {table: frame(table, found) for table, found in rows.items()}
    tables["chips"] = frame("chips", _chips(fabric, accounts, total_s))
    tables["timeline"] = frame("timeline", timeline.columns())

    def share(chip_s: float) -> float:
        return min(chip_s / (fabric.chips * total_s), 1.0) if total_s else 0.0

    summary = {
        "simulated_s": total_s,
        "method": simulation.partition.method,
        "agents": sum(len(job.chips) for job in simulation.jobs if job.tenant.chips.size),
        "utilisation": share(sum(x.ledger.get("compute", 0.0) for x in accounts)),
        "allocation": share(sum(x.duration * len(x.job.tenant.chips) for x in accounts)),
    }
    return Outcome(
        summary,
        tables,
        [
            *(note for x in accounts for note in x.findings.notes),
            *simulation.partition.notes,
            *timeline.notes(),
        ],
        list(_approximations(simulation, accounts)),
    )


def _approximations(
    simulation: Simulation, accounts: Sequence[Accounts]
) -> Iterator[Approximation]:
    if simulation.partition.method == "banded":
        yield Approximation("banding", None, "This result is an estimate: replicas move in bands.")
    for account in accounts:
        for name, detail in account.findings.approximations.items():
            yield Approximation(name, account.job.tenant.job.name, detail)


def _alone(accounts: Accounts, scenario: Scenario) -> float | None:
    """How long a job takes with no faults, no variation and no neighbours. None if it failed."""
    simulation, health = accounts.simulation, accounts.simulation.health
    if accounts.job.reason:
        return None
    if len(simulation.jobs) == 1 and not (health.faults or health.declared or scenario.variation):
        return accounts.duration
    router, tenants = simulation.router, [accounts.job.tenant]
    method: Method = "auto" if simulation.partition.method == "banded" else "folded"
    (job,) = Simulation(router, Health(router.fabric), tenants, method, scenario.bands).run().jobs
    return seconds(job.end - job.start)


def _unheld(simulation: Simulation, accounts: Sequence[Accounts]) -> list[dict[str, Any]]:
    """The ledger's lines for the time that no job held a chip."""
    labels, end = simulation.health.chips.labels, simulation.end
    down = sum(
        simulation.network.chips[x].downtime(0, end) * n
        for x, n in enumerate(np.bincount(labels).tolist())
    )
    free = simulation.router.fabric.chips * end
    for job in (x.job for x in accounts):
        free -= len(job.tenant.chips) * (job.end - job.start)
        held = np.bincount(simulation.health.chips.of(job.tenant.chips)).tolist()
        down -= sum(
            simulation.network.chips[x].downtime(job.start, job.end) * n for x, n in enumerate(held)
        )
    return [
        {"category": x, "chip_s": seconds(time)}
        for x, time in (("idle", free - down), ("down", down))
        if time
    ]


def _chips(fabric: Fabric, accounts: Sequence[Accounts], total_s: float) -> dict[str, Any]:
    job, compute_s = np.full(fabric.chips, None, object), np.zeros(fabric.chips)
    for account in accounts:
        tenant = account.job.tenant
        job[tenant.chips], compute_s[tenant.chips] = tenant.job.name, account.compute_s
    utilisation = np.minimum(compute_s / (total_s or 1.0), 1.0)
    return {
        "chip": np.arange(fabric.chips),
        "job": job,
        "compute_s": compute_s,
        "utilisation": utilisation,
    }


def _events(simulation: Simulation) -> Iterator[dict[str, Any]]:
    health, end_s = simulation.health, seconds(simulation.end)
    holder = np.full(simulation.router.fabric.chips if health.covered else 0, None, object)
    for job in simulation.jobs:
        name = job.tenant.job.name
        holder[job.tenant.chips if health.covered else []] = name
        yield {"time_s": job.tenant.job.start, "kind": "start", "job": name}
        yield {"time_s": seconds(job.end), "kind": "fail" if job.reason else "finish", "job": name}
    changes = [
        (fault.start, index, "fault", fault.factor) for index, fault in enumerate(health.faults)
    ]
    changes += [(fault.end, index, "repair", 1.0) for index, fault in enumerate(health.faults)]
    changes += [
        (seconds(time), len(health.faults) + dial, "fault" if factor < 1 else "repair", factor)
        for time, dial, factor in simulation.network.dials.turns
    ]
    parts = (*health.faults, *health.declared)
    for time, index, kind, factor in changes:
        if time <= end_s:
            held = set(holder[health.covered[index][0]]) - {None}
            owner = held.pop() if len(held) == 1 else None
            yield {
                "time_s": time,
                "kind": kind,
                "job": owner,
                "component": parts[index].label,
                "factor": factor,
            }
