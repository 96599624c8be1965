"""Gathers a scenario's three sources of faults: its `faults`, a fault log and random failures."""

from collections.abc import Iterable

from sim.campaign.failures.fault_log import lay_out_log
from sim.campaign.failures.hazards import hazards
from sim.campaign.failures.incidents import Incident, scripted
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
        self._logged_rate = 0.0
        """The fault log's crashes for each node and second."""
        if isinstance(campaign.failures, FaultLog):
            try:
                log = lay_out_log(campaign.failures, fabric, takes_out, scenario.seed)
            except ScenarioError as error:
                raise error.under("campaign", "failures", "log") from None
            self.hardware.append(log.incidents)
            self.notes = log.notes
            if log.span_s:
                crashes = sum(incident.crashes for incident in log.incidents)
                self._logged_rate = crashes / log.span_s / fabric.nodes
        self.hazards = hazards(campaign, fabric, scenario.seed)
        self.software = [x for x in self.hazards if x.component == "software"]
        self.hardware += [x for x in self.hazards if x.component != "software"]

    def crash_rate(self, chips: int) -> float:
        """About how often random and logged failures crash a job of this size."""
        nodes = -(-chips // self._fabric.node_chips)
        return nodes * self._logged_rate + sum(x.crash_rate(chips) for x in self.hazards)
