"""Job logs: picks the reader for a file, and keeps the jobs that ran."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
import pandas as pd

from sim.inputs.files.text import read_text
from sim.inputs.logs.columns import A_DATE_S, MAX_SECONDS
from sim.inputs.logs.job_tables import read_job_table
from sim.inputs.logs.skipped import SkippedRows
from sim.inputs.logs.swf import is_swf, read_swf
from sim.spec.campaign import MAX_JOBS, JobLogColumn
from sim.spec.errors import ScenarioError
from sim.spec.names import quote, suggest
from sim.spec.units import MAX_COUNT


def resolve_job_log(value: dict[str, Any]) -> dict[str, Any]:
    """The keys of `job_log` with the file's `rows` added, unless they are there already."""
    path, size_from, columns = value["path"], value.get("size_from"), _columns(value.get("columns"))
    if size_from is not None and not isinstance(size_from, str):
        raise ScenarioError(f"`size_from` names a column, so it cannot be {quote(size_from)}.")
    rows = value.get("rows")
    if (
        isinstance(rows, dict)
        and rows.get("read_from") in ([path, size_from], (path, size_from))
        and rows.get("read_with", {}) == columns
    ):
        return value
    skipped = SkippedRows(path)
    jobs, in_nodes, parts = _read(path, size_from, columns, skipped)
    jobs = _that_ran(jobs, skipped)
    if jobs.empty:
        raise skipped.nothing_left("job that ran")
    first_s = float(jobs["submit_s"].min())
    rows = {
        "read_from": [path, size_from],
        "read_with": columns,
        "in_nodes": in_nodes,
        "steps": parts,
        "epoch_s": first_s if first_s > A_DATE_S else None,
        "skipped": skipped.lines,
        "name": tuple(jobs["name"].tolist()),
        "submit_s": tuple((jobs["submit_s"] - first_s).tolist()),
        "runtime_s": _shared(jobs["runtime_s"]),
        "size": _shared(jobs["size"].astype(int)),
        "limit_s": _shared(jobs["limit_s"].where(jobs["limit_s"] > 0)),
        "user": _shared(jobs["user"].where(jobs["user"] != "")),
        "priority": _shared(jobs["priority"].fillna(0).astype(int)),
        "after": _followers(jobs) if "after" in jobs else (),
    }
    return value | {"rows": rows}


def _followers(jobs: pd.DataFrame) -> tuple[tuple[int, int, float], ...]:
    """As `LoggedJobs.after`. A job whose preceding job did not run waits for nothing."""
    row_of = {name: row for row, name in enumerate(jobs["name"].tolist())}
    pairs = zip(jobs["after"].tolist(), jobs["think_s"].clip(0, MAX_SECONDS).tolist(), strict=True)
    return tuple((row, row_of[x], think_s) for row, (x, think_s) in enumerate(pairs) if x in row_of)


def _columns(columns: Any) -> dict[str, str]:
    """`job_log.columns`, checked here because the file is read before the scenario is validated."""
    if columns is None:
        return {}
    if not isinstance(columns, dict):
        raise ScenarioError(
            f"`columns` is a mapping such as {{submit: creation_time}}, not {quote(columns)}."
        )
    known = get_args(JobLogColumn)
    for key, header in columns.items():
        if key not in known:
            raise ScenarioError(
                f"`columns` has the unknown key {quote(key)}. Our name goes on the left, and the "
                f"file's header on the right. {suggest(str(key), known)}"
            )
        if isinstance(header, bool) or not isinstance(header, str | int | float):
            raise ScenarioError(f"`columns.{key}` names a header, so it cannot be {quote(header)}.")
    return {key: str(header) for key, header in columns.items()}


def _read(
    path: str, size_from: str | None, columns: Mapping[str, str], skipped: SkippedRows
) -> tuple[pd.DataFrame, bool, int]:
    """The jobs by line; whether sizes count nodes; how many rows are only parts of a job."""
    text = read_text(path)
    if text.count("\n") > MAX_JOBS:
        raise ScenarioError(f"{path} has more than {MAX_JOBS:,} rows. Use a part of it.")
    if not is_swf(path, text):
        return read_job_table(path, text, size_from, columns, skipped)
    if columns:
        raise ScenarioError(
            f"{path} is in the Standard Workload Format, which has no headers. Leave out `columns`."
        )
    jobs, parts = read_swf(path, text, size_from, skipped)
    return jobs, False, parts


def _that_ran(jobs: pd.DataFrame, skipped: SkippedRows) -> pd.DataFrame:
    submit_s, runtime_s, size = jobs["submit_s"], jobs["runtime_s"], jobs["size"]
    causes = {
        "never ran, having no run time or no size": ~((runtime_s > 0) & (size > 0)),
        "no time of submission": ~(submit_s >= 0),
        "a time or a size beyond reason": (submit_s > MAX_SECONDS)
        | (runtime_s > MAX_SECONDS)
        | (size > MAX_COUNT),
    }
    kept = np.ones(len(jobs), dtype=bool)
    for cause, applies in causes.items():
        skipped.add(jobs.index[kept & applies.to_numpy()].tolist(), cause)
        kept &= ~applies.to_numpy()
    return jobs[kept]


def _shared(column: "pd.Series[Any]") -> tuple[Any, ...]:
    """A column as Python values, with None where missing. Equal values share one object."""
    codes, distinct = column.factorize()
    return tuple(np.array([*distinct.tolist(), None], dtype=object)[codes].tolist())
