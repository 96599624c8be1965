"""The output of `aws ec2 describe-instance-topology` as a cluster."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from sim.inputs.importers.draft import ImportDraft, ImportOptions
from sim.inputs.importers.tiers import cluster_keys, domain_nodes, whole_domains
from sim.inputs.scenarios import catalog
from sim.spec.errors import ScenarioError
from sim.spec.names import quote

_FIELDS = {"InstanceId", "InstanceType", "NetworkNodes", "CapacityBlockId", "GroupName"}
_FIELDS |= {"ZoneId", "AvailabilityZone", "AvailabilityZoneId"}
_PAGE_FIELDS = {"Instances", "NextToken", "ResponseMetadata"}
_BLANK = re.compile(r"\s*")
_PASTED = re.compile(r"^(?:#|//|```|\$ |aws ).*", re.MULTILINE)
"""Lines that come along when the output is copied from a terminal or a page."""


class _Ec2Instance(NamedTuple):
    kind: str
    path: tuple[str, ...]
    """Its network nodes, from the top down."""
    zone: str
    block: str


def is_ec2(text: str) -> bool:
    return bool(re.search(r'"(Instances|NetworkNodes|CapacityReservations)" *:', text))


def import_ec2(text: str, path: Path, options: ImportOptions) -> ImportDraft:
    draft = ImportDraft("EC2 instance topology")
    instances = _instances(_entries(text, path, options, draft), path, draft)
    system, instances = _of_one_type(instances, path, options, draft)
    depth = max(len(instance.path) for instance in instances.values())
    paths = {
        name: [x.zone, *x.path, *x.path[-1:] * (depth - len(x.path))]
        for name, x in instances.items()
    }
    if (size := domain_nodes(system)) > 1:
        if not all(instance.block for instance in instances.values()):
            draft.assumed.append(
                f"With no CapacityBlockId, {size} neighbours share an UltraServer."
            )
        blocks = {name: f"{paths[name]} {x.block}" for name, x in instances.items()}
        kept = whole_domains(blocks, size, "capacity block and network node", draft)
        paths = {name: [*paths[name], block] for name, block in kept.items()}
    zones = len({steps[0] for steps in paths.values()})
    names = ["zone", *(f"layer{level + 1}" for level in range(depth))]
    draft.keys = cluster_keys(system, paths, names, draft)
    if zones == 1 or zones == len({steps[1] for steps in paths.values()}):
        draft.keys["tiers"] = [tier for tier in draft.keys["tiers"] if tier["name"] != "zone"]
    if zones > 1:
        draft.assumed.append(f"One network joins the {zones} zones, though EFA stays inside one.")
    return draft


def _entries(text: str, path: Path, options: ImportOptions, draft: ImportDraft) -> list[Any]:
    """The instances of all pages, which may follow each other or stand in a list."""
    text = _PASTED.sub("", text)
    pages, at = [], 0
    try:
        while (blank := _BLANK.match(text, at)) and blank.end() < len(text):
            page, at = json.JSONDecoder().raw_decode(text, blank.end())
            pages += page if isinstance(page, list) else [page]
    except (ValueError, RecursionError) as error:
        line = f":{error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise ScenarioError(
            f"{path}{line}: this is not JSON, or is cut off. Save the command's output as it is."
        ) from None
    if all(isinstance(page, dict) and "InstanceId" in page for page in pages):
        return pages
    if not all(isinstance(x, dict) and isinstance(x.get("Instances"), list) for x in pages):
        raise ScenarioError(
            f"{path} has no list of Instances. Save `aws ec2 describe-instance-topology --output "
            "json`."
        )
    draft.not_understood += [key for page in pages for key in page if key not in _PAGE_FIELDS]
    if pages[-1].get("NextToken"):
        if not options.partial:
            raise ScenarioError(
                f"{path} is incomplete: its NextToken says that more pages are to come. Fetch them "
                "all, by leaving out --max-items and --no-paginate, or pass --partial to import "
                "only these instances."
            )
        draft.ignored.append("The pages that NextToken says are still to come.")
    return [entry for page in pages for entry in page["Instances"]]


def _instances(entries: list[Any], path: Path, draft: ImportDraft) -> dict[str, _Ec2Instance]:
    instances: dict[str, _Ec2Instance] = {}
    unplaced = []
    for number, entry in enumerate(entries, 1):
        fields = entry if isinstance(entry, dict) else {}
        name, kind = fields.get("InstanceId"), fields.get("InstanceType")
        nodes = fields.get("NetworkNodes") or []
        listed = isinstance(nodes, list) and len(nodes) <= 8
        if not (listed and all(isinstance(x, str) for x in (name, kind, *nodes))):
            raise ScenarioError(
                f"{path}: instance {number} needs an InstanceId, an InstanceType and a list of "
                "NetworkNodes. Save the command's output without --query."
            )
        switches = tuple(node.strip().lower() for node in nodes)
        zone = str(fields.get("ZoneId") or fields.get("AvailabilityZone") or "")
        instance = _Ec2Instance(str(kind), switches, zone, str(fields.get("CapacityBlockId") or ""))
        if not nodes:
            unplaced.append(str(name))
        elif instances.setdefault(str(name), instance) != instance:
            raise ScenarioError(f"{path} lists {quote(name)} in two places. Save it again.")
    if unplaced:
        draft.ignored.append(f"Not running, or with no NetworkNodes: {', '.join(unplaced)}.")
    if not instances:
        raise ScenarioError(f"{path} has no running instance with NetworkNodes. Check the region.")
    fields = dict.fromkeys(key for entry in entries for key in entry)
    draft.not_understood += [key for key in fields if key not in _FIELDS]
    if any(entry.get("GroupName") for entry in entries):
        draft.ignored.append("GroupName: the network nodes already say which instances are close.")
    return instances


def _of_one_type(
    instances: dict[str, _Ec2Instance], path: Path, options: ImportOptions, draft: ImportDraft
) -> tuple[str, dict[str, _Ec2Instance]]:
    """A cluster is of one system. `--system` picks a type, or stands in for the only one.

    Without it, the type is the commonest that the catalog has.
    """
    counts = Counter(instance.kind for instance in instances.values())
    systems = {kind: catalog.find("system", kind) for kind in counts}
    wanted = options.system and catalog.find("system", options.system)
    kinds = [kind for kind in counts if len(counts) == 1 or (wanted and systems[kind] == wanted)]
    if not (kinds or options.system):
        kinds = [kind for kind, _ in counts.most_common() if systems[kind]][:1]
        draft.assumed += [
            f"The cluster is the {kind} instances, as no known type has more. For another "
            "type, pass --system."
            for kind in kinds
        ]
    if not kinds:
        listed = ", ".join(f"{count} {kind}" for kind, count in counts.most_common(10))
        raise ScenarioError(
            f"{path} mixes instance types ({listed}), but a cluster has one. Pick it with "
            "--system, or filter the command by instance-type."
        )
    if not (system := options.system or systems[kinds[0]]):
        raise ScenarioError(
            f"{path}: the catalog has no system for {quote(kinds[0])}. Name the nearest, or your "
            "own file, with --system; `ultrasim list` has all."
        )
    if others := [f"{count} {kind}" for kind, count in counts.items() if kind not in kinds]:
        draft.ignored.append(f"Instances of other types: {', '.join(others)}.")
    return wanted or system, {name: x for name, x in instances.items() if x.kind in kinds}
