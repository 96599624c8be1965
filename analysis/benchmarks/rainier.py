"""Time and memory of replaying a step, from 64 to 4,194,304 chips, and with faults.

`cases` and `scaling` time the whole `ultrasim run` command, in a process of its own. `imported`
times `sim.run` alone: from nothing, and then with a slower chip, which reuses the routes.

    python analysis/benchmarks/rainier.py [cases|imported|scaling] [--plot docs/images/scaling.png]
"""

import argparse
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import sim
from sim.engine.cache import CACHE

BENCH = Path(__file__).with_name("rainier-bench.yaml")
CHIPS = 524_288
SITES = {
    "cluster.sites": [
        {"name": name, "chips": chips}
        for name, chips in zip("abc", (262_144, 163_840, 98_304), strict=True)
    ],
    "cluster.site_links": [
        {"between": list(pair), "bandwidth": "100 Tbps", "distance": f"{km} km"}
        for pair, km in {"ab": 1400, "bc": 500, "ac": 1600}.items()
    ],
    "jobs.pretrain.parallel.order": ["tp", "pp", "dp"],
}


def measure(overrides: dict[str, Any]) -> tuple[float, float, dict[str, Any]]:
    """The seconds, the peak GiB and the summary."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.json")
        path.write_text(json.dumps({"extends": str(BENCH.resolve()), "set": overrides}))
        start = time.perf_counter()
        command = [sys.executable, "-m", "sim", "run", str(path), "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            output = process.stdout.read()
            usage = os.wait4(process.pid, 0)[2]
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, peak_bytes / 2**30, json.loads(output)["summary"]


def sized(chips: int) -> dict[str, Any]:
    """Up to 16 stages of 8 layers, each an UltraServer wide, and 32 microbatches a replica."""
    stages = min(16, chips // 64)
    job = {"model": {"layers": 8 * stages}, "parallel": {"pp": stages}, "check_memory": False}
    return {"cluster.chips": chips, "jobs.pretrain": job | {"global_batch": chips // stages // 2}}


def variants() -> dict[str, dict[str, Any]]:
    rng = np.random.default_rng(0)
    slow = [
        {("chip", "nic")[index % 2]: int(rng.integers(CHIPS)), "factor": rng.uniform(0.5, 0.95)}
        for index in range(1000)
    ]
    return {
        "healthy": {},
        "487 replicas": sized(487 * 1024),
        "one slow chip": {"faults": [{"chip": 17, "factor": 0.5}]},
        "one dead NIC": {"faults": [{"nic": 17}]},
        "one dead NeuronLink": {"faults": [{"link": [0, 1]}]},
        "2% variation, 1,000 slow chips and NICs": {"variation": "2%", "faults": slow},
        "random placement": {"jobs.pretrain.placement": "random"},
        "three uneven sites": SITES,
        "the same as islands": SITES | {"jobs.pretrain.islands": {"sync_every": 100}},
    }


def cases() -> None:
    for name, overrides in variants().items():
        seconds, gib, summary = measure(overrides)
        print(
            f"{name}: {seconds:.1f} s, {gib:.2f} GiB, {summary['agents']} {summary['method']}",
            flush=True,
        )


def imported() -> None:
    def cpu_s(source: str | Path, overrides: dict[str, Any]) -> float:
        start = time.process_time()
        sim.run(source, overrides)
        return time.process_time() - start

    sim.run("llama-8b")
    large = variants() | {"4,194,304 chips": sized(4_194_304)}
    runs = {"llama-70b": ("llama-70b", {})} | {name: (BENCH, x) for name, x in large.items()}
    for name, (source, overrides) in runs.items():
        CACHE.clear()
        gc.collect()
        first = cpu_s(source, overrides)
        again = cpu_s(source, overrides | {"cluster.chip.flops.bf16": "600 TFLOPS"})
        print(f"{name}: {first:.2f} s of CPU; {again:.2f} s with a slower chip", flush=True)


def scaling(plot: Path | None) -> None:
    sizes = [64 * 4**power for power in range(9)]
    seconds, gib, _ = zip(*(measure(sized(chips)) for chips in sizes), strict=True)
    for row in zip(sizes, seconds, gib, strict=True):
        print("{:>9,} chips: {:5.1f} s, {:.2f} GiB".format(*row))
    if plot:
        figure, panels = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
        for axes, values, label in zip(
            panels, (seconds, gib), ("seconds", "peak memory, GiB"), strict=True
        ):
            axes.loglog(sizes, values, "o-", label="measured")
            axes.loglog(
                sizes[-3:],
                np.multiply(sizes[-3:], values[-3] / sizes[-3]),
                ":",
                color="grey",
                label="linear",
            )
            axes.set(xlabel="chips", ylabel=label, xticks=sizes[::2])
            axes.set_yticks([1, 3, 10, 30] if label == "seconds" else [0.1, 0.3, 1, 3])
            axes.minorticks_off()
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.yaxis.set_major_formatter("{x:g}")
        panels[0].legend(frameon=False)
        figure.savefig(plot, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["cases", "imported", "scaling"])
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    if arguments.part in (None, "cases"):
        cases()
    if arguments.part in (None, "scaling"):
        scaling(arguments.plot)
    if arguments.part in (None, "imported"):  # last: a child's peak memory starts at its parent's
        imported()
