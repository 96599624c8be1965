"""Fits positive constants to measured times, by robust least squares on their logarithms.

It minimises

    sum of weight × loss(log(predicted / measured) / noise)    over the measurements
    + sum of (log(value / prior) / spread)²                    over the constants

where the loss is soft L1: a square near 0, and linear beyond 1, so that outliers do not steer it.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from sim.fabric.arrays import Floats

ConstantName = TypeVar("ConstantName", bound=Hashable)

_DIFFERENCE_STEP = 1e-7
_INSIDE_BOUNDS = 1e-3
"""How far inside its bounds, in spreads, a constant must start for `least_squares` to move it."""
_LEAST_OWN_EFFECT = 0.005
"""Of a change by one spread, as the norm of the changes in log time that it alone can make."""
_MEASUREMENTS_PER_CONSTANT = 2
_LEAST_SLOPE = 0.08
"""A time depends on a constant if d log(time) / d log(constant) is at least this."""
_SEARCHES, _POPULATION, _GENERATIONS = 6, 48, 12
_REACH = 1.5
"""How many spreads a search may go from its guess. The descent that follows may go further."""


class Constant(NamedTuple):
    """What is known of a constant before the fit."""

    prior: float
    """Where the fit starts, and what it is drawn back to."""
    low: float
    high: float
    spread: float
    """How uncertain the prior is: one standard deviation of the logarithm."""


@dataclass(frozen=True)
class FitProblem(Generic[ConstantName]):
    constants: Mapping[ConstantName, Constant]
    predict: Callable[[Mapping[ConstantName, Floats]], Floats]
    """From n trial values of some of the constants to n rows of times; see `one_at_a_time`."""
    measured: Floats
    noise: Floats | float
    """The relative error that each measurement is expected to keep."""
    weights: Floats | float = 1.0
    robust_priors: bool = True
    """Whether the priors get the soft L1 loss too, so that a constant can end far from its own."""
    independent_only: bool = False
    """Leave out a constant whose effect earlier ones can mimic, and those that the measurements
    are too few for."""
    fewest_dependents: int = 0
    """Leave out a constant that fewer measurements than this depend on."""
    many_minima: bool = False
    """Search by differential evolution before each descent."""
    guesses: Sequence[Mapping[ConstantName, float]] = ()
    """Where that search should start, besides the priors."""


def fit(problem: FitProblem[ConstantName]) -> dict[ConstantName, float]:
    """The best values, to three figures. A constant that the data cannot settle is left out."""
    if not (problem.constants and len(problem.measured)):
        return {}
    objective = _Objective(problem)
    if problem.independent_only:
        objective = objective.over(_independent(objective))
    starts = _searched(objective) if problem.many_minima else [np.zeros(len(objective.names))]
    minima = np.array([_descended(objective, start) for start in starts])
    best = minima[np.argmin(objective.costs(minima))]
    if problem.fewest_dependents:
        kept = np.flatnonzero(_dependents(objective, best) >= problem.fewest_dependents).tolist()
        objective = objective.over(kept)
        best = _descended(objective, best[kept])
    return {name: float(f"{x[0]:.3g}") for name, x in objective.values(best[None]).items()}


def one_at_a_time(
    predict: Callable[[dict[ConstantName, float]], Floats],
) -> Callable[[Mapping[ConstantName, Floats]], Floats]:
    """A `FitProblem.predict` from a function that takes one value for each constant."""

    def predict_all(trials: Mapping[ConstantName, Floats]) -> Floats:
        rows = np.column_stack(list(trials.values())).tolist()
        return np.array([predict(dict(zip(trials, row, strict=True))) for row in rows])

    return predict_all


class _Objective(Generic[ConstantName]):
    """A problem in the optimisers' terms. A point is each constant's log(value / prior) / spread,
    and `points` has one in each row."""

    def __init__(self, problem: FitProblem[ConstantName]) -> None:
        self.problem, self.names = problem, list(problem.constants)
        prior, low, high, self.spread = np.reshape(list(problem.constants.values()), (-1, 4)).T
        self.prior = np.clip(prior, low, high)
        self.low, self.high = np.log([low / self.prior, high / self.prior]) / self.spread

    def over(self, kept: Sequence[int]) -> "_Objective[ConstantName]":
        """The same problem with only these constants free."""
        constants = {self.names[i]: self.problem.constants[self.names[i]] for i in kept}
        return _Objective(replace(self.problem, constants=constants))

    def values(self, points: Floats) -> dict[ConstantName, Floats]:
        return dict(zip(self.names, (self.prior * np.exp(points * self.spread)).T, strict=True))

    def point(self, values: Mapping[ConstantName, float]) -> Floats:
        given = [values.get(name, x) for name, x in zip(self.names, self.prior, strict=True)]
        point: Floats = np.log(given / self.prior) / self.spread
        return point

    def times(self, points: Floats) -> Floats:
        return np.maximum(self.problem.predict(self.values(points)), 1e-12)

    def log_errors(self, points: Floats) -> Floats:
        errors: Floats = np.log(self.times(points) / self.problem.measured)
        return errors

    def residuals(self, points: Floats) -> Floats:
        problem = self.problem
        errors = _soft_l1(self.log_errors(points) / problem.noise) * np.sqrt(problem.weights)
        return np.hstack([errors, _soft_l1(points) if problem.robust_priors else points])

    def costs(self, points: Floats) -> Floats:
        costs: Floats = np.square(self.residuals(points)).sum(axis=1)
        return costs


def _soft_l1(x: Floats) -> Floats:
    """Residuals whose squares are the soft L1 loss of `x`. scipy's own takes no weights."""
    softened: Floats = x * np.sqrt(2 / (1 + np.sqrt(1 + x**2)))
    return softened


def _changes(function: Callable[[Floats], Floats], point: Floats, moves: Floats) -> Floats:
    """How `function` changes when each constant in turn makes its move: a row for each."""
    results = function(np.vstack([point, point + np.diag(moves)]))
    changes: Floats = results[1:] - results[0]
    return changes


def _jacobian(function: Callable[[Floats], Floats], point: Floats) -> Floats:
    """Forward differences, in one call of `function`, where scipy would make one a constant."""
    return _changes(function, point, np.full(len(point), _DIFFERENCE_STEP)).T / _DIFFERENCE_STEP


def _descended(objective: _Objective[ConstantName], start: Floats) -> Floats:
    """The local minimum below `start`."""
    from scipy.optimize import least_squares

    def residuals(point: Floats) -> Floats:
        return objective.residuals(point[None]).ravel()

    if not len(start):
        return start
    return least_squares(
        residuals,
        np.clip(start, objective.low + _INSIDE_BOUNDS, objective.high - _INSIDE_BOUNDS),
        partial(_jacobian, objective.residuals),
        (objective.low, objective.high),
        ftol=1e-4,
        max_nfev=40,
    ).x


def _searched(objective: _Objective[ConstantName]) -> list[Floats]:
    """Points to descend from. A population settles in one basin, so there are several."""
    from scipy.optimize import Bounds, differential_evolution

    def costs(columns: Floats) -> Any:
        return objective.costs(columns.T)

    rng = np.random.default_rng(0)
    guesses = [*objective.problem.guesses, *[{}] * _SEARCHES][:_SEARCHES]
    found = []
    for guess in guesses:
        centre = objective.point(guess).clip(objective.low, objective.high)
        box = np.clip([centre - _REACH, centre + _REACH], objective.low, objective.high)
        others = rng.normal(centre, _REACH / 2, (_POPULATION - 1, len(centre)))
        result = differential_evolution(
            costs,
            Bounds(box[0], box[1]),
            init=np.vstack([centre, others]),
            maxiter=_GENERATIONS,
            polish=False,
            vectorized=True,
            updating="deferred",
            seed=rng,
        )
        found.append(result.x)
    return found


def _independent(objective: _Objective[ConstantName]) -> list[int]:
    """The constants that the measurements can tell apart, by Gram-Schmidt on their effects."""
    priors = np.zeros(len(objective.names))
    directions: dict[int, Floats] = {}
    for index, effect in enumerate(_changes(objective.log_errors, priors, priors + 1)):
        for direction in directions.values():
            effect -= direction * (direction @ effect)
        if (size := np.linalg.norm(effect)) > _LEAST_OWN_EFFECT:
            directions[index] = effect / size
    distinct = len(np.unique(objective.times(priors[None])))
    return list(directions)[: max(distinct // _MEASUREMENTS_PER_CONSTANT, 1)]


def _dependents(objective: _Objective[ConstantName], point: Floats) -> Floats:
    """How many measurements depend on each constant at this point."""
    slopes = _jacobian(objective.log_errors, point) / objective.spread
    # A constant that rules an alternative out has no slope here, yet matters if it is put back.
    put_back = _changes(objective.log_errors, point, -point).T
    depends = (np.abs(slopes) >= _LEAST_SLOPE) | (np.abs(put_back) > np.log(1.5))
    counts: Floats = depends.sum(axis=0)
    return counts
