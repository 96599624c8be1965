"""Small ideal clusters, and the time of one call on them."""

import numpy as np

import sim
from sim.collectives.planner import Planner
from sim.fabric.topology import Fabric
from sim.inputs.scenarios.loading import load_cluster

CHIP = {"flops": {"bf16": "100 TFLOPS"}, "memory": "64 GiB", "memory_bandwidth": "1 TB/s"}
PORTED = CHIP | {"on_chip": {"bandwidth": "400 GB/s", "latency": "0.1 us"}}
NIC = {"count": 4, "bandwidth": "10 GB/s", "latency": "10 us"}


def dimension(name, wiring, size, bandwidth="100 GB/s", latency="1 us", **more):
    keys = {"name": name, "wiring": wiring, "size": size}
    return keys | {"bandwidth": bandwidth, "latency": latency} | more


def switch(chips, **more):
    """Every chip on one switch: 100 GB/s each way, 1 µs a step."""
    return {"chip": CHIP, "chips": chips, "scale_up": [dimension("s", "switch", chips, **more)]}


def torus(*sizes, **more):
    rings = [
        dimension(name, "ring", size, **more) for name, size in zip("xyz", sizes, strict=False)
    ]
    return {"chip": CHIP, "chips": int(np.prod(sizes)), "scale_up": rings}


def nodes(count, **more):
    """Nodes of four chips on a switch, each chip with a NIC of 10 GB/s and 10 µs."""
    return switch(4) | {"chips": 4 * count, "nic": NIC} | more


def planner_of(cluster):
    return Planner(Fabric(load_cluster(cluster)))


def everyone(planner):
    return np.arange(planner.fabric.chips * planner.fabric.ranks_per_chip)


def plan(cluster, op, size, algorithm="auto", endpoints=None):
    """The choice, the flows and the terms of one call."""
    planner = planner_of(cluster)
    endpoints = everyone(planner) if endpoints is None else np.array(endpoints)
    choice = planner.choose(op, size, algorithm, endpoints)
    flows = planner.flows(choice, endpoints)
    return choice, flows, planner.terms(flows, size)


def seconds(*args, **keys):
    return plan(*args, **keys)[2].time_s


def run(cluster, op, size, algorithm="auto", **keys):
    """The result of one collective job, through the engine."""
    job = {"name": "call", "kind": "collective", "op": op, "size": size, "algorithm": algorithm}
    return sim.run({"cluster": cluster, "jobs": [job | keys]})
