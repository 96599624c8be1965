"""Peak memory, against the ZeRO paper and Korthikanti et al."""

import pytest

import sim
from sim.workloads.training.optimiser import checkpoint_bytes

PARAMETERS = 8 * (12 * 1024**2 + 2 * 1024) + 1024
SBH = 1024 * 1024


def parts(scenario, stage=0):
    rows = sim.run(scenario).memory.query("stage == @stage")
    return dict(zip(rows.part, rows.size_bytes, strict=True))


def state(scenario):
    found = parts(scenario)
    return (found["weights"] + found["gradients"] + found["optimiser"]) / PARAMETERS


@pytest.mark.parametrize(("zero", "each"), [(0, 16), (1, 4 + 12 / 4), (2, 2 + 14 / 4), (3, 16 / 4)])
def test_bytes_for_each_parameter_under_zero(ideal, zero, each):
    assert state(ideal(4, parallel={"zero": zero})) == pytest.approx(each)


@pytest.mark.parametrize(
    ("job", "each", "saved"),
    [
        ({}, 16, 14),
        ({"stochastic_rounding": True}, 12, 10),
        ({"gradient_precision": "fp32"}, 18, 14),
        ({"precision": "fp32"}, 16, 12),
        ({"precision": "fp8"}, 16, 14),
    ],
)
def test_bytes_for_each_parameter_by_format(ideal, job, each, saved):
    chip = {"flops": {"fp32": "1 TFLOPS", "fp8": "1 TFLOPS"}}
    scenario = ideal(cluster={"chip": chip}, **job)
    assert state(scenario) == pytest.approx(each)
    assert checkpoint_bytes(scenario.jobs[0]) == saved * PARAMETERS


@pytest.mark.parametrize(
    ("recompute", "sequence_parallel", "each"),
    [  # Table 2 of Korthikanti et al., less the 2 s b h of the masks of residual dropout.
        ("none", False, 8 + 24 / 4 + 5 * 8 / 4),
        ("none", True, 32 / 4 + 5 * 8 / 4),
        ("selective", False, 8 + 24 / 4),
        ("selective", True, 32 / 4),
        ("full", False, 2),
    ],
)
def test_activations_of_a_layer(ideal, recompute, sequence_parallel, each):
    parallel = {"tp": 4, "pp": 2, "sequence_parallel": sequence_parallel}
    job = {"recompute": recompute, "flash_attention": False, "micro_batches": 4}
    assert parts(ideal(8, parallel=parallel, **job))["activations"] == 8 * each * SBH


def test_experts_are_divided_among_their_group(ideal):
    experts = {"experts": 8, "top_k": 2}
    whole, quarter = (parts(ideal(4, model=experts, parallel={"ep": ep})) for ep in (1, 4))
    assert whole["weights"] - quarter["weights"] == 2 * 8 * 6 * 8 * 1024**2


@pytest.mark.parametrize(
    ("split", "layers"), [("even", [3, 3, 2]), ("balanced", [4, 4, 0]), ([1, 7, 0], [1, 7, 0])]
)
def test_how_layers_are_dealt_to_stages(ideal, split, layers):
    # The head and the embedding are each as large as three layers.
    scenario = ideal(3, model={"vocab": 36 * 1024}, parallel={"pp": 3, "split": split})
    held = [round(parts(scenario, stage)["weights"] / (24 * 1024**2)) for stage in range(3)]
    assert held == [layers[0] + 3, layers[1], layers[2] + 3]


def test_a_layout_that_does_not_fit_shows_the_breakdown(ideal):
    cluster = {"chip": {"memory": "2 GiB"}, "ranks_per_chip": 2}
    says = r"needs 1\.8 GiB and has 1\.0 GiB \(weights 0\.2 GiB.*optimiser 1\.1 GiB.*`zero: 1`"
    with pytest.raises(sim.ScenarioError, match=says):
        sim.run(ideal(cluster=cluster))
    assert sim.run(ideal(cluster=cluster, check_memory=False)).jobs.memory_bytes[0] > 2**30


@pytest.mark.parametrize("keys", [{}, {"campaign": {"duration": "1 s"}}])
@pytest.mark.parametrize(("size", "warned"), [("2 GiB", True), ("4 GiB", False)])
def test_a_layout_that_is_let_through_says_that_it_does_not_fit(ideal, keys, size, warned):
    cluster = {"chip": {"memory": size}, "ranks_per_chip": 2}
    notes = sim.run(ideal(cluster=cluster, check_memory=False), keys).notes
    assert any("does not fit in memory: a rank needs 1.8 GiB" in x for x in notes) == warned


def test_the_allocator_gives_back_its_spare_rather_than_fail(ideal):
    need = sim.run(ideal()).jobs.memory_bytes[0]
    tight = ideal(cluster={"chip": {"memory": need + 1000}}, software={"memory_overhead": 0.5})
    assert parts(tight)["allocator"] == 1000
