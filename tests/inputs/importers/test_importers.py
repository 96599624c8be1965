"""`ultrasim import`, on small files with the quirks of real ones."""

import json
import random
import re

import pytest

import sim
from sim.inputs.importers.slurm_files import hosts
from sim.inputs.scenarios.catalog import shipped

NXD = shipped("scenarios/imports/nxd-llama-70b.yaml").read_text()
NXD_MEGATRON = """\
name: routed
model_source: megatron
trainer: {devices: 32, num_nodes: 2}
distributed_strategy:
  tensor_model_parallel_size: 8
  pipeline_model_parallel_size: 2
  expert_model_parallel_size: 4
  zero1: True
data:
  global_batch_size: ${multiply:${trainer.num_nodes}, 8}
  seq_length: ${model.encoder_seq_length}
model:
  encoder_seq_length: ${.max_position_embeddings}
  max_position_embeddings: 512
  num_layers: 4
  hidden_size: 1024
  num_attention_heads: 16
  num_kv_heads: 8
  activation: swiglu
  normalization: rmsnorm
  has_bias: False
  position_embedding_type: rope
  pipeline_cuts: [layers.0]
  moe: {num_experts: 8, top_k: 2, frequency: 2, capacity_factor: 1.5}
  optim: {lr: 1e-06}
precision: {type: bf16SR}
bucket_size_collectives: 512
"""
MEGATRON = """\
#!/bin/bash
#SBATCH --job-name=llama
GPUS_PER_NODE=8
NNODES=${NUM_NODES:-4}
export TP=2; PP="2"
HIDDEN=4096
MODEL_ARGS=(
    --num-layers 32 --hidden-size $HIDDEN   # --hidden-size 1
    --ffn-hidden-size 14336 --num-attention-heads $((HIDDEN / 128))
    --group-query-attention --num-query-groups=8
    --swiglu --normalization RMSNorm --disable-bias-linear --position-embedding-type rope
    --untie-embeddings-and-output-weights --vocab-size 128256
)
TRAINING="--seq-length 2048 \\
    --micro-batch-size 1 --global-batch-size $(($NNODES * 16)) --bf16 --lr 3e-4"
torchrun --nproc_per_node $GPUS_PER_NODE --nnodes $NNODES --master_addr $(hostname) \\
    pretrain_gpt.py ${MODEL_ARGS[@]} $TRAINING --train-iters 1000 \\
    --tensor-model-parallel-size ${TP} --pipeline-model-parallel-size "$PP" \\
    --num-layers-per-virtual-pipeline-stage 8 --sequence-parallel --use-distributed-optimizer \\
    --overlap-grad-reduce --recompute-activations
"""
SHORT = "--num-layers 12 --hidden-size 768 --num-attention-heads 12 --seq-length 1024 "
SHORT += "--max-position-embeddings 1024 --micro-batch-size 2 --tokenizer-type GPT2BPETokenizer"
SLURM = """\
# Two spines, three leaves
SwitchName=a Nodes=trn1-[01-03] LinkSpeed=100
switchname=c nodes=trn1-[06-07]
SwitchName=b Nodes=trn1-04,\\
trn1-05,trn1-08,trn1-09
SwitchName=s0 Switches=a,b
SwitchName=s1 Switches=c
SwitchName=top Switches=s[0-1]
"""


def instance(number, *nodes, kind="trn1.32xlarge", **keys):
    return {"InstanceId": f"i-{number}", "InstanceType": kind, "NetworkNodes": nodes} | keys


INSTANCES = [instance(n, "top", *path) for n, path in enumerate(["ax", "by", "ax", "az", "ax"])]
EC2 = json.dumps({"Instances": INSTANCES}, indent=2)


def test_the_command_prints_what_runs(cli, tmp_path):
    (tmp_path / "nxd.yaml").write_text(NXD_MEGATRON)
    (tmp_path / "job.yaml").write_text(cli("import", tmp_path / "nxd.yaml", "--chips", 64).out)
    assert sim.run(tmp_path / "job.yaml").jobs.chips[0] == 64
    assert cli("import", tmp_path / "job.yaml").status == 2


def test_nxd_counts_cores_and_folds_tp_32_on_the_torus(imported):
    keys, comments = imported(NXD)
    assert keys["cluster"] == {"system": "trn2", "chips": 32, "ranks_per_chip": 4}
    assert keys["jobs"][0]["placement"][:10] == [0, 1, 2, 3, 12, 13, 14, 15, 4, 5]
    assert re.search("Assumed.*llama-3.1-70b.*Ignored.*max_steps", comments)
    assert sim.load(keys).jobs == sim.load("imported-nxd").jobs


@pytest.mark.parametrize(
    ("trainer", "system", "chips", "per_chip"),
    [
        ("devices: 32, num_nodes: 4", "trn1", 64, 2),
        ("devices: 128, lnc: 1, num_nodes: 1", "trn2", 16, 8),
        ("devices: 64, num_nodes: 1", "trn2", 16, 4),
    ],
)
def test_nxd_ranks_a_node_give_the_hardware(imported, trainer, system, chips, per_chip):
    keys, _ = imported(NXD.replace("devices: 64, lnc: 2, num_nodes: 2", trainer))
    assert keys["cluster"] == {"system": system, "chips": chips, "ranks_per_chip": per_chip}


def test_nxd_references_experts_and_cuts(imported):
    keys, comments = imported(NXD_MEGATRON)
    (job,) = sim.load(keys).jobs
    assert (job.seq_len, job.global_batch, job.bucket_size) == (512, 16, 512 << 20)
    assert (job.model.experts, job.model.experts_every, job.routing_imbalance) == (8, 2, 1.5)
    assert (job.parallel.ep, job.parallel.zero, job.parallel.split) == (4, 1, (1, 3))
    assert (job.stochastic_rounding, job.model.biases) == (True, ())
    assert re.search("Assumed.*vocab 32000.*Ignored.*model.optim: lr", comments)


def test_nxd_reads_a_config_json_into_the_scenario(imported, tmp_path):
    config = {"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 8192, "vocab_size": 999}
    config |= {"num_attention_heads": 64, "intermediate_size": 1024}
    (tmp_path / "config.json").write_text(json.dumps(config))
    keys, _ = imported(NXD)
    (tmp_path / "config.json").unlink()
    model = sim.load(keys).jobs[0].model
    assert (model.layers, model.ffn, model.vocab) == (80, 1024, 999)
    assert imported(NXD, model="llama-2-70b")[0]["jobs"][0]["model"] == "llama-2-70b"


def test_a_megatron_script_gives_llama_3(imported):
    keys, comments = imported(MEGATRON)
    result = sim.run(keys)
    (job,) = result.scenario.jobs
    assert result.jobs.parameters[0] == 8_030_261_248
    assert (result.summary["chips"], job.global_batch, job.recompute) == (32, 64, "selective")
    assert (job.parallel.tp, job.parallel.virtual_stages, job.parallel.zero) == (2, 2, 1)
    assert re.search(r"Assumed.*p5.*\$NUM_NODES.*Ignored.*--lr", comments)


def test_megatrons_defaults_give_gpt_2(imported):
    keys, comments = imported(SHORT, system="p4d")
    assert sim.run(keys).jobs.parameters[0] == 124_439_808
    assert (keys["cluster"], keys["jobs"][0]["precision"]) == (
        {"system": "p4d", "chips": 1},
        "fp32",
    )
    assert "no world size" in comments


def test_a_megatron_log_gives_the_same_as_its_arguments(imported):
    values = dict(re.findall(r"--(\S+) (\S+)", SHORT)) | {"bf16": "True", "swiglu": "False"}
    values |= {"world-size": 16, "kv-channels": None, "add-bias-linear": True}
    log = "\n".join(f"0:   {k.replace('-', '_')} ........ {v}" for k, v in values.items())
    assert imported(log)[0] == imported(f"{SHORT} --bf16", chips=16)[0]


def test_megatron_arguments_give_deepseek_v3(imported):
    arguments = """--num-layers 61 --hidden-size 7168 --ffn-hidden-size 18432 --swiglu
    --num-attention-heads 128 --multi-latent-attention --q-lora-rank 1536 --kv-lora-rank 512
    --num-experts 256 --moe-ffn-hidden-size 2048 --moe-shared-expert-intermediate-size 2048
    --moe-router-topk 8 --moe-layer-freq "([0]*3+[1]*58)" --vocab-size 129280 --seq-length 4096
    --normalization RMSNorm --disable-bias-linear --position-embedding-type rope --bf16
    --untie-embeddings-and-output-weights --micro-batch-size 1 --fp8-format hybrid
    --pipeline-model-parallel-size 4 --decoder-last-pipeline-num-layers 13
    --expert-model-parallel-size 8"""
    keys, comments = imported(arguments)
    assert sim.run(keys).jobs.parameters[0] == pytest.approx(671_026_419_200, rel=1e-6)
    assert keys["jobs"][0]["parallel"]["split"] == [16, 16, 16, 13]
    assert re.search("Warning: The job does not fit.*`check_memory` is off", comments)


def test_nothing_in_a_file_is_run(imported, tmp_path):
    mark = tmp_path / "mark"
    imported(f"touch {mark}\nX=$(touch {mark})\n{SHORT} --save `touch {mark}`")
    for text in (
        f"{SHORT} --global-batch-size $(touch {mark})",
        f"{SHORT} --num-experts 2 --moe-layer-freq open('{mark}','w')",
        f"{SHORT} --global-batch-size $((open('{mark}','w')))",
        f"{NXD}\nseed: !!python/object/apply:os.mkdir [{mark}]",
        NXD.replace("80", f"${{eval:open('{mark}','w')}}"),
    ):
        with pytest.raises(sim.ScenarioError):
            imported(text)
    assert not mark.exists()


def test_a_name_cannot_break_out_of_a_comment(imported):
    odd = instance("9\nchips: 1\u2028x: 1", kind="trn1.32xlarge")
    keys, _ = imported(json.dumps({"Instances": [*INSTANCES, odd]}))
    assert (keys["chips"], len(keys)) == (80, 3)


def test_ec2_network_nodes_become_uneven_tiers(imported, tmp_path):
    keys, comments = imported(EC2)
    assert (keys["system"], keys["chips"]) == ("trn1", 80)
    assert [tier["nodes"] for tier in keys["tiers"]] == [[3, 1, 1], [4, 1]]
    assert "0 to 2, under x: i-0, i-2, i-4" in comments
    job = {"name": "t", "kind": "transfer", "source": 0, "target": 64, "size": "1 GB"}
    links = sim.run({"cluster": {"system": str(tmp_path / "ours.yaml")}, "jobs": [job]}).links
    assert set(links.name[(links.kind == "trunk") & (links.carried_bytes > 0)]) == {
        "layer2",
        "layer3",
    }


def test_ec2_pages_may_follow_each_other_but_must_be_whole(imported):
    pages = [{"Instances": INSTANCES[:2], "NextToken": "t"}, {"Instances": INSTANCES[2:]}]
    assert imported("\n".join(map(json.dumps, pages)))[0] == imported(EC2)[0]
    with pytest.raises(sim.ScenarioError, match="NextToken says that more pages"):
        imported(json.dumps(pages[0]))
    assert imported(json.dumps(pages[0]), partial=True)[0]["chips"] == 32


def test_ec2_types_are_picked_and_stopped_instances_left_out(imported):
    others = [instance(7, "t", "u", "v", kind="p5.48xlarge"), instance(8) | {"NetworkNodes": None}]
    text = json.dumps({"Instances": INSTANCES + others})
    with pytest.raises(sim.ScenarioError, match=r"5 trn1.32xlarge, 1 p5.48xlarge"):
        imported(text, system="trn2")
    keys, comments = imported(text, system="trn1")
    assert keys == imported(EC2)[0]
    assert re.search("Ignored.*i-8.*1 p5", comments)


def test_ec2_keeps_an_ultraservers_nodes_together(imported):
    nodes = [
        instance(n, "t", "u", "v", kind="trn2u.48xlarge", CapacityBlockId=block)
        for n, block in enumerate("ababababc")
    ]
    keys, comments = imported(json.dumps({"Instances": nodes}))
    assert (keys["system"], keys["chips"]) == ("trn2-ultraserver", 128)
    assert re.search("Ignored.*i-8.*i-0, i-2, i-4, i-6, i-1", comments)


def test_slurm_switches_become_uneven_tiers(imported):
    keys, comments = imported(SLURM)
    assert (keys["system"], keys["chips"]) == ("trn1", 9 * 16)
    assert [tier["nodes"] for tier in keys["tiers"]] == [[3, 4, 2], [7, 2]]
    assert "Ignored: LinkSpeed" in comments
    assert (
        imported(SLURM + "SwitchName=twin Switches=b,a", system="p5")[0]["tiers"] == keys["tiers"]
    )


def test_slurm_blocks_are_joined_by_their_sizes(imported):
    lines = [f"BlockName=b{n} Nodes=n[{4 * n}-{4 * n + 3 - n % 2}]" for n in range(3)]
    keys, comments = imported("\n".join([*lines, "BlockSizes=4,8"]))
    assert [tier["nodes"] for tier in keys["tiers"]] == [[4, 3, 4], [7, 4]]
    assert "Every node is a trn2" in comments


def test_hostlists_keep_their_zeros_and_multiply():
    assert hosts("a[08-10,3],b,r[1-2]n[0-1]x", "") == (
        ["a08", "a09", "a10", "a3", "b", "r1n0x", "r1n1x", "r2n0x", "r2n1x"]
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "none of the kinds"),
        (NXD.replace("llama3", "mystery"), "num_attention_heads, num_key_value_heads.*--model"),
        (NXD.replace("llama3", "llama"), "llama-2-70b and llama-3.1-70b"),
        (NXD.replace("size: 64", "size: 63"), "cannot run: .*multiple of dp 2"),
        (NXD.replace("devices: 64", "devices: 65"), "theirs:4: trainer.devices"),
        (NXD.replace("mixed_precision", "fp4"), "precision.type.*bf16SR"),
        (NXD.replace("80", "${.num_layers}"), "circle"),
        (NXD_MEGATRON.replace("num_attention_heads", "heads"), "lacks model.num_attention_heads"),
        ("--num-layers 2", "lacks --hidden-size, --num-attention-heads"),
        (f"{SHORT}\n--global-batch-size $BATCH", "theirs:2: --global-batch-size.*nothing is run"),
        (f"if big; then\nB=8\nelse\nB=4\nfi\n{SHORT} --global-batch-size $B", "a branch"),
        (f"{SHORT} --hybrid-override-pattern M*M", "only transformers"),
        (f"{SHORT} --tensor-model-parallel-size 5", "cannot split 12 heads"),
        (EC2[:-40], r"theirs:\d+: .*cut off"),
        ('{"Instances": []}', "no running instance"),
        (EC2.replace("trn1.32", "m5."), 'no system for "m5.xlarge"'),
        (SLURM + "SwitchName=d Nodes=trn1-01", "theirs:9: node trn1-01 is under both a and d"),
        (SLURM + "SwitchName=d Switches=e", '"e" has no line'),
        (SLURM + "SwitchName=d Switches=a,c", "Only a tree"),
        (SLURM.replace("Switches=c", "Switches=c,top"), "cycle: .*s1.*top"),
        ("SwitchName=a Nodes=n[1-4", "brackets"),
        ("SwitchName=a Nodes=n[4-1]", "rising range"),
        ("SwitchName=a Nodes=n[0-99999][0-99999]", "more than 262,144 names"),
        ("SwitchName=a Node=n1", 'not "node"'),
    ],
    ids=lambda text: text[-24:],
)
def test_what_cannot_be_imported_is_named(imported, text, words):
    with pytest.raises(sim.ScenarioError, match=words):
        imported(text)


def test_an_option_that_would_do_nothing_is_refused(imported):
    with pytest.raises(sim.ScenarioError, match="--chips has no meaning"):
        imported(SLURM, chips=8)


ODD = [
    "",
    "0",
    "-1",
    "1e99",
    "99999999999",
    "[]",
    "{}",
    "null",
    '"',
    "$",
    "${",
    "[",
    ",",
    "\n",
    "é",
]


def mutated(text, rng):
    words = re.split(r"(\w+)", text)
    for _ in range(rng.randrange(1, 3)):
        at = rng.randrange(len(words))
        words[at] = rng.choice([*ODD, rng.choice(words), rng.choice(words)])
    return "".join(words)


@pytest.mark.parametrize("text", [NXD, NXD_MEGATRON, MEGATRON, EC2, SLURM], ids=range(5))
def test_damaged_files_import_or_are_refused(imported, text):
    rng, refused = random.Random(0), 0
    for _ in range(80):
        try:
            assert imported(mutated(text, rng))[0].keys() & {"jobs", "tiers"}
        except sim.ScenarioError:
            refused += 1
    assert 0 < refused < 80


def test_of_mixed_instance_types_the_commonest_is_assumed(imported):
    strays = [instance(9, "top", "a", "x", kind="p5.48xlarge")]
    keys, comments = imported(json.dumps({"Instances": strays + INSTANCES}))
    assert (keys["system"], keys["chips"]) == ("trn1", 5 * 16)
    assert "The cluster is the trn1.32xlarge instances" in comments
    assert "other types: 1 p5.48xlarge" in comments
