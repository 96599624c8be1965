"""The route of one process group: the load of each phase of its calls on each link that it uses."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from sim.collectives.planner import Choice, Flow
from sim.fabric.arrays import (
    NO_INTS,
    Floats,
    Hashes,
    Ints,
    factorize,
    firsts,
    looked_up,
    mixed,
    rounded,
    union,
)
from sim.fabric.routing.sends import nics_of
from sim.fabric.topology import Fabric

SlabUse = Literal["alone", "even", "shared"]
"""A group has its slabs to itself; or all groups in them load each rail alike; or neither."""


@dataclass(frozen=True, eq=False)
class PhaseLoad:
    """One flow's load on the links of a `GroupRoute`, for each byte of the call's size."""

    flow: Flow
    columns: Ints
    """Where its links are in `GroupRoute.links`."""
    amounts: Floats
    """Two rows: the payload on each, and the capacity that it takes at the library's efficiency."""
    seconds_per_byte: float
    """On healthy links with no other traffic."""

    @property
    def payload(self) -> Floats:
        payload: Floats = self.amounts[0]
        return payload

    @property
    def busy(self) -> Floats:
        busy: Floats = self.amounts[1]
        return busy

    def amounts_at(self, columns: Ints) -> Floats:
        """`amounts` for these columns of the route, which it need not use."""
        if not self.columns.size:
            return np.zeros((2, len(columns)))
        return looked_up(columns, self.columns, self.amounts)


@dataclass(frozen=True, eq=False)
class CallRoute:
    """How a group makes the calls of one pattern: the algorithm, and its phases in order."""

    choice: Choice
    flows: tuple[Flow, ...]
    phases: tuple[PhaseLoad, ...]

    @cached_property
    def outline(self) -> list[bool]:
        """Whether each phase loads any link."""
        return [bool(flow.links.size) for flow in self.flows]


@dataclass(frozen=True, eq=False)
class GroupRoute:
    """All calls of one group, by pattern, over the links that any of them uses."""

    endpoints: Ints
    """Of the group that was routed."""
    links: Ints
    calls: tuple[CallRoute, ...]
    copies: Ints | None = None
    """How many like links each of its links stands for, if not one."""
    for_rails: "tuple[GroupRoute, Ints] | None" = None
    """If it carries the load of several rails: one rail's route, and how many use each link."""

    @property
    def users(self) -> Ints:
        """How many groups' loads it has on each link."""
        return self.for_rails[1] if self.for_rails else np.ones(len(self.links), np.int64)

    def array_bytes(self) -> int:
        """Roughly the memory that it holds."""
        loads = sum(flow.links.nbytes for call in self.calls for flow in call.flows)
        return self.endpoints.nbytes + 2 * self.links.nbytes + 5 * loads

    @cached_property
    def link_colours(self) -> Hashes:
        """Equal for links on which one group puts the same. Odd, so products never vanish."""
        if self.for_rails:
            return self.for_rails[0].link_colours
        colours = np.zeros(len(self.links), np.uint64)
        for pattern, call in enumerate(self.calls):
            for index, phase in enumerate(call.phases):
                colours[phase.columns] += mixed(phase.payload, pattern << 20 | index)
        return mixed(colours) | np.uint64(1)

    @cached_property
    def colour(self) -> int:
        """Equal for routes that differ in nothing but their links."""
        terms = [
            (pattern, x.lead, x.latency_s, x.overlapped, *sorted(x.efficiency.values()))
            for pattern, call in enumerate(self.calls)
            for x in call.flows
        ]
        values = rounded(np.array([value for term in terms for value in term], np.float64))
        return int(mixed(mixed(values) + np.arange(len(values), dtype=np.uint64)).sum())


def group_route(
    fabric: Fabric, endpoints: Ints, calls: Sequence[tuple[Choice, tuple[Flow, ...]]]
) -> GroupRoute:
    # A round of a reduce-scatter and its mirror in the all-gather have one load, and share arrays.
    def key(flow: Flow) -> Hashable:
        return id(flow.links), id(flow.load), *sorted(flow.efficiency.items())

    different = {key(flow): flow for _, flows in calls for flow in flows}
    links, places = union([flow.links for flow in different.values()])

    def load_of(flow: Flow, columns: Ints) -> PhaseLoad:
        payload = rounded(np.asarray(flow.load, np.float64))
        busy = flow.busy(fabric, payload)
        slowest = float((busy / fabric.links.capacity(flow.links)).max(initial=0.0))
        return PhaseLoad(flow, columns, np.array([payload, busy]), slowest)

    loads = dict(zip(different, map(load_of, different.values(), places), strict=True))

    def phase(flow: Flow) -> PhaseLoad:
        return replace(loads[key(flow)], flow=flow)

    routes = (CallRoute(choice, flows, tuple(map(phase, flows))) for choice, flows in calls)
    return GroupRoute(endpoints, links, tuple(routes))


def thinned(
    fabric: Fabric, route: GroupRoute, slab_chips: int, inside: SlabUse, stand_in: tuple[int, ...]
) -> GroupRoute:
    """The same route, with one link standing for like ones.

    Inside its slabs that depends on their use. Between slabs, the first rail's links stand for
    those of all rails, and a kept rail's NICs for those of the rails whose `stand_in` it is.
    """
    kept, copies = [NO_INTS], [NO_INTS]  # ranks of one chip may use no link at all
    for index, part in fabric.links.by_family(route.links):
        family, links = fabric.links.families[index], route.links[part]
        if family.kind == "nic" and len(stand_in) > 1:
            kinds = _nics_apart(fabric, links, np.array(stand_in))
        elif _joins_slabs(fabric, index, slab_chips):
            kinds = _rails_apart(fabric, links, index, slab_chips)
        elif inside == "shared" or family.kind in ("nic", "trunk", "site_link"):
            kinds = np.arange(len(links))
        elif inside == "even":
            kinds = _rails_apart(fabric, links, index, slab_chips)
        else:
            kinds = factorize(route.link_colours[part])
        kept.append(part.start + firsts(kinds))
        copies.append(np.bincount(kinds))
    columns = np.concatenate(kept)
    moved_to = np.full(len(route.links), -1)
    moved_to[columns] = np.arange(len(columns))

    def on_kept(phase: PhaseLoad) -> PhaseLoad:
        places = moved_to[phase.columns]
        if (stays := places >= 0).all():  # its amounts, which may be large, need no copy
            return replace(phase, columns=places)
        return replace(phase, columns=places[stays], amounts=phase.amounts[:, stays])

    calls = (replace(x, phases=tuple(map(on_kept, x.phases))) for x in route.calls)
    return GroupRoute(route.endpoints, route.links[columns], tuple(calls), np.concatenate(copies))


def loads_rails_evenly(
    fabric: Fabric, route: GroupRoute, slab_chips: int, inside: bool = False
) -> bool:
    """Whether a group puts the same on every rail's links between slabs, or on those `inside`."""
    ranks = slab_chips * fabric.ranks_per_chip
    for index, part in fabric.links.by_family(route.links):
        kind, links = fabric.links.families[index].kind, route.links[part]
        between = kind == "nic" or _joins_slabs(fabric, index, slab_chips)
        if kind in ("trunk", "site_link") or inside == between:
            continue
        if kind == "nic":
            kinds = _nics_apart(fabric, links, np.zeros(ranks, np.int64))
            each = ranks // fabric.ranks_on_nic
        else:
            kinds = _rails_apart(fabric, links, index, slab_chips)
            each = ranks if kind == "on_chip" else slab_chips
        colours, on_all = route.link_colours[part], (np.bincount(kinds) == each).all()
        if not (on_all and (colours == colours[firsts(kinds)][kinds]).all()):
            return False
    return True


def _joins_slabs(fabric: Fabric, index: int, slab_chips: int) -> bool:
    """Whether a family's links join the slabs of a domain."""
    family = fabric.links.families[index]
    return family.kind == "scale_up" and fabric.domain.strides[index] >= slab_chips


def _rails_apart(fabric: Fabric, links: Ints, index: int, slab_chips: int) -> Ints:
    """Numbers some links of a family in a domain: those that differ only in rail are equal."""
    family = fabric.links.families[index]
    owners = slab_chips * (fabric.ranks_per_chip if family.kind == "on_chip" else 1)
    return factorize(family.owner(links) // owners * family.ports + family.port(links))


def _nics_apart(fabric: Fabric, links: Ints, stand_in: Ints) -> Ints:
    """Numbers NICs' links: those that differ only in rails with one `stand_in` are equal."""
    nics, on_chip = nics_of(fabric), max(fabric.node_nics // fabric.node_chips, 1)
    owners, width = nics.owner(links), len(stand_in)
    first_ranks = owners * fabric.node_chips // fabric.node_nics * fabric.ranks_per_chip
    slab, rail = np.divmod(first_ranks, width)
    kept = (slab * width + stand_in[rail]) * on_chip + owners % on_chip
    return factorize(kept * nics.ports + nics.port(links))


def for_rails(fabric: Fabric, route: GroupRoute, rails: int) -> GroupRoute:
    """For a group that stands for so many rails: the load of them all, on links that do too."""
    users = np.where(fabric.links.are(route.links, "nic"), fabric.ranks_on_nic, rails)
    users[fabric.links.are(route.links, "scale_up")] = fabric.ranks_per_chip

    def scaled(phase: PhaseLoad) -> PhaseLoad:
        return replace(phase, amounts=phase.amounts * users[phase.columns])

    calls = (replace(x, phases=tuple(map(scaled, x.phases))) for x in route.calls)
    return GroupRoute(route.endpoints, route.links, tuple(calls), rails // users, (route, users))
