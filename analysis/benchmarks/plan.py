"""How long `plan` takes for Llama 3.1 405B on 16,384 chips. The target is 60 s."""

import time

import sim

CASES = [
    ("trn2-ultraserver", None),
    ("trn2-ultraserver", "tp,pp,micro_batch"),
    ("p5", None),
]

if __name__ == "__main__":
    for system, search in CASES:
        wall, cpu = time.perf_counter(), time.process_time()
        table = sim.plan("llama-405b", search, overrides={"cluster.system": system})
        print(
            f"{system}, searching {search or 'every key'}: {time.perf_counter() - wall:.1f} s, "
            f"{time.process_time() - cpu:.1f} s of CPU; the best MFU is {table['mfu'][0]:.1%}. "
            f"{table.attrs['notes'][0]}"
        )
