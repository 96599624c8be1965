"""Banding against the unfolded run, and how `auto` chooses."""

import numpy as np
import pytest
from engine.trials import CHIP, MODEL, dimension, one_domain, ring, training

import sim
from sim.engine.folding import budget
from sim.engine.routing import router

CLUSTER = {
    "chips": 96,
    "chip": CHIP,
    "scale_up": [dimension("x", "switch", 4, latency="1 us")],
    "nic": {"count": 4, "bandwidth": "25 GB/s", "latency": "10 us"},
}
ALGORITHMS = {"tp": "ring", "dp": "hierarchical"}


def troubled(seed, zero=1, **keys):
    rng = np.random.default_rng(seed)
    faults = [
        {("chip", "nic")[index % 2]: int(rng.integers(96)), "factor": rng.uniform(0.4, 0.9)}
        for index in range(12)
    ]
    job = training(parallel={"tp": 2, "pp": 2, "zero": zero}, algorithms=ALGORITHMS, **keys)
    return {"seed": seed, "cluster": CLUSTER, "jobs": [job], "variation": "3%", "faults": faults}


def both(scenario, **keys):
    return (sim.run(scenario, {"method": method, **keys}) for method in ("unfolded", "banded"))


@pytest.mark.parametrize(("seed", "zero"), [(0, 0), (1, 1), (2, 1), (3, 3)])
def test_eight_bands_come_within_three_per_cent(seed, zero):
    true, banded = both(troubled(seed, zero))
    assert banded.jobs.step_time_s[0] == pytest.approx(true.jobs.step_time_s[0], rel=0.03)
    assert banded.chips.compute_s.tolist() == pytest.approx(true.chips.compute_s.tolist())
    assert (banded.summary["method"], banded.summary["exact"]) == ("banded", False)
    assert banded.summary["agents"] <= (32 if zero == 3 else 16)


def test_each_step_waits_for_the_replica_that_is_slow_in_it():
    scenario = troubled(0, steps=3) | {"variation": 0, "faults": []}
    step = sim.run(scenario).jobs.step_time_s[0]
    scenario["faults"] = [
        {"chip": 10 * index, "start": f"{start * step} s", "duration": f"{step} s"}
        for index, start in enumerate((0.1, 2.1, 4.1))
    ]
    true, banded = both(scenario, bands=4)
    assert true.jobs.slowdown[0] > 1.9
    assert banded.jobs.end_s[0] == pytest.approx(true.jobs.end_s[0], rel=0.03)


def test_auto_is_exact_while_that_is_cheap_and_says_when_it_is_not(monkeypatch):
    assert sim.run(troubled(0)).summary["exact"]
    monkeypatch.setattr(budget, "LIMIT", 1000)
    summary = sim.run(troubled(0), {"bands": 5}).summary
    assert (summary["method"], summary["exact"], summary["agents"]) == ("banded", False, 10)


def test_scattered_groups_share_routes_and_merge_calls_but_move_the_same_bytes(monkeypatch):
    cluster = CLUSTER | {"chips": 48, "tiers": [{"name": "pod", "nodes": 2, "oversubscription": 2}]}
    job = training(parallel={"tp": 4, "pp": 4}, placement="random", algorithms={"tp": "ring"})
    scenario = {"cluster": cluster, "jobs": [job]}
    true = sim.run(scenario, {"method": "unfolded"})
    monkeypatch.setattr(router, "MAX_SHAPES", 2)
    monkeypatch.setattr(budget, "LIMIT", 10)
    rough = sim.run(scenario)
    assert not rough.summary["exact"]
    shortcuts = rough.approximations
    assert shortcuts.name.tolist() == [
        "banding",
        "fewer_bands",
        "coalesced_calls",
        "sampled_routes",
    ]
    assert shortcuts.job.notna().tolist() == [False, False, False, True]
    assert set(shortcuts.detail) <= set(rough.notes)
    assert "up to 1 band" in shortcuts.detail[0]
    assert true.approximations.empty
    assert rough.collectives["count"].tolist() == true.collectives["count"].tolist()
    assert rough.chips.compute_s.tolist() == pytest.approx(true.chips.compute_s.tolist())
    assert rough.jobs.step_time_s[0] == pytest.approx(true.jobs.step_time_s[0], rel=0.35)


def test_half_a_million_unfolded_ranks_are_refused_however_little_they_do():
    scenario = {"cluster": CLUSTER | {"chips": 1 << 19}, "jobs": [ring()], "method": "unfolded"}
    with pytest.raises(sim.ScenarioError, match=r"524,288 ranks.*`method: auto`"):
        sim.run(scenario)


def test_faults_that_strike_one_replica_in_turn_add_up():
    job = training(parallel={"tp": 4}, algorithms=ALGORITHMS, micro_batches=16)
    scenario = {"cluster": CLUSTER | {"chips": 24}, "jobs": [job]}
    turn = 0.6 * sim.run(scenario).jobs.step_time_s[0]
    scenario["faults"] = [{"chip": chip, "factor": 0.55} for chip in (8, 12)] + [
        {"chip": chip, "factor": 0.3, "start": f"{chip * turn} s", "duration": f"{turn} s"}
        for chip in range(4)
    ]
    true, banded = both(scenario, bands=2)
    assert banded.jobs.end_s[0] == pytest.approx(true.jobs.end_s[0], rel=0.01)


def test_servers_that_share_links_merge_their_repeated_calls(monkeypatch):
    requests = {"count": 8, "prompt_tokens": 64, "output_tokens": 6}
    job = {"name": "chat", "kind": "inference", "model": MODEL, "parallel": {"tp": 2}}
    job |= {"requests": requests, "placement": [0, 2, 1, 3]}
    scenario = {"cluster": one_domain(4, "ring", "1 us"), "jobs": [job]}
    true = sim.run(scenario)
    monkeypatch.setattr(budget, "LIMIT", 10)
    merged = sim.run(scenario)
    coalesced = ["coalesced_calls" in set(x.approximations.name) for x in (true, merged)]
    assert (true.summary["method"], coalesced) == ("folded", [False, True])
    assert merged.collectives["count"].tolist() == true.collectives["count"].tolist()
    assert merged.jobs.end_s[0] == pytest.approx(true.jobs.end_s[0], rel=0.03)


def test_under_1f1b_a_late_stage_outranks_a_slower_early_one():
    # With as many microbatches as stages, the first stage spends much of the step waiting anyway.
    job = training(parallel={"tp": 2, "pp": 4}, algorithms=ALGORITHMS, model=MODEL | {"vocab": 0})
    faults = [{"chip": 0, "factor": 0.5}, {"chip": 74, "factor": 0.53}]
    scenario = {"cluster": CLUSTER, "jobs": [job], "faults": faults}
    early, late = (sim.run(scenario, {"faults": [x]}).jobs.step_time_s[0] for x in faults)
    banded = sim.run(scenario, {"method": "banded", "bands": 1})
    assert early < late == pytest.approx(banded.jobs.step_time_s[0])
