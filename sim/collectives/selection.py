"""Turns a job's `algorithm` (a name, a list, a mapping or `auto`) into an algorithm for each level.

`group.py` defines levels, cuts and cells.
"""

import math
from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from itertools import chain, groupby, product

import numpy as np

from sim.collectives import bounds
from sim.collectives.algorithms import ALGORITHMS, BUILT_IN, COMPOSED
from sim.collectives.costs import (
    BusyTimes,
    CostModel,
    LinearCost,
    busy_times,
    pipelined,
    time_alone,
)
from sim.collectives.group import Group
from sim.collectives.hierarchy import Hierarchy, LevelChoice
from sim.collectives.loads import PhaseRouter, merged
from sim.collectives.phase import Unsupported
from sim.spec.errors import ScenarioError
from sim.spec.library import HOPS, Algorithm, Library, Rule
from sim.spec.names import choose

AlgorithmPlan = tuple[LevelChoice, ...]
"""One way to run a collective: its levels, innermost first."""
LevelRange = tuple[int, ...]
"""Consecutive levels, of those that a group spans."""
TrunkSharing = tuple[int, ...]
"""For each tier, how many groups that make the same calls at once share one of its trunks."""

LARGE_GROUP = 1 << 16
"""From this many ranks up, `auto` skips clearly slower algorithms, and routes are not kept."""
_TIE = 1 - 1e-9
"""An option must be faster by more than rounding error to displace an earlier one."""
_SAMPLE_DOMAINS = 16


def algorithm_named(name: str) -> str:
    return choose(name, (*ALGORITHMS, *COMPOSED), "algorithm", ("algorithm",))


class Selector:
    """Lists and times the ways to run one op on one group. Routes and times are cached."""

    def __init__(self, group: Group, op: str, library: Library, crowd: TrunkSharing = ()) -> None:
        self.group, self.op, self.library, self.crowd = group, op, library, crowd
        self.hierarchy, self.router = group.cached(Hierarchy), group.cached(PhaseRouter)
        """Shared by all selectors of the group, since many ops make the same sends."""
        self.models = {
            name: CostModel(library, name, op, group.nic_bandwidth)
            for name in library.protocols or [""]
        }
        self._levels: dict[tuple[int, int, str], list[BusyTimes] | Unsupported | ScenarioError] = {}
        self._costs: dict[tuple[AlgorithmPlan, str, int], list[LinearCost]] = {}

    def options(self, algorithm: Algorithm, size: float) -> list[AlgorithmPlan]:
        """The plans that `algorithm` allows. If none can serve, the error names those that can."""
        if named := self._as_named(algorithm):
            return [named]
        try:
            return self._expand(algorithm, self.group.spanned, size)
        except Unsupported as why:
            able = [name for name in (*ALGORITHMS, *COMPOSED) if self._serves(name, size)]
            raise ScenarioError(
                f"{_as_written(algorithm)} cannot serve this {self.op} of {self.group.size:,} "
                f"ranks, because {why}. These can: {', '.join(able)}.",
                ("algorithm",),
            ) from None

    def _as_named(self, algorithm: Algorithm) -> AlgorithmPlan | None:
        """The only plan, if every level is named and can serve. Nothing need be routed for it."""
        try:
            parts = self._parts(algorithm, self.group.spanned)
            plan = tuple((part[-1] + 1, algorithm_named(name)) for part, name in parts)
            if any(name in COMPOSED for _, name in plan):
                return None
            self.hierarchy.level_ops(self.op, plan)
        except (Unsupported, ScenarioError):
            return None
        return plan

    def fastest(
        self, options: Sequence[AlgorithmPlan], size: float, low: int = 0
    ) -> tuple[AlgorithmPlan, str]:
        """The fastest option, with its protocol. Their first levels start at cut `low`."""
        best, least = (options[0], next(iter(self.models))), math.inf
        if len(options) == len(self.models) == 1:
            return best
        for option, protocol in product(options, self.models):
            if (time := self._time(option, protocol, size, low)) < least * _TIE:
                best, least = (option, protocol), time
        return best

    def _time(self, option: AlgorithmPlan, protocol: str, size: float, low: int = 0) -> float:
        """An option's time alone on healthy links."""
        if (key := (option, protocol, low)) not in self._costs:
            self._costs[key] = self.models[protocol].linear_costs(self.flow_times(option, low))
        return float(time_alone(self._costs[key], size))

    def _least_time(self, options: Iterable[AlgorithmPlan], size: float) -> float:
        times = (self._time(*pair, size) for pair in product(options, self.models))
        return min(times, default=math.inf)

    @cached_property
    def _sample(self) -> "Selector | None":
        """A selector for a large group's first few domains, on which options are cheap to time."""
        group, domains = self.group, self.group.cells[self.group.nic_level]
        if group.size < LARGE_GROUP or len(domains) < 4 * _SAMPLE_DOMAINS:
            return None
        some = np.sort(group.order[: domains[_SAMPLE_DOMAINS]])
        return Selector(
            Group(group.fabric, group.endpoints[some]), self.op, self.library, self.crowd
        )

    def _clearly_slower(self, name: str, size: float, to_beat: float) -> bool:
        """Whether `auto` can skip a flat algorithm without routing it on all of a large group.

        It can if the algorithm's time on the sample alone, or the latency of its ring on the whole
        group, is over 1.5 times `to_beat`.
        """
        if (sample := self._sample) is None:
            return False
        try:
            options = sample._expand(name, sample.group.spanned, size)
        except (Unsupported, ScenarioError):
            return False
        # A ring's steps grow with its length, and none is shorter than the shortest hop.
        steps = sum(sum(times.ring_latency_terms[1:]) for times in sample.flow_times(options[0]))
        hop_s = min(
            (x.latency for x in self.group.fabric.links.families if x.kind in HOPS), default=0
        )
        ring_s = hop_s * steps * self.group.size / sample.group.size
        return max(ring_s, sample._least_time(options, size)) > 1.5 * to_beat

    def _mesh_is_optimal(self, mesh: AlgorithmPlan) -> bool:
        """Whether a mesh, which has the fewest steps, also meets the bandwidth bound."""
        busy = sum(max(times.busy.values(), default=0.0) for times in self.flow_times(mesh))
        ideal = self.library == Library()
        return ideal and busy * _TIE <= bounds.seconds_per_byte(self.op, self.group)

    def flow_times(self, option: AlgorithmPlan, low: int = 0) -> list[BusyTimes]:
        """The busy times of an option's flows, level by level."""
        lows = (low, *(cut for cut, _ in option[:-1]))
        levels = [self._level(below, *level) for below, level in zip(lows, option, strict=True)]
        if self.library.pipelined and len(option) > 1:
            shared = (cut > self.group.nic_level for cut, _ in option)
            return [pipelined([_only_flow(level) for level in levels], shared)]
        return list(chain.from_iterable(levels))

    def _level(self, low: int, high: int, name: str) -> list[BusyTimes]:
        """The busy times of one algorithm between two cuts. Failures are cached too."""
        key = (low, high, name)
        if key not in self._levels:
            cuts = (low, high) if low > self.group.spanned[0] else (high,)
            try:
                level_ops = chain(*self.hierarchy.level(self.op, cuts, name, sample=True))
                streamed = self.library.streamed
                raw = [
                    x for level_op in level_ops for x in self.router.raw_flows(level_op, streamed)
                ]
                if self.library.pipelined and (len(cuts) > 1 or high <= self.group.spanned[-1]):
                    raw = [merged(raw)] if raw else []
                distinct = {id(x.blocks): x for x in raw}  # some flows share their loads
                times = {
                    key: busy_times(self.group.fabric, x, self.crowd) for key, x in distinct.items()
                }
                self._levels[key] = [times[id(x.blocks)] for x in raw]
            except (Unsupported, ScenarioError) as error:
                self._levels[key] = copy(error)  # a copy has no traceback to keep arrays alive
        if isinstance(found := self._levels[key], Exception):
            raise copy(found)
        return found

    def _serves(self, name: str, size: float) -> bool:
        span = self.group.spanned
        try:
            if name in ALGORITHMS:
                self.hierarchy.level(self.op, (span[-1] + 1,), name)
            elif name != "auto":
                self._expand(name, span, size)
        except (Unsupported, ScenarioError):
            return False
        return True

    def _expand(self, algorithm: Algorithm, span: LevelRange, size: float) -> list[AlgorithmPlan]:
        """The options for these levels. Raises `Unsupported` if there are none."""
        if not isinstance(algorithm, str):
            return self._combined(self._parts(algorithm, span), size)
        name = algorithm_named(algorithm)
        if name == "hierarchical" and len(parts := self._split(span)) > 1:
            return self._combined([(part, "auto") for part in parts], size)
        if name in COMPOSED:
            return self._auto_options(span, size)
        self._level(self._cut_below(span), span[-1] + 1, name)
        return [((span[-1] + 1, name),)]

    def _combined(self, parts: list[tuple[LevelRange, str]], size: float) -> list[AlgorithmPlan]:
        """Every combination of the options for each range of levels."""
        each = []
        for span, name in parts:
            try:
                each.append(self._expand(name, span, size))
            except Unsupported as why:
                if len(parts) == 1 or name in COMPOSED:
                    raise
                raise Unsupported(
                    f"{name} cannot be its {self._label(span)} level: {why}"
                ) from None
        return [tuple(chain.from_iterable(levels)) for levels in product(*each)]

    def _auto_options(self, span: LevelRange, size: float) -> list[AlgorithmPlan]:
        """The options of the first library rule that can serve; without one, the fastest of all."""
        errors: list[Exception] = []

        def offered(candidates: Iterable[Algorithm]) -> list[AlgorithmPlan]:
            found: list[AlgorithmPlan] = []
            for candidate in candidates:
                try:
                    if not self._recurses(candidate, span):
                        found += self._expand(candidate, span, size)
                except (Unsupported, ScenarioError) as error:
                    errors.append(copy(error))
            return found

        if self._reduces_by_site(span):
            return self._combined([(span[:-1], "auto"), (span[-1:], "auto")], size)
        for rule in self.library.rules:
            if self._matches(rule, span, size) and (options := offered(rule.use)):
                return options
        paired = span[0] == 0  # without several ranks on a chip, kangaring is multi_ring
        names = [name for name in BUILT_IN if paired or name != "kangaring"]
        by_levels = offered(["hierarchical"])
        if by_levels and span == self.group.spanned:
            to_beat = self._least_time(by_levels, size)
            names = [name for name in names if not self._clearly_slower(name, size, to_beat)]
        elif self.group.size >= LARGE_GROUP and span == self.group.spanned:
            mesh = offered(["mesh"])
            names = ["mesh"] if mesh and self._mesh_is_optimal(mesh[0]) else names
        if options := offered(names) + by_levels:
            return [self.fastest(options, size, self._cut_below(span))[0]]
        raise errors[0]

    def _reduces_by_site(self, span: LevelRange) -> bool:
        """Whether these levels lie both within and between sites, so that each site goes first."""
        top = len(self.group.level_names) - 1
        spans_both = self.group.fabric.joins_sites and span[0] < span[-1] == top
        return spans_both and self.op not in ("all_to_all", "send_recv")

    def _recurses(self, candidate: Algorithm, span: LevelRange) -> bool:
        """Whether a candidate for `auto` would itself ask for `auto` on the same levels."""
        if isinstance(candidate, str):
            name = algorithm_named(candidate)
            return name == "auto" or (name == "hierarchical" and len(self._split(span)) == 1)
        parts = self._parts(candidate, span)
        return len(parts) == 1 and self._recurses(parts[0][1], span)

    def _matches(self, rule: Rule, span: LevelRange, size: float) -> bool:
        group = self.group
        inside, across = span[0] < group.nic_level, span[-1] >= group.nic_level
        where = "chip" if span == (0,) else "both" if inside and across else "domain"
        below, above = len(group.cells[span[0]]), len(group.cells[span[-1] + 1])
        part = size if self.op == "all_to_all" else size * below / group.size
        return (
            (rule.ops is None or self.op in rule.ops)
            and (rule.spans is None or (where if inside else "network") in rule.spans)
            and (rule.max_size is None or part <= rule.max_size)
            and (rule.max_ranks is None or below / above <= rule.max_ranks)
        )

    def _cut_below(self, span: LevelRange) -> int:
        return max((level + 1 for level in self.group.spanned if level < span[0]), default=0)

    def _split(self, span: LevelRange) -> list[LevelRange]:
        """The levels of `hierarchical`: the domain and the NICs, or in a domain its dimensions."""
        nic = self.group.nic_level
        if span[-1] < nic:
            return [(level,) for level in span]
        return [tuple(part) for _, part in groupby(span, lambda level: level < nic)]

    def _parts(self, algorithm: Algorithm, span: LevelRange) -> list[tuple[LevelRange, str]]:
        """The ranges of levels that `algorithm` names, each with its name."""
        if isinstance(algorithm, dict):
            return self._from_mapping(algorithm, span)
        if isinstance(algorithm, tuple):
            return self._from_list(algorithm, span)
        return [(span, algorithm)]

    def _from_list(self, names: tuple[str, ...], span: LevelRange) -> list[tuple[LevelRange, str]]:
        """Pair a list's algorithms with the dimensions and the NICs, and optionally the chip."""
        nic = self.group.nic_level
        parts = [tuple(part) for _, part in groupby(span, lambda level: min(level, nic))]
        if span[0] == 0 and 0 < len(names) == len(parts) - 1:
            names = ("auto", *names)
        if len(names) != len(parts):
            levels = [self._label(part) for part in parts if part != (0,) or len(parts) == 1]
            raise Unsupported(
                f"it lists {len(names)} and the group spans {len(levels)} "
                f"level{'s' * (len(levels) > 1)}: {', '.join(levels)}"
            )
        return list(zip(parts, names, strict=True))

    def _from_mapping(
        self, mapping: dict[str, str], span: LevelRange
    ) -> list[tuple[LevelRange, str]]:
        """Pair a mapping's algorithms with ranges of levels.

        A key covers its own level. A tier's key, or `nic`, also covers the levels above it that
        have none.
        """
        names, nic = self.group.level_names, self.group.nic_level
        given = {
            choose(key, ("scale_up", *names), "level", ("algorithm",)): name
            for key, name in mapping.items()
        }

        def key_of(level: int) -> str:
            if level < nic:
                return names[level] if names[level] in given else "scale_up"
            return next((x for x in reversed(names[nic : level + 1]) if x in given), "nic")

        return [(tuple(part), given.get(key, "auto")) for key, part in groupby(span, key_of)]

    def name(self, option: AlgorithmPlan) -> str:
        """An option's algorithm, or `hierarchical` if it has several levels beyond the chip."""
        beyond_chip = [name for cut, name in option if cut > 1] or [option[0][1]]
        return beyond_chip[0] if len(beyond_chip) == 1 else "hierarchical"

    def labelled(self, option: AlgorithmPlan) -> list[tuple[str, str]]:
        """Each level's name, with its algorithm."""
        lows = (0, *(cut for cut, _ in option[:-1]))
        return [
            (self._label(tuple(k for k in self.group.spanned if low <= k < high)), name)
            for low, (high, name) in zip(lows, option, strict=True)
        ]

    def _label(self, span: LevelRange) -> str:
        """The name of a range of levels, as a mapping's key would give it."""
        names, nic = self.group.level_names, self.group.nic_level
        if span[0] >= nic:
            lowest = span[0] == min(level for level in self.group.spanned if level >= nic)
            return "nic" if lowest else names[span[0]]
        return names[span[0]] if len(span) == 1 else "scale_up"


def _only_flow(flow_times: list[BusyTimes]) -> BusyTimes:
    """The one flow of a pipelined level, or an empty one if it sends nothing."""
    return (
        flow_times[0] if flow_times else BusyTimes({}, (0.0,) * 4, (0.0,) * 4, 0, 0.0, frozenset())
    )


def _as_written(algorithm: Algorithm) -> str:
    if isinstance(algorithm, dict):
        return "{" + ", ".join(f"{level}: {name}" for level, name in algorithm.items()) + "}"
    return algorithm if isinstance(algorithm, str) else f"[{', '.join(algorithm)}]"
