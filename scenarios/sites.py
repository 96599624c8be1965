"""One site or several? The same job, cut by replica or by stage, over uplinks of each speed."""

import argparse

import matplotlib.pyplot as plt
import pandas as pd

import sim

CUTS = {
    # Each site holds whole replicas, and sums its own gradients before any cross.
    "replicas": {
        "jobs.0.parallel.order": ["tp", "cp", "pp", "dp"],
        "jobs.0.algorithms.dp": {"scale_up": "auto", "nic": "auto", "site": "ring"},
    },
    # Each site holds some stages of every replica, so activations cross.
    "stages": {"jobs.0.parallel.order": ["tp", "cp", "dp", "pp"]},
}


def step_times(scenario, counts, uplinks, latency):
    """A row for each number of sites, cut and uplink. The scenario's tiers stay inside a site."""
    scenario = sim.load(scenario)
    nodes, inner = scenario.cluster.nodes, scenario.cluster.model_dump(mode="json")["tiers"]
    one_site_s = sim.run(scenario).jobs["step_time_s"][0]
    rows = []
    for count in counts:
        if count < 2 or nodes % count:
            raise sim.ScenarioError(f"{nodes:,} nodes cannot be shared evenly by {count} sites.")
        for cut, layout in CUTS.items():
            for uplink in uplinks:
                site = {"name": "site", "nodes": nodes // count, "latency": latency}
                tiers = {"cluster.tiers": [*inner, site | {"uplink": f"{uplink} Tbps"}]}
                step_s = sim.run(scenario, layout | tiers).jobs["step_time_s"][0]
                rows.append((count, cut, uplink, step_s, step_s / one_site_s))
    return pd.DataFrame(rows, columns=["sites", "cut", "uplink_tbps", "step_time_s", "slowdown"])


def draw(table, latency, path):
    _, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
    for (count, cut), runs in table.groupby(["sites", "cut"]):
        line = {
            "c": f"C{list(CUTS).index(cut)}",
            "ls": "-" if count == table["sites"].min() else ":",
        }
        label = f"{count} sites, cut by {cut}"
        ax.loglog(runs["uplink_tbps"], runs["slowdown"], marker="o", label=label, **line)
    ax.axhline(1, c="grey", ls="--", label="one site")
    ax.set_xticks(uplinks := table["uplink_tbps"].unique(), [f"{x:g}" for x in uplinks])
    ax.set_xticks([], minor=True)
    ax.yaxis.set(major_formatter="{x:g}×", minor_formatter="{x:g}×")
    ax.set(title=f"Sites {latency} apart", xlabel="a site's uplink, each way (Tb/s)")
    ax.set_ylabel("step time, against one site")
    ax.legend()
    plt.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", default="llama-405b")
    parser.add_argument("--sites", type=int, nargs="+", default=[2, 4])
    parser.add_argument(
        "--uplinks", type=float, nargs="+", default=[4, 16, 64, 256], help="in Tb/s"
    )
    parser.add_argument("--latency", default="5 ms", help="between sites, one way")
    parser.add_argument(
        "--tolerance", type=float, default=10, help="the longer step to accept, in %%"
    )
    parser.add_argument("--plot", default="sites.png")
    asked = parser.parse_args()
    try:
        table = step_times(asked.scenario, asked.sites, sorted(asked.uplinks), asked.latency)
    except sim.ScenarioError as error:
        parser.exit(2, f"{error}\n")
    print(table.round(3).to_string(index=False), "\n")
    for count, runs in table.groupby("sites"):
        good = runs[runs["slowdown"] <= 1 + asked.tolerance / 100]
        best = (
            good.nsmallest(1, ["uplink_tbps", "slowdown"])
            if len(good)
            else runs.nsmallest(1, "slowdown")
        )
        _, cut, uplink, _, slowdown = best.iloc[0]
        verdict = "stay" if len(good) else "never come"
        print(
            f"{count} sites {verdict} within {asked.tolerance:g}% of one: cut by {cut}, over "
            f"{uplink:g} Tb/s, the step changes by {slowdown - 1:+.1%}."
        )
    draw(table, asked.latency, asked.plot)


if __name__ == "__main__":
    main()
