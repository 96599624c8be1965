"""Fitting a software profile's constants to measured step times.

A replay is too slow to sit inside a least-squares loop. The loop runs on `least_step_time`, which
has the same kernels and collectives, scaled for each run by what a replay adds to it. The scales
are then taken again at the new constants, and the loop is run once more.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sim.api import run as simulate
from sim.collectives.planner import Planner
from sim.fabric.topology import Fabric
from sim.inputs.measurements.step_runs import StepRun
from sim.spec.base import Spec
from sim.spec.errors import ScenarioError
from sim.spec.software import Generation, Software
from sim.workloads.training.memory import churned, needed
from sim.workloads.training.sizing import least_step_time, solo_price
from sim.workloads.training.step import settle

Floats = NDArray[np.float64]
Tuned = TypeVar("Tuned", bound=Spec)
Constants = dict[str, float]
"""By their dotted paths in a profile."""


class Range(NamedTuple):
    typical: float
    """Where a fit that knows nothing of the stack starts, and is drawn to."""
    low: float
    high: float
    spread: float
    """How far stacks lie from `typical`: one standard deviation of the logarithm."""


_OVERHEAD = "memory_overhead"
RANGES = {
    "matmul_efficiency": Range(0.8, 0.02, 1.0, 0.3),
    "attention_efficiency": Range(0.45, 0.02, 1.0, 0.7),
    "narrow_efficiency": Range(0.85, 0.3, 1.0, 0.2),
    "host_time_per_layer": Range(3e-3, 1e-5, 0.1, 1.0),
    "host_time_per_peer": Range(1e-3, 1e-6, 0.02, 1.0),
    "elementwise_passes": Range(1.0, 0.1, 8.0, 0.6),
    "tp_overlap": Range(0.1, 0.002, 1.0, 1.5),
    "interference": Range(0.15, 0.005, 0.9, 0.8),
    "step_overhead": Range(0.02, 1e-4, 30.0, 1.5),
    "kernel_launch": Range(1e-5, 1e-7, 2e-3, 1.5),
    "half_rate_side": Range(64.0, 4.0, 4096.0, 1.0),
    "attention_backward": Range(2.5, 2.0, 6.0, 0.3),
    "jitter": Range(0.005, 1e-4, 0.1, 1.0),
    "memory_efficiency": Range(0.8, 0.1, 1.0, 0.2),
    "thrashing": Range(1.0, 0.01, 10.0, 1.0),
    _OVERHEAD: Range(0.25, 0.0, 3.0, 1.0),
}
"""The constants that can be fitted, in the order in which scarce data is spent on them."""

_NOISE = 0.03
"""The error that a run is expected to keep. Beyond it, a run's pull on the fit stops growing."""
_INDEPENDENT_RUNS = 25
"""Runs of one source share their errors, so it never weighs more than this many."""
_RUNS_EACH = 2
"""Each constant but the first needs this many different runs."""
_FAINTEST = 0.005
"""A constant is fitted only if a change by its spread moves the runs this much, in all, in a way
that no constant before it can."""


def get_constant(software: Software, path: str) -> float:
    *parents, name = path.split(".")
    holder = software.generations.get(parents[1], Generation()) if parents else software
    return float(getattr(holder, name) or getattr(software, name))


def with_constants(software: Tuned, constants: Mapping[str, float]) -> Tuned:
    """A profile, or a part of one, with these constants."""
    update: dict[str, Any] = {}
    for path, value in constants.items():
        key, *below = path.split(".")
        if below:
            generations = update.setdefault(key, dict(getattr(software, key)))
            old = generations.get(below[0], Generation())
            generations[below[0]] = old.model_copy(update={below[1]: value})
        else:
            update[key] = value
    return software.model_copy(update=update)


def range_of(path: str) -> Range:
    return RANGES[path.rpartition(".")[2]]


def fitted_paths(software: Software) -> list[str]:
    """The constants that the profile marks as fitted; in one that marks none, the first two."""
    names = list(RANGES)
    marked = [
        path
        for path, source in software.sources.items()
        if source.basis == "fitted"
        and (path in names or (path.startswith("generations.") and path.endswith(tuple(names[:2]))))
    ]
    return sorted(marked, key=lambda path: names.index(path.rpartition(".")[2])) or names[:2]


def software_of(run: StepRun) -> Software:
    return run.job.software or run.scenario.cluster.software


class Replay(NamedTuple):
    step_time_s: float
    memory_bytes: float


def replayed(run: StepRun, software: Software) -> Replay:
    """What `ultrasim run` gives for a run under this profile."""
    job = run.job.model_copy(update={"software": software})
    try:
        row = simulate(run.scenario.model_copy(update={"jobs": (job,)})).jobs.iloc[0]
    except ScenarioError as error:
        raise ScenarioError(f"{run.where}: {error}") from None
    if row["status"] != "finished":
        raise ScenarioError(f"{run.where}: the run cannot finish: {row['reason']}")
    return Replay(float(row["step_time_s"]), float(row["memory_bytes"]))


@dataclass(frozen=True)
class Fit:
    constants: Constants
    """Those that were fitted, to three figures."""
    left_alone: list[str]
    """Those on which the runs say too little."""


class Fitter:
    """Fits one profile to its runs, or to some of them."""

    def __init__(self, software: Software, runs: Sequence[StepRun], tick: Callable[[], None]):
        """`tick` is called after each replay."""
        self.software, self.runs, self._tick = software, runs, tick
        self.paths = fitted_paths(software)
        planners: dict[str, Planner] = {}
        self._steps, self._prices = [], []
        for run in runs:
            cluster = run.scenario.cluster
            key = f"{cluster.system} {cluster.chips} {cluster.ranks_per_chip}"
            try:
                planners[key] = planners.get(key) or Planner(Fabric(cluster))
                step = settle(run.job, cluster, cluster.chips)
                price = solo_price(step, planners[key])
                least_step_time(step, price)
            except ScenarioError as error:
                raise ScenarioError(f"{run.where}: {error}") from None
            self._steps.append(step)
            self._prices.append(price)
        self._scales = np.ones(len(runs))

    def rescale(self, constants: Constants) -> list[Replay]:
        """Replay every run at these constants, so that later fits know what the bound omits."""
        software = with_constants(self.software, constants)
        replays = []
        for run in self.runs:
            replays.append(replayed(run, software))
            self._tick()
        bounds = self._bounds(constants, range(len(self.runs)))
        self._scales = np.array([replay.step_time_s for replay in replays]) / bounds
        return replays

    def fit(self, prior: Constants, without: str | None = None) -> Fit:
        """The constants that best give the runs of every model but `without`, drawn to `prior`."""
        from scipy.optimize import least_squares

        rows = [index for index, run in enumerate(self.runs) if run.model != without]
        sizes = Counter(self.runs[index].source for index in rows)
        shares = [min(_INDEPENDENT_RUNS / sizes[self.runs[index].source], 1) for index in rows]
        measured = np.array([self.runs[index].step_time_s for index in rows]) / self._scales[rows]

        def errors(constants: Constants) -> Floats:
            logs: Floats = np.log(self._bounds(constants, rows) / measured)
            return logs

        found = self._fit_memory(rows)
        prior = prior | found
        timed = (path for path in self.paths if path != _OVERHEAD)
        start = {path: float(np.clip(prior[path], *range_of(path)[1:3])) for path in timed}
        free = _telling(start, lambda constants: errors(prior | constants))
        free = free[: max(len(set(self._bounds(prior, rows))) // _RUNS_EACH, 1)]
        centre = np.log([start[path] for path in free])
        spreads = np.array([range_of(path).spread for path in free])

        def constants_at(offsets: Floats) -> Constants:
            return dict(zip(free, np.exp(centre + offsets * spreads).tolist(), strict=True))

        def residuals(offsets: Floats) -> Floats:
            scaled = errors(prior | constants_at(offsets)) / _NOISE
            softened = scaled * np.sqrt(2 / (1 + np.sqrt(1 + scaled**2)))
            return np.concatenate([softened * np.sqrt(shares), offsets])

        if free:
            limits = np.log([range_of(path)[1:3] for path in free]).T
            low, high = (limits - centre) / spreads
            inside = np.clip(0.0, low + 1e-3, high - 1e-3)
            best = least_squares(residuals, inside, bounds=(low, high), ftol=1e-4, max_nfev=40)
            found |= constants_at(best.x)
        rounded = {path: float(f"{value:.3g}") for path, value in found.items()}
        return Fit(rounded, [path for path in self.paths if path not in found])

    def _fit_memory(self, rows: Sequence[int]) -> Constants:
        """The allocator's overhead is the median of what the runs' fullest stages show."""
        shares = []
        for row in rows if _OVERHEAD in self.paths else ():
            if peak := self.runs[row].memory_bytes:
                stages = (needed(self._steps[row], s) for s in range(self._steps[row].layout.pp))
                shares.append(min((peak - sum(p.values())) / (churned(p) or 1) for p in stages))
        return {_OVERHEAD: max(float(np.median(shares)), 0.0)} if shares else {}

    def _bounds(self, constants: Constants, rows: Sequence[int]) -> Floats:
        software = with_constants(self.software, constants)
        return np.array(
            [
                least_step_time(replace(self._steps[row], software=software), self._prices[row])
                for row in rows
            ]
        )


def _telling(start: Constants, errors: Callable[[Constants], Floats]) -> list[str]:
    """The constants that the runs can tell from each other."""
    base = errors(start)
    kept: dict[str, Floats] = {}
    for path, value in start.items():
        effect = errors(start | {path: value * np.exp(range_of(path).spread)}) - base
        for direction in kept.values():
            effect -= direction * (direction @ effect)
        if (size := float(np.linalg.norm(effect))) > _FAINTEST:
            kept[path] = effect / size
    return list(kept)


def typical(software: Software) -> Constants:
    """A prior that has seen no measurement."""
    return {path: range_of(path).typical for path in fitted_paths(software)}
