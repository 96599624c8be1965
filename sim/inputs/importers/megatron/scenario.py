"""The job and the cluster that Megatron-LM's arguments describe."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from sim.inputs.importers.draft import ImportDraft, ImportOptions, given
from sim.inputs.importers.known import is_harmless, report_unread
from sim.inputs.importers.megatron.arguments import MegatronArguments
from sim.inputs.importers.megatron.dispatch import dispatch_keys
from sim.inputs.importers.megatron.layout import parallel_keys, shard_keys, world_size
from sim.inputs.importers.megatron.model import megatron_model
from sim.inputs.importers.models import named_model
from sim.inputs.scenarios.loading import load_cluster
from sim.spec.errors import ScenarioError

_SYSTEM = "p5"
_FLASH = tuple(f"--use-flash-attn{end}" for end in ("", "-v1", "-v2", "-triton"))
_MODULES = {"core_attn": "attention", "mla_up_proj": "projections", "mlp": "mlp", "moe": "experts"}
"""For `--recompute-modules`, the words of `recompute`."""
_MUON_DEFAULTS = {"--muon-num-ns-steps": "5", "--muon-tp-mode": "blockwise"}


def import_megatron(text: str, path: Path, options: ImportOptions) -> ImportDraft:
    arguments, draft = MegatronArguments(text, path), ImportDraft("Megatron-LM arguments")
    model = _model(arguments, options, draft)
    is_other = arguments.present("--encoder-seq-length") and not arguments.get("--seq-length")
    length = "--encoder-seq-length" if is_other else "--seq-length"
    seq_len, micro_batch = arguments.require(length, "--micro-batch-size")
    parallel = parallel_keys(arguments)
    batch = arguments.count("--global-batch-size")
    prefetch = arguments.on("--overlap-param-gather")
    job = {
        "name": "pretrain",
        "model": model,
        "seq_len": seq_len,
        "global_batch" if batch else "micro_batches": batch or 1,
        "micro_batch": micro_batch,
        "parallel": parallel,
        **_precision(arguments, draft),
        **_kernels(arguments, draft),
        "optimiser": _optimiser(arguments, draft),
        "overlap_gradients": arguments.on("--overlap-grad-reduce") or parallel["zero"] > 1,
        "prefetch": prefetch if parallel["zero"] == 1 else None,
    }
    if "ep" in parallel and arguments.on("--moe-pad-expert-input-to-capacity"):
        factor = arguments.number("--moe-expert-capacity-factor") or 1
        job["routing_imbalance"] = factor if factor > 1 else None
    cluster = _cluster(arguments, options, parallel, draft)
    parallel |= shard_keys(arguments, parallel, cluster["chips"], draft)
    job["dispatch"] = dispatch_keys(arguments, parallel, cluster, draft) or None
    draft.keys = {"name": path.stem or "megatron", "cluster": cluster, "jobs": [given(job)]}
    _report(arguments, draft)
    return draft


def _model(arguments: MegatronArguments, options: ImportOptions, draft: ImportDraft) -> Any:
    if not options.model:
        return megatron_model(arguments, draft)
    with suppress(ScenarioError):  # so that the options which --model replaces count as read
        megatron_model(arguments, ImportDraft(draft.origin))
        draft.ignored.append("The arguments' own model, since --model replaces it.")
    return named_model(options.model, draft)


def _report(arguments: MegatronArguments, draft: ImportDraft) -> None:
    launch = arguments.launch
    draft.not_understood += [
        f"{launch.spellings[name]} (line {value.line}) depends on {value.doubt}, and is left out."
        for name, value in launch.conditional.items()
        if not is_harmless("megatron", name)
    ]
    draft.not_understood += [f"{source} may hold more options." for source in launch.unread]
    harmless = report_unread("megatron", arguments, draft, arguments.lists_all)
    draft.ignored[:0] = [", ".join(harmless)] * bool(harmless)
    draft.assumed += launch.assumed


def _precision(arguments: MegatronArguments, draft: ImportDraft) -> dict[str, Any]:
    on = arguments.on
    bf16, fp16 = on("--bf16"), on("--fp16")
    precision = "bf16" if bf16 else "fp16" if fp16 else "fp32"
    if precision == "fp32":
        draft.assumed.append("fp32, as in Megatron-LM without --bf16 or --fp16.")
    wide = on("--accumulate-allreduce-grads-in-fp32") | (bf16 & (not on("--grad-reduce-in-bf16")))
    gradients = "fp32" if wide else precision
    formats = [arguments.get(name) for name in ("--fp8-format", "--fp8")]
    if on("--fp8-hybrid", "--fp8-e4m3") or set(formats) - {None, "False"}:
        precision = "mxfp8" if arguments.get("--fp8-recipe") == "mxfp8" else "fp8"
    values = arguments.count("--ddp-bucket-size")
    bucket = values and values * (4 if gradients == "fp32" else 2)
    return {"precision": precision, "gradient_precision": gradients, "bucket_size": bucket}


def _kernels(arguments: MegatronArguments, draft: ImportDraft) -> dict[str, Any]:
    on = arguments.on
    recompute = arguments.word("--recompute-granularity", ("selective", "full"))
    method = arguments.get("--recompute-method") or arguments.get("--activations-checkpoint-method")
    if on("--checkpoint-activations", "--activations-checkpoint-method"):
        recompute = "full"
    if on("--recompute-activations"):
        recompute = "selective"
    if recompute == "full" and method == "block":
        draft.not_understood.append(
            "--recompute-method block recomputes only some layers. Here all are recomputed."
        )
    backend = str(arguments.get("--attention-backend") or "").rpartition(".")[2]
    unfused = (arguments.get("--transformer-impl") == "local") | (backend in ("unfused", "local"))
    flash = on(*_FLASH)
    if not (flash or unfused or backend):
        draft.assumed.append("Attention is fused, as it is by default with Transformer Engine.")
    parts = _recomputed_modules(arguments, draft) if recompute == "selective" else recompute
    return {"recompute": parts, "flash_attention": flash or not unfused}


def _recomputed_modules(arguments: MegatronArguments, draft: ImportDraft) -> str | list[str] | None:
    modules = re.findall(r"\w+", arguments.get("--recompute-modules") or "core_attn")
    if others := [name for name in modules if name not in _MODULES]:
        option = arguments.cite("--recompute-modules")
        draft.not_understood.append(f"{option}: {', '.join(others)} would not be recomputed here.")
    if "mla_up_proj" in modules:
        draft.assumed.append("mla_up_proj recomputes all of attention's projections.")
    parts = [word for name, word in _MODULES.items() if name in modules]
    return "selective" if parts == ["attention"] else parts or None


def _optimiser(arguments: MegatronArguments, draft: ImportDraft) -> str | None:
    if (name := str(arguments.get("--optimizer") or "adam").lower()) in ("muon", "dist_muon"):
        changed = (
            x for x, usual in _MUON_DEFAULTS.items() if arguments.get(x) not in (None, usual)
        )
        draft.not_understood += map(arguments.cite, changed)
        return "muon"
    draft.not_understood += [arguments.cite("--optimizer")] * (name != "adam")
    return None


def _cluster(
    arguments: MegatronArguments,
    options: ImportOptions,
    parallel: dict[str, Any],
    draft: ImportDraft,
) -> dict[str, Any]:
    system = options.system or _SYSTEM
    hardware = load_cluster({"system": system, "chips": 1})
    if not options.system:
        draft.assumed.append(f"The system is {system}: the arguments name none. Pass --system.")
    draft.assumed.append(f"The software is the system's, {hardware.software.name}.")
    tp, pp, cp, ep = (parallel.get(axis, 1) for axis in ("tp", "pp", "cp", "ep"))
    remarks = ImportDraft(draft.origin) if options.chips else draft
    launched = world_size(arguments, tp * cp * pp, hardware.node_chips, remarks)
    if not (chips := options.chips or launched):
        chips = pp * math.lcm(tp * cp, ep * parallel.get("expert_tp", tp))
        draft.assumed.append(
            f"chips {chips:,}, the fewest for the layout: no world size is given that can be known "
            "without running the file. Pass --chips."
        )
    return {"system": system, "chips": chips}
