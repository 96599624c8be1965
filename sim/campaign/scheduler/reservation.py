"""The chips that are promised to a job that waits for some."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import ChipPool
from sim.fabric.arrays import Ints
from sim.fabric.placement import FreeChips


class Reservation:
    """The chips that a job would find if some running jobs ended and others started.

    It begins as the free chips. For most jobs their number is enough to know. The chips themselves
    are tracked only if there is a test of whether the job `fits` on them.
    """

    def __init__(
        self, pool: ChipPool, needed: int, fits: Callable[[FreeChips], bool] | None
    ) -> None:
        self._fits = fits
        self.extra = pool.free.count - needed
        """How many chips it has beyond what the job needs."""
        self.chips = FreeChips(pool.fabric, pool.free.mask) if fits else None

    @classmethod
    def to_start(
        cls, pool: ChipPool, job: CampaignJob, spares: int, *, tracked: bool = False
    ) -> "Reservation":
        submission, placement = job.submission, job.submission.job.placement
        tracked |= isinstance(placement, tuple) or (placement == "packed" and submission.bundle > 1)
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


@contextmanager
def hidden(free: FreeChips, chips: Ints) -> Iterator[None]:
    """Keep these chips from being chosen for a while."""
    chips = chips[free.mask[chips]]
    free.remove(chips)
    yield
    free.add(chips)
