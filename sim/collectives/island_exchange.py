"""The all-reduce in which the islands of a job meet. Every rank sends an equal slice of it.

Islands may be of unlike hardware, so each makes a call of its own, and the calls start and end
together. An island's call carries all that leaves it, up to the other island's site, and all that
enters it from its own site's edge.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from sim.collectives.loads import RawFlow
from sim.fabric.arrays import NO_LOADS, Ints, Loads, summed
from sim.fabric.fleet import Fleet
from sim.fabric.links import IN, OUT, Down
from sim.fabric.routing.repeats import LoadBlock
from sim.fabric.routing.sends import nic_loads, route
from sim.fabric.topology import Fabric

EXCHANGE_ALGORITHMS = ("ring", "mesh")


@dataclass(frozen=True)
class IslandExchange:
    """Stands for the algorithm of one island's call."""

    key: bytes
    """Equal for exchanges among the same chips."""
    island: int
    algorithm: str
    chips: Sequence[Ints] = field(compare=False, repr=False)
    """Of each island."""
    fleet: Fleet = field(compare=False, repr=False)

    def pairs(self) -> tuple[Ints, Ints]:
        """The islands that send, and those that they send to."""
        count = len(self.chips)
        if self.algorithm == "ring":
            return np.arange(count), (np.arange(count) + 1) % count
        sources, targets = np.nonzero(~np.eye(count, dtype=np.bool_))
        return sources, targets

    @property
    def steps(self) -> int:
        return 2 * (len(self.chips) - 1) if self.algorithm == "ring" else 2

    @property
    def share(self) -> float:
        """Of the call's size, what one island sends to another in all steps."""
        return self.steps / len(self.chips)

    def between_sites(self, down: Down = frozenset()) -> tuple[Loads, float]:
        """All islands' load on the site links, if each is at one site; and the call's latency.

        A ring's steps take its mean hop, and a mesh's its longest.
        """
        fleet, leads = self.fleet, np.array([chips[0] for chips in self.chips])
        sources, targets = self.pairs()
        sites, edges = fleet.site_of(leads), np.array([_latency_out(fleet, x) for x in leads])
        loads, hops = NO_LOADS, (edges[sources] + edges[targets]) / 2
        for pair in np.flatnonzero(sites[sources] == sites[targets]).tolist():
            fabric, ends = (
                fleet.fabric_of(leads[sources[pair]]),
                leads[[[sources[pair]], [targets[pair]]]],
            )
            hops[pair] = route(fabric, *ends * fabric.ranks_per_chip).mean_latency_s
        if graph := fleet.site_graph:
            shares = np.full(len(hops), self.share)
            loads, delay = graph.route(sites[sources], sites[targets], shares, down)
            hops += delay
        return loads, self.steps * float(hops.mean() if self.algorithm == "ring" else hops.max())

    def wire_time(self, size_bytes: float) -> float:
        """How long the busiest site link needs for it."""
        links, load = self.between_sites()[0]
        return size_bytes * float((load / self.fleet.links.capacity(links)).max(initial=0))


def exchange_flow(fabric: Fabric, exchange: IslandExchange, down: Down = frozenset()) -> RawFlow:
    """One island's part."""
    (sources, targets), island = exchange.pairs(), exchange.island
    sent = _one_way(fabric, exchange, targets[sources == island], OUT, down)
    received = _one_way(fabric, exchange, sources[targets == island], IN, down)
    links, load = summed([*sent, *received])
    ranks, steps = len(exchange.chips[island]) * fabric.ranks_per_chip, exchange.steps
    kinds = {fabric.links.families[index].kind for index, _ in fabric.links.by_family(links)}
    hops = [0, 0, steps] if "nic" in kinds else [0, steps, 0]
    return RawFlow(
        {LoadBlock(links, load): 1.0},
        {exchange: exchange.share / ranks},
        np.array([exchange.between_sites(down)[1], *hops]),
        np.zeros(1 + len(hops)),
        0,
        hops[-1],
        frozenset((kind, exchange.algorithm) for kind in kinds),
    )


def _one_way(
    fabric: Fabric, exchange: IslandExchange, peers: Ints, port: int, down: Down
) -> Iterator[Loads]:
    """What leaves an island for these others, or enters it from them. Chips pair off in order."""
    mine, graph = exchange.chips[exchange.island], fabric.site_graph
    each, here = exchange.share / len(mine), exchange.fleet.site_of(mine)
    away = np.zeros(len(mine))
    for peer in (exchange.chips[x] for x in peers.tolist()):
        theirs = peer[np.arange(len(mine)) * len(peer) // len(mine)]
        there = exchange.fleet.site_of(theirs)
        away += each * (far := here != there)
        if graph and port == OUT:
            yield graph.route(here, there, each * far, down)[0]
        own, other = (x[~far] * fabric.ranks_per_chip for x in (mine, theirs))
        sources, targets = (own, other) if port == OUT else (other, own)
        near = route(fabric, sources, targets, each, down)
        inside = fabric.links.are(near.links, "scale_up")
        kept = np.where(inside, port == OUT, fabric.links.locate(near.links)[2] == port)
        yield near.links[kept], near.load[kept]
    if away.any():
        ends_at, dead = [(mine, away), NO_LOADS], np.array(sorted(down), np.int64)
        yield nic_loads(fabric, ends_at[port], ends_at[1 - port], dead)
        for tier, trunks in enumerate(fabric.trunks):
            yield trunks.ids(fabric.group_of(tier, mine), port), away


def _latency_out(fleet: Fleet, chip: int) -> float:
    """Of a chip's NIC and all of its tiers. A send between sites pays half of this at each end."""
    fabric, at = fleet.fabric_of(chip), np.array(chip)
    tiers = (x.latency_at(fabric.group_of(tier, at)) for tier, x in enumerate(fabric.trunks))
    return (fabric.nics.latency if fabric.nics else 0.0) + float(sum(tiers))
