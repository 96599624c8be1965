"""How far does this model scale? The best layout at each size, with the scenario's batch."""

import argparse

import matplotlib.pyplot as plt
import pandas as pd

import sim

LAYOUT = ["tp", "cp", "pp", "dp", "ep", "zero", "virtual_stages", "micro_batch", "recompute"]


def scaling(scenario, sizes, search, time_limit):
    rows = []
    for chips in sorted(sizes):
        sized = sim.load(scenario, {"cluster.chips": chips, "jobs.0.chips": None})
        try:
            best = sim.plan(sized, search, top=1, time_limit=time_limit)
            rows.append(best.assign(proven_best=best.attrs["complete"]))
        except sim.ScenarioError as error:
            print(f"Left out {chips:,} chips. {error}\n")
    if not rows:
        raise sim.ScenarioError("no size has a layout. Try more chips.")
    table = pd.concat(rows, ignore_index=True)
    per_chip = table["tokens_per_s"] / table["chips"]
    table["efficiency"] = per_chip / per_chip.max()
    measures = ["step_time_s", "tokens_per_s", "mfu", "efficiency", "cost_per_million_tokens_usd"]
    return table[["chips", *LAYOUT, *measures, "proven_best"]]


def draw(table, path):
    _, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
    millions = table["tokens_per_s"] / 1e6
    ax.loglog(table["chips"], millions / table["efficiency"], "--", c="grey", label="perfect")
    ax.loglog(table["chips"], millions, "o-", label="best layout, with its MFU")
    for chips, speed, mfu in zip(table["chips"], millions, table["mfu"], strict=True):
        ax.annotate(f"{mfu:.0%}", (chips, speed), (2, -14), textcoords="offset points")
    ax.set_xticks(table["chips"], [f"{chips:,}" for chips in table["chips"]])
    ax.yaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
    ax.margins(0.07)
    ax.set(title="How far it scales", xlabel="chips", ylabel="million tokens a second")
    ax.legend()
    plt.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", default="llama-70b")
    parser.add_argument("--chips", type=int, nargs="+", default=[4**n for n in range(3, 9)])
    parser.add_argument("--search", help="as in tp,pp; by default, every key")
    parser.add_argument("--time-limit", default="30 s", help="of the search, for each size")
    parser.add_argument("--least", type=float, default=80, help="the efficiency to keep, in %%")
    parser.add_argument("--plot", default="scaling.png")
    asked = parser.parse_args()
    try:
        table = scaling(asked.scenario, asked.chips, asked.search, asked.time_limit)
    except sim.ScenarioError as error:
        parser.exit(2, f"{error}\n")
    print(table.round(3).to_string(index=False))
    most = table["chips"][table["efficiency"] >= min(asked.least / 100, 1)].max()
    print(f"\nEach chip keeps {asked.least:g}% of its best speed up to {most:,} chips.")
    draw(table, asked.plot)


if __name__ == "__main__":
    main()
