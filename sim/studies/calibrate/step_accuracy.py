"""Predicted against measured step times."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from sim.inputs.measurements.step_runs import StepRun, read_step_runs
from sim.inputs.scenarios.catalog import shipped
from sim.spec.base import Progress
from sim.studies.calibrate.step_fit import (
    Fitter,
    Replay,
    replayed,
    software_of,
    typical,
    with_constants,
)

FITTED_TABLES = ("training", "layouts")
"""The shipped tables to which the profiles are fitted."""
TABLES = (*FITTED_TABLES, "training_moe")

_FEWEST_LAYOUTS = 8
"""A ranking is judged where one model, size and batch was run in this many ways."""


def shipped_runs(tables: Iterable[str] = TABLES) -> list[StepRun]:
    paths = (shipped(f"analysis/measurements/{table}.csv") for table in tables)
    return [run for path in paths for run in read_step_runs(path)[0]]


def by_profile(runs: Iterable[StepRun]) -> list[list[StepRun]]:
    groups = defaultdict(list)
    for run in runs:
        groups[software_of(run).model_dump_json()].append(run)
    return list(groups.values())


def ticker(progress: Progress | None, what: str, total: int) -> Callable[[], None]:
    """A function to call `total` times, which reports each to `progress`."""
    done = 0

    def tick() -> None:
        nonlocal done
        done += 1
        if progress:
            progress(what, done / total)

    return tick


def predict(
    runs: Sequence[StepRun], *, cross_validated: bool = False, progress: Progress | None = None
) -> pd.DataFrame:
    """One row a run. Cross-validated, `held_out_s` comes from constants that were fitted afresh to
    the runs of every other model."""
    tick = ticker(progress, "Replaying measured runs", len(runs) * (1 + cross_validated))
    if not cross_validated:
        replays = []
        for run in runs:
            replays.append(replayed(run, software_of(run)))
            tick()
        return compared(runs, replays)
    frames = []
    for group in by_profile(runs):
        software = software_of(group[0])
        fitter, prior = Fitter(software, group, tick), typical(software)
        frame = compared(group, fitter.rescale({}))
        folds = {
            model: with_constants(software, prior | fitter.fit(prior, without=model).constants)
            for model in dict.fromkeys(run.model for run in group)
        }
        times = []
        for run in group:
            times.append(replayed(run, folds[run.model]).step_time_s)
            tick()
        frames.append(frame.assign(held_out_s=times, held_out_error=times / frame.step_time_s - 1))
    return pd.concat(frames, ignore_index=True)


def compared(runs: Sequence[StepRun], replays: Sequence[Replay]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "run": run.name,
            "source": run.source,
            "system": run.scenario.cluster.system,
            "model": run.model,
            "chips": run.scenario.cluster.chips,
            "seq_len": run.job.seq_len,
            "global_batch": run.job.global_batch,
            "step_time_s": run.step_time_s,
            "predicted_s": replay.step_time_s,
            "error": replay.step_time_s / run.step_time_s - 1,
            "memory_bytes": run.memory_bytes or float("nan"),
            "predicted_memory_bytes": replay.memory_bytes,
            "fits": replay.memory_bytes * run.scenario.cluster.ranks_per_chip
            <= run.scenario.cluster.chip.memory,
        }
        for run, replay in zip(runs, replays, strict=True)
    )


def error_table(frame: pd.DataFrame) -> pd.DataFrame:
    """For each source, the mean and the worst of each kind of absolute error."""
    sources = frame.groupby("source", sort=False)
    table = sources.agg(runs=("run", "size"), models=("model", "nunique"))
    for column in frame.columns.intersection(["error", "held_out_error"]):
        errors = frame[column].abs().groupby(frame["source"], sort=False)
        table[f"mean_{column}"], table[f"worst_{column}"] = errors.mean(), errors.max()
    return table.reset_index()


def ranking_table(frame: pd.DataFrame) -> pd.DataFrame:
    """Where many layouts of one job were measured: whether they are put in the right order, and
    how much slower the one that would be picked ran than the best."""
    predicted = "held_out_s" if "held_out_s" in frame else "predicted_s"
    same_job = ["source", "system", "model", "chips", "seq_len", "global_batch"]
    return pd.DataFrame(
        {
            "model": runs["model"].iloc[0],
            "chips": runs["chips"].iloc[0],
            "layouts": len(runs),
            "rank_correlation": runs["step_time_s"].rank().corr(runs[predicted].rank()),
            "pick_error": runs["step_time_s"].iloc[runs[predicted].argmin()]
            / runs["step_time_s"].min()
            - 1,
            "median_memory_error": (runs["predicted_memory_bytes"] / runs["memory_bytes"] - 1)
            .abs()
            .quantile(0.5),
        }
        for _, runs in frame.groupby(same_job, sort=False)
        if len(runs) >= _FEWEST_LAYOUTS and runs["step_time_s"].nunique() > 1
    )
