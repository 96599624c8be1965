"""Predicted against measured serving times, and a profile's `serving` constants fitted to them.

The constants move only compute. So each run is replayed once to find what communication adds, and
the least-squares loop adds that to the compute of a typical prefill and a typical decode.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sim.api import run as simulate
from sim.inputs.files.text import read_text
from sim.inputs.measurements.serving_runs import InferenceRun, read_inference_runs
from sim.inputs.scenarios import catalog
from sim.spec.base import Progress
from sim.spec.errors import ScenarioError
from sim.spec.software import Generation, Software
from sim.studies.calibrate.step_accuracy import ticker
from sim.studies.calibrate.step_calibration import Profile, with_value
from sim.studies.calibrate.step_fit import Constants, Floats, Range, with_constants
from sim.workloads.serving.batching import Batch, Batcher, RequestQueue
from sim.workloads.serving.costs import serving_profile, stages
from sim.workloads.serving.deployment import deploy

RANGES = {
    "memory_efficiency": Range(0.8, 0.05, 1.0, 0.3),
    "matmul_efficiency": Range(0.7, 0.02, 1.0, 0.5),
    "attention_efficiency": Range(0.4, 0.005, 1.0, 1.0),
    "layer_overhead": Range(5e-5, 1e-7, 0.01, 1.5),
    "iteration_overhead": Range(1e-3, 1e-6, 0.1, 1.5),
}
_NOISE = 0.1
"""The error that a run is expected to keep. Beyond it, a run's pull on the fit stops growing."""
_TIMES = ("ttft", "tpot")
_FEWEST_RUNS = 4
"""A shipped profile gets no compute efficiencies for a generation of chip with fewer runs."""


def shipped_runs() -> list[InferenceRun]:
    return read_inference_runs(catalog.shipped("analysis/measurements/inference.csv"))[0]


def predict(
    runs: Sequence[InferenceRun], *, cross_validated: bool = False, progress: Progress | None = None
) -> pd.DataFrame:
    """One row a run. Held out, it is replayed with constants fitted afresh to the other models."""
    tick = ticker(progress, "Replaying measured batches", len(runs) * (1 + cross_validated))
    frames = []
    for group in _by_profile(runs):
        fitter = _Fitter(group, tick)
        frame = _compared(group, fitter.replays)
        if cross_validated:
            models = dict.fromkeys(run.job.model.name for run in group)
            folds = {model: fitter.fit_afresh(without=model) for model in models}
            held_out = np.array([_replayed(run, folds[run.job.model.name], tick) for run in group])
            for stem, times in zip(_TIMES, held_out.T, strict=True):
                frame[f"held_out_{stem}_s"] = times
                frame[f"held_out_{stem}_error"] = times / frame[f"{stem}_s"] - 1
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def error_table(frame: pd.DataFrame) -> pd.DataFrame:
    """The median absolute errors of each model and, if there are several, of all."""
    if frame["model"].nunique() > 1:
        frame = pd.concat([frame, frame.assign(model="all")], ignore_index=True)
    errors = frame.filter(like="error").abs().groupby(frame["model"], sort=False)
    table = errors.median().add_prefix("median_")
    table.insert(0, "runs", errors.size())
    return table.reset_index()


def calibrate(runs: Sequence[InferenceRun], progress: Progress | None = None) -> Profile:
    """Move the `serving` constants of the runs' profile as far as the runs ask."""
    if len(groups := _by_profile(runs)) > 1:
        raise ScenarioError(
            f"the runs use the profiles {', '.join(group[0].software.name for group in groups)}. "
            "One is fitted at a time: split the file, or name one for all with --software."
        )
    software, tick = runs[0].software, ticker(progress, "Fitting serving times", 2 * len(runs))
    present = _present(runs)
    fitter = _Fitter(runs, tick)
    constants = fitter.fit({path: x or _range(path).typical for path, x in present.items()})
    after = np.array([_replayed(run, constants, tick) for run in runs])

    keys = _with_constants(software, constants).model_dump(mode="json", exclude_defaults=True)
    keys["name"] = f"{software.name.removesuffix('-calibrated')}-calibrated"
    keys["serving"]["measured_on"] = _chips(runs)
    files = ", ".join(dict.fromkeys(run.source for run in runs))
    source = {"basis": "fitted", "source": f"ultrasim calibrate, to the batches of {files}"}
    moved = {}
    for name, value in constants.items():
        keys.setdefault("sources", {})[f"serving.{name}"] = source
        moved[f"serving.{name}"] = _written(name, present[name]), _written(name, value)
    notes = []
    if (count := int(np.isfinite(fitter.measured).sum())) < 2 * len(RANGES):
        notes.append(
            f"{count} times cannot tell {len(RANGES)} constants apart, so trust the profile only "
            "near these runs. Add other batch sizes and prompt lengths."
        )
    return Profile(keys, _compared(runs, fitter.replays), _compared(runs, after), moved, notes)


def refit_catalog(progress: Progress | None = None) -> dict[Path, str]:
    """The text of each shipped profile that has runs, with constants fitted from nothing."""
    runs, texts = shipped_runs(), {}
    tick = ticker(progress, "Fitting serving times", len(runs))
    for group in _by_profile(runs):
        path = catalog.entries("software")[group[0].software.name]
        constants, chips = _Fitter(group, tick).fit_afresh(), ", ".join(_chips(_telling(group)))
        text = with_value(read_text(path), "serving.measured_on", f"[{chips}]")
        for name, value in constants.items():
            text = with_value(text, f"serving.{name}", _written(name, value))
        texts[path] = text
    return texts


class _Fitter:
    """The runs of one profile. Arrays have a row for each run, with its ttft and its tpot."""

    def __init__(self, runs: Sequence[InferenceRun], tick: Callable[[], None]) -> None:
        self.runs = runs
        self.measured = np.array([(run.ttft_s, run.tpot_s) for run in runs], dtype=np.float64)
        self.replays = np.array([_replayed(run, {}, tick) for run in runs])
        self._computes = [_typical_computes(run) for run in runs]
        self._added = self.replays - self._compute({})

    def _compute(self, constants: Constants) -> Floats:
        software = _with_constants(self.runs[0].software, constants)
        return np.array([compute(software) for compute in self._computes])

    def fit_afresh(self, without: str | None = None) -> Constants:
        """Constants that owe nothing to the profile's present ones."""
        runs = [run for run in self.runs if run.job.model.name != without]
        prior = {path: _range(path).typical for path in _present(_telling(runs))}
        return self.fit(prior, without) if prior else {}

    def fit(self, prior: Constants, without: str | None = None) -> Constants:
        """The constants that best give the runs of every model but `without`, drawn to `prior`."""
        from scipy.optimize import least_squares

        others = np.array([run.job.model.name != without for run in self.runs])
        used = np.isfinite(self.measured) & others[:, None]
        _, low, high, spread = np.array([_range(path) for path in prior]).T
        centre = np.clip(list(prior.values()), low * 1.001, high / 1.001)

        def constants_at(offsets: Floats) -> Constants:
            return dict(zip(prior, (centre * np.exp(offsets * spread)).tolist(), strict=True))

        def residuals(offsets: Floats) -> Floats:
            times = np.maximum(self._compute(constants_at(offsets)) + self._added, 1e-12)
            return np.concatenate([np.log(times / self.measured)[used] / _NOISE, offsets])

        bounds = np.log(low / centre) / spread, np.log(high / centre) / spread
        best = least_squares(residuals, 0 * centre, bounds=bounds, loss="soft_l1", ftol=1e-5)
        return {name: float(f"{value:.3g}") for name, value in constants_at(best.x).items()}


def _typical_computes(run: InferenceRun) -> Callable[[Software], tuple[float, float]]:
    """Gives the compute up to the middle request's first token, and that of a decode halfway."""
    cluster = run.scenario.cluster
    deployment = deploy(run.job, cluster, cluster.chips, 0)
    demand = deployment.demand.share(0, deployment.servers)
    batcher = Batcher(RequestQueue(demand), deployment.limits, deployment.footprint)
    count, prefills = len(demand.prompt), list[Batch]()
    while sum(len(batch.first_tokens) for batch in prefills) <= count // 2 and (
        batch := batcher.propose(0)
    ):
        batcher.commit(batch)
        prefills.append(batch)
    halfway = demand.final[0] - (0 if deployment.footprint.padded else demand.output[0] / 2)
    decode = Batch(count, count * deployment.footprint.of(halfway), 0, [], count, count)

    def compute(software: Software) -> tuple[float, float]:
        costs = stages(
            run.job.model_copy(update={"software": software}), cluster, deployment.layout
        )
        ttft_s = sum(stage.first_s(batch) for stage in costs for batch in prefills)
        return ttft_s, sum(stage.first_s(decode) for stage in costs)

    return compute


def _range(path: str) -> Range:
    return RANGES[path.rpartition(".")[2]]


def _present(runs: Sequence[InferenceRun]) -> Constants:
    """The constants that the runs depend on, by their paths under `serving`."""
    constants = {}
    for generation, run in {run.scenario.cluster.chip.generation: run for run in runs}.items():
        profile = serving_profile(run.software, generation)
        for name in RANGES:
            own = generation and name in Generation.model_fields
            value = getattr(profile if hasattr(profile, name) else profile.serving, name)
            constants[f"generations.{generation}.{name}" if own else name] = value
    return constants


def _telling(runs: Sequence[InferenceRun]) -> list[InferenceRun]:
    counts = Counter(run.scenario.cluster.chip.generation for run in runs)
    return [run for run in runs if counts[run.scenario.cluster.chip.generation] >= _FEWEST_RUNS]


def _with_constants(software: Software, constants: Constants) -> Software:
    return software.model_copy(update={"serving": with_constants(software.serving, constants)})


def _replayed(run: InferenceRun, constants: Constants, tick: Callable[[], None]) -> list[float]:
    """The ttft and the tpot that `ultrasim run` gives with these constants."""
    job = run.job.model_copy(update={"software": _with_constants(run.software, constants)})
    try:
        row = simulate(run.scenario.model_copy(update={"jobs": (job,)})).jobs.iloc[0]
    except ScenarioError as error:
        raise ScenarioError(f"{run.where}: {error}") from None
    if row["status"] != "finished":
        raise ScenarioError(f"{run.where}: the batch cannot finish: {row['reason']}")
    tick()
    return [row[f"{stem}_s"] for stem in _TIMES]


def _compared(runs: Sequence[InferenceRun], replays: Floats) -> pd.DataFrame:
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
        for run in runs
    )
    for stem, times in zip(_TIMES, replays.T, strict=True):
        frame[f"predicted_{stem}_s"] = times
        frame[f"{stem}_error"] = times / frame[f"{stem}_s"] - 1
    return frame


def _by_profile(runs: Sequence[InferenceRun]) -> list[list[InferenceRun]]:
    groups = defaultdict(list)
    for run in runs:
        groups[run.software.model_dump_json()].append(run)
    return list(groups.values())


def _chips(runs: Sequence[InferenceRun]) -> list[str]:
    return sorted({run.scenario.cluster.chip.name for run in runs})


def _written(name: str, value: float) -> str:
    return f"{value * 1e6:.4g} us" if name.endswith("overhead") else f"{value * 100:.4g}%"
