"""A NeuronX Distributed Training YAML as a scenario."""

import math
import os
import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any

from sim.inputs.files.tree import place_of
from sim.inputs.importers.draft import ImportDraft, ImportOptions, ToolSettings, given
from sim.inputs.importers.known import report_unread
from sim.inputs.importers.models import (
    assumed_vocab,
    catalog_models,
    mentioned,
    named_model,
    padded_vocab,
)
from sim.inputs.scenarios.loading import load_cluster, load_entry
from sim.spec.errors import ScenarioError
from sim.spec.names import quote

_STRATEGY = "distributed_strategy"
_REFERENCE = re.compile(r"\$\{([^${}]*)\}")
_MAX_REFERENCES = 64
_PRECISIONS: dict[str, dict[str, Any]] = {
    "bf16SR": {"stochastic_rounding": True, "gradient_precision": "bf16"},
    "fp32": {"precision": "fp32"},
    "autocast": {"gradient_precision": "fp32"},
    "mixed_precision": {"gradient_precision": "fp32"},
    "mixed_precisionSR": {"gradient_precision": "fp32"},
    "manual": {},
}
"""`stochastic_rounding` here means doing without master weights, which only bf16SR does."""
_FOLDED_ROWS = (0, 3, 1, 2)
"""The order of a 4 × 4 torus's rows in which NxD forms two tensor-parallel groups of 32."""


def is_nxd(text: str) -> bool:
    return bool(
        re.search(
            rf"""(?m)(?:^|[{{,] ?)[ \t]{{0,8}}["']?({_STRATEGY}|model_source)["']? ?:""", text
        )
    )


def import_nxd(document: dict[str, Any], path: Path, options: ImportOptions) -> ImportDraft:
    settings, draft = _settings(document, str(path)), ImportDraft("NxD Training configuration")
    name = str(settings.get("name") or path.stem)
    source = settings.word("model_source", ("hf", "megatron"))
    is_hf = source == "hf" or (source is None and "model.num_attention_heads" not in settings)
    if is_hf or options.model:
        model = _named_model(settings, options.model or _reference(settings, path, draft), draft)
    else:
        model = _megatron_model(settings, draft)
    seq_len = settings.count("data.seq_length") or settings.count("model.encoder_seq_length")
    batch, *_ = settings.require(
        "data.global_batch_size", *["model.encoder_seq_length"] * (not seq_len)
    )
    settings.get("model.encoder_seq_length")
    parallel = _parallel(settings, load_entry("model", model)["layers"])
    cluster, placement = _cluster(settings, options, parallel, draft)
    recompute = settings.word("model.activations_checkpoint_granularity", ("selective", "full"))
    fused = settings.switch("model.fusions.flash_attention")
    fused |= settings.switch("model.fusions.ring_attention")
    if is_hf and not fused:  # NxD's Hugging Face models then recompute attention unasked
        recompute = recompute or "selective"
    bucket = settings.number("bucket_size_collectives")
    job = {
        "name": "pretrain",
        "model": model,
        "seq_len": seq_len,
        "global_batch": batch,
        "micro_batch": settings.count("data.micro_batch_size") or 1,
        "parallel": parallel,
        **_precision(settings, parallel["zero"]),
        "recompute": recompute,
        "flash_attention": fused,
        "bucket_size": bucket and f"{bucket:g} MiB",
        "routing_imbalance": _padding(settings, parallel, draft),
        "software": "neuron",
        "placement": placement,
    }
    draft.keys = {"name": name, "cluster": cluster, "jobs": [given(job)]}
    _list_ignored(settings, draft)
    return draft


def _settings(document: dict[str, Any], where: str) -> ToolSettings:
    values: dict[str, Any] = {}
    lines: dict[str, int | None] = {}
    sections = [("", document)]
    for prefix, section in sections:
        for key, value in section.items():
            if isinstance(value, dict):
                sections.append((f"{prefix}{key}.", value))
            else:
                place = place_of(section, key)
                values[f"{prefix}{key}"], lines[f"{prefix}{key}"] = value, place and place.line
    return ToolSettings(where, lines, lambda key: _resolved(values, key, [_MAX_REFERENCES]))


def _resolved(values: dict[str, Any], key: str, budget: list[int]) -> Any:
    """A value with its `${a.b}`, `${.b}` and `${multiply:x, y}` worked out, innermost first."""
    value = values[key]
    while isinstance(value, str) and (found := _REFERENCE.search(value)):
        budget[0] -= 1
        if budget[0] < 0:
            raise ValueError("its references go round in a circle. Write the value itself.")
        function, colon, arguments = found[1].partition(":")
        factors = [part.strip() for part in arguments.split(",")]
        if colon and function == "multiply" and all(re.fullmatch(r"\d{1,9}", x) for x in factors):
            part = math.prod(map(int, factors[:8]))
        else:
            target = found[1].strip()
            if dots := len(target) - len(target.lstrip(".")):
                target = ".".join([*key.split(".")[:-dots], target[dots:]])
            if colon or target not in values:
                raise ValueError(f"{quote(found[0])} is not in this file. Write the value itself.")
            part = _resolved(values, target, budget)
        value = part if found[0] == value else value.replace(found[0], str(part), 1)
    return value


def _override(settings: ToolSettings, key: str) -> int | None:
    """A size that replaces the one in the model's config.json, unless it is -1."""
    return None if str(settings.get(key)) == "-1" else settings.count(key)


def _shape(settings: ToolSettings) -> dict[str, Any]:
    keys = {"layers": "model.num_layers", "hidden": "model.hidden_size"}
    return given({ours: _override(settings, theirs) for ours, theirs in keys.items()})


def _named_model(settings: ToolSettings, reference: str, draft: ImportDraft) -> Any:
    changes = _shape(settings)
    if load_entry("model", reference).get("experts"):
        changes["experts"] = _override(settings, "model.moe.num_experts")
        changes["top_k"] = _override(settings, "model.moe.top_k")
    return named_model(reference, draft, **changes)


def _reference(settings: ToolSettings, path: Path, draft: ImportDraft) -> str:
    """The config.json that the file names, or else the catalog model that its names suggest."""
    config = str(settings.get("model.model_config") or "")
    for file in (path.parent / config, path.parent / Path(config).name) if config else ():
        if file.suffix == ".json" and os.path.isfile(file):
            if file != path.parent / config:
                draft.assumed.append(f"{file} is the {config} that the file names.")
            return str(file)
    hints = ("name", "exp_manager.name", "exp_manager.checkpoint_callback_params.filename")
    text = " ".join([*(str(settings.get(key)) for key in hints), config])
    candidates = catalog_models(**(shape := _shape(settings)))
    # With no depth and width to go by, the names must give the model's size.
    is_sized = shape or re.search(r"\d[bB](?![a-zA-Z])", text)
    if is_sized and (name := mentioned(candidates, text)):
        draft.assumed.append(
            f"The model is {name}, going by the names{' and sizes' * bool(shape)} in the file. "
            f"Its config.json ({config}) is not here; pass it with --model."
        )
        return name
    alike = f" ({' and '.join(candidates)} have this depth and width)" * bool(shape and candidates)
    raise ScenarioError(
        f"{path} leaves num_attention_heads, num_key_value_heads, intermediate_size and vocab_size "
        f"to model.model_config, but {config or 'that'} is not here. Pass the config.json or a "
        f"catalog name with --model{alike}."
    )


def _megatron_model(settings: ToolSettings, draft: ImportDraft) -> dict[str, Any]:
    layers, hidden, heads = settings.require(
        "model.num_layers", "model.hidden_size", "model.num_attention_heads"
    )
    learned = str(settings.get("model.position_embedding_type") or "learned").startswith("learned")
    biases = ["qkv", "output", "mlp"] * settings.switch("model.has_bias", True)
    biases += ["norm"] * (str(settings.get("model.normalization")).lower() != "rmsnorm")
    model = {
        "layers": layers,
        "hidden": hidden,
        "heads": heads,
        "kv_heads": settings.count("model.num_kv_heads"),
        "head_dim": settings.count("model.kv_channels"),
        "ffn": settings.count("model.ffn_hidden_size") or 4 * hidden,
        "gated": str(settings.get("model.activation")).lower().endswith("glu"),
        "tied_embeddings": settings.switch("model.share_embeddings_and_output_weights", True),
        "positions": settings.count("model.max_position_embeddings") if learned else None,
        "biases": biases or None,
        "window": settings.count("model.sliding_window"),
    }
    if (experts := settings.count("model.moe.num_experts") or 1) > 1:
        model |= {"experts": experts, "top_k": settings.require("model.moe.top_k")[0]}
        model["experts_every"] = settings.count("model.moe.frequency")
    vocab = settings.count("model.override_vocab_size") or settings.count("model.vocab_size")
    vocab = vocab or assumed_vocab(model, draft, "Change it below.")
    tp = settings.count(f"{_STRATEGY}.tensor_model_parallel_size") or 1
    multiple = settings.count("model.make_vocab_size_divisible_by")
    model["vocab"] = padded_vocab(vocab, multiple * tp) if multiple else vocab
    return given(model, experts_every=1)


def _parallel(settings: ToolSettings, layers: int) -> dict[str, Any]:
    sizes = {
        "tp": "tensor_model_parallel_size",
        "pp": "pipeline_model_parallel_size",
        "cp": "context_parallel_size",
        "ep": "expert_model_parallel_size",
        "virtual_stages": "virtual_pipeline_model_parallel_size",
    }
    parallel: dict[str, Any] = {
        key: settings.count(f"{_STRATEGY}.{name}") or 1 for key, name in sizes.items()
    }
    parallel["zero"] = int(settings.switch(f"{_STRATEGY}.zero1", True))
    parallel["sequence_parallel"] = settings.switch(f"{_STRATEGY}.sequence_parallel")
    if parallel["pp"] == 1:
        parallel["virtual_stages"] = 1
    elif cuts := settings.get("model.pipeline_cuts"):
        ends = [
            re.search(r"\d{1,9}$", str(cut)) for cut in (cuts if isinstance(cuts, list) else [""])
        ]
        if not all(ends):
            raise settings.bad("model.pipeline_cuts", "list layers, like [model.layers.18].")
        bounds = [0, *(int(end[0]) + 1 for end in ends if end), layers]
        parallel["split"] = [high - low for low, high in pairwise(bounds)]
    return given(parallel, cp=1, ep=1, virtual_stages=1)


def _cluster(
    settings: ToolSettings, options: ImportOptions, parallel: dict[str, Any], draft: ImportDraft
) -> tuple[dict[str, Any], list[int] | None]:
    """The cluster and, unless ranks simply follow the chips, their placement."""
    (devices,) = settings.require("trainer.devices", remedy="Add it: the ranks on each node.")
    lnc = settings.count("trainer.lnc")
    system = options.system or ("trn2" if devices > 32 or (lnc or 1) > 1 else "trn1")
    if not options.system:
        other = "trn2-ultraserver" if system == "trn2" else "trn1n"
        draft.assumed.append(
            f"The system is {system}, going by {devices} ranks a node. For another, such as "
            f"{other}, pass --system."
        )
    hardware = load_cluster({"system": system, "chips": 1})
    cores, node = hardware.chip.cores or 1, hardware.node_chips
    logical = cores // 2 if cores > 2 and devices <= node * cores // 2 else cores
    per_chip = max(cores // lnc, 1) if lnc and cores > 2 else logical
    used, left = divmod(devices, per_chip)
    if left or used > node:
        raise settings.bad(
            "trainer.devices",
            f"{devices} ranks do not make whole chips of a {system} node, which has {node} chips "
            f"of {per_chip} ranks. Check trainer.lnc and --system.",
        )
    nodes = settings.count("trainer.num_nodes") or 1
    if options.chips:
        nodes, left = divmod(options.chips, used)
        if left:
            raise ScenarioError(f"--chips must be a multiple of the {used} chips used on a node.")
    order = list(range(used))
    sides = [dimension.size for dimension in hardware.scale_up[:2]]
    if (parallel["tp"], devices, used, sides) == (32, 64, 16, [4, 4]):
        order = [4 * row + column for row in _FOLDED_ROWS for column in range(4)]
        draft.assumed.append("As NxD does, tp 32 takes rows 0 and 3, or 1 and 2, of the torus.")
    chips = used if nodes == 1 else nodes * node
    cluster = {"system": system, "chips": chips, "ranks_per_chip": per_chip}
    load_cluster(cluster)
    placement = [first + chip for first in range(0, chips, node) for chip in order]
    return cluster, None if placement == list(range(chips)) else placement


def _precision(settings: ToolSettings, zero: int) -> dict[str, Any]:
    """Master weights and FP32 gradients are kept by NxD's ZeRO-1 optimiser, and only by it."""
    kind = settings.word("precision.type", _PRECISIONS) or "mixed_precision"
    if kind != "manual":
        return _PRECISIONS["bf16SR" if kind.startswith("mixed") and not zero else kind]
    narrow = [settings.switch(f"precision.{key}") for key in ("xla_use_bf16", "xla_downcast_bf16")]
    master, wide = (settings.switch(f"precision.{x}") for x in ("master_weights", "fp32_grad_acc"))
    keys = {"stochastic_rounding": not master, "gradient_precision": "fp32" if wide else "bf16"}
    keys = keys if zero else _PRECISIONS["bf16SR"]
    return keys if any(narrow) or master else _PRECISIONS["fp32"]


def _padding(settings: ToolSettings, parallel: dict[str, Any], draft: ImportDraft) -> float | None:
    """Experts are padded to their capacity, unless they are dropless."""
    key = "model.moe.capacity_factor"
    settings.present(key)
    if settings.switch("model.moe.dropless") or (factor := settings.number(key) or 1) <= 1:
        return None
    if "ep" not in parallel:
        draft.not_understood.append(
            f"{key} {factor:g}: padding counts only with ep above 1, so the real step is slower."
        )
        return None
    return factor


def _list_ignored(settings: ToolSettings, draft: ImportDraft) -> None:
    sections = defaultdict(list)
    for key in report_unread("nxd", settings, draft):
        section, _, name = key.rpartition(".")
        sections[section].append(name)
    draft.ignored += [
        f"{section}{': ' * bool(section)}{', '.join(names)}" for section, names in sections.items()
    ]
