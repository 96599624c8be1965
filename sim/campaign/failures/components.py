"""The components that can fail at random: how many there are of each kind, and how to draw one."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sim.fabric.arrays import Ints
from sim.fabric.fleet import Fleet
from sim.fabric.numbering import Numbering
from sim.fabric.topology import Fabric
from sim.spec.cluster import SITE_LEVEL
from sim.spec.faults import Component


@dataclass(frozen=True)
class Parts:
    """Those of one kind, in one kind of hardware."""

    count: float
    draw: Callable[[np.random.Generator], Component]
    examples: Sequence[Ints] = ()
    """The chips of the first ones, which stand equally for all."""
    chips: int = 1
    """How many chips each has on average, if it holds whole nodes."""


def components(fleet: Fleet) -> dict[str, dict[Fabric, Parts]]:
    found: dict[str, dict[Fabric, Parts]] = defaultdict(dict)
    for fabric in fleet.fabrics:
        for kind, parts in _of_hardware(fabric):
            found[kind].setdefault(fabric, parts)
    if links := [Component(site_link=x.between) for x in fleet.cluster.site_links]:
        found.setdefault("site_link", {fleet.fabrics[0]: _listed(links)})
    # Only the count is used, which makes the rate that of one job. No component is ever drawn:
    # `SoftwareFailures` strikes the job itself.
    return found | {"software": {fleet.fabrics[0]: _listed([Component(chip=0)])}}


def _of_hardware(fabric: Fabric) -> Iterator[tuple[str, Parts]]:
    names, span = fabric.parts, fabric.spans[0]

    def first(chips: int) -> list[Ints]:
        return [np.arange(span.start, min(span.start + chips, span.stop))]

    yield "chip", replace(_numbered("chip", names.chips), examples=first(1))
    yield "node", replace(_numbered("node", names.nodes), examples=first(fabric.node_chips))
    if fabric.node_nics:
        yield "nic", replace(_numbered("nic", names.nics), examples=first(1))
    dimensions = range(len(fabric.domain.sizes))
    ends = [x for d in dimensions for x in fabric.domain.neighbours(span.start, d).tolist()]
    if cables := [np.array([span.start, end]) for end in ends if end < span.stop]:
        yield "link", replace(_cables(fabric), examples=cables)
    larger = {name: _numbered("group", x, name) for name, x in names.groups.items() if x.count}
    if fabric.whole.sites:
        larger.setdefault(SITE_LEVEL, _listed([Component(site=x.name) for x in fabric.spans]))
    for name, parts in larger.items():
        chips = int(-(-names.chips.count // parts.count))
        yield name, replace(parts, examples=first(chips), chips=chips)


def _listed(parts: Sequence[Component]) -> Parts:
    return Parts(len(parts), lambda rng: parts[int(rng.random() * len(parts))])


def _numbered(key: str, numbering: Numbering, *tier: str) -> Parts:
    def draw(rng: np.random.Generator) -> Component:
        number = numbering.nth(int(rng.random() * numbering.count))
        return Component.model_validate({key: (*tier, number) if tier else number})

    return Parts(numbering.count, draw)


def _cables(fabric: Fabric) -> Parts:
    domain, chips = fabric.domain, fabric.parts.chips
    filled, stops = chips.count / domain.chips, np.array([span.stop for span in fabric.spans])
    cables = np.cumsum([domain.links_in(d) * filled / 2 for d in range(len(domain.sizes))])

    def draw(rng: np.random.Generator) -> Component:
        while True:
            dimension = int(np.searchsorted(cables, rng.random() * cables[-1], side="right"))
            one = chips.nth(int(rng.random() * chips.count))
            others = domain.neighbours(index := int(chips.index(one)), dimension)
            if (others := others[others < stops[stops.searchsorted(index, "right")]]).size:
                other = int(others[int(rng.random() * len(others))])
                return Component(link=(one, one + other - index))

    return Parts(float(cables[-1]), draw)
