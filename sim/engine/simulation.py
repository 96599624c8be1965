"""Builds the agents of a replay, and runs them to the end."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from weakref import WeakSet

import numpy as np
from simpy.core import EmptySchedule, StopSimulation

from sim.engine import stalls
from sim.engine.byte_counter import ByteCounter
from sim.engine.clock import TickEnvironment
from sim.engine.folding.budget import played_steps
from sim.engine.folding.partition import partition
from sim.engine.hardware.link import LinkAgent
from sim.engine.hardware.rendezvous import StepBarrier
from sim.engine.health import HealthOverrides, PartHealth
from sim.engine.job import ReplayedJob
from sim.engine.routing.link_table import LinkTable
from sim.engine.routing.placed_job import PlacedJob
from sim.engine.routing.router import Routers
from sim.engine.scripting import Script, ScriptHandle, follow
from sim.engine.sharing.arbiter import Arbiter
from sim.engine.sharing.network import Network
from sim.fabric.arrays import NO_INTS, Ints, members
from sim.fabric.health import Health
from sim.spec.base import Progress
from sim.spec.scenario import Method
from sim.tables.approximations import Approximation

_EVENTS_BETWEEN_REPORTS = 20_000
_uncollected: "WeakSet[Simulation]" = WeakSet()


def collect_garbage(chips: int) -> None:
    """Before a large run, free earlier ones' arrays, which their agents' cycles keep alive."""
    if chips >= 1 << 16 and sum(len(x.link_table.ids) for x in _uncollected) >= 1 << 17:
        gc.collect()


@contextmanager
def few_collections() -> Iterator[None]:
    """A run makes many objects and little garbage, so the collector would search in vain."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], 100_000))
    try:
        yield
    finally:
        gc.set_threshold(*usual)


class Simulation:
    """Some jobs side by side on one cluster. With `fuse` off, every op is played by itself."""

    def __init__(
        self,
        routers: Routers,
        health: Health,
        placed: Sequence[PlacedJob],
        method: Method,
        bands: int,
        fuse: bool = True,
        share_of_limit: float = 1.0,
    ) -> None:
        _uncollected.add(self)
        self.routers, self.health, self.fleet = routers, health, health.fleet
        self.env, self.overrides = TickEnvironment(), HealthOverrides()
        self.link_table = LinkTable(health, placed)
        self.partition = partition(placed, self.link_table, routers, method, bands, share_of_limit)
        classes = self.partition.classes
        self.chip_health = [PartHealth(self.env, x, self.overrides) for x in health.chips.histories]
        """By the label of the chips' history of faults."""
        self.arbiter = Arbiter(self.env, len(classes.first), self.partition.batched)
        agent_of = classes.agents()
        self.links = [self._link_agent(some) for _, some in members(agent_of)]
        self.network = Network(classes, self.arbiter, self.links, agent_of)
        self.jobs = [
            ReplayedJob(
                job,
                cohorts,
                communicators,
                self.network,
                routers[job.fabric],
                self.chip_health,
                fuse,
            )
            for job, cohorts, communicators in zip(
                placed, self.partition.cohorts, classes.communicators, strict=True
            )
        ]
        self.by_job = [list(x) for _, x in groupby(self.jobs, lambda job: job.placed.number)]
        """For each job, itself or its islands."""
        for islands in (x for x in self.by_job if len(x) > 1):
            barrier = StepBarrier(self.env, len(islands), ends_a_pipeline=False)
            for island in islands:
                island.join_islands(barrier, self.overrides)

    def _link_agent(self, some: Ints) -> LinkAgent:
        classes = self.partition.classes
        faults = self.health.links.histories[classes.label[some[0]]]
        return LinkAgent(
            self.arbiter,
            some,
            self.link_table.capacity[classes.first[some]],
            PartHealth(self.env, faults, self.overrides),
            ByteCounter(some, classes.non_blocking[some]),
        )

    @property
    def end(self) -> int:
        return max(job.end for job in self.jobs)

    @property
    def approximations(self) -> Iterator[Approximation]:
        """The shortcuts that the engine has taken."""
        yield from self.partition.approximations
        if self.arbiter.has_batched:
            detail = (
                "Very many calls contend for links, so their shares are solved in batches, and not "
                "each time that one starts or ends."
            )
            yield Approximation("batched_sharing", None, detail)
        for parts in self.by_job:
            if any(x.repeater and x.repeater.skipped and self._disturbed(x) for x in parts):
                detail = (
                    "A round of islands is too long to play, so most of its steps repeat one that "
                    "was. They neither meet other traffic afresh, nor hold it up."
                )
                yield Approximation("repeated_steps", parts[0].placed.job.name, detail)

    def _disturbed(self, island: ReplayedJob) -> bool:
        """Whether a script, or traffic from outside its steps, could make one unlike another."""
        spec = island.placed.job
        waits = spec.kind == "training" and spec.islands and not spec.islands.overlap_steps
        own, others = [NO_INTS], [NO_INTS]
        for job in self.jobs:
            for meeting in job.rendezvous:
                if job is island and not meeting.islands:
                    own.append(meeting.communicator.rows.classes)
                elif not (waits and meeting.islands and job.placed.number == island.placed.number):
                    others.append(meeting.communicator.rows.classes)
        shared = np.intersect1d(np.concatenate(own), np.concatenate(others))
        return bool(self.health.declared) or not self.partition.classes.non_blocking[shared].all()

    def run(self, script: Script | None = None, progress: Progress | None = None) -> "Simulation":
        env = self.env
        if script:
            env.process(follow(script, ScriptHandle(env, self.health, self.overrides)))
        finished = [job.launch(self.partition.coalescing) for job in self.jobs]
        env.all_of(finished).callbacks.append(StopSimulation.callback)
        try:
            while True:
                for _ in range(_EVENTS_BETWEEN_REPORTS):
                    env.step()
                if progress:
                    progress("replaying", self._share_done())
        except StopSimulation:
            pass
        except EmptySchedule:
            stuck = {job for job, x in zip(self.jobs, finished, strict=True) if not x.triggered}
            for parts in (x for x in self.by_job if stuck.intersection(x)):
                waiting = [job for job in parts if job in stuck]
                found = stalls.diagnose(waiting, self.network, self.chip_health, self.overrides)
                for job in parts:
                    job.failure, job.end = found
        for parts in self.by_job:
            end = max(job.end for job in parts)
            for job in parts:
                job.end = end
        for link in self.links:
            link.count()
        for job in self.jobs:
            for meeting in job.rendezvous:
                for executor in meeting.executors.values():
                    executor.count_fused()
        return self

    def _share_done(self) -> float:
        """Judged by the first cohort of each job."""
        done = total = 0.0
        for job in self.jobs:
            workload, chip = job.placed.workload, job.agents[0]
            breaks = workload.programs[chip.cohort.role].step.breaks * played_steps(workload)
            total += breaks * len(job.agents)
            done += min(chip.breaks, breaks) * len(job.agents)
        return done / total if total else 0.0
