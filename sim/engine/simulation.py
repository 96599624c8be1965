"""Builds the agents of a run from a partition, and runs them to the end."""

import gc
from collections.abc import Iterator, Sequence

import numpy as np
from simpy.core import EmptySchedule, StopSimulation

from sim.engine import agents, stalls
from sim.engine.agents import Chip, JobState, Meeting
from sim.engine.clock import Clock
from sim.engine.cohorts import Cohort
from sim.engine.conditions import Condition, Dials
from sim.engine.partition import partition
from sim.engine.routing import Router
from sim.engine.scripting import Script, ScriptHandle, follow
from sim.engine.teams import Network, Team
from sim.engine.traffic import Tenant
from sim.engine.wires import Wires
from sim.fabric.arrays import Bools, Ints, distinct, firsts
from sim.fabric.health import Health
from sim.spec.base import Progress
from sim.spec.scenario import Method

_EVENTS_BETWEEN_REPORTS = 20_000


def sweep_up(chips: int) -> None:
    """Before a large run, free the last one's arrays: its agents' cycles keep them alive."""
    if chips >= 1 << 16:
        gc.collect()


class Simulation:
    """Some jobs side by side on one fabric. With `fuse` off there is no fast lane."""

    def __init__(
        self,
        router: Router,
        health: Health,
        tenants: Sequence[Tenant],
        method: Method,
        bands: int,
        fuse: bool = True,
    ) -> None:
        self.router, self.health, self.env = router, health, Clock()
        self.wires = Wires(router.fabric, health, tenants)
        self.partition = partition(tenants, self.wires, router, method, bands)
        quotient = self.partition.quotient
        self.network = Network(self.env, quotient, router, Dials())
        self.jobs = [JobState(tenant, self.network.arbiter, fuse) for tenant in tenants]
        for job, (cohort, pacing, _), teams in zip(
            self.jobs, self.partition.cohorts, quotient.teams, strict=True
        ):
            job.chips = [Chip(job, x) for x in self._cohorts(job.tenant, cohort, pacing)]
            for rows in teams:
                callers, targets = (
                    [job.chips[x] for x in side] for side in (rows.callers, rows.targets)
                )
                job.meetings.append(Meeting(Team(rows, self.network), callers, targets))
                for chip in callers:
                    chip.meetings[rows.traffic.groups] = job.meetings[-1]

    def _cohorts(self, tenant: Tenant, cohort: Ints, pacing: Bools) -> Iterator[Cohort]:
        chips = self.router.fabric.chip_of(tenant.endpoints[pacing])
        conditions = self.network.chips
        kinds, kind = distinct(cohort[pacing] * len(conditions) + self.health.chips.of(chips))
        slowest = np.full(len(kinds), np.inf)
        np.minimum.at(slowest, kind, self.health.speeds(chips))
        ranks, sizes = firsts(cohort).tolist(), np.bincount(cohort).tolist()
        pacers: list[list[tuple[float, Condition]]] = [[] for _ in ranks]
        for key, speed in zip(kinds.tolist(), slowest.tolist(), strict=True):
            pacers[key // len(conditions)].append((speed, conditions[key % len(conditions)]))
        workload = tenant.workload
        for rank, size, paces in zip(ranks, sizes, pacers, strict=True):
            yield Cohort(
                self.env, rank, size, int(workload.role[rank]), paces, workload.interference
            )

    @property
    def end(self) -> int:
        return max(job.end for job in self.jobs)

    def run(self, script: Script | None = None, progress: Progress | None = None) -> "Simulation":
        env = self.env
        if script:
            env.process(follow(script, ScriptHandle(env, self.health, self.network.dials)))
        for job in self.jobs:
            agents.start(env, job, self.partition.grain)
        env.all_of([job.finished for job in self.jobs]).callbacks.append(StopSimulation.callback)
        try:
            while True:
                for _ in range(_EVENTS_BETWEEN_REPORTS):
                    env.step()
                if progress:
                    progress("replaying", self._share_done())
        except StopSimulation:
            pass
        except EmptySchedule:
            for job in self.jobs:
                if not job.finished.triggered:
                    job.reason, job.end = stalls.diagnose(job, self.network)
        for job in self.jobs:
            for meeting in job.meetings:
                for run in meeting.runs.values():
                    run.settle()
        return self

    def _share_done(self) -> float:
        """Judged by the first cohort of each job."""
        done = total = 0.0
        for job in self.jobs:
            workload, chip = job.tenant.workload, job.chips[0]
            breaks = workload.programs[chip.cohort.role].step.breaks * workload.steps
            total += breaks * len(job.chips)
            done += min(chip.breaks, breaks) * len(job.chips)
        return done / total if total else 0.0
