"""A set of a fleet's chips, from which a job chooses within one area."""

from sim.fabric.arrays import Bools, Ints
from sim.fabric.fleet import Area, Fleet
from sim.fabric.placement import FreeChips


class FleetChips:
    """It keeps a `FreeChips` for each kind of hardware."""

    def __init__(self, fleet: Fleet, free: Bools) -> None:
        self.fleet, free = fleet, free[: fleet.size]
        self._kinds = [
            FreeChips(x, free & fleet.mask((), x) if fleet.site_graph else free)
            for x in fleet.fabrics
        ]
        self.mask = self._kinds[0].mask if len(self._kinds) == 1 else free & fleet.mask()
        self.count = sum(kind.count for kind in self._kinds)

    def add(self, chips: Ints) -> None:
        self._mark(chips, 1)

    def remove(self, chips: Ints) -> None:
        self._mark(chips, -1)

    def _mark(self, chips: Ints, change: int) -> None:
        self.count += change * len(chips)
        if len(self._kinds) == 1:
            self._kinds[0].mark(chips, change)
        elif len(chips):
            self.mask[chips] = change > 0
            for fabric, some in self.fleet.by_fabric(chips):
                self._kinds[fabric.hardware].mark(some, change)

    def within(self, area: Area) -> FreeChips:
        """Those of an area, to choose from until the next change."""
        kind = self._kinds[area.hardware]
        if len(area.sites) == len(self.fleet.fabrics[area.hardware].spans):
            return kind
        spans = map(self.fleet.spans.__getitem__, area.sites)
        return kind.within([(span.start, span.stop) for span in spans])

    @property
    def fragmentation(self) -> float:
        """The share of the chips whose domain is not wholly free."""
        if len(self._kinds) == 1:
            return self._kinds[0].fragmentation
        return sum(kind.fragmentation * kind.count for kind in self._kinds) / (self.count or 1)
