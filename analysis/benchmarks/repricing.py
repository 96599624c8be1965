"""A campaign's step cost against replays, on seeded random scenarios of 512 to 4,096 chips.

python analysis/benchmarks/repricing.py [SUITE ...] [--seeds N]
"""

import argparse
import math
from itertools import combinations

import numpy as np

import sim

LAYOUTS = [
    ("llama-3.1-8b", {"tp": 4}),
    ("llama-3.1-8b", {"tp": 8, "pp": 2}),
    ("llama-3.1-70b", {"tp": 8, "pp": 4}),
    ("llama-3.1-70b", {"tp": 8, "pp": 2, "virtual_stages": 2}),
    ("llama-2-13b", {"tp": 4}),
    ("mixtral-8x7b", {"tp": 4, "pp": 2, "ep": 8}),
    ("qwen3-30b-a3b", {"tp": 2, "pp": 2, "ep": 16}),
]
SYSTEMS = {"trn2": (16, 16, 4), "trn2-ultraserver": (16, 16, 4), "p5": (8, 32, 1)}
"""The chips and the NICs of a node, and how much wider `tp` is there."""


def healthy(rng, sizes):
    """One job that fills a cluster, with any stage of ZeRO and perhaps thin trunks."""

    def any_of(*choices):
        return choices[rng.integers(len(choices))]

    system, (model, parallel) = any_of(*SYSTEMS), any_of(*LAYOUTS)
    parallel = parallel | {"tp": parallel["tp"] * any_of(1, min(SYSTEMS[system][2], 2))}
    parallel["zero"] = any_of(0, 1) if "virtual_stages" in parallel else any_of(0, 1, 1, 2, 3)
    tiers = [{"name": "pod", "nodes": any_of(8, 16), "oversubscription": any_of(1, 4, 8)}]
    job = {"name": "job", "model": model, "seq_len": 4096, "parallel": parallel}
    job |= {"micro_batches": any_of(4, 8), "check_memory": False}
    return {"cluster": {"system": system, "chips": any_of(*sizes), "tiers": tiers}, "jobs": [job]}


def with_faults(seed, sizes=(512, 768, 1024, 2048, 4096)):
    """Two to eight lasting faults at once: slow chips and nodes, slow or dead NICs and links."""
    rng = np.random.default_rng(seed)
    scenario = healthy(rng, sizes)
    cluster = scenario["cluster"]
    node_chips, node_nics, _ = SYSTEMS[cluster["system"]]
    faults = []
    for _ in range(rng.integers(2, 9)):
        chip, slow = int(rng.integers(cluster["chips"])), round(rng.uniform(0.1, 0.9), 2)
        node, left = chip // node_chips, slow * (rng.random() < 0.6)
        nics = range(node * node_nics, node * node_nics + int(rng.choice([1, 1, 4, 12])))
        kinds = [
            [{"chip": chip, "factor": max(slow, 0.4) * (rng.random() > 0.03)}],
            [{"node": node, "factor": max(slow, 0.4)}],
            [{"nic": nic, "factor": left} for nic in nics],
            [{"link": [chip & ~1, chip | 1], "factor": left if node_chips > 8 else slow}],
            [{"uplink": ["pod", node // cluster["tiers"][0]["nodes"]], "factor": slow}],
        ]
        faults += kinds[rng.integers(len(kinds))]
    return scenario | {"faults": faults}


def step_error(scenario):
    """Of the campaign's step against the replay's. It is infinite if only one of them stalls."""
    replay = sim.run(scenario).jobs.iloc[0]
    campaign = {"takes_out": "nothing", "duration": "1 d"}
    found = sim.run(scenario | {"campaign": campaign}).jobs.iloc[0]
    stalls = [job["status"] == "failed" for job in (replay, found)]
    if any(stalls):
        return 0.0 if all(stalls) else math.inf
    return found["step_time_s"] / replay["step_time_s"] - 1


def with_replacements(seed, sizes=(512, 768, 1024, 2048)):
    """A day in which about six nodes die and a few parts are slow, with spares or elastic."""
    rng = np.random.default_rng(seed)
    scenario = healthy(rng, sizes)
    cluster, (job,) = scenario["cluster"], scenario["jobs"]
    chips, policy = cluster["chips"], ("restart", "elastic")[rng.integers(2)]
    job |= {"chips": chips, "checkpoint": {"interval": "1 h", "save": "10 s"}}
    job |= {"spares": 128 * (policy == "restart"), "recovery": {"policy": policy}}
    cluster["chips"] += job["spares"]
    failures = [
        {"component": "chip", "mtbf": f"{chips * 4} h", "repair": "8 h"},
        {"component": "chip", "mtbf": f"{chips * 12} h", "repair": "3 h", "factor": 0.7},
        {"component": "nic", "mtbf": f"{chips * 24} h", "repair": "3 h", "factor": 0.3},
    ]
    return scenario | {"seed": seed, "campaign": {"duration": "1 d", "failures": failures}}


def with_neighbours(seed, sizes=(512,)):
    """Three jobs whose chips alternate node by node, so that they share every thin trunk."""
    rng = np.random.default_rng(seed)
    scenario = healthy(rng, sizes)
    cluster, jobs = scenario["cluster"], []
    run = 64 if cluster["system"] == "trn2-ultraserver" else SYSTEMS[cluster["system"]][0]
    chips = np.arange(3 * 256).reshape(-1, 3, run)
    for index in range(3):
        placed = {"name": f"job{index}", "placement": chips[:, index].ravel().tolist()}
        jobs.append(scenario["jobs"][0] | placed | {"micro_batches": int(rng.choice([4, 4, 8]))})
    cluster["tiers"][0]["oversubscription"], cluster["chips"] = 8, chips.size
    return {"cluster": cluster, "jobs": jobs, "campaign": {"duration": "1 h"}}


def on_sites(scenario, seed):
    """The same on three uneven sites, synchronous or as islands, with a slow or dead site link."""
    rng = np.random.default_rng([seed, 1])
    cluster, (job,) = scenario["cluster"], scenario["jobs"]
    quarter, spares = job.get("chips", cluster["chips"]) // 4, job.get("spares", 0) // 2
    sizes = {"a": 2 * quarter + spares, "b": quarter + spares, "c": quarter}
    cluster["chips"], cluster["sites"] = None, [{"name": x, "chips": n} for x, n in sizes.items()]
    cluster["site_links"] = [
        {"between": pair, "bandwidth": f"{rng.choice([1, 4, 16])} Tbps", "distance": "500 km"}
        for pair in combinations(sizes, 2)
    ]
    job["parallel"] |= [{}, {"order": ["tp", "pp", "dp"]}][rng.integers(2)]
    if rng.random() < 0.5:
        job["islands"] = {"sync_every": 4, "overlap_steps": int(rng.integers(2))}
    fault = {"site_link": ["a", "b"], "factor": float(rng.choice([0, 0.3, 1]))}
    return scenario | {"faults": [*scenario.get("faults", ()), fault]}


def goodput_error(scenario):
    """Of the first job, against replaying every change."""
    cached, always = (
        sim.run(scenario, {"campaign.reprice": how}).jobs["goodput"][0]
        for how in ("cached", "always")
    )
    return cached / always - 1


SUITES = {
    "faults": lambda seed: step_error(with_faults(seed)),
    "replacements": lambda seed: goodput_error(with_replacements(seed)),
    "neighbours": lambda seed: goodput_error(with_neighbours(seed)),
    "site-faults": lambda seed: step_error(on_sites(with_faults(seed, (1024, 2048)), seed)),
    "site-replacements": lambda seed: goodput_error(
        on_sites(with_replacements(seed, (1024,)), seed)
    ),
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--seeds", type=int, default=30)
    arguments = parser.parse_args()
    for name in arguments.suites or SUITES:
        errors = np.array([SUITES[name](seed) for seed in range(arguments.seeds)])
        median, ninth = np.quantile(np.abs(errors), [0.5, 0.9], method="higher")
        print(
            f"{name}: median {median:.2%}, nine in ten within {ninth:.2%}, "
            f"from {errors.min():+.2%} to {errors.max():+.2%}",
            flush=True,
        )
