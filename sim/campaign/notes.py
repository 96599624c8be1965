"""What the reader of a campaign's result should know, in sentences."""

import math
from collections.abc import Iterator, Mapping, Sequence

from sim.campaign.job import Run
from sim.campaign.world import World
from sim.spec.names import quote

_MOST_LINES = 8


def skipped_notes(path: str, skipped: Mapping[str, Sequence[int]]) -> Iterator[str]:
    """Name the rows of a log that were left out."""
    for cause, lines in skipped.items():
        rows = "1 row" if len(lines) == 1 else f"{len(lines):,} rows"
        listed = ", ".join(map(str, lines[:_MOST_LINES])) + (", ..." if lines[_MOST_LINES:] else "")
        yield f"{path}: left out {rows} (line{'s' * (len(lines) > 1)} {listed}): {cause}."


def notes(world: World) -> Iterator[str]:
    runs = [run for run in world.runs if not math.isnan(run.start_s)]
    repairs = any(
        x.failure.repair and x.stop_rate(1) and x.component != "software" for x in world.hazards
    )
    unspared = [
        run
        for run in runs
        if not run.submission.job.spares
        and (
            run.repair_wait_s
            or (repairs and not run.elastic and run.submission.chips == world.fabric.chips)
        )
    ]
    if unspared:
        yield (
            f"{_names(unspared)} had neither spares nor free chips to take, so each failure waits "
            "for a repair. Add `spares`, or use `recovery: {policy: elastic}`."
        )
    if short := [run for run in runs if run.submission.job.spares and run.repair_wait_s]:
        yield f"{_names(short)} ran out of usable spares, and waited for repairs."
    if never := [
        run for run in runs if run.submission.job.checkpoint and run.routine.interval_s == math.inf
    ]:
        yield f"{_names(never)} made no checkpoints: `auto` found no random failures to fear."
    for source in dict.fromkeys(x.failure.source for x in world.hazards if x.failure.source):
        yield f"Failure rates: {source}"
    if world.pricer.estimated:
        yield (
            f"Some step times are estimates (steps simulated: {world.pricer.simulated:,}). "
            "`reprice: always` simulates each change."
        )
    if world.scenario.timeline_ranks:
        yield "A campaign has no timeline, so `timeline_ranks` does nothing here."


def _names(runs: Sequence[Run]) -> str:
    others = f" and {len(runs) - 1:,} more" if runs[1:] else ""
    return f"Job {quote(runs[0].name)}{others}"
