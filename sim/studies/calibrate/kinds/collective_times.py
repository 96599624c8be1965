"""The times of measured collectives as a function of a library's constants.

Each series of sizes is routed once. What is left is arithmetic on the constants, and that runs on
many sets of them at once: a `CostModel` takes arrays as readily as numbers.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sim.collectives.costs import BusyTimes, CostModel, time_alone
from sim.collectives.planner import Planner
from sim.fabric.arrays import Floats, Ints
from sim.fabric.topology import Fabric
from sim.inputs.measurements.collective_runs import CollectiveRun, cluster_of
from sim.spec.errors import ScenarioError
from sim.spec.library import Library, Protocol

LibraryPath = tuple[str, ...]
LibraryConstants = dict[LibraryPath, float]
"""By their paths in a library."""

TUNABLE_KEYS = (
    "launch",
    "startup",
    "floor",
    "overlap",
    "channel_share",
    "ring_share",
    "max_egress",
    "efficiency",
    "protocols",
)
"""The keys of a library that hold constants."""


def constants_of(library: Library) -> LibraryConstants:
    def leaves(path: LibraryPath, value: Any) -> Iterator[tuple[LibraryPath, float]]:
        if isinstance(value, Mapping | Protocol):
            for key, item in dict(value).items():
                yield from leaves((*path, key), item)
        elif value is not None:
            yield path, value

    return dict(leaves((), {key: getattr(library, key) for key in TUNABLE_KEYS}))


def is_share(key: LibraryPath) -> bool:
    """Whether a constant runs from 0 to 1. The others are times, but for `max_egress`."""
    return "efficiency" in key or key[0] in ("overlap", "channel_share", "ring_share")


def written(key: LibraryPath, value: float) -> str:
    """A constant with its unit, as a system's file has it."""
    if is_share(key):
        return f"{value * 100:.4g}%"
    return f"{value / 1e9:.6g} GB/s" if key == ("max_egress",) else f"{value * 1e6:.6g} us"


def nested(constants: Mapping[LibraryPath, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for (*parents, last), value in constants.items():
        node = tree
        for key in parents:
            node = node.setdefault(key, {})
        node[last] = value
    return tree


def with_constants(library: Library, constants: Mapping[LibraryPath, Any]) -> Library:
    """The library with these in place of its own. They are not checked, and may be arrays."""
    tree: dict[str, Any] = {"startup": {}, "floor": {}, "efficiency": {}} | nested(constants)
    protocols = tree.get("protocols", {})
    tree["protocols"] = {name: Protocol.model_construct(**x) for name, x in protocols.items()}
    return library.model_copy(update=tree)


@dataclass(frozen=True)
class _TimedOption:
    """An algorithm for a series, and the runs for which the library's rules allow it."""

    library: Library
    op: str
    nic_bandwidth: float
    name: str
    demands: list[BusyTimes]
    rows: Ints


class CollectiveTimer:
    """Measured runs, ready to be timed under any constants."""

    def __init__(self, runs: Sequence[CollectiveRun]) -> None:
        self.runs = runs
        self.sizes = np.array([run.size_bytes for run in runs])
        self.measured = np.array([run.time_s for run in runs])
        series = defaultdict(list)
        for row, run in enumerate(runs):
            series[run.system, run.op, run.ranks, run.ranks_per_chip, run.nodes].append(row)
        self.networked = np.zeros(len(runs), np.bool_)
        """Whether each run crosses the NICs."""
        self._candidates = [x for rows in series.values() for x in self._candidates_of(rows)]

    def _candidates_of(self, rows: list[int]) -> list[_TimedOption]:
        run = self.runs[rows[0]]
        try:
            nodes, each = run.nodes or 1, run.ranks_per_chip
            stride = cluster_of(run.system).node_chips * each
            endpoints = (np.arange(nodes)[:, None] * stride + np.arange(run.ranks // nodes)).ravel()
            chips = int(endpoints[-1]) // each + 1
            planner = Planner(Fabric(cluster_of(run.system, chips=chips, ranks_per_chip=each)))
            selector, open_to = planner.selector(run.op, endpoints), defaultdict(list)
            self.networked[rows] = selector.group.spanned[-1] >= selector.group.nic_level
            for row in rows:
                for option in selector.options(self.runs[row].algorithm, self.sizes[row]):
                    open_to[option].append(row)
        except ScenarioError as error:
            raise ScenarioError(f"{run.series}: {error}", placed=True) from None
        return [
            _TimedOption(
                planner.library,
                run.op,
                selector.group.nic_bandwidth,
                selector.name(x),
                selector.flow_times(x),
                np.array(some),
            )
            for x, some in open_to.items()
        ]

    def _candidate_times(
        self, constants: Mapping[LibraryPath, Any] | None
    ) -> Iterator[tuple[_TimedOption, Floats]]:
        """Each candidate's times under each protocol: a column a run, a row a set of constants."""
        models: dict[tuple[int, str, float], list[CostModel]] = {}
        for option in self._candidates:
            if (key := (id(option.library), option.op, option.nic_bandwidth)) not in models:
                library = with_constants(option.library, constants) if constants else option.library
                models[key] = [
                    CostModel(library, x, option.op, option.nic_bandwidth)
                    for x in library.protocols or [""]
                ]
            sizes = self.sizes[option.rows]
            for cost_model in models[key]:
                yield option, time_alone(cost_model.linear_costs(option.demands), sizes, np.maximum)

    def predict(self, constants: LibraryConstants | None = None) -> tuple[Floats, list[str]]:
        """Each run's time and algorithm; without `constants`, under its own system's."""
        times, names = np.full(len(self.runs), np.inf), np.full(len(self.runs), "", object)
        for option, time in self._candidate_times(constants):
            better = time < times[option.rows] * (1 - 1e-9)
            times[option.rows[better]], names[option.rows[better]] = time[better], option.name
        return times, names.tolist()

    def trial_times(self, constants: Mapping[LibraryPath, Any], trials: int) -> Floats:
        """A row of times for each trial. A constant is one number, or a column of `trials`."""
        times = np.full((trials, len(self.runs)), np.inf)
        for option, time in self._candidate_times(constants):
            times[:, option.rows] = np.minimum(times[:, option.rows], time)
        return times
