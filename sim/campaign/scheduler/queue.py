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
    such as one for each user, and each subqueue is in order of turn.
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
        self.by_turn = sorted(jobs, key=lambda job: job.submission.submit_s)
        self.turn = {job: turn for turn, job in enumerate(self.by_turn)}
        self.queued: dict[CampaignJob, None] = {}
        """The jobs that hold no chips. One whose activity is `waiting` is in `running` instead."""
        self._subqueues: dict[Hashable, list[int]] = defaultdict(list)
        self.backfill_index = BackfillIndex([job.submission.least_chips for job in self.by_turn])
        self.running: dict[CampaignJob, float] = {}
        """The jobs that hold chips, with the time at which each is expected to end."""
        self._ends: list[tuple[float, int]] = []
        self.replacing: dict[CampaignJob, None] = {}
        """The running jobs that have asked for chips to replace dead ones, oldest request first."""
        self.growing: dict[CampaignJob, None] = {}
        """The running jobs that may be short of replica sets or of spares."""
        self.on_change: Callable[[CampaignJob, int], None] = lambda job, change: None
        """A policy's hook, called when a job joins `running` (1) or leaves it (-1)."""

    @property
    def now(self) -> float:
        return self._env.now

    def add_queued(self, job: CampaignJob) -> None:
        turn = self.turn[job]
        self.queued[job] = None
        heappush(self._subqueues[self._subqueue(job)], turn)
        self.backfill_index.add(turn, limit_s(job))

    def add_running(self, job: CampaignJob) -> None:
        self._set_end(job)
        self.on_change(job, 1)

    def remove(self, job: CampaignJob) -> None:
        """Forget a job, whether it is queued or running."""
        if job in self.running:
            self._forget_end(job)
            del self.running[job]
            self.growing.pop(job, None)
            self.on_change(job, -1)
        elif job in self.queued:
            del self.queued[job]
            self.backfill_index.remove(self.turn[job])

    def update_end(self, job: CampaignJob) -> None:
        """A running job has lost time. Unless it has a `limit`, it is now expected to end later."""
        if job.submission.limit_s is None:
            self._forget_end(job)
            self._set_end(job)

    def heads(self) -> list[CampaignJob]:
        """The first job of each subqueue."""
        for key, turns in list(self._subqueues.items()):
            while turns and self.by_turn[turns[0]] not in self.queued:
                heappop(turns)
            if not turns:
                del self._subqueues[key]
        return [self.by_turn[turns[0]] for turns in self._subqueues.values()]

    def goes_first(self, job: CampaignJob) -> bool:
        """Whether a running job comes before all that are queued, and so may take more chips."""

        def rank(job: CampaignJob) -> tuple[int, int]:
            return job.submission.priority * self.ranked, -self.turn[job]

        return not self.queued or all(rank(job) > rank(head) for head in self.heads())

    def by_expected_end(self) -> Iterator[tuple[float, CampaignJob]]:
        """The running jobs, the soonest to end first. One that is overdue may end now."""
        now, jobs = self.now, self.by_turn
        return ((end if end > now else now, jobs[turn]) for end, turn in self._ends)

    def _set_end(self, job: CampaignJob) -> None:
        self.running[job] = end = self.now + limit_s(job)
        insort(self._ends, (end, self.turn[job]))

    def _forget_end(self, job: CampaignJob) -> None:
        del self._ends[bisect_left(self._ends, (self.running[job], self.turn[job]))]
