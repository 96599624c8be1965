"""Software profiles made from measured step times: a user's, and the shipped ones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from sim.inputs.files.text import read_text
from sim.inputs.measurements.step_runs import StepRun
from sim.inputs.scenarios import catalog
from sim.spec.base import Progress
from sim.spec.errors import ScenarioError
from sim.studies.calibrate.step_accuracy import (
    FITTED_TABLES,
    by_profile,
    compared,
    shipped_runs,
    ticker,
)
from sim.studies.calibrate.step_fit import (
    Constants,
    Fit,
    Fitter,
    fitted_paths,
    get_constant,
    software_of,
    typical,
)

_POOR = 0.15
_TIMES = ("host_time_per_layer", "host_time_per_peer", "step_overhead", "kernel_launch")


@dataclass(frozen=True)
class Profile:
    keys: dict[str, Any]
    """The keys of a file that stands alone."""
    before: pd.DataFrame
    after: pd.DataFrame
    constants: dict[str, tuple[str, str]]
    """The old and the new value of each that was fitted."""
    notes: list[str]


def calibrate(runs: Sequence[StepRun], progress: Progress | None = None) -> Profile:
    """Move the runs' profile from its present constants as far as the runs ask."""
    groups = by_profile(runs)
    if len(groups) > 1:
        names = ", ".join(software_of(group[0]).name for group in groups)
        raise ScenarioError(
            f"the runs use {len(groups)} software profiles ({names}), and one is fitted at a time. "
            "Split the file, or name one for all with --software."
        )
    software = software_of(runs[0])
    prior = {path: get_constant(software, path) for path in fitted_paths(software)}
    fitter = Fitter(software, runs, ticker(progress, "Fitting step times", 3 * len(runs)))
    before = fitter.rescale({})
    fit = _converged(fitter, prior)
    after = fitter.rescale(fit.constants)

    profile = software.model_dump(mode="json", exclude_defaults=True)
    profile["name"] = f"{software.name.removesuffix('-calibrated')}-calibrated"
    profile["description"] = f"The {software.name} profile, fitted to measured step times"
    profile["measured_on"] = _largest_runs(runs)
    for path, value in fit.constants.items():
        *parents, name = path.split(".")
        holder = profile
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[name] = _written(path, value)
        files = ", ".join(dict.fromkeys(run.source for run in runs))
        source = {"basis": "fitted", "source": f"ultrasim calibrate, to the runs of {files}"}
        profile.setdefault("sources", {})[path] = source
    notes = [
        f"{path} is left at {_written(path, prior[path])}: the runs say too little about it."
        for path in fit.left_alone
    ]
    errors = compared(runs, after)
    if errors["error"].abs().mean() > _POOR:
        notes.append(
            f"The runs are still more than {_POOR:.0%} off. Check the system, the precision, and "
            "that degrees count ranks: on Neuron, give ranks_per_chip."
        )
    moved = {
        path: (str(_written(path, prior[path])), str(_written(path, value)))
        for path, value in fit.constants.items()
    }
    return Profile(profile, compared(runs, before), errors, moved, notes)


def refit_catalog(progress: Progress | None = None) -> dict[Path, str]:
    return refit_profiles(shipped_runs(FITTED_TABLES), progress)


def refit_profiles(runs: Sequence[StepRun], progress: Progress | None = None) -> dict[Path, str]:
    """The text of the runs' shipped profiles, with constants that owe nothing to their last."""
    tick = ticker(progress, "Fitting software profiles", len(runs))
    texts = {}
    for group in by_profile(runs):
        software = software_of(group[0])
        prior = typical(software)
        constants = prior | _converged(Fitter(software, group, tick), prior).constants
        path = catalog.entries("software")[software.name]
        text = read_text(path)
        for key, value in constants.items():
            text = with_value(text, key, _written(key, value))
        sizes = ", ".join(f"{chip}: {n}" for chip, n in _largest_runs(group).items())
        texts[path] = with_value(text, "measured_on", f"{{{sizes}}}")
    return texts


def _converged(fitter: Fitter, prior: Constants) -> Fit:
    fitter.rescale(prior | fitter.fit(prior).constants)
    return fitter.fit(prior)


def _largest_runs(runs: Sequence[StepRun]) -> dict[str, int]:
    clusters = sorted((run.scenario.cluster for run in runs), key=lambda cluster: cluster.chips)
    return dict(sorted({cluster.chip.name: cluster.chips for cluster in clusters}.items()))


def _written(path: str, value: float) -> str | float:
    if path not in _TIMES:
        return value
    return f"{value * 1e3:.4g} ms" if value >= 1e-3 else f"{value * 1e6:.4g} us"


def with_value(text: str, path: str, value: object) -> str:
    """Block-style YAML with one value replaced, and all else as it was written."""
    lines = (rf"^{'  ' * depth}{re.escape(key)}:" for depth, key in enumerate(path.split(".")))
    pattern = re.compile("(" + r"(?s:.*?)".join(lines) + ").*", re.MULTILINE)
    return pattern.sub(lambda found: f"{found[1]} {value}", text, count=1)
