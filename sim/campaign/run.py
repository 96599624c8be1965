"""The entry point: simulates a scenario's campaign, and returns its tables and notes."""

import gc
from collections.abc import Callable

from sim.campaign import results
from sim.campaign.failures.sources import FailureSources
from sim.campaign.notes import notes, skipped_rows
from sim.campaign.scheduler.policies import POLICIES
from sim.campaign.scheduler.user_policy import Queue, user_policy
from sim.campaign.simulation import CampaignSimulation
from sim.campaign.site_use import site_use
from sim.engine.simulation import few_collections
from sim.fabric.fleet import Fleet
from sim.spec.base import Progress
from sim.spec.scenario import Scenario
from sim.tables.outcome import Outcome
from sim.tables.step_errors import StepErrors


@few_collections()
def run_campaign(
    scenario: Scenario,
    *,
    progress: Progress | None = None,
    policy: Callable[[Queue], object] | None = None,
    step_errors: StepErrors | None = None,
) -> Outcome:
    """A user's `policy` takes the place of the scenario's `scheduler`."""
    campaign, fleet = scenario.campaign, Fleet(scenario.cluster)
    assert campaign is not None
    if fleet.size >= 1 << 16:  # an earlier campaign's parts refer to each other, and hold arrays
        gc.collect()
    sources = FailureSources(scenario, campaign, fleet)
    chosen = user_policy(policy) if policy else POLICIES[campaign.scheduler.policy]
    record = CampaignSimulation(scenario, campaign, fleet, sources, chosen, step_errors).run(
        progress
    )
    tables = results.tables(record, campaign.start_date)
    summary = results.summary(record, tables, scenario.method)
    summary["skipped_rows"] = sum(len(lines) for _, _, lines in skipped_rows(campaign))
    remarks = list(notes(scenario, campaign, record.jobs, sources))
    use, intervals = site_use(record.jobs, record.pool, record.end_s)
    swing_w = max((job.healthy.swing_w for job in record.jobs if job.healthy), default=0.0)
    return Outcome(summary, tables, remarks, record.approximations, use, intervals, swing_w)
