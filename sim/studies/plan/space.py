"""The layouts that a plan chooses among."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from sim.inputs.files.tree import adopt
from sim.inputs.scenarios.validation import validate
from sim.spec.errors import ScenarioError
from sim.spec.names import choose, quote
from sim.spec.training import Parallel, TrainingJob

SearchKeys = str | Iterable[str] | Mapping[str, Any] | None
"""The keys to search, or keys with the values to try."""

EVERY_CP = 16
SHORTEST_SHARD = 2048
"""Beyond `EVERY_CP`, a sequence is split only while each rank keeps this many tokens."""
MOST_MICRO_BATCH = 64
"""The largest micro-batch that is tried if the job has no `global_batch`."""
EVERY_VIRTUAL_STAGES = 8
"""Beyond this, only the numbers that divide the layers of the fullest stage are tried."""
_MOST_VALUES = 1000


class Candidate(NamedTuple):
    """A layout to try, with its micro-batch and recomputation. These are a plan's first columns."""

    tp: int
    pp: int
    dp: int
    cp: int
    ep: int
    zero: int
    virtual_stages: int
    micro_batch: int
    recompute: str

    def __str__(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in self._asdict().items())

    def applied(self, job: TrainingJob) -> TrainingJob:
        degrees = {key: value for key, value in self._asdict().items() if key in _DEGREES}
        return job.model_copy(
            update={
                "parallel": job.parallel.model_copy(update=degrees),
                "micro_batch": self.micro_batch,
                "recompute": self.recompute,
            }
        )

    def micro_batches(self, job: TrainingJob) -> int:
        """How many each replica runs in a step."""
        return job.micro_batches or (job.global_batch or 0) // (self.dp * self.micro_batch)

    def tokens(self, job: TrainingJob) -> int:
        """How many the whole job trains on in a step."""
        return self.micro_batches(job) * self.micro_batch * self.dp * job.seq_len


KEYS = Candidate._fields
_DEGREES = frozenset(KEYS) & frozenset(Parallel.model_fields)


class Space:
    """The values that each key may take, for one job.

    A family is the layouts that differ only in `zero` and `virtual_stages`, which leave the work
    of a layer as it is. It is written as its member with no ZeRO and no interleaving.
    """

    def __init__(self, job: TrainingJob, search: SearchKeys) -> None:
        self.job, self._asked = job, _read(job, search)
        self.searched = tuple(key for key in KEYS if key in self._asked)
        self.layer_work: dict[Hashable, float] = {}
        """`Bounds.computing`'s cache, kept here since it holds for any number of chips."""

    def families(self, ranks: int) -> Iterator[Candidate]:
        job = self.job
        for tp, cp, pp in self._replicas():
            dp, left = divmod(ranks, tp * cp * pp)
            if left or dp not in self._values("dp", [dp]) or (job.global_batch or dp) % dp:
                continue
            experts = self._values("ep", divisors(job.model.experts if job.model.routed else 1))
            for ep, micro_batch, recompute in product(
                (ep for ep in experts if ranks // pp % ep == 0),
                self._micro_batch_sizes(dp),
                self._values("recompute", ("none", "selective", "full")),
            ):
                yield Candidate(tp, pp, dp, cp, ep, 0, 1, micro_batch, recompute)

    def own_layout(self, families: Iterable[Candidate]) -> Candidate | None:
        """The job's own layout, if it is of one of these families and the search allows it."""
        own = {key: self._own(key) for key in KEYS if key != "dp"}
        family: dict[str, Any] = own | {"zero": 0, "virtual_stages": 1}
        found = next((x for x in families if x == x._replace(**family)), None)
        if found is None:
            return None
        layout = found._replace(**own)
        if not self._has_copies(layout):
            layout = layout._replace(zero=self.zeros(layout)[0])
        asked = ((getattr(layout, key), values) for key, values in self._asked.items())
        return layout if all(not values or x in values for x, values in asked) else None

    def zeros(self, family: Candidate) -> list[int]:
        """The ZeRO stages to try. With one copy of the weights they are all the same."""
        stages = self._values("zero", range(4))
        return stages if self._has_copies(family) else stages[:1]

    def _has_copies(self, family: Candidate) -> bool:
        """Whether several ranks may hold the same weights. A small `expert_tp` copies experts."""
        return family.dp * family.cp > 1 or (self.job.parallel.expert_tp or family.tp) < family.tp

    def interleavings(self, family: Candidate) -> list[int]:
        layers = self.job.model.layers
        most, fullest = layers // family.pp, -(-layers // family.pp)
        usual = (v for v in range(1, most + 1) if v <= EVERY_VIRTUAL_STAGES or fullest % v == 0)
        return self._values("virtual_stages", usual if family.pp > 1 else [1])

    def sizes(self, most: int) -> set[int]:
        """The numbers of ranks, up to `most`, that some layout may use."""
        batch, replicas = self.job.global_batch, {math.prod(x) for x in self._replicas()}
        found: set[int] = set()
        for replica in replicas:
            counts = divisors(batch) if batch else _round_numbers(most // replica)
            found.update(replica * dp for dp in self._values("dp", counts) if replica * dp <= most)
        return found

    def _replicas(self) -> Iterator[tuple[int, int, int]]:
        job = self.job
        most_cp = max(EVERY_CP, job.seq_len // SHORTEST_SHARD)
        return product(
            self._values("tp", divisors(job.model.heads)),
            self._values("cp", (n for n in divisors(job.seq_len) if n <= most_cp)),
            self._values("pp", range(1, job.model.layers + 1)),
        )

    def _micro_batch_sizes(self, dp: int) -> list[int]:
        if batch := self.job.global_batch:
            sizes = self._values("micro_batch", divisors(batch // dp))
            return [size for size in sizes if batch // dp % size == 0]
        return self._values("micro_batch", (2**n for n in range(MOST_MICRO_BATCH.bit_length())))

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
        try:
            key = choose(name, KEYS, "key to search")
        except ValueError as error:
            raise ScenarioError(str(error), placed=True) from None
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
    read = (validate(spec, adopt(rest | {key: value}), "search") for value in values)
    return [x for x in dict.fromkeys(getattr(one, key) for one in read) if x is not None]
