"""A Slurm topology.conf as a cluster."""

import graphlib
import math
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from sim.inputs.importers.draft import ImportDraft, ImportOptions
from sim.inputs.importers.tiers import cluster_keys, domain_nodes, whole_domains
from sim.inputs.scenarios import catalog
from sim.spec.errors import ScenarioError
from sim.spec.names import quote

MAX_HOSTS = 1 << 18
_MAX_LEVELS = 16
_SYSTEM = "trn2"
_KINDS = {"switchname": "switch", "blockname": "block", "ringname": "ring"}
_PASSED_OVER = {"linkspeed": "LinkSpeed, which has no unit.", "level": "Level."}


class _SlurmGroup(NamedTuple):
    where: str
    nodes: list[str]
    switches: list[str]


def is_slurm(text: str) -> bool:
    return bool(re.search(r"^[ \t]*(Switch|Block|Ring)Name *=", text, re.IGNORECASE | re.MULTILINE))


def import_slurm(text: str, path: Path, options: ImportOptions) -> ImportDraft:
    draft = ImportDraft("Slurm topology")
    kind, entries, block_sizes = _entries(text, path, draft)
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


def _entries(
    text: str, path: Path, draft: ImportDraft
) -> tuple[str, dict[str, _SlurmGroup], list[int]]:
    """The kind of topology, its switches, blocks or rings, and any BlockSizes."""
    kind, block_sizes, room = "", list[int](), MAX_HOSTS
    entries: dict[str, _SlurmGroup] = {}
    for where, fields in _lines(text, path):
        if sizes := fields.pop("blocksizes", None):
            if not re.fullmatch(r"[1-9]\d{0,8}(,[1-9]\d{0,8}){0,15}", sizes):
                raise ScenarioError(f"{where}: write BlockSizes like 4,16.")
            block_sizes = sorted(map(int, sizes.split(",")))
        draft.ignored += [_PASSED_OVER[key] for key in _PASSED_OVER if fields.pop(key, None)]
        if not fields:
            continue
        named = [key for key in fields if key in _KINDS]
        if len(named) != 1 or (others := fields.keys() - {*named, "nodes", "switches"}):
            odd = f", not {quote(min(others))}" if len(named) == 1 else ""
            raise ScenarioError(
                f"{where}: a line has one SwitchName, BlockName or RingName, with Nodes or "
                f"Switches{odd}."
            )
        name, kind = fields[named[0]], kind or _KINDS[named[0]]
        if kind != _KINDS[named[0]] or (kind != "switch" and "switches" in fields):
            raise ScenarioError(f"{where}: a topology of one {kind} has no other kind. Keep one.")
        if name in entries:
            raise ScenarioError(f"{where}: {quote(name)} is defined twice. Keep one line for it.")
        nodes, switches = (hosts(fields.get(key, ""), where, room) for key in ("nodes", "switches"))
        entries[name], room = _SlurmGroup(where, nodes, switches), room - len(nodes) - len(switches)
    return kind, entries, block_sizes


def _lines(text: str, path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    pending = ""
    for number, line in enumerate([*text.split("\n"), ""], 1):
        pending += line.partition("#")[0].rstrip()
        if pending.endswith("\\"):
            pending = pending[:-1]
            continue
        words, pending = re.sub(" ?([=,]) ?", r"\1", " ".join(pending.split())).split(), ""
        fields = {}
        for key, equals, value in (word.partition("=") for word in words):
            if not equals or key.lower() in fields:
                raise ScenarioError(
                    f"{path}:{number}: {quote(key)} needs one value, as in Nodes=trn[01-04]. "
                    "Included files are not read."
                )
            fields[key.lower()] = value.strip('"')
        yield f"{path}:{number}", fields


def hosts(hostlist: str, where: str, room: int = MAX_HOSTS) -> list[str]:
    """The names that a Slurm hostlist such as `trn[01-04,09],login` stands for."""
    if not re.fullmatch(r"(?:[^\[\]]|\[[^\[\]]+\])*+", hostlist):
        raise ScenarioError(f"{where}: the brackets of {quote(hostlist)} do not pair up.")
    names: list[str] = []
    for term in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", hostlist):
        parts = re.split(r"[\[\]]", term)
        ranges = [_ranges(part, where) for part in parts[1::2]]
        count = math.prod(sum(len(numbers) for numbers, _ in part) for part in ranges)
        if len(names) + count > room or len("".join(parts[::2])) + len(ranges) > 255:
            raise ScenarioError(
                f"{where}: {quote(term)} is too long, or makes more than {MAX_HOSTS:,} names in "
                "all. Check its ranges."
            )
        texts = ([f"{n:0{width}}" for numbers, width in part for n in numbers] for part in ranges)
        for choice in product(*texts):
            parts[1::2] = choice
            names.append("".join(parts))
    return names


def _ranges(text: str, where: str) -> list[tuple[range, int]]:
    """The numbers between two brackets, and how many digits each is written with."""
    ranges = []
    for piece in text.split(","):
        found = re.fullmatch(r"([0-9]{1,12})(?:-([0-9]{1,12}))?", piece)
        if not found or int(found[2] or found[1]) < int(found[1]):
            raise ScenarioError(f"{where}: {quote(piece)} is not a rising range, like 01-04.")
        ranges.append((range(int(found[1]), int(found[2] or found[1]) + 1), len(found[1])))
    return ranges


def _tree(entries: dict[str, _SlurmGroup], draft: ImportDraft) -> dict[str, list[str]]:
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
    entries: dict[str, _SlurmGroup], sizes: list[int], draft: ImportDraft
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
