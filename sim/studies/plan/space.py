"""The layouts that a plan chooses among."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import permutations, product
from typing import Any, NamedTuple, get_args

from sim.inputs.files.tree import adopt
from sim.inputs.scenarios.validation import validate
from sim.spec.errors import ScenarioError
from sim.spec.names import choose, quote
from sim.spec.training import GridAxis, Parallel, PipelineSchedule, Recomputed, TrainingJob
from sim.workloads.training.step import END_CHUNKS

SearchKeys = str | Iterable[str] | Mapping[str, Any] | None
"""The keys to search, or keys with the values to try."""

EVERY_CP = 16
SHORTEST_SHARD = 2048
"""Beyond `EVERY_CP`, a sequence is split only while each rank keeps this many tokens."""
MOST_MICRO_BATCH = 64
"""The largest micro-batch that is tried if the job has no `global_batch`."""
EVERY_VIRTUAL_STAGES = 8
"""Beyond this, only the numbers that divide the layers of the fullest stage are tried."""
BATCH_LEEWAY = 10
"""A searched `global_batch` stays within this many per cent of the job's."""
_MOST_VALUES = 1000


class Candidate(NamedTuple):
    """A layout to try, with its micro-batch and recomputation. These are a plan's first columns.

    The last five are None, and so as the job has them, unless they are searched.
    """

    tp: int
    pp: int
    dp: int
    cp: int
    ep: int
    zero: int
    virtual_stages: int
    micro_batch: int
    recompute: str | tuple[Recomputed, ...]
    order: tuple[GridAxis, ...] | None = None
    schedule: PipelineSchedule | None = None
    expert_tp: int | None = None
    shard: int | None = None
    global_batch: int | None = None

    def __str__(self) -> str:
        return ", ".join(f"{key} {as_written(value)}" for key, value in self.settings().items())

    def __lt__(self, other: tuple[Any, ...]) -> bool:
        """Breaks ties. `recompute` may be a word or a list, so from there on they go as text."""
        numbers = KEYS.index("recompute")
        return (self[:numbers], str(self[numbers:])) < (other[:numbers], str(other[numbers:]))

    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if value is not None}

    def applied(self, job: TrainingJob) -> TrainingJob:
        degrees = {key: value for key, value in self.settings().items() if key in _DEGREES}
        if self.shard == self.dp or not self.zero:
            degrees["shard"] = None
        return job.model_copy(
            update={
                "parallel": job.parallel.model_copy(update=degrees),
                "micro_batch": self.micro_batch,
                "recompute": self.recompute,
                "global_batch": self.global_batch or job.global_batch,
            }
        )

    @property
    def most_expert_tp(self) -> int:
        """As much of `tp` as `ep` leaves."""
        return math.gcd(self.tp, self.dp * self.tp * self.cp // self.ep)

    def micro_batches(self, job: TrainingJob) -> int:
        """How many each replica runs in a step."""
        batch = self.global_batch or job.global_batch or 0
        return job.micro_batches or batch // (self.dp * self.micro_batch)

    def tokens(self, job: TrainingJob) -> int:
        """How many the whole job trains on in a step."""
        return self.micro_batches(job) * self.micro_batch * self.dp * job.seq_len


ON_REQUEST = tuple(Candidate._field_defaults)
"""The keys that are searched, and are columns, only when they are named."""
KEYS = tuple(key for key in Candidate._fields if key not in ON_REQUEST)
_DEGREES = frozenset(Candidate._fields) & frozenset(Parallel.model_fields)


def as_written(value: object) -> str:
    return f"[{','.join(value)}]" if isinstance(value, tuple) else str(value)


class Space:
    """The values that each key may take, for one job.

    A family is the layouts that differ only in `zero` and `virtual_stages`, which leave the work
    of a layer as it is. It is written as its member with no ZeRO and no interleaving.
    """

    def __init__(self, job: TrainingJob, search: SearchKeys, held: Collection[str] = ()) -> None:
        """The keys that are `held` stay as the job has them, whatever `search` says."""
        self.job = job
        self._asked = {key: x for key, x in _read(job, search).items() if key not in held}
        self.searched = tuple(key for key in Candidate._fields if key in self._asked)
        self.layer_work: dict[Hashable, float] = {}
        """`Bounds.computing`'s cache, kept here since it holds for any number of chips."""
        self.lead: Candidate | None = None
        """A layout to try first, wherever it is of one of the families."""
        self._batches = cache(self._new_batches)
        if "global_batch" in self._asked and not job.global_batch:
            raise ScenarioError(
                f"`global_batch` is searched within {BATCH_LEEWAY}% of the job's, but job "
                f"{quote(job.name)} gives `micro_batches`. Give `global_batch` in its place.",
                placed=True,
            )

    def families(self, ranks_with: Callable[[Candidate], int]) -> Iterator[Candidate]:
        """`ranks_with` gives the job's ranks with a layout whose `dp` is not yet known."""
        job = self.job
        experts = self._values("ep", divisors(job.model.experts if job.model.routed else 1))
        recomputes = self._values("recompute", ("none", "selective", "full"))
        for (tp, cp, pp), ep in product(self._replicas(), experts):
            ranks = ranks_with(Candidate(tp, pp, 1, cp, ep, job.parallel.zero, 1, 1, "none"))
            dp, left = divmod(ranks, tp * cp * pp)
            if left or not dp or ranks // pp % ep or dp not in self._values("dp", [dp]):
                continue
            sizes = self._micro_batch_sizes(dp) if self._batches(dp) else ()
            for micro_batch, recompute in product(sizes, recomputes):
                yield from self._variants(
                    Candidate(tp, pp, dp, cp, ep, 0, 1, micro_batch, recompute)
                )

    def _variants(self, family: Candidate) -> Iterable[Candidate]:
        """A family with each value of the keys `ON_REQUEST` that were."""
        if self._asked.keys().isdisjoint(ON_REQUEST):
            return [family]
        values = (
            self._requested(key, family) if key in self._asked else [None] for key in ON_REQUEST
        )
        return [Candidate._make((*family[: len(KEYS)], *some)) for some in product(*values)]

    def _requested(self, key: str, family: Candidate) -> Iterable[Any]:
        asked = self._asked[key]
        match key:
            case "order":
                return {
                    _in_use(order, family): order for order in asked or _orders(family)
                }.values()
            case "schedule":
                return self._values(key, get_args(PipelineSchedule))
            case "expert_tp":
                return asked or self._expert_tps(family)
            case "shard":
                return asked or divisors(family.dp)
        return self._batches(family.dp * family.micro_batch, family.pp)

    def _new_batches(self, together: int, stages: int = 1) -> list[int]:
        """The global batches to try that are multiples of `together`; [0] if the job gives none.

        More microbatches only spread a step's overheads further. So of those within the leeway,
        it is the largest, the largest that makes whole rounds of the stages, and the job's own.
        """
        own = self.job.global_batch or 0
        batches = self._asked.get("global_batch") or [own]
        if self._asked.get("global_batch", ()) is None:
            most = own * (100 + BATCH_LEEWAY) // 100
            largest = (most - most % x for x in (together, together * stages))
            batches += [x for x in largest if 100 * x >= own * (100 - BATCH_LEEWAY)]
        return [batch for batch in dict.fromkeys(batches) if batch % together == 0]

    def _expert_tps(self, family: Candidate) -> list[int]:
        return list(divisors(family.most_expert_tp)) if self.job.model.routed else [1]

    def own_layout(self, families: Sequence[Candidate]) -> Candidate | None:
        """`lead` or the job's own layout, if it is of one of these families and may be searched."""
        if self.lead and self.lead._replace(zero=0, virtual_stages=1) in families:
            return self.lead
        own = {key: self._own(key) for key in KEYS if key != "dp"}
        family: dict[str, Any] = own | {"zero": 0, "virtual_stages": 1}
        alike = (x for x in families if x == x._replace(**family))
        if (found := next(filter(self._is_own_variant, alike), None)) is None:
            return None
        layout = found._replace(**own)._replace(virtual_stages=self.job.parallel.stage_chunks)
        if not self._has_copies(layout):
            layout = layout._replace(zero=next(iter(self.zeros(layout)), layout.zero))
        asked = ((getattr(layout, key), values) for key, values in self._asked.items())
        return layout if all(not values or x in values for x, values in asked) else None

    def _is_own_variant(self, family: Candidate) -> bool:
        own, usual = self.job.parallel, self._expert_tps(family)[-1]
        return (
            _in_use(family.order or own.order, family) == _in_use(own.order, family)
            and family.schedule in (None, own.schedule)
            and family.expert_tp in (None, own.expert_tp or usual)
            and family.shard in (None, own.shard or family.dp)
            and family.global_batch in (None, *self._batches(family.dp * family.micro_batch)[:1])
        )

    def zeros(self, family: Candidate) -> list[int]:
        """The ZeRO stages to try. With one copy of the weights they are all the same."""
        stages = self._values("zero", range(4))
        if (family.shard or self.job.parallel.shard or family.dp) != family.dp:
            stages = [stage for stage in stages if stage]  # there is no `shard` without ZeRO
        return stages if self._has_copies(family) else stages[:1]

    def _has_copies(self, family: Candidate) -> bool:
        """Whether several ranks may hold the same weights. A small `expert_tp` copies experts."""
        expert_tp = family.expert_tp or self.job.parallel.expert_tp or family.tp
        return family.dp * family.cp > 1 or (self.job.model.routed and expert_tp < family.tp)

    def interleavings(self, family: Candidate) -> list[int]:
        if (family.schedule or self.job.parallel.schedule) == "dualpipe_v":
            return [2] if {1, 2} & set(self._asked.get("virtual_stages") or [2]) else []
        layers = self.job.model.layers
        fullest = -(-layers // family.pp)
        most = min((layers + END_CHUNKS) // family.pp, fullest)
        usual = (v for v in range(1, most + 1) if v <= EVERY_VIRTUAL_STAGES or fullest % v == 0)
        return self._values("virtual_stages", usual if family.pp > 1 else [1])

    def sizes(self, most: int) -> set[int]:
        """The numbers of ranks, up to `most`, that some layout may use."""
        batches = self._asked.get("global_batch") or [self.job.global_batch or 1]
        usual = {*_round_numbers(most), *(dp for batch in batches for dp in divisors(batch))}
        counts = self._values("dp", [dp for dp in usual if self._batches(dp)])
        replicas = {math.prod(x) for x in self._replicas()}
        return {replica * dp for replica in replicas for dp in counts if replica * dp <= most}

    def _replicas(self) -> Iterator[tuple[int, int, int]]:
        job = self.job
        most_cp = max(EVERY_CP, job.seq_len // SHORTEST_SHARD)
        return product(
            self._values("tp", divisors(job.model.heads)),
            self._values("cp", (n for n in divisors(job.seq_len) if n <= most_cp)),
            self._values("pp", range(1, job.model.layers + 1)),
        )

    def _micro_batch_sizes(self, dp: int) -> list[int]:
        usual = {2**n for n in range(MOST_MICRO_BATCH.bit_length())}
        usual.update(size for batch in self._batches(dp) for size in divisors(batch // dp))
        return [
            size for size in self._values("micro_batch", sorted(usual)) if self._batches(dp * size)
        ]

    def _own(self, key: str) -> Any:
        return getattr(self.job.parallel if key in _DEGREES else self.job, key)

    def _values(self, key: str, usual: Iterable[Any]) -> list[Any]:
        """The user's values, or else `usual` and the job's own. An unsearched key keeps its own."""
        own = self._own(key)
        if asked := self._asked.get(key):
            return asked
        if own is None or (key == "dp" and key in self._asked):
            return list(usual)
        if key not in self._asked:
            return [own]
        values = list(usual)
        single_stage = key == "virtual_stages" and values == [1]
        return values if own in values or single_stage else [*values, own]


def _in_use(order: Iterable[GridAxis], family: Candidate) -> tuple[GridAxis, ...]:
    """The axes that have several ranks. Only their order matters."""
    return tuple(axis for axis in order if getattr(family, axis) > 1)


def _orders(family: Candidate) -> Iterator[tuple[GridAxis, ...]]:
    """Each way to order the axes in use, with the others in their usual places."""
    usual = Parallel().order
    for moved in map(iter, permutations(_in_use(usual, family))):
        yield tuple(next(moved) if getattr(family, axis) > 1 else axis for axis in usual)


@cache
def divisors(number: int) -> tuple[int, ...]:
    """Ascending. Of a huge number, only those that a count of ranks can reach."""
    small = [n for n in range(1, min(math.isqrt(number), 1 << 20) + 1) if number % n == 0]
    return tuple(sorted({*small, *(number // n for n in small)}))


def _round_numbers(most: int) -> list[int]:
    """Every number up to 128, and from there on, steps of at most 1.6%."""
    steps = {n << shift for shift in range(max(most.bit_length() - 6, 1)) for n in range(1, 129)}
    return [n for n in steps if n <= most]


def _read(job: TrainingJob, search: SearchKeys) -> dict[str, list[Any] | None]:
    """The searched keys, each with its values if they were given."""
    if search is None:
        return dict.fromkeys(KEYS)
    if isinstance(search, str):
        search = search.replace(",", " ").split()
    if not isinstance(search, Iterable):
        message = f'`search` lists keys, like ["tp", "pp"]; this is {quote(search)}.'
        raise ScenarioError(message, placed=True)
    asked: dict[str, list[Any] | None] = {}
    for name in search:
        key = choose(name, Candidate._fields, "key to search", placed=True)
        given = search[name] if isinstance(search, Mapping) else None
        asked[key] = None if given is None else _checked(job, key, given)
    return asked


def _checked(job: TrainingJob, key: str, given: Any) -> list[Any]:
    """The values, read as a scenario's would be."""
    many = isinstance(given, Iterable) and not isinstance(given, str)
    values = [x for x, _ in zip(given if many else [given], range(_MOST_VALUES + 1), strict=False)]
    if not 0 < len(values) <= _MOST_VALUES:
        message = f"search {key}: give from 1 to {_MOST_VALUES:,} values, or only the key."
        raise ScenarioError(message, placed=True)
    spec, rest = (Parallel, {}) if key in _DEGREES else (TrainingJob, job.model_dump(mode="json"))
    if key == "global_batch":  # a job that gives `micro_batches` is refused later, in better words
        rest["micro_batches"] = None
    read = (validate(spec, adopt(rest | {key: value}), "search") for value in values)
    return [x for x in dict.fromkeys(getattr(one, key) for one in read) if x is not None]
