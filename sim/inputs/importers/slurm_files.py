"""Slurm's topology.conf, its topology.yaml and the output of `scontrol show topology`."""

import math
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from sim.inputs.files.documents import read_document
from sim.inputs.files.tree import place_of
from sim.inputs.importers.draft import ImportDraft
from sim.spec.errors import ScenarioError
from sim.spec.names import quote

MAX_HOSTS = 1 << 18
_KINDS = {"switchname": "switch", "blockname": "block", "ringname": "ring"}
_PASSED_OVER = {"linkspeed": "LinkSpeed, which has no unit.", "level": "Level."}
_PASSED_OVER |= {"blockindex": "BlockIndex.", "ringindex": "RingIndex.", "ringsize": "RingSize."}
_CONF_SIGN = re.compile(r"^[ \t]*(Switch|Block|Ring)Name *=", re.IGNORECASE | re.MULTILINE)
_YAML_SIGN = re.compile(r"""^[-\[{ \t]*["']?topology["']? *:""", re.MULTILINE)
_YAML_KINDS = re.compile(r"""\b(?:tree|block|ring|flat|torus3d)["']? *:""")
_YAML_FORMS = {
    "tree": ("switches", "switch"),
    "block": ("blocks", "block"),
    "ring": ("rings", "ring"),
}
"""For each form of topology.yaml, the key of its list and the key of a name in that list."""
_PASTED = re.compile(r"```|.*\bscontrol show topo")


class SlurmGroup(NamedTuple):
    """A switch, a block or a ring."""

    where: str
    nodes: list[str]
    switches: list[str]


def is_slurm(text: str) -> bool:
    return bool(_CONF_SIGN.search(text) or (_YAML_SIGN.search(text) and _YAML_KINDS.search(text)))


def read_groups(
    text: str, path: Path, draft: ImportDraft
) -> tuple[str, dict[str, SlurmGroup], list[int]]:
    """The kind of topology, its switches, blocks or rings, and any BlockSizes."""
    kind, block_sizes, room = "", list[int](), MAX_HOSTS
    entries: dict[str, SlurmGroup] = {}
    records = _lines(text, path) if _CONF_SIGN.search(text) else _yaml_records(path, draft)
    for where, fields in records:
        if "level" in fields and fields.get("switches"):
            fields.pop("nodes", None)  # scontrol repeats here the nodes of the switches below
        if sizes := fields.pop("blocksizes", None) or fields.pop("blocksize", None):
            if not re.fullmatch(r"[1-9]\d{0,8}(,[1-9]\d{0,8}){0,15}", sizes):
                raise ScenarioError(f"{where}: write BlockSizes like 4,16.")
            block_sizes = sorted({*block_sizes, *map(int, sizes.split(","))})
        draft.ignored += [_PASSED_OVER[key] for key in _PASSED_OVER if fields.pop(key, None)]
        if not fields or "aggregatedblock" in fields:  # its BlockSize says which blocks it joins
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
        entries[name], room = SlurmGroup(where, nodes, switches), room - len(nodes) - len(switches)
    return kind, entries, block_sizes


def _lines(text: str, path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    pending = ""
    for number, line in enumerate([*text.split("\n"), ""], 1):
        pending += "" if _PASTED.match(line) else line.partition("#")[0].rstrip()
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
            fields[key.lower()] = value.strip('"').replace("(null)", "")
        yield f"{path}:{number}", fields


def _yaml_records(path: Path, draft: ImportDraft) -> Iterator[tuple[str, dict[str, str]]]:
    """The default topology of a topology.yaml, as the lines of a topology.conf."""
    topologies = _mappings(read_document(path), f"{path}: a topology.yaml")
    chosen = next((x for x in topologies if x.get("cluster_default") is True), topologies[0])
    if others := [str(x.get("topology")) for x in topologies if x is not chosen]:
        draft.ignored.append(f"The topologies that are not the default: {', '.join(others)}.")
    if not (form := next((form for form in _YAML_FORMS if chosen.get(form)), None)):
        raise ScenarioError(
            f"{place_of(chosen, 'topology') or path}: topology {quote(chosen.get('topology'))} is "
            "no tree, block or ring, and only those can be imported. Set `cluster_default: true` "
            "on another, or name a system from `ultrasim list`."
        )
    listed, name = _YAML_FORMS[form]
    body = _mappings(chosen[form], f"{place_of(chosen, form)}: {form}")[0]
    groups = _mappings(body.get(listed), f"{place_of(chosen, form)}: {form}.{listed}")
    fields = {name: f"{name}name", "nodes": "nodes", "children": "switches"}
    known = [(chosen, ("topology", "cluster_default", form)), (body, (listed, "block_sizes"))]
    for mapping, keys in (*known, *((group, tuple(fields)) for group in groups)):
        places = {key: place_of(mapping, key) for key in mapping if key not in keys}
        draft.not_understood += [f"{key} (line {at and at.line})" for key, at in places.items()]
    yield str(place_of(chosen, form)), {"blocksizes": _joined(body.get("block_sizes"))}
    for group in groups:
        where = str(place_of(group, next(iter(group))))
        if group.get(name) is None:
            raise ScenarioError(f"{where}: each of the {listed} needs its name, as `{name}: NAME`.")
        yield where, {ours: _joined(group[key]) for key, ours in fields.items() if key in group}


def _mappings(value: Any, what: str) -> list[dict[str, Any]]:
    items = value if isinstance(value, list) else [value]
    if not (items and all(isinstance(item, dict) and item for item in items)):
        raise ScenarioError(f"{what} must hold mappings, as in `man topology.yaml`.")
    return items


def _joined(value: Any) -> str:
    items = value if isinstance(value, list) else [value]
    return ",".join(str(item) for item in items if item is not None).replace(" ", "")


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
