"""The times of the calls on the cliques that meet a slow or dead link."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sim.campaign.step_cost.call_times import CallFigures, CallMemo, PlacedCalls
from sim.campaign.step_cost.faults import EnclosureFaults, LinkFaults
from sim.campaign.step_cost.outline_routes import CliqueLoads
from sim.campaign.step_cost.outlines import Pattern
from sim.campaign.step_cost.placed_cliques import PlacedCliques
from sim.campaign.step_cost.routing import Routing
from sim.campaign.step_cost.sized_step import SizedStep


class SlowedClique(NamedTuple):
    owner: int
    replica_set: int
    """-1 if it joins several."""
    slot: int | None
    """Its slot, if it has only one."""
    times: tuple[CallFigures, ...]
    """For each of its calls."""


class _Encounter(NamedTuple):
    """A clique in an enclosure that has faults."""

    faults: EnclosureFaults
    mine: Pattern
    theirs: Pattern
    """The slots there of all cliques of its owner."""


class SlowedCliques:
    """Times a template's cliques where they meet faults. Its jobs share this."""

    def __init__(self, routing: Routing, memo: CallMemo) -> None:
        self._routing, self._memo = routing, memo
        self._times = lru_cache(10_000)(self._new_times)

    def __call__(self, calls: PlacedCalls, faults: LinkFaults) -> Iterator[SlowedClique]:
        """The cliques on which these faults make some call slower than `calls` has it."""
        placed, cliques = calls.placed, calls.placed.cliques
        met = _encounters(placed, faults)
        if ways := {2 * trunk + way for trunk in faults.trunks for way in (0, 1)}:
            met = {x: [] for x, loads in placed.loads.items() if not ways.isdisjoint(loads)} | met
        for clique in sorted(x for x in met if placed.outline[x] >= 0):
            owner, slots = cliques.owner[clique], cliques.slots[clique]
            worst_s = [0.0] * len(self._routing.tiers)
            for way in placed.loads.get(clique, ()):
                tier, health = self._routing.tier_of[way // 2], faults.trunks.get(way // 2, 1.0)
                worst_s[tier] = max(worst_s[tier], placed.trunks.busy_s(owner, way, health))
            outline = placed.outline[clique]
            times = self._times(calls.sized, owner, outline, tuple(worst_s), tuple(met[clique]))
            if any(x[0] > y[0] for x, y in zip(times, calls.owners[owner].times, strict=True)):
                slot = slots[0] if len(slots) == 1 else None
                yield SlowedClique(owner, cliques.replica_set[clique], slot, times)

    def _new_times(
        self,
        sized: SizedStep,
        owner: int,
        outline: int,
        worst_s: tuple[float, ...],
        met: tuple[_Encounter, ...],
    ) -> tuple[CallFigures, ...]:
        calls = self._memo.on_outline(sized, owner, outline)
        slowness = max([1.0, *(self._nic_slowness(calls.typical, x) for x in met if x.faults.nics)])
        times = calls.times(worst_s, slowness)
        rates, nic_factor = calls.trunk_s_per_byte(worst_s), calls.nic_sharing * slowness
        inside = [x for x in met if x.faults.scale_up and len(self._chips(x.mine)) > 1]
        for index, size in enumerate(calls.sizes if inside else ()):
            for loads, needs in self._inside(sized, owner, outline, index, inside):
                slow = np.maximum(times[index], loads.times(size, nic_factor, rates, needs))
                times[index] = tuple(slow.tolist())
        return tuple(times)

    def _nic_slowness(self, typical: CliqueLoads, met: _Encounter) -> float:
        """How many times longer its NICs in this enclosure take than its busiest healthy one."""
        if not (share := float(np.interp(len(met.mine), *typical.shares[0]))):
            return 0.0
        sending, mine = self._chips(met.theirs), self._chips(met.mine)
        return share * self._routing.faults.nic_slowness(met.faults.nics, sending, mine)

    def _inside(
        self, sized: SizedStep, owner: int, outline: int, index: int, met: list[_Encounter]
    ) -> list[tuple[CliqueLoads, list[float]]]:
        """Route a call with each faulty enclosure as the first, and keep each phase's worst need.

        Only routes with equally many phases can be merged in that way.
        """
        routing, (call, _) = self._routing, sized.by_groups[owner][index]
        worst: dict[int, tuple[CliqueLoads, list[float]]] = {}
        for faults, pattern, _ in met:
            dead = tuple(link for link, factor in faults.scale_up if not factor)
            there, kind = routing.with_pattern(outline, pattern), self._memo.cliques.kinds[owner]
            loads = routing.router.loads(there, kind, call, dead)
            detoured = [phase.inside_s for phase in loads.phases]
            _, before = worst.get(len(detoured), (loads, detoured))
            needs = np.max([before, detoured, loads.inside_with(dict(faults.scale_up))], axis=0)
            worst[len(detoured)] = loads, needs.tolist()
        return list(worst.values())

    def _chips(self, pattern: Pattern) -> tuple[int, ...]:
        chips = self._routing.fabric.chip_of(self._routing.outlines.endpoints(pattern))
        return tuple(sorted(set(chips.ravel().tolist())))


def _encounters(placed: PlacedCliques, faults: LinkFaults) -> dict[int, list[_Encounter]]:
    """By clique."""
    cliques, found = placed.cliques, defaultdict(list)
    for enclosure, local in faults.enclosures.items():
        by_clique, by_owner = defaultdict(list), defaultdict(list)
        places = [(placed.places[x], x) for x in placed.slots_in.get(enclosure, ())]
        for place, slot in sorted((place[:2], slot) for place, slot in places if place):
            for clique, _ in cliques.members[slot]:
                by_clique[clique].append(place)
                by_owner[cliques.owner[clique]].append(place)
        for clique, mine in by_clique.items():
            theirs = by_owner[cliques.owner[clique]]
            found[clique].append(_Encounter(local, tuple(mine), tuple(theirs)))
    return found
