"""Measured kernels: a table with one kernel a row, timed on one rank."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Literal, get_args

from sim.inputs.files.delimited import read_table
from sim.inputs.files.table import BadCell, Table, TableRow
from sim.inputs.measurements.rows import (
    MOST_NAMED,
    check_length,
    entry_named,
    flag,
    ignored_note,
    positive_count,
)
from sim.inputs.scenarios import catalog
from sim.inputs.scenarios.loading import load_cluster, load_entry
from sim.spec.chip import Precision
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.names import match, quote, suggest

KernelKind = Literal["product", "attention", "attention_backward", "streaming", "elementwise"]

_OPS: dict[str, KernelKind] = {
    **dict.fromkeys(("gemm", "matmul"), "product"),
    **dict.fromkeys(("attention", "attention_forward"), "attention"),
    "attention_backward": "attention_backward",
    **dict.fromkeys(("copy", "reduce_sum", "index_select"), "streaming"),
    **dict.fromkeys(("scale", "add", "mul", "triad", "gelu", "silu"), "elementwise"),
    **dict.fromkeys(("softmax", "layer_norm", "rms_norm"), "elementwise"),
}
_PRECISIONS = {name: name for name in get_args(Precision)}
_PRECISIONS |= {"bfloat16": "bf16", "float16": "fp16", "float32": "fp32"}
_COLUMNS: dict[str, tuple[str, ...]] = (
    {
        "op": ("operation", "kernel"),
        "time": ("duration", "latency"),
        "precision": ("dtype",),
        "size": ("bytes",),
        "busy_ranks": ("busy_cores",),
        "seq_len": ("sequence_length", "seq_length"),
        "system": ("instance", "instance_type"),
        "batch": ("batch_size",),
    }
    | dict.fromkeys(
        ("m", "k", "n", "heads", "head_dim", "causal", "gb_per_s", "ranks_per_chip", "chip"), ()
    )
    | dict.fromkeys(("software", "source"), ())
)
_ONLY_KERNELS_HAVE = {"m", "k", "seq_len", "gb_per_s", "busy_ranks"}


@dataclass(frozen=True, eq=False)
class KernelRun:
    source: str
    where: str
    """Its file and line."""
    cluster: Cluster
    """One chip, with the profile that the kernel ran under."""
    op: str
    kind: KernelKind
    precision: Precision
    shape: tuple[float, ...]
    """A product's m, k and n; attention's batch, heads, seq_len and head_dim; else the bytes."""
    causal: bool
    whole_chip: bool
    """Whether every rank of the chip was running it, as in training."""
    time_s: float


def is_kernel_file(path: str | Path) -> bool:
    try:
        table = read_table(path, _COLUMNS, required=("op",))
    except ScenarioError:
        return False
    named = (match(cell, _OPS) for cell in table.cells["op"].unique())
    return bool(table.headers.keys() & _ONLY_KERNELS_HAVE) or any(named)


def read_kernel_runs(
    path: str | Path, *, system: str | None = None, software: str | None = None
) -> tuple[list[KernelRun], list[str]]:
    """The kernels in a file, and notes on what was ignored. A row that cannot be read is refused.

    `system` and `software` overrule the file. Rows whose `chip` is not the system's are left out.
    """
    table = read_table(path, _COLUMNS, required=("op", "time"))
    check_length(table, "kernels")
    one_chip, found, errors = cache(_one_chip), [], []
    for row in table.rows:
        try:
            chip, ranks = table.text(row, "chip"), table.count(row, "ranks_per_chip")
            own = system or entry_named(table, row, "system")
            cluster = one_chip(own, chip, software or entry_named(table, row, "software"), ranks)
            found.append(cluster and _run(table, row, cluster))
        except BadCell as error:
            errors.append(error.message)
        except ScenarioError as error:
            errors.append(error.message if error.placed else f"{path}:{row.line}: {error}")
    if errors:
        more = [f"And {len(errors) - MOST_NAMED:,} more."] * (len(errors) > MOST_NAMED)
        raise ScenarioError("\n".join(errors[:MOST_NAMED] + more), placed=True)
    runs = [run for run in found if run]
    if not runs:
        raise ScenarioError(f"{path}: no row's chip is that of its system. Check --system.")
    notes = ignored_note(table)
    if elsewhere := len(found) - len(runs):
        notes.append(f"{path}: {elsewhere:,} of the rows are of another chip, and were left out.")
    return runs, notes


def _one_chip(
    system: str | None, chip: str | None, software: str | None, ranks: int | None
) -> Cluster | None:
    """A chip of the system, or of the simplest shipped one with this chip. None if they differ."""
    known = chip and catalog.find("chip", chip)
    if system is None:
        if chip is None:
            raise ScenarioError("the kernel has no system. Give --system, or a chip column.")
        systems = sorted(catalog.entries("system"), key=len)
        system = next(
            (x for x in systems if catalog.document("system", x).get("chip") == known), None
        )
        if not (known and system):
            choices = suggest(chip, catalog.entries("chip"))
            raise ScenarioError(f"no shipped system has a chip called {quote(chip)}. {choices}")
    keys = {"system": system, "chips": 1} | ({"software": software} if software else {})
    ranks_by_default = load_entry("system", system).get("library", {}).get("cores_as_ranks", 1)
    cluster = load_cluster(keys | {"ranks_per_chip": ranks_by_default if ranks is None else ranks})
    shipped = catalog.find("chip", cluster.chip.name)
    return None if known and shipped and known != shipped else cluster


def _run(table: Table, row: TableRow, cluster: Cluster) -> KernelRun:
    where = f"{table.path}:{row.line}"

    count = partial(positive_count, table, row)
    written = table.text(row, "op") or ""
    first, _, last = written.rpartition(" ")  # as in "add fp32"
    suffix = match(last, _PRECISIONS) if first else None
    if not (op := match(first if suffix else written, _OPS)):
        raise BadCell(f"{where}: unknown operation {quote(written)}. Use one of {', '.join(_OPS)}.")
    kind, time_s = _OPS[op], table.quantity(row, "time", "time", "s")
    if not time_s or time_s < 0:
        raise table.bad(row, "time", "a time above 0")
    named = match(table.text(row, "precision") or suffix or "bf16", _PRECISIONS)
    if named is None:
        raise table.bad(row, "precision", f"one of {', '.join(cluster.chip.flops)}")
    if (precision := _PRECISIONS[named]) not in cluster.chip.flops:
        raise BadCell(f"{where}: {cluster.chip.name} has no {precision}. Check the system.")
    shape: tuple[float, ...]
    if kind == "product":
        shape = (count("m"), count("k"), count("n"))
    elif kind in ("attention", "attention_backward"):
        shape = (count("batch", 1), count("heads"), count("seq_len"), count("head_dim", 128))
    else:
        size = table.quantity(row, "size", "size", "B")
        shape = (size or (table.number(row, "gb_per_s") or 0.0) * 1e9 * time_s,)
        if shape[0] <= 0:
            raise BadCell(
                f"{where}: {op} needs the `size` that it reads and writes, or `gb_per_s`."
            )
    ranks = cluster.ranks_per_chip
    return KernelRun(
        table.text(row, "source") or Path(table.path).stem,
        where,
        cluster,
        op,
        kind,
        precision,
        shape,
        flag(table, row, "causal") is not False,
        count("busy_ranks", ranks) >= ranks,
        time_s,
    )
