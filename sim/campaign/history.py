"""The rows of the `events` and `occupancy` tables, gathered as the campaign runs."""

from typing import NamedTuple

from simpy import Environment

from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import ChipPool


class EventRow(NamedTuple):
    time_s: float
    kind: str
    job: str | None
    component: str | None = None
    factor: float | None = None
    cause: str | None = None
    chips: int | None = None


class OccupancyRow(NamedTuple):
    time_s: float
    busy_chips: int
    idle_chips: int
    down_chips: int
    running_jobs: int
    queued_jobs: int
    fragmentation: float
    undelivered_chips: int


class EventLog:
    def __init__(self, env: Environment) -> None:
        self._env = env
        self.rows: list[EventRow] = []

    def add(
        self,
        kind: str,
        job: CampaignJob | None,
        component: str | None = None,
        factor: float | None = None,
        cause: str | None = None,
        chips: int | None = None,
    ) -> None:
        name = job.name if job else None
        self.rows.append(EventRow(self._env.now, kind, name, component, factor, cause, chips))

    def interruption(self, job: CampaignJob, component: str, cause: str) -> None:
        """A failure or an eviction has stopped a job, or some of its groups."""
        job.interruptions += 1
        self.add("interruption", job, component, cause=cause)


class OccupancyLog:
    def __init__(self, env: Environment, pool: ChipPool) -> None:
        self._env, self._pool = env, pool
        self.rows: list[OccupancyRow] = []

    def record(self, running: int, queued: int, *, last: bool = False) -> None:
        """Keep one row for each instant at which something changed, and one for the end."""
        pool, rows = self._pool, self.rows
        idle = pool.free.count
        busy, late = pool.total - idle - pool.down, pool.undelivered
        row = OccupancyRow(
            self._env.now,
            busy,
            idle,
            pool.down - late,
            running,
            queued,
            pool.free.fragmentation,
            late,
        )
        if rows and rows[-1].time_s == row.time_s:
            rows.pop()
        if last or not rows or rows[-1][1:] != row[1:]:
            rows.append(row)
