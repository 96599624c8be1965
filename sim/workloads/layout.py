"""A job's parallel degrees, checked against its ranks, and the process groups that they form."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sim.spec.errors import ScenarioError
from sim.spec.model import Model
from sim.spec.training import Axis, GridAxis, Parallel

GroupKind = Literal[
    "tp", "cp", "ep", "expert_tp", "dp", "expert_dp", "dp_across", "expert_dp_across"
]
"""A kind of process group within a pipeline stage.

`dp` joins all ranks that hold the same dense weights, so it includes the context-parallel ranks.
`expert_dp` joins those that hold the same experts. With a `shard`, these two are the shard groups,
and the last two kinds join the ranks that hold the same shard.
"""

AXIS: dict[GroupKind, Axis] = {
    "tp": "tp",
    "cp": "cp",
    "ep": "ep",
    "expert_tp": "tp",
    "dp": "dp",
    "expert_dp": "dp",
    "dp_across": "dp",
    "expert_dp_across": "dp",
}
"""The parallel axis that each kind of group counts under in results."""
ACROSS: dict[GroupKind, GroupKind] = {"dp": "dp_across", "expert_dp": "expert_dp_across"}
"""For each kind of shard group, the kind of group that runs across those."""
STREAM: dict[GroupKind, str] = {**AXIS, **dict.fromkeys(ACROSS.values(), "dp_across")}
_GRID: tuple[GridAxis, ...] = ("pp", "dp", "cp", "tp")


@dataclass(frozen=True)
class Layout:
    """A job's parallel degrees, and how its ranks are numbered."""

    tp: int
    cp: int
    dp: int
    pp: int
    ep: int
    expert_tp: int
    order: tuple[GridAxis, ...]
    """The axes from the one that varies fastest with the rank to the slowest."""
    shard: int | None = None
    """How many replicas a shard group has, if the job says."""

    @property
    def ranks(self) -> int:
        return self.tp * self.cp * self.dp * self.pp

    @cached_property
    def sizes(self) -> dict[GroupKind, int]:
        """How many ranks a group of each kind has."""
        sharing, expert_ranks = self.shard or self.dp, self.ep * self.expert_tp
        with_experts = math.lcm(sharing * self.cp * self.tp, expert_ranks)
        return {
            "tp": self.tp,
            "cp": self.cp,
            "ep": self.ep,
            "expert_tp": self.expert_tp,
            "dp": sharing * self.cp,
            "expert_dp": with_experts // expert_ranks,
            "dp_across": self.dp // sharing,
            "expert_dp_across": self.ranks // (self.pp * with_experts),
        }

    @property
    def replicas_per_set(self) -> int:
        """The replicas in a replica set: the fewest that hold every expert, in whole shards."""
        replica = self.tp * self.cp
        return math.lcm(self.ep * self.expert_tp, replica * (self.shard or 1)) // replica

    @property
    def expert_span(self) -> int:
        """The fewest consecutive ranks that hold whole expert and tensor-parallel groups."""
        together = math.lcm(self.ep * self.expert_tp, self.tp)
        span, inner = 1, 1
        for axis in _GRID[:0:-1]:  # a stage's ranks, fastest first
            degree = self._degree(axis)
            if (places := together // math.gcd(together, inner)) > 1 and degree > 1:
                span = max(span, self._stride(axis) * (degree if degree % places else places))
            inner *= degree
        return span

    def stage_ranks(self, stage: int) -> NDArray[np.int64]:
        """A stage's ranks: tensor shards fastest, then context shards, then replicas."""
        ranks: NDArray[np.int64] = self._by_stage[stage]
        return ranks

    def pairs(self, source: int, target: int) -> NDArray[np.int64]:
        """A row for each rank of one stage: itself, and its counterpart in another."""
        return self._by_stage[source :: target - source][:2].T

    @cached_property
    def _by_stage(self) -> NDArray[np.int64]:
        """A row for each stage. Groups are views of it where they can be, which cost nothing."""
        slowest_first = self.order[::-1]
        grid = np.arange(self.ranks, dtype=np.int64).reshape([*map(self._degree, slowest_first)])
        ranks = grid.transpose([*map(slowest_first.index, _GRID)]).reshape(self.pp, -1)
        ranks.flags.writeable = False
        return ranks

    def groups(self, kind: GroupKind, stage: int, *, first: bool = False) -> NDArray[np.int64]:
        """A stage's process groups of one kind, a row of ranks each. `first` gives only one."""
        size = self.sizes[kind]
        stride = {
            "cp": self.tp,
            "dp": self.tp,
            "ep": self.expert_tp,
            "expert_dp": self.expert_tp * self.ep,
            "dp_across": self.tp * self.sizes["dp"],
            "expert_dp_across": self.expert_tp * self.ep * self.sizes["expert_dp"],
        }.get(kind, 1)
        if first:
            ranks = self._rank(np.arange(size, dtype=np.int64)[None] * stride)
            ranks += stage * self._stride("pp")
        else:
            ranks = self._by_stage[stage].reshape(-1, size, stride).swapaxes(1, 2).reshape(-1, size)
        return ranks if (ranks[:, 1:] > ranks[:, :-1]).all() else np.sort(ranks, axis=1)

    def _rank(self, position: NDArray[np.int64]) -> NDArray[np.int64]:
        """The ranks at these positions in `stage_ranks(0)`."""
        return (
            position % self.tp * self._stride("tp")
            + position // self.tp % self.cp * self._stride("cp")
            + position // (self.tp * self.cp) * self._stride("dp")
        )

    def index(self, axis: GridAxis, per: int = 1) -> NDArray[np.int64]:
        """Each rank's coordinate along an axis, which counts up once for every `per` places."""
        places = np.arange(self._degree(axis), dtype=np.int64)[:, None] // per
        shape = self.ranks // (len(places) * self._stride(axis)), len(places), self._stride(axis)
        return np.broadcast_to(places, shape).flatten()

    def _degree(self, axis: GridAxis) -> int:
        return int(getattr(self, axis))

    def _stride(self, axis: GridAxis) -> int:
        return math.prod(map(self._degree, self.order[: self.order.index(axis)]))

    def fits(self, size: int, *axes: GridAxis) -> bool:
        """Whether every group along these axes lies within one aligned block of `size` ranks."""
        extents = (
            self._stride(axis) * self._degree(axis) for axis in axes if self._degree(axis) > 1
        )
        return self.ranks <= size or all(size % extent == 0 for extent in extents)

    def describe(self, per_chip: int, node: int, domain: int, *, packed: bool) -> str:
        """The layout in words, such as "tp 8 = 8 chips, inside one node; pp 4; dp 2".

        `per_chip` counts ranks; `node` and `domain` count chips. Where a tensor-parallel group lies
        is known, and said, only if the job is `packed`.
        """
        text = f"tp {self.tp}"
        if self.tp > 1 and self.fits(per_chip, "tp"):
            text += ", inside one chip"
        elif self.tp > 1:
            text += f" = {len(set(self.groups('tp', 0, first=True)[0] // per_chip))} chips"
            places = {"one node": min(node, domain), "one scale-up domain": domain}
            inside = (f"inside {p}" for p, n in places.items() if self.fits(n * per_chip, "tp"))
            text += f", {next(inside, 'across the network')}" * packed
        others = {"cp": self.cp, "pp": self.pp, "dp": self.dp, "ep": self.ep}
        shown = [f"{axis} {n:,}" for axis, n in others.items() if n > 1 or axis in ("pp", "dp")]
        return "; ".join([text, *shown, *[f"shard {self.shard}"] * bool(self.shard)])


def lay_out(parallel: Parallel, model: Model, ranks: int, name: str) -> Layout:
    """The layout of the job called `name`. Refuses degrees that don't multiply to `ranks`."""
    tp, cp, pp, ep = parallel.tp, parallel.cp, parallel.pp, parallel.ep
    fits, left = divmod(ranks, tp * cp * pp)
    factors = f"tp {tp}" + (f" × cp {cp}" if cp > 1 else "") + f" × pp {pp}"
    has = f'job "{name}" has {ranks:,}'
    near = " or ".join(f"{n * tp * cp * pp:,}" for n in (fits, fits + 1) if n)
    remedy = f"Change a degree, or give it {near} ranks." if left else f"dp {fits} fits."
    if parallel.dp and (left or parallel.dp != fits):
        needs = tp * cp * pp * parallel.dp
        message = f"{factors} × dp {parallel.dp} needs {needs:,} ranks, but {has}. {remedy}"
        raise ScenarioError(message, ("parallel",))
    if left:
        message = f"{factors} needs a multiple of {tp * cp * pp:,} ranks, but {has}. {remedy}"
        raise ScenarioError(message, ("parallel",))
    degrees = dict(zip(_GRID, (pp, fits, cp, tp), strict=True))
    missing = tuple(axis for axis in _GRID if axis not in parallel.order)
    if unplaced := [f"{axis} {degrees[axis]}" for axis in missing if degrees[axis] > 1]:
        raise ScenarioError(
            f"`order` leaves out {' and '.join(unplaced)}. Name every axis, like [tp, cp, dp, pp].",
            ("parallel", "order"),
        )
    expert_tp = _expert_tp(parallel, model, ranks // pp)
    _check_shard(parallel, fits)
    return Layout(tp, cp, fits, pp, ep, expert_tp, parallel.order + missing, parallel.shard)


def _check_shard(parallel: Parallel, dp: int) -> None:
    shard = parallel.shard or dp
    if dp % shard:
        raise ScenarioError(
            f"shard {shard:,} must divide the {dp:,} replicas. "
            f"Use shard {_valid_degrees(dp, lambda n: dp % n == 0)}.",
            ("parallel", "shard"),
        )
    if shard < dp and not parallel.zero:
        raise ScenarioError(
            f"shard {shard:,} says how many replicas ZeRO shards over, but `zero` is 0. Use zero "
            "1, 2 or 3, or leave out `shard`.",
            ("parallel", "shard"),
        )


def check_heads(model: Model, tp: int) -> None:
    """Refuse a `tp` that cannot split the heads evenly. Too few KV heads may be copied."""
    kv_heads = model.heads if model.latent else model.key_heads

    def is_valid(degree: int) -> bool:
        return model.heads % degree == 0 and (kv_heads % degree == 0 or degree % kv_heads == 0)

    if not is_valid(tp):
        raise ScenarioError(
            f"tp {tp} cannot split {model.heads} heads with {kv_heads} KV heads: it must divide "
            "the heads, and divide the KV heads or be a multiple of them. "
            f"Use tp {_valid_degrees(model.heads, is_valid)}.",
            ("parallel", "tp"),
        )


def _expert_tp(parallel: Parallel, model: Model, stage_ranks: int) -> int:
    """Over how many ranks one expert is split. Refuses an `ep` or `expert_tp` that won't fit."""
    ep = parallel.ep
    if not model.routed and (ep > 1 or (parallel.expert_tp or 1) > 1):
        key = "ep" if ep > 1 else "expert_tp"
        raise ScenarioError(
            f"{key} {getattr(parallel, key)} needs a mixture of experts, but the model is dense. "
            "Leave it out, or give the model `experts` and `top_k`.",
            ("parallel", key),
        )
    if stage_ranks % ep or model.experts % ep:
        shared = math.gcd(stage_ranks, model.experts)
        raise ScenarioError(
            f"ep {ep} must divide both the {model.experts} experts and the {stage_ranks:,} ranks "
            f"of a stage. Use ep {_valid_degrees(shared, lambda n: shared % n == 0)}.",
            ("parallel", "ep"),
        )
    most = math.gcd(parallel.tp, stage_ranks // ep)
    if most % (parallel.expert_tp or most):
        raise ScenarioError(
            f"expert_tp {parallel.expert_tp} must divide both tp {parallel.tp} and the "
            f"{stage_ranks // ep:,} ranks that ep {ep} leaves of a stage. "
            f"Use {_valid_degrees(most, lambda n: most % n == 0)}.",
            ("parallel", "expert_tp"),
        )
    return parallel.expert_tp or most


def _valid_degrees(most: int, is_valid: Callable[[int], bool]) -> str:
    """The valid degrees up to `most`, for a message: "1, 2 or 4"."""
    *others, last = (str(n) for n in range(1, min(most, 1024) + 1) if is_valid(n))
    return f"{', '.join(others)} or {last}" if others else last
