"""`sim.sweep`: a scenario's cases and grid, as one table."""

import os
from functools import partial
from typing import Any

import pandas as pd

from sim.inputs.scenarios.loading import ScenarioSource, load
from sim.spec.base import Progress
from sim.studies.sweep.intervals import intervals
from sim.studies.sweep.notes import gathered
from sim.studies.sweep.points import Grid, check_paths, points
from sim.studies.sweep.runner import PointRunner, point_table
from sim.studies.sweep.store import StudyFolder


def sweep(
    source: ScenarioSource,
    vary: Grid | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    executor: Any = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Run every point of a grid, and return one row for each point and job.

    `vary` maps dotted paths to lists of values. It is laid over the scenario's own `sweep`, and
    crossed with its `cases`. The columns are `case`, the varied paths, those of `jobs`, the summary
    as `summary.KEY`, `missed` (expectations not met) and `error` (why a point was refused).

    Points run on `workers` local processes (by default, one for each core), on the Dask
    `scheduler` at an address, or on an `executor` of your own. With `out`, each is kept in that
    folder as it ends, and is never run again.
    """
    runner = PointRunner(workers, scheduler, executor)
    scenario = load(source)
    grid = points(scenario, vary)
    check_paths(scenario, grid)
    store = None if out is None else StudyFolder(out, "sweep")
    answers = runner.run([partial(x.load, scenario) for x in grid], store, progress, "points")
    table = point_table([point.labels for point in grid], answers)
    if store:
        notes = gathered(answers, lambda runs: f"At {len(runs):,} of {len(grid):,} points")
        means = intervals(table) if "seed" in table else None
        store.finish({"sweep": table, "intervals": means}, [scenario], notes)
    return table
