"""The links of a replay, as the calls that cross them see them."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np

from sim.engine.folding.link_classes import CommunicatorRows, LinkClasses
from sim.engine.sharing.arbiter import Arbiter
from sim.engine.sharing.loads import Carrier, LinkLoad
from sim.fabric.arrays import Bools, Floats, Ints


class Network:
    """The link classes, the agent that carries each, and the arbiter that shares them."""

    def __init__(
        self, classes: LinkClasses, arbiter: Arbiter, links: Sequence[Carrier], link_of: Ints
    ) -> None:
        """`link_of` has the index into `links` of each class."""
        self.classes, self.table, self.arbiter = classes, classes.table, arbiter
        self._links, self._link_of = links, link_of
        self._numbers = itertools.count()

    @cached_property
    def contended(self) -> Bools:
        """Whether each link class can hold back the calls of more than one user.

        A user is some cohorts, or their sends on one `ProcessGroups`.
        """
        crossed: dict[Hashable, list[Ints]] = defaultdict(list)
        for job, communicators in enumerate(self.classes.communicators):
            for rows in communicators:
                sender = rows.routed.groups if rows.routed.sends else None
                crossed[job, sender, *rows.callers].append(rows.classes)
        users = np.zeros(len(self.classes.first), np.int64)
        for parts in crossed.values():
            users[np.concatenate(parts)] += 1
        contended: Bools = (users > 1) & ~self.classes.non_blocking
        return contended

    def carrier(self, link_class: int) -> Carrier:
        return self._links[int(self._link_of[link_class])]

    def carriers(self, classes: Ints) -> list[Carrier]:
        """The agents of these classes, each once."""
        return [self._links[x] for x in sorted(set(self._link_of[classes].tolist()))]

    def load(
        self, rows: CommunicatorRows, classes: Ints, payload: Floats, busy: Floats
    ) -> LinkLoad:
        """The load of one of a communicator's phases. `busy` is the capacity that it takes."""
        used = payload > 1e-12 * payload.max()
        classes = classes[used]
        non_blocking, limiting = (
            self.classes.non_blocking[classes],
            self.classes.limit(rows, classes),
        )
        # A flow needs some link to set its rate, even if banding ignores all of its links.
        limiting = limiting if limiting.any() else ~non_blocking
        return LinkLoad(
            next(self._numbers),
            classes,
            payload[used],
            np.flatnonzero(limiting),
            busy[used][limiting],
            self.carriers(classes),
            bool(non_blocking.any()),
        )
