"""From what a scenario asks for (a name, a list, a mapping or `auto`) to an algorithm a level."""

import math
from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from itertools import chain, groupby, product

import numpy as np

from sim.collectives import bounds
from sim.collectives.algorithms import ALGORITHMS, BUILT_IN, COMPOSED
from sim.collectives.costs import BusyTimes, CostModel, LinearCost, busy_times, pipelined
from sim.collectives.group import Group
from sim.collectives.hierarchy import Hierarchy, Level
from sim.collectives.loads import HUGE, Router, merged
from sim.collectives.schedule import Unfit
from sim.spec.errors import ScenarioError
from sim.spec.library import Algorithm, Library, Rule
from sim.spec.names import choose

Option = tuple[Level, ...]
"""One way to run a collective: its levels, innermost first."""
Span = tuple[int, ...]
"""Some of the levels that a group spans, in a row."""
Crowd = tuple[int, ...]
"""For each tier, how many groups that make the same calls at once share one of its trunks."""

_TIE = 1 - 1e-9
_TRIAL_DOMAINS = 16


def known(name: str, choices: Iterable[str], what: str) -> str:
    try:
        return choose(name, choices, what)
    except ValueError as error:
        raise ScenarioError(str(error), ("algorithm",)) from None


def algorithm_named(name: str) -> str:
    return known(name, (*ALGORITHMS, *COMPOSED), "algorithm")


class Selector:
    """Finds and prices the ways to run one op on one group. Nothing is routed twice."""

    def __init__(self, group: Group, op: str, library: Library, crowd: Crowd = ()) -> None:
        self.group, self.op, self.library, self.crowd = group, op, library, crowd
        self._crowded: dict[Crowd, Selector] = {}
        self.hierarchy = Hierarchy(group)
        self.router = Router(group)
        self.models = {name: CostModel(library, name, op) for name in library.protocols or [""]}
        self._levels: dict[tuple[int, int, str], list[BusyTimes] | Unfit | ScenarioError] = {}
        self._prices: dict[tuple[Option, str, int], list[LinearCost]] = {}

    def among(self, crowd: Crowd) -> "Selector":
        """A selector for the same group when it shares its trunks. It reuses this one's routes."""
        if max(crowd, default=1) == 1:
            return self
        if crowd not in self._crowded:
            other = self._crowded[crowd] = Selector(self.group, self.op, self.library, crowd)
            other.hierarchy, other.router = self.hierarchy, self.router
        return self._crowded[crowd]

    def options(self, algorithm: Algorithm, size: float) -> list[Option]:
        """The ways that `algorithm` leaves open. If it leaves none, says what would serve."""
        try:
            return self._expand(algorithm, self.group.spanned, size)
        except Unfit as why:
            able = [name for name in (*ALGORITHMS, *COMPOSED) if self._serves(name, size)]
            raise ScenarioError(
                f"{_shown(algorithm)} cannot serve this {self.op} of {self.group.size:,} ranks, "
                f"because {why}. These can: {', '.join(able)}.",
                ("algorithm",),
            ) from None

    def fastest(self, options: Sequence[Option], size: float, low: int = 0) -> tuple[Option, str]:
        """The fastest option, with its protocol. Their first levels start at cut `low`."""
        best, least = (options[0], next(iter(self.models))), math.inf
        for option, protocol in product(options, self.models):
            if (time := self._time(option, protocol, size, low)) < least * _TIE:
                best, least = (option, protocol), time
        return best

    def _time(self, option: Option, protocol: str, size: float, low: int = 0) -> float:
        if (key := (option, protocol, low)) not in self._prices:
            self._prices[key] = self.models[protocol].prices(self.demands(option, low))
        return sum(once + max(hidden, size * rate) for once, hidden, rate in self._prices[key])

    def _least_time(self, options: Iterable[Option], size: float) -> float:
        times = (self._time(*pair, size) for pair in product(options, self.models))
        return min(times, default=math.inf)

    @cached_property
    def _trial(self) -> "Selector | None":
        """The first few domains of a huge group, which show cheaply what is hopeless on it."""
        group, domains = self.group, self.group.cells[self.group.nic_level]
        if group.size < HUGE or len(domains) < 4 * _TRIAL_DOMAINS:
            return None
        some = np.sort(group.order[: domains[_TRIAL_DOMAINS]])
        return Selector(
            Group(group.fabric, group.endpoints[some]), self.op, self.library, self.crowd
        )

    def _hopeless(self, name: str, size: float, to_beat: float) -> bool:
        if (trial := self._trial) is None:
            return False
        try:
            options = trial._expand(name, trial.group.spanned, size)
        except (Unfit, ScenarioError):
            return False
        # A ring's steps grow with its length, and none is shorter than the shortest hop.
        steps = sum(sum(demand.ring_waits[1:]) for demand in trial.demands(options[0]))
        hop_s = min(
            (x.latency for x in self.group.fabric.links.families if x.kind != "trunk"), default=0
        )
        ring_s = hop_s * steps * self.group.size / trial.group.size
        return max(ring_s, trial._least_time(options, size)) > 1.5 * to_beat

    def _unbeatable(self, meshed: Option) -> bool:
        """Whether a mesh, which has the fewest steps, also runs as fast as the wires allow."""
        busy = sum(max(demand.busy.values(), default=0.0) for demand in self.demands(meshed))
        ideal = self.library == Library()
        return ideal and busy * _TIE <= bounds.seconds_per_byte(self.op, self.group)

    def demands(self, option: Option, low: int = 0) -> list[BusyTimes]:
        """The activities of an option, whatever their order."""
        lows = (low, *(cut for cut, _ in option[:-1]))
        levels = [self._level(below, *level) for below, level in zip(lows, option, strict=True)]
        if self.library.pipelined and len(option) > 1:
            shared = (cut > self.group.nic_level for cut, _ in option)
            return [pipelined([_as_one(level) for level in levels], shared)]
        return list(chain.from_iterable(levels))

    def _level(self, low: int, high: int, name: str) -> list[BusyTimes]:
        key = (low, high, name)
        if key not in self._levels:
            cuts = (low, high) if low > self.group.spanned[0] else (high,)
            try:
                stages = chain(*self.hierarchy.level(self.op, cuts, name, sample=True))
                streamed = self.library.streamed
                traffic = [x for stage in stages for x in self.router.activities(stage, streamed)]
                if self.library.pipelined and (len(cuts) > 1 or high <= self.group.spanned[-1]):
                    traffic = [merged(traffic)] if traffic else []
                distinct = {id(x.blocks): x for x in traffic}  # a round and its mirror are alike
                priced = {
                    key: busy_times(self.group.fabric, x, self.crowd) for key, x in distinct.items()
                }
                self._levels[key] = [priced[id(x.blocks)] for x in traffic]
            except (Unfit, ScenarioError) as error:
                self._levels[key] = copy(error)  # without the frames that it holds on to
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
        except (Unfit, ScenarioError):
            return False
        return True

    def _expand(self, algorithm: Algorithm, span: Span, size: float) -> list[Option]:
        """The options for these levels. Raises `Unfit` if there are none."""
        if isinstance(algorithm, dict):
            return self._combined(self._mapped(algorithm, span), size)
        if isinstance(algorithm, tuple):
            return self._combined(self._listed(algorithm, span), size)
        name = algorithm_named(algorithm)
        if name == "hierarchical" and len(parts := self._split(span)) > 1:
            return self._combined([(part, "auto") for part in parts], size)
        if name in COMPOSED:
            return self._automatic(span, size)
        self._level(self._low(span), span[-1] + 1, name)
        return [((span[-1] + 1, name),)]

    def _combined(self, parts: list[tuple[Span, str]], size: float) -> list[Option]:
        each = []
        for span, name in parts:
            try:
                each.append(self._expand(name, span, size))
            except Unfit as why:
                if len(parts) == 1 or name in COMPOSED:
                    raise
                raise Unfit(f"{name} cannot be its {self._label(span)} level: {why}") from None
        return [tuple(chain.from_iterable(levels)) for levels in product(*each)]

    def _automatic(self, span: Span, size: float) -> list[Option]:
        """What the first rule that can be followed offers; without one, the fastest of all."""
        errors: list[Exception] = []

        def offered(candidates: Iterable[Algorithm]) -> list[Option]:
            found: list[Option] = []
            for candidate in candidates:
                try:
                    if not self._circular(candidate, span):
                        found += self._expand(candidate, span, size)
                except (Unfit, ScenarioError) as error:
                    errors.append(copy(error))
            return found

        for rule in self.library.rules:
            if self._matches(rule, span, size) and (options := offered(rule.use)):
                return options
        paired = span[0] == 0  # otherwise kangaring is multi_ring
        names = [name for name in BUILT_IN if paired or name != "kangaring"]
        by_levels = offered(["hierarchical"])
        if by_levels and span == self.group.spanned:
            to_beat = self._least_time(by_levels, size)
            names = [name for name in names if not self._hopeless(name, size, to_beat)]
        elif self.group.size >= HUGE and span == self.group.spanned:
            meshed = offered(["mesh"])
            names = ["mesh"] if meshed and self._unbeatable(meshed[0]) else names
        if options := offered(names) + by_levels:
            return [self.fastest(options, size, self._low(span))[0]]
        raise errors[0]

    def _circular(self, candidate: Algorithm, span: Span) -> bool:
        """Whether a candidate for `auto` would come back to `auto` on the same levels."""
        if isinstance(candidate, str):
            name = algorithm_named(candidate)
            return name == "auto" or (name == "hierarchical" and len(self._split(span)) == 1)
        parts = (
            self._mapped(candidate, span)
            if isinstance(candidate, dict)
            else self._listed(candidate, span)
        )
        return len(parts) == 1 and self._circular(parts[0][1], span)

    def _matches(self, rule: Rule, span: Span, size: float) -> bool:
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

    def _low(self, span: Span) -> int:
        return max((level + 1 for level in self.group.spanned if level < span[0]), default=0)

    def _split(self, span: Span) -> list[Span]:
        """The levels of `hierarchical`: the domain and the NICs, or in a domain its dimensions."""
        nic = self.group.nic_level
        if span[-1] < nic:
            return [(level,) for level in span]
        return [tuple(part) for _, part in groupby(span, lambda level: level < nic)]

    def _listed(self, names: tuple[str, ...], span: Span) -> list[tuple[Span, str]]:
        nic = self.group.nic_level
        parts = [tuple(part) for _, part in groupby(span, lambda level: min(level, nic))]
        if span[0] == 0 and 0 < len(names) == len(parts) - 1:
            names = ("auto", *names)
        if len(names) != len(parts):
            levels = [self._label(part) for part in parts if part != (0,) or len(parts) == 1]
            raise Unfit(
                f"it lists {len(names)} and the group spans {len(levels)} "
                f"level{'s' * (len(levels) > 1)}: {', '.join(levels)}"
            )
        return list(zip(parts, names, strict=True))

    def _mapped(self, mapping: dict[str, str], span: Span) -> list[tuple[Span, str]]:
        """A key covers its own level; a tier's, or `nic`, also those above it that have no key."""
        names, nic = self.group.level_names, self.group.nic_level
        given = {known(key, ("scale_up", *names), "level"): name for key, name in mapping.items()}

        def key_of(level: int) -> str:
            if level < nic:
                return names[level] if names[level] in given else "scale_up"
            return next((x for x in reversed(names[nic : level + 1]) if x in given), "nic")

        return [(tuple(part), given.get(key, "auto")) for key, part in groupby(span, key_of)]

    def name(self, option: Option) -> str:
        """Its algorithm, or `hierarchical` if it has several levels beyond the chip."""
        beyond_chip = [name for cut, name in option if cut > 1] or [option[0][1]]
        return beyond_chip[0] if len(beyond_chip) == 1 else "hierarchical"

    def labelled(self, option: Option) -> list[tuple[str, str]]:
        """Each level's name, with its algorithm."""
        lows = (0, *(cut for cut, _ in option[:-1]))
        return [
            (self._label(tuple(k for k in self.group.spanned if low <= k < high)), name)
            for low, (high, name) in zip(lows, option, strict=True)
        ]

    def _label(self, span: Span) -> str:
        """What to call some levels that one algorithm covers."""
        names, nic = self.group.level_names, self.group.nic_level
        if span[0] >= nic:
            lowest = span[0] == min(level for level in self.group.spanned if level >= nic)
            return "nic" if lowest else names[span[0]]
        return names[span[0]] if len(span) == 1 else "scale_up"


def _as_one(demands: list[BusyTimes]) -> BusyTimes:
    return demands[0] if demands else BusyTimes({}, (0.0,) * 4, (0.0,) * 4, 0, 0.0, frozenset())


def _shown(algorithm: Algorithm) -> str:
    if isinstance(algorithm, dict):
        return "{" + ", ".join(f"{level}: {name}" for level, name in algorithm.items()) + "}"
    return algorithm if isinstance(algorithm, str) else f"[{', '.join(algorithm)}]"
