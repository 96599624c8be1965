"""Submits each job: at its time, once the jobs that it follows have finished."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from simpy.events import ProcessGenerator

from sim.campaign import reasons
from sim.campaign.clock import CampaignClock
from sim.campaign.job_state import CampaignJob
from sim.campaign.scheduler.allocator import Allocator


class Submitter:
    """A job that follows one that can never finish is rejected, and so are its own followers."""

    def __init__(
        self,
        clock: CampaignClock,
        jobs: Sequence[CampaignJob],
        allocator: Allocator,
        submit: Callable[[CampaignJob], None],
    ) -> None:
        self._clock, self._jobs, self._allocator, self._submit = clock, jobs, allocator, submit
        self._followers: dict[int, list[CampaignJob]] = defaultdict(list)
        self._unmet = {job: len(job.submission.after) for job in jobs if job.submission.after}
        """For each job that follows others, how many of them have yet to finish."""
        for job in self._unmet:
            for index in job.submission.after:
                self._followers[index].append(job)
        self._ended: deque[CampaignJob] = deque()
        self.due = 0
        """How many jobs wait for nothing but their time."""
        allocator.on_end = self._tell_followers

    def begin(self) -> None:
        """Call it once the jobs that could never fit have been rejected."""
        for index in list(self._followers):
            if self._jobs[index].submission.length == math.inf:
                self._tell_followers(self._jobs[index])
        jobs = [x for x in self._jobs if not x.submission.after and x.activity != "ended"]
        self.due += len(jobs)
        self._clock.process(self._in_order(sorted(jobs, key=lambda x: x.submission.submit_s)))

    def awaited_by(self, job: CampaignJob) -> CampaignJob | None:
        """The first unfinished job that this one follows."""
        others = (self._jobs[index] for index in job.submission.after)
        return next((other for other in others if other.status != "finished"), None)

    def _in_order(self, jobs: Sequence[CampaignJob]) -> ProcessGenerator:
        for job in jobs:
            if job.submission.submit_s > self._clock.now:
                yield self._clock.at(job.submission.submit_s)
            self.due -= 1
            self._submit(job)

    def _tell_followers(self, job: CampaignJob) -> None:
        """It has ended, or never will. A long chain of rejections must not recurse."""
        if job.submission.index not in self._followers:
            return
        self._ended.append(job)
        if len(self._ended) > 1:
            return
        while self._ended:
            ended = self._ended[0]
            for follower in self._followers.pop(ended.submission.index, ()):
                if follower.activity != "ended":
                    self._tell(follower, ended)
            self._ended.popleft()

    def _tell(self, job: CampaignJob, preceding: CampaignJob) -> None:
        submission, now = job.submission, self._clock.now
        if preceding.status != "finished":
            submission.submit_s = max(submission.submit_s, now)
            self._allocator.reject(job, reasons.never_follows(preceding))
            return
        self._unmet[job] -= 1
        if not self._unmet[job]:
            submission.submit_s = max(submission.submit_s, now + submission.think_s)
            self.due += 1
            self._clock.process(self._in_order([job]))
