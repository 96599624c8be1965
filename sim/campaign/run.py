"""The entry point: simulates a scenario's campaign, and returns its tables and notes."""

from collections.abc import Callable

import pandas as pd

from sim.campaign import results
from sim.campaign.failures.sources import FailureSources
from sim.campaign.notes import notes, skipped_rows
from sim.campaign.scheduler.policies import POLICIES
from sim.campaign.scheduler.user_policy import Queue, user_policy
from sim.campaign.simulation import CampaignSimulation
from sim.fabric.topology import Fabric
from sim.spec.base import Progress
from sim.spec.errors import ScenarioError
from sim.spec.scenario import Scenario
from sim.tables.outcome import Outcome, SiteUse
from sim.tables.step_errors import StepErrors


def run_campaign(
    scenario: Scenario,
    *,
    progress: Progress | None = None,
    policy: Callable[[Queue], object] | None = None,
    step_errors: StepErrors | None = None,
) -> Outcome:
    """A user's `policy` takes the place of the scenario's `scheduler`."""
    _refuse_sites(scenario)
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
    use = _site_use(fabric.spans[0].name, tables["breakdown"])
    return Outcome(summary, tables, remarks, record.approximations, use)


def _site_use(site: str, ledger: pd.DataFrame) -> list[SiteUse]:
    chip_s, category = ledger["chip_s"], ledger["category"]
    sums = pd.DataFrame({"held": chip_s, "compute": chip_s * (category == "compute")})
    rows = sums.groupby(ledger["job"], sort=False).sum().itertuples()
    down = float(chip_s[ledger["job"].isna() & (category == "down")].sum())
    return [
        *(SiteUse(site, job, held, busy, busy) for job, held, busy in rows),
        SiteUse(site, None, down),
    ]


def _refuse_sites(scenario: Scenario) -> None:
    way_out = "Leave out `campaign` to replay a step."
    if len(scenario.cluster.sites) > 1:
        message = f"a campaign runs on one site, and the cluster has {len(scenario.cluster.sites)}."
        raise ScenarioError(f"{message} {way_out}", ("cluster", "sites"))
    for index, job in enumerate(scenario.jobs):
        if getattr(job, "islands", None):
            raise ScenarioError(f"a campaign has no islands. {way_out}", ("jobs", index, "islands"))
