"""One island of a running job, or all of a job that has none: where it is, and its step there."""

from collections import Counter

import numpy as np

from sim.campaign.allocation import Allocation
from sim.campaign.pool import NOBODY
from sim.campaign.step_cost.crossing import SiteFaults
from sim.campaign.step_cost.estimator import SoloStep, StepEstimator
from sim.campaign.step_cost.faults import LinkFaults
from sim.campaign.step_cost.neighbours import TrunkUse
from sim.campaign.step_cost.references import (
    HomePlacement,
    Reference,
    References,
    placement_shape,
)
from sim.campaign.step_cost.routing import Routing, Routings
from sim.campaign.submissions import Submission
from sim.fabric.arrays import NO_LOADS, Floats, Ints, Loads


class PlacedIsland:
    """Positions count from its first chip, in its own rank order."""

    reference: Reference

    def __init__(
        self,
        job: Submission,
        index: int,
        allocation: Allocation,
        home: HomePlacement,
        routings: Routings,
        references: References,
        variation: Floats | None,
    ) -> None:
        assert job.template
        self.job, self.index, self.home, self._allocation = job, index, home, allocation
        self._routings, self._references, self._variation = routings, references, variation
        self.template, self.hardware = job.template.islands[index], job.siting.shares[index].area[0]
        self._chips = np.full((0, 0), NOBODY)
        """A row for each slot."""
        self._slots_at = Counter[int]()
        self._moved: set[int] = set()
        """The slots that the estimator has yet to be told of."""
        self._estimator: StepEstimator | None = None
        self.at_home = False
        """Whether it started on chips that are like its home, and has stayed on them."""
        self.slow: Loads = NO_LOADS
        self.links: LinkFaults | None = None
        self.sites = home.sites
        """Those at which it has chips, and the job runs any."""
        self.routing: Routing | None = None
        """Missing while it is cut in two."""
        self._settled_for: object = None
        self.use: TrunkUse | None = None
        """Missing while it is not at work, and until something needs it."""
        self._last_use: TrunkUse | None = None

    def start(self, chips: Ints) -> None:
        """With a row for each slot, as it is when the job starts or its bundles are split."""
        fleet, first = self._routings.fleet, not self._chips.size
        self._chips, self._estimator, filled = chips, None, chips[chips[:, 0] != NOBODY]
        self._slots_at = Counter(dict(enumerate(fleet.count_by_site(filled[:, 0]).tolist())))
        whole = first and len(filled) == len(chips)
        self.at_home = whole and placement_shape(fleet, chips.ravel()) == self.home.shape

    def move(self, slots: Ints, chips: Ints) -> None:
        if (fleet := self._routings.fleet).site_graph:
            for some, change in ((self._chips[slots], -1), (chips, 1)):
                for chip in some[:, 0].tolist():
                    self._slots_at[fleet.site_at(chip)] += change * (chip != NOBODY)
        self._chips[slots], self.at_home = chips, False
        self._moved.update(slots.tolist())

    def settle(self, site_faults: SiteFaults) -> None:
        """After its moves, find what its sites and the health of their links mean for it."""
        running, sites = self._allocation.running_at, self.sites
        if len(running) > 1:
            sites = tuple([x for x, chips in enumerate(running) if chips and self._slots_at[x]])
        if sites and (sites, site_faults) != self._settled_for:
            self.sites, self._settled_for = sites, (sites, site_faults)
            self.routing = self._routings.across(sites, site_faults)
            faults = site_faults if self.routing and sites == self.home.sites else ()
            self.reference = self._references.of_island(self.job, self.index, self.home, faults)

    @property
    def size(self) -> tuple[int, int]:
        """Its replica sets and microbatches. Under `replica` it is priced as if all groups ran."""
        template, allocation = self.template, self._allocation
        if not self.job.elastic:
            return template.replica_sets, template.step.micro_batches
        micro_batches = template.step.micro_batches * allocation.full_sets
        return allocation.running_sets(self.index), -(-micro_batches // allocation.replica_sets)

    @property
    def as_replayed(self) -> bool:
        """Whether, but for its neighbours, it is just as its reference."""
        if not self.at_home or self.slow[0].size or self.links or self.sites != self.home.sites:
            return False
        return self._variation is None and self.size[1] == self.template.step.micro_batches

    def sending_s(self, size_bytes: float, peers: Ints) -> float:
        """How long its slow NICs and trunks need, if its chips send equal slices of so many bytes
        to these chips of other islands."""
        if self.links is None:
            return 0.0
        routing, chips = self._routings.within[self.hardware], self._chips[self._chips != NOBODY]
        fabric, outlines, worst = routing.fabric, routing.outlines, 0.0
        assert fabric.cluster.nic
        on_nic_s = fabric.node_chips / (fabric.node_nics * fabric.cluster.nic.bandwidth)
        for enclosure, faults in self.links.enclosures.items():
            inside = chips - enclosure * outlines.enclosure_chips
            mine = tuple(
                sorted(inside[(inside >= 0) & (inside < outlines.enclosure_chips)].tolist())
            )
            if mine and faults.nics:
                worst = max(worst, on_nic_s * routing.faults.nic_slowness(faults.nics, mine, mine))
        for trunk, factor in self.links.trunks.items():
            level = routing.tier_of[trunk]
            tier, group = routing.tiers[level], trunk - outlines.trunks_of[level].start
            behind = int(np.count_nonzero(fabric.group_of(tier, chips) == group))
            alike = all(self._routings.fleet.fabric_of(x) is fabric for x in peers.tolist())
            if behind and not (alike and (fabric.group_of(tier, peers) == group).all()):
                capacity = routing.trunk_capacity[trunk] * factor
                worst = max(worst, behind / capacity if capacity else np.inf)
        return worst * size_bytes / len(chips)

    @property
    def lead(self) -> int:
        """One of its chips."""
        return int(self._chips.max())

    def trunk_use(self) -> TrunkUse:
        if self.use is None:
            sets, micro_batches = self.size
            solo = self._follow().solo(sets, self.slow, self.links, micro_batches=micro_batches)
            if self._last_use is None or solo is not self._last_use.solo:
                self._last_use = TrunkUse(solo)
            self.use = self._last_use
        return self.use

    def healthy(self) -> SoloStep:
        """At full size, with no faults."""
        return self._follow().solo(self.template.replica_sets, varied=False)

    def _follow(self) -> StepEstimator:
        """Its estimator, told of every move so far."""
        steps = self.reference.steps_on(self.routing) if self.routing else self.reference.steps
        if self._estimator is None or self._estimator.steps is not steps:
            self._estimator = StepEstimator(steps, self._chips.shape[1], self._variation)
            self._estimator.move(np.arange(len(self._chips)), self._chips)
        elif self._moved:
            slots = np.fromiter(self._moved, np.int64)
            self._estimator.move(slots, self._chips.take(slots, axis=0))
        self._moved = set()
        return self._estimator
