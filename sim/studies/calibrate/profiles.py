"""What the kinds that fit a software profile share: its constants by dotted path, and replays."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import pandas as pd

from sim.api import run as simulate
from sim.inputs.measurements.kernel_runs import KernelRun
from sim.inputs.measurements.serving_runs import InferenceRun
from sim.inputs.measurements.step_runs import StepRun
from sim.spec.base import Spec
from sim.spec.errors import ScenarioError
from sim.spec.scenario import Scenario
from sim.spec.software import CALIBRATED, Generation, ServingGeneration, Software
from sim.studies.calibrate.fitter import Constant

ProfilePart = TypeVar("ProfilePart", bound=Spec)
MeasuredJob = TypeVar("MeasuredJob", bound=StepRun | InferenceRun)

CONSTANTS = {
    "matmul_efficiency": Constant(0.8, 0.02, 1.0, 0.3),
    "attention_efficiency": Constant(0.45, 0.02, 1.0, 0.7),
    "narrow_efficiency": Constant(0.85, 0.3, 1.0, 0.2),
    "host_time_per_layer": Constant(3e-3, 1e-5, 0.1, 1.0),
    "host_time_per_peer": Constant(1e-3, 1e-6, 0.02, 1.0),
    "host_time_per_routed_layer": Constant(1e-2, 1e-5, 0.1, 1.0),
    "router_spread": Constant(0.1, 0.001, 2.0, 1.0),
    "elementwise_passes": Constant(1.0, 0.1, 8.0, 0.6),
    "tp_overlap": Constant(0.1, 0.002, 1.0, 1.5),
    "interference": Constant(0.15, 0.005, 0.9, 0.8),
    "step_overhead": Constant(0.02, 1e-4, 30.0, 1.5),
    "kernel_launch": Constant(1e-5, 1e-7, 2e-3, 1.5),
    "half_rate_side": Constant(64.0, 4.0, 4096.0, 1.0),
    "attention_backward": Constant(2.5, 2.0, 6.0, 0.3),
    "jitter": Constant(0.005, 1e-4, 0.1, 1.0),
    "memory_efficiency": Constant(0.8, 0.1, 1.0, 0.2),
    "elementwise_efficiency": Constant(0.5, 0.02, 1.0, 1.0),
    "thrashing": Constant(1.0, 0.01, 10.0, 1.0),
    "memory_overhead": Constant(0.25, 0.0, 3.0, 1.0),
}
"""The constants that can be fitted, with values typical of all software as their priors. With few
runs, the earlier ones are fitted first."""
EXPERT_CONSTANTS = ("host_time_per_routed_layer", "router_spread")
"""Those that only mixtures of experts depend on."""
_TIMES = (
    "host_time_per_layer",
    "host_time_per_routed_layer",
    "host_time_per_peer",
    "step_overhead",
    "kernel_launch",
)


def written(path: str, value: float) -> str | float:
    """A constant of training as a profile's file has it."""
    if path.rpartition(".")[2] not in _TIMES:
        return value
    return f"{value * 1e3:.4g} ms" if value >= 1e-3 else f"{value * 1e6:.4g} us"


def software_of(run: StepRun | InferenceRun) -> Software:
    return run.job.software or run.scenario.cluster.software


def by_profile(runs: Iterable[MeasuredJob]) -> list[list[MeasuredJob]]:
    groups = defaultdict(list)
    for run in runs:
        groups[software_of(run).model_dump_json()].append(run)
    return list(groups.values())


def only_profile(runs: Sequence[MeasuredJob]) -> Software:
    """The profile that all the runs use."""
    if len(groups := by_profile(runs)) > 1:
        names = ", ".join(software_of(group[0]).name for group in groups)
        raise ScenarioError(
            f"the runs use {len(groups)} software profiles ({names}), and one is fitted at a time. "
            "Split the file, or name one for all with --software."
        )
    return software_of(runs[0])


def with_constants(software: ProfilePart, constants: Mapping[str, float]) -> ProfilePart:
    """A profile, or its `serving` part, with these constants. They are not validated."""
    update: dict[str, Any] = {}
    for path, value in constants.items():
        key, *below = path.split(".")
        if below:
            generations = update.setdefault(key, dict(getattr(software, key)))
            blank = Generation() if isinstance(software, Software) else ServingGeneration()
            old = generations.get(below[0], blank)
            generations[below[0]] = old.model_copy(update={below[1]: value})
        else:
            update[key] = value
    return software.model_copy(update=update)


def replay_job(run: StepRun | InferenceRun, software: Software) -> "pd.Series[Any]":
    """The row of `jobs` that `ultrasim run` gives for a run under this profile."""
    try:
        row = simulate(_scenario_under(run, software)).jobs.iloc[0]
    except ScenarioError as error:
        raise ScenarioError(f"{run.where}: {error}") from None
    if row["status"] != "finished":
        raise ScenarioError(f"{run.where}: the run cannot finish: {row['reason']}")
    return row


def calibrated_keys(
    software: Software,
    fitted: Iterable[str],
    runs: Sequence[KernelRun | StepRun | InferenceRun],
    noun: str,
) -> dict[str, Any]:
    """A profile's keys under a new name, with the runs as the source of the `fitted` paths."""
    keys = software.model_dump(mode="json", exclude_defaults=True)
    keys["name"] = software.name.removesuffix(CALIBRATED) + CALIBRATED
    files = ", ".join(dict.fromkeys(run.source for run in runs))
    for path in fitted:
        source = {"basis": "fitted", "source": f"ultrasim calibrate, to the {noun} of {files}"}
        keys.setdefault("sources", {})[path] = source
    return keys


def with_software(run: StepRun, software: Software) -> StepRun:
    return replace(run, scenario=_scenario_under(run, software))


def _scenario_under(run: StepRun | InferenceRun, software: Software) -> Scenario:
    job = run.job.model_copy(update={"software": software})
    return run.scenario.model_copy(update={"jobs": (job,)})
