"""What a clique's call puts on the links: its outline is routed on a fabric made to fit."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from sim.campaign.step_cost.cliques import CliqueKind
from sim.campaign.step_cost.crossing import Crossing
from sim.campaign.step_cost.outlines import Outline, Outlines, members_by_group
from sim.collectives.costs import Flow, phase_time
from sim.collectives.planner import Choice, Planner
from sim.engine.cache import CACHE, digest, network_key
from sim.fabric.arrays import Floats, Ints, Loads, factorize, members, summed
from sim.fabric.links import Down
from sim.fabric.routing.symmetry import shapes, translate
from sim.fabric.topology import Fabric
from sim.spec.cluster import Cluster
from sim.workloads.program import Collective

ScaleUpLink = tuple[int, int, int]
"""A dimension, a chip counted from the start of its enclosure, and a port."""
_KEPT_ENDPOINTS = 1 << 19
"""How many the outlines whose planners are kept may have in all. It changes only the speed."""


class PhaseNeeds(NamedTuple):
    """One phase on the busiest link of each kind, for each byte of the call, with all groups on."""

    latency_s: float
    overlapped: bool
    inside_s: float
    """On scale-up links and on-chip ports."""
    nic_s: float
    trunk_bytes: tuple[float, ...]
    """For each tier in which placement matters."""


@dataclass(frozen=True, eq=False)
class CliqueLoads:
    """One call of all groups of a clique."""

    phases: tuple[PhaseNeeds, ...]
    inside: tuple[Loads, ...]
    """For each phase, the seconds for a byte on each scale-up link of the first enclosure."""
    trunk_bytes: tuple[float, ...]
    """Over all phases, on the busiest trunk of each tier."""
    shares: tuple[tuple[Floats, Floats], ...]
    """For the NICs of an enclosure, then each tier's trunks: by how many slots a part has, in
    order, its load as a share of the busiest part's."""
    fabric: Fabric

    def times(
        self,
        size_bytes: float,
        nic_factor: float,
        trunk_s_per_byte: Sequence[float],
        inside_s: Sequence[float] | None = None,
    ) -> tuple[float, float, float, float]:
        """The call's seconds: in all, moving bytes between domains, on its busiest NIC, and
        on trunks if it used them throughout as hard as it does at the most."""
        total = network = nic = crossed = peak = 0.0
        for index, (latency, overlapped, inside, on_nic, on_trunks) in enumerate(self.phases):
            need = max(inside, inside_s[index]) if inside_s else inside
            if on_nic:
                on_nic *= nic_factor
                trunks = (x * y for x, y in zip(on_trunks, trunk_s_per_byte, strict=True) if x)
                need = max(need, on_nic, *trunks)
                network, nic = network + need * size_bytes, nic + on_nic * size_bytes
                crossed, peak = crossed + sum(on_trunks), max(peak, sum(on_trunks) / need)
            total += phase_time(latency, need * size_bytes, overlapped)
        return total, network, nic, crossed * size_bytes / peak if peak else 0.0

    def size(self) -> int:
        """About how many bytes it holds, with its share of the fabric."""
        return sum(2 * links.nbytes for links, _ in self.inside) + 20_000

    def inside_with(self, factors: dict[ScaleUpLink, float]) -> list[float]:
        """For each phase, the seconds for a byte on the worst of these slow or dead links."""
        ids = _ids(self.fabric, list(factors))
        found = []
        for links, seconds in self.inside:
            needs = dict(zip(links.tolist(), seconds.tolist(), strict=True))
            slowed = (
                (needs[x], y) for x, y in zip(ids, factors.values(), strict=True) if x in needs
            )
            found.append(max((x / y if y else np.inf for x, y in slowed), default=0.0))
        return found


class _Stand(NamedTuple):
    """An outline's groups, placed on its fabric."""

    planner: Planner
    endpoints: Ints
    by_shape: list[Ints]
    network: Hashable


class OutlineRouter:
    """Routes each outline once for each algorithm. Later campaigns find the loads in the cache."""

    def __init__(self, outlines: Outlines, between: Crossing | None) -> None:
        self._outlines, self._fabric, self._between = outlines, outlines.fabric, between
        self._crowd, self._clusters = cache(self._new_crowd), cache(self._new_cluster)
        self._stands: dict[Hashable, _Stand] = {}
        self._by_choice: dict[Hashable, CliqueLoads] = {}

    def loads(
        self,
        outline: Outline,
        kind: CliqueKind,
        call: Collective,
        dead: tuple[ScaleUpLink, ...] = (),
    ) -> CliqueLoads:
        """With these links of the first enclosure down."""
        crowd, (_, network) = self._crowd(outline, kind), self._cluster(outline)
        lying = outline.pattern.shape, digest(outline.pattern), outline.counts[0], outline.shuffled
        key = "outline", network, lying, kind.key, crowd, call.op, call.size_bytes, dead

        def route() -> CliqueLoads:
            stand = self._stand(outline, kind)
            examples = (stand.endpoints[rows[0]] for rows in stand.by_shape)
            choose = partial(stand.planner.choose, call.op, call.size_bytes, call.algorithm)
            choices = tuple(choose(x, crowd) for x in examples)
            chosen = (outline, kind.key, choices, dead)
            if chosen not in self._by_choice:
                phases = _route(stand, choices, frozenset(_ids(stand.planner.fabric, dead)))
                self._by_choice[chosen] = self._summarise(outline, stand, phases)
            return self._by_choice[chosen]

        return CACHE.get((key, str(call.algorithm)), route, CliqueLoads.size)

    def _new_crowd(self, outline: Outline, kind: CliqueKind) -> tuple[int, ...]:
        """`Planner.crowd`, if like cliques fill the tier groups that this one is in."""
        fabric, found = self._fabric, []
        for level, tier in enumerate(self._outlines.tiers, 1):
            nodes = np.diff(fabric.tier_starts[tier], append=fabric.nodes).max()
            room = nodes * fabric.node_chips * fabric.ranks_per_chip // outline.pattern.shape[1]
            cliques = min(max(int(room // members_by_group(outline, level).max()), 1), kind.count)
            crosses = len(outline.counts[level]) > 1
            found.append(cliques * len(kind.offsets) if crosses else 1)
        return tuple(found)

    def _stand(self, outline: Outline, kind: CliqueKind) -> _Stand:
        if (outline, kind.key) not in self._stands:
            counts = np.array(outline.counts[0])
            enclosure = np.repeat(np.arange(len(counts)), counts)
            within = np.arange(len(enclosure)) - np.repeat(np.cumsum(counts) - counts, counts)
            slots = outline.pattern[within] + enclosure[:, None] * self._outlines.enclosure_ranks
            rng = np.random.default_rng(0)  # the same outline must always give the same placement
            moved = rng.choice(len(slots), round(outline.shuffled * len(slots)), replace=False)
            slots[np.sort(moved)] = slots[moved]
            endpoints = slots[:, kind.offsets].transpose(1, 0, 2).reshape(len(kind.offsets), -1)
            cluster, network = self._cluster(outline)
            same = (x.planner for x in self._stands.values() if x.network == network)
            planner = next(same, None) or Planner(Fabric(cluster, joins_sites=bool(self._between)))
            while sum(x.endpoints.size for x in self._stands.values()) > _KEPT_ENDPOINTS:
                del self._stands[next(iter(self._stands))]
            alike = members(factorize(shapes(planner.fabric, endpoints)))
            by_shape = [rows for _, rows in alike]
            self._stands[outline, kind.key] = _Stand(planner, endpoints, by_shape, network)
        return self._stands[outline, kind.key]

    def _cluster(self, outline: Outline) -> tuple[Cluster, Hashable]:
        """One like the real one with just an outline's enclosures and tier groups, and its key."""
        return self._clusters(len(outline.counts[0]), outline.counts[1:])

    def _new_cluster(
        self, enclosures: int, tier_counts: tuple[tuple[int, ...], ...]
    ) -> tuple[Cluster, Hashable]:
        fabric, size = self._fabric, self._outlines.enclosure_chips
        nodes, tiers = np.full(enclosures, size // fabric.node_chips), []
        for tier, counts in zip(self._outlines.tiers, tier_counts, strict=True):
            nodes = np.add.reduceat(nodes, np.cumsum(counts) - counts)
            uplink = float(np.min(fabric.trunks[tier].capacity))
            changes = {"nodes": tuple(nodes.tolist()), "uplink": uplink}
            tiers.append(fabric.cluster.tiers[tier].model_copy(update=changes))
        if between := self._between:
            changes = {"uplink": between.bandwidth, "latency": between.latency_s}
            tiers[-1] = tiers[-1].model_copy(update=changes)
        wiring = {"scale_up": fabric.domain.dimensions, "sliced": False, "tiers": tuple(tiers)}
        cluster = fabric.cluster.model_copy(update=wiring | {"chips": enclosures * size})
        return cluster, (network_key(cluster), bool(between))

    def _summarise(
        self, outline: Outline, stand: _Stand, phases: list[list[tuple[Flow, Ints]]]
    ) -> CliqueLoads:
        fabric, size = stand.planner.fabric, self._outlines.enclosure_chips
        on_nics = np.zeros(fabric.nics.count if fabric.nics else 0)
        on_trunks = [np.zeros(x.count) for x in fabric.trunks]
        needs, inside = [], []
        for flows in phases:
            links, busy = summed((links, flow.busy(fabric)) for flow, links in flows)
            seconds = busy / fabric.links.capacity(links)
            local = fabric.links.are(links, "scale_up", "on_chip")
            first = fabric.links.are(links, "scale_up")
            first[first] = fabric.links.locate(links[first])[1] < size
            inside.append((links[first], seconds[first]))
            most = []
            families = [fabric.nics, *fabric.trunks] if fabric.nics else []
            for family, total in zip(families, [on_nics, *on_trunks], strict=False):
                mine = family.within(links)
                total.reshape(-1, 2)[family.owner(links[mine]), family.port(links[mine])] += busy[
                    mine
                ]
                most.append(float((seconds if family.kind == "nic" else busy)[mine].max(initial=0)))
            latency = max(flow.latency_s for flow, _ in flows)
            nic_s, *trunks = most or [0.0]
            inside_s = float(seconds[local].max(initial=0))
            needs.append(
                PhaseNeeds(latency, flows[0][0].overlapped, inside_s, nic_s, tuple(trunks))
            )
        shares = []
        for level, total in enumerate([on_nics, *on_trunks]):
            slots = members_by_group(outline, level)
            by_part = total.reshape(len(slots), -1).max(axis=1, initial=0.0)
            sizes, which = np.unique(slots, return_inverse=True)
            most_by_size = np.zeros(len(sizes))
            np.maximum.at(most_by_size, which, by_part)
            shares.append((sizes, most_by_size / (by_part.max() or 1.0)))
        busiest = tuple(float(total.max()) for total in on_trunks)
        return CliqueLoads(tuple(needs), tuple(inside), busiest, tuple(shares), fabric)


def _route(stand: _Stand, choices: Sequence[Choice], down: Down) -> list[list[tuple[Flow, Ints]]]:
    """For each phase: each flow in it, and its links in a row for each group that makes it."""
    phases: list[list[tuple[Flow, Ints]]] = []
    for choice, rows in zip(choices, stand.by_shape, strict=True):
        for routed in _routes(stand.planner, choice, stand.endpoints[rows], down):
            phases += [[] for _ in range(len(routed) - len(phases))]
            for phase, flow in zip(phases, routed, strict=False):
                phase.append(flow)
    return phases


def _routes(
    planner: Planner, choice: Choice, groups: Ints, down: Down
) -> Iterator[list[tuple[Flow, Ints]]]:
    """Groups of one shape share a route, but for those that must go round a dead link."""
    flows = planner.flows(choice, groups[0])
    links = [translate(planner.fabric, flow.links, groups[0], groups) for flow in flows]
    cut = np.zeros(len(groups), np.bool_)
    for some in links if down else ():
        cut |= np.isin(some, list(down)).any(axis=1)
    yield [(flow, some[~cut] if down else some) for flow, some in zip(flows, links, strict=True)]
    for group in groups[cut]:
        yield [(flow, flow.links[None]) for flow in planner.flows(choice, group, down)]


def _ids(fabric: Fabric, links: Sequence[ScaleUpLink]) -> list[int]:
    return [int(fabric.links.scale_up[d].ids(np.array(chip), port)) for d, chip, port in links]
