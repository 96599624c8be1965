"""Max-min fair sharing. It knows only flows, links and weights."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sim.fabric.arrays import Ints, relabelled

_TIE = 1 + 1e-13


def max_min_rates(
    paths: Sequence[Sequence[int] | Ints],
    capacity: ArrayLike,
    weights: Sequence[ArrayLike] | None = None,
) -> list[float]:
    """The rate of each flow, such that none can gain without a slower one losing.

    Flow a uses `rate[a] * weights[a][i]` of link `paths[a][i]`; weights default to 1. Every
    path must have a link.
    """
    lengths = np.array([len(path) for path in paths])
    capacity, used = np.asarray(capacity, np.float64), np.concatenate(paths)
    link, left = relabelled(used, len(capacity)), capacity[used]
    weight = np.ones(len(link)) if weights is None else np.concatenate(weights)
    rates = np.zeros(len(paths))
    rising = np.arange(len(paths))
    while True:
        starts = lengths.cumsum() - lengths
        fair = left[link] / np.bincount(link, weight)[link]
        best = np.minimum.reduceat(fair, starts)
        best_of_user = best.repeat(lengths)
        # A link is full once none of its users is held back sooner by another.
        elsewhere = np.zeros(len(used), np.bool_)
        elsewhere[link[best_of_user * _TIE < fair]] = True
        free = np.logical_and.reduceat(elsewhere[link], starts)
        rates[rising] = best
        if not free.any():
            return list(rates.tolist())
        stays = free.repeat(lengths)
        taken = np.bincount(link, weight * best_of_user * ~stays, len(used))
        left = np.maximum(left - taken, 0.0)
        link, weight, rising, lengths = link[stays], weight[stays], rising[free], lengths[free]
