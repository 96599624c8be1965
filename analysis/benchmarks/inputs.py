"""The time and memory that loading takes at ten times the usual sizes, and past each limit.

python analysis/benchmarks/inputs.py [WORD]

Each input is loaded in a process of its own, under a cap of 4 GiB. Needs Linux.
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
    sim.load(sys.argv[1])
    print("loaded")
except sim.ScenarioError as error:
    print("refused:", str(error)[:90])
"""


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
    "100,000 jobs, all wrong": lambda: fixed_jobs(100_000, chips="many"),
    "past: 300,000 jobs": lambda: fixed_jobs(300_000),
    "past: a list of 3,000,000": lambda: placement(3_000_000),
    "past: a file of 100 MiB": lambda: {"s.yaml": "#" * (100 << 20)},
    "past: aliases for 10^30 values": lambda: aliases(30),
    "past: nested 1,000,000 deep": lambda: {"s.yaml": "a: " + "[" * 1_000_000},
    "past: a job log of 3,000,000 rows": lambda: job_log(3_000_000),
    "past: 10^12 chips": lambda: {"s.yaml": "cluster: {system: trn2, chips: 1e12}\n" + JOB},
}


def measure(files: dict[str, str]) -> tuple[float, float, str]:
    """CPU seconds, peak MiB and the verdict, for the whole process."""
    with tempfile.TemporaryDirectory() as folder:
        while files:  # emptied, or the child's peak memory would count its copy of them
            Path(folder, (file := files.popitem())[0]).write_text(file[1])
            del file
        with subprocess.Popen(
            [sys.executable, "-c", LOAD, "s.yaml"],
            cwd=folder,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30)),
        ) as child:
            verdict = child.stdout.read().strip() or "CRASHED"
            usage = os.wait4(child.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, verdict


if __name__ == "__main__":
    for name, make in INPUTS.items():
        if " ".join(sys.argv[1:]) in name:
            seconds, mebibytes, verdict = measure(make())
            print(f"{name:36}{seconds:6.1f} s {mebibytes:6.0f} MiB  {verdict}", flush=True)
