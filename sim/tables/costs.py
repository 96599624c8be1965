"""Dollars, watts and joules, from the use of each site and its prices and power.

A node is paid for whole once it is delivered, whether it works or not. Unless it is down it
draws its idle power, and the rest in proportion to its chips that compute. Switches always draw
theirs.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sim.spec.cluster import Cluster
from sim.spec.money import YEAR_S
from sim.spec.scenario import Scenario
from sim.tables.bill import site_bill
from sim.tables.deliveries import late_chips

SET_A_PRICE = "Set the cluster's `price_per_node_hour`, or its `ownership.node_price`."

_TOTALS = ("cost_usd", "energy_j", "peak_power_w")
_KWH_J = 3.6e6


class ChipRates(NamedTuple):
    """A chip's share of its site's dollars and watts, with `pue`. What is not known is NaN."""

    usd_per_s: float
    """Rent; or the purchase and upkeep."""
    usd_per_j: float
    network_w: float
    idle_w: float
    compute_w: float
    """What it adds to `idle_w` while it computes."""

    def joules(self, chip_s: Any, active_s: Any, down_s: Any = 0.0) -> Any:
        return self.network_w * chip_s + self.idle_w * (chip_s - down_s) + self.compute_w * active_s

    def usd(self, chip_s: Any, joules: Any) -> Any:
        return self.usd_per_s * chip_s + np.where(self.usd_per_j > 0, self.usd_per_j * joules, 0.0)


def slots(site: Cluster) -> int:
    """The chips that its nodes have room for."""
    return site.nodes * site.node_chips


def late_slots(scenario: Scenario) -> dict[str, list[tuple[float, int]]]:
    """By site: when slots begin to be paid for and to draw power, if late, and how many."""
    late, sites = late_chips(scenario.cluster), scenario.cluster.by_site()
    return {
        name: [
            (x.at_s, (slots(site) if x.stop == site.chips else x.stop) - x.first)
            for x in late[name]
            if scenario.campaign
        ]
        for name, site in sites.items()
    }


def chip_rates(cluster: Cluster) -> dict[str, ChipRates]:
    """By site."""
    found = {}
    for name, site in cluster.by_site().items():
        price, owned = site.price_per_node_hour, site.ownership
        usd_per_s = math.nan if price is None else price / 3600 / site.node_chips
        if owned:
            lives = {"facility": owned.facility_life}
            items = site_bill(cluster, name, site)
            paid = (owned.annuity_per_s(x.price_usd, lives.get(x.item, owned.life)) for x in items)
            usd_per_s = (sum(paid) + owned.upkeep_per_year / YEAR_S) / slots(site)
        rated = math.nan if site.power_per_node is None else site.power_per_node
        idle = rated if site.idle_power_per_node is None else site.idle_power_per_node
        found[name] = ChipRates(
            usd_per_s,
            owned.electricity_per_kwh / _KWH_J if owned else 0.0,
            sum(site.switching_power_w) * site.pue / slots(site),
            idle * site.pue / site.node_chips,
            (rated - idle) * site.pue / site.node_chips,
        )
    return found


def cluster_rates(cluster: Cluster, utilisation: float = 1.0) -> tuple[float, float]:
    """The whole cluster's dollars a second, with this share of its chips computing, and its rated
    watts. NaN if unknown."""
    usd_per_s = watts = 0.0
    for site, rates in zip(cluster.by_site().values(), chip_rates(cluster).values(), strict=True):
        usd_per_s += float(
            rates.usd(slots(site), rates.joules(slots(site), utilisation * site.chips))
        )
        watts += rates.joules(slots(site), slots(site))
    return usd_per_s, watts


def undelivered_usd(scenario: Scenario, start_s: float, end_s: float) -> float:
    """What is not paid between these times, for idle chips that have yet to arrive."""
    saved, rates = 0.0, chip_rates(scenario.cluster)
    for name, late in late_slots(scenario).items():
        if chip_s := sum(max(min(at_s, end_s) - start_s, 0.0) * count for at_s, count in late):
            saved += float(rates[name].usd(chip_s, rates[name].joules(chip_s, 0.0)))
    return saved


def is_priced(cluster: Cluster) -> bool:
    """Whether its cost can be ranked: it is known, and counts no bought nodes as free."""
    bought = (site.ownership for site in cluster.by_site().values() if site.ownership)
    return all(x.node_price is not None for x in bought) and cluster_rates(cluster)[0] >= 0


def site_rows(
    scenario: Scenario, simulated_s: float, use: pd.DataFrame
) -> Iterator[dict[str, Any]]:
    """The rows of `sites`. `use` has a row for each `SiteUse`."""
    cluster, late = scenario.cluster, late_slots(scenario)
    for (name, site), rates in zip(
        cluster.by_site().items(), chip_rates(cluster).values(), strict=True
    ):
        own = use[use["site"] == name]
        paid_s, down_s = slots(site) * simulated_s, own["chip_s"][own["job"].isna()].sum()
        paid_s -= sum(min(at_s, simulated_s) * count for at_s, count in late[name])
        joules = rates.joules(paid_s, own["active_s"].sum(), down_s)
        yield {
            "site": name,
            "system": site.system,
            "chips": site.chips,
            "utilisation": own["compute_s"].sum() / (site.chips * simulated_s or math.inf),
            "peak_power_w": site.peak_power_w,
            "energy_j": joules,
            "cost_usd": float(rates.usd(paid_s, joules)),
        }


def cluster_costs(sites: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The summary's totals. One is None if any site lacks its price or its power."""
    totals = {key: float(np.array([x[key] for x in sites], np.float64).sum()) for key in _TOTALS}
    return {key: None if math.isnan(value) else value for key, value in totals.items()}


def with_job_costs(scenario: Scenario, jobs: pd.DataFrame, use: pd.DataFrame) -> pd.DataFrame:
    """The `jobs` table with the cost and the energy of the chips that each job held."""
    by_site, held = chip_rates(scenario.cluster), use[use["job"].notna()]
    table = np.array(list(by_site.values()))
    rates = ChipRates(*table[pd.Index(list(by_site)).get_indexer(pd.Index(held["site"]))].T)
    chip_s, active_s = (held[x].to_numpy(np.float64) for x in ("chip_s", "active_s"))
    rows, drawn = (
        pd.Index(jobs["name"]).get_indexer(pd.Index(held["job"])),
        rates.joules(chip_s, active_s),
    )
    # A job that held nothing cost nothing, if anything has a price.
    nothing = ChipRates(*np.where(np.isnan(table).all(axis=0), np.nan, 0.0))
    usd = np.bincount(rows, rates.usd(chip_s, drawn), len(jobs)) + nothing.usd_per_s
    joules = np.bincount(rows, drawn, len(jobs)) + nothing.idle_w
    # A campaign charges a token with all that the job held; a replay, with a steady step's chips.
    if scenario.campaign:
        tokens = jobs["steps_done"] * jobs["tokens_per_s"] * jobs["step_time_s"]
    else:
        tokens = jobs["tokens_per_s"] * (jobs["end_s"] - jobs["start_s"])
    return jobs.assign(
        cost_usd=usd,
        energy_j=joules,
        cost_per_million_tokens_usd=(1e6 * usd / tokens).replace(np.inf, np.nan),
    )
