"""The handle through which a user's own scheduling policy sees and starts jobs."""

from collections.abc import Callable
from dataclasses import dataclass

from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import ChipPool
from sim.campaign.scheduler.allocator import Allocator
from sim.campaign.scheduler.policies import PolicyTools, SchedulingPolicy, StartJobs
from sim.campaign.scheduler.queue import JobQueue, limit_s
from sim.spec.errors import ScenarioError
from sim.spec.names import quote


@dataclass(frozen=True)
class Ticket:
    """A job, as a scheduler knows it."""

    name: str
    user: str | None
    priority: int
    chips: int
    """Its spares included."""
    submit_s: float
    limit_s: float
    """Its `limit`, or else its true length. Infinite if it runs to the campaign's end."""


class Queue:
    """What a policy is called with, whenever jobs wait and chips or jobs have come or gone."""

    def __init__(self, queue: JobQueue, pool: ChipPool, allocator: Allocator) -> None:
        self._queue, self._pool, self._allocator = queue, pool, allocator
        self._tickets: dict[CampaignJob, Ticket] = {}
        self._jobs: dict[str, CampaignJob] = {}

    @property
    def now(self) -> float:
        """The simulated time, in seconds."""
        return self._queue.now

    @property
    def free_chips(self) -> int:
        """How many chips work and are held by no job."""
        return self._pool.free.count

    @property
    def waiting(self) -> list[Ticket]:
        """The jobs that wait, in order of submission. Those that wait for a quota are left out."""
        return [
            self._ticket(job)
            for job in sorted(self._queue.queued, key=self._queue.turn.__getitem__)
            if job.submission.within_quota
        ]

    @property
    def running(self) -> dict[Ticket, float]:
        """The jobs that hold chips, with the time at which each should end, the soonest first."""
        return {self._ticket(job): end_s for end_s, job in self._queue.by_expected_end()}

    def start(self, ticket: Ticket) -> bool:
        """Start a waiting job, placed as it asks. Returns False if chips or quota are short."""
        job = self._jobs.get(ticket.name)
        if job is None or job not in self._queue.queued:
            raise ScenarioError(f"the policy starts {quote(ticket.name)}, which is not waiting.")
        return self._allocator.start(job)

    def preempt(self, ticket: Ticket) -> None:
        """Send a running job back to the queue, and to its last checkpoint."""
        job = self._jobs.get(ticket.name)
        if job is None or job not in self._queue.running:
            raise ScenarioError(f"the policy preempts {quote(ticket.name)}, which is not running.")
        self._allocator.preempt(job)

    def _ticket(self, job: CampaignJob) -> Ticket:
        if job not in self._tickets:
            x = job.submission
            chips = x.chips + x.job.spares
            self._tickets[job] = Ticket(x.name, x.user, x.priority, chips, x.submit_s, limit_s(job))
            self._jobs[x.name] = job
        return self._tickets[job]


def user_policy(decide: Callable[[Queue], object]) -> SchedulingPolicy:
    """A user's function, as a policy."""

    def set_up(tools: PolicyTools) -> StartJobs:
        queue = tools.queue
        view = Queue(queue, tools.pool, tools.allocator)

        def start_jobs() -> None:
            """Again if its starts have filled a quota, since it may have stopped at that."""
            if not tools.spec.quotas:
                decide(view)
                return
            offered = [job for job in queue.queued if job.submission.within_quota]
            while offered:
                decide(view)
                left = [job for job in offered if job in queue.queued]
                offered = [job for job in left if job.submission.within_quota]
                if len(offered) == len(left):
                    return

        return start_jobs

    return SchedulingPolicy(set_up)
