"""Small scenarios whose answers can be worked out on paper."""

from sim.inputs.files.documents import to_yaml

CHIP = {"flops": {"bf16": "100 TFLOPS"}, "memory": "80 GB", "memory_bandwidth": "2 TB/s"}
MODEL = {"layers": 4, "hidden": 256, "heads": 4, "ffn": 1024, "vocab": 1000}


def cluster(**keys):
    """Eight ideal chips in one node, on a switch with 100 GB/s ports."""
    switch = {"name": "bus", "wiring": "switch", "size": 8, "bandwidth": "100 GB/s"}
    return {"chips": 8, "chip": CHIP, "scale_up": [switch]} | keys


def ring(**keys):
    """A ring all-reduce of 1 GB: 2 × 7/8 × 1 GB at 100 GB/s is 17.5 ms."""
    job = {"name": "sum", "kind": "collective", "op": "all_reduce", "size": "1 GB"}
    return {"cluster": cluster(), "jobs": [job | {"algorithm": "ring"}]} | keys


def training(**keys):
    job = {"name": "train", "model": MODEL, "seq_len": 128, "global_batch": 16}
    return {"cluster": cluster(), "jobs": [job]} | keys


def write(path, scenario):
    path.write_text(to_yaml(scenario), encoding="utf-8")
    return path


def fixed(**keys):
    """A campaign of ten hours' work on one node, at $10 an hour."""
    job = {"name": "a", "kind": "fixed", "runtime": "10 h"}
    return {"cluster": cluster(price_per_node_hour=10), "jobs": [job], "campaign": {}} | keys
