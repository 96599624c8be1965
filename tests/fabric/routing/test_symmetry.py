"""A route that is shifted to another group of its shape equals that group's own route."""

import numpy as np
import pytest
from fabric.routing.test_routes import CHIP, DOMAINS, dimensions, fabric

from sim.fabric.routing import sends
from sim.fabric.routing.symmetry import shapes, translate


@pytest.mark.parametrize("seed", range(18))
def test_translating_equals_routing(seed):
    rng = np.random.default_rng(seed)
    wiring = DOMAINS[seed % len(DOMAINS)]
    size = int(np.prod([n for _, n in wiring]))
    net = fabric(
        8 * size,
        chip=CHIP | {"on_chip": {"bandwidth": "1 GB/s"}},
        ranks_per_chip=2,
        scale_up=dimensions(*wiring),
        chips_per_node=size // 2,
        nic={"count": int(rng.integers(1, 8)), "bandwidth": "1 GB/s"},
        tiers=[{"name": "pod", "nodes": [4, 4, 2, 6]}],
    )
    offsets = rng.choice((8, 6 * size)[seed % 2], 3, replace=False)
    groups = np.arange(10 * size)[:, None] + offsets
    hashes = shapes(net, groups)
    assert len(set(hashes)) < len(groups)

    def route(group):
        return sends.route(net, group, np.roll(group, 1), np.array([1.0, 2.0, 4.0]))

    for row in rng.choice(len(groups), 12):
        model = groups[hashes == hashes[row]][0]
        (links,) = translate(net, route(model).links, model, groups[[row]])
        own = route(groups[row])
        assert dict(zip(links, route(model).load, strict=True)) == pytest.approx(
            dict(zip(own.links, own.load, strict=True))
        )
