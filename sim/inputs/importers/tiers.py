"""Machines and the switches above them, as a cluster."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from sim.inputs.importers.draft import ImportDraft
from sim.inputs.scenarios.loading import load_cluster
from sim.spec.errors import ScenarioError

_MAX_LISTED = 4096


def cluster_keys(
    system: str, paths: Mapping[str, Sequence[str]], names: Sequence[str], draft: ImportDraft
) -> dict[str, Any]:
    """`paths` gives each machine's switches from the top down, and `names` their levels' names.

    A last entry beyond those levels names the machine's scale-up domain. Machines are numbered so
    that each group is one run, and otherwise keep their order.
    """
    hardware = load_cluster({"system": system, "chips": 1})
    seen: dict[tuple[str, ...], int] = {}
    keys = {
        machine: [seen.setdefault(tuple(path[: end + 1]), len(seen)) for end in range(len(path))]
        for machine, path in paths.items()
    }
    machines = sorted(keys, key=keys.__getitem__)
    tiers = []
    for level in reversed(range(len(names))):
        sizes = list(Counter(keys[machine][level] for machine in machines).values())
        if len(sizes) > 1:
            tiers.append({"name": names[level], "nodes": sizes, "oversubscription": 1})
    if tiers and hardware.nic is None:
        raise ScenarioError(f"the nodes of {system} have no network. Pass another --system.")
    if tiers:
        draft.assumed.append(
            "Every tier is non-blocking and adds no latency: the file has no link rates. Set "
            "`oversubscription` and `latency`, or the groups will make no difference."
        )
    start = 0
    for _, run in groupby(machines[:_MAX_LISTED], lambda machine: keys[machine][len(names) - 1]):
        group = list(run)
        span = f"{start} to {start + len(group) - 1}" if len(group) > 1 else start
        draft.nodes.append(f"{span}, under {paths[group[0]][len(names) - 1]}: {', '.join(group)}")
        start += len(group)
    draft.nodes += [f"and {len(machines) - start:,} more"] * (len(machines) > start)
    return {"system": system, "chips": len(machines) * hardware.node_chips, "tiers": tiers}


def domain_nodes(system: str) -> int:
    """How many nodes share a scale-up domain."""
    hardware = load_cluster({"system": system, "chips": 1})
    return max(hardware.domain_chips // hardware.node_chips, 1)


def whole_domains(
    domains: Mapping[str, str], size: int, word: str, draft: ImportDraft
) -> dict[str, str]:
    """The machines that fill scale-up domains of `size`, from each machine's `word`."""
    left = {name: count - count % size for name, count in Counter(domains.values()).items()}
    kept = {}
    for machine, name in domains.items():
        if left[name]:
            kept[machine], left[name] = name, left[name] - 1
    if not kept:
        raise ScenarioError(
            f"no {word} has the {size} nodes of a scale-up domain. Pass a --system of single nodes."
        )
    if dropped := [machine for machine in domains if machine not in kept]:
        draft.ignored.append(
            f"Nodes that do not fill a scale-up domain of {size} in their {word}: "
            f"{', '.join(dropped[:_MAX_LISTED])}."
        )
    return kept
