"""The rules of Slurm's `sacct -P` that plain CSV does not have."""

import re
from collections.abc import Mapping

import pandas as pd

from sim.inputs.files import delimited
from sim.inputs.files.table import Table
from sim.inputs.logs.columns import LogColumns, RowMask
from sim.spec.errors import ScenarioError
from sim.spec.names import plain

_STEP = r"\d[\d_+]*\.[\w+]+"
"""The JobID of a step, which runs inside its job: 7.0, 7.batch, 7_3.extern, 7+1.0 or 7.0+1."""
_COMPONENT = r"\d+\+\d+"
_OWN_HEADERS = {plain(x) for x in ("Elapsed", "ElapsedRaw", "NNodes", "AllocNodes", "AllocTRES")}


def wrote(header: delimited.Header, has_ids: bool) -> bool:
    """Whether a table is sacct's: any two of job ids, bars, and headers that only sacct has."""
    own = bool(_OWN_HEADERS & set(map(plain, header.cells)))
    return has_ids + (header.separator == "|") + own >= 2


def steps(log: LogColumns) -> RowMask:
    """Which rows are job steps. They run inside their job's allocation, so they are not jobs."""
    if "id" in log.table.headers:
        return log.matches("id", _STEP)
    if (found := log.matches("name", "batch|extern") | log.matches("user", "")).any():
        raise ScenarioError(
            f"{log.table.path}:{log.lines[found][0]}: this looks like a step of a job, and without "
            "JobID steps cannot be told from jobs. Add JobID to sacct's -o, or run it with -X."
        )
    return found


def read_rows(
    path: str, text: str, header: delimited.Header, found: Mapping[str, tuple[int, str]]
) -> Table:
    """The rows below the header. sacct never quotes, so a bar in a value shifts the later cells.

    If the separator is another, or the header is not as sacct prints it, the file is plain CSV.
    """
    lines = text[:5_000_000].split("\n", header.line + 1)
    if header.separator != "|" or re.search(r'"|job.id', lines[header.line - 1], re.IGNORECASE):
        return delimited.read_rows(path, text, header, found)
    table = delimited.read_rows(path, text, header, found, quoted=False)
    for name, cells in table.cells.items() if '"' in text else ():  # as a script may add them
        table.cells[name] = cells.str.replace(r'^"([^"]*)"$', r"\1", regex=True)
    return table


def join_components(rows: pd.DataFrame, log: LogColumns) -> pd.DataFrame:
    """The kept rows, with a heterogeneous job's components (50+0, 50+1) joined into one job (50).

    Slurm starts them together. The job has the sum of their sizes, for the longest of their times.
    """
    ids = log.cells("id")
    is_component = ids.str.fullmatch(_COMPONENT).to_numpy(dtype=bool)
    if not is_component.any():
        return rows[log.kept]
    ids, parts, readable = ids[is_component], rows[is_component], log.kept[is_component]
    job = ids.str.replace(r"\+.*", "", regex=True)
    run = [job, ids.groupby(ids).cumcount()]  # a job that was requeued lists its components again
    whole = pd.Series(readable, parts.index).groupby(run).transform("all").to_numpy(dtype=bool)
    log.skipped.add(parts.index[readable & ~whole].tolist(), "part of a job with an unreadable row")
    log.kept[is_component] = whole
    by_run = parts.groupby(run)
    joined = parts.assign(
        name=parts["name"].mask(parts["name"] == ids, job),
        submit_s=by_run["submit_s"].transform("min"),
        runtime_s=by_run["runtime_s"].transform("max"),
        limit_s=by_run["limit_s"].transform("max"),
        size=by_run["size"].transform("sum"),
    )
    firsts = joined[whole & (by_run.cumcount() == 0).to_numpy()]
    return pd.concat([rows[log.kept & ~is_component], firsts]).sort_index()
