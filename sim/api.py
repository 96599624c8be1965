"""`sim.run`, and the `Result` that it returns."""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from sim.inputs.scenarios import loading
from sim.inputs.scenarios.loading import Overrides, ScenarioSource
from sim.spec.base import Progress
from sim.spec.errors import ScenarioError
from sim.spec.names import quote
from sim.spec.notice import Notice
from sim.spec.scenario import Scenario
from sim.tables import storage
from sim.tables.bill import bill_rows, capex, price_notes
from sim.tables.checks import check
from sim.tables.costs import cluster_costs, is_priced, site_rows, with_job_costs
from sim.tables.lazy import Tables
from sim.tables.outcome import Outcome, SiteUse
from sim.tables.power import power_columns
from sim.tables.record import Record
from sim.tables.step_errors import StepErrors, scaled_replay
from sim.tables.users import users
from sim.version import VERSION
from sim.views import formats
from sim.views.caveats import caveats, largest_doubt
from sim.views.text import summary

if TYPE_CHECKING:
    from sim.views.plots import Plots

_MANY_STEPS = 100
"""A replay of more steps than this was probably meant to be a campaign."""


class Result(Record):
    """A scenario's result: `summary` is a dict, and `jobs`, `steps`, ... are DataFrames.

    Printing it, or leaving it last in a notebook's cell, shows a summary for people.
    """

    def save(self, folder: str | os.PathLike[str], *, csv: bool = False) -> Path:
        """Write the tables as Parquet, and as CSV too if asked, with the resolved scenario.

        The folder must be new, empty or an earlier result. `sim.load_result` reads it back.
        """
        return storage.save(self, folder, csv)

    @property
    def plot(self) -> "Plots":
        """Its plots: `result.plot.timeline()`, `.ledger()`, `.links()`, `.goodput()` and more."""
        from sim.views.plots import Plots

        return Plots(self)

    def save_report(self, path: str | os.PathLike[str]) -> Path:
        """Write one HTML file that works offline: the question, the answer and the doubts."""
        from sim.views.report.run import run_page

        return storage.write_text(path, run_page(self))

    def save_trace(self, path: str | os.PathLike[str]) -> Path:
        """Write the timeline, the steps and the events as a JSON trace that Perfetto opens."""
        from sim.views.perfetto import trace

        return storage.write_text(path, trace(self))

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        return summary.as_html(self)


def run(
    source: ScenarioSource,
    overrides: Overrides | None = None,
    *,
    progress: Progress | None = None,
    script: Any = None,
    policy: Callable[..., Any] | None = None,
) -> Result:
    """Simulate a scenario: a shipped name, a path, a dict or a `Scenario`.

    `overrides` maps dotted paths to values. `progress` is called with what is under way and the
    share of it that is done. `script` changes components' health during a replay, and `policy`
    schedules a campaign. Bad input raises `ScenarioError`; a missed `expect` shows in `checks`.
    """
    return run_loaded(loading.load(source, overrides), {}, progress, script, policy)


def run_loaded(
    scenario: Scenario,
    step_errors: StepErrors,
    progress: Progress | None = None,
    script: Any = None,
    policy: Callable[..., Any] | None = None,
) -> Result:
    """`run`, with the errors that a forecast has drawn. Of a replay, they change only the tables
    that a forecast reads: the summary, `jobs` and `checks`."""
    started = time.perf_counter()
    if progress:
        for notice in long_replays(scenario):
            progress(notice, 0.0)
    with loading.placing_errors(scenario):
        outcome = _simulate(scenario, step_errors, progress, script, policy)
    full, cluster, end_s = Tables(outcome.tables), scenario.cluster, outcome.summary["simulated_s"]
    use = pd.DataFrame(outcome.site_use, columns=SiteUse._fields)
    full["jobs"] = with_job_costs(scenario, full["jobs"], use)
    full["sites"] = sites = list(site_rows(scenario, end_s, use))
    full["bill"] = partial(bill_rows, cluster)
    full["power"] = partial(power_columns, scenario, end_s, outcome.intervals)
    if scenario.campaign:
        full["users"] = partial(users, full["jobs"], full["breakdown"])
    full["approximations"] = [x._asdict() for x in outcome.approximations]
    totals: dict[str, Any] = storage.plain_data(
        {"name": scenario.name, "version": VERSION, "chips": scenario.cluster.chips}
        | outcome.summary
        | {"exact": not outcome.approximations}
        | (costs := cluster_costs(sites))
        | {"capex_usd": capex(cluster), "priced": is_priced(cluster)}
        | {"power_swing_w": None if costs["peak_power_w"] is None else outcome.swing_w}
        | {"wall_s": time.perf_counter() - started}
    )
    if step_errors and not scenario.campaign:
        totals, full["jobs"] = scaled_replay(totals, full["jobs"], step_errors)
    where = partial(loading.where, scenario, "expect")
    full["checks"] = check(scenario.expect, totals, full["jobs"], where, formats.cell)
    details = [x.detail for x in outcome.approximations]
    notes = [*largest_doubt(scenario), *outcome.notes, *_unused_keys(scenario), *details]
    notes += [*price_notes(cluster), *caveats(scenario)]
    return Result(scenario, totals, full, list(dict.fromkeys(notes)))


def long_replays(scenario: Scenario) -> Iterator[Notice]:
    """A pointer to `campaign` for each training job whose many steps would all be replayed."""
    for job in () if scenario.campaign else scenario.jobs:
        if job.kind != "training" or not (job.tokens or job.steps):
            continue
        cluster, parallel = scenario.cluster, job.parallel
        ranks = job.chips_held(cluster.chips_in(job.sites)) * cluster.ranks_per_chip
        replicas = max(ranks // (parallel.tp * parallel.cp * parallel.pp), 1)
        batch = job.global_batch or (job.micro_batches or 1) * job.micro_batch * replicas
        if (steps := job.steps_asked(batch * job.seq_len) or 1) > _MANY_STEPS:
            yield Notice(
                f"Job {quote(job.name)} has about {steps:,} steps, and a replay goes through them "
                "all, which can take long. For the length and the cost of a whole run, add "
                "`campaign: {}` to the scenario, or pass --set 'campaign={}'."
            )


def load_result(folder: str | os.PathLike[str]) -> Result:
    """Read a result that `Result.save` or `ultrasim run --out` wrote."""
    totals, tables, notes = storage.read(folder)
    scenario = loading.load_saved(Path(folder, storage.SCENARIO))
    if "approximations" not in tables:
        notes = _completed_notes(notes, totals, scenario)
    return Result(scenario, totals, Tables(tables), notes)


def _completed_notes(saved: list[str], totals: dict[str, Any], scenario: Scenario) -> list[str]:
    """The notes of a result from before the `approximations` table, which saved only some."""
    notes = list(saved)
    if not totals["exact"] and not any("estimate" in note for note in notes):
        how = "like chips were banded" if totals["method"] == "banded" else "steps reused"
        notes.append(f"This result is an estimate: {how}.")
    return list(dict.fromkeys([*notes, *caveats(scenario)]))


def _simulate(
    scenario: Scenario,
    step_errors: StepErrors,
    progress: Progress | None,
    script: Any,
    policy: Callable[..., Any] | None,
) -> Outcome:
    if scenario.campaign is None:
        from sim.engine.replay import replay

        if policy is not None:
            raise ScenarioError("`policy` schedules a campaign. Add `campaign` to the scenario.")
        return replay(scenario, progress=progress, script=script)
    from sim.campaign.run import run_campaign

    if script is not None:
        raise ScenarioError(
            "`script` drives a replay of steps. In a campaign, use `faults`.", ("campaign",)
        )
    return run_campaign(scenario, progress=progress, policy=policy, step_errors=step_errors)


def _unused_keys(scenario: Scenario) -> list[str]:
    notes = []
    if scenario.cluster.has_deliveries and not scenario.campaign:
        notes.append("A replay has all of the cluster's chips: only a campaign reads `deliveries`.")
    owners = (scenario.cluster, *scenario.cluster.sites) if scenario.campaign else ()
    if any(not x.chips_delivered(delivery) for x in owners for delivery in x.deliveries):
        notes.append(
            "A delivery's `share` is less than one whole domain, so it holds no chips back."
        )
    for job in () if scenario.campaign else scenario.jobs:
        if keys := ", ".join(job.campaign_keys):
            notes.append(f"Job {quote(job.name)} sets {keys}, which only a campaign reads.")
        if job.kind == "transfer" and (job.chips or job.placement != "packed"):
            notes.append(f"Transfer {quote(job.name)} holds no chips, whatever it asks for.")
    return notes
