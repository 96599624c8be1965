"""How far 8 bands are from the reference, over seeded scenarios with variation and faults.

python analysis/benchmarks/banding.py [SUITE] [--seeds N]
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np

import sim

Scenario = dict[str, Any]


def _scenario(
    seed: int, chips: int, job: Scenario, oversubscription: int, faults: list[Scenario]
) -> Scenario:
    tiers = [{"name": "pod", "nodes": 4, "oversubscription": oversubscription}]
    return {
        "seed": seed,
        "cluster": {"system": "trn2", "chips": chips, "tiers": tiers},
        "jobs": [{"name": "job", "seq_len": 4096, "check_memory": False, **job}],
        "variation": "2%",
        "faults": faults,
        "timeline_ranks": [],
    }


def _faults(rng: np.random.Generator, chips: int, count: int, step_s: float = 0) -> list[Scenario]:
    """Slow chips, NICs and links. Given a step's length, they come and go, and some are outages."""
    faults = []
    for chip in rng.integers(chips, size=count).tolist():
        target = [{"chip": chip}, {"nic": chip}, {"link": [chip, chip ^ 1]}][rng.integers(3)]
        fault = target | {
            "factor": rng.uniform(0.5, 0.95) if "chip" in target else rng.uniform(0.2, 0.9)
        }
        if step_s:
            outage = rng.random() < 0.2
            fault["factor"] *= not outage
            length = rng.uniform(0.02, 0.1 if outage else 0.6) * step_s
            fault |= {"start": f"{rng.uniform(0, step_s)} s", "duration": f"{length} s"}
        faults.append(fault)
    return faults


def _small(seed: int, oversubscription: int = 1, passing: bool = False) -> Scenario:
    rng = np.random.default_rng(seed)
    chips, zero = int(rng.choice([256, 512, 1024])), (1, 3, 0, 1)[seed % 4]
    pp = int(rng.choice([1, 2] if zero == 3 else [2, 4]))
    parallel = {"tp": int(rng.choice([4, 8])), "pp": pp, "zero": zero}
    model = {"layers": 8, "hidden": 4096, "heads": 32, "ffn": 14336, "vocab": 32000}
    job = {"model": model, "micro_batches": int(rng.choice([4, 8])), "parallel": parallel}
    scenario = _scenario(seed, chips, job, oversubscription, [])
    step_s = sim.run(scenario, {"variation": 0}).jobs.step_time_s[0] if passing else 0
    return scenario | {"faults": _faults(rng, chips, int(rng.integers(24, 49)), step_s)}


def _deep(seed: int) -> Scenario:
    model = {"layers": 32, "hidden": 8192, "heads": 64, "ffn": 28672, "vocab": 32000}
    job = {"model": model, "micro_batches": 16, "parallel": {"tp": 16, "pp": 16, "zero": 1}}
    return _scenario(seed, 65536, job, 1, _faults(np.random.default_rng(seed), 65536, 300))


def _scattered(seed: int, oversubscription: int) -> Scenario:
    scenario = _small(seed, oversubscription)
    job = {"placement": "random", "micro_batches": 2, "parallel": {"tp": 4, "pp": 2, "zero": 1}}
    scenario["cluster"]["chips"] = 256
    return scenario | {"jobs": [scenario["jobs"][0] | job], "faults": []}


UNFOLDED = {"method": "unfolded"}
SUITES: dict[str, tuple[Callable[[int], Scenario], Scenario]] = {
    "non-blocking": (_small, UNFOLDED),
    "passing-faults": (lambda seed: _small(seed, passing=True), UNFOLDED),
    "oversubscribed": (lambda seed: _small(seed, (4, 8)[seed // 4 % 2]), UNFOLDED),
    "scattered": (lambda seed: _scattered(seed, 1), UNFOLDED),
    "scattered-oversubscribed": (lambda seed: _scattered(seed, 4), UNFOLDED),
    "deep": (_deep, {"method": "banded", "bands": 256}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", choices=SUITES)
    parser.add_argument("--seeds", type=int, default=12)
    arguments = parser.parse_args()
    for name in [arguments.suite] if arguments.suite else SUITES:
        make, reference = SUITES[name]
        errors = []
        for seed in range(arguments.seeds):
            scenario = make(seed)
            true, banded = (sim.run(scenario, x) for x in (reference, {"method": "banded"}))
            errors.append(banded.jobs.step_time_s[0] / true.jobs.step_time_s[0] - 1)
            layout = scenario["jobs"][0]["parallel"]
            print(
                f"  seed {seed}: {true.summary['chips']} chips, {layout}: {errors[-1]:+.2%}",
                flush=True,
            )
        size = np.abs(errors).mean()
        print(f"{name}: mean size {size:.2%}, from {min(errors):+.2%} to {max(errors):+.2%}")


if __name__ == "__main__":
    main()
