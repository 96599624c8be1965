"""What a forecast says about each job: the figures that its summary, plots and report share."""

import math
from datetime import datetime, time, timedelta
from typing import Any

import pandas as pd

from sim.spec.errors import ScenarioError
from sim.spec.names import quote, suggest
from sim.tables.forecasts import (
    CHANCE,
    ForecastRecord,
    count_of,
    finished,
    has_length,
    listed_jobs,
    rows_of,
)
from sim.views import formats as f
from sim.views.measures import MOST_JOBS_IN_FULL, OF_CLUSTERS, measures_of, title_of

_LEAST_SHARE = 0.005
"""A cause of less than this is not listed: it would be shown as 0%."""


class Outlook:
    """One job's part of a forecast; with no `job`, the cluster's."""

    def __init__(self, record: ForecastRecord, job: str | None) -> None:
        self.record, self.job, scenario = record, job, record.scenario
        self.ends = job is not None and has_length(scenario, job)
        self.quantiles = {row["column"]: row for row in f.records(self._own(record.quantiles))}
        wanted = OF_CLUSTERS
        if job is not None:
            kind = next(spec.kind for spec in scenario.jobs if spec.name == job)
            wanted = measures_of(kind, bool(scenario.campaign), self.ends)
        self.columns = [x for x in wanted if x in self.quantiles] or ["end_s"]
        """Those worth showing, the answer first."""

    @property
    def title(self) -> str:
        return title_of(self.job)

    def column(self, name: str | None) -> str:
        """The answer's column, or else the one that is named."""
        if name == "end_date":
            name = "end_s"
        if name is not None and name not in self.quantiles:
            raise ScenarioError(
                f"the forecast has no column {quote(name)}. {suggest(str(name), self.quantiles)}"
            )
        return name or self.columns[0]

    def causes(self, column: str) -> list[dict[str, Any]]:
        """The rows of `sensitivity` that matter, largest first."""
        rows = self._own(self.record.sensitivity)
        return f.records(rows[(rows["column"] == column) & (rows["share"] >= _LEAST_SHARE)])

    def unfinished(self) -> str:
        """How often a job that ran never ended, and why; or nothing."""
        if self.job is None:
            return ""
        draws = self.record.draws
        rows = rows_of(draws, self.job)
        stuck = ~finished(draws, self.job) if self.ends else rows["status"] != "running"
        rows = rows[stuck & rows["status"].notna() & (rows["status"] != "finished")]
        if rows.empty:
            return ""
        fates = ", ".join(f"{n:,} {status}" for status, n in rows["status"].value_counts().items())
        why = "".join(f" One reason: {x.rstrip('.')}." for x in rows["reason"].dropna()[:1])
        how = "never ends" if self.ends else "does not run to the end"
        return f"{self.title} {how} in {len(rows):,} of {count_of(draws):,} draws ({fates}).{why}"

    def date(self, seconds: float) -> datetime | None:
        """The moment so long after the campaign's `start_date`, if it has one."""
        campaign = self.record.scenario.campaign
        if not (campaign and campaign.start_date and math.isfinite(seconds)):
            return None
        start = datetime.combine(campaign.start_date, time())
        return (
            start + timedelta(0, seconds) if seconds < (datetime.max - start).days * 86400 else None
        )

    def day(self, seconds: float) -> str:
        moment = self.date(seconds)
        return shown("end_s", seconds) if moment is None else f"{moment:%Y-%m-%d}"

    def _own(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table["job"].isna() if self.job is None else table["job"] == self.job]


def outlooks(record: ForecastRecord) -> list[Outlook]:
    """Each job's if there are few, and otherwise the cluster's."""
    jobs = listed_jobs(record.scenario, record.draws)
    few = 0 < len(jobs) <= MOST_JOBS_IN_FULL
    found = [Outlook(record, job) for job in jobs] if few else []
    others = record.draws["name"].nunique() > len(jobs)
    return [*found, Outlook(record, None)] if others or not few else found


def shown(column: str, value: float) -> str:
    """A quantile. An infinite one lies among draws that were refused or never ended."""
    if value == math.inf:
        return "never" if column == "end_s" else "unknown"
    return f.rough(column, value)


def cause_name(path: str) -> str:
    return "chance (seed)" if path == CHANCE else path


def refusals(record: ForecastRecord) -> str:
    """How many draws were refused, and why the first was; or nothing."""
    errors = record.draws["error"][record.draws["error"] != ""]
    if errors.empty:
        return ""
    return (
        f"{len(errors):,} of {count_of(record.draws):,} draws could not run. Each counts as the "
        f"worst. The first: {errors.iloc[0]}"
    )


def misses(record: ForecastRecord) -> list[str]:
    """A line for each expectation that is met less often than its `chance`."""
    rows = f.records(record.chances[~record.chances["passed"]])
    return [f.printable(": ".join(filter(None, (x["where"], x["message"])))) for x in rows]
