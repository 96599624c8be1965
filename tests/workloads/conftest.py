import pytest

import sim
from sim.inputs.files.tree import merge

_SCENARIO = {
    "cluster": {
        "chips": 1,
        "chip": {"flops": {"bf16": "1 TFLOPS"}, "memory": "1 PB", "memory_bandwidth": "1e9 EB/s"},
    },
}
_JOB = {
    "name": "job",
    "model": {"layers": 8, "hidden": 1024, "heads": 8, "ffn": 4096, "vocab": 0, "gated": False},
    "seq_len": 1024,
    "micro_batches": 1,
}


@pytest.fixture
def ideal():
    """Makes a scenario of one small job on chips of 1 TFLOPS, with free memory and one switch."""

    def scenario(chips=1, link="1e9 EB/s", cluster=None, **job):
        switch = {"name": "switch", "wiring": "switch", "size": chips, "bandwidth": link}
        wired = {"chips": chips, "scale_up": [switch] if chips > 1 else []}
        written = merge(merge(_SCENARIO, {"cluster": wired}), {"cluster": cluster or {}})
        return sim.load({**written, "jobs": [merge(_JOB, job)]})

    return scenario
