"""What the largest collectives cost to simulate, and how well the fitted systems predict.

python analysis/benchmarks/collectives.py speed      each case in a process of its own
python analysis/benchmarks/collectives.py accuracy
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import sim
from sim.studies.calibrate.kinds import collectives

RAINIER = {"system": "rainier", "chips": 524_288}
IDEAL = {
    "chip": "trainium2",
    "chips": 524_288,
    "chips_per_node": 16,
    "scale_up": [
        {"name": name, "wiring": "ring", "size": 4, "bandwidth": f"{rate} GB/s", "latency": "1 us"}
        for name, rate in (("x", 128), ("y", 128), ("z", 64))
    ],
    "nic": {"count": 16, "bandwidth": "200 Gbps", "latency": "15 us"},
    "tiers": [{"name": "building", "nodes": 4096, "oversubscription": 4, "latency": "50 us"}],
}
ALGORITHMS = ("auto", "ring", "multi_ring", "kangaring", "mesh", "halving_doubling", "tree")
CASES = {
    **{f"all_reduce, {name}": (RAINIER, "all_reduce", name) for name in ALGORITHMS},
    "all_reduce, auto, 500,001 chips": (RAINIER | {"chips": 500_001}, "all_reduce", "auto"),
    "all_reduce, auto, no library": (IDEAL, "all_reduce", "auto"),
    "all_reduce, auto, 4 ranks a chip": (RAINIER | {"ranks_per_chip": 4}, "all_reduce", "auto"),
    "all_to_all, 65,536 chips": (RAINIER | {"chips": 65_536}, "all_to_all", "auto"),
}


def measured(cluster: dict[str, Any], op: str, algorithm: str) -> str:
    job = {"name": "call", "kind": "collective", "op": op, "size": "1 GiB", "algorithm": algorithm}
    answer = sim.run({"cluster": cluster, "jobs": [job]}).jobs["time_s"][0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts KiB
    return f"{answer * 1e3:10.2f} ms  {time.process_time():5.1f} s of CPU  {peak:4.2f} GiB"


def speed() -> None:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name, case in CASES.items():
            print(f"{name:34}{pool.submit(measured, *case).result()}", flush=True)


def accuracy() -> None:
    runs = collectives.shipped_runs()
    fittable = [run for run in runs if run.fittable]
    frames = {
        "fitted": collectives.predict(fittable),
        "each series left out": collectives.predict(fittable, cross_validated=True),
        "grade C": collectives.predict([run for run in runs if not run.fittable]),
        "eight Polaris nodes from two": collectives.extrapolated(runs, "polaris", chips=8),
    }
    for name, frame in frames.items():
        print(name)
        for rows in (frame, frame.assign(source="all")):
            print(
                collectives.error_table(rows).to_string(index=False, float_format="{:.1%}".format)
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=("speed", "accuracy"))
    {"speed": speed, "accuracy": accuracy}[parser.parse_args().what]()
