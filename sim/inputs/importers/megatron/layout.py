"""The parallel degrees and the number of ranks that Megatron-LM's arguments give."""

import re
from contextlib import suppress
from typing import Any

from sim.inputs.importers.draft import ImportDraft, given
from sim.inputs.importers.megatron.arguments import MegatronArguments
from sim.inputs.importers.megatron.model import expert_count, layers_option
from sim.spec.errors import ScenarioError
from sim.spec.model import MAX_LAYERS
from sim.spec.names import quote

_SHARDING = {"no_shard": 0, "optim": 1, "optim_grads": 2, "optim_grads_params": 3}
_ZERO_STAGES = ("0", "1", "2", "3", "1.0")
_INSTANCES = "--num-distributed-optimizer-instances"
_LAYOUT = "--pipeline-model-parallel-layout"
_LAYERS_IN_CHUNK = "--num-layers-per-virtual-pipeline-stage"
_VIRTUAL = ("--num-virtual-stages-per-pipeline-rank", "--virtual-pipeline-model-parallel-size")
_ENDS = ("--decoder-first-pipeline-num-layers", "--decoder-last-pipeline-num-layers")
_PADDED = tuple(f"--account-for-{part}-in-pipeline-split" for part in ("embedding", "loss"))
_SPAWNERS = re.compile(r"torchrun|torch\.distributed|(?<![\w-])deepspeed |accelerate launch")
"""Launchers that start a node's ranks themselves, so that a Slurm task is a node."""
_LAUNCHER = {
    "nodes": ("--nnodes", "--nnode", "--num-nodes", "--num-machines", "--nodes"),
    "processes": ("--nproc-per-node", "--nproc", "--num-gpus"),
    "gpus": ("--gpus-per-node", "--gres"),
    "tasks on a node": ("--ntasks-per-node", "--tasks-per-node"),
    "tasks": ("--ntasks", "--np"),
    "gpus in a task": ("--gpus-per-task",),
    "all gpus": ("--num-processes", "--gpus"),
}


def parallel_keys(arguments: MegatronArguments) -> dict[str, Any]:
    count, on = arguments.count, arguments.on
    pp = count("--pipeline-model-parallel-size") or 1
    expert_tp = count("--expert-tensor-parallel-size")
    parallel = {
        "tp": count("--tensor-model-parallel-size") or 1,
        "pp": pp,
        "cp": count("--context-parallel-size"),
        "ep": arguments.first_count("--expert-model-parallel-size", "--moe-expert-parallel-size"),
        "expert_tp": expert_tp if expert_count(arguments) > 1 else None,
        "zero": _zero(arguments),
        "sequence_parallel": on("--sequence-parallel"),
        "order": ["tp", "cp", "pp", "dp"] if on("--use-tp-pp-dp-mapping") else None,
    }
    arguments.present(_LAYOUT, _LAYERS_IN_CHUNK, *_VIRTUAL, *_ENDS, *_PADDED)
    pipeline = _pipeline(arguments, pp) if pp > 1 else {}
    return given(parallel | pipeline, cp=1, ep=1, virtual_stages=1)


def _zero(arguments: MegatronArguments) -> int:
    on = arguments.on
    strategy = arguments.word("--data-parallel-sharding-strategy", _SHARDING)
    stages = [int(on("--use-distributed-optimizer")), 3 * on("--use-torch-fsdp2")]
    stages.append(int(arguments.get("--optimizer") == "dist_muon"))
    if on("--use-megatron-fsdp") | on("--use-custom-fsdp"):  # the older one shards nothing unasked
        return _SHARDING[
            strategy or ("optim_grads_params" if on("--use-megatron-fsdp") else "no_shard")
        ]
    if on("--deepspeed") or not arguments.lists_all:  # a log has --zero-stage without DeepSpeed too
        stages.append(int(float(arguments.word("--zero-stage", _ZERO_STAGES) or 0)))
    return max(stages)


def shard_keys(
    arguments: MegatronArguments, parallel: dict[str, Any], ranks: int, draft: ImportDraft
) -> dict[str, int]:
    """Each instance of the distributed optimiser is one shard group."""
    if (instances := arguments.count(_INSTANCES) or 1) == 1:
        return {}
    model_ranks = parallel["tp"] * parallel["pp"] * parallel.get("cp", 1)
    shard, left = divmod(ranks, model_ranks * instances)
    if left or not parallel["zero"]:
        draft.not_understood.append(arguments.cite(_INSTANCES))
        return {}
    return {"shard": shard}


def _pipeline(arguments: MegatronArguments, pp: int) -> dict[str, Any]:
    if layout := arguments.get(_LAYOUT):
        split = _layout_split(arguments, layout)
        if len(split) % pp:
            raise arguments.bad(_LAYOUT, f"its {len(split)} stages are not a multiple of pp {pp}.")
        return {"virtual_stages": len(split) // pp, "split": split}
    virtual, each = arguments.first_count(*_VIRTUAL) or 1, arguments.count(_LAYERS_IN_CHUNK)
    ends = [arguments.count(name) for name in _ENDS]
    embedding, loss = (int(arguments.on(name)) for name in _PADDED)
    if not (each or any(ends) or embedding or loss):
        return {"virtual_stages": virtual}
    (layers,) = arguments.require(layers_option(arguments))
    slots = layers + embedding + loss  # these two then count as a layer each
    if each:
        virtual, left = divmod(slots, pp * each)
        if left:
            problem = f"{slots} layers are not a multiple of {each} × pp {pp}."
            raise arguments.bad(_LAYERS_IN_CHUNK, problem)
    if not (any(ends) or embedding or loss) or pp * virtual > min(slots, MAX_LAYERS):
        return {"virtual_stages": virtual}
    rest = (slots - sum(filter(None, ends))) // max(pp - sum(map(bool, ends)), 1)
    stages = [ends[0] or rest, *[rest] * (pp - 2), ends[1] or rest]
    split = [size // virtual for size in stages] * virtual
    split[0], split[-1] = split[0] - embedding, split[-1] - loss
    if sum(split) != layers or min(split) < 0:
        name = next(name for name in (*_ENDS, *_PADDED) if arguments.on(name))
        problem = f"with it, the {layers} layers do not divide into {pp * virtual} stages."
        raise arguments.bad(name, problem)
    return {"virtual_stages": virtual, "split": split}


def _layout_split(arguments: MegatronArguments, layout: str) -> list[int]:
    """The transformer layers (`t`) in each stage of a layout such as `Et|(tt|)*5tL`."""
    text = ""
    for group, letter, times in re.findall(r"(?:\(([^()]*)\)|([^,]))(?:\*(\d{1,5}))?", layout):
        text += (group.replace(",", "") or letter)[:MAX_LAYERS] * min(int(times or 1), MAX_LAYERS)
        if len(text) > 4 * MAX_LAYERS:
            break
    text = re.sub(
        r"(\w)\*(\d{1,3})", lambda found: found[1] * int(found[2]), text[: 4 * MAX_LAYERS]
    )
    if not re.fullmatch(r"[EtmL|]+", text):
        raise arguments.bad(_LAYOUT, f"{quote(layout)} is not a layout, like Et|(tt|)*5tL.")
    return [stage.count("t") for stage in text.split("|")]


def world_size(
    arguments: MegatronArguments, model_ranks: int, node_chips: int, draft: ImportDraft
) -> int | None:
    """The job's ranks, from its log or its launchers. `model_ranks` is tp × cp × pp."""
    world, replicas = (_known(arguments, x) for x in ("--world-size", "--data-parallel-size"))
    sizes = {what: _known(arguments, *names) for what, names in _LAUNCHER.items()}
    nodes, each, gpus, node_tasks, tasks, task_gpus, all_gpus = sizes.values()
    if world or replicas:
        return world or model_ranks * (replicas or 1)
    gpus = gpus or (task_gpus and task_gpus * (node_tasks or 1))
    one_task_a_node = node_tasks == 1 or (tasks and tasks == nodes) or (task_gpus or 1) > 1
    if each or _SPAWNERS.search(arguments.launch.text) or (one_task_a_node and gpus):
        nodes, each = nodes or tasks, each or gpus
    elif tasks:
        return tasks
    else:
        each = node_tasks or gpus
    if all_gpus and not (nodes and each):
        return all_gpus
    if not nodes and any(name in arguments for name in _LAUNCHER["nodes"]):
        return None
    if nodes and not each:
        draft.assumed.append(f"All {node_chips} chips of each node are used.")
    elif each and each != node_chips and (nodes or 1) > 1:
        draft.assumed.append(
            f"Ranks fill nodes of {node_chips} chips, though {each} start on each."
        )
    return (nodes or 1) * (each or node_chips) if nodes or each else None


def _known(arguments: MegatronArguments, *names: str) -> int | None:
    """A launcher's option is often filled in from the environment, so it may be unknown."""
    arguments.present(*names)
    for name in names:
        with suppress(ScenarioError):
            # Slurm may name the kind of GPU first, as in gpu:h100:8.
            kind = "gpu:(?:.*:)?" if name == "--gres" else "(?:[a-z].*:)?"
            if found := re.fullmatch(kind + r"([1-9]\d{0,8})", str(arguments.get(name))):
                return int(found[1])
    return None
