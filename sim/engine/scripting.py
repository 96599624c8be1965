"""A user's own process, which reads and changes the health of components during a replay."""

import math
from collections.abc import Callable, Generator, Iterable, Mapping
from numbers import Real
from typing import Any

import simpy
from pydantic import ValidationError
from simpy.events import ProcessGenerator

from sim.engine.clock import TickEnvironment, seconds, ticks
from sim.engine.health import HealthOverrides
from sim.fabric.health import Health
from sim.spec.base import UnknownKey
from sim.spec.errors import ScenarioError
from sim.spec.faults import Component

MAX_WAKES = 1_000_000


class Script:
    """A generator function to run beside the jobs, and the components that it may touch.

    `process` is called with a `ScriptHandle`. Each component is named as a fault names it, such as
    `{"nic": 3}`. They are declared beforehand so that folding can keep them apart.
    """

    def __init__(
        self,
        process: Callable[["ScriptHandle"], Generator[simpy.Event, Any, None]],
        components: Iterable[Mapping[str, Any]],
    ) -> None:
        self.process = process
        self.components = tuple(dict.fromkeys(map(_component, components)))


class ScriptHandle:
    """All that a script can see and do."""

    def __init__(self, env: TickEnvironment, health: Health, overrides: HealthOverrides) -> None:
        self._env, self._health, self._overrides = env, health, overrides

    @property
    def now(self) -> float:
        """The simulated time in seconds."""
        return seconds(self._env.now)

    def sleep(self, duration_s: float) -> simpy.Event:
        """An event to yield, which comes after this many seconds."""
        if not isinstance(duration_s, Real) or not 0 <= duration_s < math.inf:
            raise ScenarioError(
                f"a script cannot sleep for {duration_s!r}: give seconds, 0 or more."
            )
        return self._env.timeout(ticks(duration_s))

    def health(self, **component: Any) -> float:
        """The share of its speed that a component has left, with any `faults` on it."""
        index, now = self._index(component), self._env.now
        label = self._health.declared[index].label
        return self._overrides.factors[index] * math.prod(
            fault.factor
            for fault in self._health.faults
            if fault.label == label
            and ticks(fault.start) <= now
            and (fault.duration is None or now < ticks(fault.end))
        )

    def set_health(self, factor: float, **component: Any) -> None:
        """From now on, leave a component this share of its speed. It multiplies with `faults`."""
        if not isinstance(factor, Real) or not 0 <= factor <= 1:
            raise ScenarioError(
                f"a script set a health of {factor!r}: it must be from 0 (down) to 1."
            )
        self._overrides.set(self._index(component), float(factor), self._env.now)

    def _index(self, keys: Mapping[str, Any]) -> int:
        component = _component(keys)
        if component not in self._health.declared:
            raise ScenarioError(
                f"the script uses {component.label}, which it did not declare. Add {dict(keys)} to "
                "the components of its Script."
            )
        return self._health.declared.index(component)


def _component(keys: Mapping[str, Any]) -> Component:
    try:
        component = Component.model_validate(keys)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        if isinstance(key := error.errors()[0]["input"], UnknownKey):
            cause = key.message.rstrip(".")
        raise ScenarioError(f"{keys!r} is not a component such as {{'nic': 3}}: {cause}.") from None
    return (
        Component(link=(min(component.link), max(component.link))) if component.link else component
    )


def follow(script: Script, handle: ScriptHandle) -> ProcessGenerator:
    """The script as a process that cannot keep a run alive for ever."""
    process, value = script.process(handle), None
    if not isinstance(process, Generator):
        return
    for _ in range(MAX_WAKES):
        try:
            event = process.send(value)
        except StopIteration:
            return
        if not isinstance(event, simpy.Event):
            raise ScenarioError(f"a script yielded {event!r}. Yield `run.sleep(seconds)`.")
        value = yield event
    raise ScenarioError(
        f"the script woke {MAX_WAKES:,} times and the jobs have not ended, at {handle.now:g} s. "
        "Let it sleep longer, or return."
    )
