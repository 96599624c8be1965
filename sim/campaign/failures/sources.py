"""Gathers a scenario's three sources of faults: its `faults`, a fault log and random failures."""

from collections.abc import Iterable

import numpy as np

from sim.campaign.checkpoints import CrashRate
from sim.campaign.failures.fault_log import lay_out_log
from sim.campaign.failures.hazards import hazards
from sim.campaign.failures.incidents import Incident, scripted
from sim.campaign.log_clock import log_shifts
from sim.campaign.parts import taken_out
from sim.fabric.topology import Fabric
from sim.spec.campaign import Campaign
from sim.spec.errors import ScenarioError
from sim.spec.failures import FaultLog
from sim.spec.scenario import Scenario


class FailureSources:
    """Everything that will go wrong in a campaign."""

    def __init__(self, scenario: Scenario, campaign: Campaign, fabric: Fabric) -> None:
        self._fabric, takes_out = fabric, campaign.takes_out
        self.hardware: list[Iterable[Incident]] = [scripted(fabric, scenario.faults, takes_out)]
        """Streams of incidents, each in order of time. Those of random failures never end."""
        self.notes: list[str] = []
        self._logged: CrashRate | None = None
        """The fault log's crashes for each node and second."""
        if isinstance(campaign.failures, FaultLog):
            try:
                log = lay_out_log(campaign.failures, fabric, takes_out, scenario.seed)
            except ScenarioError as error:
                raise error.under("campaign", "failures", "log") from None
            if shift_s := log_shifts(campaign).faults_s:
                for incident in log.incidents:
                    incident.start += shift_s
                    incident.end += shift_s
            self.hardware.append(log.incidents)
            self.notes = log.notes
            if log.span_s and (crashes := [x for x in log.incidents if x.crashes]):
                chips = taken_out(fabric, np.arange(1), crashes[0].takes_out)
                repair_s = sum(min(x.end - x.start, log.span_s) for x in crashes) / len(crashes)
                self._logged = CrashRate(len(crashes) / log.span_s / fabric.nodes, chips, repair_s)
        self.hazards = hazards(campaign, fabric, scenario.seed)
        self.software = [x for x in self.hazards if x.component == "software"]
        self.hardware += [x for x in self.hazards if x.component != "software"]

    def crash_rates(self, chips: int) -> list[CrashRate]:
        """About how often random and logged failures crash a job of this size."""
        found = [x for hazard in self.hazards for x in hazard.crash_rates(chips)]
        if logged := self._logged:
            found.append(logged._replace(rate=logged.rate * -(-chips // self._fabric.node_chips)))
        return found
