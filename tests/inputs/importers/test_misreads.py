"""Files that are easy to misread, against the rules of Megatron-LM, NxD Training and Slurm."""

import json
import random
import re
from pathlib import Path

import pytest
import yaml

import sim
from sim.inputs.importers.known import is_harmless

CASES = {path.name: path.read_text() for path in Path(__file__).with_name("cases").iterdir()}
ARGS = "--num-layers 8 --hidden-size 512 --num-attention-heads 8 --seq-length 128 --bf16 "
ARGS += "--micro-batch-size 1 --vocab-size 1024"
PP = f"{ARGS} --pipeline-model-parallel-size"
LOG = CASES["deepspeed.log"]
NXD = CASES["nxd-no-zero1-key.yaml"]


def not_understood(comments):
    found = re.search(r"Not understood:(.*?)(?:Warning:|Assumed:|Ignored:|$)", comments)
    return found[1] if found else ""


RIGHT = {
    "deepspeed.log": {"chips": 64},
    "zero-stage.sh": {"parallel.zero": 3, "check_memory": True},
    "fsdp.sh": {"parallel.zero": 3, "check_memory": True},
    "branch.sh": {"parallel.tp": 2},
    "ntasks.sh": {"chips": 64},
    "pad-vocab.sh": {"model.vocab": 250_880},
    "geglu.sh": {"model.ffn": 16_384, "model.gated": True},
    "layout.sh": {"parallel.virtual_stages": 2, "parallel.split": (1, 3, 2, 2, 2, 2, 2, 2)},
    "window.sh": {"model.window": 128, "model.full_attention_every": 2},
    "layer-frequency.sh": {"model.dense_layers": 0, "model.experts_every": 3},  # 2 layers of 6
    "layer-list.sh": {"model.dense_layers": 0, "model.experts_every": 2},
    "newer-flags.sh": {"model.window": 513, "model.mtp_layers": 1},
    "arguments.yaml": {"model.layers": 16, "precision": "bf16"},
    "nxd-no-zero1-key.yaml": {"parallel.zero": 1},
    "nxd-zero1-false.yaml": {"stochastic_rounding": True, "gradient_precision": "bf16"},
    "nxd-noflash.yaml": {"recompute": "selective", "flash_attention": False},
    "nxd-ring.yaml": {"flash_attention": True},
    "nxd-moe.yaml": {"model.experts": 16, "model.top_k": 4},
    "nxd-minus.yaml": {"model.layers": 32, "model.hidden": 4096},
    # The number of ranks.
    f"#SBATCH -N 4\n#SBATCH --ntasks-per-node=4\nsrun python train.py {ARGS}": {"chips": 16},
    f"#SBATCH -n 4\n#SBATCH --gres=gpu:h100:8\nsrun torchrun train.py {ARGS}": {"chips": 32},
    f"#SBATCH --nodes=4\nsrun -n 16 python train.py {ARGS}": {"chips": 16},
    f"mpirun -np 24 python train.py {ARGS}": {"chips": 24},
    f"deepspeed --num_nodes 3 --num_gpus 8 train.py {ARGS}": {"chips": 24},
    f"srun --nodes 1 hostname\ntorchrun --nnodes 2 --nproc-per-node 8 a.py {ARGS}": {"chips": 16},
    # Other programs' lines in a log.
    "\n".join(reversed(LOG.splitlines())): {"chips": 64},
    re.sub(r"\[.*\] ", "", LOG): {"chips": 64},
    re.sub(r"(?m)^  world_size.*\n", "", LOG): {"chips": 64},
    f"  hidden_size ... 64\n---- arguments ----\n{LOG}": {"model.hidden": 2048},
    f"  zero_stage ... 1.0\n  deepspeed ... False\n{LOG}": {"parallel.zero": 0},
    LOG.replace("\n", "\x1b[0m\n"): {"chips": 64},
    f"  window_size ... (127, 0)\n{LOG}": {"model.window": 128},
    f"+ python train.py {ARGS}\n" + "iteration (ms): 1 |\n" * 5000: {"model.layers": 8},
    # Megatron's rules.
    f"{ARGS} --use-megatron-fsdp --data-parallel-sharding-strategy optim": {"parallel.zero": 1},
    f"{ARGS} --make-vocab-size-divisible-by 300": {"model.vocab": 1200},
    f"{ARGS} --num-query-groups 2": {"model.key_heads": 8},
    f"{ARGS} --num-experts 4 --moe-layer-freq '[0] * 2 + [1] * 6'": {"model.dense_layers": 2},
    f"{ARGS} --num-experts 4 --deepspeed": {"model.top_k": 1, "model.experts_every": 2},
    f"{ARGS} --window-size 7,0 --window-attn-skip-freq [1,1,1,0]*2": {
        "model.full_attention_every": 4
    },
    f"{PP} 2 --pipeline-model-parallel-layout 'Et*5|t*3,L'": {"parallel.split": (5, 3)},
    f"{PP} 3 --account-for-loss-in-pipeline-split": {"parallel.split": (3, 3, 2)},
    CASES["arguments.yaml"].replace("true", "false"): {"precision": "fp32"},
    CASES["arguments.yaml"].replace("--", "").replace("-", "_") + "  num_query_groups: 4": {
        "model.key_heads": 4
    },
    json.dumps(yaml.safe_load(CASES["arguments.yaml"])): {"model.hidden": 2048},
}


@pytest.mark.parametrize("source", RIGHT, ids=lambda source: source[-30:])
def test_the_right_values_are_read(imported, source):
    scenario = sim.load(imported(CASES.get(source, source))[0])
    for path, right in RIGHT[source].items():
        value = scenario.cluster if path == "chips" else scenario.jobs[0]
        for name in path.split("."):
            value = getattr(value, name)
        assert value == right, path


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CASES["hybrid.sh"], "theirs:2: --hybrid-layer-pattern: .*Mamba"),
        (f"python pretrain_t5.py {ARGS}", "uses pretrain_t5.py"),
        (CASES["branch.sh"].replace("SIZE=small", ""), "theirs:4: .* a branch at line 3"),
        (f'[ -f x ] && A="--seq-length 8"\nrun {ARGS.replace("--seq-length 128", "$A")}', "branch"),
        ("source model.sh\nrun $MODEL_ARGS --seq-length 8", r"\$MODEL_ARGS .* source model.sh"),
        (f"{ARGS} --num-experts 4 --moe-layer-freq [0,1]*3", "lists 6 layers, but .* has 8"),
        (f"{ARGS} --num-experts 4 --moe-layer-freq [1]*9**9**9", "is not understood"),
        (f"{PP} 2 --pipeline-model-parallel-layout 'Et|t|t*6L'", "3 stages .* pp 2"),
        (f"{PP} 2 --decoder-first-pipeline-num-layers 9", "--decoder-first.* do not divide"),
        (CASES["arguments.yaml"].replace("16", "${L}", 1), r"theirs:2: --num-layers: .*\$\{L\}"),
        ("trainer: {devices: 8}\nmodel: {micro_batch_size: 1}", "NeMo"),
        (CASES["nxd-minus.yaml"].replace("llama3 8b", "mixtral"), "with --model"),
        ("- topology: a\n  flat: true", 'theirs:1: topology "a" is no tree'),
    ],
    ids=lambda text: text[-24:],
)
def test_a_refusal_names_its_cause(imported, text, words):
    with pytest.raises(sim.ScenarioError, match=words):
        imported(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CASES["newer-flags.sh"], "--fp4-format.*--fp4-recipe"),
        (f"{ARGS} --optimizer lion", "--optimizer"),
        (f"{ARGS} --optimizer muon --muon-num-ns-steps 9", "--muon-num-ns-steps"),
        (f"{ARGS} --recompute-activations --recompute-modules mlp moe_act", "moe_act would not"),
        (f"{ARGS} --num-experts 8 --moe-token-dispatcher-type allgather", "dispatcher-type"),
        (f"{ARGS} --swiglu $MORE", r"\$MORE"),
        (f'A="{ARGS}"\nif x; then A+=" --swiglu"; fi\nrun $A', "--swiglu .* a branch at line 2"),
        (f"  cpu_offloading_num_layers ... 4\n{LOG}", "cpu_offloading_num_layers"),
        (f"  bias_swiglu_fusion ... False\n{LOG}", "bias_swiglu_fusion"),
        (CASES["nxd-ring.yaml"], "model.activations_checkpoint_recompute"),
        (f"{NXD}model_alignment_strategy: {{peft: {{lora_rank: 16}}}}", "lora_rank"),
        (CASES["topology.yaml"] + "  speed: 3", "speed"),
    ],
    ids=lambda text: text[-24:],
)
def test_what_may_change_the_answer_is_listed_first(imported, text, words):
    _, comments = imported(text)
    assert re.search(words, not_understood(comments))
    assert comments.index("Not understood:") < comments.index("Assumed:")


def test_the_options_of_a_large_mixture_of_experts_are_read(imported):
    options = """--num-experts 64 --moe-router-topk 8 --expert-model-parallel-size 32
        --moe-token-dispatcher-type flex --moe-enable-deepep --overlap-moe-expert-parallel-comm
        --delay-wgrad-compute --moe-router-num-groups 4 --moe-router-group-topk 2 --nnodes 16
        --optimizer dist_muon --num-distributed-optimizer-instances 2 --global-batch-size 256
        --recompute-granularity selective --recompute-modules mla_up_proj moe"""
    scenario, comments = imported(f"{ARGS} {' '.join(options.split())}")
    job = sim.load(scenario).jobs[0]
    assert (job.dispatch.deduplicate, job.dispatch.overlap, job.dispatch.max_domains) == (1, 1, 2)
    assert (job.optimiser, job.parallel.zero, job.parallel.shard) == ("muon", 1, 64)
    assert job.recompute == ("projections", "experts")
    assert not not_understood(comments)


def test_harmless_settings_are_not_among_them(imported):
    _, comments = imported(f"{ARGS} --lr 1e-4 --save $DIR --log-interval 1 --optimizer adam")
    assert not not_understood(comments)
    assert not not_understood(imported(f"  new_idea ... False\n  lr ... 0.1\n{LOG}")[1])


BLOCKS = """\
$ scontrol show topology
BlockName=a BlockIndex=0 Nodes=trn2-[1-2] BlockSize=2
BlockName=b BlockIndex=1 Nodes=trn2-[3-4] BlockSize=2
AggregatedBlock=a,b BlockIndex=2 Nodes=trn2-[1-4] BlockSize=4
"""
TWO_TOPOLOGIES = """\
- {topology: other, flat: true}
- topology: racks
  cluster_default: true
  block:
    block_sizes: [2, 4]
    blocks: [{block: a, nodes: "trn2-[1-2]"}, {block: b, nodes: "trn2-[3-4]"}]
"""


@pytest.mark.parametrize(
    "text",
    [CASES["scontrol-topology.txt"], CASES["topology.yaml"], BLOCKS, TWO_TOPOLOGIES],
    ids=["scontrol", "yaml", "scontrol blocks", "yaml blocks"],
)
def test_slurms_other_forms_give_two_groups_of_two_nodes(imported, text):
    keys, _ = imported(text)
    assert (keys["chips"], [tier["nodes"] for tier in keys["tiers"]]) == (64, [[2, 2]])


WORDS = [
    "use",
    "moe",
    "num",
    "fused",
    "cpu",
    "offload",
    "layers",
    "log",
    "shard",
    "size",
    "overlap",
    "eval",
    "expert",
    "fp8",
    "dir",
]


def in_script(rng, name, value):
    words = CASES["window.sh"].split(" --")
    words.insert(rng.randrange(1, len(words)), f"{name} {rng.choice(['', value])}")
    return " --".join(words), f"--{name}"


def in_yaml(rng, name, value):
    return f"{CASES['arguments.yaml']}  --{name}: {value}", f"--{name}"


def in_log(rng, name, value):
    return f"  {name.replace('-', '_')} ..... {value}\n{LOG}", name.replace("-", "_")


def in_nxd(rng, name, value):
    document, name = yaml.safe_load(NXD), name.replace("-", "_")
    section = rng.choice(["trainer", "distributed_strategy", "data", "model", "precision"])
    document[section][name] = value
    return yaml.safe_dump(document), f"{section}.{name}"


@pytest.mark.parametrize(
    ("good", "add"),
    [
        ("window.sh", in_script),
        ("arguments.yaml", in_yaml),
        ("deepspeed.log", in_log),
        ("nxd-no-zero1-key.yaml", in_nxd),
    ],
)
def test_an_added_setting_changes_the_result_or_is_reported_or_is_harmless(imported, good, add):
    rng, before, reported = random.Random(good), imported(CASES[good])[0], 0
    for _ in range(30):
        text, name = add(rng, "-".join(rng.sample(WORDS, 3)), rng.choice(["True", "4", "other"]))
        keys, comments = imported(text)
        reported += (is_reported := name in not_understood(comments))
        known = ("nxd", name) if add is in_nxd else ("megatron", name.replace("_", "-"))
        assert keys != before or is_reported or is_harmless(*known), name
    assert reported > 20
