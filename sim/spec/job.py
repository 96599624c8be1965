"""The keys that every job has."""

from collections import Counter
from typing import Literal, Self

from pydantic import model_validator

from sim.spec.campaign import CampaignKeys
from sim.spec.errors import ScenarioError
from sim.spec.units import Count, Index, Name, Seconds


class BaseJob(CampaignKeys):
    name: Name
    """Names the job in results, overrides and expectations."""
    start: Seconds = 0.0
    """When it starts; in a campaign, when it is submitted."""
    chips: Count | None = None
    """How many chips it holds; by default, all."""
    placement: Literal["packed", "spread", "random"] | tuple[Index, ...] = "packed"
    """Which chips it gets: a policy, or chip ids in rank order."""
    sites: tuple[Name, ...] = ()
    """The sites that it and its spares may use; by default any."""

    @model_validator(mode="after")
    def _check_placement(self) -> Self:
        ids = self.placement
        if isinstance(ids, str):
            return self
        if not ids:
            message = "`placement` lists no chips. List some, or name a policy."
        elif self.chips not in (None, len(ids)):
            message = f"`placement` lists {len(ids):,} chips, but `chips` is {self.chips:,}."
            message += " Leave one out."
        elif len(set(ids)) < len(ids):
            twice = Counter(ids).most_common(1)[0][0]
            message = f"`placement` lists chip {twice} twice. List each once."
        else:
            return self
        raise ScenarioError(message, ("placement",))

    def chips_held(self, cluster_chips: int) -> int:
        """How many chips the job holds on a cluster of this size."""
        if isinstance(self.placement, tuple):
            return len(self.placement)
        return self.chips or cluster_chips

    def chips_at_work(self, cluster_chips: int) -> int:
        """How many chips it runs on in a campaign, where the default is all but its spares."""
        others = cluster_chips - self.spares
        return self.chips_held(others if others > 0 else cluster_chips)
