"""What faults do to chips, and to the jobs on them."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sim.campaign.clock import STRIKE, at
from sim.campaign.incidents import Hazard, Incident, taken_out, touched
from sim.campaign.job import RUNNING, Run, Script
from sim.campaign.pool import NOBODY
from sim.fabric.arrays import Ints, members

if TYPE_CHECKING:
    from sim.campaign.world import World


class Hardware:
    """Lives through each incident: strikes, stops or slows the jobs that it touches, repairs."""

    def __init__(self, world: "World") -> None:
        self._world, self._env, self._pool = world, world.env, world.pool
        self.slow: dict[Incident, Ints] = {}
        """The slowdowns in force, with the chips that each touches."""
        self.repairs_due = self.failures = 0
        self.last_repair_s = 0.0
        """By when all that is now in repair will be back."""
        self._watched: set[tuple[Run, Incident]] = set()

    def suffer(self, incidents: Iterable[Incident]) -> Script:
        """The process that brings these incidents, which are in order of time."""
        for incident in incidents:
            yield at(self._env, incident.start, STRIKE)
            self._world.count_event()
            chips = touched(self._world.fabric, incident.part)
            if not incident.random or len(self._pool.working(chips)):
                self._strike(incident, chips)

    def crash(self, run: Run, hazard: Hazard) -> Script:
        """The process that crashes one job's software for as long as it keeps its chips."""
        holding, failure = run.holding, hazard.failure
        while True:
            yield at(self._env, self._env.now + hazard.gap(), STRIKE)
            if run.holding is not holding:
                return
            self._world.count_event()
            if run.phase not in ("detection", "waiting"):
                self._env.process(
                    self._crash(run, failure.cause, failure.found_after, hazard.repair())
                )

    def watch(self, run: Run) -> None:
        """Let a running job notice the stragglers that it would rather be without."""
        for incident in run.slowed if run.recovery.evict_below else ():
            slow = incident.factor < run.recovery.evict_below and not incident.part.uplink
            if slow and (run, incident) not in self._watched:
                self._watched.add((run, incident))
                self._env.process(self._notice(run, incident))

    def drain(self, run: Run, incident: Incident) -> bool:
        """Send a job's chips on a straggler's nodes for repair, unless it has mended meanwhile."""
        if incident not in run.slowed:
            return False
        self._world.log("evict", run, incident.part.label, incident.factor, incident.cause)
        run.interrupt(incident.cause, incident.part.label, delay=0.0)
        self._take_out(incident, self._beside(run, incident))
        return True

    def rescan(self, run: Run) -> None:
        """Find the slowdowns that touch a job's chips at work, after these have changed."""
        run.slowed = {x: None for x, chips in self.slow.items() if self.at_work(run, chips).size}

    def _strike(self, incident: Incident, chips: Ints) -> None:
        if incident.found_after:
            self._env.process(self._corrupt(incident, chips))
        elif incident.crashes:
            self._fail(incident, chips)
        else:
            self._record(incident, self._working_on(chips))
            if incident.factor < 1 and incident.end > incident.start:
                self._slow_down(incident, chips)

    def _record(self, incident: Incident, runs: list[Run]) -> None:
        self.failures += incident.kind == "failure"
        first = runs[0] if runs else None
        self._world.log(incident.kind, first, incident.part.label, incident.factor, incident.cause)
        self._world.set_back()

    def _fail(self, incident: Incident, chips: Ints) -> None:
        chips = taken_out(self._world.fabric, chips, incident.takes_out)
        runs = self._working_on(chips)
        self._record(incident, runs)
        for run in runs:
            run.interrupt(incident.cause, incident.part.label)
        if incident.end > self._env.now:
            self._take_out(incident, chips)

    def _take_out(self, incident: Incident, chips: Ints) -> None:
        for_ever = incident.end == math.inf
        for run, lost in self._by_owner(self._pool.take_out(chips, for_ever=for_ever)):
            run.book()
            run.chips.lose(lost)
        self._world.touch(shrunk=for_ever)
        if not for_ever:
            self.repairs_due += 1
            self.last_repair_s = max(self.last_repair_s, incident.end)
            self._env.process(self._repair(incident, chips))

    def _repair(self, incident: Incident, chips: Ints) -> Script:
        yield at(self._env, incident.end)
        self.repairs_due -= 1
        for run, mended in self._by_owner(self._pool.put_back(chips)):
            run.book()
            run.chips.regain(mended)
        self._world.log("repair", None, incident.part.label, 1.0, incident.cause)
        self._world.touch()

    def _slow_down(self, incident: Incident, chips: Ints) -> None:
        self.slow[incident] = chips
        self._pool.slowdowns[chips] += 1
        for run in self._working_on(chips):
            run.slowed[incident] = None
            self._world.reprice(run)
        if incident.end < math.inf:
            self._env.process(self._mend(incident, chips))

    def _mend(self, incident: Incident, chips: Ints) -> Script:
        yield at(self._env, incident.end)
        del self.slow[incident]
        self._pool.slowdowns[chips] -= 1
        for run in self._working_on(chips):
            del run.slowed[incident]
            self._world.reprice(run)
        self._world.log("repair", None, incident.part.label, 1.0, incident.cause)
        if incident.flaps > 1:
            start, length = 2 * incident.end - incident.start, incident.end - incident.start
            again = replace(incident, start=start, end=start + length, flaps=incident.flaps - 1)
            yield from self.suffer([again])

    def _corrupt(self, incident: Incident, chips: Ints) -> Script:
        yield from self._taint(
            self._working_on(chips), incident.found_after, incident.cause, incident.part.label
        )
        self._fail(incident, chips)

    def _crash(self, run: Run, cause: str, found_after: float, repair: float) -> Script:
        if found_after:
            yield from self._taint([run], found_after, cause, "software")
        self.failures += 1
        self._world.log("failure", run, "software", 0.0, cause)
        if run.holding:
            run.interrupt(cause, "software", delay=run.recovery.detect + repair)

    def _taint(self, runs: list[Run], found_after: float, cause: str, component: str) -> Script:
        """Let jobs run on, then send them back to the last checkpoint that they have now."""
        sound = [run.saved for run in runs]
        for run in runs:
            self._world.log("corruption", run, component, cause=cause)
        yield at(self._env, self._env.now + found_after, STRIKE)
        for run, position in zip(runs, sound, strict=True):
            if run.holding:
                run.interrupt(cause, component)
            if run.phase != "ended":
                run.roll_back(position)

    def _notice(self, run: Run, incident: Incident) -> Script:
        yield at(self._env, self._env.now + run.recovery.detect, STRIKE)
        self._watched.remove((run, incident))
        if run.phase == RUNNING and incident in run.slowed:
            chips = self.at_work(run, self._beside(run, incident))
            shrinks = run.elastic and 2 * len(chips) <= run.chips.at_work and run.chips.units > 1
            if shrinks or run.chips.can_replace(chips):
                run.evict(incident)

    def _beside(self, run: Run, incident: Incident) -> Ints:
        """The job's chips on the nodes that a slowdown touches."""
        chips = taken_out(self._world.fabric, self.slow[incident], "node")
        return np.compress(self._pool.owner[chips] == run.index, chips)

    def at_work(self, run: Run, chips: Ints) -> Ints:
        """Those of the chips that are at work for a job."""
        mine = (self._pool.owner[chips] == run.index) & (self._pool.place[chips] != NOBODY)
        return np.compress(mine, chips)

    def _working_on(self, chips: Ints) -> list[Run]:
        owners = self._pool.owner[chips[self._pool.place[chips] != NOBODY]]
        return [self._world.runs[owner] for owner in sorted(set(owners.tolist()))]

    def _by_owner(self, chips: Ints) -> Iterable[tuple[Run, Ints]]:
        owners = self._pool.owner[chips]
        if len(owners) and (owners == owners[0]).all():
            groups: Iterable[tuple[int, Ints]] = [(int(owners[0]), np.arange(len(owners)))]
        else:
            groups = members(owners.astype(np.int64))
        return [(self._world.runs[owner], chips[rows]) for owner, rows in groups if owner != NOBODY]
