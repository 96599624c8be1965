"""Pipeline schedules, against the bubbles and the memory in their papers."""

from collections import Counter
from itertools import product

import pytest

import sim
from sim.workloads.training.schedules import in_flight, pass_order
from sim.workloads.training.step import settle

# One layer of the fixture's model: 24 s h² + 4 s² h FLOPs at 1 TFLOPS.
PRODUCTS_S, SCORES_S = 24 * 1024**3 / 1e12, 4 * 1024**3 / 1e12
FORWARD_S = PRODUCTS_S + SCORES_S


def step_time(scenario):
    return sim.run(scenario).jobs.step_time_s[0]


@pytest.mark.parametrize("schedule", ["1f1b", "gpipe"])
@pytest.mark.parametrize(("pp", "m"), [(1, 3), (2, 1), (4, 8), (4, 3), (8, 11)])
def test_the_textbook_bubble(ideal, schedule, pp, m):
    scenario = ideal(pp, micro_batches=m, parallel={"pp": pp, "schedule": schedule})
    assert step_time(scenario) == pytest.approx((m + pp - 1) * 3 * FORWARD_S * 8 / pp, rel=1e-9)


@pytest.mark.parametrize(("pp", "v", "m"), [(2, 2, 4), (4, 2, 8), (2, 4, 6), (4, 2, 11)])
def test_interleaving_divides_the_bubble(ideal, pp, v, m):
    scenario = ideal(pp, micro_batches=m, parallel={"pp": pp, "virtual_stages": v})
    expected = (m + (pp - 1) / v) * 3 * FORWARD_S * 8 / pp
    assert step_time(scenario) == pytest.approx(expected, rel=1e-9)


def test_zero_bubble_leaves_what_qi_et_al_give(ideal):
    forward, weights = 2 * FORWARD_S, 2 * PRODUCTS_S
    backward = 2 * forward - weights
    scenario = ideal(4, micro_batches=8, parallel={"pp": 4, "schedule": "zero_bubble"})
    expected = 8 * 3 * forward + 3 * (forward + backward - weights)
    assert step_time(scenario) == pytest.approx(expected, rel=1e-9)


def test_1f1b_takes_33_ms_and_bytes_flow_between_stages(ideal):
    chip = {"flops": {"bf16": f"{2 * FORWARD_S * 1e15} FLOPS"}}
    result = sim.run(ideal(4, cluster={"chip": chip}, micro_batches=8, parallel={"pp": 4}))
    assert result.jobs.step_time_s[0] == pytest.approx(0.033, rel=1e-9)
    carried = (result.links.carried_bytes * result.links["count"]).sum()
    assert carried == pytest.approx(2 * 3 * 8 * 2 * (1024 * 1024 * 2))  # up and down the switch


def test_the_fullest_stage_of_an_uneven_split_sets_the_pace(ideal):
    # Stages of 2, 3 and 3 layers: the last is never kept waiting once it has begun.
    scenario = ideal(3, micro_batches=9, parallel={"pp": 3, "split": [2, 3, 3]})
    assert step_time(scenario) == pytest.approx((2 + 3 + 9 * 3) * 3 * FORWARD_S, rel=1e-9)


@pytest.mark.parametrize(("layers", "pp", "v"), [(94, 32, 3), (126, 16, 8)])
def test_the_embedding_and_the_head_may_have_chunks_of_their_own(ideal, layers, pp, v):
    for split in ("even", "balanced", [0, *[1] * layers, 0]):
        parallel = {"pp": pp, "virtual_stages": v, "split": split}
        scenario = ideal(pp, model={"layers": layers, "vocab": 1024}, parallel=parallel)
        chunks = settle(scenario.jobs[0], scenario.cluster, pp).chunks
        names = [[layer.name for layer in chunk] for chunk in chunks]
        assert names == [["embedding"], *[["layer"]] * layers, ["head"]]
    assert step_time(scenario) == pytest.approx(3 * (layers * FORWARD_S + 2 * 1024**3 / 1e12))


def test_every_schedule_ends_for_any_number_of_microbatches():
    cases = product(["1f1b", "gpipe", "zero_bubble"], range(1, 7), (1, 2, 3), range(1, 21))
    for schedule, pp, v, m in cases:
        queues = [list(pass_order(schedule, stage, pp, v, m))[::-1] for stage in range(pp)]
        done = Counter()
        while any(queues):
            before = done.total()
            for stage, queue in enumerate(queues):
                while queue:
                    kind, chunk = queue[-1][0], queue[-1][1] * pp + stage
                    needs = {
                        "forward": [("forward", chunk - 1)],
                        "backward": [("forward", chunk), ("backward", chunk + 1)],
                        "weights": [("backward", chunk)],
                    }[kind]
                    if any(0 <= n[1] < pp * v and done[n] <= done[kind, chunk] for n in needs):
                        break
                    done[kind, chunk] += 1
                    queue.pop()
            assert done.total() > before, (schedule, pp, v, m)
        assert set(done.values()) == {m}


@pytest.mark.parametrize(
    ("schedule", "v", "held"),
    [
        ("gpipe", 1, [64, 64, 64, 64]),
        ("1f1b", 1, [4, 3, 2, 1]),
        ("zero_bubble", 1, [4, 4, 4, 4]),
        ("1f1b", 3, [15, 13, 11, 9]),  # Korthikanti et al.: p v + p - 1 chunks on the first stage
    ],
)
def test_microbatches_in_flight(schedule, v, held):
    assert [max(map(sum, in_flight(schedule, stage, 4, v, 64))) for stage in range(4)] == held
