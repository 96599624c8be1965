"""Dollars, watts and joules, from the ledger and the system's price and power.

A node is paid for whole, whether it works or not. It draws its rated power unless it is down.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

from sim.spec.cluster import Cluster
from sim.spec.scenario import Scenario


def _rates(cluster: Cluster) -> tuple[float, float]:
    """A chip's share of its node's dollars a second, and of its watts; NaN if unknown."""
    price, power = cluster.price_per_node_hour, cluster.power_per_node
    return (
        math.nan if price is None else price / 3600 / cluster.node_chips,
        math.nan if power is None else power * cluster.pue / cluster.node_chips,
    )


def cluster_costs(cluster: Cluster, simulated_s: float, breakdown: pd.DataFrame) -> dict[str, Any]:
    """The summary's `cost_usd`, `energy_j` and `peak_power_w`; None without a price or a power."""
    usd_per_s, watts = _rates(cluster)
    slots = cluster.nodes * cluster.node_chips
    dead = breakdown["job"].isna() & (breakdown["category"] == "down")
    costs = {
        "cost_usd": usd_per_s * slots * simulated_s,
        "energy_j": watts * (slots * simulated_s - float(breakdown["chip_s"][dead].sum())),
        "peak_power_w": watts * slots,
    }
    return {key: None if math.isnan(value) else value for key, value in costs.items()}


def with_job_costs(scenario: Scenario, jobs: pd.DataFrame, breakdown: pd.DataFrame) -> pd.DataFrame:
    """The `jobs` table with the cost and the energy of the chips that each job held."""
    usd_per_s, watts = _rates(scenario.cluster)
    held_s = jobs["name"].map(breakdown.groupby("job")["chip_s"].sum()).astype(float).fillna(0.0)
    # A campaign charges a token with all that the job held; a replay, with a steady step's chips.
    if scenario.campaign:
        tokens = jobs["steps_done"] * jobs["tokens_per_s"] * jobs["step_time_s"]
        chip_s_per_token = held_s / tokens
    else:
        chip_s_per_token = jobs["chips"] / jobs["tokens_per_s"]
    return jobs.assign(
        cost_usd=held_s * usd_per_s,
        energy_j=held_s * watts,
        cost_per_million_tokens_usd=(1e6 * usd_per_s * chip_s_per_token).replace(np.inf, np.nan),
    )
