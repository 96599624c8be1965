"""A cluster's sites, and the links between them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sim.fabric.numbering import site_spans
from sim.spec.cluster import Cluster
from sim.views import formats as f
from sim.views.plots import style
from sim.views.plots.style import NewAxes

_MOST_IN_FULL = 8
"""With more sites or links than this, they get shorter labels, or none."""


def site_map(cluster: Cluster, new: NewAxes) -> Axes:
    spans, links = site_spans(cluster), cluster.site_links
    ax, few = new(2.4 if len(spans) == 2 else 4.8), len(spans) <= _MOST_IN_FULL
    angles = 2 * np.pi * (np.arange(len(spans)) - 0.5) / len(spans)
    places = np.column_stack([np.sin(angles), np.cos(angles)]).round(9)
    centred: dict[str, Any] = {"ha": "center", "va": "center", "color": style.INK}
    widest = max(link.bandwidth for link in links)
    for link in links:
        ends = places[[cluster.site_index(name) for name in link.between]]
        ax.plot(*ends.T, color=style.GREY, linewidth=1 + 5 * link.bandwidth / widest, zorder=1)
        if len(links) <= _MOST_IN_FULL:
            label = f"{f.figure(link.bandwidth * 8e-12)} Tb/s\n{f.duration(link.latency_s)}"
            x, y = np.average(ends, axis=0, weights=(0.58, 0.42) if len(spans) > 3 else None)
            ax.text(x, y, label, fontsize=9, bbox={"color": "white", "pad": 2}, **centred)
    legend = {}
    for span, (x, y) in zip(spans, places, strict=True):
        site, colour = span.cluster, style.SERIES[span.hardware % len(style.SERIES)]
        lines = [style.short(span.name, 20), f.counted(site.chips, "chip")]
        lines += [f.cell("power_w", site.peak_power_w)] * bool(site.peak_power_w)
        box = {"boxstyle": "round,pad=0.5", "facecolor": "white", "edgecolor": colour, "lw": 2}
        text = "\n".join(lines if few else lines[:1])
        ax.text(x, y, text, fontsize=9 if few else 7, bbox=box, **centred)
        legend[span.hardware] = style.patch(colour, style.short(site.system or site.chip.name))
    (left, low), (right, high) = places.min(axis=0) - 0.3, places.max(axis=0) + 0.3
    ax.set(xlim=(left, right), ylim=(low, high))
    ax.set_axis_off()
    about = "Each link's bandwidth and latency are one way. topology(site=NAME) draws one site."
    title = f"{f.counted(cluster.chips, 'chip')} at {len(spans)} sites"
    return style.finish(ax, title, about, legend=list(legend.values()))
