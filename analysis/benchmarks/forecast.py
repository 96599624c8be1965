"""The CPU time of forecasts of rainier-bench, in one process.

The targets are 90 s for 200 draws of its step, and 400 s for 100 draws of a month on it.

python analysis/benchmarks/forecast.py [step] [elastic] [restart] [--draws N]
"""

import argparse
import resource
import time
from pathlib import Path

import sim

RAINIER = Path(__file__).with_name("rainier-bench.yaml")
MONTH = {
    "jobs.pretrain.steps": None,
    "jobs.pretrain.checkpoint": {"interval": "30 min", "save": "20 s"},
    "jobs.pretrain.recovery": {"policy": "elastic", "detect": "10 s", "restart": "30 s"},
    "campaign.duration": "30 d",
    "campaign.failures": [{"component": "chip", "mtbf": "50677 h", "repair": "20 h"}],
}
SPARES = {
    "cluster.chips": 524_288 + 32_768,
    "jobs.pretrain.chips": 524_288,
    "jobs.pretrain.spares": 32_768,
    "jobs.pretrain.recovery.policy": "restart",
}
CASES = {"step": (200, {}), "elastic": (100, MONTH), "restart": (100, MONTH | SPARES)}


def main(names: list[str], count: int | None) -> None:
    forecast = sim.forecast  # imported before the clock starts
    for name in names or CASES:
        (draws, overrides), started = CASES[name], time.process_time()
        found = forecast(RAINIER, overrides, draws=count or draws, workers=1)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(f"{name}: {time.process_time() - started:.0f} s of CPU, {peak} MiB so far")
        print(found, end="\n\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--draws", type=int, help="in place of each case's own")
    asked = parser.parse_args()
    main(asked.cases, asked.draws)
