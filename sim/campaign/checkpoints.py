"""When to save, and the storage that all saves share."""

import math
from typing import NamedTuple

from simpy import Environment, Event

from sim.campaign.submissions import Submission
from sim.spec.cluster import Storage
from sim.spec.errors import ScenarioError


def daly_interval(cost_s: float, mtbf_s: float) -> float:
    """Daly's higher-order optimum for the running time between saves that each cost `cost_s`."""
    if cost_s >= 2 * mtbf_s or mtbf_s == math.inf:
        return mtbf_s
    ratio = cost_s / (2 * mtbf_s)
    return math.sqrt(2 * cost_s * mtbf_s) * (1 + math.sqrt(ratio) / 3 + ratio / 9) - cost_s


class Routine(NamedTuple):
    """A job's checkpoints with every `auto` settled."""

    interval_s: float
    save_s: float
    """With the storage to itself."""
    stall_s: float
    """How long each stops the job, likewise."""
    restart_s: float
    state_bytes: float


def routine(submission: Submission, storage: Storage | None, stop_rate: float) -> Routine:
    """Settle a job's checkpoints, given how often failures stop it."""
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
            restart = size / (storage.read_bandwidth or storage.write_bandwidth)
    if checkpoint is None:
        return Routine(math.inf, 0.0, 0.0, float(restart), size)
    stall = checkpoint.stall if checkpoint.background else float(save)
    interval = checkpoint.interval
    if interval == "auto":
        interval = daly_interval(stall, 1 / stop_rate if stop_rate else math.inf)
        interval = max(interval, float(save) if checkpoint.background else 0.0)
    return Routine(interval, float(save), stall, float(restart), size)


def _state_bytes(submission: Submission, at: tuple[str, str]) -> float:
    job = submission.job
    if job.checkpoint and job.checkpoint.size is not None:
        return job.checkpoint.size
    if job.kind == "fixed":
        message = f"a fixed job has no model, so `{at[1]}: auto` needs `checkpoint.size`."
        raise ScenarioError(f"{message} Add that, or give a time.", (*submission.at, *at))
    return submission.template.state_bytes if submission.template else 0.0


class Channel:
    """Bandwidth that the transfers under way share equally."""

    def __init__(self, env: Environment, bandwidth: float) -> None:
        self._env, self._bandwidth = env, bandwidth
        self._left: dict[Event, float] = {}
        self._since = 0.0
        self._timer: Event | None = None

    def transfer(self, size_bytes: float) -> Event:
        """An event for when the last byte has moved."""
        self._advance()
        done = self._env.event()
        self._left[done] = size_bytes
        self._plan()
        return done

    def cancel(self, done: Event) -> None:
        if done in self._left:
            self._advance()
            del self._left[done]
            self._plan()

    def _advance(self) -> None:
        moved = (self._env.now - self._since) * self._bandwidth / max(len(self._left), 1)
        self._left = {done: left - moved for done, left in self._left.items()}
        self._since = self._env.now

    def _plan(self) -> None:
        self._timer = None
        if self._left:
            first = max(min(self._left.values()), 0.0)
            self._timer = self._env.timeout(first * len(self._left) / self._bandwidth)
            self._timer.callbacks.append(self._ring)

    def _ring(self, timer: Event) -> None:
        if timer is self._timer:
            self._advance()
            least = max(min(self._left.values()), 0.0)
            for done in [done for done, left in self._left.items() if left <= least]:
                del self._left[done]
                done.succeed()
            self._plan()
