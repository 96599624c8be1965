"""Model configs in the spellings of transformers and diffusers, against published counts."""

import json

import pytest

import sim
from sim.inputs.models.huggingface import model_from_config
from sim.spec.model import Model
from sim.workloads.models.shapes import parameters


def shape(layers, hidden, heads, ffn, vocab, **more):
    return {
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "num_attention_heads": heads,
        "intermediate_size": ffn,
        "vocab_size": vocab,
    } | more


MISTRAL = shape(32, 4096, 32, 14336, 32000, model_type="mistral", num_key_value_heads=8)
QWEN3 = shape(36, 4096, 32, 12288, 151936, model_type="qwen3", num_key_value_heads=8)
VISION = {"depth": 27, "hidden_size": 1152, "intermediate_size": 4304, "num_heads": 16}
VISION |= {"patch_size": 16, "temporal_patch_size": 2, "spatial_merge_size": 2}
FLUX = {"_class_name": "FluxTransformer2DModel", "num_layers": 19, "num_single_layers": 38}
FLUX |= {"num_attention_heads": 24, "attention_head_dim": 128, "in_channels": 64}
FLUX |= {"joint_attention_dim": 4096, "pooled_projection_dim": 768, "guidance_embeds": True}
CONFIGS = {
    "mistral-7b": (MISTRAL | {"sliding_window": 4096}, 7_241_732_096, 0),
    "mixtral": (
        MISTRAL | {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2},
        46_702_792_704,
        0,
    ),
    "qwen2-7b": (
        shape(28, 3584, 28, 18944, 152064, model_type="qwen2", num_key_value_heads=4),
        7_615_616_512,
        0,
    ),
    "qwen3-8b": (QWEN3, 8_190_735_360, 0),
    "gpt2": (
        {"model_type": "gpt2", "n_layer": 12, "n_embd": 768, "n_head": 12, "n_inner": None}
        | {"n_positions": 1024, "vocab_size": 50257},
        124_439_808,
        0,
    ),
    "pythia-6.9b": (shape(32, 4096, 32, 16384, 50432, model_type="gpt_neox"), 6_857_302_016, 0),
    "deepseek-v3": (
        shape(61, 7168, 128, 18432, 129280, model_type="deepseek_v3", first_k_dense_replace=3)
        | {"n_routed_experts": 256, "n_shared_experts": 1, "num_experts_per_tok": 8}
        | {"moe_intermediate_size": 2048, "kv_lora_rank": 512, "q_lora_rank": 1536}
        | {"qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128},
        671_026_419_200,
        1e-7,
    ),
    "llama-4-maverick": (
        {
            "model_type": "llama4",
            "text_config": shape(48, 5120, 40, 8192, 202048, num_key_value_heads=8)
            | {"num_local_experts": 128, "num_experts_per_tok": 1, "attention_chunk_size": 8192}
            | {"interleave_moe_layer_step": 2, "intermediate_size_mlp": 16384},
        },
        400e9,
        2e-3,
    ),
    "qwen3-vl-8b": (
        {"text_config": QWEN3, "vision_config": VISION | {"deepstack_visual_indexes": [8, 16, 24]}},
        8_767_123_696,
        1e-3,
    ),
    "flux": (FLUX, 11_901_408_320, 1e-3),
    "dit-xl": (
        {"_class_name": "DiTTransformer2DModel", "num_layers": 28, "num_attention_heads": 16}
        | {"attention_head_dim": 72, "in_channels": 4, "patch_size": 2},
        675e6,
        5e-3,
    ),
}


def read(config):
    return Model(**model_from_config(config, "config.json"))


@pytest.mark.parametrize("name", CONFIGS)
def test_parameter_counts_are_the_published_ones(name):
    config, published, within = CONFIGS[name]
    assert parameters(read(config)) == pytest.approx(published, rel=within, abs=0)


def test_a_window_counts_only_when_it_is_switched_on():
    assert read(MISTRAL | {"sliding_window": 4096}).window == 4096
    assert read(MISTRAL | {"sliding_window": 4096, "use_sliding_window": False}).window is None


def test_an_unlisted_model_with_all_of_llamas_keys_is_read_as_one():
    keys = {"hidden_act": "silu", "rms_norm_eps": 1e-5, "tie_word_embeddings": False}
    model = read(MISTRAL | keys | {"model_type": "new"})
    assert parameters(model) == 7_241_732_096
    assert 'unknown model_type "new"' in model.caveat


@pytest.mark.parametrize("tied", [True, False])
def test_quoted_values_read_as_plain_ones(tied):
    config = MISTRAL | {"tie_word_embeddings": tied}
    assert read({key: str(value) for key, value in config.items()}) == read(config)


def test_a_scenario_names_a_config_by_its_path(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(MISTRAL), encoding="utf-16")
    job = {"name": "job", "model": str(tmp_path / "config.json"), "seq_len": 8, "global_batch": 16}
    scenario = sim.load({"cluster": {"system": "trn2"}, "jobs": [job]})
    assert parameters(scenario.jobs[0].model) == 7_241_732_096


@pytest.mark.parametrize(
    ("config", "says"),
    [
        (
            {"model_type": "mamba", "hidden_size": 768, "num_hidden_layers": 24, "vocab_size": 9},
            "lacks num_attention_heads, intermediate_size",
        ),
        (MISTRAL | {"model_type": "bert", "hidden_act": "gelu"}, "not known.*lacks a gated"),
        (MISTRAL | {"is_encoder_decoder": True}, "is_encoder_decoder describes"),
        (MISTRAL | {"num_local_experts": 8}, "lacks num_experts_per_tok"),
        (MISTRAL | {"hidden_size": "wide"}, 'hidden_size is "wide"'),
        (MISTRAL | {"tie_word_embeddings": "no"}, "true or false"),
        (MISTRAL | {"vision_config": {"depth": 2}}, "vision_config: .* lacks num_attention_heads"),
        ({"text_config": []}, "must be a mapping"),
        (FLUX | {"_class_name": "WanTransformer3DModel"}, "is not one of Flux"),
        ({"_class_name": "UNet2DConditionModel", "in_channels": 4}, "UNets are not read"),
        (MISTRAL | {"n_moe_experts": 8}, '"n_moe_experts" describes experts'),
        (QWEN3 | {"layer_types": ["linear_attention"]}, 'kind "linear_attention"'),
        (MISTRAL | {"mamba_d_state": 16}, "state-space layers"),
    ],
)
def test_nothing_is_guessed(config, says):
    with pytest.raises(sim.ScenarioError, match=f"config.json: .*{says}"):
        read(config)
