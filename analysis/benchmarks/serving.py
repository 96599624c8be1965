"""The CPU time and memory of an hour of serving at 20 requests a second.

python analysis/benchmarks/serving.py [WORD]
"""

import resource
import sys
import time

import sim

CASES = {
    "8B, four replicas": (16, "llama-3.1-8b", {"tp": 4}),
    "70B, one replica": (16, "llama-3.1-70b", {"tp": 16}),
    "70B, two stages": (32, "llama-3.1-70b", {"tp": 16, "pp": 2}),
}
REQUESTS = {"count": 72_000, "rate": "20/s", "prompt_tokens": 512, "output_tokens": 128}


def main(word: str = "") -> None:
    for name, (chips, model, parallel) in CASES.items():
        if word in name:
            job = {"name": "chat", "kind": "inference", "model": model, "parallel": parallel}
            cluster = {"system": "trn2", "chips": chips}
            started = time.process_time()
            sim.run({"cluster": cluster, "jobs": [job | {"requests": REQUESTS}]})
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
            print(f"{name}: {time.process_time() - started:.1f} s, {peak} MiB so far", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:2])
