"""Serving on ideal chips, against times worked out on paper and a plain scheduler."""

import math

import numpy as np
import pandas as pd
import pytest
from paper import CHIP, MODEL, cluster

import sim
from sim.workloads.serving.batching import Batch
from sim.workloads.serving.deployment import deploy

LAYERS, HIDDEN, FFN, VOCAB = 4, 256, 1024, 1000
LAYER_WEIGHTS = 4 * HIDDEN**2 + 3 * HIDDEN * FFN
TOKEN_CACHE_BYTES = LAYERS * 2 * HIDDEN * 2
MOE = MODEL | {"experts": 8, "top_k": 2}
MEMORY_BOUND = CHIP | {"flops": {"bf16": "1e9 TFLOPS", "int8": "2e9 TFLOPS"}}
COMPUTE_BOUND = CHIP | {"memory_bandwidth": "1e9 TB/s"}


def scenario(count=1, prompt=100, output=10, chips=1, chip=CHIP, rate=None, top=None, **keys):
    requests = {"count": count, "prompt_tokens": prompt, "output_tokens": output, "rate": rate}
    job = {"name": "chat", "kind": "inference", "model": MODEL, "requests": requests}
    return {"cluster": cluster(chips=chips, chip=chip), "jobs": [job | keys]} | (top or {})


def serve(**keys):
    return sim.run(scenario(**keys))


def test_the_first_token_takes_the_prompts_flops():
    prompt = 2000
    flops = LAYERS * (2 * LAYER_WEIGHTS * prompt + 4 * HIDDEN * prompt**2) + 2 * HIDDEN * VOCAB
    job = serve(prompt=prompt, chip=COMPUTE_BOUND).jobs.iloc[0]
    assert job.ttft_s == pytest.approx(flops / 100e12, rel=1e-4)


@pytest.mark.parametrize(("precision", "width"), [("bf16", 2), ("int8", 1)])
@pytest.mark.parametrize("batch", [1, 8])
def test_a_later_token_reads_the_weights_once_and_each_cache(batch, precision, width):
    weights = LAYERS * LAYER_WEIGHTS * width + HIDDEN * VOCAB * 2
    activations = batch * 2 * (LAYERS * (8 * HIDDEN + 3 * FFN) + HIDDEN + VOCAB)
    cache = batch * (100 + 101 / 2) * TOKEN_CACHE_BYTES
    result = serve(count=batch, output=101, chip=MEMORY_BOUND, weight_precision=precision)
    assert result.jobs.tpot_s[0] == pytest.approx((weights + activations + cache) / 2e12, rel=1e-4)
    assert result.jobs.mean_batch[0] == batch


def test_a_token_reads_only_the_experts_that_it_visits():
    dense, routed = (serve(model=m, chip=MEMORY_BOUND).jobs.tpot_s[0] for m in (MODEL, MOE))
    one_more_expert = LAYERS * 3 * HIDDEN * FFN * 2 / 2e12
    assert routed - dense == pytest.approx(one_more_expert, rel=0.02)


def test_a_window_bounds_what_is_read_and_kept():
    result = serve(model=MODEL | {"window": 128}, prompt=100, output=1000)
    assert result.memory.set_index("part").size_bytes["kv_cache"] == 128 * TOKEN_CACHE_BYTES


GEMMA_3_1B = {"layers": 26, "hidden": 1152, "heads": 4, "kv_heads": 1, "head_dim": 256}
GEMMA_3_1B |= {"ffn": 6912, "vocab": 262144, "window": 512, "full_attention_every": 6}


def test_only_whole_periods_of_layers_have_one_with_full_attention():
    # A token takes 1 KiB in a layer. Layers 6, 12, 18 and 24 keep 32 MiB each, the others 0.5 MiB.
    keys = {"model": GEMMA_3_1B, "prompt": 32768, "output": 1}
    result = serve(**keys, cache_size="139 MiB")
    size = result.memory.set_index("part").size_bytes["kv_cache"]
    assert size == pytest.approx((4 * 32 + 22 * 0.5) * 2**20, rel=1e-12)
    assert result.jobs.cache_tokens[0] == 32768
    assert result.jobs.peak_cache_share[0] == pytest.approx(1)
    assert serve(**keys, cache_size="417 MiB").jobs.cache_tokens[0] == 3 * 32768
    with pytest.raises(sim.ScenarioError, match=r"holds 16,384 tokens.*needs 32,768"):
        serve(**keys, cache_size=(4 * 16 + 11) * 2**20 + 1)


def test_a_window_lets_the_cache_hold_more_tokens_of_long_requests():
    keys = {"model": MODEL | {"window": 128}, "output": 1, "cache_size": 1280 * TOKEN_CACHE_BYTES}
    assert serve(prompt=100, **keys).jobs.cache_tokens[0] == 1280
    assert serve(prompt=1000, **keys).jobs.cache_tokens[0] == 10 * 1000


@pytest.mark.parametrize(("every", "reported"), [(2, False), (4, True)])
def test_stages_with_unequal_shares_of_full_attention_are_reported(every, reported):
    model = MODEL | {"window": 64, "full_attention_every": every}
    names = shortcuts(model=model, chips=2, parallel={"pp": 2})
    assert ("mean_attention_window" in names) == reported


def test_memory_is_weights_activations_and_the_cache_at_its_fullest():
    result = serve(count=3, prompt=100, output=51, cache_precision="fp8")
    parts = result.memory.set_index("part").size_bytes
    assert parts["weights"] == 2 * result.jobs.parameters[0]
    assert parts["kv_cache"] == 3 * 150 * TOKEN_CACHE_BYTES / 2
    assert result.jobs.memory_bytes[0] == parts.sum()
    left = 80e9 - parts["weights"] - parts["activations"]
    assert result.jobs.cache_tokens[0] == left // (TOKEN_CACHE_BYTES / 2)


def test_requests_beyond_the_batch_wait_their_turn():
    requests = serve(count=6, max_batch=2).requests
    wave = requests.end_s[0]
    assert requests.end_s.tolist() == pytest.approx(wave * np.repeat([1, 2, 3], 2))
    assert requests.wait_s.tolist() == pytest.approx(wave * np.repeat([0, 1, 2], 2))


def test_one_slot_is_an_m_d_1_queue():
    service = serve().jobs.latency_s[0]
    requests = serve(count=6000, max_batch=1, rate=0.5 / service).requests
    assert requests.wait_s.mean() == pytest.approx(0.5 * service, rel=0.1)  # Pollaczek-Khinchine


def test_a_full_cache_preempts_the_latest_request():
    # Both start, and 2 × 125 tokens fill the cache. The second goes on once the first has ended.
    result = serve(count=2, prompt=100, output=100, cache_size=250 * TOKEN_CACHE_BYTES)
    assert result.requests.preemptions.tolist() == [0, 1]
    assert result.requests.first_token_s.nunique() == 1
    assert result.jobs.peak_cache_share[0] == 1


def test_a_padded_cache_is_taken_whole_at_the_start():
    software = {"serving": {"pads_cache": True}}
    result = serve(count=2, output=100, cache_size=250 * TOKEN_CACHE_BYTES, software=software)
    assert result.jobs.preemptions[0] == 0
    assert result.requests.start_s[1] == result.requests.end_s[0]


def test_chunks_let_a_running_request_go_on_during_a_long_prompt():
    keys = {"count": 2, "prompt": [1, 8000], "output": [5, 1], "max_batch": 2}
    whole, chunked = (serve(**keys, max_batch_tokens=n).requests for n in (9000, 500))
    assert whole.end_s[0] > whole.end_s[1]
    assert chunked.end_s[0] < chunked.end_s[1] / 3
    assert math.isnan(whole.tpot_s[1])


def test_overheads_are_added_for_each_layer_and_iteration():
    software = {"serving": {"layer_overhead": "1 ms", "iteration_overhead": "10 ms"}}
    extra = serve(software=software).jobs.tpot_s[0] - serve().jobs.tpot_s[0]
    assert extra == pytest.approx(0.014)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("matmul_efficiency", 0.5),
        ("attention_efficiency", 0.1),
        ("memory_efficiency", 0.5),
        ("half_rate_side", 500),
        ("kernel_launch", "1 us"),
        ("generations", {"first": {"matmul_efficiency": 0.5}}),
    ],
)
def test_serving_constants_act_like_those_of_training_and_overrule_them(key, value):
    def latency(software):
        chip = CHIP | {"generation": "first"}
        return serve(prompt=1000, chip=chip, software=software).jobs.latency_s[0]

    slow = {key: value}
    assert latency({"serving": slow}) == latency(slow) > latency({})
    neutral = {"half_rate_side": 0, "kernel_launch": 0, "memory_efficiency": 1}
    neutral |= {"matmul_efficiency": 1, "attention_efficiency": 1}
    assert latency(slow | {"serving": neutral}) == latency({})


def test_tensor_parallelism_sums_twice_a_layer_and_once_for_the_embedding():
    keys = {"count": 2, "prompt": 100, "output": 11, "chips": 4, "parallel": {"tp": 4}}
    result = serve(**keys, algorithms={"tp": "ring"})
    size = (2 * LAYERS + 1) * 2 * 110 * HIDDEN * 2
    assert (result.collectives.size_bytes * result.collectives["count"]).sum() == size
    assert set(result.collectives.algorithm) == {"ring"}
    exposed = result.breakdown.set_index("category").chip_s["exposed_tp"]
    assert exposed / 4 == pytest.approx(2 * 3 / 4 * size / 100e9, rel=1e-3)


@pytest.mark.parametrize("tp", [1, 4])
def test_each_token_is_dispatched_to_its_experts(tp):
    result = serve(model=MOE, count=4 // tp, output=1, chips=4, parallel={"tp": tp, "ep": 4})
    calls = result.collectives.set_index("purpose")
    for purpose in ("dispatch", "combine"):
        assert calls.size_bytes[purpose] == 100 * 2 * HIDDEN * 2 / tp
        assert calls["count"][purpose] == LAYERS


def test_heads_are_padded_to_a_multiple_of_tp():
    result = serve(chips=3, parallel={"tp": 3}, output=1)
    assert result.memory.set_index("part").size_bytes["kv_cache"] == 100 * TOKEN_CACHE_BYTES / 2


def test_a_pipeline_adds_its_sends_to_a_token_and_overlaps_batches():
    one, two = (serve(chips=pp, parallel={"pp": pp}).jobs.tpot_s[0] for pp in (1, 2))
    assert two - one == pytest.approx((2 * HIDDEN + 4) / 100e9, rel=0.01)
    keys = {"count": 16, "max_batch": 2, "chip": COMPUTE_BOUND, "prompt": 1000, "output": 1}
    one, two = (serve(chips=pp, parallel={"pp": pp}, **keys).jobs.end_s[0] for pp in (1, 2))
    stage, send = one / 32, 1000 * HIDDEN * 2 / 100e9
    assert two == pytest.approx(8 * (2 * stage + send) + stage, rel=0.01)
    uneven = serve(chips=2, parallel={"pp": 2, "split": [3, 1]}, **keys).jobs.end_s[0]
    assert uneven > 1.3 * two


def test_replicas_take_requests_in_turn():
    result = serve(count=8, chips=4, max_batch=1)
    assert result.requests.replica.tolist() == [0, 1, 2, 3] * 2
    assert result.jobs.end_s[0] == pytest.approx(2 * serve().jobs.end_s[0])
    assert any("no request for 1 of" in note for note in serve(count=3, chips=4).notes)


def test_only_a_packed_job_says_where_its_tensor_parallel_group_lies():
    keys = {"chips": 2, "parallel": {"tp": 2}}
    assert serve(**keys).jobs.layout[0].startswith("tp 2 = 2 chips, ")
    assert serve(placement="random", **keys).jobs.layout[0].startswith("tp 2 = 2 chips;")


def test_cost_is_the_chips_price_over_the_output_tokens():
    written = scenario(count=16, chips=8)
    written["cluster"]["price_per_node_hour"] = 36
    job = sim.run(written).jobs.iloc[0]
    assert job.tokens_per_s == pytest.approx(160 / job.end_s)
    assert job.cost_per_million_tokens_usd == pytest.approx(0.01 * job.end_s / 160 * 1e6)
    assert 0 < job.mfu <= 1


def test_an_outage_holds_up_only_its_replica():
    fault = {"chip": 1, "start": "1 us", "duration": "1 s"}
    result = serve(count=2, chips=2, top={"faults": [fault]})
    assert result.requests.end_s[1] - result.requests.end_s[0] == pytest.approx(1.0)
    assert result.jobs.slowdown[0] == pytest.approx(result.jobs.end_s[0] / result.requests.end_s[0])


def test_a_dead_replica_fails_the_job_and_leaves_its_requests_open():
    result = serve(count=4, chips=2, top={"faults": [{"chip": 1}]})
    assert result.jobs.status[0] == "failed"
    assert result.requests.end_s.isna().tolist() == [False, True] * 2


@pytest.mark.parametrize("rate", [20, "20/s", "20 req/s", "1200 / min", "20 Hz", "72000 per hour"])
def test_rates_may_be_written_in_many_ways(rate):
    written = scenario(count=3, rate=rate, start="1 s")
    written["jobs"][0]["requests"]["arrivals"] = "even"
    assert sim.run(written).requests.arrival_s.tolist() == pytest.approx([1, 1.05, 1.1])


def test_draws_follow_the_seed_and_their_distributions():
    def drawn(seed):
        prompt = {"mean": 200, "deviation": 100}
        loaded = sim.load(
            scenario(count=20000, rate=50, prompt=prompt, output=prompt | {"max": 250})
        )
        return deploy(loaded.jobs[0], loaded.cluster, 1, seed).demand

    demand = drawn(0)
    gaps = np.diff(demand.arrival_s)
    assert (gaps.mean(), gaps.std()) == pytest.approx((0.02, 0.02), rel=0.03)
    assert (demand.prompt.mean(), demand.prompt.std()) == pytest.approx((200, 100), rel=0.03)
    assert demand.output.max() == 250
    ends = [serve(count=3, rate=1, top={"seed": seed}).jobs.end_s[0] for seed in (0, 0, 1)]
    assert ends[0] == ends[1] != ends[2]


def test_a_queue_that_keeps_growing_is_pointed_out():
    service = serve().jobs.latency_s[0]
    slow, fast = (serve(count=200, max_batch=1, rate=x / service).notes for x in (0.5, 2))
    assert not any("falls behind" in note for note in slow)
    assert any("falls behind" in note for note in fast)


def shortcuts(**keys):
    return serve(**keys).approximations.set_index("name").detail


def test_a_server_with_no_collectives_is_exact():
    lengths = {"mean": 50, "deviation": 30}
    assert serve(count=50, prompt=lengths, output=lengths, rate=5e3).summary["exact"]


@pytest.mark.parametrize("parallel", [{"tp": 2}, {"pp": 2}])
def test_rounded_call_sizes_are_reported_with_their_error(parallel):
    keys = {"count": 2, "output": 1, "max_batch": 1, "chips": 2, "parallel": parallel}
    assert shortcuts(prompt=1000, **keys).empty
    # The sizes next to 250 are 2^(63/8) = 235 and 2^(64/8) = 256.
    assert "2.4%" in shortcuts(prompt=[1000, 250], **keys)["rounded_call_sizes"]


def test_decodes_that_are_merged_round_collectives_are_reported_where_it_matters():
    keys = {"chips": 2, "parallel": {"tp": 2}}
    assert shortcuts(output=10, **keys).empty  # on healthy links of its own, the order is moot
    faults = {"faults": [{"chip": 0, "factor": 0.5, "start": "10 us"}]}
    for output, expected in ((2, []), (10, ["merged_decodes"])):
        result = sim.run(scenario(output=output, **keys) | faults)
        assert result.approximations["name"].tolist() == expected


def test_an_admission_that_a_fault_delays_is_reported():
    # An iteration takes about 5 µs, so the run that should end at 1 ms is paused half way.
    written = scenario(count=2, output=1000, rate=1000)
    written["jobs"][0]["requests"]["arrivals"] = "even"
    assert sim.run(written).summary["exact"]
    fault = {"chip": 0, "start": "0.5 ms", "duration": "1 ms"}
    result = sim.run(written | {"faults": [fault]})
    assert result.approximations.name.tolist() == ["late_admission"]


def one_iteration_at_a_time(deployment):
    """Each request's first and last token, with no bookkeeping but a list."""
    (stage,), limits, size = deployment.stages, deployment.limits, deployment.footprint.of
    waiting = [
        {"at": at, "prompt": prompt, "output": output, "made": 0, "cached": 0, "times": []}
        for at, prompt, output in zip(*deployment.demand, strict=True)
    ]
    everyone, running, now = list(waiting), [], 0.0

    def known(request):
        return request["prompt"] + request["made"]

    while waiting or running:
        now = now if running else max(now, waiting[0]["at"])
        admitting = True
        while sum(size(known(request)) for request in running) > limits.cache + 1e-6:
            waiting.insert(0, running.pop())
            waiting[0]["cached"], waiting[0]["decoding"], admitting = 0, False, False
        decoding = [request for request in running if request.get("decoding")]
        context = sum(size(known(request)) for request in decoding)
        chunks, tokens = [], len(decoding)
        for request in decoding:
            request["cached"] += 1
        while tokens < limits.tokens:
            if not running or running[-1]["cached"] == known(running[-1]):
                ready = admitting and waiting and waiting[0]["at"] <= now
                if not ready or len(running) == limits.requests:
                    break
                if sum(size(known(x)) for x in [*running, waiting[0]]) > limits.cache + 1e-6:
                    break
                running.append(waiting.pop(0))
            start = running[-1]["cached"]
            running[-1]["cached"] = min(known(running[-1]), start + limits.tokens - tokens)
            chunks.append((start, running[-1]["cached"]))
            tokens += running[-1]["cached"] - start
        sampled = [request for request in running if request["cached"] == known(request)]
        now += stage.first_s(Batch(len(decoding), context, 0, chunks, tokens, len(sampled)))
        for request in sampled:
            request["made"], request["decoding"] = request["made"] + 1, True
            request["times"].append(now)
        running = [request for request in running if request["made"] < request["output"]]
    return [(request["times"][0], request["times"][-1]) for request in everyone]


@pytest.mark.parametrize("seed", range(24))
def test_runs_of_decodes_come_out_as_if_played_one_by_one(seed):
    random = np.random.default_rng(seed)
    windows = [{}, {"window": 60}, {"window": 60, "full_attention_every": 4}]
    loaded = sim.load(
        scenario(
            count=60,
            prompt={"mean": 50, "deviation": 30, "max": 150},
            output={"mean": 30, "deviation": 40, "max": 100},
            rate=[None, 5e3, 2e4][seed // 3 % 3],
            model=MODEL | windows[seed % 3],
            max_batch=int(random.integers(2, 12)),
            max_batch_tokens=int(random.choice([16, 64, 4096])),
            cache_size=int(random.choice([250, 400, 4000])) * TOKEN_CACHE_BYTES,
            top={"seed": seed},
        )
    )
    expected = one_iteration_at_a_time(deploy(loaded.jobs[0], loaded.cluster, 1, seed))
    found = sim.run(loaded).requests[["first_token_s", "end_s"]].to_numpy()
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "parallel"),
    [
        (MODEL, {"tp": 4}),
        (MODEL, {"tp": 2, "pp": 2}),
        (MODEL, {"pp": 4}),
        (MOE, {"tp": 2, "ep": 4}),
        (MOE, {"tp": 4, "ep": 2, "pp": 2}),
    ],
)
@pytest.mark.parametrize("faults", [[], [{"chip": 2, "factor": 0.5, "start": "50 us"}]])
def test_folded_equals_unfolded(model, parallel, faults):
    lengths = {"mean": 6, "deviation": 4}
    keys = {"count": 10, "output": lengths, "rate": 5e4, "chips": 8, "max_batch": 4}
    folded, unfolded = (
        serve(model=model, parallel=parallel, top={"method": method, "faults": faults}, **keys)
        for method in ("folded", "unfolded")
    )
    assert unfolded.summary["agents"] == 8
    for table in ("requests", "chips", "jobs"):
        pd.testing.assert_frame_equal(getattr(folded, table), getattr(unfolded, table), rtol=1e-9)
    times = folded.requests[["arrival_s", "start_s", "first_token_s", "end_s"]].to_numpy()
    assert (np.diff(times) >= 0).all()
    assert folded.breakdown.chip_s.sum() == pytest.approx(8 * folded.summary["simulated_s"])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"weight_precision": "fp8"}, "weight_precision: .*has no fp8"),
        ({"chip": CHIP | {"memory": "5 MB"}}, "does not fit in memory.*weights"),
        ({"cache_size": "100 kB"}, "holds 24 tokens, but the longest request needs 109"),
        ({"max_batch_tokens": 8}, "max_batch 256"),
        ({"parallel": {"zero": 1}}, "`zero` is for training"),
        ({"parallel": {"pp": 8}, "chips": 8}, "pp 8 needs at least 8 layers"),
        ({"parallel": {"pp": 2, "split": [4, 0]}, "chips": 2}, "2 numbers above 0"),
        ({"parallel": {"tp": 3}, "chips": 8}, "multiple of 3 ranks"),
        ({"model": "flux.1-dev"}, "generates no tokens"),
        ({"rate": "fast"}, "not a rate"),
        ({"rate": 0}, "rate"),
        ({"output": 0}, "output_tokens"),
        ({"count": 10**9}, "count"),
        ({"count": 10**6, "output": 1000, "chips": 2, "parallel": {"pp": 2}}, "Lower `count`"),
    ],
)
def test_what_cannot_be_served_is_refused(keys, words):
    with pytest.raises(sim.ScenarioError, match=words):
        serve(**keys)


def test_without_the_memory_check_the_cache_never_fills():
    job = serve(count=4, chip=CHIP | {"memory": "5 MB"}, check_memory=False).jobs.iloc[0]
    assert job.mean_batch == 4
    assert math.isnan(job.cache_tokens)
