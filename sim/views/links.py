"""Which rows of `links` to show over time, and what to call them."""

import numpy as np
import pandas as pd

from sim.fabric.arrays import Floats
from sim.tables.record import Record


def family_name(kind: str, name: str) -> str:
    names = {"scale_up": f"scale-up {name}", "trunk": f"{name} trunk", "nic": "NIC"}
    names["site_link"] = f"site link {name}"
    return names.get(kind, "on chip")


def busiest_rows(links: pd.DataFrame, most: int) -> pd.DataFrame:
    """Up to `most` rows that carried traffic: each family's busiest, then its next, and so on."""
    used = links[links["carried_bytes"] > 0].sort_values(
        "utilisation", ascending=False, kind="stable"
    )
    turn = used.groupby(["kind", "name"]).cumcount()
    return used.loc[turn.sort_values(kind="stable").index[:most]].sort_index()


def load_steps(record: Record, link: int) -> tuple[Floats, Floats]:
    """Each time at which the rate on a row of `links` changes, and the rate from then on."""
    load = record.link_load[record.link_load["link"] == link]
    start, end = load["start_s"].to_numpy(), load["end_s"].to_numpy()
    times = np.column_stack([start, end]).ravel()
    rates = np.column_stack([load["bytes_per_s"], np.zeros(len(load))]).ravel()
    lasts = np.diff(times, append=np.inf) > 0
    return times[lasts], rates[lasts]
