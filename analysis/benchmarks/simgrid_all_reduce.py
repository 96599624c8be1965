"""The same all-reduce on SimGrid's C++ engine and here: the answers, and the CPU time of each.

It needs a C++ compiler and SimGrid's headers (on Debian, g++ and libsimgrid-dev).

python analysis/benchmarks/simgrid_all_reduce.py [--rings 16 4 16 16]
"""

import argparse
import math
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sim

GIB = 2**30
LINKS = ((200 * GIB, 0.5e-6), (100 * GIB, 1e-6), (25 * GIB, 10e-6), (25 * GIB, 10e-6))
"""The bandwidth and the latency of each ring, innermost first."""
PURE_MAX_MIN = (
    "network/model:CM02",
    "network/crosstraffic:0",
    "network/TCP-gamma:0",
    "network/weight-S:0",
    "network/latency-factor:1",
    "network/bandwidth-factor:1",
)
SETTINGS = (
    *PURE_MAX_MIN,
    "surf/precision:1e-13",
    "contexts/stack-size:64",
    "contexts/guard-size:0",
)


def on_simgrid(rings: list[int]) -> tuple[float, float]:
    source = Path(__file__).with_name("simgrid_all_reduce.cpp")
    links = [str(x) for size, link in zip(rings, LINKS, strict=False) for x in (size, *link)]
    with tempfile.TemporaryDirectory() as folder:
        program = str(Path(folder, "all_reduce"))
        try:
            build = ["g++", "-O2", "-std=c++17", str(source), "-o", program, "-lsimgrid"]
            subprocess.run(build, check=True)
        except (OSError, subprocess.CalledProcessError):
            sys.exit("The SimGrid program did not build. Install g++ and libsimgrid-dev.")
        flags = ["--log=root.thres:error", *(f"--cfg={setting}" for setting in SETTINGS)]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        answer = subprocess.check_output([program, str(GIB), *links, *flags], text=True)
        return float(answer), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def here(rings: list[int]) -> tuple[float, float]:
    scale_up = [
        {"name": f"ring{i}", "wiring": "ring", "size": size}
        | {"bandwidth": f"{bandwidth} B/s", "latency": f"{latency} s"}
        for i, (size, (bandwidth, latency)) in enumerate(zip(rings, LINKS, strict=False))
    ]
    job = {"name": "all-reduce", "kind": "collective", "op": "all_reduce", "size": GIB}
    scenario = {
        "cluster": {"chip": "trainium2", "chips": math.prod(rings), "scale_up": scale_up},
        "jobs": [job | {"algorithm": ["ring"] * len(rings)}],
    }
    before = time.process_time()
    answer = sim.run(scenario).jobs["time_s"][0]
    return answer, time.process_time() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rings", type=int, nargs="+", default=[16, 4, 16, 16], metavar="SIZE")
    rings = parser.parse_args().rings
    if len(rings) > len(LINKS) or min(rings) < 2:
        parser.error(f"give up to {len(LINKS)} rings, each of at least 2")
    here([2])  # the first run imports the engine
    (theirs, their_cpu), (ours, our_cpu) = on_simgrid(rings), here(rings)
    print(f"1 GiB on {math.prod(rings):,} ranks, in rings of {' × '.join(map(str, rings))}")
    print(f"SimGrid   {theirs * 1e3:.9f} ms  {their_cpu:8.3f} s of CPU")
    print(
        f"ultrasim  {ours * 1e3:.9f} ms  {our_cpu:8.3f} s of CPU, 1/{their_cpu / our_cpu:.0f} of it"
    )
    if not math.isclose(ours, theirs, rel_tol=1e-6):
        sys.exit("The answers differ.")


if __name__ == "__main__":
    main()
