"""Training jobs that cannot run are refused, with the numbers and a way out."""

import pytest

import sim
from sim.inputs.files.tree import merge

CHIP = {"flops": dict.fromkeys(("bf16", "fp8", "fp32"), "100 TFLOPS"), "memory": "1 TB"}
CLUSTER = {
    "chips": 16,
    "chip": CHIP | {"memory_bandwidth": "1 TB/s", "sparse_flops": {"4-of-16": "400 TFLOPS"}},
    "nic": {"bandwidth": "100 Gbps"},
}
VISION = {"layers": 2, "hidden": 64, "heads": 2, "ffn": 64, "patches": 64, "images": 17}
MODEL = {"layers": 4, "hidden": 1024, "heads": 8, "ffn": 1024, "vocab": 4096}
JOB = {
    "name": "job",
    "model": MODEL | {"experts": 4, "top_k": 2},
    "seq_len": 1024,
    "micro_batches": 4,
    "parallel": {"tp": 2, "pp": 2, "ep": 2, "zero": 1},
    "check_memory": False,
}
DENSE = {"model": {"experts": 0, "top_k": None}, "parallel": {"ep": 1}}
IN_A_V = {"parallel": {"schedule": "dualpipe_v"}}


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"parallel": {"dp": 3}}, r"tp 2 × pp 2 × dp 3 needs 12 ranks, .* has 16\. dp 4 fits"),
        ({"parallel": {"cp": 3}}, r"tp 2 × cp 3 × pp 2 needs a multiple of 12 .* 12 or 24 ranks"),
        ({"parallel": {"tp": 12}}, r"tp 12 cannot split 8 heads.*Use tp 1, 2, 4 or 8"),
        ({"parallel": {"ep": 3}}, r"ep 3 must divide.*Use ep 1, 2 or 4"),
        ({"parallel": {"expert_tp": 4}}, "Use 1 or 2"),
        ({"parallel": {"pp": 8, "ep": 1}}, r"at least 6 layers .* has 4\. Use at most 6 chunks"),
        ({"parallel": {"virtual_stages": 4}}, "pp 2 × virtual_stages 4 needs at least 6 layers"),
        ({"parallel": {"split": [1, 1]}}, "need 2 that sum to 4"),
        ({"parallel": {"order": ["tp", "dp"]}}, "leaves out pp 2"),
        ({"parallel": {"order": ["tp", "tp"]}}, "twice"),
        ({"model": {"experts": 0, "top_k": None}}, "the model is dense"),
        (DENSE | {"dispatch": {"overlap": True}}, "`dispatch` needs a mixture .* has 0 experts"),
        ({"dispatch": {"overlap": True}, "parallel": {"schedule": "gpipe"}}, "`gpipe` runs all"),
        ({"dispatch": {"overlap": True}, "micro_batches": 1}, "has 1. Use micro_batches 2"),
        ({"dispatch": {"max_domains": 1}, "model": {"top_k": 3}}, "at most 2, .* Use at least 2"),
        ({"dispatch": {"deduplicate": True}, "algorithms": {"ep": "ring"}}, "takes no algorithm"),
        ({"parallel": {"shard": 3}}, "shard 3 must divide the 4 replicas. Use shard 1, 2 or 4"),
        ({"parallel": {"shard": 2, "zero": 0}}, "Use zero 1, 2 or 3"),
        (IN_A_V | {"micro_batches": 3}, "at least 4 microbatches .* has 3. Use micro_batches 4"),
        (IN_A_V | {"micro_batches": None, "global_batch": 8}, "has 2. Use global_batch 16"),
        (merge(IN_A_V, {"parallel": {"virtual_stages": 3}}), "2 chunks on each stage, not 3"),
        (merge(IN_A_V, {"parallel": {"pp": 4}}), "pp 4 × the 2 chunks of `dualpipe_v` needs"),
        ({"recompute": ["attention", "expert"]}, "experts"),
        ({"optimizer": "sgd"}, "adam"),
        ({"model": {"mtp_layers": 1, "vocab": 0}}, "`vocab: 0`"),
        ({"micro_batches": None}, "give `global_batch`"),
        ({"global_batch": 8}, "say the same thing"),
        ({"micro_batches": None, "global_batch": 6}, "Use 4 or 8"),
        ({"micro_batches": 10**9}, "can be replayed"),
        ({"precision": "mxfp8"}, "has no mxfp8. Use one of bf16, fp8"),
        ({"precision": "fp32", "sparsity": "4-of-16"}, "no 4-of-16 sparsity in fp32"),
        ({"model": {"vision": VISION}}, "make 1,088 tokens"),
        ({"algorithms": {"pp": "ring"}}, "take no algorithm"),
        ({"algorithms": {"tp": "carrier_pigeon"}}, "carrier_pigeon"),
    ],
)
def test_what_cannot_run_is_refused_with_a_way_out(change, says):
    with pytest.raises(sim.ScenarioError, match=says):
        sim.run({"cluster": CLUSTER, "jobs": [merge(JOB, change)]})


@pytest.mark.parametrize(
    ("system", "job"), [("trn2", {"precision": "mxfp8"}), ("trn1", {"sparsity": "4-of-16"})]
)
def test_a_format_that_a_shipped_chip_lacks_is_refused(system, job):
    with pytest.raises(sim.ScenarioError, match=r"trainium\d has no"):
        sim.run({"cluster": {"system": system, "chips": 16}, "jobs": [JOB | job]})
