"""The agents of one job in a replay, or of one of its islands."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
import simpy

from sim.engine.clock import ticks
from sim.engine.cohort import Cohort
from sim.engine.folding.link_classes import CohortMap, CommunicatorRows
from sim.engine.fusion.executor import Executor
from sim.engine.fusion.segments import Fuser, Segment, SegmentTable
from sim.engine.hardware.chip import ChipAgent
from sim.engine.hardware.lone_chip import LoneChip
from sim.engine.hardware.rendezvous import Rendezvous, StepBarrier
from sim.engine.health import HealthOverrides, PartHealth
from sim.engine.repetition import StepRepeater
from sim.engine.routing.placed_job import PlacedJob
from sim.engine.routing.router import GroupRouter
from sim.engine.sharing.communicator import Communicator
from sim.engine.sharing.network import Network
from sim.engine.speed import ComputeSpeed
from sim.fabric.arrays import distinct, firsts
from sim.workloads.program import ProcessGroups


class ReplayedJob:
    """A chip agent for each cohort, and a rendezvous for each communicator."""

    def __init__(
        self,
        placed: PlacedJob,
        cohorts: CohortMap,
        communicators: Sequence[CommunicatorRows],
        network: Network,
        router: GroupRouter,
        chip_health: Sequence[PartHealth],
        fuse: bool,
    ) -> None:
        self.placed, self.cohorts = placed, cohorts
        self._env, self._network, self._fuse = network.arbiter.env, network, fuse
        self.start = self.end = ticks(placed.job.start)
        self.failure: str | None = None
        """Why it can never finish."""
        self._segments = SegmentTable()
        members = list(self._make_cohorts(chip_health))
        pipelined = any(routed.sends for routed in placed.routed)
        self.barrier = StepBarrier(self._env, len(members), ends_a_pipeline=pipelined)
        agent = LoneChip if fuse and self._runs_ahead(members, communicators) else ChipAgent
        self.agents = [agent(self._env, x, self._segments, self.barrier) for x in members]
        self._chip_of = dict(zip(members, self.agents, strict=True))
        self.rendezvous: list[Rendezvous] = []
        self.repeater: StepRepeater | None = None
        for rows in communicators:
            meeting = Rendezvous(
                placed.job.name,
                Communicator(rows, network, router, chip_health),
                [members[x] for x in rows.callers],
                [self.agents[x].mailbox for x in rows.receivers],
                self._executor,
            )
            self.rendezvous.append(meeting)
            for index in rows.callers:
                self.agents[index].rendezvous[rows.routed.groups] = meeting

    def join_islands(self, islands: StepBarrier, overrides: HealthOverrides) -> None:
        workload, health = self.placed.workload, self._network.table.health
        assert workload.exchange
        self.agents[0].rendezvous[workload.exchange.groups].islands = islands
        self.repeater = StepRepeater(
            self._env, workload, self.rendezvous, self.barrier, health, overrides
        )

    def _runs_ahead(self, members: Sequence[Cohort], mine: Sequence[CommunicatorRows]) -> bool:
        """Whether its programs allow that, and nothing can disturb any of its chips."""
        return (
            self.placed.workload.may_run_ahead
            and self._network.table.health.perfect
            and len(members) == len({cohort.role for cohort in members})
            and not any(self._network.contended[rows.classes].any() for rows in mine)
        )

    def launch(self, coalescing: Mapping[ProcessGroups, int]) -> simpy.Event:
        """Start its chips. Returns an event for when they have all ended."""
        env, workload = self._env, self.placed.workload
        peer_sets: dict[tuple[Cohort, ...], int] = {}
        peer_set = {
            meeting: peer_sets.setdefault(tuple(meeting.callers), len(peer_sets))
            for meeting in self.rendezvous
            if len({cohort.role for cohort in meeting.callers}) == 1
        }
        fusers: dict[Hashable, Fuser] = {}  # chips whose programs fuse alike share one
        processes = []
        for chip in self.agents:
            seen: dict[int, int] = {}
            peers = {
                groups: seen.setdefault(peer_set[meeting], len(seen))
                if meeting in peer_set
                else None
                for groups, meeting in chip.rendezvous.items()
            }
            program = workload.programs[chip.cohort.role]
            key = (chip.cohort.role, *peers.items())
            if key not in fusers:
                fusers[key] = Fuser(self._segments, peers, program.step.launched, coalescing)
            if self.repeater:
                instructions = self.repeater.instructions(fusers[key], chip)
            else:
                instructions = fusers[key].instructions(program, chip.clock)
            processes.append(env.process(chip.run(self.start, instructions)))
        finished = env.all_of(processes)
        finished.callbacks.append(self._ended)
        return finished

    def _ended(self, _: simpy.Event) -> None:
        self.end = self._env.now

    def _executor(self, segment: Segment, members: Sequence[Cohort]) -> Executor:
        meetings = self._chip_of[members[0]].rendezvous
        communicators = {groups: meeting.communicator for groups, meeting in meetings.items()}
        return Executor(segment, members, communicators, self._network.arbiter, self._fuse)

    def _make_cohorts(self, chip_health: Sequence[PartHealth]) -> Iterator[Cohort]:
        """Each cohort, with its slowest pacing chip for every history of faults among them."""
        table, workload, rails = self._network.table, self.placed.workload, self.placed.rails
        (cohort, pacing, _), histories = self.cohorts, len(chip_health)
        chips = self.placed.kept.chips[pacing]
        kinds, kind = distinct(cohort[pacing] * histories + table.health.chips.of(chips))
        slowest = np.full(len(kinds), np.inf)
        np.minimum.at(slowest, kind, table.health.speeds(chips))
        domain, rail = np.divmod(firsts(cohort), len(rails.kept))
        ranks = (domain * rails.width + rails.kept[rail]).tolist()
        sizes = np.bincount(cohort, rails.weights(len(cohort))).astype(np.int64).tolist()
        pacers: list[list[tuple[float, PartHealth]]] = [[] for _ in ranks]
        for key, speed in zip(kinds.tolist(), slowest.tolist(), strict=True):
            pacers[key // histories].append((speed, chip_health[key % histories]))
        for rank, size, some in zip(ranks, sizes, pacers, strict=True):
            own = ComputeSpeed(self._env, some, workload.interference)
            yield Cohort(rank, size, int(workload.role[rank]), own)
