"""How long `plan` takes to prove its rows. The target for rainier-bench's best layout is 15 s,
and for `fleets`, four systems on three fabrics at 100 MW, 120 s.

python analysis/benchmarks/plan.py [WORD]
"""

import resource
import sys
import time
from pathlib import Path

import sim
from sim.studies.plan.space import KEYS

RAINIER = Path(__file__).with_name("rainier-bench.yaml")
CASES = {
    "rainier-bench, the best": (RAINIER, None, None, 1),
    "rainier-bench, ten rows": (RAINIER, None, None, 10),
    "405B on trn2-ultraserver": ("llama-405b", "trn2-ultraserver", None, 10),
    "405B on trn2-ultraserver, three keys": (
        "llama-405b",
        "trn2-ultraserver",
        "tp,pp,micro_batch",
        10,
    ),
    "405B on p5": ("llama-405b", "p5", None, 10),
}
SYSTEMS = ["trn2-ultraserver", "p5", "p6-b200", "p6e-gb200"]


def fleets() -> None:
    job = {"name": "pretrain", "model": "llama-3.1-405b", "seq_len": 8192, "global_batch": 8192}
    job |= {"tokens": "15T", "parallel": {"tp": 8, "pp": 16, "zero": 1}}
    cluster = {"system": "trn2-ultraserver", "tiers": [{"name": "pod", "nodes": 64}]}
    vary = {"cluster.system": SYSTEMS, "cluster.tiers.pod.oversubscription": [1, 4, 16]}
    for search in (None, [*KEYS, "global_batch"]):
        plan, started = sim.plan, time.process_time()
        table = plan(
            {"cluster": cluster, "jobs": [job]},
            search,
            max_power="100 MW",
            objective="cost",
            vary=vary,
        )
        print(
            f"fleets, {'with' if search else 'without'} global_batch: "
            f"{time.process_time() - started:.0f} s of CPU for {len(table)} rows; the least power "
            f"is {table['cluster_power_w'].min() / 1e6:.1f} MW",
            flush=True,
        )


def main(word: str = "") -> None:
    plan = sim.plan  # imported before the clock starts
    for name, (scenario, system, search, top) in CASES.items():
        if word in name:
            overrides, started = {"cluster.system": system} if system else {}, time.process_time()
            table = plan(scenario, search, overrides=overrides, top=top, time_limit="3 min")
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
            print(
                f"{name}: {time.process_time() - started:.1f} s of CPU, {peak} MiB so far; the "
                f"best MFU is {table['mfu'][0]:.1%}. {table.attrs['notes'][0]}",
                flush=True,
            )
    if word in "fleets":
        fleets()


if __name__ == "__main__":
    main(*sys.argv[1:2])
