"""A job of which only some rails are kept, against the same job with every rail."""

import numpy as np
import pandas as pd
import pytest
from engine.trials import CHIP, dimension, training, transfer

import sim
from sim.engine import placement, routed_jobs
from sim.engine.routing.router import routers_of
from sim.fabric.fleet import Fleet
from sim.fabric.health import Health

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


def kept_of(source, overrides=None):
    scenario = sim.load(source, overrides)
    fleet = Fleet(scenario.cluster)
    placed = list(zip(scenario.jobs, placement.place(fleet, scenario.jobs, 0), strict=True))
    health = Health(fleet, scenario.faults)
    jobs = routed_jobs.route_jobs(routers_of(fleet), health, placed, scenario.method)
    return jobs[0].rails.kept.tolist() if jobs[0].rails.width > 1 else None


def troubles(seed, cluster):
    """A fault or two, of any kind."""
    rng = np.random.default_rng(seed)
    chips, nodes = cluster["chips"], cluster["chips"] // cluster["chips_per_node"]
    first = 4 * int(rng.integers(chips // 4))
    parts = [
        {"chip": int(rng.integers(chips))},
        {"nic": int(rng.integers(nodes * cluster["nic"]["count"]))},
        {"link": [first, first + 1]},
        {"uplink": ["pod", 0]},
        {"node": int(rng.integers(nodes))},
    ]
    how = [{"factor": 0.3}, {"factor": 0.6, "start": "1 ms"}, {"duration": "3 ms"}, {}]
    chosen = [parts[seed % len(parts)], *[parts[rng.integers(3)]] * int(rng.integers(2))]
    return [part | how[rng.integers(len(how))] for part in chosen]


@pytest.mark.parametrize("seed", range(14))
def test_the_kept_rails_give_what_all_of_them_do(seed, monkeypatch):
    scenario = on_rails(seed)
    assert kept_of(scenario) == [0]
    overrides = {"method": "banded", "bands": 2} if seed % 3 == 2 else {}
    if seed >= 4:
        scenario["faults"] = troubles(seed, scenario["cluster"])
    if seed % 7 == 6:
        scenario["jobs"].append(transfer("noise", 3, 6))
    first = sim.run(scenario, overrides)
    monkeypatch.setattr(routed_jobs, "count_rails", lambda *_: 1)
    every = sim.run(scenario, overrides)
    assert first.summary["agents"] == every.summary["agents"]
    for name in TABLES:
        pd.testing.assert_frame_equal(first.tables[name], every.tables[name], rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize(
    ("overrides", "kept"),
    [
        ({"faults": [{"link": [0, 1]}]}, [0]),
        ({"faults": [{"chip": 13, "factor": 0.5}]}, [0]),  # which the job does not hold
        ({"faults": [{"chip": 6, "factor": 0.5}]}, [0, 2]),
        ({"faults": [{"chip": 6, "factor": 0.5}], "cluster.nic.count": 1}, [0, 2, 3]),
        ({"faults": [{"nic": 3, "factor": 0.5}]}, [0, 3]),
        ({"faults": [{"nic": 3}]}, [0, 2, 3]),
        ({"jobs": [training("a", parallel={"tp": 4}, chips=8), transfer("noise", 2, 9)]}, [0, 2]),
        ({"method": "unfolded"}, [0, 1, 2, 3]),
        ({"jobs.a.placement": "random"}, None),
        ({"jobs.a.parallel.tp": 2}, None),
        ({"jobs.a.parallel.order": ["dp", "tp", "pp"]}, None),
        ({"cluster.nic.count": 3}, None),
        ({"cluster.tiers": [{"name": "pod", "nodes": 3}]}, None),
    ],
)
def test_a_rail_is_kept_if_anything_tells_it_apart(overrides, kept):
    sizes = {"chips": 16, "ranks_per_chip": 1, "chips_per_node": 2}
    cluster = on_rails(0)["cluster"] | sizes | {"nic": {"count": 2, "bandwidth": "20 GB/s"}}
    scenario = {"cluster": cluster, "jobs": [training("a", parallel={"tp": 4}, chips=8)]}
    assert kept_of(scenario) == [0]
    assert kept_of(scenario, overrides) == kept
