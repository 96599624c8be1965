"""CPU time and memory of DeepSeek-V3 with every `dispatch` key, on 524,288 Trainium2 chips.

Each case has a process of its own, and times `sim.run` alone.

    python analysis/benchmarks/experts.py
"""

import multiprocessing
import resource
import sys
import time
from typing import Any

import sim

JOB = {
    "name": "pretrain",
    "model": {"base": "deepseek-v3", "mtp_layers": 1},
    "seq_len": 4096,
    "micro_batches": 32,
    "dispatch": {"deduplicate": True, "max_domains": 4, "precision": "fp8", "overlap": True},
    "check_memory": False,
}
LAYOUTS: list[dict[str, Any]] = [
    {"pp": 8, "ep": 64, "schedule": "dualpipe_v"},
    {"pp": 16, "ep": 256, "schedule": "dualpipe_v"},
    {"tp": 4, "pp": 8, "ep": 64},
    {"tp": 4, "pp": 8, "ep": 256, "schedule": "dualpipe_v"},
]


def measure(layout: dict[str, Any], variation: str) -> tuple[float, float]:
    """The CPU seconds and the peak GiB."""
    job = JOB | {"parallel": layout | {"expert_tp": 1, "zero": 1}}
    cluster, run = {"system": "rainier", "chips": 524_288}, sim.run
    start = time.process_time()
    run({"cluster": cluster, "jobs": [job], "variation": variation})
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - start, peak * (1 if sys.platform == "darwin" else 1024) / 2**30


def main() -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for layout in LAYOUTS:
            for variation in ("0%", "2%"):
                seconds, gib = pool.apply(measure, (layout, variation))
                print(
                    f"{layout}, variation {variation}: {seconds:.1f} s, {gib:.2f} GiB", flush=True
                )


if __name__ == "__main__":
    main()
