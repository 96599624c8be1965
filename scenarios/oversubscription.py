"""How much oversubscription can we afford? In lockstep, and with chips that vary in speed.

In lockstep all replicas reach a trunk at the same instant, which is its worst case. Chips that
vary make the step longer, but spread its traffic out. So each is compared with its own step at 1:1.
"""

import argparse

import matplotlib.pyplot as plt
import pandas as pd

import sim

RATIO = "cluster.tiers.pod.oversubscription"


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
    except sim.ScenarioError as error:
        parser.exit(2, f"{error}\n")
    longer = 100 * (times / times.loc[1] - 1)
    print(pd.concat({"step (s)": times, "longer (%)": longer}, axis=1).round(3).to_string(), "\n")
    for name, percent in longer.items():
        most = percent.index[percent.cummax() <= max(asked.tolerance, 0)].max()
        print(f"{name.capitalize()}: the step stays within {asked.tolerance:g}% up to {most:g}:1.")
    draw(longer, asked.tolerance, asked.plot)


if __name__ == "__main__":
    main()
