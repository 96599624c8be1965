"""Jobs of hundreds of chips and more with several faults at once, against replays."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import sim

REPRICING = runpy.run_path(str(Path(__file__).parents[3] / "analysis/benchmarks/repricing.py"))
LLAMA_8B = {"name": "p", "model": "llama-3.1-8b", "seq_len": 8192, "micro_batches": 4}
LLAMA_70B = LLAMA_8B | {"model": "llama-3.1-70b", "parallel": {"tp": 16, "pp": 4, "zero": 1}}


def test_a_node_that_is_cut_off_for_half_the_time_halves_the_goodput():
    scenario = {
        "cluster": {"system": "trn2", "chips": 528},
        "jobs": [LLAMA_8B | {"parallel": {"tp": 16, "zero": 1}}],
        "faults": [{"nic": nic, "duration": "12 h"} for nic in range(16)],
        "campaign": {"duration": "1 d", "takes_out": "nothing"},
    }
    assert sim.run(scenario).jobs.goodput[0] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("cluster", "job", "faults"),
    [
        (
            {"system": "trn2", "chips": 1024},
            LLAMA_8B | {"parallel": {"tp": 16, "zero": 3}},
            [{"nic": nic} for nic in range(12)],
        ),
        (
            {"system": "trn2-ultraserver", "chips": 576},
            LLAMA_70B | {"micro_batches": 8},
            [{"link": [0, 16], "factor": 0.01}],
        ),
    ],
    ids=["dead NICs", "a slow link"],
)
def test_one_bad_part_costs_what_it_does_in_a_replay(cluster, job, faults):
    scenario = {"cluster": cluster, "jobs": [job], "faults": faults}
    assert abs(REPRICING["step_error"](scenario)) < 0.03


def test_a_spare_on_another_site_costs_what_replaying_it_does():
    tiers = [{"name": "site", "nodes": [64, 4], "uplink": "10 Gbps", "latency": "7.5 ms"}]
    job = LLAMA_70B | {"chips": 1024, "spares": 64, "micro_batches": 16}
    scenario = {
        "cluster": {"system": "trn2-ultraserver", "chips": 1088, "tiers": tiers},
        "jobs": [job | {"checkpoint": {"interval": "1 h", "save": "10 s"}}],
        "faults": [{"node": 3, "start": "1 h"}],
        "campaign": {"duration": "10 d"},
    }
    assert sim.run(scenario).jobs.goodput[0] < 0.2
    assert abs(REPRICING["goodput_error"](scenario)) < 0.01


def test_heaps_of_faults_cost_what_they_do_in_a_replay():
    scenarios = [REPRICING["with_faults"](seed, sizes=(512, 512, 768)) for seed in range(10)]
    errors = np.abs([REPRICING["step_error"](scenario) for scenario in scenarios])
    assert np.median(errors) < 0.01
    assert np.sort(errors)[-2] < 0.03
    assert errors.max() < 0.12


@pytest.mark.parametrize("seed", [0, 3])
def test_replacements_cost_what_replaying_each_change_does(seed):
    scenario = REPRICING["with_replacements"](seed, sizes=(512,))
    scenario["campaign"]["duration"] = "10 h"
    assert abs(REPRICING["goodput_error"](scenario)) < 0.03


@pytest.mark.parametrize("seed", [2, 7])
def test_like_neighbours_cost_what_they_do_in_a_replay(seed):
    assert abs(REPRICING["goodput_error"](REPRICING["with_neighbours"](seed))) < 0.01
