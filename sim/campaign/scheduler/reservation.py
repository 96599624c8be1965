"""The chips that are promised to a job that waits for some."""

from collections.abc import Callable

from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import ChipPool
from sim.fabric.arrays import Ints
from sim.fabric.fleet_chips import FleetChips


class Reservation:
    """The chips that a job would find if some running jobs ended and others started.

    It begins as the free chips. For most jobs their number is enough to know. The chips themselves
    are tracked only if there is a test of whether the job `fits` on them.
    """

    def __init__(
        self, pool: ChipPool, needed: int, fits: Callable[[FleetChips], bool] | None
    ) -> None:
        self._fits = fits
        self.extra = pool.free.count - needed
        """How many chips it has beyond what the job needs."""
        self.chips = FleetChips(pool.fleet, pool.free.mask) if fits else None

    @classmethod
    def to_start(
        cls, pool: ChipPool, job: CampaignJob, spares: int, *, tracked: bool = False
    ) -> "Reservation":
        submission, placement = job.submission, job.submission.job.placement
        tracked |= isinstance(placement, tuple) or (placement == "packed" and submission.bundle > 1)
        if pool.fleet.site_graph:
            shares = submission.siting.shares
            tracked |= len(shares) > 1 or pool.fleet.chips_in(shares[0].area) < pool.total
        fits = (lambda chips: submission.fits(chips, spares)) if tracked else None
        return cls(pool, submission.least_chips + spares, fits)

    @property
    def enough(self) -> bool:
        """Whether the job would fit."""
        return self.extra >= 0 and not (self._fits and self.chips and not self._fits(self.chips))

    def add(self, chips: Ints) -> None:
        self.extra += len(chips)
        if self.chips:
            self.chips.add(chips)

    def add_job(self, running: CampaignJob) -> None:
        """Count on the chips of a running job."""
        if self.chips:
            self.add(running.allocation.chips_held())
        else:
            self.extra += running.allocation.held

    def give_up(self, chips: Ints) -> bool:
        """Remove these chips if enough are left without them. Returns whether it did."""
        if self.chips:
            chips = chips[self.chips.mask[chips]]
            self.chips.remove(chips)
        self.extra -= len(chips)
        if not (enough := self.enough):
            self.add(chips)
        return enough
