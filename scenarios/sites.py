"""One site or several? Synchronous training against islands, over link speed and distance."""

import argparse
from itertools import combinations, product

import matplotlib.pyplot as plt
import pandas as pd

import sim

BY_REPLICA = {"jobs.0.parallel.order": ["tp", "cp", "pp", "dp"]}


def ways(sync_every):
    return {
        # Each site holds whole replicas, and sums its own gradients before any cross.
        "replicas": BY_REPLICA,
        # Each site holds some stages of every replica, so activations cross.
        "stages": {"jobs.0.parallel.order": ["tp", "cp", "dp", "pp"]},
        # Each site trains alone, and the changes in its weights cross now and then.
        "islands": BY_REPLICA | {"jobs.0.islands": {"sync_every": sync_every}},
    }


def step_times(scenario, counts, speeds, spans, sync_every):
    """A row for each case. The sites are equal, and have a link between every two.

    `spans` has the keys that say how long a link is, by their label.
    """
    scenario = sim.load(scenario)
    chips, one_site_s = scenario.cluster.chips, sim.run(scenario).jobs["step_time_s"][0]
    rows = []
    for count, (cut, changes), span, tbps in product(
        counts, ways(sync_every).items(), spans, speeds
    ):
        if count < 2 or chips % count:
            raise sim.ScenarioError(f"{chips:,} chips cannot be shared evenly by {count} sites.")
        names, link = (
            [f"site {n + 1}" for n in range(count)],
            spans[span] | {"bandwidth": f"{tbps} Tbps"},
        )
        sites = {
            "cluster.sites": [{"name": name, "chips": chips // count} for name in names],
            "cluster.site_links": [{"between": pair} | link for pair in combinations(names, 2)],
        }
        step_s = sim.run(scenario, changes | sites).jobs["step_time_s"][0]
        rows.append((count, cut, tbps, step_s, step_s / one_site_s, span))
    columns = ["sites", "cut", "uplink_tbps", "step_time_s", "slowdown", "apart"]
    return pd.DataFrame(rows, columns=columns)


def draw(table, path):
    _, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
    cuts, places = (
        list(table["cut"].unique()),
        list(dict.fromkeys(zip(table["sites"], table["apart"], strict=True))),
    )
    for (count, cut, apart), runs in table.groupby(["sites", "cut", "apart"], sort=False):
        line = {
            "c": f"C{cuts.index(cut)}",
            "ls": ["-", ":", "--", "-."][places.index((count, apart)) % 4],
        }
        label = f"{count} sites, {apart}: {cut}"
        ax.loglog(runs["uplink_tbps"], runs["slowdown"], marker="o", label=label, **line)
    ax.axhline(1, c="grey", ls="--", label="one site")
    ax.set_xticks(speeds := table["uplink_tbps"].unique(), [f"{x:g}" for x in speeds])
    ax.set_xticks([], minor=True)
    ax.yaxis.set(major_formatter="{x:g}×", minor_formatter="{x:g}×")
    ax.set(title="The same chips at several sites", xlabel="each site link, each way (Tb/s)")
    ax.set_ylabel("step time, against one site")
    ax.legend()
    plt.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", default="llama-405b")
    parser.add_argument("--sites", type=int, nargs="+", default=[2])
    parser.add_argument(
        "--uplinks", type=float, nargs="+", default=[0.25, 1, 4, 16], help="each site link, in Tb/s"
    )
    parser.add_argument("--distances", type=float, nargs="+", default=[100, 3000], help="in km")
    parser.add_argument("--latency", help="between sites, one way, in place of the distances")
    parser.add_argument("--sync-every", type=int, default=100, help="the islands' round, in steps")
    parser.add_argument(
        "--tolerance", type=float, default=10, help="the longer step to accept, in %%"
    )
    parser.add_argument("--plot", default="sites.png")
    asked = parser.parse_args()
    spans = {f"{km:g} km": {"distance": f"{km} km"} for km in asked.distances}
    spans = {asked.latency: {"latency": asked.latency}} if asked.latency else spans
    try:
        table = step_times(
            asked.scenario, asked.sites, sorted(asked.uplinks), spans, asked.sync_every
        )
    except sim.ScenarioError as error:
        parser.exit(2, f"{error}\n")
    print(table.round(3).to_string(index=False), "\n")
    for (count, cut, apart), runs in table.groupby(["sites", "cut", "apart"], sort=False):
        good = runs["uplink_tbps"][runs["slowdown"] <= 1 + asked.tolerance / 100]
        verdict = f"over {good.min():g} Tb/s" if len(good) else "at none of these speeds"
        print(
            f"{count} sites, {apart} apart, cut into {cut}: "
            f"within {asked.tolerance:g}% of one {verdict}."
        )
    print("Islands may need more tokens for the same loss, which is not modelled.")
    draw(table, asked.plot)


if __name__ == "__main__":
    main()
