"""What the kinds that fit a software profile share: its constants by dotted path, and replays."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import pandas as pd

from sim.api import run as simulate
from sim.inputs.measurements.serving_runs import InferenceRun
from sim.inputs.measurements.step_runs import StepRun
from sim.spec.base import Spec
from sim.spec.errors import ScenarioError
from sim.spec.software import Generation, Software

ProfilePart = TypeVar("ProfilePart", bound=Spec)
MeasuredJob = TypeVar("MeasuredJob", bound=StepRun | InferenceRun)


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
            old = generations.get(below[0], Generation())
            generations[below[0]] = old.model_copy(update={below[1]: value})
        else:
            update[key] = value
    return software.model_copy(update=update)


def replay_job(run: StepRun | InferenceRun, software: Software) -> "pd.Series[Any]":
    """The row of `jobs` that `ultrasim run` gives for a run under this profile."""
    job = run.job.model_copy(update={"software": software})
    try:
        row = simulate(run.scenario.model_copy(update={"jobs": (job,)})).jobs.iloc[0]
    except ScenarioError as error:
        raise ScenarioError(f"{run.where}: {error}") from None
    if row["status"] != "finished":
        raise ScenarioError(f"{run.where}: the run cannot finish: {row['reason']}")
    return row


def calibrated_keys(
    software: Software, fitted: Iterable[str], runs: Sequence[MeasuredJob], noun: str
) -> dict[str, Any]:
    """A profile's keys under a new name, with the runs as the source of the `fitted` paths."""
    keys = software.model_dump(mode="json", exclude_defaults=True)
    keys["name"] = f"{software.name.removesuffix('-calibrated')}-calibrated"
    files = ", ".join(dict.fromkeys(run.source for run in runs))
    for path in fitted:
        source = {"basis": "fitted", "source": f"ultrasim calibrate, to the {noun} of {files}"}
        keys.setdefault("sources", {})[path] = source
    return keys
