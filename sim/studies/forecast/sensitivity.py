"""Which unknown explains how much of a column's spread.

The column is fitted as a sum of terms: polynomials in one unknown, and products of two. Terms are
taken greedily while they explain more than noise would. An unknown's share is the variance of its
terms, with a product's split evenly between its two. What is left over is chance.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sim.fabric.arrays import Floats
from sim.spec.scenario import Scenario
from sim.studies.forecast.distributions import EquallyLikely
from sim.studies.forecast.draws import Sample
from sim.studies.forecast.quantiles import quantile
from sim.studies.forecast.unknowns import Unknown
from sim.tables.forecasts import CHANCE, ForecastColumn, table_of

_LOW, _HIGH = 0.1, 0.9
_DEGREE = 3
_NEGLIGIBLE = 1e-5
"""The fit stops when this share of the variance is left."""
_FALSE_ALARMS = 0.05
"""The chance that one step of the fit takes a term that is only noise."""
_MOST_PAIRED = 8
"""Products are tried among this many of the first terms."""


class _Regressor(NamedTuple):
    """The unknowns of one cause, as functions that are orthonormal over the draws."""

    unknowns: list[Unknown]
    basis: Floats
    """A row for each draw, and a column for each function."""
    held: Floats
    """The functions where it is low and where it is high; for names, at each of them."""
    by_name: bool


_FitTerm = tuple[tuple[int, int], ...]
"""A product of one or two functions, each given by its regressor and its column."""


class _SparseFit(NamedTuple):
    terms: list[_FitTerm]
    weights: Floats
    residuals: Floats
    unexplained: float
    """The share of the variance, allowing for the terms that were fitted."""


def sensitivity(
    scenario: Scenario, drawn: Sample, columns: Sequence[ForecastColumn]
) -> pd.DataFrame:
    causes: dict[str, list[Unknown]] = defaultdict(list)
    for unknown in drawn.unknowns.values():
        causes[unknown.cause].append(unknown)
    regressors = [_regressor(same, drawn.positions[same[0].path]) for same in causes.values()]
    random = _uses_seed(scenario) or any(map(_may_use_seed, drawn.unknowns))
    rows = []
    for job, column, values in columns:
        if _varies(values):
            found = sorted(_explained(regressors, job, values, random), key=lambda x: -x["share"])
            rows += [{"job": job, "column": column} | row for row in found]
    return table_of("sensitivity", rows)


def _uses_seed(scenario: Scenario) -> bool:
    campaign = scenario.campaign
    random_jobs = any(job.placement == "random" or job.kind == "inference" for job in scenario.jobs)
    return bool(
        scenario.variation or random_jobs or (campaign and (campaign.failures or campaign.arrivals))
    )


def _may_use_seed(path: str) -> bool:
    return path.startswith(("variation", "campaign.failures", "campaign.arrivals")) or (
        path.endswith(".placement")
    )


def _varies(values: Floats) -> bool:
    """By more than rounding."""
    return not math.isclose(values.min(), values.max(), rel_tol=1e-9)


def _regressor(unknowns: list[Unknown], positions: Floats) -> _Regressor:
    distribution, seen = unknowns[0].distribution, np.unique(positions)
    held = np.array([distribution.at(share).position for share in (_LOW, _HIGH)])
    by_name = isinstance(distribution, EquallyLikely) and not distribution.ordered
    if isinstance(distribution, EquallyLikely):
        held = seen if by_name else seen[np.abs(seen - held[:, None]).argmin(axis=1)]
        functions = (np.append(positions, held)[:, None] >= seen).astype(float)
    else:
        powers = min(len(seen), _DEGREE + 1)
        functions = np.vander(np.append(positions, held), powers, increasing=True)
    # The first function is the constant.
    scale = np.linalg.qr(functions[: len(positions)]).R / math.sqrt(len(positions))
    functions = np.linalg.solve(scale.T, functions.T).T[:, 1:]
    return _Regressor(unknowns, functions[: len(positions)], functions[len(positions) :], by_name)


def _explained(
    regressors: list[_Regressor], job: str | None, values: Floats, random: bool
) -> Iterator[dict[str, Any]]:
    """A row for each cause and for chance. `low` and `high` are medians over all the others."""
    alone: list[_FitTerm] = [
        ((r, c),) for r, x in enumerate(regressors) for c in range(x.basis.shape[1])
    ]
    fits = [(_fit(regressors, alone, y), y, back) for y, back in _scales(values)]
    fit, y, back = min(fits, key=lambda tried: tried[0].unexplained)
    pairs = [a + b for a, b in combinations(fit.terms[:_MOST_PAIRED], 2) if a[0][0] != b[0][0]]
    fit = _fit(regressors, alone + pairs, y) if pairs else fit

    parts = _evaluated(regressors, fit.terms, len(y)) * fit.weights
    variance = np.zeros(len(regressors))
    for term, part in zip(fit.terms, parts.T, strict=True):
        variance[[r for r, _ in term]] += part.var() / len(term)
    shares = variance * (1 - fit.unexplained) / (variance.sum() or 1.0)
    middle = quantile(values, 0.5)
    for index, (regressor, share) in enumerate(zip(regressors, shares, strict=True)):
        ends = [middle, middle]
        if share:
            changed = (
                _evaluated(regressors, fit.terms, len(y), (index, x)) for x in regressor.held
            )
            ends = [back(np.median(y - parts.sum(axis=1) + x @ fit.weights)) for x in changed]
            ends = [min(ends), max(ends)] if regressor.by_name else ends
        named = next((x for x in regressor.unknowns if job in x.targets), regressor.unknowns[0])
        yield {"path": named.path, "share": share, "low": ends[0], "high": ends[1]}
    ends = [middle, middle]
    if random:
        ends = [
            back(np.median(y - fit.residuals) + quantile(fit.residuals, x)) for x in (_LOW, _HIGH)
        ]
    yield {"path": CHANCE, "share": fit.unexplained * random, "low": ends[0], "high": ends[1]}


def _scales(values: Floats) -> Iterator[tuple[Floats, Any]]:
    """The values on each scale that they may add up on, and the way back from it."""
    if np.isfinite(values).all():
        if (values > 0).all():
            yield np.log(values), math.exp
        least = 0.0 if values.min() >= 0 else -math.inf
        yield values, lambda value: max(float(value), least)
    else:  # only their order is known
        ranks = np.asarray(pd.Series(values).rank() - 1, np.float64)
        yield ranks, lambda rank: quantile(values, min(max(rank / (len(values) - 1), 0.0), 1.0))


def _evaluated(
    regressors: list[_Regressor],
    terms: list[_FitTerm],
    draws: int,
    held: tuple[int, Floats] | None = None,
) -> Floats:
    """A column for each term. `held` keeps one regressor's functions at some values."""
    columns = np.ones((draws, len(terms)))
    for index, term in enumerate(terms):
        for r, c in term:
            columns[:, index] *= held[1][c] if held and held[0] == r else regressors[r].basis[:, c]
    return columns


def _fit(regressors: list[_Regressor], candidates: list[_FitTerm], y: Floats) -> _SparseFit:
    """Forward selection. A term must pass the F that the best of so many useless ones reaches.

    With few draws, the terms not yet taken pass for noise. So one that fails is kept if one of the
    next two passes a harder test.
    """
    from scipy.special import fdtri

    draws = len(y)
    columns = _evaluated(regressors, candidates, draws)
    columns -= columns.mean(axis=0)
    left, rest, tried, chosen = y - y.mean(), columns.copy(), list[int](), list[int]()
    residuals, total = left, float(left @ left)
    most = min(len(candidates), draws // 2, draws - 2)
    while len(tried) < min(most, len(chosen) + _DEGREE) and left @ left > _NEGLIGIBLE * total:
        norms = (rest * rest).sum(axis=0)
        gains = (left @ rest) ** 2 / np.where(norms > 1e-6 * draws, norms, np.inf)
        if not gains[best := int(gains.argmax())]:
            break
        tried.append(best)
        unit = rest[:, best] / math.sqrt(norms[best])
        left, rest = left - unit * (unit @ left), rest - np.outer(unit, unit @ rest)
        freedom = draws - len(tried) - 1
        bar = fdtri(1, freedom, 1 - _FALSE_ALARMS ** (len(tried) - len(chosen)) / len(candidates))
        if gains[best] * freedom > bar * (left @ left):
            chosen, residuals = tried.copy(), left
    weights = np.linalg.lstsq(columns[:, chosen], y - y.mean())[0]
    unexplained = float(residuals @ residuals) / total * (draws - 1) / (draws - 1 - len(chosen))
    return _SparseFit([candidates[x] for x in chosen], weights, residuals, min(unexplained, 1.0))
