"""How many spares, and which checkpoint interval? The pair that gets most from a chip paid for."""

import argparse

import matplotlib.pyplot as plt
import pandas as pd

import sim

INTERVAL = "jobs.0.checkpoint.interval"


def goodputs(scenario, asked):
    """The mean over the seeds, for each number of spares and each interval."""
    scenario = sim.load(scenario)
    chips = scenario.jobs[0].chips or scenario.cluster.chips
    campaign = {
        "campaign": {"duration": asked.duration, "failures": asked.failures},
        "jobs.0": {
            "chips": chips,
            "steps": None,
            "tokens": None,
            "checkpoint": {"save": asked.save},
            "recovery": {"restart": asked.restart},
        },
    }
    grid = {INTERVAL: [f"{x} min" for x in asked.minutes], "seed": range(asked.seeds)}
    tables = []
    for spares in sorted(set(asked.spares)):
        reserve = {"cluster.chips": chips + spares, "jobs.0.spares": spares}
        runs = sim.sweep(sim.load(scenario, campaign | reserve), grid, workers=asked.workers)
        if runs["error"].any():
            raise sim.ScenarioError(runs["error"].max())
        runs = runs[runs["name"] == scenario.jobs[0].name]
        tables.append(runs.assign(spares=spares, minutes=runs["checkpoint_interval_s"] / 60))
    pairs = pd.concat(tables).groupby(["spares", "minutes"])
    table = pairs[["goodput", "interruptions", "repair_wait_s"]].mean().reset_index()
    return table.assign(per_chip_paid=table["goodput"] * chips / (chips + table["spares"]))


def draw(table, path):
    _, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
    for spares, runs in table.groupby("spares"):
        ax.semilogx(runs["minutes"], 100 * runs["per_chip_paid"], "o-", label=f"{spares:,}")
    ax.set_xticks(minutes := table["minutes"].unique(), [f"{x:g}" for x in minutes])
    ax.minorticks_off()
    ax.yaxis.set_major_formatter("{x:g}%")
    ax.set(title="Spares and checkpoints", xlabel="minutes between checkpoints")
    ax.set_ylabel("goodput of all chips, spares included")
    ax.legend(title="spare chips", loc="upper left", bbox_to_anchor=(1, 1))
    plt.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", default="llama-405b")
    parser.add_argument("--spares", type=int, nargs="+", default=[0, 64, 128, 256, 1024])
    parser.add_argument("--minutes", type=float, nargs="+", default=[5, 10, 20, 40, 80])
    parser.add_argument("--failures", default="llama-3", help="a preset: see `ultrasim list`")
    parser.add_argument("--duration", default="60 d")
    parser.add_argument("--save", default="60 s", help="how long a checkpoint stops the job")
    parser.add_argument("--restart", default="10 min")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--plot", default="spares.png")
    asked = parser.parse_args()
    try:
        table = goodputs(asked.scenario, asked)
    except sim.ScenarioError as error:
        parser.exit(2, f"{error}\n")
    print(table.round(3).to_string(index=False))
    best = table.loc[table["per_chip_paid"].idxmax()]
    print(
        f"\nKeep {best['spares']:,.0f} spares and checkpoint every {best['minutes']:g} minutes: "
        f"goodput is {best['goodput']:.1%}, or {best['per_chip_paid']:.1%} counting the spares."
    )
    draw(table, asked.plot)


if __name__ == "__main__":
    main()
