"""A constant that a user sets holds, whatever the profile has for their generation of chip."""

import pytest

import sim

JOB = {"name": "j", "model": "gpt-2", "seq_len": 128, "micro_batches": 1}
SCENARIO = {"cluster": {"system": "trn2", "chips": 1}, "jobs": [JOB]}


def in_force(scenario):
    software = scenario.jobs[0].software or scenario.cluster.software
    return software.on(scenario.cluster.chip.generation)


@pytest.mark.parametrize(
    "change",
    [
        {"cluster.software.matmul_efficiency": 0.3},
        {"cluster.software": {"matmul_efficiency": 0.3}},
        {"jobs.j.software": {"base": "neuron", "matmul_efficiency": 0.3}},
    ],
)
@pytest.mark.parametrize("saved", [False, True])
def test_a_constant_that_is_set_holds_on_trainium2(tmp_path, change, saved):
    start = sim.load(SCENARIO)
    if saved:
        start = sim.load_result(sim.run(start).save(tmp_path)).scenario
    found = in_force(sim.load(start, change))
    assert found.matmul_efficiency == 0.3
    assert found.attention_efficiency == in_force(start).attention_efficiency < 0.35


def test_a_calibrated_system_s_profile_inherits_nothing():
    profile = {"name": "neuron-calibrated", "matmul_efficiency": 0.3}
    found = in_force(sim.load(SCENARIO, {"cluster.software": profile}))
    assert (found.elementwise_efficiency, found.shares_dma) == (1, False)
