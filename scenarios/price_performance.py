"""Is Trainium cheaper per token than AWS's GPUs, and by as much as AWS says?

Each system trains the same model with the same batch in BF16, in its best layout under ZeRO-1.
"""

import argparse
import math

import matplotlib.pyplot as plt
import pandas as pd

import sim

# Dollars for a node-hour. On-demand prices are from third-party tables and may be stale. The others
# are from aws.amazon.com/ec2/capacityblocks/pricing as of 2026-10-04, with the rise in GPU prices
# that it announces from 2026-10-07.
BLOCKS = {"trn1": 9.532, "p4d": 11.80, "trn2": 35.7608, "p5e": 47.76, "p5en": 54.92}
PRICES = {
    "on demand": {"trn1": 21.50, "p4d": 21.958},
    "Capacity Blocks": BLOCKS,
    "after the rise": BLOCKS | {"p4d": 8 * 1.696, "p5e": 8 * 6.866, "p5en": 8 * 7.895},
}
# AWS claims that Trn1 is 30 to 50% cheaper, and that Trn2 has 30 to 40% better price-performance,
# which is 23 to 29% cheaper.
BETTER = (1 - 1 / 1.3, 1 - 1 / 1.4)
CLAIMS = {("trn1", "p4d"): (0.3, 0.5), ("trn2", "p5e"): BETTER, ("trn2", "p5en"): BETTER}
RANKS_PER_CHIP = {"trn1": 2, "trn2": 4}
# Epoch AI's terms for a data centre, and JLL's price of one, both of 2026.
OWNERSHIP = {"facility_price_per_mw": 11.3e6, "interest": "6.5%", "electricity_per_kwh": 0.068}
# Eight GPUs at the top of Epoch AI's $20,000 to 27,000 for an H100 in 2025, without their server.
# No price is known for buying Trainium.
NODE_PRICES = {"p5e": 8 * 27_000, "p5en": 8 * 27_000}
SEARCH = "tp,pp,virtual_stages,micro_batch,recompute"


def best_layouts(job, chips, search):
    rows = {}
    for system in BLOCKS:
        cluster = {
            "system": system,
            "chips": chips,
            "ranks_per_chip": RANKS_PER_CHIP.get(system, 1),
        }
        scenario = sim.load({"cluster": cluster, "jobs": [job]})
        best = sim.plan(scenario, search, top=1, time_limit=None).iloc[0]
        node_hours = scenario.cluster.nodes / 3600 * 1e6 / best["tokens_per_s"]
        rows[system] = {**best[[*SEARCH.split(","), "mfu"]], "node_hours_per_million": node_hours}
        rows[system] |= {
            f"error_{end}": best[f"step_time_{end}_s"] / best["step_time_s"]
            for end in ("low", "high")
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def compare(layouts):
    """A row for each pair of systems and each list of prices that has both."""
    rows = []
    for (ours, theirs), (least, most) in CLAIMS.items():
        for name, prices in PRICES.items():
            if ours in prices:
                cost = layouts["node_hours_per_million"] * pd.Series(prices)
                ratio, mfu = cost[ours] / cost[theirs], layouts["mfu"][ours]
                rows.append(
                    {
                        "pair": f"{ours} against {theirs}",
                        "prices": name,
                        "usd_per_million": cost[ours],
                        "gpu_usd_per_million": cost[theirs],
                        "cheaper_by": 1 - ratio,
                        "claim_from": least,
                        "claim_to": most,
                        "mfu": mfu,
                        "mfu_to_tie": mfu * ratio,
                        "mfu_for_claim": mfu * ratio / (1 - least),
                    }
                )
    return pd.DataFrame(rows)


def owned_hour(system, node_price):
    """The dollars that an hour of one node costs its owner; NaN if its power is not known."""
    cluster = {"system": system, "ownership": OWNERSHIP | {"node_price": node_price}}
    hour = {"name": "hour", "kind": "fixed", "runtime": "1 h"}
    result = sim.run({"cluster": cluster, "jobs": [hour]})
    return (result.summary["cost_usd"] or math.nan) / result.scenario.cluster.nodes


def owned(layouts, node_prices):
    """A sentence for each pair: their costs if both are bought, or the price at which they tie."""
    hours = layouts["node_hours_per_million"]
    for ours, theirs in CLAIMS:
        free, dear = owned_hour(ours, 0), owned_hour(ours, 1e6)
        rival = hours[theirs] * owned_hour(theirs, node_prices.get(theirs, 0))
        start = f"Owned, {ours} against {theirs}:"
        if math.isnan(free + rival):
            yield f"{start} no cost, since the catalog has no power for them."
            continue
        tie = 1e6 * (rival / hours[ours] - free) / (dear - free)
        text = f"{start} {theirs} costs ${rival:.3f} a million tokens"
        text += f" at ${node_prices[theirs]:,.0f} a node"
        if ours in node_prices:
            text += f", and {ours} ${hours[ours] * owned_hour(ours, node_prices[ours]):.3f}"
        yield f"{text}. They tie if a {ours} node costs ${round(tie, -2):,.0f}."


def node_price(text):
    system, _, dollars = text.partition("=")
    if system not in BLOCKS:
        raise argparse.ArgumentTypeError(f"write SYSTEM=DOLLARS, for one of {', '.join(BLOCKS)}")
    return system, float(dollars)


def draw(table, title, path):
    _, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
    labels = table["pair"] + ", " + table["prices"]
    spans = 100 * (table["claim_to"] - table["claim_from"])
    ax.barh(labels, spans, 0.9, 100 * table["claim_from"], color="#f5d9a0", label="AWS's claim")
    bars = ax.barh(labels, 100 * table["cheaper_by"], 0.4, label="simulated")
    ax.bar_label(bars, fmt="%.0f%%", padding=3)
    ax.axvline(0, c="grey")
    ax.invert_yaxis()
    ax.use_sticky_edges = False
    ax.margins(x=0.12)
    ax.xaxis.set_major_formatter("{x:g}%")
    ax.set_title(title, parse_math=False)
    ax.set_xlabel("how much less a token costs on Trainium")
    ax.figure.legend(loc="outside lower right", ncols=2)
    plt.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="llama-2-70b")
    parser.add_argument("--seq-len", type=int, default=4096)
    parser.add_argument("--global-batch", type=int, default=1024)
    parser.add_argument("--chips", type=int, default=256)
    parser.add_argument("--search", default=SEARCH)
    parser.add_argument(
        "--node-price", type=node_price, action="append", default=[], help="such as trn2=160000"
    )
    parser.add_argument("--plot", default="price_performance.png")
    asked = parser.parse_args()
    job = {key: vars(asked)[key] for key in ("model", "seq_len", "global_batch")}
    try:
        layouts = best_layouts(
            job | {"name": "train", "parallel": {"zero": 1}}, asked.chips, asked.search
        )
    except sim.ScenarioError as error:
        parser.exit(2, f"{error}\n")
    table = compare(layouts)
    print(layouts.round(4).to_string(), table.round(3).to_string(index=False), "", sep="\n\n")
    for pair, rows in table.groupby("pair", sort=False):
        low, high = layouts.loc[pair.split()[0], ["error_low", "error_high"]]
        cost, needed = 1 - rows["cheaper_by"], rows["mfu_for_claim"]
        print(
            f"{pair}: a token costs {cost.min():.2f} to {cost.max():.2f} times as much. "
            f"Its MFU is {rows['mfu'].iloc[0]:.0%}, and the claim needs "
            f"{needed.min():.0%} to {needed.max():.0%}.\n"
            f"  With the likely error of its step, that is {cost.min() * low:.2f} to "
            f"{cost.max() * high:.2f} times as much."
        )
    print("", *owned(layouts, NODE_PRICES | dict(asked.node_price)), sep="\n")
    print(
        "\nNo price is known for buying Trainium: set --node-price trn2=DOLLARS. All this hinges\n"
        "on the prices, and on each stack's MFU. Trn1's is fitted to its own steps, Trn2's only\n"
        "to its kernels, and the GPUs' to H100's steps. FP8 is left out."
    )
    draw(table, f"{asked.model} on {asked.chips:,} chips", asked.plot)


if __name__ == "__main__":
    main()
