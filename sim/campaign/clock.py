"""The order of things that happen at the same instant."""

import math

from simpy import Environment, Event
from simpy.events import NORMAL, EventPriority

# Work that ends, a repair and a submission come first, at SimPy's normal priority. So a checkpoint
# that ends as a failure strikes is whole, and no job starts on a chip that dies at that instant.
STOP, STRIKE, DISPATCH = (EventPriority(NORMAL + later) for later in (1, 2, 3))


def at(env: Environment, time: float, priority: EventPriority = NORMAL) -> Event:
    """An event at this time, and never a rounding error before it."""
    delay = max(time - env.now, 0.0)
    while env.now + delay < time:
        delay = math.nextafter(delay, math.inf)
    event = Event(env)
    event._ok, event._value = True, None  # as `Timeout` does, which cannot be given a priority
    env.schedule(event, priority, delay)
    return event
