"""The groups and trunks of each tier, over all sites of one kind of hardware."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sim.fabric.arrays import Bools, Floats, Ints
from sim.fabric.numbering import SiteSpan
from sim.spec.cluster import SITE_LEVEL, Cluster
from sim.spec.errors import ScenarioError
from sim.spec.site_keys import Tier

_NEVER_FULL = 1e-6
"""The oversubscription of a hidden trunk."""


class TierGroups(NamedTuple):
    """Each array has an entry for each group."""

    starts: Ints
    """Its first node."""
    nodes: Ints
    capacity: Floats
    latency: Floats
    hidden: Bools


def tier_names(spans: Sequence[SiteSpan], joined: bool) -> list[str]:
    """Innermost first. If they are `joined` to other sites, each site is a group of a last tier."""
    order: TopologicalSorter[str] = TopologicalSorter()
    for span in spans:
        names = [tier.name for tier in span.cluster.tiers]
        for name in names:
            order.add(name)
        for inner, outer in pairwise(names):
            order.add(outer, inner)
    try:
        return [*order.static_order(), *[SITE_LEVEL] * joined]
    except CycleError as error:
        raise ScenarioError(
            f"like sites list the tiers {' and '.join(error.args[1][1:])} in different orders. "
            "List them in one order, innermost first, or give them different names.",
            ("cluster", "sites"),
        ) from None


def tier_groups(spans: Sequence[SiteSpan], names: Sequence[str]) -> TierGroups:
    """Of the first of these tiers. A site that lacks it has hidden groups, like the next tier's."""
    parts = []
    for span in spans:
        site, own = span.cluster, {tier.name: tier for tier in span.cluster.tiers}
        if hidden := names[0] not in own:
            nodes = next((own[name].nodes for name in names if name in own), site.nodes)
            own[names[0]] = Tier(name=names[0], nodes=nodes, oversubscription=_NEVER_FULL)
        tier = own[names[0]]
        sizes = np.array(tier.group_sizes(site.nodes), np.float64)
        starts = (np.cumsum(sizes) - sizes).astype(np.int64)
        each = np.full(len(sizes), tier.latency), np.full(len(sizes), hidden)
        held = np.diff(starts, append=site.nodes)
        parts.append((starts + span.first_node, held, _capacity(site, tier, sizes), *each))
    return TierGroups(*map(np.concatenate, zip(*parts, strict=True)))


def _capacity(site: Cluster, tier: Tier, sizes: Floats) -> Floats:
    assert site.nic
    if tier.uplink:
        return np.full(len(sizes), tier.uplink)
    return sizes * (site.nic.count * site.nic.bandwidth / tier.oversubscription)
