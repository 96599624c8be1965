"""The keys that every job has."""

from typing import Literal

from sim.spec.campaign import CampaignKeys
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

    def chips_held(self, cluster_chips: int) -> int:
        """How many chips the job holds on a cluster of this size."""
        if isinstance(self.placement, tuple):
            return len(self.placement)
        return self.chips or cluster_chips
