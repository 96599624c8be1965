"""Simulate a scenario's campaign."""

from collections.abc import Callable

from sim.campaign import results
from sim.campaign.fault_replay import replayed
from sim.campaign.incidents import hazards, scripted
from sim.campaign.notes import notes, skipped_notes
from sim.campaign.policies import POLICIES
from sim.campaign.queue import Queue, own_policy
from sim.campaign.world import World
from sim.fabric.topology import Fabric
from sim.spec.base import Progress
from sim.spec.errors import ScenarioError
from sim.spec.failures import FaultLog
from sim.spec.scenario import Scenario
from sim.tables.approximations import Approximation
from sim.tables.outcome import Outcome


def run_campaign(
    scenario: Scenario,
    *,
    progress: Progress | None = None,
    policy: Callable[[Queue], object] | None = None,
) -> Outcome:
    """Queue, run, break and mend the scenario's jobs. `policy` takes the scheduler's place."""
    campaign, fabric = scenario.campaign, Fabric(scenario.cluster)
    assert campaign is not None
    scripts = [scripted(fabric, scenario.faults, campaign.takes_out)]
    logs, remarks, logged_rate = [], [], 0.0
    if campaign.job_log and (rows := campaign.job_log.rows):
        logs.append((campaign.job_log.path, rows.skipped))
        if rows.steps:
            remarks.append(f"Rows of the job log that are steps of its jobs: {rows.steps:,}.")
    if isinstance(log := campaign.failures, FaultLog):
        try:
            replay = replayed(log, fabric, campaign.takes_out, scenario.seed)
        except ScenarioError as error:
            raise error.under("campaign", "failures", "log") from None
        scripts.append(replay.incidents)
        logs.append((log.log, log.rows.skipped if log.rows else {}))
        remarks += replay.notes
        if replay.span_s:
            logged_rate = sum(x.crashes for x in replay.incidents) / replay.span_s / fabric.nodes
    world = World(
        scenario,
        campaign,
        fabric,
        hazards(campaign, fabric, scenario.seed),
        own_policy(policy) if policy else POLICIES[campaign.scheduler.policy],
        logged_rate=logged_rate,
        progress=progress,
    )
    world.play(scripts)
    tables = results.tables(world)
    summary = results.summary(world, tables)
    summary["skipped_rows"] = sum(len(lines) for _, skipped in logs for lines in skipped.values())
    remarks += [note for path, skipped in logs for note in skipped_notes(path, skipped)]
    shortcuts = []
    if world.pricer.banded:
        detail = "This result is an estimate: replicas move in bands."
        shortcuts.append(Approximation("banding", None, detail))
    if world.pricer.simulated and campaign.reprice == "cached":
        detail = "This result is an estimate: a step's cost is reused where the state is alike."
        shortcuts.append(Approximation("cached_step_cost", None, detail))
    return Outcome(summary, tables, [*notes(world), *remarks], shortcuts)
