"""What a cluster's parts cost to buy, and what they draw."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from sim.spec.cluster import Cluster
from sim.spec.names import quote


class BillItem(NamedTuple):
    item: str
    units: float
    price_usd: float
    """NaN for nodes that are rented."""
    power_w: float


def site_bill(cluster: Cluster, name: str, site: Cluster) -> list[BillItem]:
    """Of one of a cluster's sites. The facility's power is all that `pue` adds."""
    owned, (switches, optics) = site.ownership, site.switch_counts
    nodes_w = math.nan if site.power_per_node is None else site.nodes * site.power_per_node
    nodes_usd = site.nodes * (owned.node_price or 0.0) if owned else math.nan
    items, network_w = [BillItem("nodes", site.nodes, nodes_usd, nodes_w)], site.switching_power_w
    if each := site.switching:
        items += [
            BillItem("switches", switches, switches * each.radix * each.port_price, network_w[0]),
            BillItem("optics", optics, optics * each.optic_price, network_w[1]),
        ]
    if ends := sum(name in link.between for link in cluster.site_links):
        items.append(BillItem("site_links", ends / 2, cluster.site_link_price(name), 0.0))
    rated_w = nodes_w + sum(network_w)
    price = owned.facility_price_per_mw if owned else math.nan
    return [
        *items,
        BillItem("facility", 1, price and price * rated_w / 1e6, rated_w * (site.pue - 1)),
    ]


def bill_rows(cluster: Cluster) -> list[dict[str, Any]]:
    """The rows of `bill`: each item, summed over the sites. Rented sites add no price to it."""
    items: dict[str, list[BillItem]] = {}
    for name, site in cluster.by_site().items():
        for item in site_bill(cluster, name, site):
            items.setdefault(item.item, []).append(item)
    rows = []
    for name, some in sorted(items.items(), key=lambda pair: pair[0] == "facility"):
        prices = [x.price_usd for x in some if not math.isnan(x.price_usd)]
        count, power_w = round(sum(x.units for x in some)), sum(x.power_w for x in some)
        price = sum(prices) if prices else math.nan
        rows.append({"item": name, "count": count, "price_usd": price, "power_w": power_w})
    return rows


def capex(cluster: Cluster) -> float | None:
    """The sum of the bill's prices, or None if nothing is bought."""
    sites = cluster.by_site().values()
    bought = any(x.ownership or x.switching for x in sites)
    prices = (row["price_usd"] for row in bill_rows(cluster))
    total = float(sum(x for x in prices if not math.isnan(x)))
    return total if bought or total else None


def price_notes(cluster: Cluster) -> Iterator[str]:
    """Which prices a cost lacks, and which that are given it leaves out."""
    sites = cluster.by_site()
    for name, site in sites.items():
        where = f"site {quote(name)}" if cluster.sites else "the cluster"
        if (owned := site.ownership) is None:
            if site.system and site.price_per_node_hour is None:
                yield (
                    f"No price is known for {quote(site.system)}, so there is no cost. Set "
                    "`price_per_node_hour` to rent it, or `ownership` to buy it."
                )
            if any(x.price_usd > 0 for x in site_bill(cluster, name, site)):
                yield (
                    f"The nodes of {where} are rented, so its switches and links are in "
                    "`capex_usd`, but not in `cost_usd`. Add `ownership` to count them."
                )
            continue
        if owned.node_price is None:
            yield (
                f"The nodes of {where} count as free, since the catalog has no price for buying "
                "them. Set `ownership.node_price`."
            )
        if site.power_per_node is None and (
            owned.facility_price_per_mw or owned.electricity_per_kwh
        ):
            yield f"The cost of {where} needs its power, which is not known. Set `power_per_node`."
