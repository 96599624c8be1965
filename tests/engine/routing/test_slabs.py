"""A job whose rails run through parts of a domain, against the same job with every rank."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from engine.trials import CHIP, MODEL, dimension, training, transfer

import sim
from sim.engine import placement, routed_jobs
from sim.engine.routing.router import routers_of
from sim.fabric.fleet import Fleet
from sim.fabric.health import Health

TABLES = ("jobs", "chips", "steps", "collectives", "links", "breakdown", "blame")
WIDE = MODEL | {"heads": 16, "kv_heads": 16}


def in_slabs(seed):
    """Domains of 2 × 2 × 4 chips, with several tensor-parallel groups in each."""
    rng = np.random.default_rng(seed)

    def any_of(*choices):
        return choices[rng.integers(len(choices))]

    ranks, pp, domains = any_of(1, 1, 2), any_of(1, 2), any_of(1, 2, 3)
    parallel = {
        "tp": any_of(2, 4, 8) * ranks,
        "cp": any_of(1, 2),
        "pp": pp,
        "zero": any_of(0, 1, 3),
    }
    model = WIDE | any_of({}, {}, {"experts": 8, "top_k": 2})
    parallel["ep"] = 2 if "experts" in model else 1
    job = training("a", model=model, parallel=parallel, chips=16 * pp * domains, micro_batches=2)
    job["algorithms"] = {x: any_of("auto", "ring", "multi_ring", "mesh") for x in ("tp", "dp")}
    wirings = ("ring", "ring", "switch", "full_mesh")
    cluster = {
        "chips": job["chips"] + 16,
        "ranks_per_chip": ranks,
        "chip": CHIP | {"on_chip": {"bandwidth": "300 GB/s"}},
        "chips_per_node": (node := any_of(2, 4, 8)),
        "scale_up": [
            dimension(name, any_of(*wirings), size, f"{rate} GB/s", "1 us")
            for name, size, rate in (("x", 2, 100), ("y", 2, 80), ("z", 4, 30))
        ],
        "nic": {"count": node * any_of(1, 2, 4) // 2, "bandwidth": "20 GB/s", "latency": "10 us"},
        "tiers": [{"name": "pod", "nodes": 32 // node, "oversubscription": any_of(1, 6)}],
    }
    return {"cluster": cluster, "jobs": [job | {"bucket_size": "8 MB"}]}


def over_domains(seed):
    """The same domains, with expert groups that fill one or two, and faults for odd seeds."""
    scenario, rng = in_slabs(seed), np.random.default_rng(seed)
    cluster, (job,) = scenario["cluster"], scenario["jobs"]
    ranks, pp = 16 * cluster["ranks_per_chip"], 1 + seed % 2
    tp = 1 if seed % 3 else job["parallel"]["tp"]
    parallel = {
        "tp": tp,
        "pp": pp,
        "ep": ranks * int(rng.integers(1, 3)),
        "expert_tp": 1,
        "zero": 1,
    }
    job |= {"model": WIDE | {"experts": 64, "top_k": 4}, "parallel": parallel, "chips": 64}
    job |= {"dispatch": {"deduplicate": seed % 5 > 0, "overlap": True}, "algorithms": {}}
    cluster["chips"] = 80
    faults = [{"chip": 5, "factor": 0.5}, {"nic": 3, "factor": 0.3}, {"nic": 2}, {"link": [0, 1]}]
    return scenario | {"faults": [faults[seed // 2 % 4] | {"duration": "1 s"}] * (seed % 2)}


def rails_of(source, overrides=None):
    scenario = sim.load(source, overrides)
    fleet = Fleet(scenario.cluster)
    placed = list(zip(scenario.jobs, placement.place(fleet, scenario.jobs, 0), strict=True))
    health = Health(fleet, scenario.faults)
    return routed_jobs.route_jobs(routers_of(fleet), health, placed, scenario.method)[0].rails.width


@pytest.mark.parametrize(
    ("drawn", "seed"), [*product([in_slabs], range(14)), *product([over_domains], range(8))]
)
def test_the_first_rail_gives_what_all_ranks_do(drawn, seed, monkeypatch):
    scenario = drawn(seed)
    overrides = {"method": "banded", "bands": 2} if seed % 4 == 3 else {}
    first = sim.run(scenario, overrides)
    monkeypatch.setattr(routed_jobs, "count_rails", lambda *_: 1)
    every = sim.run(scenario, overrides)
    assert first.summary["agents"] == every.summary["agents"]
    for name in TABLES:
        pd.testing.assert_frame_equal(first.tables[name], every.tables[name], rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize(
    ("tp", "changes", "rails"),
    [
        (64, {}, 64),
        (32, {}, 16),
        (16, {}, 16),
        (8, {}, 4),
        (2, {}, 1),
        (1, {"jobs.a": {"model": {"experts": 128, "top_k": 2}, "parallel": {"ep": 128}}}, 64),
        (32, {"jobs.a.algorithms": {"tp": "ring"}}, 1),  # one ring leaves a slab by one rail
        (16, {"faults": [{"link": [0, 16]}]}, 1),
        (16, {"jobs": [training("a", model=WIDE, parallel={"tp": 16}), transfer("b", 0, 16)]}, 1),
    ],
)
def test_the_rails_are_those_of_the_widest_slab(tp, changes, rails):
    job = training("a", model=MODEL | {"heads": 64, "kv_heads": 64}, parallel={"tp": tp})
    cluster = {"system": "trn2-ultraserver", "chips": 128}
    assert rails_of({"cluster": cluster, "jobs": [job]}, changes) == rails
