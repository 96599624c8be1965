"""Where a job log and a fault log lie on the campaign's clock."""

import datetime
import math
from collections.abc import Iterator
from typing import NamedTuple

from sim.spec.campaign import Campaign, LoggedJobs
from sim.spec.failures import FaultLog, LoggedFaults


class LogShifts(NamedTuple):
    """When each log's first entry comes."""

    jobs_s: float = 0.0
    faults_s: float = 0.0


def log_shifts(campaign: Campaign) -> LogShifts:
    """A log begins at time 0, unless both have dates and these overlap. Then they share a clock."""
    jobs, faults = _rows(campaign)
    zero_s = _shared_zero_s(campaign)
    if zero_s is None or not (jobs and faults):
        return LogShifts()
    return LogShifts((jobs.epoch_s or 0.0) - zero_s, (faults.epoch_s or 0.0) - zero_s)


def clock_notes(campaign: Campaign) -> Iterator[str]:
    """Says so wherever a log's dates are not the campaign's."""
    (jobs, faults), start_s = _rows(campaign), _start_s(campaign)
    if (zero_s := _shared_zero_s(campaign)) is not None:
        if zero_s != start_s:
            yield f"The job log and the fault log share one clock. Time 0 is {_date(zero_s)}."
        return
    epochs = {"job": jobs and jobs.epoch_s, "fault": faults and faults.epoch_s}
    if all(epochs.values()):
        yield "The dates of the job log and the fault log do not overlap, so each begins at time 0."
    elif start_s is not None:
        for kind, epoch_s in epochs.items():
            if epoch_s and epoch_s != start_s:
                yield (
                    f"The {kind} log is moved in time: its first {kind}, of {_date(epoch_s)}, "
                    f"comes at time 0, which is {_date(start_s)}."
                )


def _rows(campaign: Campaign) -> tuple[LoggedJobs | None, LoggedFaults | None]:
    faults = campaign.failures.rows if isinstance(campaign.failures, FaultLog) else None
    return campaign.job_log.rows if campaign.job_log else None, faults


def _shared_zero_s(campaign: Campaign) -> float | None:
    """Time 0 in seconds since 1970: the `start_date`, or the first entry if that is earlier."""
    jobs, faults = _rows(campaign)
    if not (jobs and jobs.epoch_s and faults and faults.epoch_s):
        return None
    jobs_end_s = jobs.epoch_s + max(map(sum, zip(jobs.submit_s, jobs.runtime_s, strict=True)))
    faults_end_s = faults.epoch_s + max(x.end_s or x.start_s for x in faults.faults)
    if jobs_end_s < faults.epoch_s or faults_end_s < jobs.epoch_s:
        return None
    start_s = _start_s(campaign)
    return min(jobs.epoch_s, faults.epoch_s, math.inf if start_s is None else start_s)


def _start_s(campaign: Campaign) -> float | None:
    if campaign.start_date is None:
        return None
    return datetime.datetime.combine(campaign.start_date, datetime.time(), datetime.UTC).timestamp()


def _date(epoch_s: float) -> str:
    return f"{datetime.datetime.fromtimestamp(epoch_s, datetime.UTC):%Y-%m-%d %H:%M}"
