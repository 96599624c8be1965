"""Paces with the error that a forecast has drawn for each training job's software profile."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sim.campaign.allocation import Allocation
from sim.campaign.step_cost.model import StepCostModel
from sim.campaign.submissions import Submission
from sim.engine.step_cost import StepCost
from sim.fabric.fleet import Fleet
from sim.spec.campaign import Campaign
from sim.spec.scenario import Scenario
from sim.tables.step_errors import StepErrors, scaled_columns


class ScaledCostModel(StepCostModel):
    """Every step of a job, in whatever state, takes its error times the predicted time."""

    def __init__(
        self,
        scenario: Scenario,
        campaign: Campaign,
        fleet: Fleet,
        jobs: Sequence[Submission],
        errors: StepErrors,
    ) -> None:
        super().__init__(scenario, campaign, fleet, jobs)
        self._errors = [errors.get(x.job.name, 1.0) if x.template else 1.0 for x in jobs]

    def best_pace(self, job: Submission) -> float:
        return super().best_pace(job) * self._errors[job.index]

    def place(self, job: Submission, allocation: Allocation) -> StepCost | None:
        cost, error = super().place(job, allocation), self._errors[job.index]
        if cost is None:
            return None
        columns = cost.columns | scaled_columns(cost.columns, error)
        return replace(cost, step_s=cost.step_s * error, columns=columns)

    def paces(self, changed: Mapping[int, bool]) -> Iterator[tuple[int, float]]:
        return ((index, pace * self._errors[index]) for index, pace in super().paces(changed))
