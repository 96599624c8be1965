"""A replay of one step of some jobs, summed up for a campaign."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from sim.engine.clock import seconds
from sim.engine.metrics import sites
from sim.engine.metrics.cluster import approximations
from sim.engine.metrics.islands import fullest, merged_ledger, merged_row
from sim.engine.metrics.jobs import JobMetrics
from sim.engine.routed_jobs import route_jobs
from sim.engine.routing.router import routers_of
from sim.engine.simulation import Simulation, collect_garbage, few_collections
from sim.fabric.arrays import Floats, Ints
from sim.fabric.fleet import Fleet
from sim.fabric.health import Health
from sim.spec.cluster import Cluster
from sim.spec.faults import Fault
from sim.spec.jobs import Job
from sim.spec.scenario import Method
from sim.tables.approximations import Approximation
from sim.tables.power import swing


@dataclass(frozen=True)
class StepCost:
    step_s: float
    """Infinite if the step cannot finish."""
    ledger: dict[str, float]
    """The share of the job's chip time in each category."""
    columns: dict[str, Any]
    """Its row of `jobs`."""
    memory: Sequence[Mapping[str, object]]
    approximations: Mapping[str, str]
    """The detail of each shortcut that its replay took, by name."""
    compute_shares: tuple[float, ...]
    """For each island, the share of its chip time in which it computes."""
    exchange_s: float
    """How long one exchange between its islands takes."""
    swing_w: float
    """The most less the least that its chips draw."""

    def elsewhere(self, step_s: float, all_reduce_factor: float) -> "StepCost":
        """The same step on chips where it lasts `step_s`. Its compute takes as long as before."""
        ratio = self.step_s / step_s
        compute = min(self.ledger.get("compute", 0.0) * ratio, 1.0)
        rest = {line: share for line, share in self.ledger.items() if line != "compute"}
        rest = rest or {"exposed_dp": 1.0}
        ledger = {line: (1 - compute) * share / sum(rest.values()) for line, share in rest.items()}
        columns = {name: self.columns[name] * ratio for name in ("tokens_per_s", "mfu")}
        in_flight = self.columns["all_reduce_time_s"]
        exposed = self.columns["all_reduce_exposed_s"] + in_flight * (all_reduce_factor - 1)
        columns["all_reduce_time_s"] = in_flight * all_reduce_factor
        columns["all_reduce_exposed_s"] = max(exposed, 0.0)
        return replace(
            self,
            step_s=step_s,
            ledger={"compute": compute} | ledger,
            columns=self.columns | columns,
        )


@few_collections()
def step_costs(
    cluster: Cluster,
    placed: Sequence[tuple[Job, Ints]],
    *,
    faults: Sequence[Fault] = (),
    speeds: Floats | None = None,
    method: Method = "auto",
    bands: int = 8,
) -> list[StepCost]:
    """Replay jobs of one step on their chips, side by side. `speeds` covers the whole cluster."""
    health = Health(Fleet(cluster), faults, speeds)
    routers = routers_of(health.fleet)
    collect_garbage(sum(len(chips) for _, chips in placed))
    routed = route_jobs(routers, health, placed, method, estimate=True)
    simulation = Simulation(routers, health, routed, method, bands)
    sites.record_computes(simulation)
    simulation.run()
    measured = [JobMetrics(simulation, index) for index in range(len(routed))]
    shortcuts = list(approximations(simulation, measured))
    by_job = groupby(measured, lambda x: x.job.placed.number)
    return [_cost(cluster, list(islands), shortcuts) for _, islands in by_job]


def _cost(cluster: Cluster, islands: list[JobMetrics], shortcuts: list[Approximation]) -> StepCost:
    rows, job = [x.row() for x in islands], islands[0].job
    ledger = merged_ledger(islands)
    exchange, total = job.placed.workload.exchange, sum(ledger.values())
    calls = islands[0].collectives() if exchange else ()
    span = np.array([[seconds(job.start), seconds(job.end)]])
    return StepCost(
        max(math.inf if x.step_s is None else x.step_s for x in islands),
        {category: time / total for category, time in ledger.items()},
        merged_row(rows),
        fullest(islands, rows).findings.rows.get("memory", ()),
        {x.name: x.detail for x in shortcuts if x.job in (None, job.placed.job.name)},
        tuple(row["utilisation"] for row in rows),
        next((x["time_s"] for x in calls if exchange and x["purpose"] == exchange.purpose), 0.0),
        swing(cluster, list(sites.compute_intervals(islands)), span),
    )
