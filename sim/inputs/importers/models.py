"""Filling in the parts of a model that a training file leaves to other files."""

import re
from typing import Any

from sim.inputs.importers.draft import ImportDraft
from sim.inputs.scenarios import catalog
from sim.inputs.scenarios.loading import load_entry

_USUAL_VOCAB = 32000


def named_model(reference: str, draft: ImportDraft, **changes: int | None) -> str | dict[str, Any]:
    """A job's `model` from a catalog name or a file. A file's keys are copied into it."""
    keys = dict(load_entry("model", reference))
    draft.not_understood += [keys["caveat"]] if keys.get("caveat") else []
    changed = {key: x for key, x in changes.items() if x is not None and x != keys.get(key)}
    if name := catalog.find("model", reference):
        return {"base": name} | changed if changed else name
    return {key: x for key, x in keys.items() if key != "sources"} | changed


def catalog_models(**shape: int | None) -> list[str]:
    """The catalog's models that have this shape."""
    return [
        name
        for name in catalog.entries("model")
        if all(load_entry("model", name).get(key) == x for key, x in shape.items())
    ]


def mentioned(names: list[str], text: str) -> str | None:
    """The only one of `names` whose family is in the text, and whose version and size fit it."""
    text = text.lower()
    versions = set(re.findall(r"([a-z]+)[-_ ]?(\d)(?![\db]|x\d)", text))
    sizes = set(re.findall(r"(?<![\d.x])[\d.x]+b\b", text.replace("_", " ")))
    fitting = []
    for name in names:
        family, version = re.findall(r"([a-z]+)-?(\d?)", name)[0]
        said = {number for word, number in versions if word.endswith(family)}
        size = name.rpartition("-")[2]
        if family in text and said <= {version} and (not sizes or size in sizes):
            fitting.append(name)
    return fitting[0] if len(fitting) == 1 else None


def padded_vocab(vocab: int, multiple: int) -> int:
    return -(-vocab // multiple) * multiple


def assumed_vocab(model: dict[str, Any], draft: ImportDraft, remedy: str) -> int:
    """The vocabulary of a catalog model with the same shape, or else Llama 2's."""
    shape = {key: model.get(key) for key in ("layers", "hidden", "heads", "ffn", "experts")}
    names = catalog_models(**shape)
    sizes = {load_entry("model", name)["vocab"] for name in names}
    vocab: int = sizes.pop() if len(sizes) == 1 else _USUAL_VOCAB
    like = f", as in {names[0]}, which has this shape" if names and not sizes else ""
    draft.assumed.append(f"vocab {vocab}{like}: only the tokenizer has the number. {remedy}")
    return vocab
