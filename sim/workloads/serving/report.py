"""An inference job's results: its row of `jobs`, and its rows of `requests` and `memory`."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sim.workloads.memory import fullest_bytes, memory_rows
from sim.workloads.models.shapes import Cut, parameters, stack
from sim.workloads.program import Findings, Row
from sim.workloads.serving.deployment import Deployment
from sim.workloads.serving.server import ServerState


def findings(
    deployment: Deployment, states: Sequence[ServerState], seconds: float | None
) -> Findings:
    """`states` has one for each server that got requests. `seconds` is None if the job failed."""
    job, cluster, layout = deployment.job, deployment.cluster, deployment.layout
    requests = request_columns(deployment, states)
    peaks = (sum(batcher.peak for batcher in state.batchers) for state in states)
    peak = max(peaks) / layout.replicas_per_set
    stages = [deployment.memory(stage, peak) for stage in deployment.stages]
    room = deployment.cache_capacity
    columns: dict[str, object] = {
        "parameters": parameters(job.model),
        "layout": layout.describe(
            cluster.ranks_per_chip,
            cluster.node_chips,
            cluster.domain_chips,
            packed=job.placement == "packed",
        ),
        "memory_bytes": fullest_bytes(stages),
        "cache_tokens": deployment.cache_tokens,
        "peak_cache_share": min(peak / room, 1.0) if room < math.inf else None,
        "preemptions": requests["preemptions"].sum(),
    }
    if seconds:
        for stem in ("ttft", "tpot", "latency"):
            times = requests[f"{stem}_s"][~np.isnan(requests[f"{stem}_s"])]
            for suffix, share in (("s", 50), ("p90_s", 90), ("p99_s", 99)) if times.size else ():
                columns[f"{stem}_{suffix}"] = np.percentile(times, share)
        columns |= _rates(deployment, states, seconds)
    values = zip(*(column.tolist() for column in requests.values()), strict=True)
    rows: dict[str, Sequence[Row]] = {
        "requests": [dict(zip(requests, row, strict=True)) for row in values],
        "memory": memory_rows(stages),
    }
    notes = _notes(deployment, requests["wait_s"])
    return Findings(
        columns, rows, notes, _approximations(deployment, states), _merging(deployment, states)
    )


def request_columns(
    deployment: Deployment, states: Sequence[ServerState]
) -> dict[str, NDArray[np.number]]:
    """The columns of the `requests` table."""
    demand, servers = deployment.demand, deployment.servers
    index = np.arange(len(demand.prompt))
    start, first, end, preemptions = gathered = np.empty((4, len(index)))
    for server, state in enumerate(states):
        queue = state.queue
        mine = (queue.start_s, state.first_token_s, state.end_s, queue.preemptions)
        gathered[:, server::servers] = mine
    later = np.where(demand.output > 1, demand.output - 1, np.nan)
    return {
        "request": index,
        "replica": index % servers,
        "prompt_tokens": demand.prompt,
        "output_tokens": demand.output,
        "preemptions": preemptions.astype(np.int64),
        "arrival_s": demand.arrival_s,
        "start_s": start,
        "first_token_s": first,
        "end_s": end,
        "wait_s": start - demand.arrival_s,
        "ttft_s": first - demand.arrival_s,
        "tpot_s": (end - first) / later,
        "latency_s": end - demand.arrival_s,
    }


def _rates(
    deployment: Deployment, states: Sequence[ServerState], seconds: float
) -> dict[str, object]:
    job, cluster, demand = deployment.job, deployment.cluster, deployment.demand
    iterations = sum(state.iterations for state in states)
    decoding = sum(state.decoding for state in states) * deployment.layout.replicas_per_set
    chips = deployment.layout.ranks / cluster.ranks_per_chip
    return {
        "tokens_per_s": float(demand.output.sum()) / seconds,
        "requests_per_s": job.requests.count / seconds,
        "iteration_s": sum(state.busy_s for state in states) / iterations,
        "mean_batch": sum(state.decodes for state in states) / decoding if decoding else None,
        "mfu": _flops(deployment) / (seconds * chips * cluster.chip.flops[job.weight_precision]),
    }


def _flops(deployment: Deployment) -> float:
    """The useful FLOPs of all requests. Masked scores and repeated prefills do not count."""
    whole, demand = stack(deployment.job.model, Cut()), deployment.demand
    tokens = demand.final.astype(np.float64)
    scores = next(part.scores for part in whole.blocks[0].parts if part.scores)
    past = np.maximum(tokens - (scores.window or math.inf), 0.0)
    pairs = float((tokens**2 - scores.windowed * past**2).sum()) / 2
    return (
        sum(layer.product_flops(1) for layer in whole.blocks) * float(tokens.sum())
        + whole.head.product_flops(1) * float(demand.output.sum())
        + len(whole.blocks) * scores.flops(pairs, 1)
    )


def _notes(deployment: Deployment, wait_s: NDArray[np.number]) -> list[str]:
    job, cluster, demand = deployment.job, deployment.cluster, deployment.demand
    software, notes = job.software or cluster.software, []
    if software.real_kernels and cluster.chip.name not in software.serving.measured_on:
        notes.append(
            f"No serving times of {software.name} on {cluster.chip.name} were fitted, so those of "
            f'job "{job.name}" are extrapolated. `ultrasim calibrate` takes measured ones.'
        )
    if job.model.vision:
        notes.append(f'Job "{job.name}" holds its vision tower, but its prompts are only text.')
    if (unused := deployment.servers - job.requests.count) > 0:
        notes.append(f'Job "{job.name}" has no request for {unused:,} of its replicas.')
    span, tenth = demand.arrival_s[-1] - demand.arrival_s[0], len(wait_s) // 10
    if span and tenth >= 5 and (rise := wait_s[-tenth:].min() - wait_s[:tenth].mean()) > span / 20:
        notes.append(
            f'Job "{job.name}" falls behind its requests: the last wait {rise:,.3g} s longer than '
            "the first, so its latencies grow with `count`. Lower the rate or add replicas."
        )
    return notes


def _approximations(deployment: Deployment, states: Sequence[ServerState]) -> dict[str, str]:
    job, found = f'job "{deployment.job.name}"', {}
    if rounding := max(state.rounding for state in states):
        found["rounded_call_sizes"] = (
            f"In {job}, the sizes of collectives and sends are rounded to a grid of batch sizes, "
            f"by at most {100 * rounding:.2g}%."
        )
    if any(state.late_admission for state in states):
        found["late_admission"] = (
            f"In {job}, a run of decodes took longer than predicted, so a request that arrived "
            "during it may have been admitted late."
        )
    footprint = deployment.footprint
    uneven = any(stage.footprint.full_share != footprint.full_share for stage in deployment.stages)
    if uneven and deployment.demand.final.max() > footprint.window:
        found["mean_attention_window"] = (
            f"In {job}, the stages have unequal shares of full-attention layers, but each one's KV "
            "cache is sized and read at the whole model's share."
        )
    return found


def _merging(deployment: Deployment, states: Sequence[ServerState]) -> dict[str, str]:
    if not any(state.merged_decodes for state in states):
        return {}
    return {
        "merged_decodes": f'In job "{deployment.job.name}", a run of decodes does all its compute '
        "before all its collectives, so it meets other traffic and faults at shifted times."
    }
