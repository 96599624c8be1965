"""A model's keys from a Hugging Face `config.json`, of transformers or of diffusers.

Shapes are read from the keys. What only an architecture's code says, such as whether its MLP is
gated, comes from a table of the architectures that are known.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sim.spec.errors import ScenarioError
from sim.spec.names import quote
from sim.spec.units import parse_count

Keys = dict[str, Any]

_ALL_BIASES = ("qkv", "output", "mlp", "norm")
_SPELLINGS = {
    "layers": ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "depth"),
    "hidden": ("hidden_size", "n_embd", "d_model", "n_embed"),
    "heads": ("num_attention_heads", "n_head", "n_heads", "num_heads"),
    "ffn": ("intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size"),
    "vocab": ("vocab_size", "padded_vocab_size"),
}
_EXPERTS = ("num_local_experts", "n_routed_experts", "num_experts")
_UNMODELLED = (
    "is_encoder_decoder",
    "add_cross_attention",
    "cross_attention_layers",
    "mlp_only_layers",
    "state_size",
    "mamba_d_state",
    "linear_num_key_heads",
)
"""Keys that, when set, describe layers that a model mapping cannot."""


@dataclass(frozen=True)
class _ModelFamily:
    gated: bool = True
    tied: bool = False
    """Where the config does not say."""
    biases: tuple[str, ...] = ()
    qk_norm: bool = False
    learned_positions: bool = False
    ffn_ratio: int | None = None
    """The MLP's width over `hidden`, where the config may leave it out."""
    fixed: Keys = field(default_factory=dict)


_GPT2 = _ModelFamily(False, True, _ALL_BIASES, learned_positions=True, ffn_ratio=4)
_FAMILIES = {
    name: family
    for names, family in {
        "llama mistral ministral mixtral phi3 granite olmo deepseek deepseek_v2 deepseek_v3 "
        "kimi_k2 glm4_moe": _ModelFamily(),
        "llama4 llama4_text": _ModelFamily(fixed={"shared_experts": 1}),
        "qwen2 qwen2_moe qwen2_5_vl qwen2_5_vl_text qwen2_vl qwen2_vl_text": _ModelFamily(
            biases=("qkv",)
        ),
        "qwen3 qwen3_moe qwen3_vl_text qwen3_vl_moe_text olmo2 olmoe": _ModelFamily(qk_norm=True),
        "gemma gemma2 gemma3_text": _ModelFamily(tied=True),
        "gpt2 opt": _GPT2,
        "gpt_neox phi": _ModelFamily(False, False, _ALL_BIASES),
        "gptj": _ModelFamily(False, False, ("mlp", "norm"), ffn_ratio=4),
        "bloom": _ModelFamily(False, True, _ALL_BIASES, ffn_ratio=4),
        "starcoder2": _ModelFamily(False, True, _ALL_BIASES),
    }.items()
    for name in names.split()
}
_GATED_ACTIVATIONS = ("silu", "swiglu", "geglu")


@dataclass(frozen=True)
class _ModelConfig:
    values: Keys
    where: str

    def get(self, *spellings: str) -> int | None:
        """The whole number under the first of these keys that is set."""
        key = next((key for key in spellings if self.values.get(key) is not None), None)
        if key is None:
            return None
        try:
            number = parse_count(self.values[key])
        except ValueError:
            number = -1
        if number < 0:
            raise self.error(f"{key} is {quote(self.values[key])}, but must be a whole number.")
        return number

    def need(self, **wanted: tuple[str, ...]) -> dict[str, int]:
        found = {name: self.get(*spellings) for name, spellings in wanted.items()}
        if missing := [wanted[name][0] for name, value in found.items() if not value]:
            raise self.error(
                f"this is not a transformer that can be read: it lacks {', '.join(missing)}. "
                "Add the keys, or describe the model with a mapping."
            )
        return {name: value for name, value in found.items() if value}

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.values.get(key)
        if isinstance(value, str):
            value = {"true": True, "false": False}.get(value.strip().lower(), value)
        if value is not None and not isinstance(value, bool):
            raise self.error(f"{key} is {quote(value)}, but must be true or false.")
        return default if value is None else value

    def section(self, key: str) -> "_ModelConfig | None":
        value = self.values.get(key)
        if value is not None and not isinstance(value, dict):
            raise self.error(f"{key} is {quote(value)}, but must be a mapping.")
        return None if value is None else _ModelConfig(value, f"{self.where}: {key}")

    def error(self, message: str) -> ScenarioError:
        return ScenarioError(f"{self.where}: {message}")


def model_from_config(config: Keys, where: str) -> Keys:
    """The keys of a model mapping. `where` names the file in errors."""
    whole = _ModelConfig(config, where)
    if "_class_name" in config:
        return _diffusion(whole)
    text = whole.section("text_config") or whole
    keys = _language(text, str(text.values.get("model_type") or config.get("model_type") or ""))
    keys["tied_embeddings"] = whole.flag("tie_word_embeddings", keys["tied_embeddings"])
    if vision := whole.section("vision_config"):
        keys["vision"] = _vision(vision)
    return {key: value for key, value in keys.items() if value is not None}


def _language(config: _ModelConfig, model_type: str) -> Keys:
    family = _FAMILIES.get(model_type.lower().replace("-", "_"))
    wanted = dict(_SPELLINGS)
    if (family and family.ffn_ratio) or config.get("moe_intermediate_size"):
        del wanted["ffn"]
    keys: Keys = config.need(**wanted)
    for key in _UNMODELLED:
        if config.values.get(key):
            raise config.error(
                f"{key} describes layers that are not modelled. Describe the nearest decoder-only "
                "transformer with a mapping."
            )
    family = family or _unlisted(config, model_type)
    biases = set(family.biases)
    biases |= {"qkv", "output"} if config.flag("attention_bias") and not biases else set()
    biases |= {"mlp"} if config.flag("mlp_bias") else set()
    positions = config.get("n_positions", "max_position_embeddings", "n_ctx")
    keys |= {
        "ffn": config.get(*_SPELLINGS["ffn"]) or keys["hidden"] * (family.ffn_ratio or 0),
        "kv_heads": config.get("num_key_value_heads", "num_kv_heads", "n_kv_heads"),
        "head_dim": config.get("head_dim"),
        "gated": family.gated,
        "tied_embeddings": config.flag("tie_word_embeddings", family.tied),
        "biases": [bias for bias in _ALL_BIASES if bias in biases],
        "qk_norm": family.qk_norm,
        "positions": positions if family.learned_positions else None,
    }
    return keys | _window(config) | _latent(config) | _experts(config, keys["ffn"]) | family.fixed


def _unlisted(config: _ModelConfig, model_type: str) -> _ModelFamily:
    """A model of no known family is read only if its keys are Llama's and leave nothing open."""
    lacking = [key for key in ("rms_norm_eps", "tie_word_embeddings") if key not in config.values]
    if config.values.get("hidden_act") not in _GATED_ACTIVATIONS:
        lacking.insert(0, "a gated hidden_act such as silu")
    strange = [key for key in config.values if "expert" in key or "moe" in key]
    if lacking or strange:
        why = f"it lacks {', '.join(lacking)}" if lacking else f"it has {quote(strange[0])}"
        raise config.error(
            f"model_type {quote(model_type)} is not known, and the file is not laid out like "
            f"Llama's: {why}. Describe the model with a mapping: layers, hidden, heads, ffn, "
            "vocab, gated and tied_embeddings."
        )
    return _ModelFamily()


def _window(config: _ModelConfig) -> Keys:
    if chunk := config.get("attention_chunk_size"):
        return {"window": chunk, "full_attention_every": config.get("no_rope_layer_interval") or 4}
    window = config.get("sliding_window") if config.flag("use_sliding_window", True) else None
    if not window:
        return {}
    alternating = 2 if config.values.get("model_type") == "gemma2" else None
    every = config.get("sliding_window_pattern") or alternating
    kinds = config.values.get("layer_types")
    if isinstance(kinds, list) and "full_attention" in kinds:
        every = len(kinds) // kinds.count("full_attention")
    return {"window": window, "full_attention_every": every}


def _latent(config: _ModelConfig) -> Keys:
    if not config.get("kv_lora_rank"):
        return {}
    sizes = config.need(
        kv_rank=("kv_lora_rank",),
        rope_dim=("qk_rope_head_dim",),
        plain_dim=("qk_nope_head_dim",),
        value_dim=("v_head_dim",),
    )
    head_dim = sizes.pop("plain_dim") + sizes["rope_dim"]
    latent = {**sizes, "q_rank": config.get("q_lora_rank") or None}
    return {"head_dim": head_dim, "kv_heads": None, "latent": latent}


def _experts(config: _ModelConfig, ffn: int) -> Keys:
    if (config.get(*_EXPERTS) or 0) < 2:
        return {}
    keys: Keys = config.need(experts=_EXPERTS, top_k=("num_experts_per_tok",))
    width = config.get("moe_intermediate_size") or ffn
    shared, left = divmod(config.get("shared_expert_intermediate_size") or 0, width)
    if left:
        raise config.error(
            "shared_expert_intermediate_size is not a multiple of an expert's width. "
            "Describe the model with a mapping."
        )
    every = config.get("interleave_moe_layer_step", "decoder_sparse_step", "moe_layer_freq")
    return keys | {
        "ffn": width,
        "dense_ffn": config.get("intermediate_size_mlp") or ffn or None,
        "shared_experts": config.get("n_shared_experts") or shared,
        "dense_layers": config.get("first_k_dense_replace"),
        "experts_every": every,
    }


def _vision(config: _ModelConfig) -> Keys:
    wanted = {key: _SPELLINGS[key] for key in ("layers", "heads")}
    keys: Keys = config.need(**wanted, hidden=("embed_dim", "hidden_size"), patch=("patch_size",))
    ratio = config.get("mlp_ratio") if not config.get(*_SPELLINGS["ffn"]) else None
    ffn = keys["hidden"] * ratio if ratio else config.need(ffn=_SPELLINGS["ffn"])["ffn"]
    side = keys.pop("patch")
    channels = config.get("in_channels", "in_chans", "num_channels") or 3
    taps = config.values.get("deepstack_visual_indexes")
    merge = config.get("spatial_merge_size") or (2 if "pixel_shuffle_ratio" in config.values else 1)
    keys |= {
        "ffn": ffn,
        "gated": config.values.get("hidden_act") in _GATED_ACTIVATIONS,
        "patch_values": channels * side**2 * (config.get("temporal_patch_size") or 1),
        "merge": merge**2,
        "projectors": 1 + (len(taps) if isinstance(taps, list) else 0),
    }
    size = config.get("image_size")
    return keys | {"patches": (size // side) ** 2} if size else keys


_TIME_STEP = 256
"""The width in which diffusers embeds a time step or a guidance scale."""


def _flux(config: _ModelConfig, layers: int) -> tuple[int, Keys]:
    sizes = config.need(
        single=("num_single_layers",),
        text=("joint_attention_dim",),
        pooled=("pooled_projection_dim",),
    )
    return layers + sizes["single"], {
        "text_dim": sizes["text"],
        "joint_layers": layers,
        "parallel_blocks": True,
        "conditions": [_TIME_STEP] * (1 + config.flag("guidance_embeds")) + [sizes["pooled"]],
    }


def _stable_diffusion_3(config: _ModelConfig, layers: int) -> tuple[int, Keys]:
    sizes = config.need(text=("joint_attention_dim",), pooled=("pooled_projection_dim",))
    if config.values.get("dual_attention_layers"):
        raise config.error("dual_attention_layers are not modelled. Use a model mapping.")
    conditions = [_TIME_STEP, sizes["pooled"]]
    return layers, {"text_dim": sizes["text"], "joint_layers": layers, "conditions": conditions}


_DIFFUSERS: dict[str, Callable[[_ModelConfig, int], tuple[int, Keys]]] = {
    "FluxTransformer2DModel": _flux,
    "SD3Transformer2DModel": _stable_diffusion_3,
    "DiTTransformer2DModel": lambda _, layers: (layers, {}),
}


def _diffusion(config: _ModelConfig) -> Keys:
    sizes = config.need(
        layers=("num_layers",),
        heads=("num_attention_heads",),
        head_dim=("attention_head_dim",),
        channels=("in_channels",),
    )
    name = config.values["_class_name"]
    if str(name) not in _DIFFUSERS:
        raise config.error(
            f"_class_name {quote(name)} is not one of {', '.join(_DIFFUSERS)}. Describe the model "
            "with a mapping that has `diffusion`."
        )
    layers, diffusion = _DIFFUSERS[name](config, sizes["layers"])
    hidden = sizes["heads"] * sizes["head_dim"]
    channels = sizes["channels"] * (config.get("patch_size") or 1) ** 2
    return {
        "layers": layers,
        "hidden": hidden,
        "heads": sizes["heads"],
        "ffn": 4 * hidden,
        "vocab": 0,
        "gated": False,
        "biases": ["qkv", "output", "mlp"],
        "qk_norm": diffusion.get("parallel_blocks", False) or bool(config.values.get("qk_norm")),
        "diffusion": diffusion | {"channels": channels},
    }
