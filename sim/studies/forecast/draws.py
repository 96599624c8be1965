"""Quasi-random draws of a scenario's unknowns."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sim.fabric.arrays import Floats
from sim.inputs.files.tree import Map
from sim.spec.errors import ScenarioError
from sim.spec.scenario import Scenario
from sim.spec.streams import stream
from sim.studies.forecast.unknowns import Unknown, from_catalog, stated
from sim.studies.sweep.points import SweepPoint

_BITS = 30
_SEEDS = 1 << 31


@dataclass
class Sample:
    """A forecast's draws, before they are run."""

    points: list[SweepPoint] = field(default_factory=list)
    step_errors: list[dict[str, float]] = field(default_factory=list)
    unknowns: dict[str, Unknown] = field(default_factory=dict)
    """By path, as in the first draw that has it. A drawn system brings its own catalog figures."""
    positions: dict[str, Floats] = field(default_factory=dict)
    """By path, each draw's `DrawnValue.position`; 0 in a draw that lacks the unknown."""


class _Shares:
    """A scrambled Sobol' sequence with one dimension for each cause, in the order of asking.

    Each dimension is scrambled by itself, so a draw does not depend on how many draws there are, or
    on the causes that come after.
    """

    def __init__(self, seed: int, draws: int) -> None:
        self._seed, self._draws = seed, draws
        self._columns: dict[str, Floats] = {}

    def of(self, cause: str) -> Floats:
        from scipy.stats import qmc

        if cause not in self._columns:
            dimensions = len(self._columns) + 1
            rng = stream(self._seed, f"forecast {dimensions}")
            sequence = qmc.Sobol(dimensions, bits=_BITS, seed=rng)
            column = sequence.random_base2((self._draws - 1).bit_length())[: self._draws, -1]
            self._columns[cause] = column + 0.5 / 2**_BITS  # never quite 0
        return self._columns[cause]


def sample(scenario: Scenario, draws: int, catalog: bool) -> Sample:
    """The same for the same scenario and `seed`. More draws begin with those of fewer."""
    own, shares, found = stated(scenario), _Shares(scenario.seed, draws), Sample()
    positions: dict[str, Floats] = defaultdict(lambda: np.zeros(draws))
    drawn: list[tuple[dict[str, Any], Map, int]] = []

    def draw(unknowns: Iterable[Unknown]) -> None:
        for unknown in unknowns:
            value = unknown.distribution.at(float(shares.of(unknown.cause)[number]))
            found.unknowns.setdefault(unknown.path, unknown)
            labels[unknown.path], positions[unknown.path][number] = value.shown, value.position
            for target in unknown.targets:
                if unknown.origin == "profile":
                    step_errors[target] = value.shown
                else:
                    overrides.put(target, value.written, unknown.place)

    for number in range(draws):
        labels: dict[str, Any] = {}
        step_errors: dict[str, float] = {}
        overrides = Map()
        draw(own)
        others: list[Unknown] = []
        if catalog and (given := _loaded(scenario, overrides)):
            others = from_catalog(given)
        draw(others)
        seed = int(stream(scenario.seed, f"draw {number}").integers(_SEEDS))
        drawn.append((labels, overrides, seed))
        found.step_errors.append(step_errors)
    for number, (labels, overrides, seed) in enumerate(drawn):
        labels = {"draw": number} | dict.fromkeys(found.unknowns) | labels | {"seed": seed}
        found.points.append(SweepPoint(labels, (overrides, Map({"seed": seed}))))
    found.positions = dict(positions)
    return found


def _loaded(scenario: Scenario, overrides: Map) -> Scenario | None:
    """None if the values do not go together. The draw is then refused when it is run."""
    with suppress(ScenarioError):
        return SweepPoint({}, (overrides,)).load(scenario)
    return None
