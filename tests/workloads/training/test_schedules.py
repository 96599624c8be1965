"""Pipeline schedules, against the bubbles and the memory in their papers."""

from collections import Counter
from itertools import product

import pytest

import sim
from sim.workloads.training.schedules import Pipeline, in_flight, turns
from sim.workloads.training.step import settle

# One layer of the fixture's model: 24 s h² + 4 s² h FLOPs at 1 TFLOPS.
PRODUCTS_S, SCORES_S = 24 * 1024**3 / 1e12, 4 * 1024**3 / 1e12
FORWARD_S = PRODUCTS_S + SCORES_S
PAIRABLE = ("1f1b", "zero_bubble")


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


def pipelines():
    for pp, v, m in product(range(1, 6), (1, 2, 3), range(1, 14)):
        yield Pipeline("gpipe", pp, v, m)
        yield from (Pipeline(x, pp, v, m, paired) for x, paired in product(PAIRABLE, (False, True)))
        if v == 2 and m >= 2 * pp:
            yield Pipeline("dualpipe_v", pp, v, m)


def test_every_schedule_ends_for_any_number_of_microbatches():
    """A pair starts only when both of its passes can."""
    for pipeline in pipelines():
        last, done = pipeline.stages * pipeline.chunks - 1, Counter()
        queues = [list(turns(pipeline, stage))[::-1] for stage in range(pipeline.stages)]

        def is_ready(kind, chunk, last=last, done=done):
            needs = {
                "forward": [("forward", chunk - 1)],
                "inputs": [("forward", chunk), ("inputs", chunk + 1)],
                "weights": [("inputs", chunk)],
            }[kind]
            return all(not 0 <= n[1] <= last or done[n] > done[kind, chunk] for n in needs)

        while any(queues):
            before = done.total()
            for stage, queue in enumerate(queues):
                while queue:
                    passes = [(kind, pipeline.chunks_of(stage)[x]) for kind, x in queue[-1]]
                    if not all(is_ready(k.replace("backward", "inputs"), x) for k, x in passes):
                        break
                    for kind, chunk in passes:
                        halves = ("inputs", "weights") if kind == "backward" else (kind,)
                        done.update((half, chunk) for half in halves)
                    queue.pop()
            assert done.total() > before, pipeline
        assert list(done.values()) == [pipeline.micro_batches] * 3 * (last + 1)


@pytest.mark.parametrize(
    ("schedule", "v", "held"),
    [
        ("gpipe", 1, [64, 64, 64, 64]),
        ("1f1b", 1, [4, 3, 2, 1]),
        ("zero_bubble", 1, [4, 4, 4, 4]),
        ("dualpipe_v", 2, [9, 9, 9, 9]),  # DeepSeek: p + 1, for p chunks on p/2 devices
        ("1f1b", 3, [15, 13, 11, 9]),  # Korthikanti et al.: p v + p - 1 chunks on the first stage
    ],
)
def test_microbatches_in_flight(schedule, v, held):
    assert [
        max(map(sum, in_flight(Pipeline(schedule, 4, v, 64), stage))) for stage in range(4)
    ] == held


@pytest.mark.parametrize(("pp", "m"), [(1, 2), (2, 4), (2, 7), (4, 8), (4, 13)])
def test_dualpipe_v_leaves_the_bubble_that_deepseek_gives(ideal, pp, m):
    """(p/2 - 1)(F&B + B - 3W) on p/2 devices, where a pair with nothing to hide takes F + B.

    That is met if F = W = B/2, as with one token, which has next to no scores. Else it is the most.
    """
    scenario = ideal(pp, micro_batches=m, parallel={"pp": pp, "schedule": "dualpipe_v"})

    def published_s(layer_s, products_s):
        forward, backward, weights = (x * 4 / pp for x in (layer_s, 2 * layer_s, products_s))
        pair = forward + backward
        return 2 * m * pair + (pp - 1) * (pair + backward - 3 * weights)

    token_s = PRODUCTS_S / 1024
    short = sim.load(scenario, {"jobs.0.seq_len": 1})
    assert step_time(short) == pytest.approx(published_s(token_s, token_s), rel=3e-4)
    assert 0.99 < step_time(scenario) / published_s(FORWARD_S, PRODUCTS_S) < 1 + 1e-9


def test_dualpipe_v_holds_two_chunks_in_a_v_and_p_plus_one_microbatches(ideal):
    def memory(**parallel):
        model = {"vocab": 1024, "tied_embeddings": True}
        result = sim.run(ideal(4, model=model, micro_batches=16, parallel={"pp": 4} | parallel))
        return result, result.memory.set_index(["part", "stage"]).size_bytes

    result, folded = memory(schedule="dualpipe_v", split=[2, 1, 1, 1, 1, 1, 1, 0])
    layer, table = 12 * 1024**2 + 2 * 1024, 1024**2
    assert list(folded.weights) == [2 * (2 * layer + table + 1024), *[2 * 2 * layer] * 3]
    assert "tied_embedding" not in set(result.collectives.purpose)
    one_layer = memory()[1].activations[1] / (3 * 2)  # 1F1B holds three microbatches there
    assert list(folded.activations[1:]) == pytest.approx([9 * one_layer] * 3)
