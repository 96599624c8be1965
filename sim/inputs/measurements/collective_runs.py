"""Measured collectives: from nccl-tests, from nccom-test, or from a table."""

import math
from dataclasses import dataclass
from pathlib import Path

from sim.collectives.ops import bus_factor
from sim.inputs.files.delimited import read_table
from sim.inputs.files.table import BadCell, Table, TableRow
from sim.inputs.files.text import read_text
from sim.inputs.measurements.benchmark import BenchmarkLog, Timing, op_named
from sim.inputs.measurements.benchmark_json import is_report, read_report
from sim.inputs.measurements.benchmark_text import has_table, read_tables
from sim.inputs.measurements.rows import left_out_note, read_each_row
from sim.inputs.scenarios.loading import load_system
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.library import OPS
from sim.spec.names import quote, suggest

_COLUMNS = {
    "series": [],
    "source": [],
    "system": [],
    "op": ["operation", "collective"],
    "chips": ["gpus", "devices"],
    "ranks_per_chip": [],
    "nodes": [],
    "size": ["bytes", "message_size"],
    "time": ["duration", "latency"],
    "algorithm": [],
    "grade": [],
}


@dataclass(frozen=True)
class CollectiveRun:
    """One size of one collective, as it was measured."""

    series: str
    """Names the sweep over sizes that it belongs to."""
    source: str
    system: str
    op: str
    ranks: int
    ranks_per_chip: int
    nodes: int | None
    """How many nodes share the ranks evenly; without it, they fill nodes in order."""
    size_bytes: float
    time_s: float
    algorithm: str = "auto"
    """What the library is known to have run."""
    fittable: bool = True
    """False for grade C, a known mismatch with the system, which is reported and never fitted."""

    @property
    def chips(self) -> int:
        return -(-self.ranks // self.ranks_per_chip)


def is_collective_file(path: str | Path) -> bool:
    """Whether a file holds timings of collectives, rather than of something else."""
    if is_report(text := read_text(path)) or has_table(text):
        return True
    try:
        return {"size", "time"} <= read_table(path, _COLUMNS).headers.keys()
    except ScenarioError:
        return False


def read_collective_runs(
    path: str | Path,
    *,
    system: str | None = None,
    op: str | None = None,
    ranks: int | None = None,
    nodes: int | None = None,
) -> tuple[list[CollectiveRun], list[str]]:
    """The runs in a file, and notes on what was left out.

    The other arguments supply what the file does not say.
    """
    if op is not None and op_named(op) is None:
        raise ScenarioError(f"--op: unknown op {quote(op)}. {suggest(op, OPS)}")
    for flag, count in (("--ranks", ranks), ("--nodes", nodes)):
        if count is not None and count < 1:
            raise ScenarioError(f"{flag} is {count}, but must be at least 1.")
    given = BenchmarkLog(op=op and op_named(op), ranks=ranks, nodes=nodes)
    text = read_text(path)
    if not (is_report(text) or has_table(text)):
        return _from_table(read_table(path, _COLUMNS, required=("size", "time")), system, given)
    if system is None:
        raise ScenarioError(f"{path} does not say what it ran on. Add --system NAME.")
    logs = [read_report(text, str(path))] if is_report(text) else read_tables(text, str(path))
    unusable = [log.unusable for log in logs if log.unusable]
    left_out = [row for log in logs for row in log.left_out]
    if not (logs := [log for log in logs if log.timings and not log.unusable]):
        why = left_out[0] if left_out else "Did the benchmark run to its end?"
        raise ScenarioError(unusable[0] if unusable else f"{path} has no timings. {why}")
    names = [f"{Path(path).name} #{i + 1}" for i in range(len(logs))]
    runs = [
        run
        for log, name in zip(logs, names if len(logs) > 1 else [Path(path).name], strict=True)
        for run in _from_log(log, str(path), name, system, given)
    ]
    return runs, [f"Left out a run: {why}" for why in unusable] + left_out_note(left_out)


def cluster_of(system: str, **keys: object) -> Cluster:
    return load_system({"system": system} | keys)


def _from_log(
    log: BenchmarkLog, path: str, series: str, system: str, given: BenchmarkLog
) -> list[CollectiveRun]:
    op, ranks, nodes = log.op or given.op, log.ranks or given.ranks, log.nodes or given.nodes
    best = max(log.timings, key=lambda timing: timing.algorithm_bandwidth)
    if op is None and ranks and _only_all_reduce_fits(best, ranks):
        op = "all_reduce"
    if op is None or ranks is None:
        missing = [("which operation ran", "--op OP")] * (op is None)
        missing += [("on how many ranks", "--ranks N")] * (ranks is None)
        what, flags = zip(*missing, strict=True)
        raise ScenarioError(
            f"{path} does not say {' or '.join(what)}. Add {' and '.join(flags)}.{_hint(best)}"
        )
    if best.bus_bandwidth and not _agrees(best, op, ranks):
        expected = best.algorithm_bandwidth * bus_factor(op, ranks)
        raise ScenarioError(
            f"{best.where}: for {op} on {ranks:,} ranks the bus bandwidth would be {expected:.2f}, "
            f"but it is {best.bus_bandwidth:.2f}. Check --op and --ranks.{_hint(best)}"
        )
    cluster = cluster_of(system)
    each = _cores_as_ranks(cluster, log.lnc, ranks, nodes) if log.counts_cores else 1
    _check_counts(path, ranks, nodes, cluster.node_chips * each, system)
    return [
        CollectiveRun(
            series, Path(path).name, system, op, ranks, each, nodes, x.size_bytes, x.time_s
        )
        for x in log.timings
    ]


def _cores_as_ranks(cluster: Cluster, lnc: int | None, ranks: int, nodes: int | None) -> int:
    """The ranks on each chip in a run of nccom-test. Only chips that pair their cores have LNC."""
    usual = cluster.library.cores_as_ranks
    cores = cluster.chip.cores or usual
    if lnc and cores > usual:
        return cores // lnc
    return cores if nodes and ranks > nodes * cluster.node_chips * usual else usual


def _check_counts(where: str, ranks: int, nodes: int | None, room: float, system: str) -> None:
    if ranks < 2:
        raise ScenarioError(f"{where}: one rank sends nothing. Measure on two or more.")
    if nodes and ranks % nodes:
        raise ScenarioError(f"{where}: {nodes:,} nodes cannot share {ranks:,} ranks evenly.")
    if nodes and ranks > nodes * room:
        raise ScenarioError(
            f"{where}: each node has {ranks // nodes:,} ranks, but a node of {system} has room "
            f"for {room}. Check --system, --ranks and --nodes."
        )


def _agrees(timing: Timing, op: str, ranks: int) -> bool:
    """Whether a row's two bandwidths, printed to two decimals, are those of this call."""
    expected = timing.algorithm_bandwidth * bus_factor(op, ranks)
    return abs(timing.bus_bandwidth - expected) <= 0.016 + 0.001 * expected


def _only_all_reduce_fits(timing: Timing, ranks: int) -> bool:
    """Whether busbw / algbw identifies an all-reduce: no other op has a ratio above 1."""
    return [op for op in OPS if _agrees(timing, op, ranks)] == ["all_reduce"]


def _hint(best: Timing) -> str:
    """A sentence on the op and ranks that busbw / algbw implies, if only one choice fits."""
    others = "all_gather, reduce_scatter or all_to_all"
    fits = [
        f" Its bandwidths would fit {name} on {1 << k:,} ranks."
        for op, name in (("all_reduce", "all_reduce"), ("all_gather", others))
        for k in range(1, 12)
        if _agrees(best, op, 1 << k)
    ]
    return fits[0] if len(fits) == 1 else ""


def _from_table(
    table: Table, system: str | None, given: BenchmarkLog
) -> tuple[list[CollectiveRun], list[str]]:
    if not table.rows:
        raise ScenarioError(f"{table.path} has a header, but no timings.")
    return read_each_row(table, lambda row: _from_row(table, row, system, given))


def _from_row(
    table: Table, row: TableRow, system: str | None, given: BenchmarkLog
) -> CollectiveRun:
    where = f"{table.path}:{row.line}"
    system = table.text(row, "system") or system
    name = table.text(row, "op") or given.op
    counts = {key: table.count(row, key) for key in ("chips", "ranks_per_chip", "nodes")}
    for key, count in counts.items():
        if count is not None and count < 1:
            raise table.bad(row, key, "at least 1")
    each, nodes = counts["ranks_per_chip"] or 1, counts["nodes"] or given.nodes
    ranks = counts["chips"] * each if counts["chips"] else given.ranks
    if not (system and name and ranks):
        column, flag = ("op", "op") if system and not name else ("chips", "ranks")
        column, flag = (column, flag) if system else ("system", "system")
        raise BadCell(f"{where}: the row has no `{column}`. Fill it in, or add --{flag}.")
    if (op := op_named(name)) is None:
        raise BadCell(f"{where}: unknown op {quote(name)}. {suggest(name, OPS)}")
    size, time = table.quantity(row, "size", "size", "B"), table.quantity(row, "time", "time")
    if size is None or size < 0:
        raise table.bad(row, "size", "a size")
    if time is None or time <= 0:
        raise table.bad(row, "time", "a time above 0")
    room = cluster_of(system).node_chips * each if nodes else math.inf
    _check_counts(where, ranks, nodes, room, system)
    series = table.text(row, "series") or f"{op} on {ranks:,} ranks of {system}"
    source = table.text(row, "source") or Path(table.path).name
    algorithm, grade = table.text(row, "algorithm") or "auto", table.text(row, "grade") or "A"
    if grade.upper() not in ("A", "B", "C"):
        raise table.bad(row, "grade", "A, B or C")
    return CollectiveRun(
        series, source, system, op, ranks, each, nodes, size, time, algorithm, grade.upper() != "C"
    )
