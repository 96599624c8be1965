"""Fit a library's constants to measured collectives.

Each sweep is routed once. What is left is arithmetic on the constants, and that runs on many sets
of them at once: a `CostModel` takes arrays as readily as numbers.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sim.collectives.costs import BusyTimes, CostModel
from sim.collectives.planner import Planner
from sim.fabric.arrays import Bools, Floats, Ints
from sim.fabric.topology import Fabric
from sim.inputs.measurements.collective_runs import CollectiveRun, cluster_of
from sim.spec.errors import ScenarioError
from sim.spec.library import Library, Protocol

Key = tuple[str, ...]
Constants = dict[Key, float]
"""By their paths in a library."""

LARGE = 64 * 2**20
"""From this size up, bandwidth decides a training step, so these runs count double."""
FEWEST_RUNS = 3
"""A constant is fitted if a change in it moves so many runs by at least `_FELT` of that change."""
_FELT = 0.08
_NOISE = 0.08
"""Errors beyond this share count linearly, so that a library's odd choices do not steer the fit."""
_PULL = 0.1
"""The error in one run that weighs as much as a constant's moving by a factor of e. An efficiency
near 1 is far better known, and is held up to ten times as hard."""
_STARTS, _ROUNDS, _TRIES = 6, 12, 48
_STEP = 1e-6
_LEAST_SHARE = 0.01


def constants_of(library: Library) -> Constants:
    def leaves(path: Key, value: Any) -> Iterator[tuple[Key, float]]:
        if isinstance(value, Mapping | Protocol):
            for key, item in dict(value).items():
                yield from leaves((*path, key), item)
        else:
            yield path, value

    fitted = ("launch", "startup", "floor", "overlap", "efficiency", "protocols")
    return dict(leaves((), {key: getattr(library, key) for key in fitted}))


def is_share(key: Key) -> bool:
    """Whether a constant runs from 0 to 1. The others are times."""
    return "efficiency" in key or key == ("overlap",)


def nested(constants: Mapping[Key, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for (*parents, last), value in constants.items():
        node = tree
        for key in parents:
            node = node.setdefault(key, {})
        node[last] = value
    return tree


def with_constants(library: Library, constants: Mapping[Key, Any]) -> Library:
    """The library with these in place of its own. They are not checked, and may be arrays."""
    tree: dict[str, Any] = {"startup": {}, "floor": {}, "efficiency": {}} | nested(constants)
    protocols = tree.get("protocols", {})
    tree["protocols"] = {name: Protocol.model_construct(**x) for name, x in protocols.items()}
    return library.model_copy(update=tree)


@dataclass(frozen=True)
class _Option:
    """One way to run a sweep, and the runs that the library's rules open it to."""

    library: Library
    op: str
    name: str
    demands: list[BusyTimes]
    rows: Ints


class Bench:
    """Measured runs, ready to be timed under any constants."""

    def __init__(self, runs: Sequence[CollectiveRun]) -> None:
        self.runs = runs
        self.sizes = np.array([run.size_bytes for run in runs])
        self.times = np.array([run.time_s for run in runs])
        sweeps = defaultdict(list)
        for row, run in enumerate(runs):
            sweeps[run.system, run.op, run.ranks, run.ranks_per_chip, run.nodes].append(row)
        self.networked = np.zeros(len(runs), np.bool_)
        """Whether each run crosses the NICs."""
        self._options = [x for rows in sweeps.values() for x in self._options_of(rows)]

    def _options_of(self, rows: list[int]) -> list[_Option]:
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
                for option in selector.options("auto", self.sizes[row]):
                    open_to[option].append(row)
        except ScenarioError as error:
            raise ScenarioError(f"{run.series}: {error}", placed=True) from None
        return [
            _Option(planner.library, run.op, selector.name(x), selector.demands(x), np.array(some))
            for x, some in open_to.items()
        ]

    def _offers(self, constants: Mapping[Key, Any] | None) -> Iterator[tuple[_Option, Floats]]:
        """Each option's times under each protocol: a column a run, a row a set of constants."""
        models: dict[tuple[int, str], list[CostModel]] = {}
        for option in self._options:
            if (key := (id(option.library), option.op)) not in models:
                library = with_constants(option.library, constants) if constants else option.library
                models[key] = [CostModel(library, x, option.op) for x in library.protocols or [""]]
            sizes = self.sizes[option.rows]
            for cost_model in models[key]:
                prices = cost_model.prices(option.demands)
                terms = (once + np.maximum(hidden, sizes * rate) for once, hidden, rate in prices)
                yield option, sum(terms, np.zeros(1))

    def predict(self, constants: Constants | None = None) -> tuple[Floats, list[str]]:
        """Each run's time and algorithm; without `constants`, under its own system's."""
        times, names = np.full(len(self.runs), np.inf), np.full(len(self.runs), "", object)
        for option, offer in self._offers(constants):
            better = offer < times[option.rows] * (1 - 1e-9)
            times[option.rows[better]], names[option.rows[better]] = offer[better], option.name
        return times, names.tolist()

    def log_errors(self, keys: Sequence[Key], logs: Floats) -> Floats:
        """The log of predicted over measured, for each row of the constants' `logs`."""
        times = np.full((len(logs), len(self.runs)), np.inf)
        for option, offer in self._offers(dict(zip(keys, np.exp(logs.T[..., None]), strict=True))):
            times[:, option.rows] = np.minimum(times[:, option.rows], offer)
        errors: Floats = np.log(np.maximum(times, 1e-12) / self.times)
        return errors


def fitted(
    bench: Bench, start: Constants, used: Bools | None = None, keeps: Collection[Key] = ()
) -> Constants:
    """The constants that the runs settle, other than `keeps`. All of `start` is above 0.

    `used` marks the runs that count; by default all do. Runs inside one domain are fitted first, so
    that the network's delays are not put down to the scale-up links.
    """
    used = np.ones(len(bench.runs), np.bool_) if used is None else used
    found: Constants = {}
    for rows in (used & ~bench.networked, used & bench.networked):
        if rows.sum() >= FEWEST_RUNS:
            free = np.array([key not in keeps and key not in found for key in start])
            counted = np.flatnonzero(rows if not found else used)
            found |= _Problem(bench, start | found, counted).settled(free)
    return found


class _Problem:
    """The misfit of some runs, as a function of the constants' logarithms."""

    def __init__(self, bench: Bench, start: Constants, rows: Ints) -> None:
        self.bench, self.keys, self.rows = bench, list(start), rows
        self.prior = np.log(list(start.values()))
        self.weight = np.where(bench.sizes[rows] >= LARGE, 2.0, 1.0)
        shares = np.array([is_share(key) for key in start])
        self.pull = _PULL * (1 + 9 * shares * np.exp(3 * self.prior))
        self.lowest = np.where(
            shares, np.minimum(np.log(_LEAST_SHARE), self.prior - 0.1), self.prior - 12
        )
        self.highest = np.where(shares, 0.0, self.prior + 12)

    def settled(self, free: Bools) -> Constants:
        """The best values of those of the `free` constants that enough runs depend on."""
        solutions = np.array([self._solved(guess, free) for guess in self._guesses(free)])
        logs = solutions[np.argmin(self._costs(solutions))]
        felt = np.abs(self._slopes(logs)[: len(self.rows)]) >= _FELT * self.weight[:, None]
        # A constant that rules a protocol out moves no run where it stands, but many if put back.
        one_back = np.where(np.eye(len(logs), dtype=np.bool_), self.prior, logs)
        errors = self.bench.log_errors(self.keys, np.vstack([logs, one_back]))[:, self.rows]
        felt |= np.log(1.5) < np.abs(errors[1:] - errors[0]).T
        free = free & (felt.sum(axis=0) >= FEWEST_RUNS)
        values = np.exp(self._solved(logs, free))
        return {key: float(f"{values[i]:.3g}") for i, key in enumerate(self.keys) if free[i]}

    def _residuals(self, logs: Floats) -> Floats:
        errors = self.bench.log_errors(self.keys, logs)[:, self.rows]
        return np.hstack([errors * self.weight, (logs - self.prior) * self.pull])

    def _costs(self, logs: Floats) -> Floats:
        costs: Floats = np.hypot(self._residuals(logs), _NOISE).sum(axis=1)
        return costs

    def _slopes(self, logs: Floats) -> Floats:
        residuals = self._residuals(np.vstack([logs, logs + _STEP * np.eye(len(logs))]))
        slopes: Floats = (residuals[1:] - residuals[0]).T / _STEP
        return slopes

    def _guesses(self, free: Bools) -> Floats:
        """Places to start from. The fastest protocol hides the others, so there are many minima."""
        rng = np.random.default_rng(0)
        guesses = np.tile(self.prior, (_STARTS, 1))
        # Links far slower than the system says are so under every protocol: no one move finds that.
        largest = self.rows[np.argmax(self.bench.sizes[self.rows])]
        if (error := self.bench.log_errors(self.keys, self.prior[None])[0, largest]) < -np.log(2):
            hops = ("nic", "scale_up") if self.bench.networked[largest] else ("scale_up", "on_chip")
            for guess, hop in zip(guesses, hops, strict=False):
                rates = np.array([key[2:] == ("efficiency", hop) for key in self.keys])
                guess += error * (rates & free)
            guesses = guesses.clip(self.lowest)
        for _ in range(_ROUNDS):
            shape = (_STARTS, _TRIES, len(free))
            moves = rng.normal(size=shape) * (rng.random(shape) < 0.3) * free * _PULL / self.pull
            moves[:, 0] = 0.0
            tries = np.clip(guesses[:, None] + 1.5 * moves, self.lowest, self.highest)
            costs = self._costs(tries.reshape(-1, len(free))).reshape(shape[:2])
            guesses = tries[np.arange(_STARTS), costs.argmin(axis=1)]
        return guesses

    def _solved(self, guess: Floats, free: Bools) -> Floats:
        from scipy.optimize import least_squares

        def whole(x: Floats) -> Floats:
            logs: Floats = self.prior.copy()
            logs[free] = x
            return logs

        def residuals(x: Floats) -> Floats:
            return self._residuals(whole(x)[None]).ravel()

        def slopes(x: Floats) -> Floats:
            return self._slopes(whole(x))[:, free]

        if not free.any():
            return whole(guess[free])
        low, high = self.lowest[free], self.highest[free]
        best = least_squares(
            residuals,
            np.clip(guess[free], low + 1e-3, high - 1e-3),
            slopes,
            (low, high),
            loss="soft_l1",
            f_scale=_NOISE,
            ftol=1e-4,
            max_nfev=30,
        )
        return whole(best.x)
