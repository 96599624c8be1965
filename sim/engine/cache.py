"""Routes, cohorts, link classes and the times of jobs alone, kept from one run to the next.

The runs of a sweep, a fit or a forecast often differ only in the chips' speed, the software or the
size and the times of faults, and none of these changes a route. A key holds everything that its
value was computed from, so an answer never depends on what ran before. Values are shared between
runs, and must not be changed.
"""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sim.collectives.algorithms import ALGORITHMS, BUILT_IN
from sim.fabric.numbering import site_spans
from sim.spec.cluster import Cluster

MAX_BYTES = 256 << 20
_ENTRY_BYTES = 10_000
"""What an entry is taken to need besides its arrays."""

_Cached = TypeVar("_Cached")


class RunCache:
    """Drops the values that were used longest ago, to stay within about `MAX_BYTES`."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()
        self.size_bytes = 0

    def get(
        self,
        key: Hashable,
        compute: Callable[[], _Cached],
        array_bytes: Callable[[_Cached], int] = lambda _: 0,
    ) -> _Cached:
        """The value for a key, computed if it is not kept. None is never kept."""
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                kept: _Cached = self._entries[key][0]
                return kept
        value = compute()
        if value is not None and (size := array_bytes(value) + _ENTRY_BYTES) <= MAX_BYTES:
            self._keep(key, value, size)
        return value

    def _keep(self, key: Hashable, value: object, size: int) -> None:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value, size
                self.size_bytes += size
            while self.size_bytes > MAX_BYTES:
                self.size_bytes -= self._entries.popitem(last=False)[1][1]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self.size_bytes = 0


CACHE = RunCache()


def digest(*arrays: NDArray[Any]) -> bytes:
    """Stands for some arrays in a key."""
    found = hashlib.sha1(usedforsecurity=False)
    for array in arrays:
        found.update(f"{array.dtype.str}{array.shape}".encode())
        found.update(np.ascontiguousarray(array).ravel().data)
    return found.digest()


def network_key(cluster: Cluster) -> Hashable:
    """All that the choice of an algorithm and its route take from a cluster."""
    if len(ALGORITHMS) > len(BUILT_IN):  # a user's algorithm may read anything, so it never matches
        return object()
    parts: list[object] = [cluster.site_links]
    for name, site, _, hardware in site_spans(cluster):
        parts += name, hardware, site.chip.on_chip, site.dimensions, site.nic, site.tiers
        parts += site.chips, site.ranks_per_chip, site.node_chips, site.library
    return digest(np.frombuffer(repr(parts).encode(), np.uint8))
