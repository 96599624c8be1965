"""The time of a call that has healthy links to itself."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from sim.collectives.planner import CallAlgorithm, Choice, Flow, Planner, Terms
from sim.fabric.arrays import Ints
from sim.fabric.routing.symmetry import shapes


class SoloCall(NamedTuple):
    choice: Choice
    terms: Terms


class SoloTimer:
    """Times calls alone. Groups of one shape are planned once."""

    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        self._examples: dict[int, Ints] = {}
        self._calls: dict[tuple[int, str, float, str], SoloCall] = {}
        self._flows = cache(self._route)

    def shapes(self, groups: Ints) -> list[int]:
        """The shape of each row of endpoints, by which `call` knows the group."""
        found: list[int] = shapes(self.planner.fabric, groups).tolist()
        for shape, endpoints in zip(found, groups, strict=True):
            if shape not in self._examples:
                self._examples[shape] = endpoints.copy()
        return found

    def shape(self, endpoints: Ints) -> int:
        return self.shapes(endpoints[None])[0]

    def call(self, shape: int, op: str, size_bytes: float, algorithm: CallAlgorithm) -> SoloCall:
        """The algorithm that a group of this shape picks, and the time that it takes."""
        key = (shape, op, size_bytes, str(algorithm))
        if key not in self._calls:
            choice = self.planner.choose(op, size_bytes, algorithm, self._examples[shape])
            terms = self.planner.terms(self._flows(shape, choice), size_bytes)
            self._calls[key] = SoloCall(choice, terms)
        return self._calls[key]

    def _route(self, shape: int, choice: Choice) -> tuple[Flow, ...]:
        return tuple(map(self._thinned, self.planner.flows(choice, self._examples[shape])))

    def _thinned(self, flow: Flow) -> Flow:
        """Only each family's busiest link sets the time. A large group's others take megabytes."""
        links = self.planner.fabric.links
        busy = flow.load / links.capacity(flow.links)
        parts = (part for _, part in links.by_family(flow.links))
        kept = np.array([part.start + busy[part].argmax() for part in parts], np.int64)
        return replace(flow, links=flow.links[kept], load=flow.load[kept])
