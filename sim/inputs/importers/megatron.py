"""Megatron-LM's arguments as a scenario. What they leave out takes Megatron's defaults."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from sim.inputs.importers.draft import ImportDraft, ImportOptions, ToolSettings, given
from sim.inputs.importers.models import assumed_vocab, named_model
from sim.inputs.importers.shell.launch import LaunchCommand, option_name, read_launch
from sim.inputs.importers.shell.values import Token
from sim.inputs.scenarios.loading import load_cluster
from sim.spec.errors import ScenarioError
from sim.spec.names import quote

_SYSTEM = "p5"
_SIGNS = re.compile(
    r"(?:--|[–—])(?:num.layers|hidden.size|tensor.model.parallel.size)\b|\bnum_layers \.{3}"
)
_LOGGED = re.compile(r"(?:^|[ :])([a-z]\w{0,80}) \.{3,} (.*)")
_VOCABS = {
    "GPT2BPETokenizer": 50257,
    "BertWordPieceLowerCase": 30522,
    "Llama2Tokenizer": 32000,
    "Llama3Tokenizer": 128256,
}
_SHARDING = {"no_shard": 0, "optim": 1, "optim_grads": 2, "optim_grads_params": 3}
_PADDED = tuple(f"--account-for-{part}-in-pipeline-split" for part in ("embedding", "loss"))
_OTHER_SHAPES = ("--hybrid-override-pattern", "--hybrid-attention-ratio", "--is-hybrid-model")


def is_megatron(text: str) -> bool:
    return bool(_SIGNS.search(text))


class _Arguments:
    """In a log, options have argparse's names and all have values."""

    def __init__(self, values: dict[str, Token], where: str, is_log: bool) -> None:
        def value(name: str) -> str:
            if doubt := values[name].doubt:
                raise ValueError(
                    f"its value depends on {doubt}, and nothing is run. Write the value itself, "
                    "or import the job's log."
                )
            return values[name].text

        lines: dict[str, int | None] = {name: x.line for name, x in values.items()}
        self.settings, self._is_log = ToolSettings(where, lines, value), is_log
        self.count = self.settings.count

    def on(self, *names: str) -> bool:
        if self._is_log:
            return sum(map(self.settings.switch, names)) > 0
        return self.settings.present(*names)

    def off(self, name: str, logged_as: str) -> bool:
        """Whether an option turns off what a log lists under another name."""
        return not self.settings.switch(logged_as, True) if self._is_log else self.on(name)


def import_megatron(text: str, path: Path, options: ImportOptions) -> ImportDraft:
    draft = ImportDraft("Megatron-LM arguments")
    values = {
        option_name(found[1]): Token(found[2].strip(), number)
        for number, line in enumerate(text.split("\n"), 1)
        if (found := _LOGGED.search(line))
    }
    launch = LaunchCommand()
    if not (is_log := "--num-layers" in values):
        launch = read_launch(text, str(path), _SIGNS)
        values = launch.options
        draft.ignored += [
            f"{name}, which depends on {x.doubt}." for name, x in launch.conditional.items()
        ]
        draft.ignored += launch.unread
    arguments = _Arguments(values, str(path), is_log)
    settings = arguments.settings
    model = named_model(options.model) if options.model else _model(arguments, draft)
    seq_len, micro_batch = settings.require("--seq-length", "--micro-batch-size")
    parallel = _parallel(arguments)
    batch = settings.count("--global-batch-size")
    job = {
        "name": "pretrain",
        "model": model,
        "seq_len": seq_len,
        "global_batch" if batch else "micro_batches": batch or 1,
        "micro_batch": micro_batch,
        "parallel": parallel,
        **_precision(arguments, draft),
        **_kernels(arguments, draft),
        "overlap_gradients": arguments.on("--overlap-grad-reduce") or parallel["zero"] > 1,
        "prefetch": arguments.on("--overlap-param-gather") if parallel["zero"] == 1 else None,
    }
    factor = settings.number("--moe-expert-capacity-factor") if "ep" in parallel else None
    if factor and factor > 1 and arguments.on("--moe-pad-expert-input-to-capacity"):
        job["routing_imbalance"] = factor
    cluster = _cluster(settings, options, parallel, draft)
    draft.keys = {"name": path.stem or "megatron", "cluster": cluster, "jobs": [given(job)]}

    ignored = settings.unasked()
    draft.assumed += launch.assumed
    draft.ignored += [", ".join(ignored)] * bool(ignored)
    if {"--train-iters", "--train-samples"} & set(ignored):
        draft.ignored.append("The run's length. One step is replayed; add `campaign` and `steps`.")
    return draft


def _model(arguments: _Arguments, draft: ImportDraft) -> dict[str, Any]:
    settings, count, on = arguments.settings, arguments.count, arguments.on
    for name in _OTHER_SHAPES:
        if settings.get(name) not in (None, "False", "0.0", "0"):
            raise settings.bad(name, "only transformers can be simulated, not hybrid models.")
    layers, hidden, heads = settings.require(
        "--num-layers",
        "--hidden-size",
        "--num-attention-heads",
        remedy="Add them, or pass --model.",
    )
    gated = on("--swiglu", "--quick-geglu")
    ffn = count("--ffn-hidden-size") or (4 * hidden * 2 // 3 // 64 * 64 if gated else 4 * hidden)
    learned = settings.get("--position-embedding-type") in (None, "learned_absolute")
    learned &= not on("--use-rotary-position-embeddings")
    learned &= not arguments.off("--no-position-embedding", "--add-position-embedding")
    linear = not arguments.off("--disable-bias-linear", "--add-bias-linear")
    biases = ["qkv"] * (on("--add-qkv-bias") or linear) + ["output", "mlp"] * linear
    biases += ["norm"] * (str(settings.get("--normalization")).lower() != "rmsnorm")
    model: dict[str, Any] = {
        "layers": layers,
        "hidden": hidden,
        "heads": heads,
        "kv_heads": (count("--num-query-groups") or 1) if on("--group-query-attention") else None,
        "head_dim": count("--kv-channels"),
        "ffn": ffn,
        "gated": gated,
        "tied_embeddings": not on("--untie-embeddings-and-output-weights"),
        "positions": count("--max-position-embeddings") if learned else None,
        "biases": biases or None,
        "qk_norm": on("--qk-layernorm") or None,
    }
    if on("--multi-latent-attention"):
        rope = count("--qk-pos-emb-head-dim") or 64
        latent = {"kv_rank": count("--kv-lora-rank") or 32, "q_rank": count("--q-lora-rank")}
        latent |= {"rope_dim": rope, "value_dim": count("--v-head-dim") or 128}
        model |= {"head_dim": (count("--qk-head-dim") or 128) + rope, "latent": given(latent)}
        model |= {"kv_heads": None, "qk_norm": None}
    if (experts := count("--num-experts") or 1) > 1:
        model |= _experts(settings, experts, ffn, layers)
    vocab = count("--padded-vocab-size") or count("--vocab-size")
    if not vocab and (vocab := _VOCABS.get(str(settings.get("--tokenizer-type")))):
        draft.assumed.append(f"vocab {vocab}, the usual size for this --tokenizer-type.")
    model["vocab"] = vocab or assumed_vocab(model, draft, "Add --vocab-size.")
    return given(model)


def _experts(settings: ToolSettings, experts: int, ffn: int, layers: int) -> dict[str, Any]:
    width = settings.count("--moe-ffn-hidden-size") or ffn
    shared, left = divmod(settings.count("--moe-shared-expert-intermediate-size") or 0, width)
    if left:
        problem = f"only a multiple of an expert's width, {width}, can be simulated."
        raise settings.bad("--moe-shared-expert-intermediate-size", problem)
    keys = {"ffn": width, "experts": experts, "top_k": settings.count("--moe-router-topk") or 2}
    keys |= {"shared_experts": shared} | _routed_layers(settings, layers)
    keys["dense_ffn"] = ffn if keys.keys() & {"dense_layers", "experts_every"} else width
    return given(keys, shared_experts=0, dense_ffn=width)


def _routed_layers(settings: ToolSettings, layers: int) -> dict[str, int]:
    """`--moe-layer-freq` is a number, or a Python list that is read here and never evaluated."""
    text = str(settings.get("--moe-layer-freq") or 1).strip("()")
    if found := re.fullmatch(r"\[0\](?:\*(\d{1,5}))?\+\[1\]\*(\d{1,5})", text):
        text = str([0] * int(found[1] or 1) + [1] * int(found[2])).replace(" ", "")
    if (found := re.fullmatch(r"\[((?:0,)*)(?:1,)*1\]", text)) and text.count(",") + 1 == layers:
        return given({"dense_layers": found[1].count("0")}, dense_layers=0)
    if not re.fullmatch(r"[1-9]\d{0,4}", text):
        raise settings.bad(
            "--moe-layer-freq",
            f"{quote(text)} is not understood. Give a number, or dense layers and then routed "
            f"ones, {layers} in all, like [0]*3+[1]*58.",
        )
    return given({"experts_every": int(text)}, experts_every=1)


def _parallel(arguments: _Arguments) -> dict[str, Any]:
    settings, count, on = arguments.settings, arguments.count, arguments.on
    pp, ep = count("--pipeline-model-parallel-size") or 1, count("--expert-model-parallel-size")
    zero = int(on("--use-distributed-optimizer"))
    if on("--use-megatron-fsdp", "--use-custom-fsdp"):
        zero = _SHARDING[
            settings.word("--data-parallel-sharding-strategy", _SHARDING) or "no_shard"
        ]
    parallel = {
        "tp": count("--tensor-model-parallel-size") or 1,
        "pp": pp,
        "cp": count("--context-parallel-size"),
        "ep": ep,
        "expert_tp": count("--expert-tensor-parallel-size") if count("--num-experts") else None,
        "zero": 3 if on("--use-torch-fsdp2") else zero,
        "sequence_parallel": on("--sequence-parallel"),
        "order": ["tp", "cp", "pp", "dp"] if on("--use-tp-pp-dp-mapping") else None,
    }
    return given(parallel | (_pipeline(settings, pp) if pp > 1 else {}), cp=1, ep=1)


def _pipeline(settings: ToolSettings, pp: int) -> dict[str, Any]:
    virtual = settings.count("--num-virtual-stages-per-pipeline-rank") or 1
    if each := settings.count(name := "--num-layers-per-virtual-pipeline-stage"):
        (layers,) = settings.require("--num-layers")
        virtual = -(-layers // (pp * each))
        if layers % (pp * each) and not settings.present(*_PADDED):
            raise settings.bad(name, f"{layers} layers are not a multiple of {each} × pp {pp}.")
    keys: dict[str, Any] = given({"virtual_stages": virtual}, virtual_stages=1)
    ends = [settings.count(f"--decoder-{end}-pipeline-num-layers") for end in ("first", "last")]
    if any(ends):
        (layers,) = settings.require("--num-layers")
        middle = pp - sum(map(bool, ends))
        rest = (layers - sum(filter(None, ends))) // max(middle, 1)
        stages = [ends[0] or rest, *[rest] * (min(pp, layers) - 2), ends[1] or rest]
        keys["split"] = [size // virtual for size in stages] * min(virtual, layers)
    return keys


def _precision(arguments: _Arguments, draft: ImportDraft) -> dict[str, Any]:
    settings, on = arguments.settings, arguments.on
    bf16, fp16 = on("--bf16"), on("--fp16")
    precision = "bf16" if bf16 else "fp16" if fp16 else "fp32"
    if precision == "fp32":
        draft.assumed.append("fp32, as in Megatron-LM without --bf16 or --fp16.")
    wide = on("--accumulate-allreduce-grads-in-fp32") or (bf16 and not on("--grad-reduce-in-bf16"))
    gradients = "fp32" if wide else precision
    if settings.get("--fp8-format") or settings.get("--fp8") or on("--fp8-hybrid", "--fp8-e4m3"):
        precision = "mxfp8" if settings.get("--fp8-recipe") == "mxfp8" else "fp8"
    values = settings.count("--ddp-bucket-size")
    bucket = values and values * (4 if gradients == "fp32" else 2)
    return {"precision": precision, "gradient_precision": gradients, "bucket_size": bucket}


def _kernels(arguments: _Arguments, draft: ImportDraft) -> dict[str, Any]:
    settings, on = arguments.settings, arguments.on
    recompute = settings.word("--recompute-granularity", ("selective", "full"))
    recompute = "full" if on("--checkpoint-activations") else recompute
    recompute = "selective" if on("--recompute-activations") else recompute
    if recompute == "full" and settings.get("--recompute-method") == "block":
        draft.assumed.append("Every layer is recomputed, though `block` recomputes only some.")
    backend = str(settings.get("--attention-backend") or "").rpartition(".")[2]
    unfused = backend in ("unfused", "local") or settings.get("--transformer-impl") == "local"
    flash = on("--use-flash-attn")
    if not (flash or unfused or backend):
        draft.assumed.append("Attention is fused, as it is by default with Transformer Engine.")
    return {"recompute": recompute, "flash_attention": flash or not unfused}


def _cluster(
    settings: ToolSettings, options: ImportOptions, parallel: dict[str, Any], draft: ImportDraft
) -> dict[str, Any]:
    system = options.system or _SYSTEM
    hardware = load_cluster({"system": system, "chips": 1})
    if not options.system:
        draft.assumed.append(f"The system is {system}: the arguments name none. Pass --system.")
    draft.assumed.append(f"The software is the system's, {hardware.software.name}.")
    chips = options.chips or _world_size(settings, hardware.node_chips, draft)
    if not chips:
        tp, pp, cp, ep = (parallel.get(axis, 1) for axis in ("tp", "pp", "cp", "ep"))
        chips = pp * math.lcm(tp * cp, ep * parallel.get("expert_tp", tp))
        draft.assumed.append(
            f"{chips:,} chips, the fewest for the layout: no world size is given. Pass --chips."
        )
    return {"system": system, "chips": chips}


def _world_size(settings: ToolSettings, node_chips: int, draft: ImportDraft) -> int | None:
    def known(*names: str) -> int | None:
        """A launcher's option is often filled in from the environment, so it may be missing."""
        for name in names:
            with suppress(ScenarioError):
                if count := settings.count(name):
                    return count
        return None

    if world := known("--world-size"):
        return world
    nodes = known("--nnodes", "--nodes", "--num-nodes")
    each = known("--nproc-per-node", "--gpus-per-node", "--num-gpus")
    if not nodes and any(name in settings for name in ("--nnodes", "--nodes", "--num-nodes")):
        return None
    if nodes and not each:
        draft.assumed.append(f"All {node_chips} chips of each node are used.")
    elif each and each != node_chips and (nodes or 1) > 1:
        draft.assumed.append(
            f"Ranks fill nodes of {node_chips} chips, though {each} start on each."
        )
    return (nodes or 1) * (each or node_chips) if nodes or each else None
