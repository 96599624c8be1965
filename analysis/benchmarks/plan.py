"""How long `plan` takes. The targets are 15 s for rainier-bench, and 60 s for the others."""

import time
from pathlib import Path

import sim

CASES = [
    (Path(__file__).with_name("rainier-bench.yaml"), None, None),
    ("llama-405b", "trn2-ultraserver", None),
    ("llama-405b", "trn2-ultraserver", "tp,pp,micro_batch"),
    ("llama-405b", "p5", None),
]

if __name__ == "__main__":
    for scenario, system, search in CASES:
        wall, cpu = time.perf_counter(), time.process_time()
        table = sim.plan(scenario, search, overrides={"cluster.system": system} if system else {})
        print(
            f"{Path(scenario).stem}{f' on {system}' if system else ''}, searching "
            f"{search or 'every key'}: {time.perf_counter() - wall:.1f} s, "
            f"{time.process_time() - cpu:.1f} s of CPU; the best MFU is {table['mfu'][0]:.1%}. "
            f"{table.attrs['notes'][0]}"
        )
