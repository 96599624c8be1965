"""A training job while it holds its chips: its islands, kept in step with its allocation."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from sim.campaign.allocation import Allocation
from sim.campaign.islands_template import IslandsTemplate
from sim.campaign.step_cost.crossing import SiteFaults, site_faults
from sim.campaign.step_cost.faults import slow_chips
from sim.campaign.step_cost.placed_island import PlacedIsland
from sim.campaign.step_cost.references import References
from sim.campaign.step_cost.routing import Routings
from sim.campaign.submissions import Submission
from sim.fabric.arrays import NO_LOADS, Floats, Ints, members
from sim.spec.training import TrainingJob
from sim.workloads.training.islands import fragment_bytes, mean_step_s


class PlacedTraining:
    def __init__(
        self,
        job: Submission,
        allocation: Allocation,
        routings: Routings,
        references: References,
        variation: Floats | None,
    ) -> None:
        """`variation` has the speed of every chip of the cluster, if they differ."""
        self.submission, self.allocation, self._variation = job, allocation, variation
        self._routings, self._references = routings, references
        whole = allocation.at_work == job.chips and len(job.areas[0].sites) > 1
        sites = routings.fleet.sites_of(allocation.chips_at_work()) if whole else ()
        self.homes = references.home(job, sites)
        self.islands = [
            PlacedIsland(job, index, allocation, home, routings, references, variation)
            for index, home in enumerate(self.homes)
        ]
        self.running = self.islands
        """The islands that have any chips running."""
        self._site_faults: SiteFaults = ()
        self._bundle = self._moves = 0
        self._slowed_by: object = 0, ()
        self.follow()

    @property
    def steps_per_batch(self) -> float:
        """More than 1 while some replica groups are stopped, since the others keep their share."""
        job = self.submission
        return job.chips / self.allocation.running if job.in_groups else 1.0

    def follow(self) -> None:
        """Tell its islands of the moves and the slowdowns since this was last called."""
        allocation = self.allocation
        self._take_moves()
        if self.islands[1:]:
            self.running = [x for x in self.islands if allocation.running_sets(x.index)]
        if (slowed_by := (allocation.slowed_moves, (*allocation.slowdowns,))) != self._slowed_by:
            self._slowed_by = slowed_by
            self._take_slowdowns()
        for island in self.running:
            island.settle(self._site_faults)

    def _take_slowdowns(self) -> None:
        allocation, variation = self.allocation, self._variation
        self._site_faults = site_faults(allocation.slowdowns)
        chips, speeds = slow_chips(allocation, variation)
        slow = {x: (own, speeds[rows]) for x, own, rows in self._split(allocation.positions(chips))}
        for island in self.islands:
            locator = self._routings.within[island.hardware].faults
            island.slow, island.links = slow.get(island, NO_LOADS), locator.link_faults(allocation)

    def step_s(self, alone_s: Sequence[float]) -> float:
        """From that of each island that runs. They meet at the pace of the slowest.

        An exchange takes as long as at home, among the islands at whose sites any chips run, or
        as long as a slow NIC or trunk needs for it.
        """
        template, step_s = self.submission.template, max(alone_s)
        if not (isinstance(template, IslandsTemplate) and alone_s[1:] and step_s < math.inf):
            return step_s
        running_at = self.allocation.running_at
        meeting = [x.index for x in self.islands if any(running_at[y] for y in x.home.sites)]
        islands = tuple(meeting if meeting[1:] else range(len(self.islands)))
        cost, beyond_s = self._references.of_round(self.submission, islands, self._site_faults)
        exchange_s, count = cost.exchange_s, len(self.running)
        for place, island in enumerate(self.running):
            if island.links:
                sent = fragment_bytes(template.job_of(islands)) * 2 * (count - 1) / count
                peers = np.array([self.running[(place + x) % count].lead for x in (-1, 1)])
                exchange_s = max(exchange_s, island.sending_s(sent, peers))
        return mean_step_s(template.rounds, step_s, exchange_s) + beyond_s

    def as_it_stands(self) -> Iterator[tuple[TrainingJob, Ints]]:
        """Each island that runs as a job to replay, and its chips."""
        chips = self.allocation.chips_running()
        for island, own, rows in self._split(self.allocation.positions(chips)):
            template, (_, micro_batches) = island.template, island.size
            sets = template.replica_sets * len(own) // template.chips
            yield template.part(sets, micro_batches), chips[rows][own.argsort()]

    def as_a_whole(self) -> tuple[TrainingJob, Ints]:
        """With all of its chips running: one job to replay, with any exchanges, and its chips."""
        template, islands = self.submission.template, list(self.as_it_stands())
        if not isinstance(template, IslandsTemplate):
            return islands[0]
        return template.job_of(range(len(islands))), np.concatenate([x for _, x in islands])

    def _take_moves(self) -> None:
        allocation, bundle = self.allocation, self.allocation.bundle
        if bundle != self._bundle:
            slots, chips = allocation.take_moves(everything=True)
            for island, own, rows in self._split(slots * bundle):
                island.start(chips[rows][own.argsort()])
        elif allocation.moves != self._moves:
            slots, chips = allocation.take_moves()
            for island, own, rows in self._split(slots * bundle):
                island.move(own // bundle, chips[rows])
        self._bundle, self._moves = bundle, allocation.moves

    def _split(self, positions: Ints) -> Iterator[tuple[PlacedIsland, Ints, Ints | slice]]:
        """Each island that has some of the job's positions, with its own for those, and which."""
        if not isinstance(template := self.submission.template, IslandsTemplate):
            yield self.islands[0], positions, slice(None)
            return
        for index, rows in members(np.searchsorted(template.starts, positions, "right") - 1):
            island, own = self.islands[index], positions[rows] - template.starts[index]
            yield island, island.template.in_rank_order(own), rows
