"""Which of a cluster's sites a view is about, and how to say what they have."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from sim.spec.cluster import Cluster
from sim.views import formats as f


def chips_in_words(cluster: Cluster) -> str:
    """Such as "1,024 trainium2 chips in 64 nodes (trn2-ultraserver)"."""
    sites, chips = cluster.by_site().values(), Counter[str]()
    for site in sites:
        chips[site.chip.name] += site.chips
    kinds = (f.counted(n, "chip" if x == "chip" else f"{x} chip") for x, n in chips.items())
    systems = ", ".join(dict.fromkeys(site.system or "ideal" for site in sites))
    where = f" at {len(sites)} sites" * (len(sites) > 1)
    return f"{' and '.join(kinds)} in {f.counted(cluster.nodes, 'node')}{where} ({systems})"


def rank_memory(cluster: Cluster, job: Mapping[str, Any]) -> float:
    """The least that any rank has, of the job with this row of `jobs`."""
    at, sites = f", {job.get('sites')}, ", cluster.by_site()
    own = [site for name, site in sites.items() if f", {name}, " in at] or sites.values()
    return min(site.rank_memory for site in own)
