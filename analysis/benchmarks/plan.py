"""How long `plan` takes to prove its rows. The target for rainier-bench's best layout is 15 s.

python analysis/benchmarks/plan.py [WORD]
"""

import resource
import sys
import time
from pathlib import Path

import sim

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


if __name__ == "__main__":
    main(*sys.argv[1:2])
