"""Sparse vectors and hashes over index arrays."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Hashes = NDArray[np.uint64]
Loads = tuple[Ints, Floats]
"""Indices, and the amount at each."""

NO_INTS: Ints = np.empty(0, np.int64)
NO_LOADS: Loads = (NO_INTS, np.empty(0))

_ROUNDS = np.array([(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)], np.uint64)
_CACHED = 1 << 13
"""Hashing in pieces that fit the processor's cache is several times faster."""


def summed(parts: Iterable[Loads]) -> Loads:
    """Add sparse vectors up. The indices come back sorted, each once, without zero amounts."""
    given = [part for part in parts if part[0].size]
    if not given:
        return NO_LOADS
    index = np.concatenate([ids.ravel() for ids, _ in given])
    amount = np.concatenate([np.broadcast_to(x, ids.shape).ravel() for ids, x in given])
    ids, inverse = distinct(index)
    total = np.bincount(inverse, amount, len(ids))
    return ids[total > 0], total[total > 0].astype(np.float64)


def distinct(index: Ints) -> tuple[Ints, Ints]:
    """The sorted distinct values, and where each entry is among them."""
    values, (places,) = union([index])
    return values, places


def union(parts: Sequence[Ints]) -> tuple[Ints, list[Ints]]:
    """The sorted distinct values of several arrays, and where each array's entries are among them.

    It takes linear time if the values lie close together.
    """
    filled = [part for part in parts if part.size]
    if len(parts) == 1 and rising(parts[0].ravel()):
        return parts[0].ravel(), [np.arange(parts[0].size).reshape(parts[0].shape)]
    low = min((int(part.min()) for part in filled), default=0)
    span = max((int(part.max()) for part in filled), default=0) - low + 1
    if span > 64 * sum(part.size for part in filled) + 4096:
        values = np.unique(np.concatenate([part.ravel() for part in filled]), return_counts=True)[0]
        return values, [values.searchsorted(part) for part in parts]
    seen = np.zeros(span, np.bool_)
    for part in filled:
        seen[part - low] = True
    found, place = np.flatnonzero(seen), np.empty(span, np.int32)
    place[found] = np.arange(len(found), dtype=np.int32)
    found += low
    return found, [place[part - low].astype(np.int64) for part in parts]


def factorize(values: NDArray[np.generic]) -> Ints:
    """Number equal values alike, from 0, in the order in which they first appear."""
    return pd.factorize(values)[0].astype(np.int64, copy=False)


def rising(values: Ints) -> bool:
    return bool((values[1:] > values[:-1]).all())


def among(values: Ints, ordered: Ints) -> Bools:
    """Whether each value is in a sorted array."""
    if not ordered.size:
        return np.zeros(values.shape, np.bool_)
    found: Bools = ordered[ordered.searchsorted(values).clip(max=len(ordered) - 1)] == values
    return found


def members(labels: Ints) -> Iterator[tuple[int, Ints]]:
    """Each label in rising order, with the positions that have it."""
    if not labels.size:
        return
    if labels.min() == labels.max():
        yield int(labels[0]), np.arange(len(labels))
        return
    order = np.argsort(labels, kind="stable")
    for positions in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        yield int(labels[positions[0]]), positions


def firsts(labels: Ints) -> Ints:
    """The first position of each label, for labels that run from 0 without gaps."""
    first = np.full(int(labels.max(initial=-1)) + 1, len(labels))
    np.minimum.at(first, labels, np.arange(len(labels)))
    return first


def mixed(values: NDArray[np.generic], salt: int = 0) -> Hashes:
    """A 64-bit hash of each number, by the SplitMix64 finaliser."""
    x = values.view(np.uint64) if values.dtype == np.float64 else values.astype(np.uint64)
    x = x + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    flat = x.ravel(order="K")
    for start in range(0, len(flat), _CACHED):
        part = flat[start : start + _CACHED]
        for shift, factor in _ROUNDS:
            part ^= part >> shift
            part *= factor
        part ^= part >> np.uint64(31)
    return x


def kinds_of_run(values: Ints, starts: Ints) -> Ints:
    """A label for each run of `values`, from 0, which is the same for runs that are equal."""
    length = np.diff(starts, append=len(values))
    if np.all(length == length[0]) and np.all(values.reshape(-1, length[0]) == values[: length[0]]):
        return np.zeros(len(starts), np.int64)
    place = np.arange(len(values)) - np.repeat(starts, length)
    hashes = np.add.reduceat(mixed(mixed(values) + place.astype(np.uint64)), starts)
    return np.unique(hashes, return_inverse=True)[1]
