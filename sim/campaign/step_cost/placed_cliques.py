"""Where a job's cliques lie as its chips come and go: the outline of each, and its trunks."""

from collections.abc import Iterable, Sequence

from sim.campaign.step_cost.clique_counts import CliqueCounts, add_count
from sim.campaign.step_cost.cliques import JobCliques
from sim.campaign.step_cost.outlines import SlotPlace
from sim.campaign.step_cost.routing import Routing
from sim.campaign.step_cost.trunk_loads import TrunkLoads


class PlacedCliques:
    """A move costs the same however large the job is. That is why this is not done in arrays."""

    def __init__(self, routing: Routing, cliques: JobCliques, trunks: TrunkLoads) -> None:
        self.routing, self.cliques, self.trunks = routing, cliques, trunks
        self.places: list[SlotPlace | None] = [None] * len(cliques.members)
        """Each slot's, while it has chips."""
        self.slots_in: dict[int, set[int]] = {}
        """By enclosure."""
        self.outline = [-1] * len(cliques.owner)
        """Each clique's, or -1 while it has no chips, or lies in a replica set and lacks some."""
        self.outlines = [{-1: kind.count} for kind in cliques.kinds]
        """For each owner, how many of its cliques have each outline."""
        self.loads: dict[int, dict[int, int]] = {}
        """For each clique that crosses trunks, its load on each way. If it loads both ways of a
        trunk, as a collective does, only the first is listed."""
        self._counts = {
            clique: CliqueCounts(routing.outlines, len(slots))
            for clique, slots in enumerate(cliques.slots)
            if len(slots) > 2
        }
        self.changed = set(range(len(cliques.kinds)))
        """The owners that have gained or lost an outline, or have a new level on some trunk.
        Whoever reads this empties it."""

    def move(self, slots: Sequence[int], places: Sequence[SlotPlace | None]) -> None:
        members, slots_in = self.cliques.members, self.slots_in
        small: set[int] = set()
        large: dict[int, set[int]] = {}
        for slot, place in zip(slots, places, strict=True):
            old, self.places[slot] = self.places[slot], place
            trunks: tuple[int, ...] = ()
            if old:
                slots_in[old.parts[0]].remove(slot)
                trunks += old.parts[1:]
            if place:
                slots_in.setdefault(place.parts[0], set()).add(slot)
                trunks += place.parts[1:]
            same_shape = old and place and old.shape == place.shape
            like_for_like = same_shape and self._changes_only_enclosure(old, place)
            for clique, member in members[slot]:
                if counts := self._counts.get(clique):
                    counts.put(member, place)
                    if not like_for_like:
                        large.setdefault(clique, set()).update(trunks)
                elif not (like_for_like or (same_shape and len(self.cliques.slots[clique]) == 1)):
                    small.add(clique)
        for clique in small:
            self._place_small(clique)
        for clique, touched in large.items():
            self._place_large(clique, touched)

    def _changes_only_enclosure(self, old: SlotPlace | None, new: SlotPlace | None) -> bool:
        """Whether a slot is behind the same trunks, and was and is alone in its enclosure."""
        if not (old and new and old.parts[1:] == new.parts[1:]):
            return False
        return not self.slots_in[old.parts[0]] and len(self.slots_in[new.parts[0]]) == 1

    def _place_small(self, clique: int) -> None:
        owner, slots = self.cliques.owner[clique], self.cliques.slots[clique]
        kind, one, other = self.cliques.kinds[owner], self.places[slots[0]], None
        if len(slots) > 1:
            other = self.places[slots[1]]
            if not (one and other) and self.cliques.replica_set[clique] >= 0:
                one = other = None
            elif one is None:
                one, other = other, None
        outline, loads = self.routing.small(kind, one, other) if one else (-1, ())
        if outline != self.outline[clique]:
            self._set_outline(clique, outline)
        changes = dict.fromkeys(self.loads[clique], 0) if clique in self.loads else {}
        if one and other:  # a send leaves its first member and enters its second
            for tier, load in enumerate(loads, 1):
                changes[2 * one.parts[tier]] = changes[2 * other.parts[tier] + kind.sends] = load
        if changes:
            self._set_loads(clique, changes.items())

    def _place_large(self, clique: int, trunks: set[int]) -> None:
        """`trunks` are those that have gained or lost some of its slots."""
        routing, counts = self.routing, self._counts[clique]
        kind, outline = self.cliques.kinds[self.cliques.owner[clique]], -1
        if self.cliques.replica_set[clique] < 0 or counts.complete:
            outline = counts.outline()
        if outline != self.outline[clique]:
            self._set_outline(clique, outline)
            trunks.update(counts.behind)
        load, behind, tier_of = routing.trunk_load, counts.behind, routing.tier_of
        if outline < 0:
            behind = {}
        self._set_loads(
            clique, [(2 * x, load(kind, outline, tier_of[x], behind.get(x, 0))) for x in trunks]
        )

    def _set_outline(self, clique: int, outline: int) -> None:
        owner = self.cliques.owner[clique]
        counts, old, self.outline[clique] = self.outlines[owner], self.outline[clique], outline
        if add_count(counts, old, -1) | add_count(counts, outline, 1):
            self.changed.add(owner)

    def _set_loads(self, clique: int, loads: Iterable[tuple[int, int]]) -> None:
        owner, held = self.cliques.owner[clique], self.loads.pop(clique, {})
        both = not self.cliques.kinds[owner].sends
        for way, load in loads:
            if change := load - held.get(way, 0):
                add_count(held, way, change)
                if self.trunks.add(owner, way, change, both=both):
                    self.changed.add(owner)
        if held:
            self.loads[clique] = held
