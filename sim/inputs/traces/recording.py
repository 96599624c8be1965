"""A folder of Chakra traces, one per rank, as the recording that a trace job carries."""

import gzip
import os
import re
import zlib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from sim.inputs.files.documents import read_document
from sim.inputs.files.other_forms import HEAD
from sim.inputs.traces.chakra import RankTrace, are_ranks, read_rank, refuse_json
from sim.spec.errors import ScenarioError
from sim.spec.trace import MAX_NODES, Recording, absent_ranks
from sim.workloads.trace.order import check_acyclic

_FILE = re.compile(r"(?:(.*?)[._-]?)(\d{1,9})\.et(?:\.gz)?", re.IGNORECASE)
_PROFILES = {".nsys-rep": "Nsight Systems", ".ntff": "neuron-profile", ".xplane.pb": "XLA"}
_EVERYONE = ("", "0", "default", "default_pg")


def resolve_trace(job: dict[str, Any]) -> dict[str, Any]:
    """The keys of a trace job, with the `recording` of its `path`."""
    if isinstance(packed := job.get("recording"), str):
        with suppress(ScenarioError):
            if Recording.unpack(packed).path == job["path"]:
                return job
    return job | {"recording": read_trace(Path(job["path"]))._replace(path=job["path"]).pack()}


def read_trace(path: Path) -> Recording:
    """`path` is a folder, one rank's file, or the start that the files' names share."""
    folder, prefix, files = _files(path)
    if missing := absent_ranks(files, max(files) + 1):
        raise ScenarioError(
            f"{folder} has traces up to rank {max(files)}, but {missing} missing. Add "
            f"{prefix + '.' if prefix else ''}RANK.et for each."
        )
    traces, nodes = [], 0
    for rank in range(len(files)):
        traces.append(read_rank(files[rank]))
        check_acyclic(traces[-1].nodes, str(files[rank]))
        if (nodes := nodes + len(traces[-1].nodes)) > MAX_NODES:
            raise ScenarioError(
                f"{folder} has more than {MAX_NODES:,} nodes. Record one step and set `steps`, or "
                "use fewer ranks."
            )
    if not nodes:
        raise ScenarioError(f"the traces in {folder} have no nodes. Record them again.")
    notes = {note for trace in traces for note in trace.notes}
    groups = _groups(folder, prefix, traces, notes)
    peers = (node.peer for trace in traces for node in trace.nodes)
    members = (rank for ranks in groups.values() for rank in ranks)
    least = max(
        max(peers) + 1, max(members, default=0) + 1, *(trace.least_ranks for trace in traces)
    )
    return Recording(
        str(path), tuple(trace.nodes for trace in traces), groups, least, tuple(sorted(notes))
    )


def _files(path: Path) -> tuple[Path, str, dict[int, Path]]:
    folder, wanted = path, None
    if not os.path.isdir(path):
        named = _FILE.fullmatch(path.name)
        folder, wanted = path.parent, named[1] if named else path.name
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError:
        names = []
    traces: dict[str, dict[int, Path]] = defaultdict(dict)
    for found in filter(None, map(_FILE.fullmatch, names)):
        if wanted in (None, found[1]):
            other = traces[found[1]].setdefault(int(found[2]), folder / found[0]).name
            if found[0] not in (other, f"{other}.gz"):
                raise ScenarioError(
                    f"{folder} has {other} and {found[0]} for rank {int(found[2])}. Remove one."
                )
    if not traces:
        _refuse_other_traces([path] if os.path.isfile(path) else [path / name for name in names])
        problem = "holds no Chakra traces" if os.path.exists(path) else "is not there"
        raise ScenarioError(
            f"{path} {problem}. Name a folder with a file NAME.RANK.et for each rank, from 0."
        )
    if len(traces) > 1:
        first, second, *_ = traces
        raise ScenarioError(
            f'{folder} holds {len(traces)} traces, such as "{first}" and "{second}". Name one: '
            f"{folder / first}."
        )
    ((prefix, files),) = traces.items()
    return folder, prefix, files


def _refuse_other_traces(paths: list[Path]) -> None:
    """Say what a profiler's own output is, if that is what the user has."""
    for path in paths:
        name = path.name.lower().removesuffix(".gz")
        if profiler := next((x for end, x in _PROFILES.items() if name.endswith(end)), None):
            raise ScenarioError(
                f"{path} is a profile from {profiler}, which is not read. Record a Chakra trace, "
                "or give the step's time to `ultrasim calibrate`."
            )
        if name.endswith(".json") and "group" not in name and os.path.isfile(path):
            opener = gzip.open if path.suffix == ".gz" else open
            with suppress(OSError, EOFError, zlib.error), opener(path, "rb") as file:
                refuse_json(path, file.read(HEAD))


def _groups(
    folder: Path, prefix: str, traces: list[RankTrace], notes: set[str]
) -> dict[str, tuple[int, ...]]:
    """The ranks of each group in use: from a JSON file, from the traces, or else its callers."""
    callers: dict[str, dict[int, None]] = defaultdict(dict)
    for rank, trace in enumerate(traces):
        for node in trace.nodes:
            if node.kind == "collective":
                callers[node.channel][rank] = None
    known = {name: ranks for trace in traces for name, ranks in trace.groups.items()}
    if callers.keys() - {""}:
        known |= _group_file(folder, prefix)
    if callers.keys() - known.keys() - set(_EVERYONE):
        notes.add("no file lists its process groups, so each is the ranks that call it")
    return {
        name: known.get(name, () if name in _EVERYONE else tuple(ranks))
        for name, ranks in callers.items()
    }


def _group_file(folder: Path, prefix: str) -> dict[str, tuple[int, ...]]:
    """ASTRA-sim's list of groups: PREFIX.json, or the one JSON file with `group` in its name."""
    paths = [path for path in folder.glob("*.json") if path.stem == prefix]
    paths = paths or sorted(folder.glob("[!.]*group*.json")) + sorted(folder.glob("group*.json"))
    if not paths:
        return {}
    if len(set(paths)) > 1:
        raise ScenarioError(
            f"{paths[0]} and {paths[-1].name} may both list the groups. Call the right one "
            f"{prefix}.json."
        )
    listed = read_document(paths[0])
    for name, ranks in listed.items() if isinstance(listed, dict) else [("", None)]:
        if not are_ranks(ranks):
            raise ScenarioError(
                f"{paths[0]} must give each group's ranks once, like "
                f'{{"1": [0, 1], "2": [2, 3]}}{f", but {name} does not" if name else ""}.'
            )
    return {str(name): tuple(ranks) for name, ranks in listed.items()}
