"""Sparse vectors and hashes over index arrays."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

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
TINY = 1e-300
"""The least divisor, where nothing divided by nothing should give nothing."""

_ROUNDS = np.array([(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)], np.uint64)
_CACHED = 1 << 13
"""Hashing in pieces that fit the processor's cache is several times faster."""
_QUICK_TO_SORT = 256


def summed(parts: Iterable[Loads]) -> Loads:
    """Add sparse vectors up. The indices come back sorted, each once, without zero amounts."""
    given = [part for part in parts if part[0].size]
    if not given:
        return NO_LOADS
    index = np.concatenate([ids.ravel() for ids, _ in given])
    amount = np.concatenate([spread(x, ids.shape).ravel() for ids, x in given])
    ids, inverse = distinct(index)
    total = np.bincount(inverse, amount, len(ids)).astype(np.float64, copy=False)
    loaded = total > 0
    return ids[loaded], total[loaded]


def spread(values: Floats, shape: tuple[int, ...]) -> Floats:
    """`np.broadcast_to`, without its overhead where there is nothing to do."""
    return values if values.shape == shape else np.broadcast_to(values, shape)


def distinct(index: Ints) -> tuple[Ints, Ints]:
    """The sorted distinct values, and where each entry is among them."""
    values, (places,) = union([index])
    return values, places


def union(parts: Sequence[Ints]) -> tuple[Ints, list[Ints]]:
    """The sorted distinct values of several arrays, and where each array's entries are among them.

    It takes linear time if the values lie close together.
    """
    flat = parts[0].ravel() if len(parts) == 1 else np.concatenate([NO_INTS, *parts], axis=None)
    if len(parts) == 1 and rising(flat):
        return flat, [np.arange(flat.size).reshape(parts[0].shape)]
    if flat.size < _QUICK_TO_SORT or (span := flat.max() - (low := flat.min())) > 64 * flat.size:
        ordered, new = np.sort(flat), np.ones(flat.size, np.bool_)
        np.not_equal(ordered[1:], ordered[:-1], out=new[1:])
        values = ordered[new]
        return values, [values.searchsorted(part) for part in parts]
    flat = flat - low
    seen = np.zeros(span + 1, np.bool_)
    seen[flat] = True
    found, place = seen.nonzero()[0], np.empty(len(seen), np.int32)
    place[found] = np.arange(len(found), dtype=np.int32)
    places, ends = place[flat].astype(np.int64), accumulate(part.size for part in parts)
    return found + low, [
        places[end - x.size : end].reshape(x.shape) for x, end in zip(parts, ends, strict=True)
    ]


def relabelled(index: Ints, limit: int) -> Ints:
    """For each entry, a position at which its value occurs: the same one for equal values.

    All are below `limit`. Where a short list will be summed by value, this saves sorting it.
    """
    position = np.empty(limit, np.int64)
    position[index] = np.arange(len(index))
    return position[index]


def factorize(values: NDArray[np.generic]) -> Ints:
    """Number equal values alike, from 0, in the order in which they first appear."""
    return pd.factorize(values)[0].astype(np.int64, copy=False)


def modulo(values: Ints, size: int) -> Ints:
    """`values % size`. Most sizes are powers of two, for which a mask is ten times faster."""
    return values & (size - 1) if size.bit_count() == 1 else values % size


def rising(values: Ints) -> bool:
    return bool((values[1:] > values[:-1]).all())


def among(values: Ints, ordered: Ints) -> Bools:
    """Whether each value is in a sorted array."""
    if not ordered.size:
        return np.zeros(values.shape, np.bool_)
    found: Bools = ordered.take(ordered.searchsorted(values), mode="clip") == values
    return found


def looked_up(wanted: Ints, ordered: Ints, amounts: Floats) -> Floats:
    """The amount at each wanted index of a sparse vector, or 0. `amounts` may have many rows."""
    at = ordered.searchsorted(wanted)
    found: Floats = amounts.take(at, -1, mode="clip") * (ordered.take(at, mode="clip") == wanted)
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
    runs = np.flatnonzero(np.append(labels.size > 0, labels[1:] != labels[:-1]))
    np.minimum.at(first, labels[runs], runs)
    return first


def rounded(values: Floats) -> Floats:
    """Drop the last bits, in which loads that are equal on paper can differ."""
    bits = values.view(np.int64) + 64
    bits &= ~127
    return bits.view(np.float64)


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
