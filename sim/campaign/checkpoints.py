"""How often a job saves and what that costs, with each `auto` worked out."""

import math
from collections.abc import Callable
from typing import NamedTuple

from sim.campaign.storage import read_bandwidth
from sim.campaign.submissions import Submission
from sim.spec.cluster import Storage
from sim.spec.errors import ScenarioError


def daly_interval(cost_s: float, mtbf_s: float) -> float:
    """Daly's higher-order optimum for the running time between saves that each cost `cost_s`."""
    if cost_s >= 2 * mtbf_s or mtbf_s == math.inf:
        return mtbf_s
    ratio = cost_s / (2 * mtbf_s)
    return math.sqrt(2 * cost_s * mtbf_s) * (1 + math.sqrt(ratio) / 3 + ratio / 9) - cost_s


class CheckpointPlan(NamedTuple):
    """A job's checkpoint settings, as numbers. Times are for a job with the storage to itself."""

    interval_s: float
    """Infinite if it makes no checkpoints."""
    save_s: float
    stall_s: float
    """How long each save stops the job."""
    restart_s: float
    state_bytes: float


def plan_checkpoints(
    submission: Submission, storage: Storage | None, crash_rate: Callable[[int], float]
) -> CheckpointPlan:
    """`crash_rate` says how often failures crash a job of so many chips."""
    checkpoint, restart = submission.job.checkpoint, submission.job.recovery.restart
    save = checkpoint.save if checkpoint else 0.0
    size = 0.0
    if "auto" in (save, restart):
        at = ("checkpoint", "save") if save == "auto" else ("recovery", "restart")
        size = _state_bytes(submission, at)
        if storage is None:
            message = f"`{at[1]}: auto` needs the cluster's `storage`. Add that, or give a time."
            raise ScenarioError(message, (*submission.at, *at))
        if save == "auto":
            save = size / storage.write_bandwidth
        if restart == "auto":
            restart = size / read_bandwidth(storage)
    if checkpoint is None:
        return CheckpointPlan(math.inf, 0.0, 0.0, float(restart), size)
    stall = checkpoint.stall if checkpoint.background else float(save)
    interval = checkpoint.interval
    if interval == "auto":
        rate = crash_rate(submission.chips)
        interval = daly_interval(stall, 1 / rate if rate else math.inf)
        interval = max(interval, float(save) if checkpoint.background else 0.0)
    return CheckpointPlan(interval, float(save), stall, float(restart), size)


def _state_bytes(submission: Submission, at: tuple[str, str]) -> float:
    job = submission.job
    if job.checkpoint and job.checkpoint.size is not None:
        return job.checkpoint.size
    if job.kind == "fixed":
        message = f"a fixed job has no model, so `{at[1]}: auto` needs `checkpoint.size`."
        raise ScenarioError(f"{message} Add that, or give a time.", (*submission.at, *at))
    return submission.template.state_bytes if submission.template else 0.0
