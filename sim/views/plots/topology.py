"""The cluster's wiring: one scale-up domain, and the levels of the network above it."""

import math
from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path

from sim.fabric.arrays import Floats
from sim.fabric.topology import Fabric
from sim.spec.cluster import Cluster
from sim.spec.site_keys import Dimension
from sim.tables.record import Record
from sim.views import formats as f
from sim.views.plots import style
from sim.views.plots.site_map import site_map
from sim.views.plots.style import NewAxes

_WIDE, _HIGH, _ROW = 100.0, 27.0, 4.4
"""In data coordinates: the plot's width, the domain's height, and the height of each bar."""
_MOST_ALONG, _MOST_PLANES, _MOST_IN_CIRCLE = 32, 4, 144


class _NetworkLevel(NamedTuple):
    name: str
    about: str
    rate: float
    """Each chip's bandwidth out of this level, when all of them send at once."""


def topology(record: Record, new: NewAxes, site: str | None = None) -> Axes:
    sites = (everything := record.scenario.cluster).by_site()
    if site is None and len(sites) > 1:
        return site_map(everything, new)
    cluster = list(sites.values())[0 if site is None else everything.site_index(site)]
    dimensions = [x for x in cluster.dimensions if x.size > 1]
    levels = list(_levels(cluster, dimensions))
    top, key = _HIGH + 4 if dimensions else 0.0, 1 + 2.6 * len(dimensions)
    bottom = -key - _ROW * (len(levels) + 1)
    ax = new((top - bottom) / _WIDE * style.WIDTH + 0.7)
    whole = True
    if dimensions:
        whole = _circle(ax, dimensions[0]) if len(dimensions) == 1 else _planes(ax, dimensions)
    _ladder(ax, levels, -key)
    ax.set(xlim=(0, _WIDE), ylim=(bottom, top), aspect="equal", anchor="W")
    ax.set_axis_off()
    legend = [
        (
            Line2D([], [], color=_colour(index), linewidth=2),
            f"{style.short(x.name, 16)}: {x.wiring.replace('_', ' ')} of {x.size:,}, "
            f"{f.rate(x.bandwidth)} a link each way",
        )
        for index, x in enumerate(dimensions)
    ]
    about = f"{f.counted(cluster.chips, 'chip')} in {f.counted(cluster.nodes, 'node')}."
    if dimensions:
        part = "one" if whole else "part of a"
        about += f" Drawn: {part} scale-up domain of {cluster.domain_chips:,} chips"
        about += ", with one chip's links between planes." if len(dimensions) > 2 else "."
    title = f"Topology of {style.short(site or cluster.system or 'the cluster', 48)}"
    style.finish(ax, title, about, legend=legend, columns=1)
    if box := ax.get_legend():
        box.set_bbox_to_anchor((0, 0), ax.transData)
    return ax


def _levels(cluster: Cluster, dimensions: list[Dimension]) -> Iterator[_NetworkLevel]:
    if dimensions:
        rate = sum(x.bandwidth * _links_of_a_chip(x) for x in dimensions)
        domains = -(-cluster.chips // cluster.domain_chips)
        yield _NetworkLevel("scale-up", f"{f.counted(domains, 'domain')}", rate)
    if nic := cluster.nic:
        about = f"{nic.count:,} × {f.figure(nic.bandwidth * 8e-9)} Gb/s a node"
        yield _NetworkLevel("NICs", about, nic.count * nic.bandwidth / cluster.node_chips)
        for tier, trunks in zip(cluster.tiers, Fabric(cluster).trunks, strict=True):
            nodes = tier.nodes[0] if isinstance(tier.nodes, tuple) else tier.nodes
            capacity = float(np.ravel(trunks.capacity)[0])
            ratio = f.figure(nodes * nic.count * nic.bandwidth / capacity)
            chips = nodes * cluster.node_chips
            sizes = "groups, the first of" if isinstance(tier.nodes, tuple) else "of"
            about = f"{trunks.count // 2:,} {sizes} {chips:,} chips, {ratio}:1"
            yield _NetworkLevel(style.short(tier.name, 12), about, capacity / chips)


def _ladder(ax: Axes, levels: list[_NetworkLevel], top: float) -> None:
    """A bar for each level: how the bandwidth tapers with distance."""
    if not levels:
        ax.text(0, top - _ROW / 2, "The chips have no links.", fontsize=9, color=style.MUTED)
        return
    left, most = 44.0, max(level.rate for level in levels)
    heading = "What each chip can send across this level, when all do"
    ax.text(left, top - _ROW / 2, heading, fontsize=9, color=style.MUTED, va="center")
    for index, (name, about, rate) in enumerate(levels):
        y, width = top - _ROW * (index + 1.3), max(44 * rate / most, 0.15)
        ax.text(0, y, name, fontsize=9, weight="bold", color=style.INK, va="center")
        ax.text(13, y, about, fontsize=9, color=style.INK, va="center")
        ax.add_patch(Rectangle((left, y - 1.3), width, 2.6, color=style.MUTED, linewidth=0))
        ax.text(left + width + 1, y, f.rate(rate), fontsize=9, color=style.INK, va="center")


def _circle(ax: Axes, dimension: Dimension) -> bool:
    """A domain of one dimension. Returns whether all of it is drawn."""
    size = min(dimension.size, _MOST_ALONG if dimension.wiring == "full_mesh" else _MOST_IN_CIRCLE)
    angles, centre = 2 * np.pi * np.arange(size) / size, np.array([_WIDE / 2, _HIGH / 2 + 1])
    places = centre + _HIGH / 2 * np.stack([np.sin(angles), np.cos(angles)], axis=1)
    ends = [(places[a], places[b]) for a, b in _edges(dimension, size)]
    if dimension.wiring == "switch":
        ends = [(place, centre) for place in places]
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": _colour(0)}
        ax.text(centre[0], centre[1], "switch", ha="center", va="center", fontsize=9, bbox=box)
    _wire(ax, [(a, (a + b) / 2, b) for a, b in ends], 0, 1.2 if len(ends) < 60 else 0.5)
    _chips(ax, places, np.pi * _HIGH / size)
    return size == dimension.size


def _planes(ax: Axes, dimensions: list[Dimension]) -> bool:
    """The first two dimensions as a grid, and a row of grids for the third."""
    first, second, *outer = dimensions
    across, down = min(first.size, _MOST_ALONG), min(second.size, _MOST_ALONG)
    planes = min(outer[0].size, _MOST_PLANES) if outer else 1
    pitch = min((_HIGH - 5) / (down - 0.7), _WIDE / (planes * (across + 0.6)))
    stride = (across + 0.6) * pitch
    origin = np.array(
        [(_WIDE - planes * stride + 1.6 * pitch) / 2, (_HIGH + (down - 1) * pitch) / 2 - 1]
    )
    index = np.moveaxis(np.indices((planes, down, across)), 0, -1)
    places = origin + index @ np.array([[stride, 0], [0, -pitch], [pitch, 0]])
    lines = [places.reshape(-1, across, 2), places.swapaxes(1, 2).reshape(-1, down, 2)]
    lines += [places[None, :, 0, 0]] if outer else []
    for number, (dimension, rows) in enumerate(zip(dimensions, lines, strict=False)):
        size, outward = rows.shape[1], np.array([-1.0, 0.0] if number == 1 else [0.0, 1.0])
        wires = []
        for row, (a, b) in product(rows, _edges(dimension, size)):
            bulge = 4 + 2.5 * abs(b - a) if number == 2 else 0.6 * pitch * (abs(b - a) > 1)
            wires.append((row[a], (row[a] + row[b]) / 2 + outward * bulge, row[b]))
        if dimension.wiring == "switch":
            bulge = 8.0 * (number == 2)
            wires = [(x[0], (x[0] + x[-1]) / 2 + outward * bulge, x[-1]) for x in rows]
        thick = 3.0 if dimension.wiring == "switch" else 1.2
        _wire(ax, wires, number, thick * min(pitch / 3, 1.0))
    _chips(ax, places.reshape(-1, 2), pitch)
    return planes * down * across == math.prod(x.size for x in dimensions)


def _edges(dimension: Dimension, size: int) -> list[tuple[int, int]]:
    """The links among the first `size` chips along a dimension."""
    if dimension.wiring == "ring":
        closed = size == dimension.size > 2
        return [(a, a + 1) for a in range(size - 1)] + [(0, size - 1)] * closed
    if dimension.wiring == "full_mesh":
        return list(combinations(range(size), 2))
    return [(a, b) for a, b in dimension.edges or () if max(a, b) < size]


def _links_of_a_chip(dimension: Dimension) -> float:
    links = {"ring": min(dimension.size - 1, 2), "full_mesh": dimension.size - 1, "switch": 1}
    return links.get(dimension.wiring, 2 * len(dimension.edges or ()) / dimension.size)


def _wire(ax: Axes, curves: list[tuple[Floats, Floats, Floats]], number: int, width: float) -> None:
    """Quadratic Bézier curves, each given as its start, control point and end."""
    if curves:
        path = Path(np.concatenate(curves), [Path.MOVETO, Path.CURVE3, Path.CURVE3] * len(curves))
        ax.add_patch(PathPatch(path, fill=False, color=_colour(number), linewidth=width))


def _chips(ax: Axes, places: Floats, pitch: float) -> None:
    side = min(2.2 * pitch, 9.0)
    ax.plot(*places.T, "s", markersize=side, color=style.INK, markeredgewidth=0, zorder=3)


def _colour(dimension: int) -> str:
    return style.SERIES[dimension % len(style.SERIES)]
