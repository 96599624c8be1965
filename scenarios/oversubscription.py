"""How much oversubscription can we afford? In lockstep, and with chips that vary in speed.

In lockstep all replicas reach a trunk at the same instant, which is its worst case. Chips that
vary make the step longer, but spread its traffic out. So each is compared with its own step at 1:1.
A thinner trunk saves switches and optics, which only an owner is spared: rent is by the node.
"""

import argparse

import matplotlib.pyplot as plt
import pandas as pd

import sim

RATIO = "cluster.tiers.pod.oversubscription"
COST = "cost_per_million_tokens_usd"
# Prices for links of 200 Gb/s are from table 4 of the MixNet paper, and that of the facility is
# JLL's of 2026. The watts are half of those listed for 400 Gb/s. AWS publishes none of its own.
SWITCHING = {"radix": 64, "port_price": 374, "port_power": "3.7 W", "first_hop": "copper"}
SWITCHING |= {"optic_price": 239, "optic_power": "3.8 W"}
OWNERSHIP = {"facility_price_per_mw": 11.3e6, "interest": "6.5%", "electricity_per_kwh": 0.068}


def step_times(scenario, pod_nodes, ratios, variation, seeds, workers):
    podded = sim.load(scenario, {"cluster.tiers": [{"name": "pod", "nodes": pod_nodes}]})
    grid = {RATIO: sorted({1, *ratios})}
    grids = {
        "lockstep": grid | {"variation": [0]},
        f"{variation} variation": grid | {"variation": [variation], "seed": range(seeds)},
    }
    columns = {}
    for name, points in grids.items():
        runs = sim.sweep(podded, points, workers=workers)
        if runs["error"].any():
            raise sim.ScenarioError(runs["error"].max())
        columns[name] = (
            runs[runs["name"] == podded.jobs[0].name].groupby(RATIO)["step_time_s"].mean()
        )
    return pd.DataFrame(columns).rename_axis("oversubscription")


def token_costs(scenario, pod_nodes, ratios, node_price, workers):
    """Dollars for a million tokens in lockstep. The scenario's own prices come first."""
    podded = sim.load(scenario, {"cluster.tiers": [{"name": "pod", "nodes": pod_nodes}]})
    bought = {"switching": SWITCHING, "ownership": OWNERSHIP | {"node_price": node_price}}
    ways = {
        "rented": {"cluster.ownership": None},
        "owned": {f"cluster.{k}": x for k, x in bought.items() if not getattr(podded.cluster, k)},
    }
    columns, grid = {}, {RATIO: sorted({1, *ratios}), "variation": [0]}
    for name, changes in ways.items():
        runs = sim.sweep(sim.load(podded, changes), grid, workers=workers)
        columns[name] = runs[runs["name"] == podded.jobs[0].name].set_index(RATIO)[COST]
    return pd.DataFrame(columns).rename_axis("oversubscription")


def draw(longer, tolerance, path):
    _, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
    for name, percent in longer.items():
        ax.semilogx(percent, "o-", label=name)
    ax.axhline(tolerance, c="grey", ls="--", label=f"{tolerance:g}% longer")
    ax.set_xticks(longer.index, [f"{ratio:g}:1" for ratio in longer.index])
    ax.minorticks_off()
    ax.yaxis.set_major_formatter("{x:+g}%")
    ax.set(title="What oversubscription costs", xlabel="a pod's NICs over its trunk")
    ax.set_ylabel("step time, against 1:1")
    ax.legend()
    plt.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", default="llama-405b")
    parser.add_argument("--pod-nodes", type=int, default=32, help="replaces the scenario's tiers")
    parser.add_argument("--ratios", type=float, nargs="+", default=[2, 4, 8, 16, 32, 64])
    parser.add_argument("--variation", default="2%")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument(
        "--tolerance", type=float, default=5, help="the longer step to accept, in %%"
    )
    parser.add_argument(
        "--node-price", type=float, default=160_000, help="in dollars; the default is an example"
    )
    parser.add_argument("--workers", type=int)
    parser.add_argument("--plot", default="oversubscription.png")
    asked = parser.parse_args()
    try:
        times = step_times(
            asked.scenario,
            asked.pod_nodes,
            asked.ratios,
            asked.variation,
            asked.seeds,
            asked.workers,
        )
        costs = token_costs(
            asked.scenario, asked.pod_nodes, asked.ratios, asked.node_price, asked.workers
        )
    except sim.ScenarioError as error:
        parser.exit(2, f"{error}\n")
    longer = 100 * (times / times.loc[1] - 1)
    parts = {"step (s)": times.round(3), "longer (%)": longer.round(3), "$ a million tokens": costs}
    print(pd.concat(parts, axis=1).to_string(float_format="{:.5g}".format), "\n")
    for name, percent in longer.items():
        most = percent.index[percent.cummax() <= max(asked.tolerance, 0)].max()
        print(f"{name.capitalize()}: the step stays within {asked.tolerance:g}% up to {most:g}:1.")
    for name, dollars in costs.items():
        if dollars.isna().all():
            print(f"{name.capitalize()}: no cost. The cluster needs a price and a power.")
        else:
            saved = 1 - dollars.min() / dollars.loc[1]
            best = f"{dollars.idxmin():g}:1"
            gain = f", {saved:.1%} less than at 1:1" if saved else ""
            print(f"{name.capitalize()}: a token is cheapest at {best}{gain}.")
    if not sim.load(asked.scenario).cluster.ownership:
        print(f"Owning assumes ${asked.node_price:,.0f} for a node. Set --node-price to yours.")
    draw(longer, asked.tolerance, asked.plot)


if __name__ == "__main__":
    main()
