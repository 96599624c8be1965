"""Serving: a profile's `serving` constants, and the token times that they give.

The constants change only compute. So each run is replayed once to find what communication adds, and
the least-squares loop adds that to a walk of the same programs in which calls take no time.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from sim.fabric.arrays import Bools, Floats
from sim.inputs.measurements.serving_runs import InferenceRun
from sim.spec.software import ServingGeneration, Software
from sim.studies.calibrate.fitter import Constant, FitProblem, fit, one_at_a_time
from sim.studies.calibrate.predictor import Predictor
from sim.studies.calibrate.profiles import replay_job, software_of, with_constants
from sim.studies.serving_walker import ServingWalker
from sim.workloads.serving.costs import serving_profile

CONSTANTS = {
    "memory_efficiency": Constant(0.8, 0.05, 1.0, 0.3),
    "matmul_efficiency": Constant(0.7, 0.02, 1.0, 0.5),
    "attention_efficiency": Constant(0.4, 0.005, 1.0, 1.0),
    "layer_overhead": Constant(5e-5, 1e-7, 0.01, 1.5),
    "iteration_overhead": Constant(1e-3, 1e-6, 0.1, 1.5),
}
"""With values typical of all software as their priors."""

_NOISE = 0.1
_TIMES = ("ttft", "tpot")
_FEWEST_RUNS = 4
"""A shipped profile gets no compute efficiencies for a generation of chip with fewer runs."""


class ServingPredictor(Predictor[str]):
    """The runs of one profile, held out by model. `tick` is called after each replay.

    Constants are named by their paths under `serving`. Arrays have a row for each run, with its
    time to the first token and its time per output token.
    """

    def __init__(self, runs: Sequence[InferenceRun], tick: Callable[[], None]) -> None:
        self.runs, self.software, self._tick = runs, software_of(runs[0]), tick
        self.groups = [run.job.model.name for run in runs]
        self.measured = np.array([(run.ttft_s, run.tpot_s) for run in runs], dtype=np.float64)
        self._present_times = self._replay({}, self.all_runs)

    def typical(self, used: Bools) -> dict[str, float]:
        paths = present_constants(well_measured(list(compress(self.runs, used))))
        return {path: constant_at(path).prior for path in paths}

    def fit(self, start: Mapping[str, float], used: Bools) -> dict[str, float]:
        known = np.isfinite(measured := self.measured[used])
        communication = self._present_times[used] - self._compute({}, used)
        problem = FitProblem(
            {path: constant_at(path)._replace(prior=value) for path, value in start.items()},
            one_at_a_time(lambda trial: (self._compute(trial, used) + communication)[known]),
            measured[known],
            _NOISE,
        )
        return fit(problem)

    def compare(self, constants: Mapping[str, float], wanted: Bools) -> pd.DataFrame:
        predicted = self._replay(constants, wanted) if constants else self._present_times[wanted]
        frame = pd.DataFrame(
            {
                "source": run.source,
                "system": run.scenario.cluster.system,
                "model": run.job.model.name,
                "batch": run.job.max_batch,
                "prompt_tokens": run.job.requests.prompt_tokens,
                "output_tokens": run.job.requests.output_tokens,
                "ttft_s": run.ttft_s or np.nan,
                "tpot_s": run.tpot_s or np.nan,
            }
            for run in compress(self.runs, wanted)
        )
        for stem, times in zip(_TIMES, predicted.T, strict=True):
            frame[f"predicted_{stem}_s"] = times
            frame[f"{stem}_error"] = times / frame[f"{stem}_s"] - 1
        return frame

    def _replay(self, constants: Mapping[str, float], wanted: Bools) -> Floats:
        software, times = with_serving_constants(self.software, constants), []
        for run in compress(self.runs, wanted):
            job = replay_job(run, software)
            times.append([job[f"{stem}_s"] for stem in _TIMES])
            self._tick()
        return np.array(times)

    @cached_property
    def _walkers(self) -> list[ServingWalker]:
        return [ServingWalker(run.job, run.scenario.cluster) for run in self.runs]

    def _compute(self, constants: Mapping[str, float], used: Bools) -> Floats:
        software = with_serving_constants(self.software, constants)
        return np.array([walker.token_times(software) for walker in compress(self._walkers, used)])


def constant_at(path: str) -> Constant:
    return CONSTANTS[path.rpartition(".")[2]]


def present_constants(runs: Sequence[InferenceRun]) -> dict[str, float]:
    """The constants that the runs depend on, by their paths under `serving`."""
    constants = {}
    for generation, run in {run.scenario.cluster.chip.generation: run for run in runs}.items():
        profile = serving_profile(software_of(run), generation)
        for name in CONSTANTS:
            own = generation and name in ServingGeneration.model_fields
            value = getattr(profile if hasattr(profile, name) else profile.serving, name)
            constants[f"generations.{generation}.{name}" if own else name] = value
    return constants


def well_measured(runs: Sequence[InferenceRun]) -> list[InferenceRun]:
    """The runs on those generations of chip that have enough for constants of their own."""
    counts = Counter(run.scenario.cluster.chip.generation for run in runs)
    return [run for run in runs if counts[run.scenario.cluster.chip.generation] >= _FEWEST_RUNS]


def with_serving_constants(software: Software, constants: Mapping[str, float]) -> Software:
    return software.model_copy(update={"serving": with_constants(software.serving, constants)})
