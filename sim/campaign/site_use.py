"""What the chips of each site did in a campaign, and when: all that costs and power rest on."""

from collections.abc import Iterator, Sequence
from itertools import chain
from operator import attrgetter

import numpy as np

from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import ChipPool
from sim.fabric.arrays import Floats
from sim.tables.outcome import ChipIntervals, SiteUse


def site_use(
    jobs: Sequence[CampaignJob], pool: ChipPool, end_s: float
) -> tuple[list[SiteUse], list[ChipIntervals]]:
    """Every job's ledger must be closed. A job's compute is spread evenly over each stretch."""
    names, ran = [x.name for x in pool.fleet.spans], [job for job in jobs if job.ledger.chip_s]
    stretches = [x for job in ran for x in job.ledger.stretches]
    start_s, stop_s, compute_s, active_s = (
        np.fromiter(map(attrgetter(name), stretches), np.float64, len(stretches))
        for name in ("start_s", "end_s", "compute_s", "active_s")
    )
    rows = np.arange(len(ran)).repeat(np.array([len(x.ledger.stretches) for x in ran], np.int64))
    running = np.fromiter(chain.from_iterable(map(attrgetter("sites"), stretches)), np.float64)
    running = running.reshape(-1, len(names))
    weights = np.reshape([_weights(x, len(names)) for x in ran], (-1, len(names)))
    shares = _shares(running * weights[rows])
    # The pool counts nothing for a lone site, which has all of every job.
    held = _shares(pool.held_s[[job.submission.index for job in ran]] + (len(names) == 1))
    held *= np.reshape([sum(job.ledger.chip_s.values()) for job in ran], (-1, 1))
    use, intervals = [], list(_down_intervals(pool, end_s))
    for down in intervals:
        use.append(
            SiteUse(down.site, None, float(np.sum(down.chips * (down.end_s - down.start_s))))
        )
    for site, (name, share) in enumerate(zip(names, shares.T, strict=True)):
        # Work is valued at the job's mean hardware, so faster chips alone could seem over full.
        active = np.minimum(active_s * share, running[:, site] * (stop_s - start_s))
        sums = (np.bincount(rows, x, len(ran)).tolist() for x in (compute_s * share, active))
        found = zip(ran, held[:, site].tolist(), *sums, strict=True)
        use += [SiteUse(name, job.name, *times) for job, *times in found if times[0]]
        if pool.fleet.spans[site].cluster.power_follows_work:
            chips = active / (stop_s - start_s)
            intervals.append(ChipIntervals(name, start_s, stop_s, chips))
    return use, intervals


def _weights(job: CampaignJob, sites: int) -> list[float]:
    """How much a running chip computes at each site. On faster hardware, an island waits more."""
    weights = [1.0] * sites
    if job.healthy and sites > 1:
        for share, weight in zip(
            job.submission.siting.shares, job.healthy.compute_shares, strict=True
        ):
            for site in share.area.sites:
                weights[site] = weight or 1.0
    return weights


def _shares(amounts: Floats) -> Floats:
    shares: Floats = amounts / np.maximum(amounts.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return shares


def _down_intervals(pool: ChipPool, end_s: float) -> Iterator[ChipIntervals]:
    for span, changes in zip(pool.fleet.spans, pool.down_changes, strict=True):
        if changes:
            times, counts = np.array(changes, np.float64).T
            ends = np.append(times[1:], end_s)
            yield ChipIntervals(span.name, times, ends, counts.cumsum(), down=True)
