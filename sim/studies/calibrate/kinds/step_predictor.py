"""Training steps: the constants of a software profile, and the step times that they give.

A replay is too slow to sit inside a least-squares loop. The loop runs on the step's relaxed
critical path, scaled for each run to match its latest replay.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from sim.collectives.planner import Planner
from sim.collectives.solo import SoloTimer
from sim.fabric.arrays import Bools, Floats
from sim.fabric.topology import Fabric
from sim.inputs.measurements.step_runs import StepRun
from sim.spec.errors import ScenarioError
from sim.spec.software import Generation, Software
from sim.studies.calibrate.fitter import Constant, FitProblem, fit, one_at_a_time
from sim.studies.calibrate.predictor import Predictor
from sim.studies.calibrate.profiles import (
    CONSTANTS,
    EXPERT_CONSTANTS,
    replay_job,
    software_of,
    with_constants,
)
from sim.studies.step_walker import FirstGroups, StepWalker
from sim.workloads.models.shapes import Cut, Stack
from sim.workloads.training.memory import churned, needed
from sim.workloads.training.step import Step, settle

_OVERHEAD = "memory_overhead"
_NOISE = 0.03
_INDEPENDENT_RUNS = 25
"""Runs of one source share their errors, so a source never weighs more than this many."""


def get_constant(software: Software, path: str) -> float:
    *parents, name = path.split(".")
    holder = software.generations.get(parents[1], Generation()) if parents else software
    return float(getattr(holder, name) or getattr(software, name))


def constant_at(path: str) -> Constant:
    return CONSTANTS[path.rpartition(".")[2]]


def fitted_paths(software: Software) -> list[str]:
    """The constants that the profile marks as fitted; in one that marks none, the first two."""
    names = list(CONSTANTS)
    marked = [
        path
        for path, source in software.sources.items()
        if source.basis == "fitted"
        and (path in names or (path.startswith("generations.") and path.endswith(tuple(names[:2]))))
    ]
    return sorted(marked, key=lambda path: names.index(path.rpartition(".")[2])) or names[:2]


class StepPredictor(Predictor[str]):
    """The runs of one profile. `tick` is called after each replay.

    By default they are held out by model, and the constants are those of `fitted_paths`. The runs
    of the `unfitted` sources are only predicted.
    """

    def __init__(
        self,
        runs: Sequence[StepRun],
        tick: Callable[[], None],
        groups: Sequence[str | None] | None = None,
        paths: Sequence[str] | None = None,
        unfitted: Collection[str] = (),
    ) -> None:
        self.runs, self.software, self._tick = runs, software_of(runs[0]), tick
        self.groups = groups or [run.model for run in runs]
        self.paths = fitted_paths(self.software) if paths is None else paths
        self.timed = np.array([run.sound and run.step_time_s > 0 for run in runs])
        """The runs whose times count."""
        self._fitted = self.timed & [run.source not in unfitted for run in runs]
        timers: dict[str, SoloTimer] = {}
        self._steps, self._first_groups = [], []
        for run in runs:
            cluster = run.scenario.cluster
            key = f"{cluster.system} {cluster.chips} {cluster.ranks_per_chip}"
            try:
                timers[key] = timers.get(key) or SoloTimer(Planner(Fabric(cluster)))
                step = settle(run.job, cluster, cluster.chips)
                first = FirstGroups(step.layout, timers[key], np.arange(step.layout.ranks))
                _walked_s(step, first)
            except ScenarioError as error:
                raise ScenarioError(f"{run.where}: {error}") from None
            self._steps.append(step)
            self._first_groups.append(first)
        self._stacks: list[dict[Cut, Stack]] = [{} for _ in runs]
        self._scales = np.ones(len(runs))
        self._walked: dict[Hashable, float] = {}

    def typical(self, used: Bools) -> dict[str, float]:
        return {path: constant_at(path).prior for path in self.paths}

    def fit(self, start: Mapping[str, float], used: Bools) -> dict[str, float]:
        """Dense runs, if there are any, set all constants but the experts' own.

        Mixtures of experts are predicted less well, and would drag the others to their bounds.
        """
        self._walked.clear()
        found = self._fit_memory(used) if _OVERHEAD in start else {}
        used, paths = used & self._fitted, [path for path in start if path != _OVERHEAD]
        routed = np.array([run.job.model.routed for run in self.runs], np.bool_)
        if (dense := used & ~routed).any():
            shared = [path for path in paths if path not in EXPERT_CONSTANTS]
            found |= self._fit({**start, **found}, shared, dense)
            used, paths = used & routed, [path for path in paths if path not in shared]
        return found | self._fit({**start, **found}, paths, used)

    def _fit(self, start: Mapping[str, float], paths: list[str], used: Bools) -> dict[str, float]:
        runs = list(compress(self.runs, used))
        counts = Counter(run.source for run in runs)
        problem = FitProblem(
            {path: constant_at(path)._replace(prior=start[path]) for path in paths},
            one_at_a_time(lambda trial: self._bounds({**start, **trial}, used)),
            np.array([run.step_time_s for run in runs]) / self._scales[used],
            _NOISE,
            np.array([min(_INDEPENDENT_RUNS / counts[run.source], 1) for run in runs]),
            robust_priors=False,
            independent_only=True,
        )
        return fit(problem)

    def fit_twice(self, start: Mapping[str, float]) -> dict[str, float]:
        """Fit to all runs, replay them there to correct the bound's scales, and fit again."""
        self.compare({**start, **self.fit(start, self.all_runs)}, self.all_runs)
        return self.fit(start, self.all_runs)

    def held_out_ratios(self, start: Mapping[str, float], folds: Sequence[Hashable]) -> Floats:
        """Each run's time over what a fit to the other folds predicts, once all are replayed."""
        predicted = np.zeros(len(self.runs))
        for fold in dict.fromkeys(compress(folds, self.timed)):
            held = np.array([other == fold for other in folds])
            predicted[held] = self._bounds({**start, **self.fit(start, ~held)}, held)
        measured = np.array([run.step_time_s for run in self.runs])
        ratios: Floats = measured[self.timed] / (predicted * self._scales)[self.timed]
        return ratios

    def compare(self, constants: Mapping[str, float], wanted: Bools) -> pd.DataFrame:
        software, rows = with_constants(self.software, constants), []
        for run in compress(self.runs, wanted):
            job = replay_job(run, software)
            rows.append(_row(run, float(job["step_time_s"]), float(job["memory_bytes"])))
            self._tick()
        frame = pd.DataFrame(rows)
        if wanted.all():
            self._scales = frame["predicted_s"].to_numpy() / self._bounds(constants, wanted)
        return frame

    def _fit_memory(self, used: Bools) -> dict[str, float]:
        """The allocator's overhead: the median of what the runs' measured peaks imply."""
        shares = []
        for run, step in compress(zip(self.runs, self._steps, strict=True), used):
            if run.sound and (peak := run.memory_bytes):
                stages = (needed(step, stage) for stage in range(step.layout.pp))
                shares.append(min((peak - sum(p.values())) / (churned(p) or 1) for p in stages))
        return {_OVERHEAD: float(f"{max(np.median(shares), 0.0):.3g}")} if shares else {}

    def _bounds(self, constants: Mapping[str, float], used: Bools) -> Floats:
        software = with_constants(self.software, constants)
        times = []
        for index in np.flatnonzero(used).tolist():
            # A fit returns to points it has seen, and some constants are for other chips.
            step = self._steps[index]
            own: list[object] = [[], ["generations", step.cluster.chip.generation]]
            key = (index, *(x for x in constants.items() if x[0].split(".")[:-1] in own))
            if key not in self._walked:
                job = step.job.model_copy(update={"software": software})
                changed = settle(job, step.cluster, step.cluster.chips, self._stacks[index])
                self._walked[key] = _walked_s(changed, self._first_groups[index])
            times.append(self._walked[key])
        return np.array(times)


def _walked_s(step: Step, groups: FirstGroups) -> float:
    return StepWalker(step, groups).relaxed_s(step)


def _row(run: StepRun, predicted_s: float, memory_bytes: float) -> dict[str, object]:
    cluster = run.scenario.cluster
    return {
        "run": run.name,
        "source": run.source,
        "system": cluster.system,
        "model": run.model,
        "software": software_of(run).name,
        "sound": run.sound,
        "chips": cluster.chips,
        "seq_len": run.job.seq_len,
        "global_batch": run.job.global_batch,
        "step_time_s": run.step_time_s,
        "predicted_s": predicted_s,
        "error": predicted_s / run.step_time_s - 1,
        "memory_bytes": run.memory_bytes or float("nan"),
        "predicted_memory_bytes": memory_bytes,
        "fits": memory_bytes * cluster.ranks_per_chip <= cluster.chip.memory,
    }
