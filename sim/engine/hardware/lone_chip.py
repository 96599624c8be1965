"""A chip that nothing can disturb, so that it may run ahead of the simulation's clock."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from simpy.events import ProcessGenerator

from sim.engine.clock import ONE, ticks
from sim.engine.fusion.executor import Executor
from sim.engine.fusion.segments import ComputeRun, Instruction, Play, Segment
from sim.engine.hardware.chip import ChipAgent
from sim.workloads.program import EndStep, Receive, Send, Sleep

_OPS_BETWEEN_SLEEPS = 64
"""It lets the simulation's clock catch up this often, so that the replay reports its progress."""


class LoneChip(ChipAgent):
    """Its speed never changes, its calls meet no other cohort, and no other traffic has its links.

    So an op's end is known when it begins. The chip adds that to a clock of its own, which is
    `began`, and counts what a `ChipAgent` would. It must sleep only for a send that has not left.
    """

    def run(self, start: int, program: Iterable[Instruction]) -> ProcessGenerator:
        cohort, self.began, executor = self.cohort, start, cache(self._executor)
        single = cache(self._segments.single)
        free: dict[str, int] = defaultdict(int)  # when each stream's last send lands
        for count, op in enumerate(program):
            now = self.began
            if not count % _OPS_BETWEEN_SLEEPS:  # the first time, all chips begin their programs
                yield self._env.timeout(now - self._env.now)
                self.breaks = count
            if isinstance(op, ComputeRun):
                self.began += op.amount // ONE
                cohort.ledger["compute"] += self.began - now
                cohort.record(op.computes, now, self.began)
            elif isinstance(op, Play):
                self.began = executor(op.segment).play_ahead(now, op.times)
                if op.segment.lone_call:
                    cohort.calls[op.segment.first].exposed += self.began - now
            elif isinstance(op, Send):
                call, stream = op.collective, op.collective.groups.stream
                left = max(now, free[stream])
                free[stream] = executor(single(call)).play_ahead(left, 1)
                cohort.calls[call].queued += left - now
                self.rendezvous[call.groups].deliver(op, left, free[stream])
            elif isinstance(op, Receive):
                self.began = yield from self._receive(op)
            elif isinstance(op, Sleep):
                self.began = max(now, ticks(op.until_s))
                cohort.ledger["idle"] += self.began - now
            else:
                assert isinstance(op, EndStep)
                yield self._env.timeout(now - self._env.now)
                yield from self._end_step()
                self.began = self._env.now

    def _executor(self, segment: Segment) -> Executor:
        return self.rendezvous[segment.first.groups].executor(segment)
