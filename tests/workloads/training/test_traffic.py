"""What each kind of parallelism sends, worked out on paper."""

import numpy as np
import pytest

import sim
from sim.spec.model import Model
from sim.spec.training import Parallel
from sim.workloads.layout import lay_out

ACTIVATIONS = 1024 * 1024 * 2
LAYER = 12 * 1024**2 + 2 * 1024
PARAMETERS = 8 * LAYER + 1024
STEP_S = 3 * 8 * 28 * 1024**3 / 1e12
EXPERTS = {"experts": 8, "top_k": 2}


def sent(scenario, axis):
    """The bytes of whole buffers that a rank passes in a step, by op."""
    rows = sim.run(scenario).collectives.query("axis == @axis")
    return (rows.size_bytes * rows["count"]).groupby(rows.op).sum().to_dict()


@pytest.mark.parametrize(
    "parallel",
    [
        {},
        {"tp": 4},
        {"cp": 4},
        {"tp": 2, "cp": 2, "zero": 3},
        {"tp": 4, "sequence_parallel": False},
    ],
)
def test_with_free_traffic_ideal_chips_run_at_their_peak(ideal, parallel):
    job = sim.run(ideal(8, model={"vocab": 4096}, parallel=parallel)).jobs.iloc[0]
    assert job.mfu == pytest.approx(1, rel=1e-9)
    assert job.tokens_per_s * job.flops_per_step / 8e12 == pytest.approx(
        1024 * 8 / parallel.get("tp", 1) / parallel.get("cp", 1)
    )


def test_tensor_parallelism_reduces_four_times_a_layer(ideal):
    plain = ideal(4, parallel={"tp": 4, "sequence_parallel": False})
    assert sent(plain, "tp") == {"all_reduce": 4 * 8 * ACTIVATIONS}
    halves = dict.fromkeys(("all_gather", "reduce_scatter"), 4 * 8 * ACTIVATIONS)
    assert sent(ideal(4, parallel={"tp": 4}), "tp") == halves


def test_full_recomputation_repeats_the_forward_pass_and_its_traffic(ideal):
    scenario = ideal(4, recompute="full", parallel={"tp": 4, "sequence_parallel": False})
    assert sent(scenario, "tp") == {"all_reduce": 6 * 8 * ACTIVATIONS}
    assert sim.run(scenario).jobs.mfu[0] == pytest.approx(3 / 4)


def test_selective_recomputation_repeats_the_scores(ideal):
    assert sim.run(ideal(recompute="selective")).jobs.mfu[0] == pytest.approx(84 / 88)


def test_context_parallelism_passes_keys_and_values_round(ideal):
    kv = 2 * ACTIVATIONS / 4
    scenario = ideal(2, model={"kv_heads": 2}, parallel={"cp": 2})
    assert sent(scenario, "cp") == {"all_gather": 2 * 8 * kv, "reduce_scatter": 8 * kv}
    assert "all_reduce" in sent(scenario, "dp")


@pytest.mark.parametrize(
    ("zero", "times"),
    [
        (0, {"all_reduce": 2}),
        (1, {"reduce_scatter": 2, "all_gather": 1}),
        (2, {"reduce_scatter": 2 * 3, "all_gather": 1}),
        (3, {"reduce_scatter": 2 * 3, "all_gather": 2 * 3}),
    ],
)
def test_zero_moves_what_its_paper_says(ideal, zero, times):
    scenario = ideal(4, micro_batches=3, gradient_precision="fp32", parallel={"zero": zero})
    assert sent(scenario, "dp") == pytest.approx(
        {op: n * 2 * PARAMETERS for op, n in times.items()}
    )


def test_without_overlap_the_all_reduce_adds_its_textbook_time(ideal):
    scenario = ideal(8, "1 GB/s", overlap_gradients=False, algorithms={"dp": "ring"})
    job = sim.run(scenario).jobs.iloc[0]
    ring_s = 2 * 7 / 8 * 2 * PARAMETERS / 1e9
    assert job.all_reduce_time_s == job.all_reduce_exposed_s == pytest.approx(ring_s)
    assert job.step_time_s == pytest.approx(STEP_S + ring_s)


@pytest.mark.parametrize("buckets", [1, 2, 8])
def test_with_overlap_only_the_last_bucket_is_exposed(ideal, buckets):
    size = 2 * PARAMETERS / buckets
    scenario = ideal(8, "10 GB/s", bucket_size=size + 1, algorithms={"dp": "ring"})
    job = sim.run(scenario).jobs.iloc[0]
    assert job.all_reduce_exposed_s == pytest.approx(2 * 7 / 8 * size / 1e10)
    assert job.step_time_s == pytest.approx(STEP_S + job.all_reduce_exposed_s)


def test_gradients_never_leave_before_their_backward_pass(ideal):
    # On a slow link the all-reduces run back to back from the moment that the first is ready.
    scenario = ideal(2, "1 MB/s", micro_batches=2, bucket_size=2 * PARAMETERS / 8 + 1)
    first_ready_s = STEP_S + STEP_S / 3 + STEP_S * 2 / 3 / 8
    step_s = sim.run(scenario).jobs.step_time_s[0]
    assert step_s == pytest.approx(first_ready_s + 2 * PARAMETERS / 1e6, rel=1e-9)


@pytest.mark.parametrize(("prefetch", "exposed_layers"), [(True, 3), (False, 8 + 8 + 1)])
def test_zero_3_hides_all_but_the_ends_if_it_prefetches(ideal, prefetch, exposed_layers):
    scenario = ideal(4, "10 GB/s", prefetch=prefetch, parallel={"zero": 3})
    expected = exposed_layers * 3 / 4 * 2 * LAYER / 1e10
    assert sim.run(scenario).jobs.all_reduce_exposed_s[0] == pytest.approx(expected, rel=1e-3)


def test_zero_1_can_gather_beside_the_next_forward_pass(ideal):
    def step_s(prefetch):
        job = {"prefetch": prefetch, "bucket_size": 2 * PARAMETERS / 8 + 1, "parallel": {"zero": 1}}
        return sim.run(ideal(4, "10 GB/s", **job)).jobs.step_time_s[0]

    assert step_s(False) - step_s(True) == pytest.approx(7 * 3 / 4 * 2 * LAYER / 1e10, rel=1e-3)


@pytest.mark.parametrize(("tp", "imbalance"), [(1, 1), (2, 1), (1, 1.5)])
def test_experts_dispatch_and_combine_in_both_passes(ideal, tp, imbalance):
    parallel = {"tp": tp, "ep": 4}
    scenario = ideal(8, model=EXPERTS, routing_imbalance=imbalance, parallel=parallel)
    assert sent(scenario, "ep") == {"all_to_all": 4 * 8 * 2 * imbalance * ACTIVATIONS / tp}


def test_experts_gradients_go_only_to_their_copies(ideal):
    rows = sim.run(ideal(8, model=EXPERTS, parallel={"ep": 4})).collectives.query("axis == 'dp'")
    by_ranks = (rows.size_bytes * rows["count"]).groupby(rows.ranks).sum().to_dict()
    shared = PARAMETERS - 8 * 8 * 1024**2 + 8 * 8 * 1024
    assert by_ranks == pytest.approx({8: 2 * shared, 2: 2 * 8 * 2 * 8 * 1024**2})


def test_the_ends_of_a_pipeline_sum_a_tied_embedding(ideal):
    scenario = ideal(4, model={"vocab": 512, "tied_embeddings": True}, parallel={"pp": 4})
    rows = sim.run(scenario).collectives.query("purpose == 'tied_embedding'")
    assert sorted(zip(rows.stage, rows.size_bytes, strict=True)) == [(0, 2**20), (3, 2**20)]


def test_more_buckets_than_the_limit_are_reported(ideal):
    gradient_bytes = 2 * sim.run(ideal(chips=2)).jobs.parameters[0]
    at_limit, beyond = (
        sim.run(ideal(chips=2, bucket_size=int(gradient_bytes) // n)) for n in (1024, 2048)
    )
    assert at_limit.summary["exact"]
    assert beyond.collectives["count"].tolist() == [1024]
    assert beyond.approximations.name.tolist() == ["bucket_limit"]
    assert "2,048 buckets" in beyond.approximations.detail[0]


def test_ranks_are_numbered_in_the_order_given():
    model = Model(layers=2, hidden=8, heads=2, ffn=8, vocab=0)
    layout = lay_out(Parallel(tp=2, pp=2, order=("tp", "pp", "dp")), model, 12, "job")
    assert layout.groups("tp", 1).tolist() == [[2, 3], [6, 7], [10, 11]]
    assert layout.groups("dp", 0).tolist() == [[0, 4, 8], [1, 5, 9]]
    assert layout.index("pp").tolist() == [0, 0, 1, 1] * 3


@pytest.mark.parametrize("group", ["tp", "cp", "ep", "expert_tp", "dp", "expert_dp"])
def test_groups_of_one_kind_hold_each_rank_of_a_stage_once(group):
    model = Model(layers=2, hidden=8, heads=4, ffn=8, vocab=0, experts=12, top_k=1)
    parallel = Parallel(tp=4, cp=2, pp=2, ep=6, expert_tp=2, order=("cp", "pp", "tp", "dp"))
    layout = lay_out(parallel, model, 48, "job")
    held = np.flatnonzero(layout.index("pp") == 1)
    assert sorted(layout.groups(group, 1).ravel()) == held.tolist()


@pytest.mark.parametrize(
    ("tp", "packed", "words"),
    [
        (4, True, "tp 4, inside one chip; pp 1; dp 128"),
        (32, True, "tp 32 = 8 chips, inside one node; pp 1; dp 16"),
        (128, True, "tp 128 = 32 chips, inside one scale-up domain; pp 1; dp 4"),
        (512, True, "tp 512 = 128 chips, across the network; pp 1; dp 1"),
        (32, False, "tp 32 = 8 chips; pp 1; dp 16"),
    ],
)
def test_degrees_are_spelt_out_in_chips(tp, packed, words):
    model = Model(layers=1, hidden=512, heads=512, ffn=8, vocab=0)
    assert lay_out(Parallel(tp=tp), model, 512, "job").describe(4, 16, 64, packed=packed) == words
