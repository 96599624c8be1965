"""The entry point: simulates a scenario's campaign, and returns its tables and notes."""

from collections.abc import Callable

from sim.campaign import results
from sim.campaign.failures.sources import FailureSources
from sim.campaign.notes import notes, skipped_rows
from sim.campaign.scheduler.policies import POLICIES
from sim.campaign.scheduler.user_policy import Queue, user_policy
from sim.campaign.simulation import CampaignSimulation
from sim.fabric.topology import Fabric
from sim.spec.base import Progress
from sim.spec.scenario import Scenario
from sim.tables.outcome import Outcome
from sim.tables.step_errors import StepErrors


def run_campaign(
    scenario: Scenario,
    *,
    progress: Progress | None = None,
    policy: Callable[[Queue], object] | None = None,
    step_errors: StepErrors | None = None,
) -> Outcome:
    """A user's `policy` takes the place of the scenario's `scheduler`."""
    campaign, fabric = scenario.campaign, Fabric(scenario.cluster)
    assert campaign is not None
    sources = FailureSources(scenario, campaign, fabric)
    chosen = user_policy(policy) if policy else POLICIES[campaign.scheduler.policy]
    record = CampaignSimulation(scenario, campaign, fabric, sources, chosen, step_errors).run(
        progress
    )
    tables = results.tables(record, campaign.start_date)
    summary = results.summary(record, tables, scenario.method)
    summary["skipped_rows"] = sum(len(lines) for _, _, lines in skipped_rows(campaign))
    remarks = list(notes(scenario, campaign, record.jobs, sources))
    return Outcome(summary, tables, remarks, record.approximations)
