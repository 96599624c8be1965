"""What holds for any model and layout, on seeded random ones."""

import random
from itertools import product

import pytest

import sim
from sim.studies.plan.bounds import Bounds
from sim.studies.plan.space import Space

TEXT = {"layers": 6, "hidden": 512, "heads": 8, "ffn": 1024, "vocab": 2048}
MODELS = {
    "dense": TEXT | {"kv_heads": 2, "tied_embeddings": True},
    "experts": TEXT
    | {"experts": 8, "top_k": 2, "shared_experts": 1, "dense_layers": 1}
    | {"latent": {"kv_rank": 64, "q_rank": 96, "rope_dim": 16}},
    "vision": TEXT | {"vision": {"layers": 2, "hidden": 96, "heads": 3, "ffn": 96, "patches": 64}},
    "diffusion": TEXT
    | {"vocab": 0, "diffusion": {"channels": 16, "joint_layers": 2, "parallel_blocks": True}},
}


def drawn(kind, seed):
    if kind == "more":
        return drawn_with_more(seed)
    pick = random.Random(f"{kind} {seed}").choice
    tp, cp, pp, dp = pick([1, 2, 4]), pick([1, 1, 2]), pick([1, 2, 3]), pick([2, 3, 4])
    parallel = {"tp": tp, "cp": cp, "pp": pp, "zero": seed % 4, "virtual_stages": pick([1, 2])}
    parallel |= {
        "ep": pick([n for n in (1, 2, 4) if tp * cp * dp % n == 0]) if kind == "experts" else 1,
        "schedule": ["1f1b", "zero_bubble", "gpipe"][seed % 3],
        "sequence_parallel": pick([True, False]),
    }
    job = {"name": "job", "model": MODELS[kind], "seq_len": 512, "parallel": parallel}
    job |= {
        "micro_batches": pick([1, 3, 4]),
        "recompute": pick(["none", "selective", "full"]),
        "software": pick(["ideal", "neuron", "nemo", "nanotron"]),
        "bucket_size": "4 MB",
    }
    cluster = {
        "chips": tp * cp * pp * dp,
        "chip": "trainium2",
        "scale_up": [{"name": "x", "wiring": "ring", "size": 4, "bandwidth": "20 GB/s"}],
        "nic": {"count": 2, "bandwidth": "50 Gbps", "latency": "5 us"},
        "tiers": [{"name": "pod", "nodes": 2, "oversubscription": pick([1, 4])}],
    }
    return sim.load({"cluster": cluster, "jobs": [job], "timeline_ranks": []})


def drawn_with_more(seed):
    """Of experts: every stage of ZeRO meets each schedule that can pair, and the rest is drawn."""
    pick = random.Random(seed).choice
    tp, pp, dp = pick([1, 1, 2]), pick([1, 2, 2, 3]), pick([4, 6])
    schedule = ["dualpipe_v", "1f1b", "zero_bubble"][seed % 3]
    parallel = {"tp": tp, "cp": 1, "pp": pp, "zero": seed % 4, "schedule": schedule}
    parallel |= {"ep": pick([n for n in (2, 4, 8) if tp * dp % n == 0])}
    parallel |= {"shard": pick([None, 1, 2, dp // 2]) if seed % 4 else None}
    dispatch = {"deduplicate": pick([True, True, False]), "overlap": seed % 5 > 0}
    dispatch |= {"max_domains": pick([None, 1]), "precision": pick([None, "fp8"])}
    job = {"parallel": parallel, "dispatch": dispatch, "micro_batches": 2 * pp + pick([0, 1])}
    job |= {"optimiser": pick(["adam", "muon"]), "model": {"mtp_layers": pick([0, 1])}}
    job["recompute"] = pick(["none", "full", ["experts"], ["attention", "mlp"], ["projections"]])
    faults = pick([[], [{"chip": 1, "factor": 0.5}], [{"nic": 1, "factor": 0.3}], [{"nic": 0}]])
    changes = {"cluster.chips": tp * pp * dp, "jobs.0": job, "faults": faults}
    return sim.load(drawn("experts", seed), changes)


def cases(seeds, more):
    return [*product(MODELS, seeds), *product(["more"], more)]


@pytest.mark.parametrize(("kind", "seed"), cases(range(4), range(12)))
def test_folded_equals_unfolded(kind, seed):
    scenario = drawn(kind, seed)
    folded, unfolded = (sim.run(scenario, {"method": how}) for how in ("folded", "unfolded"))
    for column in ("step_time_s", "all_reduce_time_s", "all_reduce_exposed_s", "utilisation"):
        assert folded.jobs[column][0] == pytest.approx(unfolded.jobs[column][0], rel=1e-9)
    assert list(folded.chips.compute_s) == pytest.approx(list(unfolded.chips.compute_s), rel=1e-9)


@pytest.mark.parametrize(("kind", "seed"), cases(range(4, 16), range(12, 24)))
def test_no_replay_beats_any_bound_of_a_plan(kind, seed):
    """The seeds give every schedule with every stage of ZeRO."""
    scenario = sim.load(drawn(kind, seed), {"variation": "5%" if seed % 5 < 2 else 0, "seed": seed})
    row, job = sim.run(scenario).jobs.iloc[0], scenario.jobs[0]
    space, bounds = Space(job, []), Bounds(scenario, 0, job)
    layout = space.own_layout(space.families(bounds.ranks))
    family, step = layout._replace(zero=0, virtual_stages=1), bounds.step(layout)
    relaxed = (
        bounds.computing(family, {}),
        bounds.exchanging(family),
        bounds.relaxed(step, layout, any_zero=True),
        bounds.relaxed(step, layout),
    )
    assert 0 < min(relaxed) <= max(relaxed) <= bounds.whole(step) * (1 + 1e-9)
    assert bounds.whole(step) <= row.step_time_s * (1 + 1e-9)
    assert 0 < row.mfu <= 1
