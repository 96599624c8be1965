"""The time and memory of large campaigns, each in a process of its own.

python analysis/benchmarks/campaigns.py [CASE ...] [--swf LOG_OF_128_PROCESSORS]
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations

import sim

TIERS = [
    {"name": "pod", "nodes": 32},
    {"name": "building", "nodes": 4096, "oversubscription": 4, "latency": "50 us"},
]
CHIP_FAILURES = [{"component": "chip", "mtbf": "50677 h", "repair": "20 h"}]
SLOW_PARTS = [
    {"component": "chip", "mtbf": "500000 h", "repair": "4 h", "factor": 0.7},
    {"component": "nic", "mtbf": "500000 h", "repair": "20 s", "flaps": 3},
]
ELASTIC = {"policy": "elastic", "detect": "10 s", "restart": "30 s"}

REPLICA = {"policy": "replica", "detect": "30 s", "restart": "2 min", "reconfigure": "5 s"}
TWO_LEVELS = [
    {"interval": "1 min", "save": "2 s", "survives": "domain", "restart": "30 s"},
    {"interval": "1 h", "save": "60 s"},
]


def cluster(chips, tiers=TIERS):
    return {"system": "trn2-ultraserver", "chips": chips, "tiers": tiers}


def rainier(failures=CHIP_FAILURES, **keys):
    """90 days, by default elastic, of a 1.7-trillion-parameter model on 524,288 chips."""
    model = {"layers": 128, "hidden": 32768, "heads": 256, "kv_heads": 64, "ffn": 110592}
    job = {
        "name": "pretrain",
        "model": model | {"vocab": 131072},
        "seq_len": 8192,
        "global_batch": 16384,
        "parallel": {"tp": 64, "pp": 16, "zero": 1},
        "checkpoint": {"interval": "30 min", "save": "60 s"},
        "recovery": ELASTIC,
    } | keys
    campaign = {"duration": "90 d", "failures": failures}
    return {"cluster": cluster(524_288), "jobs": [job], "campaign": campaign}


def phases(**keys):
    """The same job on three uneven sites, of which two arrive over the first two months."""
    sites = [
        {"name": "a", "chips": 262_144},
        {"name": "b", "chips": 163_840, "deliveries": [{"chips": 81_920, "at": "20 d"}]},
        {
            "name": "c",
            "chips": 98_304,
            "deliveries": [{"chips": 49_152, "at": "40 d"}, {"chips": 49_152, "at": "60 d"}],
        },
    ]
    links = [
        {"between": pair, "bandwidth": "100 Tbps", "distance": "1000 km"}
        for pair in combinations("abc", 2)
    ]
    machines = cluster(None) | {"sites": sites, "site_links": links}
    parallel = {"tp": 64, "pp": 16, "zero": 1, "order": ["tp", "pp", "dp"]}
    return rainier(min_chips=262_144, parallel=parallel, **keys) | {"cluster": machines}


def failures(chips):
    """About 22,000 failures under one elastic job with no steps to replay, whatever the size."""
    job = {"name": "a", "kind": "fixed", "runtime": "1e12 s", "recovery": ELASTIC}
    campaign = {"duration": f"{90 * 524_288 / chips} d", "failures": CHIP_FAILURES}
    return {"cluster": cluster(chips), "jobs": [job], "campaign": campaign}


def fixed_jobs(count, load):
    """Jobs of 1 to 16,384 chips on 524,288, with backfill. Above a load of 1 the queue grows."""
    sizes = [1, 8, 16, 48, 64, 256, 1000, 4096, 16384]
    jobs = [{"name": f"n{n}", "kind": "fixed", "chips": n, "runtime": "2 h"} for n in sizes]
    rate = load * 524_288 / (2 * sum(sizes) / len(sizes))
    mix = {job["name"]: 1 for job in jobs}
    arrivals = {"rate": f"{rate}/h", "count": count, "mix": mix, "length_spread": 1}
    campaign = {"scheduler": {"policy": "backfill"}, "arrivals": arrivals}
    return {"cluster": cluster(524_288), "jobs": jobs, "campaign": campaign}


def training_jobs(count=1000):
    """A month of jobs from ten templates on 65,536 chips, with thin trunks and failures."""
    shapes = [("8b", n, 8, 1, 40_000) for n in (64, 128, 256, 512)]
    shapes += [("70b", n, 16, 4, 8_000) for n in (256, 1024, 2048, 4096)]
    shapes += [("405b", n, 32, 8, 5_000) for n in (4096, 8192)]
    jobs = [
        {
            "name": f"{model}-{chips}",
            "model": f"llama-3.1-{model}",
            "chips": chips,
            "seq_len": 8192,
            "micro_batches": 4 * pp,
            "parallel": {"tp": tp, "pp": pp, "zero": 1},
            "steps": steps,
            "checkpoint": {"interval": "1 h", "save": "30 s"},
            "recovery": {"detect": "1 min", "restart": "5 min"},
        }
        for model, chips, tp, pp, steps in shapes
    ]
    mix = {job["name"]: 1 for job in jobs}
    campaign = {
        "duration": f"{count * 0.03} d",
        "scheduler": {"policy": "backfill"},
        "arrivals": {"rate": "35/d", "count": count, "mix": mix, "length_spread": 1},
        "failures": CHIP_FAILURES,
    }
    tiers = [{"name": "pod", "nodes": 64, "oversubscription": 4}]
    return {"cluster": cluster(65_536, tiers), "jobs": jobs, "campaign": campaign}


def job_log(path):
    campaign = {"scheduler": {"policy": "backfill"}, "job_log": path}
    return {"cluster": {"system": "trn2", "chips": 128}, "campaign": campaign}


CASES = {
    "rainier": rainier,
    "rainier-flaps": partial(rainier, CHIP_FAILURES + SLOW_PARTS),
    "rainier-replica": partial(rainier, recovery=REPLICA, checkpoint=TWO_LEVELS),
    "rainier-16-groups": partial(rainier, recovery=REPLICA | {"groups": 16}, checkpoint=TWO_LEVELS),
    "phases": phases,
    "phases-islands": partial(phases, recovery=REPLICA, islands={"sync_every": 100}),
    "failures-8k": partial(failures, 8_192),
    "failures-524k": partial(failures, 524_288),
    "fixed-10k": partial(fixed_jobs, 10_000, 0.9),
    "fixed-100k": partial(fixed_jobs, 100_000, 0.9),
    "overloaded-10k": partial(fixed_jobs, 10_000, 3),
    "overloaded-100k": partial(fixed_jobs, 100_000, 3),
    "training-1k": training_jobs,
}


def measure(name, scenario):
    sim.run("llama-8b")  # so that importing is not timed
    started = time.process_time()
    result = sim.run(scenario)
    cpu_s, summary = time.process_time() - started, result.summary
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return (
        f"{name:16} {cpu_s:6.1f} s CPU "
        f"{usage.ru_maxrss / 2**20:5.2f} GiB {len(result.jobs):8,} jobs "
        f"{summary['failures']:7,} failures  allocation {summary['allocation']:.2f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--swf")
    arguments = parser.parse_args()
    scenarios = {
        name: CASES[name]() for name in arguments.cases or ([] if arguments.swf else CASES)
    }
    if arguments.swf:
        scenarios["swf"] = job_log(arguments.swf)
    for name, scenario in scenarios.items():
        with ProcessPoolExecutor(1) as process:
            print(process.submit(measure, name, scenario).result(), flush=True)
