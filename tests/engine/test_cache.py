"""What is kept between runs saves work, and never changes an answer."""

import numpy as np
import pandas as pd
import pytest
from engine.trials import dimension, lone_chips, ring, training

import sim
from sim.collectives.algorithms import ALGORITHMS
from sim.collectives.planner import Planner
from sim.engine import cache, slowdown
from sim.engine.cache import CACHE, RunCache
from sim.engine.folding import colours
from sim.engine.folding.link_classes import LinkClasses
from sim.engine.routing import router

SCENARIO = {
    "cluster": lone_chips(12, per_node=2, scale_up=[dimension("x", "ring", 4)]),
    "jobs": [training("a", 2, parallel={"tp": 2, "pp": 2}, software={"base": "ideal"})],
    "faults": [{"nic": 0, "factor": 0.5}],
}
ONLY_NUMBERS = {
    "cluster.chip.flops.bf16": "70 TFLOPS",
    "jobs.a.software.interference": 0.2,
    "faults": [{"nic": 0, "factor": 0.25, "start": "1 ms"}],
}
CHANGES = [
    ONLY_NUMBERS,
    {"faults": [{"nic": 1, "factor": 0.5}]},
    {"faults": [{"nic": 0, "factor": 0, "duration": "2 ms"}]},
    {"faults": [{"chip": 1, "factor": 0.5}]},
    {"faults": []},
    {"cluster.nic.bandwidth": "1 GB/s"},
    {"cluster.library.launch": "30 us"},
    {"jobs.a.seq_len": 64},
    {"jobs.a.parallel.order": ["dp", "cp", "tp", "pp"]},
    {"method": "banded", "bands": 1},
]


def test_an_answer_is_the_same_to_the_last_bit_whatever_ran_before():
    CACHE.clear()
    sim.run(SCENARIO)
    warm = [sim.run(SCENARIO, change) for change in CHANGES]
    for change, result in zip(CHANGES, warm, strict=True):
        CACHE.clear()
        for name, table in sim.run(SCENARIO, change).tables.items():
            pd.testing.assert_frame_equal(result.tables[name], table, check_exact=True)


def test_other_numbers_need_no_routing_folding_or_classes(monkeypatch):
    before = sim.run(SCENARIO)
    for owner, name in (
        (Planner, "choose"),
        (Planner, "flows"),
        (router, "translate"),
        (colours, "_graph"),
        (LinkClasses, "_classify"),
    ):
        monkeypatch.setattr(owner, name, None)
    assert sim.run(SCENARIO, ONLY_NUMBERS).jobs.step_time_s[0] > before.jobs.step_time_s[0]


def test_other_faults_need_no_second_replay_of_the_healthy_job(monkeypatch):
    healthy_s = sim.run(SCENARIO, {"faults": []}).jobs.step_time_s[0]
    sim.run(SCENARIO)
    monkeypatch.setattr(slowdown, "Simulation", None)
    job = sim.run(SCENARIO, {"faults": [{"chip": 3, "factor": 0.25}]}).jobs.iloc[0]
    assert job.slowdown == pytest.approx(job.step_time_s / healthy_s)


def test_a_users_algorithm_is_asked_again_in_every_run(monkeypatch):
    shares = [1.0]
    monkeypatch.setitem(ALGORITHMS, "mine", lambda *_: [sim.Phase([0], [1], shares[-1])])
    scenario = {"cluster": lone_chips(2), "jobs": [ring(algorithm="mine")]}
    assert sim.run(scenario).jobs.time_s[0] == pytest.approx(1e9 / 100e9)
    shares.append(0.5)
    assert sim.run(scenario).jobs.time_s[0] == pytest.approx(0.5e9 / 100e9)


def test_the_value_used_longest_ago_makes_room(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 2_500_000)
    kept, computed = RunCache(), []

    def make(key):
        computed.append(key)
        return np.zeros(3_000_000 if key == "h" else 1_000_000, np.uint8)

    for key in "abachhab":
        kept.get(key, lambda key=key: make(key), len)
        assert kept.size_bytes <= 2_500_000
    assert "".join(computed) == "abchhb"
