"""What makes one row of a plan better than another."""

import math
from typing import NamedTuple

from sim.spec.cluster import Cluster
from sim.spec.names import choose
from sim.studies.plan.limits import PlanLimits
from sim.studies.plan.rows import Design
from sim.studies.plan.search import rounded
from sim.tables.costs import cluster_rates

FULL_POWER = 0.95
"""The share of `max_power` that a fleet must draw to be compared with others at that power."""


class PlanGoal(NamedTuple):
    by_cost: bool
    limits: PlanLimits
    fills_power: bool
    """Whether fleets are compared at one power, so that each should use nearly all of it."""

    @property
    def fewest_chips(self) -> bool:
        """With a deadline, time is a limit, and what is left to save is chips."""
        return not self.by_cost and self.limits.deadline_s < math.inf

    @property
    def words(self) -> str:
        if self.by_cost:
            return "the cheapest for a token"
        return "the fewest chips" if self.fewest_chips else "the fastest"

    def slack(self, cluster: Cluster) -> float:
        """How many times slower a layout can be and still be the best, by using less energy."""
        least, most = (cluster_rates(cluster, utilisation)[0] for utilisation in (0, 1))
        return most / least if self.by_cost and least > 0 else 1.0

    def falls_short(self, design: Design) -> bool:
        """Of the power that it should use."""
        return self.fills_power and design.row["cluster_power_w"] < FULL_POWER * self.limits.power_w

    def rank(self, design: Design) -> tuple[float, ...]:
        """Less is better. A row with no price comes after all that have one."""
        chips, token_s = design.row["cluster_chips"], rounded(design.token_s)
        if self.by_cost:
            return rounded(design.token_usd), token_s, chips
        return (chips, token_s) if self.fewest_chips else (token_s, chips)


def read_goal(objective: object, limits: PlanLimits, varied: bool) -> PlanGoal:
    by_cost = choose(objective, ("time", "cost"), "objective", placed=True) == "cost"
    only_power = limits.power_w < math.inf == limits.deadline_s == limits.budget_usd
    return PlanGoal(by_cost, limits, varied and only_power)
