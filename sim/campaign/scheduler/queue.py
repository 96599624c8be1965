"""The queued jobs and the running ones, indexed so that a decision is cheap however many."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from heapq import heappop, heappush

from simpy import Environment

from sim.campaign.job_state import CampaignJob
from sim.campaign.scheduler.backfill_index import BackfillIndex


def limit_s(job: CampaignJob) -> float:
    """How long a job is expected to hold its chips from now on."""
    return job.submission.limit_s or job.remaining_s()


class JobQueue:
    """It only keeps lists; the `Allocator` moves jobs between them.

    A job's turn is its place in the order of submission. Queued jobs are split into subqueues,
    such as one for each user, and each subqueue is in order of turn. Jobs under a quota are also
    split by size, so that a whole subqueue waits for the quota, or none of it.
    """

    def __init__(
        self,
        env: Environment,
        jobs: Sequence[CampaignJob],
        subqueue: Callable[[CampaignJob], Hashable],
        *,
        ranked: bool,
    ) -> None:
        """`ranked` means that priorities count for more than turns."""
        self._env, self._subqueue, self.ranked = env, subqueue, ranked
        self.by_turn: list[CampaignJob] = []
        self.turn: dict[CampaignJob, int] = {}
        self.queued: dict[CampaignJob, None] = {}
        """The jobs that hold no chips. One whose activity is `waiting` is in `running` instead."""
        self._subqueues: dict[Hashable, list[int]] = defaultdict(list)
        self.backfill_index = BackfillIndex([job.submission for job in jobs])
        self.running: dict[CampaignJob, float] = {}
        """The jobs that hold chips, with the time at which each is expected to end."""
        self.starts = 0
        self._ends: list[tuple[float, int]] = []
        self.replacing: dict[CampaignJob, None] = {}
        """The running jobs that have asked for chips to replace dead ones, oldest request first."""
        self.growing: dict[CampaignJob, None] = {}
        """The running jobs that may be short of replica sets or of spares."""
        self.waits_for_maintenance = False
        """Whether the policy holds the head back only until a window has passed."""
        self.listeners: list[Callable[[CampaignJob, int], None]] = []
        """Each is called when a job joins `running` (1) or leaves it (-1)."""

    @property
    def now(self) -> float:
        return self._env.now

    def join(self, job: CampaignJob) -> None:
        """Give a job that is submitted now its turn."""
        self.turn[job] = len(self.by_turn)
        self.by_turn.append(job)

    def add_queued(self, job: CampaignJob) -> None:
        turn, submission, key = self.turn[job], job.submission, self._subqueue(job)
        self.queued[job] = None
        if submission.quota:
            key = key, submission.user, submission.least_held
        heappush(self._subqueues[key], turn)
        self.backfill_index.add(turn, submission, limit_s(job))

    def add_running(self, job: CampaignJob) -> None:
        self.starts += 1
        self._set_end(job)
        for listener in self.listeners:
            listener(job, 1)

    def remove(self, job: CampaignJob) -> None:
        """Forget a job, whether it is queued or running."""
        if job in self.running:
            self._forget_end(job)
            del self.running[job]
            self.growing.pop(job, None)
            for listener in self.listeners:
                listener(job, -1)
        elif job in self.queued:
            del self.queued[job]
            self.backfill_index.remove(self.turn[job])

    def update_end(self, job: CampaignJob) -> None:
        """A running job has lost time. Unless it has a `limit`, it is now expected to end later."""
        if job.submission.limit_s is None:
            self._forget_end(job)
            self._set_end(job)

    def heads(self) -> list[CampaignJob]:
        """The first job of each subqueue that does not wait for its quota."""
        heads, by_turn = [], self.by_turn
        for key, turns in list(self._subqueues.items()):
            while turns and by_turn[turns[0]] not in self.queued:
                heappop(turns)
            if not turns:
                del self._subqueues[key]
            elif by_turn[turns[0]].submission.within_quota:
                heads.append(by_turn[turns[0]])
        return heads

    def head(self) -> CampaignJob | None:
        """The first of the `heads`."""
        heads = self.heads() if self.queued else []
        return heads[0] if len(heads) == 1 else min(heads, key=self.rank, default=None)

    def rank(self, job: CampaignJob) -> tuple[int, int]:
        """The least comes first."""
        return -job.submission.priority * self.ranked, self.turn[job]

    def goes_first(self, job: CampaignJob) -> bool:
        """Whether a running job comes before all that are queued, and so may take more chips."""
        return (head := self.head()) is None or self.rank(job) < self.rank(head)

    def by_expected_end(self) -> Iterator[tuple[float, CampaignJob]]:
        """The running jobs, the soonest to end first. One that is overdue may end now."""
        now, jobs = self.now, self.by_turn
        return ((end if end > now else now, jobs[turn]) for end, turn in self._ends)

    def _set_end(self, job: CampaignJob) -> None:
        self.running[job] = end = self.now + limit_s(job)
        insort(self._ends, (end, self.turn[job]))

    def _forget_end(self, job: CampaignJob) -> None:
        del self._ends[bisect_left(self._ends, (self.running[job], self.turn[job]))]
