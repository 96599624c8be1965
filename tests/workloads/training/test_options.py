"""Shard groups, Muon, lists of what to recompute and multi-token prediction, on paper."""

import pytest

import sim
from sim.workloads.training.optimiser import checkpoint_bytes

H = 1024
MATRICES, NORMS = 8 * 12 * H**2, 8 * 2 * H + H
PARAMETERS = MATRICES + NORMS
EXPERTS = {"experts": 4, "top_k": 2}
COUNTS = ["parameters", "flops_per_step"]


def memory(result):
    return result.memory.groupby("part").size_bytes.max()


def sent(result, axis):
    """The bytes of whole buffers that a rank passes in a step, by op and size of group."""
    rows = result.collectives.query("axis == @axis")
    return (rows.size_bytes * rows["count"]).groupby([rows.op, rows.ranks]).sum().to_dict()


def compute_s(scenario):
    return sim.run(scenario).chips.compute_s[0]


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize(("zero", "scatters", "gathers"), [(1, 1, 1), (2, 3, 1), (3, 3, 6)])
def test_shard_groups_all_reduce_their_shards_once_a_step(ideal, zero, scatters, gathers, overlap):
    parallel = {"zero": zero, "shard": 4}
    result = sim.run(ideal(12, micro_batches=3, parallel=parallel, overlap_gradients=overlap))
    whole = 2 * PARAMETERS
    assert sent(result, "dp") == pytest.approx(
        {
            ("reduce_scatter", 4): scatters * whole,
            ("all_gather", 4): gathers * whole,
            ("all_reduce", 3): whole / 4,
        }
    )
    parts = memory(result)
    assert parts.optimiser == pytest.approx(12 * PARAMETERS / 4)
    assert parts.gradients == pytest.approx(whole / (4 if zero > 1 else 1))
    assert parts.weights == pytest.approx(whole / (4 if zero > 2 else 1))


def test_with_a_shard_group_to_a_node_only_the_all_reduce_leaves_it(ideal):
    switch = {"name": "switch", "wiring": "switch", "size": 4, "bandwidth": "100 GB/s"}
    cluster = {"scale_up": [switch], "nic": {"count": 4, "bandwidth": "1 GB/s"}}
    result = sim.run(ideal(12, cluster=cluster, parallel={"zero": 3, "shard": 4}))
    nics = result.links.query("kind == 'nic'").carried_bytes
    assert list(nics) == pytest.approx([2 * 2 / 3 * 2 * PARAMETERS / 4] * len(nics))


@pytest.mark.parametrize(("shard", "sharers"), [(1, 1), (2, 1), (4, 2), (8, 4)])
def test_experts_are_sharded_over_their_copies_in_a_shard_group(ideal, shard, sharers):
    result = sim.run(ideal(8, model=EXPERTS, parallel={"zero": 1, "ep": 2, "shard": shard}))
    experts, dense = 8 * 2 * 8 * H**2, 8 * (4 * H**2 + 4 * H) + NORMS
    shards = dense / shard + experts / sharers
    assert memory(result).optimiser == pytest.approx(12 * shards)
    across = sum(size for (op, _), size in sent(result, "dp").items() if op == "all_reduce")
    assert across == pytest.approx(2 * shards * (shard < 8))


def test_muon_has_one_moment_for_the_layers_matrices(ideal):
    scenario = ideal(2, model={"vocab": H}, optimizer="muon", parallel={"zero": 1})
    state = 8 * MATRICES + 12 * (NORMS + 2 * H**2)
    assert memory(sim.run(scenario)).optimiser == pytest.approx(state / 2)
    assert checkpoint_bytes(scenario.jobs[0]) == state + 2 * (PARAMETERS + 2 * H**2)
    for key in ("optimiser", "optimizer"):
        assert sim.load(scenario, {f"jobs.0.{key}": "Adam"}).jobs[0].optimiser == "adam"


@pytest.mark.parametrize(("zero", "sharers"), [(0, 1), (1, 4), (3, 4)])
def test_muon_makes_five_newton_schulz_steps_on_each_matrix(ideal, zero, sharers):
    adam, muon = (ideal(4, optimiser=x, parallel={"zero": zero}) for x in ("adam", "muon"))
    flops = 8 * sum(5 * (4 * H**2 * long + 2 * H**3) for long in (3 * H, H, 4 * H, 4 * H))
    assert compute_s(muon) - compute_s(adam) == pytest.approx(flops / sharers / 1e12)
    updates = sent(sim.run(muon), "dp").get(("all_to_all", 4), 0)
    assert updates == 2 * 2 * MATRICES / 4 * (zero == 3)


@pytest.mark.parametrize(
    ("parts", "flops", "kept"),
    [
        (["attention"], 4, 16),
        (["projections"], 8, 12),  # the input and the output of attention, for its six
        (["attention", "projections"], 12, 11),
        (["mlp"], 16, 7),
        (["mlp", "projections", "attention"], 28, 1),
    ],
)
def test_a_list_recomputes_those_parts_and_keeps_their_inputs(ideal, parts, flops, kept):
    """In units of H, a token keeps 2 + 3 + 1 values for attention and 2 + 4 + 4 for the MLP."""
    scenario = ideal(recompute=parts)
    assert compute_s(scenario) - compute_s(ideal()) == pytest.approx(8 * flops * H**3 / 1e12)
    sums = 0 if "attention" in parts else 8 * 4
    assert memory(sim.run(scenario)).activations == H * (8 * (2 * kept * H + sums) + 2 * 2 * H)


def test_recomputing_the_experts_sends_their_tokens_again(ideal):
    once, again = (
        sim.run(ideal(4, model=EXPERTS, parallel={"ep": 4}, recompute=x)) for x in ([], "experts")
    )
    assert sent(again, "ep")["all_to_all", 4] == 1.5 * sent(once, "ep")["all_to_all", 4]
    freed = H + 2 * (H + 8 * H)  # the norm's output, and two copies with their experts' widths
    assert memory(once).activations - memory(again).activations == 8 * H * 2 * freed


def test_multi_token_prediction_adds_a_layer_a_projection_and_a_pass_through_the_head(ideal):
    plain, ahead = (
        sim.run(ideal(3, model={"vocab": H, "mtp_layers": n}, parallel={"pp": 3})) for n in (0, 1)
    )
    layer, projection = 12 * H**2 + 2 * H, 2 * H**2 + 3 * H
    added = ahead.jobs.iloc[0][COUNTS] - plain.jobs.iloc[0][COUNTS]
    assert (added.parameters, added.flops_per_step) == (layer + projection, 3 * 34 * H**3)
    assert ahead.jobs.step_time_s[0] - plain.jobs.step_time_s[0] == pytest.approx(102 * H**3 / 1e12)
    # Nine layers are dealt evenly, and the last stage has a copy of the embedding.
    weights = ahead.memory.query("part == 'weights'").size_bytes / 2
    assert list(weights - 3 * layer) == [H**2, 0, projection + 2 * H**2 + H]
    assert "tied_embedding" in set(ahead.collectives.purpose)
