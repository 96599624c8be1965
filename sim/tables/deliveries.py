"""Which chips of each site a campaign starts without, and when they arrive."""

from itertools import pairwise
from typing import NamedTuple

from sim.spec.cluster import Cluster
from sim.spec.site_keys import SiteKeys


class LateChips(NamedTuple):
    """A run of chips, counted from the first of their site."""

    first: int
    stop: int
    at_s: float


def late_chips(cluster: Cluster) -> dict[str, list[LateChips]]:
    """By site. A chip that both its site and the cluster list arrives at the later time."""
    found, first = {}, 0
    for name, site in cluster.by_site().items():
        runs = _runs(site, 0) + (_runs(cluster, first) if cluster.sites else [])
        bounds = sorted({min(max(x, 0), site.chips) for run in runs for x in run[:2]})
        pieces = (
            LateChips(a, b, max((x.at_s for x in runs if x.first <= a < x.stop), default=0.0))
            for a, b in pairwise(bounds)
        )
        found[name] = [x for x in pieces if x.at_s]
        first += site.chips
    return found


def _runs(owner: SiteKeys, first: int) -> list[LateChips]:
    runs, stop = [], owner.chips - first
    for delivery in sorted(owner.deliveries, key=lambda x: -x.at):
        chips = owner.chips_delivered(delivery)
        runs.append(LateChips(stop - chips, stop, delivery.at))
        stop -= chips
    return runs
