"""An all-to-all of tokens that crosses the network once for each domain that a token goes to.

A token goes through the NIC to the rank at the same place in each domain that has any of its
experts, and from there over the scale-up links to each of those experts. The combine runs the same
way backwards, and sums in the domain. Chunks of tokens stream through both hops, so they are one
flow.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, product

import numpy as np

from sim.collectives.group import Group
from sim.collectives.hierarchy import LevelOp, Subgroups
from sim.collectives.loads import PhaseRouter, RawFlow, merged
from sim.collectives.phase import Phase
from sim.fabric.arrays import Floats, Ints, members
from sim.fabric.links import Down


@dataclass(frozen=True)
class TokenRouting:
    """Stands for an all-to-all's algorithm. The call's size is `top_k` copies of each token.

    Every set of `top_k` experts that lies in at most `max_domains` domains is equally likely.
    """

    experts: int
    """On each member."""
    top_k: int
    max_domains: int | None = None
    returning: bool = False
    """Whether it is the combine."""


def deduplicated_flow(group: Group, routing: TokenRouting, down: Down = frozenset()) -> RawFlow:
    """Of a group that spans several domains."""
    domains, router = _domains_by_size(group), PhaseRouter(group, down)
    reach = _reach(group, routing)
    crossings = [
        _crossings(domains[here], domains[there], reach[there] / routing.top_k)
        for here, there in product(domains, repeat=2)
    ]
    sources, targets, share = map(np.concatenate, zip(*crossings, strict=True))
    across = Phase(*((targets, sources) if routing.returning else (sources, targets)), share)
    inside = [
        (Subgroups.unsharded(rows), [Phase(share=1 / n)]) for n, rows in domains.items() if n > 1
    ]
    hops = [(Subgroups.unsharded(np.arange(group.size)[None]), [across])], inside
    level_ops = (LevelOp("mesh", "all_to_all", work) for work in hops)
    flow = merged([x for level_op in level_ops for x in router.raw_flows(level_op, streamed=False)])
    return replace(flow, messages=float(np.bincount(sources).max()))


def least_share(group: Group, routing: TokenRouting) -> float:
    """Of what a plain all-to-all brings into a domain, the least share that is left."""
    reach = _reach(group, routing)
    return min(1.0, *(chance * group.size / (routing.top_k * n) for n, chance in reach.items()))


def _domains_by_size(group: Group) -> dict[int, Ints]:
    """By how many members a domain has: a row of members for each such domain."""
    starts = group.cells[group.nic_level]
    sizes = np.diff(starts, append=group.size)
    return {n: group.order[starts[rows, None] + np.arange(n)] for n, rows in members(sizes)}


def _reach(group: Group, routing: TokenRouting) -> dict[int, float]:
    """By how many members a domain has: the chance that a token goes there."""
    domains, each = _domains_by_size(group), routing.experts
    held = tuple(n * each for n in sorted(domains, reverse=True) for _ in domains[n])
    top_k = min(routing.top_k, sum(held))  # a campaign's outline may have fewer members
    # Where chips are so scattered that the limit cannot be met, a token goes to as few as it can.
    fewest = 1 + sum(total < top_k for total in accumulate(held))
    limit = max(routing.max_domains or len(held), fewest)

    def chance(index: int) -> float:
        avoiding = _choices(held[:index] + held[index + 1 :], top_k, limit)
        return 1 - avoiding / _choices(held, top_k, limit)

    return {n: chance(held.index(n * each)) for n in domains}


@lru_cache(maxsize=1024)
def _choices(held: tuple[int, ...], top_k: int, limit: int) -> int:
    """The sets of `top_k` experts in at most `limit` of some domains, which hold so many each."""
    if limit >= min(top_k, len(held)):
        return math.comb(sum(held), top_k)
    ways = np.zeros((limit + 1, top_k + 1), object)  # by domains used and experts picked
    ways[0, 0] = 1
    for experts in held:
        before = ways.copy()
        for picked in range(1, min(experts, top_k) + 1):
            ways[1:, picked:] += math.comb(experts, picked) * before[:-1, :-picked]
    return int(ways[:, top_k].sum())


def _crossings(here: Ints, there: Ints, share: float) -> tuple[Ints, Ints, Floats]:
    """The sources, targets and shares of the sends from each row of `here` to each other `there`.

    Laid end to end, the members of both rows cover one length, and send where they overlap. So
    rows of one size pair off, and otherwise every target still gets the same.
    """
    senders, receivers = here.shape[1], there.shape[1]
    starts = np.union1d(np.arange(senders) * receivers, np.arange(receivers) * senders)
    overlap = np.diff(starts, append=senders * receivers) / receivers
    one, other = np.nonzero(here[:, :1] != there[:, 0])
    sources, targets = here[one][:, starts // receivers], there[other][:, starts // senders]
    return sources.ravel(), targets.ravel(), np.tile(share * overlap, len(one))
