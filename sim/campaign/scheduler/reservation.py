"""The chips that are promised to the job at the head of the queue."""

from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import ChipPool
from sim.fabric.arrays import Ints
from sim.fabric.placement import FreeChips


class Reservation:
    """The chips that a queued job would find if some running jobs ended and others started.

    It begins as the free chips. For most jobs their number is enough to know. The chips themselves
    are tracked only for a job that needs whole bundles or names its chips.
    """

    def __init__(self, pool: ChipPool, job: CampaignJob, spares: int) -> None:
        self._submission, self._spares = job.submission, spares
        self.extra = pool.free.count - job.submission.least_chips - spares
        """How many chips it has beyond what the job needs."""
        placement = job.submission.job.placement
        in_bundles = placement == "packed" and job.submission.bundle > 1
        tracked = in_bundles or isinstance(placement, tuple)
        self._chips = FreeChips(pool.fabric, pool.free.mask) if tracked else None

    @property
    def enough(self) -> bool:
        """Whether the job would fit."""
        if self.extra < 0:
            return False
        return not self._chips or self._submission.fits(self._chips, self._spares)

    def add(self, running: CampaignJob) -> None:
        """Count on the chips of a running job."""
        self.extra += running.allocation.held
        if self._chips:
            self._chips.add(running.allocation.chips_held())

    def give_up(self, chips: Ints) -> bool:
        """Remove these chips if enough are left without them. Returns whether it did."""
        self.extra -= len(chips)
        if self._chips:
            self._chips.remove(chips)
        if not (enough := self.enough):
            self.extra += len(chips)
            if self._chips:
                self._chips.add(chips)
        return enough
