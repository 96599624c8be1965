"""A plan's deadline, power and budget, as people write them."""

import datetime
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from sim.spec.errors import ScenarioError
from sim.spec.names import quote
from sim.spec.scenario import Scenario
from sim.spec.training import TrainingJob
from sim.spec.units import parse, parse_number
from sim.tables.costs import SET_A_PRICE, cluster_rates, is_priced
from sim.views import formats as f

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MONEY = re.compile(r"(?:US)?\$?\s*(.*?)\s*(k|thousand|M|million|B|billion)?\s*(?:USD|\$)?", re.I)
_MULTIPLES = {"k": 1e3, "t": 1e3, "m": 1e6, "b": 1e9}


class PlanLimits(NamedTuple):
    """A limit that was not given is infinite."""

    deadline_s: float
    power_w: float
    budget_usd: float

    def missed(self, row: dict[str, Any]) -> list[str]:
        """What a row of a plan exceeds, in words."""
        figures = {
            "ends after {}": (row["end_s"], f.duration),
            "draws {}": (row["cluster_power_w"], f.power),
            "costs {}": (row["cluster_cost_usd"], f.money),
        }
        return [
            "does not end in time" if math.isnan(value) else words.format(shown(value))
            for (words, (value, shown)), limit in zip(figures.items(), self, strict=True)
            if limit < math.inf and not value <= limit * (1 + 1e-12)
        ][: 1 if math.isnan(row["end_s"]) else None]

    def __str__(self) -> str:
        shown = zip((f.duration, f.power, f.money), self, strict=True)
        return " and ".join(write(limit) for write, limit in shown if limit < math.inf)


def read_limits(scenario: Scenario, deadline: Any, max_power: Any, budget: Any) -> PlanLimits:
    return PlanLimits(
        positive("deadline", deadline, lambda value: _deadline(value, scenario)),
        positive("max_power", max_power, lambda value: parse("power", value)),
        positive("budget", budget, _dollars),
    )


def positive(name: str, value: Any, read: Callable[[Any], float]) -> float:
    """An argument as `read` parses it, which must be above 0; infinite if it is None."""
    try:
        number = math.inf if value is None else read(value)
    except ValueError as error:
        raise ScenarioError(f"{name}: {error}", placed=True) from None
    if number <= 0:
        raise ScenarioError(f"{name}: must be more than 0, not {quote(value)}.", placed=True)
    return number


def check_limits(scenario: Scenario, index: int, job: TrainingJob, limits: PlanLimits) -> None:
    """Refuse limits that the scenario gives no way to judge."""
    cluster = scenario.cluster
    if cluster.sites:
        raise ScenarioError(
            "a limit asks how many chips the job needs, but `sites` have theirs. Plan one site "
            "with the limit, or leave the limit out and `vary` the sites' `chips` or `max_power`.",
            ("cluster", "sites"),
        )
    if limits.power_w < math.inf and not cluster.power_per_node:
        message = "`max_power` needs the cluster's `power_per_node`. Give it, like 12 kW."
        raise ScenarioError(message, ("cluster",))
    if limits.budget_usd < math.inf and not (is_priced(cluster) and cluster_rates(cluster)[0]):
        message = f"`budget` needs a price. {SET_A_PRICE}"
        raise ScenarioError(message, ("cluster",))
    if min(limits.deadline_s, limits.budget_usd) < math.inf and not (job.tokens or job.steps):
        raise ScenarioError(
            f"a deadline or a budget needs to know how much job {quote(job.name)} trains. Give it "
            "`tokens`, like 15e12, or `steps`.",
            ("jobs", index),
        )
    if job.steps and job.micro_batches:
        raise ScenarioError(
            "with `micro_batches`, a step grows with the chips, so `steps` is no fixed amount of "
            "work. Give `tokens`, or a `global_batch`.",
            ("jobs", index, "steps"),
        )
    if isinstance(job.placement, tuple):
        raise ScenarioError(
            "a limit asks how many chips the job needs, but `placement` lists them. Leave it out.",
            ("jobs", index, "placement"),
        )


def _deadline(value: Any, scenario: Scenario) -> float:
    if isinstance(value, str) and _DATE.fullmatch(value.strip()):
        try:
            value = datetime.date.fromisoformat(value.strip())
        except ValueError:
            raise ValueError(f"there is no day {quote(value)}. Write year-month-day.") from None
    if not isinstance(value, datetime.date):
        return parse("time", value)
    start = scenario.campaign.start_date if scenario.campaign else None
    if start is None:
        raise ValueError("a date needs `campaign.start_date`. Add that, or give a time like 60 d.")
    if (days := value.toordinal() - start.toordinal()) <= 0:
        raise ValueError(f"{value:%Y-%m-%d} is not after the campaign's start_date, {start}.")
    return days * 86400.0


def _dollars(value: Any) -> float:
    found = _MONEY.fullmatch(value.strip()[:100]) if isinstance(value, str) else None
    number, multiple = (found[1], found[2]) if found else (value, None)
    if found and re.fullmatch(r"\d{1,3}(,\d{3})+", number):
        number = number.replace(",", "")
    try:
        return parse_number(number) * (_MULTIPLES[multiple[0].lower()] if multiple else 1)
    except ValueError:
        advice = "Write it like 2500000, 2.5e6 or 2.5M."
        raise ValueError(f"{quote(value)} is not a sum of US dollars. {advice}") from None
