"""The count of ops, on paper, and what the limit on it decides."""

import pytest
from engine.trials import CHIP, dimension, one_domain, ring, training

import sim
from sim.engine.folding import budget

SWITCHED = {"chips": 16, "chip": CHIP, "scale_up": [dimension("x", "switch", 16)]}
# ZeRO-3 launches no buckets. A step is 4 forward and 4 backward passes, the optimiser and its end.
SHARDED = {"cluster": SWITCHED, "jobs": [training(parallel={"zero": 3})], "variation": "2%"}
STEP_OPS = 10


@pytest.mark.parametrize("steps", [1, 3])
def test_auto_folds_up_to_the_limit_beyond_what_banding_would_play(monkeypatch, steps):
    extra_ops = (16 - 2) * STEP_OPS * steps  # a cohort for each chip, against 2 bands
    for limit, method in ((extra_ops, "folded"), (extra_ops - 1, "banded")):
        monkeypatch.setattr(budget, "LIMIT", limit)
        assert sim.run(SHARDED, {"bands": 2, "jobs.0.steps": steps}).summary["method"] == method


def test_a_call_counts_once_for_each_other_communicator_on_its_link(monkeypatch):
    # Three jobs make 5 calls each, and all cross the link from chip 2 to chip 3.
    jobs = [ring(name=f"job {x}", placement=[x, x + 3], repeat=5) for x in range(3)]
    scenario = {"cluster": one_domain(8, "ring", "1 us"), "jobs": jobs}
    for limit, method in ((3 * 5 * 2, "folded"), (3 * 5 * 2 - 1, "banded")):
        monkeypatch.setattr(budget, "LIMIT", limit)
        assert sim.run(scenario).summary["method"] == method


def test_zero_2_with_variation_is_banded():
    # 512 cohorts each reduce-scatter in 80 layers of 32 microbatches: over 1,300,000 ops.
    job = {"name": "p", "model": "llama-3.1-70b", "seq_len": 4096, "micro_batches": 32}
    jobs = [job | {"parallel": {"tp": 8, "zero": 2}}]
    scenario = {"cluster": {"system": "p5", "chips": 512}, "variation": "2%", "jobs": jobs}
    assert sim.run(scenario).summary["method"] == "banded"


@pytest.mark.parametrize(
    ("method", "steps", "message"),
    [
        ("auto", 3_000_000, "3,000,000 steps .* 30,000,000 ops .* most is 20,000,000.*`campaign`"),
        ("unfolded", 200_000, "32,000,000 ops .* Use `method: auto`"),
        ("folded", 200_000, "too little symmetry .* more than 20,000,000 ops .* `banded`"),
    ],
)
def test_a_replay_of_too_many_ops_is_refused_with_their_count(method, steps, message):
    with pytest.raises(sim.ScenarioError, match=message):
        sim.run(SHARDED, {"method": method, "jobs.0.steps": steps})


def test_too_many_bands_are_refused_if_asked_for_and_dropped_under_auto(monkeypatch):
    monkeypatch.setattr(budget, "MAX_OPS", 4 * 12)
    scenario = SHARDED | {"jobs": [training()]}  # one gradient bucket and its wait: 12 ops a step
    with pytest.raises(sim.ScenarioError, match=r"96 ops .* Use fewer `bands`"):
        sim.run(scenario, {"method": "banded"})
    shortcuts = sim.run(scenario).approximations
    assert shortcuts.name.tolist() == ["banding", "fewer_bands"]
    assert "up to 4 bands" in shortcuts.detail[0]
