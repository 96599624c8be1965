"""The time and memory that inputs take at ten times the usual sizes, and past each limit.

python analysis/benchmarks/inputs.py [WORD]

Each input is loaded in a process of its own, under a cap of 4 GiB and a minute. Those with "run:",
"forecast:" or "plan:" in their name are also simulated so. Needs Linux.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from time import gmtime, strftime

CLUSTER = "cluster: {system: trn2, chips: 524288}\n"
JOB = "jobs: [{name: a, kind: fixed, runtime: 1 h}]\n"
LOAD = """
import sys, sim
try:
    {call}
    print("done")
except sim.ScenarioError as error:
    print("refused:", str(error)[:90])
"""
MOST_CPU_S = 60
CALLS = {
    "run:": "sim.run('s.yaml')",
    "forecast:": "sim.forecast('s.yaml', draws=20, catalog=False, workers=1)",
    "plan:": "sim.plan('s.yaml', vary=sim.load('s.yaml').sweep)",
    "": "sim.load('s.yaml')",
}
TRAINING = {"name": "a", "model": "llama-3.1-8b", "seq_len": 8192, "micro_batches": 4}
TRAINING |= {"parallel": {"tp": 4, "zero": 1}}
FIXED = {"name": "a", "kind": "fixed", "runtime": "300 d"}
FLEXIBLE = {"min_chips": 16, "recovery": {"policy": "elastic"}}


def lines(head: str, line: str, count: int) -> str:
    return head + "".join(line.format(i) for i in range(count))


def fixed_jobs(count: int, chips: str = "16") -> dict[str, str]:
    line = f"- {{{{name: j{{0}}, kind: fixed, runtime: 1 h, chips: {chips}, start: {{0}} s}}}}\n"
    return {"s.yaml": lines(CLUSTER + "campaign: {}\njobs:\n", line, count)}


def training_jobs(count: int) -> dict[str, str]:
    line = "- {{name: j{}, model: llama-3.1-8b, seq_len: 8192, global_batch: 64, chips: 16}}\n"
    return {"s.yaml": lines(CLUSTER + "campaign: {}\njobs:\n", line, count)}


def job_log(count: int) -> dict[str, str]:
    log = lines("name,submit,runtime,chips\n", "j{0},{0},3600,16\n", count)
    return {"s.yaml": CLUSTER + "campaign: {job_log: log.csv}", "log.csv": log}


def sacct_log(count: int) -> dict[str, str]:
    """A year of jobs, with run times of up to a day."""

    def row(i: int) -> str:
        submit, seconds = 1_800_000_000 + 31 * i, 1 + i * 7919 % 86_399
        times = [strftime("%Y-%m-%dT%H:%M:%S", gmtime(submit + x)) for x in (0, 60, 60 + seconds)]
        elapsed = strftime("%H:%M:%S", gmtime(seconds))
        return f"{i}|user{i % 500}|{'|'.join(times)}|{elapsed}|{1 + i % 64}|1-00:00:00\n"

    log = "JobID|User|Submit|Start|End|Elapsed|NNodes|Timelimit\n" + "".join(map(row, range(count)))
    return {"s.yaml": CLUSTER + "campaign: {job_log: log.txt}", "log.txt": log}


def swf_log(count: int) -> dict[str, str]:
    log = lines(
        "; Version: 2.2\n", "{0} {0} 5 3600 16 -1 -1 16 7200 -1 1 3" + " -1" * 6 + "\n", count
    )
    return {"s.yaml": CLUSTER + "campaign: {job_log: log.swf}", "log.swf": log}


def fault_log(count: int) -> dict[str, str]:
    log = lines("node,start,end\n", "7,{0}0,{0}5\n", count)
    return {"s.yaml": CLUSTER + JOB + "campaign: {failures: {log: log.csv}}", "log.csv": log}


def placement(count: int) -> dict[str, str]:
    job = {"name": "a", "kind": "fixed", "runtime": "1 h", "placement": list(range(count))}
    return {"s.yaml": f"{CLUSTER}jobs: [{json.dumps(job)}]"}


def aliases(levels: int) -> dict[str, str]:
    nests = [f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 10)}]" for i in range(1, levels)]
    return {"s.yaml": "\n".join(["a0: &a0 [x]", *nests])}


def month(jobs: list[dict], cluster: dict | None = None, top: dict | None = None, **campaign):
    """A campaign of 30 days, by default on 65,536 chips."""
    scenario = {
        "cluster": {"system": "trn2"} | (cluster or {"chips": 65_536}),
        "jobs": jobs,
        "campaign": {"duration": "30 d"} | campaign,
    }
    return {"s.yaml": json.dumps(scenario | (top or {}))}


def sites(count: int, job: dict, linked: int = 1) -> dict[str, str]:
    """Of 256 chips, each with a link to so many of those before it."""
    links = [
        {"between": [f"s{i}", f"s{j}"], "bandwidth": "10 Tbps", "distance": "500 km"}
        for i in range(count)
        for j in range(max(i - linked, 0), i)
    ]
    listed = [{"name": f"s{i}", "chips": 256} for i in range(count)]
    return month([job], {"sites": listed, "site_links": links})


def deliveries(count: int) -> dict[str, str]:
    late = [{"chips": 16, "at": f"{i + 1} min"} for i in range(count)]
    return month([FIXED | FLEXIBLE], {"chips": 16 * count + 16, "deliveries": late})


def islands(**keys: int) -> dict[str, str]:
    return month([TRAINING | {"islands": keys}], {"chips": 4096})


def replica_groups(count: int) -> dict[str, str]:
    job = FIXED | {"recovery": {"policy": "replica", "groups": count}}
    return month([job], {"chips": max(count, 65_536)}, failures="llama-3")


def levels(count: int) -> dict[str, str]:
    listed = [{"interval": f"{10 + i} min", "save": "1 s"} for i in range(count)]
    return month([FIXED | {"checkpoint": listed}])


def short_jobs(count: int, keys) -> list[dict]:
    return [
        FIXED | {"name": f"j{i}", "chips": 16, "runtime": "1 min"} | keys(i) for i in range(count)
    ]


def quotas(count: int) -> dict[str, str]:
    """Each user has ten jobs, and room for one."""
    jobs = short_jobs(10 * count, lambda i: {"user": f"u{i % count}"})
    return month(jobs, scheduler={"quotas": {f"u{i}": 16 for i in range(count)}})


def followers(count: int, each: int) -> dict[str, str]:
    return month(short_jobs(count, lambda i: {"after": [f"j{j}" for j in range(i)[-each:]]}))


def maintenance(count: int, every: str = "7 d") -> dict[str, str]:
    listed = [
        {"node": i % 4096, "start": f"{i} min", "duration": "1 s", "every": every}
        for i in range(count)
    ]
    job = FIXED | {"chips": 32_768, "checkpoint": {"interval": "1 h"}}
    return month([job], maintenance=listed, scheduler={"policy": "backfill"})


def demand(count: int, services: int = 1) -> dict[str, str]:
    changes = [{"at": f"{86_400 * i / count} s", "chips": 16 * (i % 64)} for i in range(count)]
    return month([{"name": f"s{i}", "kind": "service", "demand": changes} for i in range(services)])


def uncertain(paths: int, values: int = 2) -> dict[str, str]:
    drawn = {f"jobs.j{i}.runtime": [f"{j + 1} s" for j in range(values)] for i in range(paths)}
    return month(short_jobs(paths, lambda _: {}), top={"uncertain": drawn})


def variants(count: int) -> dict[str, str]:
    grid = {"cluster.nic.latency": [f"{i + 1} us" for i in range(count)]}
    job = TRAINING | {"micro_batches": None, "global_batch": 16}
    return month([job], {"chips": 16}, {"sweep": grid, "campaign": None})


ISLANDS = TRAINING | {"islands": {"sync_every": 100}}
INPUTS = {
    "one job": lambda: {"s.yaml": CLUSTER + JOB},
    "10,000 fixed jobs": lambda: fixed_jobs(10_000),
    "10,000 training jobs": lambda: training_jobs(10_000),
    "10,000 faults": lambda: {
        "s.yaml": lines(CLUSTER + JOB + "faults:\n", "- {{chip: {}, factor: 0.5}}\n", 10_000)
    },
    "a placement of 524,288 chips": lambda: placement(524_288),
    "a job log of 1,000,000 rows": lambda: job_log(1_000_000),
    "a job log of 1,000,000 rows, sacct": lambda: sacct_log(1_000_000),
    "a job log of 1,000,000 rows, SWF": lambda: swf_log(1_000_000),
    "a fault log of 200,000 rows": lambda: fault_log(200_000),
    "run: 32 sites, synchronous": lambda: sites(32, TRAINING),
    "run: 32 sites, all linked, islands": lambda: sites(32, ISLANDS, linked=32),
    "run: 256 sites, synchronous": lambda: sites(256, TRAINING),
    "past: run: 256 sites, all linked": lambda: sites(256, TRAINING, linked=256),
    "run: 1,000 deliveries": lambda: deliveries(1000),
    "run: 64 islands": lambda: islands(count=64, sync_every=100),
    "run: rounds of 10,000 steps": lambda: islands(count=4, sync_every=10_000),
    "past: run: rounds of 1,000,000 steps": lambda: islands(count=4, sync_every=10**6),
    "run: 1,000 fragments": lambda: islands(
        count=4, sync_every=1000, fragments=1000, overlap_steps=1
    ),
    "run: 65,536 replica groups": lambda: replica_groups(65_536),
    "run: 16 checkpoint levels": lambda: levels(16),
    "run: 1,000 quotas": lambda: quotas(1000),
    "run: 10,000 jobs, each after 10": lambda: followers(10_000, 10),
    "run: 1,000 maintenance entries": lambda: maintenance(1000),
    "run: 1,440 changes of demand a day": lambda: demand(1440),
    "forecast: 100 uncertain paths": lambda: uncertain(100),
    "forecast: 1,000 uncertain values": lambda: uncertain(1, 1000),
    "plan: 30 variants": lambda: variants(30),
    "past: run: 257 sites": lambda: sites(257, TRAINING),
    "past: run: 100,000 deliveries": lambda: deliveries(100_000),
    "past: run: 257 islands": lambda: islands(count=257, sync_every=100),
    "past: run: 16,777,216 replica groups": lambda: replica_groups(1 << 24),
    "past: run: 10,001 quotas": lambda: quotas(10_001),
    "past: run: 17 checkpoint levels": lambda: levels(17),
    "past: run: 100,000 maintenance entries": lambda: maintenance(100_000),
    "past: run: 10,000,000 windows in all": lambda: maintenance(1000, "4 min"),
    "past: run: 4,000,000 changes of demand": lambda: demand(1440, 100),
    "past: forecast: 10,000 uncertain paths": lambda: uncertain(10_000),
    "past: forecast: 100,000 uncertain values": lambda: uncertain(1, 100_000),
    "past: plan: 100,000 variants": lambda: variants(100_000),
    "100,000 jobs, all wrong": lambda: fixed_jobs(100_000, chips="many"),
    "past: 300,000 jobs": lambda: fixed_jobs(300_000),
    "past: a list of 3,000,000": lambda: placement(3_000_000),
    "past: a file of 100 MiB": lambda: {"s.yaml": "#" * (100 << 20)},
    "past: aliases for 10^30 values": lambda: aliases(30),
    "past: nested 1,000,000 deep": lambda: {"s.yaml": "a: " + "[" * 1_000_000},
    "past: a job log of 3,000,000 rows": lambda: job_log(3_000_000),
    "past: 10^12 chips": lambda: {"s.yaml": "cluster: {system: trn2, chips: 1e12}\n" + JOB},
}


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_S, MOST_CPU_S))


def measure(files: dict[str, str], call: str) -> tuple[float, float, str]:
    """CPU seconds, peak MiB and the verdict, for the whole process."""
    with tempfile.TemporaryDirectory() as folder:
        while files:  # emptied, or the child's peak memory would count its copy of them
            Path(folder, (file := files.popitem())[0]).write_text(file[1])
            del file
        with subprocess.Popen(
            [sys.executable, "-c", LOAD.format(call=call)],
            cwd=folder,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=cap,
        ) as child:
            verdict = child.stdout.read().strip() or "CRASHED"
            usage = os.wait4(child.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, verdict


if __name__ == "__main__":
    for name, make in INPUTS.items():
        if " ".join(sys.argv[1:]) in name:
            call = next(call for word, call in CALLS.items() if word in name)
            seconds, mebibytes, verdict = measure(make(), call)
            print(f"{name:42}{seconds:6.1f} s {mebibytes:6.0f} MiB  {verdict}", flush=True)
