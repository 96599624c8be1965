"""A replay of one step of some jobs, summed up for a campaign."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sim.engine.metrics.cluster import approximations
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
    routed = route_jobs(routers, health, placed, method)
    simulation = Simulation(routers, health, routed, method, bands)
    simulation.run()
    measured = [JobMetrics(simulation, index) for index in range(len(placed))]
    shortcuts = list(approximations(simulation, measured))
    return [_cost(metrics, shortcuts) for metrics in measured]


def _cost(metrics: JobMetrics, shortcuts: list[Approximation]) -> StepCost:
    total, name = sum(metrics.ledger.values()), metrics.job.placed.job.name
    return StepCost(
        math.inf if metrics.step_s is None else metrics.step_s,
        {category: time / total for category, time in metrics.ledger.items()},
        metrics.row(),
        metrics.findings.rows.get("memory", ()),
        {x.name: x.detail for x in shortcuts if x.job in (None, name)},
    )
