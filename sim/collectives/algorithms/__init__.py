"""The algorithms by name. Each is a function from an `op` and a group to phases of sends."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from sim.collectives.algorithms.halving_doubling import halving_doubling
from sim.collectives.algorithms.mesh import in_switch, mesh
from sim.collectives.algorithms.multi_ring import kangaring, multi_ring
from sim.collectives.algorithms.ring import ring
from sim.collectives.algorithms.tree import tree
from sim.collectives.group import Group
from sim.collectives.phase import Move, Phase, Unsupported, slice_bounds
from sim.spec.errors import ScenarioError
from sim.spec.library import OPS
from sim.spec.names import match

AlgorithmFunction = Callable[[str, Group], Iterable[Phase] | None]

ALGORITHMS: dict[str, AlgorithmFunction] = {
    "ring": ring,
    "multi_ring": multi_ring,
    "kangaring": kangaring,
    "halving_doubling": halving_doubling,
    "mesh": mesh,
    "tree": tree,
    "in_switch": in_switch,
}
BUILT_IN = tuple(ALGORITHMS)
"""What `auto` picks from where no rule applies. Of two that tie, it takes the earlier."""
COMPOSED = ("hierarchical", "auto")


def add_algorithm(name: str, schedule: AlgorithmFunction) -> None:
    """Make `schedule` an algorithm that jobs and rules can name, in this process.

    It is called with an `op` and a group of at least two members, and returns a list of `Phase`,
    or None for an `op` that it does not serve. One that serves `reduce_scatter` and `all_gather`
    gets `all_reduce` and `broadcast` from them, and can be any level of a hierarchy.
    """
    if taken := match(name, (*BUILT_IN, *COMPOSED, *OPS)):
        raise ScenarioError(f'the name "{taken}" is taken. Pick another for your algorithm.')
    ALGORITHMS[match(name, ALGORITHMS) or name] = schedule


def phases(name: str, op: str, group: Group) -> list[Phase]:
    """An algorithm's phases for a group of two or more. Raises `Unsupported` if it has none.

    An all-reduce falls back to a reduce-scatter and an all-gather, and a broadcast to a scatter and
    an all-gather.
    """

    def own(part: str) -> list[Phase]:
        found = ALGORITHMS[name](part, group)
        if found is None:
            raise Unsupported(f"it has no {op}")
        return list(found) if name in BUILT_IN else [_checked(x, name, group.size) for x in found]

    try:
        return own(op)
    except Unsupported:
        if op == "all_reduce":
            return own("reduce_scatter") + own("all_gather")
        if op == "broadcast":
            return [_scatter(group.size), *own("all_gather")]
        raise


def _scatter(n: int) -> Phase:
    """The root sends every other member its slice."""

    def moves(_: int) -> Iterator[Move]:
        return ((0, target, *slice_bounds(target, n)) for target in range(1, n))

    return Phase(np.zeros(n - 1, np.int64), np.arange(1, n), 1 / n, moves=moves)


def _checked(phase: Phase, name: str, n: int) -> Phase:
    """Validate a phase that a user's algorithm returned."""

    def refuse(fault: str) -> ScenarioError:
        return ScenarioError(f'algorithm "{name}" returned {fault}.', ("algorithm",))

    if not isinstance(phase, Phase):
        raise refuse(f"a {type(phase).__name__} where a sim.Phase belongs")
    shape: tuple[int, ...] = ()
    if phase.sources is not None or phase.targets is not None:
        ends = np.asarray(phase.sources), np.asarray(phase.targets)
        shape = ends[0].shape
        if len(shape) != 1 or ends[1].shape != shape:
            raise refuse("a phase whose sources and targets are not two lists of one length")
        if any(x.size and (x.dtype.kind not in "iu" or x.min() < 0 or x.max() >= n) for x in ends):
            raise refuse(f"a phase whose members are not all whole numbers from 0 to {n - 1}")
    share = np.asarray(phase.share, np.float64)
    if share.shape not in ((), shape) or not np.all(np.isfinite(share) & (share >= 0)):
        raise refuse("a phase whose share is not one number, or one for each send, from 0 up")
    if not isinstance(phase.steps, int | np.integer) or phase.steps < 1:
        raise refuse(f"a phase of {phase.steps} steps: it needs a whole number from 1 up")
    return phase
