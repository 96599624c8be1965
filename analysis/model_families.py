"""Checks the reader of config.json against the models that transformers and diffusers build.

Each family in sim/inputs/models/families.yaml is built on PyTorch's meta device, which holds no
weights: from its class's defaults, from the file that the class saves, and with each switch and
size changed in turn. The parameters and the layers with a sliding window are compared.

The three libraries are not dependencies of ultrasim. Run this in an environment of its own:

    pip install . torch transformers diffusers
    python analysis/model_families.py [--others] [FAMILY or config.json ...]

`--others` also tries every other causal language model of transformers. Each must be refused,
come with a caveat, or be right.
"""

import copy
import json
import sys
import warnings
from collections import Counter
from pathlib import Path

import diffusers
import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from sim import ScenarioError
from sim.inputs.models.config import table
from sim.inputs.models.huggingface import model_from_config
from sim.spec.model import Model
from sim.workloads.models.shapes import parameters

FAMILIES = table("families")
TOLERANCES = {"qwen3_vl": 6e6, "qwen3_vl_moe": 6e6, "FluxTransformer2DModel": 2e6}
"""The parameters that these may miss, as the catalog's entries do. All others must be exact."""
NEEDS = {
    "ministral": {"head_dim": 128},
    "deepseek_v2": {"num_experts_per_tok": 6},
    "glm4_moe": {"head_dim": 128},
    "llama4": {"vision_config": {"vision_output_dim": 4096}},
    "qwen3_vl": {"vision_config": {"out_hidden_size": 4096}},
    "qwen3_vl_moe": {"vision_config": {"out_hidden_size": 2048}},
    "qwen2_vl": {"vision_config": {"hidden_size": 8192}},
    "qwen2_5_vl": {"vision_config": {"out_hidden_size": 8192}},
}
"""Keys without which a class's defaults do not make a working model."""
SMALL = ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "depth")
"""Variants get six layers, so that they build quickly."""


def build(config: dict) -> torch.nn.Module:
    config = copy.deepcopy(config)
    with torch.device("meta"):
        if "_class_name" in config:
            return getattr(diffusers, config["_class_name"]).from_config(config)
        made = transformers.CONFIG_MAPPING[config["model_type"]].from_dict(config)
        if "vision_config" in config:
            return transformers.AutoModelForImageTextToText.from_config(made)
        return transformers.AutoModelForCausalLM.from_config(made)


def saved(module: torch.nn.Module) -> dict:
    """The config.json that the library would write."""
    writer = module if isinstance(module, diffusers.ModelMixin) else module.config
    return json.loads(writer.to_json_string())


def windowed_layers(module: torch.nn.Module) -> int:
    if isinstance(module, diffusers.ModelMixin):
        return 0
    text = module.config.get_text_config()
    if not (getattr(text, "sliding_window", None) or getattr(text, "attention_chunk_size", None)):
        return 0
    if kinds := getattr(text, "layer_types", None):
        return sum(kind in ("sliding_attention", "chunked_attention") for kind in kinds)
    return text.num_hidden_layers


def compare(config: dict, tolerance: float) -> tuple[str, str]:
    """A verdict, and the figures behind it."""
    try:
        module = build(config)
    except Exception:  # a changed key may make a model that the library itself refuses
        return "not built", ""
    try:
        model = Model(**model_from_config(config, "config.json"))
    except ValueError as error:
        return "refused", str(error) if isinstance(error, ScenarioError) else ""
    every = model.full_attention_every
    windowed = model.layers - (model.layers // every if every else 0) if model.window else 0
    ours, theirs = parameters(model), sum(x.numel() for x in module.parameters())
    figures = f"{ours:,} against {theirs:,}; {windowed} windowed against {windowed_layers(module)}"
    if abs(ours - theirs) <= tolerance and windowed == windowed_layers(module):
        return "right", figures
    return "noted" if model.caveat else "WRONG", f"{figures}. {model.caveat}"


def is_coupled(config: dict, section: dict, key: str) -> bool:
    """Whether the key must equal another, so that changing it alone makes a broken model."""
    name = config.get("_class_name") or config["model_type"]
    if name.startswith("qwen") and "vl" in name and key == "hidden_size":
        return section is config["text_config"] or name == "qwen2_vl"
    if name.startswith("SD3"):
        return key in ("attention_head_dim", "num_attention_heads", "caption_projection_dim")
    if name == "llama4":
        return key.endswith(("put_dim", "tie_word_embeddings"))
    # transformers ignores MPT's expansion_ratio, which the model's own code and ultrasim follow.
    return key in ("out_hidden_size", "expansion_ratio")


def variants(config: dict):
    """The config with one switch flipped or one size doubled, in each of its sections."""
    config = copy.deepcopy(config)
    sections = [config, *(config[key] for key in ("text_config", "vision_config") if key in config)]
    for section in sections:
        section |= {key: 6 for key in SMALL if key in section}
        if "multi_query" in section:  # from which the saved count of heads follows
            section.pop("num_key_value_heads", None)
        for key in [key for key, value in section.items() if isinstance(value, list)]:
            if key.endswith(("_types", "_layers")):  # lists for each layer follow from other keys
                del section[key]
    for section in sections:
        for key, value in list(section.items()):
            if (
                isinstance(value, int)
                and "token" not in key
                and not is_coupled(config, section, key)
            ):
                section[key] = not value if isinstance(value, bool) else 2 * value or 1
                yield key, copy.deepcopy(config)
                section[key] = value


def check_family(name: str, kind: str) -> Counter:
    bare = {"_class_name" if kind == "diffusion" else "model_type": name}
    bare |= {"text_config": {}, "vision_config": {}} if kind == "multimodal" else {}
    bare |= NEEDS.get(name, {})
    full = saved(build(bare))
    verdicts = Counter()
    for label, config in [("defaults", bare), ("saved", full), *variants(full)]:
        verdict, figures = compare(config, TOLERANCES.get(name, 0))
        verdicts[verdict] += 1
        if verdict in ("WRONG", "noted") or (verdict != "right" and label in ("defaults", "saved")):
            print(f"  {name}, {label}: {verdict}: {figures}")
    print(f"{name}: {dict(verdicts)}", flush=True)
    return verdicts


def check_other(name: str) -> Counter:
    try:
        config = json.loads(transformers.CONFIG_MAPPING[name]().to_json_string())
        model_from_config(config, "config.json")
    except ScenarioError:
        return Counter(["refused"])
    except Exception:
        return Counter(["not built"])
    verdict, figures = compare(config, 0)
    print(f"{name}: {verdict}: {figures}", flush=True)
    return Counter([verdict])


def main(arguments: list[str]) -> int:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    diffusers.logging.set_verbosity_error()
    names = [name for name in arguments if name != "--others"]
    verdicts = Counter()
    for path in (name for name in names if name.endswith(".json")):
        verdict, figures = compare(json.loads(Path(path).read_text()), 0)
        verdicts[verdict] += 1
        print(f"{path}: {verdict}: {figures}")
    for kind in ("language", "multimodal", "diffusion"):
        for name in FAMILIES[kind]:
            # The rest are parts of a multimodal model, or have their classes elsewhere.
            buildable = kind != "language" or name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
            if buildable and (name in names or not names):
                verdicts += check_family(name, kind)
    if "--others" in arguments:
        for name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
            if not any(name in families for families in FAMILIES.values()):
                verdicts += check_other(name)
    print(f"transformers {transformers.__version__}, diffusers {diffusers.__version__}:")
    print(dict(verdicts))
    return int(verdicts["WRONG"] > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
