"""The slowdowns on a job, as factors on its chips, NICs, scale-up links and trunks."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from sim.campaign.allocation import Allocation
from sim.campaign.step_cost.outline_routes import ScaleUpLink
from sim.campaign.step_cost.outlines import Outlines
from sim.fabric.arrays import NO_INTS, Floats, Ints
from sim.fabric.links import OUT
from sim.fabric.routing.sends import nic_loads
from sim.spec.faults import Component


def slow_chips(allocation: Allocation, variation: Floats | None) -> tuple[Ints, Floats]:
    """Each slowed chip that is running, and its speed. `variation` has each chip's own."""
    some = [x for x in allocation.slowdowns if x.part.kind in ("chip", "node", "group", "site")]
    if not some:
        return NO_INTS, np.empty(0)
    chips, which = np.unique(np.concatenate([x.chips for x in some]), return_inverse=True)
    factors = np.ones(len(chips))
    np.multiply.at(
        factors, which, np.repeat([x.factor for x in some], [len(x.chips) for x in some])
    )
    mine = allocation.running_among(chips)
    return mine, factors[chips.searchsorted(mine)] * (1.0 if variation is None else variation[mine])


class EnclosureFaults(NamedTuple):
    """Each slow or dead link of one enclosure, counted from its start, and its factor."""

    nics: tuple[tuple[int, float], ...]
    scale_up: tuple[tuple[ScaleUpLink, float], ...]


class LinkFaults(NamedTuple):
    enclosures: dict[int, EnclosureFaults]
    trunks: dict[int, float]


class FaultLocator:
    """Finds the links that faults cover, and what slow NICs cost the chips that use them."""

    def __init__(self, outlines: Outlines) -> None:
        self._outlines, self._fabric = outlines, outlines.fabric
        self._links = cache(self._links_of)
        self.nic_slowness = cache(self._nic_slowness)

    def link_faults(self, allocation: Allocation) -> LinkFaults | None:
        """None if all of its links are healthy."""
        fabric, outlines, size = self._fabric, self._outlines, self._outlines.enclosure_chips
        nics: dict[int, dict[int, float]] = defaultdict(dict)
        scale_up: dict[int, dict[ScaleUpLink, float]] = defaultdict(dict)
        trunks: dict[int, float] = {}
        for slowdown in (
            x for x in allocation.slowdowns if x.part.kind not in ("chip", "site_link")
        ):
            for index, owner, port in self._links(slowdown.part):
                family, factor = fabric.links.families[index], slowdown.factor
                if family.kind == "scale_up":
                    enclosure, chip = divmod(owner, size)
                    links = scale_up[enclosure]
                    links[index, chip, port] = links.get((index, chip, port), 1.0) * factor
                elif port == OUT and family.kind == "nic":
                    enclosure, nic = divmod(owner, size // fabric.node_chips * fabric.node_nics)
                    nics[enclosure][nic] = nics[enclosure].get(nic, 1.0) * factor
                elif port == OUT:
                    tier = outlines.tiers.index(fabric.trunks.index(family))
                    trunk = outlines.trunks_of[tier].start + owner
                    trunks[trunk] = trunks.get(trunk, 1.0) * factor
        enclosures = {
            x: EnclosureFaults(tuple(sorted(nics[x].items())), tuple(sorted(scale_up[x].items())))
            for x in sorted(nics.keys() | scale_up.keys())
        }
        return LinkFaults(enclosures, trunks) if enclosures or trunks else None

    def _links_of(self, part: Component) -> list[tuple[int, int, int]]:
        located = self._fabric.links.locate(self._fabric.links_of(part))
        return list(zip(*(x.tolist() for x in located), strict=True))

    def _nic_slowness(
        self, factors: tuple[tuple[int, float], ...], sending: Sequence[int], mine: Sequence[int]
    ) -> float:
        """How many times longer the chips `mine` take while all chips `sending` send as much.

        Chips and NICs are counted from the start of an enclosure.
        """
        fabric, family = self._fabric, self._fabric.nics
        assert family
        left = dict(factors)
        dead = family.ids(np.array(sorted(x for x, y in factors if not y), np.int64), OUT)

        def loads(chips: Sequence[int], dead: Ints) -> dict[int, float]:
            sent = np.array(chips), np.ones(len(chips))
            links, load = nic_loads(fabric, sent, (NO_INTS, np.empty(0)), dead)
            return dict(zip(family.owner(links).tolist(), load.tolist(), strict=True))

        healthy, now = loads(sending, NO_INTS), loads(sending, dead)
        needs = ((now[nic], left.get(nic, 1.0)) for nic in loads(mine, dead))
        return max(x / y if y else np.inf for x, y in needs) / max(healthy.values())
