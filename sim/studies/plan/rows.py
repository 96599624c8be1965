"""From a layout's step to the whole job: the rows of a plan."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sim.api import run
from sim.spec.scenario import Scenario
from sim.spec.training import TrainingJob
from sim.studies.plan.search import Trial, with_job
from sim.studies.plan.space import KEYS, ON_REQUEST, Candidate
from sim.tables.columns import COLUMNS
from sim.tables.costs import cluster_rates, is_priced, undelivered_usd
from sim.views.formats import records

_NOT_NUMBERS = ("recompute", "order", "schedule")
_TYPES = (
    COLUMNS["jobs"]
    | dict.fromkeys(("spares", "cluster_chips"), "int64")
    | dict.fromkeys(("cluster_power_w", "cluster_cost_usd"), "float64")
)


class Design(NamedTuple):
    """A layout with its chips and spares, and its simulated result."""

    row: dict[str, Any]
    token_s: float
    """The time for each token, over the whole job; infinite if it failed."""
    most_down: int
    """The most chips that were out of service at once."""
    notes: list[str]
    token_usd: float
    """The cost of each token, over the whole job; infinite if it failed or has no price."""
    layout: Candidate


class PlanOutcome(NamedTuple):
    designs: list[Design]
    """Best first."""
    notes: list[str]
    complete: bool
    """Whether the search ran to its end."""


def steps_only(scenario: Scenario, index: int) -> Scenario:
    """The replay in which a job's layouts are compared. A campaign's job is alone and healthy."""
    changes: dict[str, Any] = {"expect": {}, "cases": (), "sweep": {}, "timeline_ranks": ()}
    if scenario.campaign:
        job = scenario.jobs[index]
        plain = {key: type(job).model_fields[key].default for key in job.campaign_keys}
        if not (isinstance(job, TrainingJob) and job.fills_sites):
            plain["chips"] = job.chips_at_work(scenario.cluster.chips_in(job.sites))
        changes |= {"campaign": None, "faults": (), "jobs": (job.model_copy(update=plain),)}
    return scenario.model_copy(update=changes)


def whole_job(scenario: Scenario, index: int, trial: Trial) -> Design:
    """Run the campaign with this layout or, without one, repeat its step to the job's end."""
    job = scenario.jobs[index]
    assert isinstance(job, TrainingJob)
    tokens, most_down, notes = trial.layout.tokens(job), 0, trial.notes
    if scenario.campaign:
        laid_out = trial.layout.applied(job)
        if job.fills_sites:  # its spares may take the room of some replicas
            parallel = laid_out.parallel.model_copy(update={"dp": None})
            laid_out = laid_out.model_copy(update={"parallel": parallel})
        changed = with_job(scenario, index, laid_out)
        result = run(changed.model_copy(update={"expect": {}, "cases": (), "sweep": {}}))
        name = result.jobs["name"] == job.name
        if not name.any():  # a template for arrivals: only its copies run
            return whole_job(scenario.model_copy(update={"campaign": None}), index, trial)
        row = records(result.jobs[name])[0]
        most_down, notes = int(result.occupancy["down_chips"].max()), result.notes
        until_s = result.summary["simulated_s"] if math.isnan(row["end_s"]) else row["end_s"]
        steps = row["steps_done"] if row["status"] != "failed" else 0
    else:
        steps = job.steps_asked(tokens) or 1
        until_s = job.start + steps * trial.row["step_time_s"]
        row = trial.row | {key: trial.row[key] * steps for key in ("cost_usd", "energy_j")}
        row["end_s"] = until_s
    held = row["chips"] + (job.spares if scenario.campaign else 0)
    busy = np.nan_to_num(row["utilisation"]) * held / scenario.cluster.chips
    usd_per_s, watts = cluster_rates(scenario.cluster, busy)
    row |= trial.layout.settings() | {
        "spares": job.spares if scenario.campaign else 0,
        "cluster_chips": scenario.cluster.chips,
        "cluster_power_w": watts,
        "cluster_cost_usd": usd_per_s * (until_s - job.start)
        - undelivered_usd(scenario, job.start, until_s),
    }
    token_s = (until_s - job.start) / (steps * tokens) if steps > 0 else math.inf
    known = token_s < math.inf and is_priced(scenario.cluster)
    token_usd = row["cost_per_million_tokens_usd"] / 1e6 if known else math.inf
    return Design(row, token_s, most_down, notes, token_usd, trial.layout)


def as_table(designs: list[Design], searched: Sequence[str], varied: Sequence[str]) -> pd.DataFrame:
    keys = (*KEYS, *(key for key in ON_REQUEST if key in searched))
    types: dict[str, Any] = dict.fromkeys(varied)
    types |= {key: "object" if key in _NOT_NUMBERS else "int64" for key in keys} | _TYPES
    return pd.DataFrame(
        {
            name: pd.Series([design.row[name] for design in designs], dtype=dtype)
            for name, dtype in types.items()
        }
    )
