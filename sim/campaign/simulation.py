"""Builds the parts of a campaign, hands each its collaborators, and runs the clock."""

import math
from collections.abc import Iterable

from simpy import Event

from sim.campaign import reasons
from sim.campaign.admission import check_size, ideal_end_s
from sim.campaign.changes import PendingChanges
from sim.campaign.checkpointer import Checkpointer
from sim.campaign.checkpoints import CheckpointPlanner
from sim.campaign.clock import CAMPAIGN_END, CampaignClock
from sim.campaign.deliveries import DeliveryCalendar
from sim.campaign.dispatcher import Dispatcher
from sim.campaign.failures.crashes import Crashes, SoftwareFailures
from sim.campaign.failures.incidents import planned
from sim.campaign.failures.injector import FaultInjector
from sim.campaign.failures.maintenance import MaintenanceCrew
from sim.campaign.failures.outages import Outages
from sim.campaign.failures.sources import FailureSources
from sim.campaign.failures.stragglers import Stragglers
from sim.campaign.history import EventLog, OccupancyLog
from sim.campaign.job import JobAgent
from sim.campaign.job_sources import submissions
from sim.campaign.job_state import CampaignJob
from sim.campaign.limits import EventBudget
from sim.campaign.pool import ChipPool
from sim.campaign.results import CampaignRecord
from sim.campaign.scheduler.allocator import Allocator
from sim.campaign.scheduler.growth import Growth
from sim.campaign.scheduler.policies import PolicyTools, SchedulingPolicy
from sim.campaign.scheduler.preemption import Preemptor
from sim.campaign.scheduler.queue import JobQueue
from sim.campaign.scheduler.replica_groups import ReplicaGroups
from sim.campaign.scheduler.services import Services
from sim.campaign.scheduler.watchdog import Watchdog
from sim.campaign.service import ServiceState
from sim.campaign.step_cost.scaled import ScaledCostModel
from sim.campaign.storage import CheckpointStorage
from sim.campaign.submitter import Submitter
from sim.campaign.windows import MaintenanceWindows
from sim.fabric.fleet import Fleet
from sim.spec.base import Progress
from sim.spec.campaign import Campaign
from sim.spec.scenario import Scenario
from sim.tables.step_errors import StepErrors


class CampaignSimulation:
    """One campaign. No part holds a reference to it.

    Within an instant, jobs and faults only note what they have changed. At its end the scheduler
    hands out chips, and then the jobs that were affected get their new paces.
    """

    def __init__(
        self,
        scenario: Scenario,
        campaign: Campaign,
        fleet: Fleet,
        sources: FailureSources,
        policy: SchedulingPolicy,
        step_errors: StepErrors | None = None,
    ) -> None:
        self._sources, self._campaign, self._duration = sources, campaign, campaign.duration
        self.clock = clock = CampaignClock()
        submitted = submissions(scenario, campaign, fleet)
        self.pool = pool = ChipPool(clock, fleet, len(submitted))
        planner = CheckpointPlanner(fleet, sources.crash_rates)
        self.jobs = jobs = [
            ServiceState(clock, x, planner.plan(x), pool)
            if x.job.kind == "service"
            else CampaignJob(clock, x, planner.plan(x))
            for x in submitted
        ]
        self.windows = windows = MaintenanceWindows(campaign, fleet)
        self._log = log = EventLog(clock)
        self._occupancy = OccupancyLog(clock, pool)
        self._budget = budget = EventBudget(clock)
        self._changes = changes = PendingChanges(clock, self._end_instant)
        self._storage = CheckpointStorage(clock, [x.cluster.storage for x in fleet.spans])
        self._cost_model = ScaledCostModel(scenario, campaign, fleet, submitted, step_errors or {})

        self.queue = queue = JobQueue(clock, jobs, policy.subqueue, ranked=policy.ranked)
        groups = ReplicaGroups(clock, queue, changes, log)
        crashes = Crashes(clock, groups, log)
        software = SoftwareFailures(clock, sources.software, crashes, log, budget)
        self._allocator = allocator = Allocator(
            clock,
            pool,
            queue,
            self._cost_model,
            planner,
            changes,
            log,
            seed=scenario.seed,
            jobs=sum(x.job.kind != "service" for x in submitted),
            on_start=software.expose,
        )
        self._submitter = submitter = Submitter(clock, jobs, allocator, self._submit)
        self._growth = growth = Growth(queue, groups, changes, log)
        preemptor = Preemptor(pool, queue, allocator, growth)
        self._watchdog = watchdog = Watchdog(
            pool,
            queue,
            allocator,
            changes,
            open_ended=not campaign.duration,
            services=preemptor.services,
            submissions_due=lambda: submitter.due,
        )
        self.services = services = Services(
            clock, pool, queue, preemptor, changes, log, budget, watchdog.count_preemption
        )
        outages = Outages(clock, pool, jobs, queue, changes, log)
        self._stragglers = stragglers = Stragglers(clock, pool, outages, groups, log)
        self._injector = FaultInjector(
            clock, pool, jobs, crashes, outages, changes, log, budget, on_fault=watchdog.count_fault
        )
        self._crew = MaintenanceCrew(
            clock, pool, jobs, windows, groups, outages, log, budget, watchdog.count_fault
        )
        self._deliveries = deliveries = DeliveryCalendar(clock, pool, changes, log)
        tools = PolicyTools(
            campaign.scheduler, queue, pool, allocator, preemptor, services, windows, deliveries
        )
        self._dispatcher = Dispatcher(
            tools, growth, groups, stragglers, watchdog, changes, policy.set_up(tools)
        )

    def run(self, progress: Progress | None) -> CampaignRecord:
        """Simulate until the `duration`, or else until the last job has ended."""
        clock, allocator = self.clock, self._allocator
        admitted = self._admit()
        self._submitter.begin()
        for index in range(len(self.windows.entries)):
            clock.process(self._crew.maintain(index))
        for entry in (x for x in self._campaign.maintenance if x.site_link):
            clock.process(self._injector.inject(planned(entry, self.windows.starts_of(entry))))
        for incidents in self._sources.hardware:
            clock.process(self._injector.inject(incidents))
        self._record_occupancy()
        if self._duration:
            self._run_until(clock.at(self._duration, CAMPAIGN_END), self._duration, progress)
        elif self.jobs:
            self._run_until(allocator.all_ended, ideal_end_s(admitted), progress)
        self._record_occupancy(last=True)
        unfinished = [job for job in self.jobs if job.activity != "ended"]
        arrived = self._deliveries.arrived_by_site()
        for job in unfinished:
            job.update_ledger()
            job.reason = reasons.unfinished(
                job, clock.now, self._submitter.awaited_by(job), arrived
            )
        for job in unfinished:
            allocator.cut_off(job, job.reason)
        return CampaignRecord(
            end_s=clock.now,
            jobs=self.jobs,
            events=self._log.rows,
            occupancy=self._occupancy.rows,
            compute_s=allocator.compute_s,
            pool=self.pool,
            approximations=self._cost_model.approximations(),
        )

    def _admit(self) -> list[CampaignJob]:
        """Reject the jobs that could never fit, and refuse a campaign that would take too long."""
        for job in self.jobs:
            if isinstance(job, ServiceState) or job.activity == "ended":
                continue
            if reason := reasons.never_fits(job.submission, self.pool.surviving):
                self._allocator.reject(job, reason)
            else:
                job.best_pace = self._cost_model.best_pace(job.submission)
        admitted = [job for job in self.jobs if job.activity != "ended"]
        check_size(admitted, self._sources.hazards, self._campaign)
        return admitted

    def _submit(self, job: CampaignJob) -> None:
        """Start a job's process, and put the job in the queue."""
        if isinstance(job, ServiceState):
            self.services.submit(job)
            return
        clock, log, allocator = self.clock, self._log, self._allocator
        checkpointer = Checkpointer(clock, job, self._storage, log, self._budget, self.windows)
        agent = JobAgent(
            clock, job, checkpointer, allocator, self._growth, self._stragglers, self._changes, log
        )
        job.process = clock.process(agent.run())
        allocator.submit(job)
        self._watchdog.fail_if_too_large([job])

    def _run_until(self, end: Event, expected_s: float, progress: Progress | None) -> None:
        clock, reported = self.clock, -1.0
        while not end.processed:
            if clock.peek() == math.inf:
                self._watchdog.fail_all()
            clock.step()
            if progress and (share := self._share_done(expected_s)) > reported + 0.002:
                progress("simulating the campaign", reported := share)

    def _share_done(self, expected_s: float) -> float:
        share = self.clock.now / (expected_s or math.inf)
        if self._duration:
            return share
        # Waits and failures are not in `expected_s`, so the time alone counts for at most half.
        return max(min(share, 1) / 2, 1 - self._allocator.unfinished / len(self.jobs))

    def _end_instant(self) -> None:
        while self._changes.needs_scheduling:
            self._dispatcher.dispatch()
            self._record_occupancy()
        if changed := self._changes.take_stale_paces():
            self._update_paces(changed)

    def _update_paces(self, changed: Iterable[CampaignJob]) -> None:
        at_work = {}
        for job in changed:
            halted = job.at_work and not job.allocation.running
            at_work[job.submission.index] = job.at_work and not halted
            if halted:
                job.set_pace(math.inf)
        for index, pace in list(self._cost_model.paces(at_work)):
            job = self.jobs[index]
            job.set_pace(pace)
            self._watchdog.check_pace(job, pace)
            self._stragglers.watch(job)

    def _record_occupancy(self, *, last: bool = False) -> None:
        running = len(self.queue.running) + len(self.services.started)
        self._occupancy.record(running, len(self.queue.queued), last=last)
