"""A job of which only the first rail is routed, against the same job with every rail."""

import numpy as np
import pandas as pd
import pytest
from engine.trials import CHIP, dimension, training, transfer

import sim
from sim.engine import placement
from sim.engine.routing.router import GroupRouter
from sim.fabric.health import Health
from sim.fabric.topology import Fabric

TABLES = ("jobs", "chips", "steps", "collectives", "links", "breakdown", "blame")


def on_rails(seed):
    """Jobs whose tensor-parallel groups are the domains, on thin and uneven trunks."""
    rng = np.random.default_rng(seed)

    def any_of(*choices):
        return choices[rng.integers(len(choices))]

    ranks, node, jobs = any_of(1, 2), any_of(2, 4), []
    for name in ("a", "b")[: any_of(1, 2)]:
        pp, dp = any_of(1, 2, 4), any_of(2, 3, 5)
        parallel = {"tp": 4 * ranks, "pp": pp, "zero": any_of(0, 1, 3)}
        jobs.append(training(name, parallel=parallel, chips=4 * pp * dp, bucket_size="8 MB"))
    cluster = {
        "chips": sum(job["chips"] for job in jobs) + 4,
        "ranks_per_chip": ranks,
        "chip": CHIP | {"on_chip": {"bandwidth": "300 GB/s"}},
        "chips_per_node": node,
        "scale_up": [dimension("x", any_of("ring", "switch"), 4, latency="1 us")],
        "nic": {"count": any_of(1, 2, 4, 8), "bandwidth": "20 GB/s", "latency": "10 us"},
        "tiers": [
            {"name": "pod", "nodes": 2, "oversubscription": any_of(1, 3)},
            {"name": "hall", "nodes": [4, 6, 200], "oversubscription": any_of(1, 8)},
        ],
    }
    return {"cluster": cluster, "jobs": jobs}


def rails_of(source, overrides=None):
    scenario = sim.load(source, overrides)
    fabric = Fabric(scenario.cluster)
    placed = list(zip(scenario.jobs, placement.place(fabric, scenario.jobs, 0), strict=True))
    health = Health(fabric, scenario.faults)
    jobs = placement.route_jobs(GroupRouter(fabric), health, placed, scenario.method)
    return jobs[0].rails


@pytest.mark.parametrize(
    ("seed", "overrides"),
    [(seed, {}) for seed in range(4)]
    + [(6, {"method": "banded", "bands": 2}), (7, {"faults": [{"nic": 1, "factor": 0.5}]})],
)
def test_the_first_rail_gives_what_all_of_them_do(seed, overrides, monkeypatch):
    scenario = on_rails(seed)
    assert rails_of(scenario) == 4 * scenario["cluster"]["ranks_per_chip"]
    first = sim.run(scenario, overrides)
    monkeypatch.setattr(placement, "count_rails", lambda *_: 1)
    every = sim.run(scenario, overrides)
    assert first.summary["agents"] == every.summary["agents"]
    for name in TABLES:
        pd.testing.assert_frame_equal(first.tables[name], every.tables[name], rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize(
    "overrides",
    [
        {"method": "unfolded"},
        {"faults": [{"chip": 1, "factor": 0.5}]},
        {"jobs.a.placement": "random"},
        {"jobs.a.parallel.tp": 2},
        {"jobs.a.parallel.order": ["dp", "tp", "pp"]},
        {"cluster.nic.count": 3},
        {"cluster.tiers": [{"name": "pod", "nodes": 3}]},
        {"jobs": [training("a", parallel={"tp": 4}, chips=8), transfer("noise", 1, 9)]},
    ],
)
def test_every_rail_is_routed_if_anything_tells_them_apart(overrides):
    cluster = on_rails(0)["cluster"] | {"chips": 16, "ranks_per_chip": 1, "chips_per_node": 2}
    scenario = {"cluster": cluster, "jobs": [training("a", parallel={"tp": 4}, chips=8)]}
    assert rails_of(scenario) == 4
    assert rails_of(scenario, overrides) == 1
