"""The causes with which a job's process is interrupted. `job.py` says what it does about each."""

from dataclasses import dataclass

from sim.campaign.pool import Slowdown


@dataclass(frozen=True)
class Crashed:
    """A failure has stopped the job."""

    cause: str
    component: str
    detect_s: float
    """How long it stands still before its recovery begins."""


@dataclass(frozen=True)
class StragglerFound:
    """The job should stop and replace the nodes that this slowdown touches."""

    slowdown: Slowdown


class Drained:
    """Maintenance has taken some of the job's chips. It knew beforehand, so needs no `detect`."""


class Shrunk:
    """A service has taken some of an elastic job's chips. It starts again on the rest."""


class Halted:
    """The last running group of a `replica` job has stopped, so no save under way can end."""


class Preempted:
    """The scheduler has taken the job's chips and put it back in the queue."""


class Cancelled:
    """The scheduler has ended the job, which has reached its limit or could never finish."""


class Replan:
    """The job runs on, but its next stop has moved: its pace changed, or a save completed."""


InterruptCause = (
    Crashed | StragglerFound | Drained | Shrunk | Halted | Preempted | Cancelled | Replan
)
