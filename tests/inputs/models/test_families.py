"""Configs that lean on their family. Counts are those of transformers 5.27 and diffusers 0.43."""

import json
import random
from itertools import product
from pathlib import Path

import pytest

import sim
from sim.inputs.models.config import matches, table
from sim.inputs.models.huggingface import model_from_config
from sim.inputs.models.layer_patterns import routed_keys
from sim.spec.model import Model
from sim.workloads.models.shapes import Cut, parameters, stack

CASES = Path(__file__).with_name("cases")


def case(name):
    return json.loads((CASES / f"{name}.json").read_text())


def read(config):
    return Model(**model_from_config(config, "config.json"))


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("experts-other-key", 671_026_404_352),
        ("gemma-3-4b", 4_300_079_472),
        ("opt-350m", 331_196_416),
        ("sd3-medium", 2_028_328_000),
        ("gpt-oss-20b", 20_914_757_184),
        ("exaone-4", 32_003_216_384),
        ("falcon-40b", 41_303_293_952),
    ],
)
def test_counts_are_exact_and_need_no_note(name, count):
    model = read(case(name))
    assert (parameters(model), model.caveat) == (count, "")


DEFAULT_COUNTS = {
    "deepseek_v32": 671_877_929_216,
    "glm_moe_dsa": 743_911_199_232,
    "minimax_m2": 228_689_748_992,
    "kimi_k25": 670_570_869_232,
    "cohere": 34_980_831_232,
    "cohere2": 34_980_831_232,
    "stablelm": 2_795_443_200,
    "gpt_bigcode": 111_446_784,
    "mpt": 1_311_213_568,
    "olmo": 6_888_095_744,
    "olmo2": 6_888_624_128,
    "gemma2": 2_614_341_888,
    "gptj": 6_050_882_784,
    "phi": 1_418_270_720,
    "bloom": 16_156_544,
    "qwen2_moe": 14_315_784_192,
    "llava": 6_845_802_752,
}


@pytest.mark.parametrize("name", DEFAULT_COUNTS)
def test_a_family_alone_gives_its_classs_default_model(name):
    tower = {"vision_config": {}} if name in table("families")["multimodal"] else {}
    assert parameters(read({"model_type": name} | tower)) == DEFAULT_COUNTS[name]


@pytest.mark.parametrize(
    ("config", "window", "every"),
    [
        (case("mistral-defaults"), 4096, None),
        (case("mistral-defaults") | {"sliding_window": None}, None, None),
        (case("gemma-3-4b"), 1024, 6),
        (case("gemma-3-1b"), 512, 6),
        (case("exaone-4"), 4096, 4),
        (case("gpt-oss-20b"), 128, 2),
        (case("qwen2-window"), None, None),
        (case("qwen2-window") | {"max_window_layers": 12}, 1024, 2),
        (case("qwen2-window") | {"max_window_layers": 0}, 1024, None),
    ],
)
def test_windows(config, window, every):
    model = read(config)
    assert (model.window, model.full_attention_every, model.caveat) == (window, every, "")


def test_kv_heads_have_the_familys_default_unless_they_are_null():
    assert read(case("mistral-defaults")).key_heads == 8
    assert read(case("mistral-defaults") | {"num_key_value_heads": None}).key_heads == 16


@pytest.mark.parametrize(("name", "tokens"), [("gemma-3-4b", 256), ("mistral-3", 3025)])
def test_tokens_of_an_image(name, tokens):
    vision = read(case(name)).vision
    assert vision.patches / vision.merge == tokens


def test_a_unet_is_refused_as_one():
    with pytest.raises(sim.ScenarioError, match="UNets are not read"):
        read(case("unet"))


@pytest.mark.parametrize(
    ("config", "part"),
    [
        (case("experts-other-key") | {"num_nextn_predict_layers": 1}, "multi-token prediction"),
        ({"model_type": "deepseek_v32"}, "sparse attention"),
        (case("gemma-3-4b") | {"audio_config": {"hidden_size": 8}}, "audio tower"),
        (case("gemma-3-4b") | {"vision_config": None}, "vision tower"),
        (case("qwen2-window") | {"max_window_layers": 20}, "20 of the 24 layers"),
    ],
)
def test_a_part_that_is_left_out_is_named(config, part):
    assert part in read(config).caveat


def test_the_note_reaches_the_result(tmp_path):
    config = case("gemma-3-1b") | {"num_nextn_predict_layers": 1, "talking_heads": 2}
    (path := tmp_path / "config.json").write_text(json.dumps(config))
    job = {"name": "job", "model": str(path), "seq_len": 128, "global_batch": 16}
    notes = " ".join(sim.run({"cluster": {"system": "trn2"}, "jobs": [job]}).notes)
    assert "multi-token prediction" in notes
    assert "talking_heads" in notes


def test_any_pattern_of_routed_layers_keeps_its_count():
    shape = {"layers": 6, "hidden": 8, "heads": 1, "ffn": 8, "vocab": 0, "experts": 4, "top_k": 1}
    for routed in filter(any, product([False, True], repeat=6)):
        blocks = stack(Model(**shape, **routed_keys(routed)), Cut()).blocks
        assert sum(bool(block.expert_parameters) for block in blocks) == sum(routed)


WORDS = [
    "num",
    "use",
    "expert",
    "shared",
    "layer",
    "attn",
    "head",
    "dim",
    "size",
    "norm",
    "gate",
    "rank",
    "ratio",
    "bias",
    "eps",
    "id",
]


@pytest.mark.parametrize("name", sorted({path.stem for path in CASES.iterdir()} - {"unet"}))
def test_an_added_key_changes_the_model_or_is_reported_or_is_harmless(name):
    rng, before = random.Random(name), read(case(name))
    spelt = [key for keys in table("keys")["spellings"].values() for key in keys]
    for _ in range(40):
        config = case(name)
        section = rng.choice([config, *(x for x in config.values() if isinstance(x, dict))])
        key = "_".join(rng.sample(WORDS, rng.randint(2, 4)))
        if key in section or key in spelt:
            continue
        section[key] = rng.choice([True, False, 0, 3, 0.5, "other", [1, 2], {"a": 1}])
        try:
            after = read(config)
        except sim.ScenarioError as error:
            reported = key in str(error)
        else:
            reported = key in after.caveat or (after != before and not after.caveat)
        assert reported or matches(key, table("keys")["harmless"]), key
