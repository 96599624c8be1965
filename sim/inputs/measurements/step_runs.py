"""Measured training steps: a table with one run a row, in the scenario's own words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sim.inputs.files.delimited import read_table
from sim.inputs.files.table import BadCell, Table, TableRow
from sim.inputs.measurements.rows import (
    check_length,
    entry_named,
    flag,
    ignored_note,
    read_each_row,
)
from sim.inputs.scenarios.loading import load
from sim.spec.errors import ScenarioError
from sim.spec.names import match
from sim.spec.scenario import Scenario
from sim.spec.training import TrainingJob

_KEYS: dict[str, dict[type, str]] = {
    "cluster": {int: "chips ranks_per_chip"},
    "model": {
        int: "layers hidden heads kv_heads head_dim ffn vocab experts top_k shared_experts "
        "dense_layers dense_ffn experts_every window full_attention_every mtp_layers",
        bool: "gated tied_embeddings",
    },
    "job": {
        int: "seq_len global_batch micro_batches micro_batch",
        bool: "flash_attention stochastic_rounding overlap_gradients",
        str: "recompute precision gradient_precision optimiser",
    },
    "parallel": {
        int: "tp pp cp ep dp expert_tp shard virtual_stages zero",
        bool: "sequence_parallel",
        str: "schedule",
    },
}
"""The columns that are keys of a scenario, by their section and their type."""
_COLUMNS: dict[str, tuple[str, ...]] = {
    name: () for section in _KEYS.values() for names in section.values() for name in names.split()
} | {
    "step_time": ("time_per_step", "iteration_time", "step", "time"),
    "peak_memory": ("peak_memory_gb",),
    "peak_memory_gib": (),
    "id": ("name", "run"),
    "source": (),
    "grade": (),
    "dispatcher": (),
    "a2a_overlap": (),
    "dispatch_precision": (),
    "max_domains": (),
    "routing": (),
    "system": ("instance", "instance_type"),
    "software": (),
    "model": (),
    "chips": ("gpus", "accelerators"),
    "seq_len": ("sequence_length", "seq_length"),
    "global_batch": ("global_batch_size", "gbs"),
    "tp": ("tensor_parallel", "tensor_parallel_size", "tensor_model_parallel_size"),
    "pp": ("pipeline_parallel", "pipeline_parallel_size", "pipeline_model_parallel_size"),
    "micro_batch": ("micro_batch_size", "mbs"),
}
_DEDUPLICATES = {"alltoall": False, "deepep": True}
_ROUTINGS = {"balanced": "balanced", "forced": "balanced", "capacity": "balanced"}
_ROUTINGS |= {"learned": "learned", "dropless": "learned"}
"""By the first word of the cell."""


@dataclass(frozen=True, eq=False)
class StepRun:
    name: str
    source: str
    where: str
    """Its file and line."""
    scenario: Scenario
    step_time_s: float
    """NaN if only its memory was measured."""
    memory_bytes: float | None
    sound: bool = True
    """False for grade C, a proxy or a known mismatch. Such a run is reported and never fitted."""

    @property
    def job(self) -> TrainingJob:
        job = self.scenario.jobs[0]
        assert isinstance(job, TrainingJob)
        return job

    @property
    def model(self) -> str:
        """A label that runs of one model share."""
        model = self.job.model
        return f"{model.layers} × {model.hidden} × {model.ffn}"


def read_step_runs(
    path: str | Path, *, system: str | None = None, software: str | None = None
) -> tuple[list[StepRun], list[str]]:
    """The runs in a file, and notes on what was ignored. `system` and `software` overrule it."""
    table = read_table(path, _COLUMNS, required=("chips", "seq_len"))
    if not table.headers.keys() & {"step_time", "peak_memory", "peak_memory_gib"}:
        raise ScenarioError(
            f"{path}: no column has a measurement. Add or rename one as step_time (or "
            "time_per_step or iteration_time), or as peak_memory_gb."
        )
    check_length(table, "runs below its header")
    if table.units.get("peak_memory", "").endswith("b"):  # "Peak Memory Gb": never bits
        table.units["peak_memory"] = table.units["peak_memory"][:-1] + "B"
    runs, notes = read_each_row(table, lambda row: _run(table, row, Path(path), system, software))
    return runs, notes + ignored_note(table)


def _run(
    table: Table, row: TableRow, path: Path, system: str | None, software: str | None
) -> StepRun:
    where = f"{path}:{row.line}"
    named = partial(entry_named, table, row)
    step_s = table.quantity(row, "step_time", "time", "s")
    memory = table.quantity(row, "peak_memory", "size", "GB")
    memory = memory or table.quantity(row, "peak_memory_gib", "size", "GiB")
    if step_s is None and memory:
        step_s = math.nan
    elif not step_s or step_s < 0:
        raise table.bad(row, "step_time", "a time above 0")
    system, software = system or named("system"), software or named("software")
    if system is None:
        raise BadCell(f"{where}: the run has no system. Give --system, or a system column.")
    keys = {section: _section(table, row, columns) for section, columns in _KEYS.items()}
    if "chips" not in keys["cluster"]:
        raise table.bad(row, "chips", "a whole number")
    base = named("model")
    if not (base or keys["model"]):
        raise BadCell(
            f"{where}: the run has no model. Give a catalog name or a config.json in a model "
            "column, or the columns layers, hidden, heads, ffn and vocab."
        )
    name = table.text(row, "id") or f"line {row.line}"
    job = keys["job"] | {
        "name": "run",
        "model": ({"base": base} if base else {}) | keys["model"],
        "parallel": keys["parallel"],
        "check_memory": False,
    }
    job |= _experts(table, row)
    written = {
        "cluster": {"system": system} | keys["cluster"],
        "jobs": [job | ({"software": software} if software else {})],
        "timeline_ranks": [],
    }
    try:
        scenario = load(written)
    except ScenarioError as error:
        raise BadCell(f"{where}: {error}") from None
    source = table.text(row, "source") or path.stem
    sound = (table.text(row, "grade") or "").upper() != "C"
    return StepRun(name, source, where, scenario, step_s, memory or None, sound)


def _experts(table: Table, row: TableRow) -> dict[str, Any]:
    """The job's `dispatch` and `routing`, from columns in the words of those who publish runs."""

    def one_of(column: str, words: Mapping[str, object]) -> object:
        if (text := table.text(row, column)) is None:
            return None
        if not (word := match(text, words) or match(text.split()[0], words)):
            raise table.bad(row, column, " or ".join(words))
        return words[word]

    dispatch = {
        "deduplicate": one_of("dispatcher", _DEDUPLICATES),
        "overlap": flag(table, row, "a2a_overlap"),
        "precision": table.text(row, "dispatch_precision"),
        "max_domains": table.count(row, "max_domains"),
    }
    keys = {
        "dispatch": {k: x for k, x in dispatch.items() if x},
        "routing": one_of("routing", _ROUTINGS),
    }
    return {key: value for key, value in keys.items() if value}


def _section(table: Table, row: TableRow, columns: dict[type, str]) -> dict[str, Any]:
    readers: dict[type, Any] = {int: table.count, bool: partial(flag, table), str: table.text}
    values = {n: readers[kind](row, n) for kind, names in columns.items() for n in names.split()}
    return {name: value for name, value in values.items() if value is not None}
