"""Measured serving times: a table with one batch a row, in the scenario's own words."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sim.inputs.files.delimited import read_table
from sim.inputs.files.table import BadCell, Table, TableRow
from sim.inputs.measurements.rows import check_length, ignored_note, positive_count, read_each_row
from sim.inputs.scenarios.loading import load
from sim.spec.errors import ScenarioError
from sim.spec.inference import InferenceJob
from sim.spec.scenario import Scenario

_COLUMNS: dict[str, tuple[str, ...]] = {
    "ttft": ("time_to_first_token",),
    "tpot": ("time_per_output_token", "itl"),
    "model": (),
    "system": ("instance", "instance_type"),
    "software": (),
    "source": (),
    "chips": ("gpus", "accelerators"),
    "ranks_per_chip": (),
    "tp": ("tp_degree",),
    "pp": (),
    "ep": (),
    "batch": ("batch_size", "max_batch"),
    "prompt_tokens": ("input_tokens", "input_length"),
    "output_tokens": ("output_length",),
    "weight_precision": (),
}
_REQUIRED = ("model", "chips", "batch", "prompt_tokens", "output_tokens")


@dataclass(frozen=True, eq=False)
class InferenceRun:
    """A batch that each replica starts at once, and its median times."""

    source: str
    where: str
    """Its file and line."""
    scenario: Scenario
    ttft_s: float | None
    tpot_s: float | None

    @property
    def job(self) -> InferenceJob:
        job = self.scenario.jobs[0]
        assert isinstance(job, InferenceJob)
        return job


def is_inference_file(path: str | Path) -> bool:
    try:
        return bool(read_table(path, _COLUMNS).headers.keys() & {"ttft", "tpot"})
    except ScenarioError:
        return False


def read_inference_runs(
    path: str | Path, *, system: str | None = None, software: str | None = None
) -> tuple[list[InferenceRun], list[str]]:
    """The runs in a file, and notes on what was ignored. `system` and `software` overrule it."""
    table = read_table(path, _COLUMNS, required=_REQUIRED)
    check_length(table, "runs")
    runs, notes = read_each_row(table, lambda row: _run(table, row, Path(path), system, software))
    return runs, notes + ignored_note(table)


def _run(
    table: Table, row: TableRow, path: Path, system: str | None, software: str | None
) -> InferenceRun:
    where = f"{path}:{row.line}"

    def entry(column: str) -> str | None:
        text = table.text(row, column)
        return str(path.parent / text) if text and (path.parent / text).is_file() else text

    count = partial(positive_count, table, row)
    ttft_s, tpot_s = times = [table.quantity(row, name, "time", "s") for name in ("ttft", "tpot")]
    if not any(times) or any(time is not None and time <= 0 for time in times):
        raise BadCell(f"{where}: the run needs a ttft or a tpot, and each above 0.")
    if tpot_s and count("output_tokens") == 1:
        raise BadCell(f"{where}: one output token has no tpot. Leave that cell empty.")
    if not entry("model"):
        raise table.bad(row, "model", "a catalog name or a config.json")
    if not (system := system or entry("system")):
        raise BadCell(f"{where}: the run has no system. Give --system, or a system column.")
    cluster = {
        "system": system,
        "chips": count("chips"),
        "ranks_per_chip": count("ranks_per_chip", 1),
    }
    ranks, pp = count("chips") * count("ranks_per_chip", 1), count("pp", 1)
    tp = count("tp", max(ranks // pp, 1))
    job = {
        "name": "run",
        "kind": "inference",
        "model": entry("model"),
        "software": software or entry("software"),
        "parallel": {"tp": tp, "pp": pp, "ep": count("ep", 1)},
        "weight_precision": table.text(row, "weight_precision") or "bf16",
        "max_batch": count("batch"),
        "requests": {
            "count": count("batch") * max(ranks // (tp * pp), 1),
            "prompt_tokens": count("prompt_tokens"),
            "output_tokens": count("output_tokens"),
        },
        "check_memory": False,
    }
    try:
        scenario = load({"cluster": cluster, "jobs": [job], "timeline_ranks": []})
    except ScenarioError as error:
        raise BadCell(f"{where}: {error}") from None
    return InferenceRun(table.text(row, "source") or path.stem, where, scenario, ttft_s, tpot_s)
