"""A model's keys from a Hugging Face `config.json`, of transformers or of diffusers.

Every key is read, known to be harmless, refused, or named in the model's `caveat`, which a result
repeats in its notes.
"""

from collections.abc import Mapping
from typing import Any

from sim.inputs.models.config import ConfigSection, ModelKeys, family
from sim.inputs.models.diffusion import diffusion_model
from sim.inputs.models.language import language_model
from sim.inputs.models.vision import vision_tower


def model_from_config(config: Mapping[str, Any], where: str) -> ModelKeys:
    """The keys of a model mapping. `where` names the file in errors."""
    whole = ConfigSection(config, where)
    if "_class_name" in config:
        keys, sections = diffusion_model(whole), [whole]
    else:
        keys, sections = _transformers_model(whole)
    keys |= {"extra_parameters": keys["extra_parameters"] or None, "caveat": _caveat(sections)}
    return {key: value for key, value in keys.items() if value is not None}


def _transformers_model(whole: ConfigSection) -> tuple[ModelKeys, list[ConfigSection]]:
    """The model, and the sections of the file that it was read from."""
    whole.family = family("multimodal", whole.model_type) or {}
    whole.refuse_other_layers()
    text = whole.section("text_config", "llm_config", "language_config")
    tower = whole.section("vision_config")
    if whole.family and not tower:
        whole.left_out.append("the vision tower, since the file has no vision_config")
    wrapper, tied = whole.family, whole.flag("tied")
    # Older files have the language model's keys at the top, and some have them in both places.
    named = text.model_type if text else ""
    model_type = named if named not in ("", whole.model_type) else wrapper.get("text")
    keys = language_model(text or whole, model_type or whole.model_type)
    is_inner = text and "tie_word_embeddings" in text.values
    if tied is not None and ("tie_word_embeddings" in whole.values or not is_inner):
        keys["tied_embeddings"] = tied or (keys["tied_embeddings"] and "tied_by_text" in wrapper)
    if text:
        whole.values = {k: x for k, x in whole.values.items() if x != text.values.get(k)}
    if tower:
        language, whole.family = whole.family, wrapper
        keys["vision"], extra = vision_tower(tower, whole, keys["hidden"])
        keys["extra_parameters"] += extra
        whole.family = language
    return keys, [section for section in (whole, text, tower) if section]


def _caveat(sections: list[ConfigSection]) -> str | None:
    sentences = []
    if parts := [part for section in sections for part in section.parts_left_out()]:
        sentences.append(f"Left out of the model: {'; '.join(dict.fromkeys(parts))}.")
    if unread := [key for section in sections for key in section.unread()]:
        shown = ("".join(c if c.isprintable() else " " for c in key[:80]) for key in unread)
        sentences.append(f"Not understood in the model's config, and left out: {', '.join(shown)}.")
    return " ".join(sentences) or None
