"""A Slurm topology as a cluster."""

import graphlib
import re
from pathlib import Path

from sim.inputs.importers.draft import ImportDraft, ImportOptions
from sim.inputs.importers.slurm_files import SlurmGroup, read_groups
from sim.inputs.importers.tiers import cluster_keys, domain_nodes, whole_domains
from sim.inputs.scenarios import catalog
from sim.spec.errors import ScenarioError
from sim.spec.names import quote

_MAX_LEVELS = 16
_SYSTEM = "trn2"


def import_slurm(text: str, path: Path, options: ImportOptions) -> ImportDraft:
    draft = ImportDraft("Slurm topology")
    kind, entries, block_sizes = read_groups(text, path, draft)
    leaves: dict[str, str] = {}
    for name, entry in entries.items():
        for node in entry.nodes:
            if leaves.setdefault(node, name) != name:
                raise ScenarioError(
                    f"{entry.where}: node {node} is under both {leaves[node]} and {name}. Only a "
                    "tree can be imported: list each node once."
                )
    if not leaves:
        raise ScenarioError(f"{path} lists no nodes. Give each lowest {kind} its Nodes=.")
    system = options.system or _guessed_system(next(iter(leaves)), draft)
    system = catalog.find("system", system) or system
    if (size := domain_nodes(system)) > 1:
        leaves = whole_domains(leaves, size, kind, draft)
        draft.assumed.append(f"Each {size} nodes in a row of a {kind} share a scale-up domain.")
    above = _tree(entries, draft) if kind == "switch" else _aggregates(entries, block_sizes, draft)
    depth = max(len(above[leaf]) for leaf in leaves.values())
    if depth > _MAX_LEVELS:
        raise ScenarioError(f"{path} has more than {_MAX_LEVELS} levels of switches.")
    paths = {
        node: above[leaf] + [leaf] * (depth - len(above[leaf])) for node, leaf in leaves.items()
    }
    lowest = "leaf" if kind == "switch" else kind
    names = [*(f"level{level}" for level in range(depth - 1, 0, -1)), lowest]
    if kind == "ring":
        draft.ignored.append("The order of a ring's nodes: each ring is one group under a switch.")
    draft.keys = cluster_keys(system, paths, names, draft)
    return draft


def _tree(entries: dict[str, SlurmGroup], draft: ImportDraft) -> dict[str, list[str]]:
    """The path from the root to each switch. Switches with the same children count as one."""
    parents: dict[str, str] = {}
    for entry in entries.values():
        for child in entry.switches:
            if child not in entries:
                raise ScenarioError(
                    f"{entry.where}: switch {quote(child)} has no line of its own, so the file "
                    "may be cut off. Add it."
                )
    try:
        sorter = graphlib.TopologicalSorter({name: x.switches for name, x in entries.items()})
        upwards = list(sorter.static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise ScenarioError(
            f"{entries[cycle[0]].where}: these switches form a cycle: {' -> '.join(cycle[:20])}. "
            "Take one out of its Switches=."
        ) from None
    twins: dict[str, str] = {}
    first: dict[frozenset[str], str] = {}
    for name in upwards:
        children = frozenset(twins[child] for child in entries[name].switches)
        twins[name] = first.setdefault(children, name) if children else name
        for child in children:
            if parents.setdefault(child, twins[name]) != twins[name]:
                raise ScenarioError(
                    f"{entries[name].where}: switch {child} is under {parents[child]} and {name}, "
                    "whose other switches differ. Only a tree can be imported: keep one."
                )
    if any(name != twin for name, twin in twins.items()):
        draft.assumed.append("Switches above the same switches act as one.")
    above: dict[str, list[str]] = {}
    for name in reversed(upwards):
        parent = parents.get(twins[name])
        above[name] = [*(above.get(parent, []) if parent else []), twins[name]][: _MAX_LEVELS + 1]
    return above


def _aggregates(
    entries: dict[str, SlurmGroup], sizes: list[int], draft: ImportDraft
) -> dict[str, list[str]]:
    """Each larger entry of BlockSizes joins consecutive blocks."""
    spans = sorted({size // sizes[0] for size in sizes} - {1}, reverse=True)
    if spans:
        draft.assumed.append("The blocks that BlockSizes joins are under one switch.")
    return {
        name: [*(str(index // span) for span in spans), name] for index, name in enumerate(entries)
    }


def _guessed_system(host: str, draft: ImportDraft) -> str:
    words = re.split(r"[-_.]", host)
    named = (catalog.find("system", word) for word in words if word)
    system = next(filter(None, named), None)
    reason = f"going by the name {host}" if system else "as the file names no hardware"
    draft.assumed.append(f"Every node is a {system or _SYSTEM}, {reason}. Pass --system.")
    return system or _SYSTEM
