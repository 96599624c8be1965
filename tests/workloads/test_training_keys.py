"""Every key of a training job moves a result, and what cannot run is refused."""

import pytest

import sim
from sim.inputs.tree import merge
from sim.spec.job import BaseJob
from sim.spec.model import Diffusion, Latent, Model, Vision
from sim.spec.software import Software
from sim.spec.training import Parallel, TrainingJob
from sim.workloads.memory import peak_bytes
from sim.workloads.shapes import forward_flops, parameters
from sim.workloads.sizing import least_step_time
from sim.workloads.step import settle

RATES = {"bf16": "100 TFLOPS", "fp8": "200 TFLOPS", "mxfp4": "400 TFLOPS", "fp32": "25 TFLOPS"}
CHIP = {"flops": RATES, "sparse_flops": {"4-of-16": "400 TFLOPS"}, "generation": "new"}
CLUSTER = {
    "chips": 16,
    "chip": CHIP | {"memory": "0.8 GiB", "memory_bandwidth": "1 TB/s", "sustained": {"bf16": 0.9}},
    "scale_up": [{"name": "x", "wiring": "ring", "size": 4, "bandwidth": "50 GB/s"}],
    "nic": {"bandwidth": "100 Gbps", "latency": "10 us"},
}
MODEL = {"layers": 4, "hidden": 1024, "heads": 8, "ffn": 1024, "vocab": 4096}
JOB = {
    "name": "job",
    "model": MODEL | {"experts": 4, "top_k": 2},
    "seq_len": 1024,
    "micro_batches": 4,
    "parallel": {"tp": 2, "pp": 2, "ep": 2, "zero": 1},
    "check_memory": False,
}
JOB_KEYS = {
    "model": {"layers": 6},
    "seq_len": 512,
    "global_batch": 8,
    "micro_batches": 5,
    "micro_batch": 2,
    "steps": 2,
    "tokens": 40_000,
    "precision": "fp8",
    "gradient_precision": "fp32",
    "bucket_size": "1 MB",
    "overlap_gradients": False,
    "prefetch": True,
    "stochastic_rounding": True,
    "sparsity": "4-of-16",
    "recompute": "selective",
    "flash_attention": False,
    "routing_imbalance": 1.5,
    "software": "neuron",
    "algorithms": {"dp": "mesh"},
}
PARALLEL_KEYS = {
    "tp": 4,
    "pp": 4,
    "cp": 2,
    "ep": 4,
    "expert_tp": 1,
    "zero": 3,
    "sequence_parallel": False,
    "schedule": "zero_bubble",
    "virtual_stages": 2,
    "split": [1, 3],
    "order": ["pp", "dp", "tp"],
}
SOFTWARE_KEYS = {  # each with the job that shows it
    "gradient_precision": ("fp32", {}),
    "bucket_size": ("1 MB", {}),
    "overlap_gradients": (False, {}),
    "prefetch": (True, {"bucket_size": "1 MB"}),
    "split": ("balanced", {"model": {"vocab": 32768}}),
    "real_kernels": (True, {}),
    "always_fuses_attention": (True, {"flash_attention": False}),
    "recomputes_output": (False, {"recompute": "full", "model": {"experts_every": 2}}),
    "fuses_accumulation": (False, {}),
    "matmul_efficiency": (0.5, {}),
    "narrow_efficiency": (0.7, {"precision": "mxfp4"}),
    "attention_efficiency": (0.5, {}),
    "attention_backward": (3, {}),
    "generations": ({"new": {"matmul_efficiency": 0.5}}, {}),
    "half_rate_side": (64, {}),
    "memory_efficiency": (0.5, {}),
    "elementwise_passes": (1, {}),
    "kernel_launch": ("5 us", {}),
    "host_time_per_layer": ("5 ms", {}),
    "host_time_per_peer": ("5 ms", {}),
    "step_overhead": ("5 ms", {}),
    "tp_overlap": (0.5, {}),
    "interference": (0.2, {"bucket_size": "1 MB"}),
    "memory_overhead": (0.1, {}),
    "thrashing": (1, {"micro_batch": 16}),
    "jitter": (0.01, {}),
}


def scenario(*changes):
    job = JOB
    for change in changes:
        job = merge(job, change)
    return sim.load({"cluster": CLUSTER, "jobs": [job], "timeline_ranks": []})


def outputs(*changes):
    job = sim.run(scenario(*changes)).jobs.iloc[0]
    return job.step_time_s, job.end_s, job.memory_bytes


def test_every_key_is_tried():
    notes = {"name", "description", "sources", "caveat", "measured_on", "serving"}
    tried_elsewhere = {"kind", "parallel", "check_memory", *BaseJob.model_fields}
    assert TrainingJob.model_fields.keys() - tried_elsewhere == JOB_KEYS.keys()
    assert Parallel.model_fields.keys() - {"dp"} == PARALLEL_KEYS.keys()
    assert Software.model_fields.keys() - notes == SOFTWARE_KEYS.keys()
    assert Model.model_fields.keys() - notes == MODEL_KEYS.keys()
    for key, spec in {"latent": Latent, "vision": Vision, "diffusion": Diffusion}.items():
        assert spec.model_fields.keys() == PART_KEYS[key][1].keys()


@pytest.fixture(scope="module")
def usual():
    return outputs()


@pytest.mark.parametrize("key", JOB_KEYS)
def test_a_job_key_moves_the_result(usual, key):
    batch = {"micro_batches": None} if key == "global_batch" else {}
    assert outputs(batch, {key: JOB_KEYS[key]}) != usual


@pytest.mark.parametrize("key", PARALLEL_KEYS)
def test_a_parallel_key_moves_the_result(usual, key):
    assert outputs({"parallel": {key: PARALLEL_KEYS[key]}}) != usual


@pytest.mark.parametrize("key", SOFTWARE_KEYS)
def test_a_software_key_moves_the_result(usual, key):
    value, job = SOFTWARE_KEYS[key]
    assert outputs(job, {"software": {key: value}}) != (outputs(job) if job else usual)


PART_KEYS = {
    "latent": ({"kv_rank": 64}, {"kv_rank": 32, "q_rank": 64, "rope_dim": 16, "value_dim": 64}),
    "vision": (
        {"layers": 2, "hidden": 64, "heads": 2, "ffn": 64, "patches": 64},
        {"layers": 3, "hidden": 128, "heads": 1, "ffn": 32, "gated": True, "patch_values": 3}
        | {"merge": 4, "projectors": 2, "patches": 16, "images": 2},
    ),
    "diffusion": (
        {"channels": 16},
        {"channels": 4, "text_dim": 64, "joint_layers": 1, "parallel_blocks": True}
        | {"conditions": [256, 64]},
    ),
}
MODEL_KEYS = {
    "layers": 6,
    "hidden": 512,
    "heads": 4,
    "kv_heads": 2,
    "head_dim": 64,
    "ffn": 512,
    "vocab": 100,
    "gated": False,
    "tied_embeddings": True,
    "positions": 8,
    "biases": ["norm"],
    "qk_norm": True,
    "window": 128,
    "full_attention_every": 2,
    "experts": 8,
    "top_k": 1,
    "shared_experts": 1,
    "dense_layers": 2,
    "experts_every": 2,
    "dense_ffn": 64,
} | {key: start for key, (start, _) in PART_KEYS.items()}


def sized(*models):
    start = {"window": 256, "dense_layers": 1}
    loaded = scenario({"software": "nemo"}, *({"model": model} for model in (start, *models)))
    job = loaded.jobs[0]
    step = settle(job, loaded.cluster, 16)
    sizes = parameters(job.model), forward_flops(job.model, 1024)
    return *sizes, least_step_time(step), peak_bytes(step)


@pytest.mark.parametrize("key", MODEL_KEYS)
def test_a_model_key_moves_the_result(key):
    start = {"vocab": 0} if key == "diffusion" else {}
    assert sized(start, {key: MODEL_KEYS[key]}) != sized(start)


@pytest.mark.parametrize(
    ("part", "key"), [(part, key) for part, (_, keys) in PART_KEYS.items() for key in keys]
)
def test_a_key_of_a_part_moves_the_result(part, key):
    start, changes = PART_KEYS[part]
    model = {"vocab": 0, part: start}
    assert sized(model, {part: {key: changes[key]}}) != sized(model)


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"parallel": {"dp": 3}}, r"tp 2 × pp 2 × dp 3 needs 12 ranks, .* has 16\. dp 4 fits"),
        ({"parallel": {"cp": 3}}, r"tp 2 × cp 3 × pp 2 needs a multiple of 12 .* 12 or 24 ranks"),
        ({"parallel": {"tp": 12}}, r"tp 12 cannot split 8 heads.*Use tp 1, 2, 4 or 8"),
        ({"parallel": {"ep": 3}}, r"ep 3 must divide.*Use ep 1, 2 or 4"),
        ({"parallel": {"expert_tp": 4}}, "Use 1 or 2"),
        ({"parallel": {"pp": 8, "ep": 1}}, "at least 8 layers"),
        ({"parallel": {"virtual_stages": 3}}, "pp 2 × virtual_stages 3 needs at least 6 layers"),
        ({"parallel": {"split": [1, 1]}}, "need 2 that sum to 4"),
        ({"parallel": {"order": ["tp", "dp"]}}, "leaves out pp 2"),
        ({"parallel": {"order": ["tp", "tp"]}}, "twice"),
        ({"model": {"experts": 0, "top_k": None}}, "the model is dense"),
        ({"micro_batches": None}, "give `global_batch`"),
        ({"global_batch": 8}, "say the same thing"),
        ({"micro_batches": None, "global_batch": 6}, "Use 4 or 8"),
        ({"micro_batches": 10**9}, "can be replayed"),
        ({"precision": "mxfp8"}, "has no mxfp8. Use one of bf16, fp8"),
        ({"precision": "fp32", "sparsity": "4-of-16"}, "no 4-of-16 sparsity in fp32"),
        ({"model": {"vision": PART_KEYS["vision"][0] | {"images": 17}}}, "make 1,088 tokens"),
        ({"algorithms": {"tp": "carrier_pigeon"}}, "carrier_pigeon"),
    ],
)
def test_what_cannot_run_is_refused_with_a_way_out(change, says):
    with pytest.raises(sim.ScenarioError, match=says):
        sim.run(scenario(change))


@pytest.mark.parametrize(
    ("system", "job"), [("trn2", {"precision": "mxfp8"}), ("trn1", {"sparsity": "4-of-16"})]
)
def test_a_format_that_a_shipped_chip_lacks_is_refused(system, job):
    with pytest.raises(sim.ScenarioError, match=r"trainium\d has no"):
        sim.run({"cluster": {"system": system, "chips": 16}, "jobs": [JOB | job]})
