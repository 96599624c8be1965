"""The language model in a config of transformers."""

from sim.inputs.models.config import ConfigSection, ModelKeys, family
from sim.inputs.models.layer_patterns import routed_keys, window_keys
from sim.spec.names import quote

GATED_ACTIVATIONS = ("silu", "swiglu", "geglu")
_BIASES = ("qkv", "output", "mlp", "norm")
_FULL = ("full_attention", "attention", "indexed_attention")
_WINDOWED = ("sliding_attention", "chunked_attention")


def language_model(config: ConfigSection, model_type: str) -> ModelKeys:
    known = family("language", model_type)
    config.family = known or {**(family("language", "llama") or {}), "defaults": {}}
    config.refuse_other_layers()
    has_width = "ffn" in config.family or config.count("expert_ffn")
    needed = ("layers", "hidden", "heads", *["ffn"] * (not has_width), "vocab")
    why = f"model_type {quote(model_type)} is not known, and the file is not laid out like Llama's"
    sizes = config.need(*needed) if known else config.need(*needed, why=why)
    config.sizes |= sizes
    if not known:
        _check_like_llama(config, model_type)
    kv_heads, head_dim = config.count("kv_heads"), config.count("head_dim")
    kv_heads = 1 if config.trait("multi_query") else kv_heads
    ffn, embedding_dim = config.count("ffn") or config.trait("ffn"), config.trait("embedding_dim")
    keys: ModelKeys = sizes | {
        "ffn": ffn,
        "kv_heads": kv_heads,
        "head_dim": head_dim,
        "gated": bool(config.trait("gated")),
        "tied_embeddings": bool(config.flag("tied")),
        "biases": [bias for bias in _BIASES if config.trait(f"{bias}_bias")],
        "qk_norm": bool(config.trait("qk_norm")),
        "positions": config.trait("positions") or None,
        "embedding_dim": None if embedding_dim in (0, sizes["hidden"]) else embedding_dim,
    }
    keys |= _window(config) | _latent(config) | _experts(config, ffn)
    head_dim = head_dim or sizes["hidden"] // sizes["heads"]
    indexers = config.listed("indexer_types")
    config.sizes |= {
        "head_dim": head_dim,
        "query_and_key": head_dim * (sizes["heads"] + (kv_heads or sizes["heads"])),
        "indexers": indexers.count("full") if indexers else sizes["layers"],
    }
    return keys | {"extra_parameters": config.trait("extra")}


def _check_like_llama(config: ConfigSection, model_type: str) -> None:
    """A model of no known family is read only if its keys are Llama's and leave nothing open."""
    lacking = [key for key in ("rms_norm_eps", "tie_word_embeddings") if key not in config.values]
    if config.values.get("hidden_act") not in GATED_ACTIVATIONS:
        lacking.insert(0, "a gated hidden_act such as silu")
    strange = [key for key in config.values if "expert" in key or "moe" in key]
    if lacking or strange:
        why = f"it lacks {', '.join(lacking)}" if lacking else f"it has {quote(strange[0])}"
        raise config.error(
            f"model_type {quote(model_type)} is not known, and the file is not laid out like "
            f"Llama's: {why}. Describe the model with a mapping: layers, hidden, heads, ffn, "
            "vocab, gated and tied_embeddings."
        )
    config.left_out.append(f"whatever the unknown model_type {quote(model_type)} adds to Llama")


def _for_each_layer(config: ConfigSection, key: str, kinds: tuple[object, ...]) -> list[object]:
    """A list of the layers' kinds, repeated or cut to the number of layers; empty if not given."""
    listed = config.listed(key) or []
    for kind in listed:
        if kind not in kinds:
            raise config.error(
                f"{key} has layers of the kind {quote(kind)}, which cannot be simulated. Describe "
                "the nearest decoder-only transformer with a mapping."
            )
    return [listed[index % len(listed)] for index in range(config.sizes["layers"]) if listed]


def _window(config: ConfigSection) -> ModelKeys:
    layers = config.sizes["layers"]
    kinds = _for_each_layer(config, "layer_types", _FULL + _WINDOWED)
    pattern = config.get("window_pattern")
    if window := config.count("attention_chunk_size"):
        pattern = config.count("no_rope_layer_interval") or 4
    elif config.flag("use_sliding_window") is False or not (window := config.count("window")):
        return {}
    elif not (isinstance(pattern, str) and pattern and set(pattern) <= {"L", "G"}):
        pattern = config.count("window_pattern")
    if isinstance(pattern, str):  # local and global layers, as in LLLG
        full = [pattern[index % len(pattern)] == "G" for index in range(layers)]
    else:
        full = [bool(pattern) and (index + 1) % pattern == 0 for index in range(layers)]
    windowed = range(config.trait("first_full_layers"), layers - config.trait("last_full_layers"))
    full = [is_full or index not in windowed for index, is_full in enumerate(full)]
    keys, remark = window_keys(window, [kind in _FULL for kind in kinds] or full)
    config.left_out += [f"the exact pattern of sliding windows ({remark})"] * bool(remark)
    return keys


def _latent(config: ConfigSection) -> ModelKeys:
    if not config.count("kv_lora_rank"):
        return {}
    kv_rank, rope_dim, plain_dim, value_dim = config.need(
        "kv_lora_rank", "qk_rope_head_dim", "qk_nope_head_dim", "v_head_dim"
    ).values()
    latent: ModelKeys = {"kv_rank": kv_rank, "rope_dim": rope_dim, "value_dim": value_dim}
    latent["q_rank"] = config.count("q_lora_rank") or None
    config.sizes["latents"] = kv_rank + rope_dim + (latent["q_rank"] or 0)
    return {"head_dim": plain_dim + rope_dim, "kv_heads": None, "latent": latent}


def _experts(config: ConfigSection, ffn: int) -> ModelKeys:
    width, routed = config.count("expert_ffn") or ffn, _routed_layers(config)
    dense_ffn = config.count("intermediate_size_mlp") or ffn or None
    shared_experts, _ = config.count("shared_experts"), config.get("top_k")
    shared, left = divmod(config.count("shared_ffn") or 0, width or 1)
    config.sizes["routed_layers"] = sum(routed) if (config.count("experts") or 0) > 1 else 0
    if not config.sizes["routed_layers"]:
        return {"ffn": dense_ffn or config.need("ffn")["ffn"]}
    if left:
        raise config.error(
            f"{config.find('shared_ffn')[0]} is not a multiple of an expert's width. "
            "Describe the model with a mapping."
        )
    keys = {"ffn": width, "dense_ffn": dense_ffn, "shared_experts": shared_experts or shared}
    return config.need("experts", "top_k") | keys | routed_keys(routed)


def _routed_layers(config: ConfigSection) -> list[bool]:
    """Whether each layer has experts. Each family says it with other keys, from 0 or from 1."""
    indices = range(config.sizes["layers"])
    step = config.count("interleave_moe_layer_step") or config.count("decoder_sparse_step") or 1
    first, dense = config.count("dense_layers") or 0, config.listed("mlp_only_layers") or []
    if isinstance(config.get("moe_layer_freq"), list):
        periodic = [bool(kind) for kind in _for_each_layer(config, "moe_layer_freq", (0, 1))]
    else:
        periodic = [index % (config.count("moe_layer_freq") or 1) == 0 for index in indices]
    if kinds := _for_each_layer(config, "mlp_layer_types", ("dense", "sparse")):
        return [kind == "sparse" for kind in kinds]
    if (listed := config.listed("moe_layers")) is not None:
        return [index in listed for index in indices]
    return [
        is_routed and index >= first and (index + 1) % step == 0 and index not in dense
        for index, is_routed in enumerate(periodic or [True] * len(indices))
    ]
