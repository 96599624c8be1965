"""Parameters and FLOPs, against published counts and closed forms."""

import pytest

import sim
from sim.inputs.scenarios.loading import load_entry
from sim.spec.model import Model
from sim.workloads.models.shapes import Cut, forward_flops, parameters, stack


def catalog(name):
    return Model(**load_entry("model", name))


@pytest.mark.parametrize(
    ("name", "published", "within"),
    [
        ("llama-2-7b", 6_738_415_616, 0),
        ("llama-2-13b", 13_015_864_320, 0),
        ("llama-2-70b", 68_976_648_192, 0),
        ("llama-3.1-8b", 8_030_261_248, 0),
        ("llama-3.1-70b", 70_553_706_496, 0),
        ("llama-3.1-405b", 405_853_388_800, 0),
        ("gpt-2", 124_439_808, 0),
        ("gpt-3-175b", 174.6e9, 1e-3),
        ("qwen3-8b", 8_190_735_360, 0),
        ("mixtral-8x7b", 46_702_792_704, 0),
        ("qwen3-30b-a3b", 30.5e9, 2e-3),
        ("qwen3-235b-a22b", 235e9, 1e-3),
        ("deepseek-v3", 671_026_419_200, 1e-7),
        ("kimi-k2", 1e12, 0.03),
        ("gpt-oss-20b", 20_914_757_184, 0),
        ("gpt-oss-120b", 116.83e9, 1e-4),
        ("qwen3-vl-8b", 8_767_123_696, 1e-3),
        ("flux.1-dev", 11_901_408_320, 1e-3),
    ],
)
def test_parameter_counts_are_the_published_ones(name, published, within):
    assert parameters(catalog(name)) == pytest.approx(published, rel=within, abs=0)


def test_flops_of_gpt_3_are_those_of_narayanan_et_al():
    # Their equation 3 counts four forward passes of the layers and three of the head.
    s, layers, h, vocab = 2048, 96, 12288, 50257
    expected = 24 * s * layers * h**2 * (1 + s / (6 * h)) + 2 * s * h * vocab
    assert forward_flops(catalog("gpt-3-175b"), s) == pytest.approx(expected, rel=1e-12)


def test_a_token_pays_only_for_the_experts_that_it_visits():
    # DeepSeek-V3 is published as having 37 billion active parameters, with the embedding's 0.9.
    assert forward_flops(catalog("deepseek-v3"), 1) / 2 == pytest.approx(37e9 - 0.9e9, rel=0.02)


def test_dense_first_layers_and_interleaved_experts():
    shape = {"layers": 7, "hidden": 8, "heads": 1, "ffn": 8, "vocab": 0, "experts": 4, "top_k": 1}
    blocks = stack(Model(**shape, dense_layers=1, experts_every=2), Cut()).blocks
    assert [bool(block.expert_parameters) for block in blocks] == [0, 0, 1, 0, 1, 0, 1]


def test_too_few_kv_heads_are_copied():
    scores = stack(catalog("llama-3.1-70b"), Cut(tp=32)).blocks[0].parts[0].scores
    assert (scores.heads, scores.kv_values) == (2, 2 * 128)


@pytest.mark.parametrize("tp", [1, 8, 64])
def test_norms_are_never_sharded(tp):
    layer = stack(catalog("llama-3.1-70b"), Cut(tp=tp)).blocks[0]
    assert 2 * sum(part.vectors for part in layer.parts) == 32_768


def test_a_vision_tower_attends_within_each_image():
    text = {"layers": 1, "hidden": 64, "heads": 1, "ffn": 64, "vocab": 0}
    vision = {"layers": 2, "hidden": 16, "heads": 2, "ffn": 32, "patch_values": 10}
    vision |= {"patches": 100, "images": 3, "merge": 4}
    layers = 2 * (2 * (4 * 16 * 16 + 2 * 16 * 32) + 4 * 100 * 16)
    expected = 300 * (2 * 10 * 16 + layers) + 75 * 2 * (64 * 64 + 64 * 64)
    added = forward_flops(Model(**text, vision=vision), 512) - forward_flops(Model(**text), 512)
    assert added == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "says"),
    [
        ({"heads": 7}, "Give `head_dim`"),
        ({"kv_heads": 3}, "must divide the 8 heads"),
        ({"experts": 8}, "give `top_k`"),
        ({"experts": 8, "top_k": 9}, "from 1 to 8"),
        ({"shared_experts": 1}, "needs `experts`"),
        ({"experts": 8, "top_k": 1, "dense_layers": 8}, "none of the 8 layers"),
        ({"full_attention_every": 2}, "needs a `window`"),
        ({"latent": {"kv_rank": 8, "rope_dim": 129}}, "part of head_dim"),
        ({"diffusion": {"channels": 4}, "vocab": 9}, "no vocabulary"),
        ({"diffusion": {"channels": 4, "joint_layers": 9}}, "Raise `layers`"),
        ({"layers": 10**9}, "10,?000"),
    ],
)
def test_impossible_shapes_are_refused(ideal, model, says):
    with pytest.raises(sim.ScenarioError, match=says):
        ideal(model=model)
