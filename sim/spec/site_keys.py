"""What a cluster and each of its sites have: chips, the links between them, and prices."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sim.spec.base import Sourced, Spec
from sim.spec.chip import Chip
from sim.spec.errors import ScenarioError
from sim.spec.library import Library
from sim.spec.money import Ownership, SwitchCounts, Switching, TierSize
from sim.spec.software import Software
from sim.spec.units import Bandwidth, Count, Factor, Index, Name, Number, Seconds, Watts

MAX_RANKS = 1 << 24
MAX_NICS = 1 << 25
MAX_DELIVERIES = 1000


class Dimension(Spec):
    """One dimension of the scale-up domain."""

    name: Name
    wiring: Literal["ring", "full_mesh", "switch", "graph"]
    size: Count
    """How many chips lie along it."""
    bandwidth: Bandwidth
    """One link in one direction; on a switch, one chip's port."""
    latency: Seconds = 0.0
    """One hop; on a switch, chip to chip."""
    edges: tuple[tuple[Index, Index], ...] | None = None
    """For `graph` wiring, the pairs of chips that are joined, each by one link each way."""
    reduces: bool = False
    """Whether this switch can sum and copy data, which the `in_switch` algorithm needs."""

    @model_validator(mode="after")
    def _check_edges(self) -> Self:
        if (self.wiring == "graph") != (self.edges is not None):
            raise ValueError("`edges` and `wiring: graph` go together: give both or neither")
        if self.reduces and self.wiring != "switch":
            raise ScenarioError("only a `switch` can reduce. Take `reduces` out.", ("reduces",))
        seen: set[frozenset[int]] = set()
        for index, edge in enumerate(self.edges or ()):
            if max(edge) >= self.size or edge[0] == edge[1] or frozenset(edge) in seen:
                raise ScenarioError(
                    f"edge {list(edge)} must join two different chips from 0 to {self.size - 1}, "
                    "and be listed once.",
                    ("edges", index),
                )
            seen.add(frozenset(edge))
        return self


class Nic(Spec):
    """A node's network adapters."""

    count: Annotated[Count, Field(le=1024)] = 1
    """How many each node has."""
    bandwidth: Bandwidth
    """Of each, in one direction."""
    latency: Seconds = 0.0
    """From chip to chip, paid once."""


class Tier(Spec):
    """A tier of switches. Each group of nodes has one trunk up and one down."""

    name: Name
    nodes: Count | Annotated[tuple[Count, ...], Field(min_length=1)]
    """The nodes in a group; a list gives uneven groups."""
    oversubscription: Annotated[Number, Field(gt=0)] = 1.0
    """The group's total NIC bandwidth divided by its trunk's."""
    uplink: Bandwidth | None = None
    """The trunk's bandwidth each way, in place of `oversubscription`."""
    latency: Seconds = 0.0
    """Added once to a path that leaves a group."""

    def group_sizes(self, nodes: int) -> Sequence[int]:
        """The nodes that each group is built for, with so many in all. The last may hold fewer."""
        if isinstance(self.nodes, int):
            return [self.nodes] * -(-nodes // self.nodes)
        return self.nodes[: bisect_left(list(accumulate(self.nodes)), nodes) + 1]


class Storage(Spec):
    """The file system that all jobs' checkpoints share."""

    write_bandwidth: Bandwidth
    read_bandwidth: Bandwidth | None = None
    """By default, the same as `write_bandwidth`."""


class Delivery(Spec):
    """Some of the last chips of a cluster or a site, which a campaign starts without."""

    chips: Count | None = None
    share: Annotated[Factor, Field(gt=0)] | None = None
    """In place of `chips`: this share of all, down to whole nodes and domains."""
    at: Seconds
    """When they arrive: a time, or with a `start_date` a date."""

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if (self.chips is None) == (self.share is None):
            raise ValueError("give a delivery either `chips` or a `share` of all chips")
        return self


class SiteKeys(Sourced):
    """The keys that a cluster and each of its sites share."""

    system: str | None = None
    """The catalog name or the path that the other keys start from."""
    chips: Count
    ranks_per_chip: Annotated[Count, Field(le=256)] = 1
    chip: Chip
    chips_per_node: Count | None = None
    """By default, a node is one scale-up domain."""
    scale_up: tuple[Dimension, ...] = ()
    """Innermost first; their product is one domain."""
    sliced: bool = False
    """Whether a cluster smaller than one domain is wired as a near-cubic slice, as on TPUs."""
    nic: Nic | None = None
    tiers: tuple[Tier, ...] = ()
    """Innermost first; a non-blocking core joins the last."""
    library: Library = Library()
    """How collectives are chosen, and their overheads beyond the links' own time."""
    software: Software = Software()
    """The training stack of jobs that name none."""
    price_per_node_hour: Number | None = None
    """In US dollars."""
    power_per_node: Watts | None = None
    """Its rated draw, with every chip computing."""
    idle_power_per_node: Watts | None = None
    """Its draw with no chip computing; by default `power_per_node`."""
    pue: Annotated[Number, Field(ge=1)] = 1.0
    """Power usage effectiveness: the facility's power divided by that of the nodes and switches."""
    storage: Storage | None = None
    switching: Switching | None = None
    ownership: Ownership | None = None
    deliveries: tuple[Delivery, ...] = Field((), max_length=MAX_DELIVERIES)
    """Of its last chips. The latest has the very last."""

    @property
    def dimensions(self) -> tuple[Dimension, ...]:
        """The scale-up dimensions as they are wired at this size."""
        limits = [dimension.size for dimension in self.scale_up]
        sizes = _most_cubic(self.chips, limits) if self.sliced and limits else None
        if sizes is None:
            return self.scale_up
        pairs = zip(self.scale_up, sizes, strict=True)
        return tuple(dimension.model_copy(update={"size": size}) for dimension, size in pairs)

    @property
    def domain_chips(self) -> int:
        return math.prod(dimension.size for dimension in self.dimensions)

    @property
    def node_chips(self) -> int:
        return self.chips_per_node or self.domain_chips

    @property
    def rank_memory(self) -> float:
        return self.chip.memory / self.ranks_per_chip

    @property
    def nodes(self) -> int:
        return -(-self.chips // self.node_chips)

    @property
    def enclosure_chips(self) -> int:
        """The fewest chips that make whole nodes and whole domains."""
        return math.lcm(self.node_chips, self.domain_chips)

    @property
    def hardware(self) -> tuple[object, ...]:
        """Equal for like sites, whose chips can run one program. Their tiers may differ."""
        inside = self.chip, self.ranks_per_chip, self.dimensions, self.node_chips
        return *inside, self.nic, self.library, self.software

    @property
    def switch_counts(self) -> SwitchCounts:
        """A tier at 1:1, or of one group, is only a part of the tier above it."""
        if not (self.switching and self.nic):
            return SwitchCounts(0, 0)
        nic, nodes, sizes = self.nic, self.nodes, []
        for tier in self.tiers:
            built = tier.group_sizes(nodes)
            largest = min(max(built), nodes) * nic.count
            uplinks = math.ceil(round(nodes * nic.count / tier.oversubscription, 9))
            one_to_one = tier.oversubscription == 1
            if tier.uplink:
                uplinks = len(built) * math.ceil(round(tier.uplink / nic.bandwidth, 9))
                one_to_one = uplinks == len(built) * largest
            if len(built) > 1 and not one_to_one:
                sizes.append(TierSize(largest, len(built), uplinks))
        return self.switching.counts(nodes * nic.count, sizes)

    @property
    def switching_power_w(self) -> tuple[float, float]:
        """Of all switches, and of all optics."""
        if (each := self.switching) is None:
            return 0.0, 0.0
        switches, optics = self.switch_counts
        return switches * each.radix * each.port_power, optics * each.optic_power

    @property
    def peak_power_w(self) -> float | None:
        """The facility's rated draw."""
        if self.power_per_node is None:
            return None
        return (self.nodes * self.power_per_node + sum(self.switching_power_w)) * self.pue

    @property
    def power_follows_work(self) -> bool:
        return self.idle_power_per_node not in (None, self.power_per_node)

    def chips_delivered(self, delivery: Delivery) -> int:
        if delivery.share is None:
            return delivery.chips or 0
        chips = math.floor(round(self.chips * delivery.share, 6))
        return chips if chips == self.chips else chips - chips % self.enclosure_chips

    def _check_deliveries(self, owner: str) -> None:
        """Call it once `chips` is known."""
        if (late := sum(map(self.chips_delivered, self.deliveries))) > self.chips:
            raise ScenarioError(
                f"the deliveries bring {late:,} chips, but {owner} has {self.chips:,} in all. "
                f"`chips` counts those still to come: raise it, or deliver {late - self.chips:,} "
                "fewer.",
                ("deliveries",),
            )

    @model_validator(mode="after")
    def _check_power(self) -> Self:
        idle, rated = self.idle_power_per_node, self.power_per_node
        if idle is not None and rated is None:
            message = "an idle power needs a rated one. Give `power_per_node` too."
            raise ScenarioError(message, ("idle_power_per_node",))
        if idle is not None and rated is not None and idle > rated:
            raise ScenarioError(
                f"an idle node would draw {idle:,.6g} W, which is above its `power_per_node` of "
                f"{rated:,.6g} W. Lower the one, or raise the other.",
                ("idle_power_per_node",),
            )
        if self.switching and self.nic is None:
            raise ScenarioError(
                "switches join NICs, but there are none. Add `nic`.", ("switching",)
            )
        return self

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        if max(self.chips, self.domain_chips, self.node_chips) * self.ranks_per_chip > MAX_RANKS:
            raise ScenarioError(
                f"a cluster, a domain and a node may each have at most {MAX_RANKS:,} ranks. "
                "Simulate a part of it.",
                ("chips",),
            )
        if self.chip.cores and self.chip.cores % self.ranks_per_chip:
            fits = [n for n in range(1, min(self.chip.cores, 256) + 1) if self.chip.cores % n == 0]
            raise ScenarioError(
                f"ranks_per_chip {self.ranks_per_chip} does not divide the {self.chip.cores} "
                f"cores of {self.chip.name}. Use one of {', '.join(map(str, fits))}.",
                ("ranks_per_chip",),
            )
        return self

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        taken = {"on_chip", "scale_up", "nic"}
        levels = {
            "scale_up": [x.name for x in self.scale_up],
            "tiers": [x.name for x in self.tiers],
        }
        for key, names in levels.items():
            for index, name in enumerate(names):
                if name in taken:
                    message = f'the name "{name}" is taken by another level. Pick another.'
                    raise ScenarioError(message, (key, index, "name"))
                taken.add(name)
        if self.nic and self.nodes * self.nic.count > MAX_NICS:
            raise ScenarioError(
                f"a cluster may have at most {MAX_NICS:,} NICs. Use fewer and faster ones.",
                ("nic", "count"),
            )
        if self.tiers and self.nic is None:
            raise ScenarioError("tiers join NICs, but there are none. Add `nic`.", ("tiers",))
        if self.sliced and any(dimension.edges for dimension in self.scale_up):
            raise ScenarioError("a domain with `graph` wiring cannot be sliced.", ("sliced",))
        for index, tier in enumerate(self.tiers):
            if isinstance(tier.nodes, tuple) and sum(tier.nodes) < self.nodes:
                raise ScenarioError(
                    f'the groups of tier "{tier.name}" hold {sum(tier.nodes):,} nodes, but the '
                    f"cluster has {self.nodes:,}. Add {self.nodes - sum(tier.nodes):,} more.",
                    ("tiers", index, "nodes"),
                )
        return self


def _most_cubic(chips: int, limits: list[int]) -> tuple[int, ...] | None:
    """The sides within `limits` whose product is `chips` and whose sum is least, if any."""
    if len(limits) == 1:
        return (chips,) if chips <= limits[0] else None
    shapes = [
        (side, *rest)
        for side in range(1, min(limits[0], chips) + 1)
        if chips % side == 0 and (rest := _most_cubic(chips // side, limits[1:]))
    ]
    return min(shapes, key=lambda shape: (sum(shape), shape), default=None)
