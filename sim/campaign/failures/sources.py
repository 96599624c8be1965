"""Gathers a scenario's three sources of faults: its `faults`, a fault log and random failures."""

from collections.abc import Iterable, Mapping

import numpy as np

from sim.campaign.checkpoints import CrashRate
from sim.campaign.failures.fault_log import lay_out_log
from sim.campaign.failures.hazards import hazards
from sim.campaign.failures.incidents import Incident, scripted
from sim.campaign.log_clock import log_shifts
from sim.campaign.parts import taken_out
from sim.fabric.fleet import Fleet
from sim.fabric.topology import Fabric
from sim.spec.campaign import Campaign
from sim.spec.errors import ScenarioError
from sim.spec.failures import FaultLog, TakesOut
from sim.spec.scenario import Scenario


class FailureSources:
    """Everything that will go wrong in a campaign."""

    def __init__(self, scenario: Scenario, campaign: Campaign, fleet: Fleet) -> None:
        self.fleet, takes_out = fleet, campaign.takes_out
        self.hardware: list[Iterable[Incident]] = [scripted(fleet, scenario.faults, takes_out)]
        """Streams of incidents, each in order of time. Those of random failures never end."""
        self.notes: list[str] = []
        self._logged: tuple[float, TakesOut, float] | None = None
        """Of the fault log's crashes: how many for each node and second, and what they take out for
        how long."""
        if isinstance(campaign.failures, FaultLog):
            try:
                log = lay_out_log(campaign.failures, fleet, takes_out, scenario.seed)
            except ScenarioError as error:
                raise error.under("campaign", "failures", "log") from None
            if shift_s := log_shifts(campaign).faults_s:
                for incident in log.incidents:
                    incident.start += shift_s
                    incident.end += shift_s
            self.hardware.append(log.incidents)
            self.notes = log.notes
            if log.span_s and (crashes := [x for x in log.incidents if x.crashes]):
                repair_s = sum(min(x.end - x.start, log.span_s) for x in crashes) / len(crashes)
                self._logged = (
                    len(crashes) / log.span_s / fleet.cluster.nodes,
                    crashes[0].takes_out,
                    repair_s,
                )
        self.hazards = hazards(campaign, fleet, scenario.seed)
        self.software = [x for x in self.hazards if x.component == "software"]
        self.hardware += [x for x in self.hazards if x.component != "software"]

    def crash_rates(self, chips: Mapping[Fabric, int]) -> list[CrashRate]:
        """About how often failures crash a job with so many chips of each kind."""
        found = [x for hazard in self.hazards for x in hazard.crash_rates(chips)]
        for fabric, count in chips.items():
            if self._logged:
                rate, takes_out, repair_s = self._logged
                first = taken_out(self.fleet, np.array([fabric.spans[0].start]), takes_out)
                found.append(CrashRate(rate * -(-count // fabric.node_chips), first, repair_s))
        return found
