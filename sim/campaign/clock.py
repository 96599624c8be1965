"""The campaign's SimPy environment, and the order of things that happen at the same instant."""

import math

from simpy import Environment, Event, Timeout
from simpy.core import SimTime
from simpy.events import NORMAL, EventPriority

# Work that ends, repairs and submissions come first, at SimPy's normal priority. So a checkpoint
# that ends as a failure strikes is complete, and no job starts on a chip that dies at that instant.
CAMPAIGN_END, FAILURES, SCHEDULING = (EventPriority(NORMAL + later) for later in (1, 2, 3))


class _PriorityTimeout(Timeout):
    def __init__(self, env: Environment, delay: float, priority: EventPriority) -> None:
        self.priority = priority
        super().__init__(env, delay)


class CampaignClock(Environment):
    """An environment whose timeouts can have a priority, which SimPy's own cannot."""

    def at(self, time: float, priority: EventPriority = NORMAL) -> Event:
        """An event at this time, and never a rounding error before it."""
        now = self.now
        delay = max(time - now, 0.0)
        while now + delay < time:
            delay = math.nextafter(delay, math.inf)
        return _PriorityTimeout(self, delay, priority)

    def schedule(self, event: Event, priority: EventPriority = NORMAL, delay: SimTime = 0) -> None:
        if isinstance(event, _PriorityTimeout):
            priority = event.priority
        Environment.schedule(self, event, priority, delay)  # for every event; `super()` is slow
