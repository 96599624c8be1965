"""How far `reprice: cached` is from `always`, and contention in a campaign from a replay.

python analysis/benchmarks/repricing.py

`estimated` is `cached` with no budget for replaying jobs as they stand, which is how
large jobs and campaigns of many jobs get their step times.
"""

import time
from unittest.mock import patch

import sim
from sim.campaign.step_cost import model

LAYOUTS = {
    "dp": {"zero": 1},
    "tp, pp": {"tp": 4, "pp": 4, "zero": 1},
    "zero 3": {"tp": 4, "zero": 3},
}
SLOW = {"mtbf": "400 h", "repair": "6 h"}
TROUBLES = {
    "slow chips": [SLOW | {"component": "chip", "factor": x} for x in (0.6, 0.85)],
    "slow NICs": [SLOW | {"component": "nic", "factor": x} for x in (0.1, 0.5)],
    "elastic": [{"component": "chip", "mtbf": "800 h", "repair": "8 h"}],
}
TROUBLES["all"] = [failure for failures in TROUBLES.values() for failure in failures]
JOB = {"model": "llama-3.1-8b", "seq_len": 4096, "check_memory": False}


def estimated(scenario):
    with patch.object(model, "FEW_JOBS", 0):
        return sim.run(scenario)


def report(name, reference, **others):
    errors = "  ".join(f"{key} {value / reference - 1:+7.2%}" for key, value in others.items())
    print(f"{name:28} {reference:8.4f}  {errors}", flush=True)


def one_job(parallel, failures):
    job = JOB | {
        "name": "a",
        "global_batch": 256,
        "parallel": parallel,
        "checkpoint": {"interval": "30 min", "save": "10 s"},
        "recovery": {"policy": "elastic", "restart": "1 min"},
    }
    campaign = {"duration": "1 d", "failures": failures}
    return {"cluster": {"system": "trn2", "chips": 128}, "jobs": [job], "campaign": campaign}


def large_job(policy):
    job = {
        "name": "a",
        "model": "llama-3.1-70b",
        "chips": 2048,
        "spares": 128 * (policy == "restart"),
        "seq_len": 8192,
        "global_batch": 1024,
        "parallel": {"tp": 16, "pp": 4, "zero": 1},
        "checkpoint": {"interval": "30 min", "save": "10 s"},
        "recovery": {"policy": policy, "restart": "1 min"},
    }
    failures = [failure | {"mtbf": "15000 h"} for failure in TROUBLES["all"]]
    cluster = {"system": "trn2-ultraserver", "chips": 2048 + job["spares"]}
    return {
        "cluster": cluster,
        "jobs": [job],
        "campaign": {"duration": "12 h", "failures": failures},
    }


def thin_trunk(second):
    """Two jobs that each have two nodes in each of two pods."""
    tiers = [{"name": "pod", "nodes": 4, "oversubscription": 32}]
    jobs = [
        JOB
        | {"name": name, "micro_batches": 2, "parallel": {"tp": 4, "zero": 1}, "steps": 40}
        | {"placement": [*range(first, first + 32), *range(first + 64, first + 96)]}
        for name, first in (("a", 0), ("b", 32))
    ]
    jobs[1] |= second
    return {"cluster": {"system": "trn2", "chips": 128, "tiers": tiers}, "jobs": jobs}


def many_jobs():
    tiers = [{"name": "pod", "nodes": 4, "oversubscription": 8}]
    jobs = [
        JOB
        | {"name": f"n{chips}", "chips": chips, "micro_batches": 2, "steps": 2000}
        | {"parallel": {"tp": 16, "zero": 1}}
        for chips in (32, 48, 96, 128)
    ]
    mix = {job["name"]: 1 for job in jobs}
    arrivals = {"rate": "8/h", "count": 40, "mix": mix, "length_spread": 0.5}
    cluster = {"system": "trn2", "chips": 512, "tiers": tiers}
    return {"cluster": cluster, "jobs": jobs, "campaign": {"arrivals": arrivals}}


if __name__ == "__main__":
    always = {"campaign.reprice": "always"}
    print("Goodput of one job on 128 chips, against `always`")
    for layout, parallel in LAYOUTS.items():
        for trouble, failures in TROUBLES.items():
            scenario = one_job(parallel, failures)
            report(
                f"{layout}; {trouble}",
                sim.run(scenario, always).summary["goodput"],
                cached=sim.run(scenario).summary["goodput"],
                estimated=estimated(scenario).summary["goodput"],
            )
    print("Goodput of one job on 2,048 chips, with all three troubles")
    for policy in ("restart", "elastic"):
        goodput = sim.run(large_job(policy), always).summary["goodput"]
        report(policy, goodput, estimated=estimated(large_job(policy)).summary["goodput"])
    print("Step time of the first of two jobs on one thin trunk, against the replay")
    for micro_batches in (2, 3, 4, 8):
        name, scenario = (
            f"2 and {micro_batches} microbatches",
            thin_trunk({"micro_batches": micro_batches}),
        )
        report(
            name,
            sim.run(scenario).jobs["step_time_s"][0],
            cached=sim.run(scenario | {"campaign": {}}).jobs["step_time_s"][0],
            estimated=estimated(scenario | {"campaign": {}}).jobs["step_time_s"][0],
        )
    print("Step times of 40 jobs on thin trunks, against `always`")
    errors = (
        sim.run(many_jobs()).jobs["step_time_s"] / sim.run(many_jobs(), always).jobs["step_time_s"]
        - 1
    )
    print(
        f"bias {errors.mean():+.1%}, mean {errors.abs().mean():.1%}, most {errors.abs().max():.1%}"
    )
    print(f"{time.process_time():.0f} s of CPU")
