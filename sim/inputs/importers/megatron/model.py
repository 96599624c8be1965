"""The model that Megatron-LM's arguments describe."""

import re
from typing import Any

from sim.inputs.importers.draft import ImportDraft, given
from sim.inputs.importers.megatron.arguments import MegatronArguments
from sim.inputs.importers.models import assumed_vocab, padded_vocab
from sim.inputs.models.layer_patterns import routed_keys, window_keys
from sim.spec.errors import ScenarioError
from sim.spec.model import MAX_LAYERS
from sim.spec.names import quote

_VOCABS = {
    "GPT2BPETokenizer": 50257,
    "BertWordPieceLowerCase": 30522,
    "Llama2Tokenizer": 32000,
    "Llama3Tokenizer": 128256,
}
_OTHER_LAYERS = {
    "--hybrid-layer-pattern": "Mamba layers",
    "--hybrid-override-pattern": "Mamba layers",
    "--hybrid-attention-ratio": "Mamba layers",
    "--is-hybrid-model": "Mamba layers",
    "--linear-attention-freq": "linear attention",
    "--decoder-num-layers": "an encoder and a decoder",
    "--retro-add-retriever": "a retrieval encoder",
    "--heterogeneous-layers-config-path": "layers of different sizes",
    "--heterogeneous-layers-config-encoded-json": "layers of different sizes",
}
_OTHER_PROGRAMS = re.compile(
    r"\bpretrain_(?:mamba|hybrid|t5|retro|vlm|vision\w*)\.py|\bmamba_(?:stack_spec|layer_specs)"
    r"|\bgated_delta_net\b"
)
_ONLY = "only transformers with a decoder alone can be simulated"


def megatron_model(arguments: MegatronArguments, draft: ImportDraft) -> dict[str, Any]:
    count, on = arguments.count, arguments.on
    _refuse_other_layers(arguments)
    layers, hidden, heads = arguments.require(
        layers_option(arguments),
        "--hidden-size",
        "--num-attention-heads",
        remedy="Add them, or pass --model.",
    )
    if layers > MAX_LAYERS:
        raise arguments.bad(layers_option(arguments), f"at most {MAX_LAYERS:,} are simulated.")
    swiglu = on("--swiglu") | (arguments.get("--activation-func") == "swiglu")
    ffn = count("--ffn-hidden-size") or (4 * hidden * 2 // 3 // 64 * 64 if swiglu else 4 * hidden)
    learned = arguments.get("--position-embedding-type") in (None, "learned_absolute")
    learned &= not on("--use-rotary-position-embeddings")
    learned &= not arguments.off("--no-position-embedding", "--add-position-embedding")
    linear = not arguments.off("--disable-bias-linear", "--add-bias-linear")
    biases = ["qkv"] * (on("--add-qkv-bias") or linear) + ["output", "mlp"] * linear
    norm = arguments.word("--normalization", ("LayerNorm", "RMSNorm", "LayerNorm1p"))
    biases += ["norm"] * (norm != "RMSNorm")
    model: dict[str, Any] = {
        "layers": layers,
        "hidden": hidden,
        "heads": heads,
        "kv_heads": _kv_heads(arguments),
        "head_dim": count("--kv-channels"),
        "ffn": ffn,
        "gated": on("--quick-geglu", "--glu-activation", "--gated-linear-unit") or swiglu,
        "tied_embeddings": not on("--untie-embeddings-and-output-weights"),
        "positions": count("--max-position-embeddings") if learned else None,
        "biases": biases or None,
        "qk_norm": on("--qk-layernorm") or None,
        "mtp_layers": count("--mtp-num-layers") if on("--mtp-num-layers") else None,
        **_window(arguments, layers, draft),
    }
    if on("--multi-latent-attention"):
        rope = count("--qk-pos-emb-head-dim") or 64
        latent = {"kv_rank": count("--kv-lora-rank") or 32, "q_rank": count("--q-lora-rank")}
        latent |= {"rope_dim": rope, "value_dim": count("--v-head-dim") or 128}
        model |= {"head_dim": (count("--qk-head-dim") or 128) + rope, "latent": given(latent)}
        model |= {"kv_heads": None, "qk_norm": None}
    model |= _experts(arguments, ffn, layers, draft)
    return given(model | {"vocab": _vocab(arguments, model, draft)})


def layers_option(arguments: MegatronArguments) -> str:
    """Megatron takes `--encoder-num-layers` for `--num-layers`, and its log has both."""
    is_other = arguments.present("--encoder-num-layers") and "--num-layers" not in arguments
    return "--encoder-num-layers" if is_other else "--num-layers"


def _refuse_other_layers(arguments: MegatronArguments) -> None:
    for name, part in _OTHER_LAYERS.items():
        if arguments.on(name):
            raise arguments.bad(name, f"the model has {part}, and {_ONLY}.")
    chosen = (
        arguments.launch.options.get(x) for x in ("--spec", "--experimental-attention-variant")
    )
    words = " ".join([arguments.launch.text, *(value.text for value in chosen if value)])
    if found := _OTHER_PROGRAMS.search(words):
        raise ScenarioError(f"{arguments.where}: the job uses {found[0]}, and {_ONLY}.")


def _kv_heads(arguments: MegatronArguments) -> int | None:
    """On the command line, `--num-query-groups` needs its switch. A YAML config has no switch."""
    is_implied = arguments.lists_all and "--group-query-attention" not in arguments
    if arguments.on("--group-query-attention"):
        return arguments.count("--num-query-groups") or 1
    arguments.present("--num-query-groups")
    names = ("--num-key-value-heads", *["--num-query-groups"] * is_implied)
    return arguments.first_count(*names)


def _window(arguments: MegatronArguments, layers: int, draft: ImportDraft) -> dict[str, int]:
    """`--window-size` counts the tokens before and after a query; -1 is all of them."""
    if (text := arguments.get("--window-size")) is None:
        return {}
    if not (found := re.fullmatch(r"[(\[]?(-1|\d{1,9})(?:, ?(?:0|-1))?[)\]]?", text)):
        raise arguments.bad("--window-size", f"{quote(text)} is not a causal window, like 4095,0.")
    skip = arguments.pattern("--window-attn-skip-freq", layers) or [True] * layers
    if isinstance(skip, int):
        skip = [number % skip != 0 for number in range(1, layers + 1)]
    if found[1] == "-1":
        return {}
    keys, remark = window_keys(int(found[1]) + 1, [not is_windowed for is_windowed in skip])
    if remark:
        draft.not_understood.append(f"{arguments.cite('--window-attn-skip-freq')}: {remark}.")
    return keys


def expert_count(arguments: MegatronArguments) -> int:
    if logged := re.fullmatch(r"\[(\d{1,9})\]", str(arguments.get("--num-experts"))):
        return max(int(logged[1]), 1)  # Megatron-DeepSpeed logs it as a list
    return arguments.first_count("--num-experts", "--num-moe-experts") or 1


def _experts(
    arguments: MegatronArguments, ffn: int, layers: int, draft: ImportDraft
) -> dict[str, Any]:
    if (experts := expert_count(arguments)) == 1:
        arguments.present("--moe-ffn-hidden-size")
        return {}
    width = arguments.count("--moe-ffn-hidden-size") or ffn
    shared, left = divmod(arguments.count("--moe-shared-expert-intermediate-size") or 0, width)
    if left:
        problem = f"only a multiple of an expert's width, {width}, can be simulated."
        raise arguments.bad("--moe-shared-expert-intermediate-size", problem)
    routed = arguments.pattern("--moe-layer-freq", layers) or 1
    top_k = arguments.count("--moe-router-topk") or 2
    if arguments.on("--deepspeed"):  # which has options and defaults of its own
        top_k, every = arguments.count("--topk") or 1, arguments.count("--expert-interval") or 2
        routed = [number % every == 0 for number in range(1, layers + 1)]
    elif isinstance(routed, int):  # Megatron counts from layer 0, so the first has experts
        routed = [index % routed == 0 for index in range(layers)]
    if not any(routed):
        return {}
    keys = routed_keys(routed)
    dense, every = keys["dense_layers"], keys["experts_every"]
    if routed != [index >= dense and (index + 1 - dense) % every == 0 for index in range(layers)]:
        draft.assumed.append(
            f"{sum(routed)} layers have experts, as --moe-layer-freq says, but not the same ones. "
            "That matters only to the balance of a pipeline's stages."
        )
    keys |= {"dense_ffn": width if all(routed) else ffn, "shared_experts": shared}
    sizes = {"ffn": width, "experts": experts, "top_k": top_k}
    return sizes | given(keys, shared_experts=0, dense_ffn=width, dense_layers=0, experts_every=1)


def _vocab(arguments: MegatronArguments, model: dict[str, Any], draft: ImportDraft) -> int:
    arguments.present("--vocab-size", "--make-vocab-size-divisible-by")
    if padded := arguments.first_count("--padded-vocab-size", "--pad-vocab-size-to"):
        return padded
    vocab = arguments.count("--vocab-size")
    if not vocab and (vocab := _VOCABS.get(str(arguments.get("--tokenizer-type")))):
        draft.assumed.append(f"vocab {vocab}, the usual size for this --tokenizer-type.")
    vocab = vocab or assumed_vocab(model, draft, "Add --vocab-size.")
    tp = arguments.count("--tensor-model-parallel-size") or 1
    if multiple := arguments.count("--make-vocab-size-divisible-by"):
        return padded_vocab(vocab, multiple * tp)
    if (padded := padded_vocab(vocab, 128 * tp)) != vocab:
        draft.assumed.append(f"vocab {vocab} has no padding, though Megatron pads it to {padded}.")
    return vocab
