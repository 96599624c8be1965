"""The replay of a job alone and healthy, against which its `slowdown` is measured."""

import pickle
from collections.abc import Sequence

import numpy as np

from sim.engine.cache import CACHE, digest
from sim.engine.clock import seconds
from sim.engine.folding import budget
from sim.engine.metrics.jobs import JobMetrics
from sim.engine.routed_jobs import undisturbed
from sim.engine.simulation import Simulation
from sim.fabric.health import Health
from sim.spec.scenario import Method, Scenario
from sim.tables.approximations import Approximation


def time_alone(
    parts: Sequence[JobMetrics], scenario: Scenario, approximations: list[Approximation]
) -> float | None:
    """How long a job takes with no faults, no variation and no neighbours. None if it failed.

    If it must be banded, it is at least as coarse as the replay that it is compared with, and the
    jobs share one limit. Any shortcut that `approximations` lacks is added to it.
    """
    metrics, simulation = parts[0], parts[0].simulation
    if metrics.job.failure:
        return None
    if len(simulation.by_job) == 1 and simulation.health.perfect:
        return metrics.duration
    routers, partition = simulation.routers, simulation.partition
    placed = [undisturbed(routers, x.job.placed, simulation.fleet) for x in parts]
    method: Method = "auto" if partition.method == "banded" else "folded"
    bands, share = partition.bands or scenario.bands, 1 / len(simulation.by_job)
    least = {x.groups: partition.coalescing.get(x.groups, 1) for job in placed for x in job.routed}

    def replay() -> tuple[float, list[Approximation]]:
        health = Health(simulation.fleet)
        alone = Simulation(routers, health, placed, method, bands, share_of_limit=share)
        coalescing = alone.partition.coalescing
        for groups, calls in coalescing.items():
            coalescing[groups] = max(calls, least[groups])
        job = alone.run().jobs[0]
        return seconds(job.end - job.start), list(alone.approximations)

    # The specs give the programs, so a sweep over faults replays the healthy job only once.
    jobs, where = [x.job for x in placed], [(x.key, x.workload.repeats_steps) for x in placed]
    specs = np.frombuffer(pickle.dumps((scenario.cluster, jobs, scenario.seed)), np.uint8)
    key = "alone", digest(specs), *where, method, bands, share * budget.LIMIT, *least.values()
    duration, shortcuts = CACHE.get(key, replay)
    listed = {x.name for x in approximations}
    approximations += [
        x._replace(job=None, detail=f"In a job's replay alone, for its `slowdown`: {x.detail}")
        for x in shortcuts
        if x.name not in listed
    ]
    return duration
