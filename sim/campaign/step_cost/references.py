"""The replays that a campaign's estimates are anchored to: a job alone, on an empty cluster."""

import hashlib
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from sim.campaign.grants import grant
from sim.campaign.islands_template import IslandsTemplate
from sim.campaign.siting import Share
from sim.campaign.slots import bundle_on
from sim.campaign.step_cost.crossing import SiteFaults, as_faults
from sim.campaign.step_cost.estimator import Home, TemplateSteps
from sim.campaign.step_cost.routing import Routing, Routings
from sim.campaign.submissions import Submission
from sim.campaign.template import JobTemplate
from sim.engine.step_cost import StepCost
from sim.fabric.arrays import Ints, factorize
from sim.fabric.fleet import Area, Fleet
from sim.fabric.fleet_chips import FleetChips
from sim.spec.faults import Fault
from sim.spec.training import TrainingJob
from sim.workloads.training.islands import mean_step_s

Replay = Callable[[Submission, TrainingJob, Ints, Sequence[Fault]], StepCost]


class HomePlacement(NamedTuple):
    """Where one island would land on an empty cluster."""

    chips: Ints
    shape: bytes
    sites: tuple[int, ...]


class Reference:
    """An island's step at home, as a replay gives it. Only site links may be unhealthy."""

    def __init__(self, template: JobTemplate, home: Home, cost: StepCost, routing: Routing) -> None:
        self._template, self._home, self.cost, self._routing = template, home, cost, routing
        self.steps_on = cache(self._new_steps)

    def _new_steps(self, routing: Routing) -> TemplateSteps:
        return TemplateSteps(self._template, routing, self._home)

    @cached_property
    def steps(self) -> TemplateSteps:
        """With its site links as they are at home."""
        return self.steps_on(self._routing)


class RoundReference(NamedTuple):
    """A round of some islands at home, as a replay gives it."""

    cost: StepCost
    beyond_s: float
    """What its step took beyond the critical path of the round."""


class References:
    """Replays each step once, for all jobs that make it on like chips."""

    def __init__(self, routings: Routings, seed: int, replay: Replay) -> None:
        self._fleet, self._routings = routings.fleet, routings
        self._seed, self._replay = seed, replay
        self._homes: dict[Hashable, list[HomePlacement]] = {}
        self._islands: dict[Hashable, Reference] = {}
        self._rounds: dict[Hashable, RoundReference] = {}

    def home(self, job: Submission, sites: tuple[int, ...] = ()) -> list[HomePlacement]:
        """Of each island. A job without islands may be held to some of its `sites`."""
        fleet, placement, shares = self._fleet, job.job.placement, job.siting.shares
        if sites and len(shares) == 1:
            shares = (Share(Area(shares[0].area.hardware, sites), job.chips),)
        spares = job.job.spares * (len(shares[0].area.sites) > 1)
        drawn = job.at if placement == "random" else None
        if (key := (job.template, job.bundle, placement, drawn, shares, spares)) not in self._homes:
            sited = replace(job, siting=job.siting._replace(shares=shares))
            empty = FleetChips(fleet, fleet.mask())
            islands = grant(sited, empty, self._seed, job.chips, spares).islands
            self._homes[key] = [
                HomePlacement(x, placement_shape(fleet, x), fleet.sites_of(x)) for x in islands
            ]
        return self._homes[key]

    def of_island(
        self, job: Submission, island: int, home: HomePlacement, faults: SiteFaults = ()
    ) -> Reference:
        assert job.template
        template, faults = job.template.islands[island], faults if home.sites[1:] else ()
        if (key := (template, job.bundle, home.shape, faults)) not in self._islands:
            cost = self._replay(job, template.job, home.chips, as_faults(faults))
            bundle = bundle_on(self._fleet, [home.chips], job.bundle)
            routing = self._routings.across(home.sites, faults)
            assert routing
            self._islands[key] = Reference(
                template, Home(home.chips, bundle, cost.step_s), cost, routing
            )
        return self._islands[key]

    def of_round(
        self, job: Submission, islands: tuple[int, ...], faults: SiteFaults = ()
    ) -> RoundReference:
        template, homes = job.template, self.home(job)
        assert isinstance(template, IslandsTemplate)
        if (key := (id(homes), islands, faults)) not in self._rounds:
            chips = np.concatenate([homes[x].chips for x in islands])
            cost = self._replay(job, template.job_of(islands), chips, as_faults(faults))
            walked_s = 0.0
            if cost.step_s < math.inf:
                alone_s = max(self.of_island(job, x, homes[x], faults).cost.step_s for x in islands)
                walked_s = mean_step_s(template.rounds, alone_s, cost.exchange_s)
            self._rounds[key] = RoundReference(cost, cost.step_s - walked_s)
        return self._rounds[key]

    def whole(self, job: Submission, homes: Sequence[HomePlacement]) -> StepCost:
        """All of a job, healthy."""
        if len(homes) == 1:
            return self.of_island(job, 0, homes[0]).cost
        return self.of_round(job, tuple(range(len(homes)))).cost


def placement_shape(fleet: Fleet, chips: Ints) -> bytes:
    """Equal for placements that differ only by swapping like nodes, domains or tier groups."""
    fabric = fleet.fabric_of(chips[0])
    groups = [fabric.group_of(tier, chips) for tier in range(len(fabric.trunks))]
    parts = [fabric.node_of(chips), fabric.domain_of(chips), *groups]
    inside = chips % math.lcm(fabric.node_chips, fabric.domain.chips)
    figures = [x.capacities(y) for x, y in zip(fabric.trunks, groups, strict=True)]
    if fleet.site_graph:
        figures[-1] = fleet.site_of(chips).astype(np.float64) * (len(fleet.sites_of(chips)) > 1)
        figures += [
            x.latencies[y]
            for x, y in zip(fabric.trunks, groups, strict=True)
            if x.latencies is not None
        ]
    digest = hashlib.blake2b()
    for array in (inside, *map(factorize, parts), *figures):
        digest.update(array.tobytes())
    return digest.digest()
