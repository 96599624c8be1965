"""What a forecast draws: a scenario's `uncertain` keys, its profiles' errors, catalog ranges."""

import math
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from sim.inputs.files.tree import Map, Place, adopt, place_of
from sim.inputs.scenarios import loading
from sim.inputs.scenarios.numbers import KeyNumber, number_at
from sim.inputs.scenarios.overrides import path_parts
from sim.spec.errors import ScenarioError
from sim.spec.names import quote
from sim.spec.scenario import Scenario
from sim.spec.training import TrainingJob
from sim.spec.uncertain import Uncertainty
from sim.studies.forecast.distributions import (
    Distribution,
    EquallyLikely,
    LogNormal,
    Uniform,
    between,
)
from sim.views.caveats import catalog_entries
from sim.workloads.training.confidence import doubts, profile_error

_NEVER_DRAWN = ("name", "description", "cases", "sweep", "uncertain", "expect")
_RATIO = KeyNumber(1.0, "", 0.0, math.inf)


class Unknown(NamedTuple):
    path: str
    origin: Literal["uncertain", "profile", "catalog"]
    distribution: Distribution
    reason: str
    targets: tuple[str, ...]
    """The paths that take its value; for a profile's error, the name of the job."""
    place: Place
    cause: str
    """Unknowns with one cause are high or low together."""


def stated(scenario: Scenario) -> list[Unknown]:
    """Those under `uncertain`. Refuses a path or a value that the scenario cannot take."""
    written = adopt(loading.written(scenario, "uncertain"))
    found = []
    for path, given in scenario.uncertain.items():
        place = place_of(written, path)
        place = place if place and place.line else Place(f"uncertain {path[:200]}")
        if (top := path_parts(path)[0]) in (*_NEVER_DRAWN, "seed"):
            why = "every draw has its own already" if top == "seed" else "it changes no result"
            message = f"{place}: {quote(path)} cannot be uncertain: {why}. Take it out."
            raise ScenarioError(message, placed=True)
        distribution: Distribution
        if isinstance(given, Uncertainty):
            distribution = _from_ends(scenario, path, given, place)
        else:
            distribution = _from_list(scenario, path, list(given), place)
        found.append(Unknown(path, "uncertain", distribution, "", (path,), place, path))
    return found


def _read_back(scenario: Scenario, path: str, value: Any, place: Place) -> KeyNumber | None:
    """A value as the scenario reads it at a path. Raises whatever an override would."""
    override = Map()
    override.put(path, value, place)
    return number_at(loading.load(scenario, override), path)


def _from_ends(scenario: Scenario, path: str, given: Uncertainty, place: Place) -> Distribution:
    (lower, first), (upper, second) = given.ends.items()
    low, high = (_read_back(scenario, path, value, place) for value in (first, second))
    problem = ""
    if low is None or high is None:
        problem = (
            f"{path} does not take {quote(second if low else first)} as a number, so it has no "
            f"range. List its values instead, like [{first}, {second}]."
        )
    elif low.value > high.value:
        problem = f"{lower} is {first}, which is above {upper}, {second}. Swap them."
    elif lower == "min":
        return Uniform(low.value, high.value, low)
    elif low.value > 0:
        return LogNormal(low.value, high.value, low)
    else:
        problem = (
            f"p10 and p90 give a log-normal distribution, which is always above 0, but p10 is "
            f"{first}. Raise it, or write {{min: {first}, max: {second}}}."
        )
    raise ScenarioError(f"{place}: {problem}", placed=True)


def _from_list(scenario: Scenario, path: str, values: list[Any], place: Place) -> Distribution:
    keys = [_read_back(scenario, path, value, place) for value in values]
    numbers = [key.value for key in keys if key]
    if len(numbers) < len(values):
        return EquallyLikely(values, ordered=False)
    order = sorted(range(len(values)), key=numbers.__getitem__)
    return EquallyLikely([values[index] for index in order], ordered=True)


def from_catalog(scenario: Scenario) -> list[Unknown]:
    """Each profile's error, and each figure with a `range` that the scenario has left as it is."""
    figures: dict[str, Unknown] = {}
    for figure in _figures(scenario):  # like sites must stay alike, so one draw sets them all
        others = figures.get(figure.cause, figure).targets
        figures[figure.cause] = figure._replace(targets=(*dict.fromkeys(figure.targets + others),))
    sites = len(scenario.cluster.sites)
    return [*_profile_errors(scenario), *(_for_all_sites(x, sites) for x in figures.values())]


def _for_all_sites(figure: Unknown, sites: int) -> Unknown:
    """Its path has a `*` for the site, if it is drawn for every one."""
    if len(figure.targets) < max(sites, 2):
        return figure
    return figure._replace(path=re.sub(r"^cluster\.sites\.\d+", "cluster.sites.*", figure.path))


def _profile_errors(scenario: Scenario) -> Iterator[Unknown]:
    """A job that may run on unlike sites has the error of the one with the most chips."""
    for job in (job for job in scenario.jobs if isinstance(job, TrainingJob)):
        cluster = max(scenario.cluster.by_site(job.sites).values(), key=lambda site: site.chips)
        chips = job.chips_held(scenario.cluster.chips_in(job.sites))
        profile = (job.software or cluster.software).name
        if error := profile_error(job, cluster, chips):
            path = f"jobs.{job.name}.step_error"
            reasons = [f"A real step over the one that the {profile} profile predicts."]
            reasons += [doubt.note for doubt in doubts(job, cluster, chips)]
            distribution, cause = LogNormal(*error, _RATIO), f"the error of {profile}"
            yield Unknown(
                path, "profile", distribution, " ".join(reasons), (job.name,), Place(path), cause
            )


def _figures(scenario: Scenario) -> Iterator[Unknown]:
    # Quasi-random draws are most even in their first dimensions, so the network's many come last.
    for entry in reversed(catalog_entries(scenario)):
        for name, source in entry.figures.sources.items():
            if source.range is None:
                continue
            path = f"{entry.path}.{name}"
            keys = {target: number_at(scenario, target) for target in _targets(scenario, path)}
            if not keys:
                continue
            ends, key = source.range.ends, next(iter(keys.values()))
            if key is None:
                raise ScenarioError(
                    f"{path} has a `range` under `sources`, but is not a number that is set. Give "
                    "the range under the full path of one number."
                )
            if not key.least <= ends[0] <= ends[1] <= key.most:
                raise ScenarioError(
                    f"the `range` of {path}, {source.range.p10} to {source.range.p90}, leaves the "
                    f"key's limits of {key.least:g} to {key.most:g}. Narrow it."
                )
            distribution = between(*ends, key)
            cause = f"{entry.system} {entry.prefix}{name}" if entry.system else path
            yield Unknown(
                path, "catalog", distribution, source.source, (*keys,), Place(path), cause
            )


def _targets(scenario: Scenario, path: str) -> list[str]:
    """A `*` stands for each item of a list in which the figure is above 0."""
    if ".*." not in path:
        return [path]
    found: list[str] = []
    index = 0
    while key := number_at(scenario, target := path.replace(".*.", f".{index}.", 1)):
        found += [target] * (key.value > 0)
        index += 1
    return found
