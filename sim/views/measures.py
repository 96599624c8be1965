"""The figures that a decision rests on, and what people call them."""

from collections.abc import Sequence

from sim.spec.expect import Bound
from sim.tables.checks import job_column
from sim.views import formats as f

MOST_JOBS_IN_FULL = 3
"""With more jobs than this, the answer is about the cluster."""

_LABELS = {
    "end_date": "ends on",
    "end_s": "ends after",
    "steps_done": "steps done",
    "cost_usd": "cost",
    "step_time_s": "step time",
    "time_s": "time",
    "ttft_s": "first token",
    "tpot_s": "later tokens",
    "goodput": "goodput",
    "served": "of its demand served",
    "interruptions": "interruptions",
    "mfu": "MFU",
    "bus_bandwidth_bytes_per_s": "bus bandwidth",
    "tokens_per_s": "tokens a second",
    "kept_tokens_per_s": "tokens a second, after failures",
    "cost_per_million_tokens_usd": "per million tokens",
    "summary.utilisation": "spent computing",
    "summary.allocation": "held by jobs",
    "summary.wait_p95_s": "wait, 95th percentile",
    "summary.cost_usd": "cluster's cost",
    "summary.peak_power_w": "peak power",
}
"""By column of a sweep."""

_OF_REPLAYS = {
    "training": "step_time_s cost_per_million_tokens_usd mfu tokens_per_s",
    "inference": "ttft_s tpot_s tokens_per_s cost_per_million_tokens_usd",
    "collective": "time_s bus_bandwidth_bytes_per_s",
    "transfer": "time_s bus_bandwidth_bytes_per_s",
}
_OF_CAMPAIGNS = "cost_usd goodput step_time_s cost_per_million_tokens_usd interruptions"
OF_CLUSTERS = [
    "summary.utilisation",
    "summary.allocation",
    "summary.wait_p95_s",
    "summary.cost_usd",
    "summary.peak_power_w",
]
"""The answer where there are too many jobs to list."""


def measures_of(kind: str, campaign: bool, ends: bool) -> list[str]:
    """A job's columns, the answer first. `ends` says that it does not just run for all the time."""
    if kind == "service":
        return ["served", "cost_usd"]
    if campaign:
        return ["end_s" if ends else "steps_done", *_OF_CAMPAIGNS.split()]
    return _OF_REPLAYS.get(kind, "end_s cost_usd").split()


def expectation(path: str, bound: Bound, jobs: Sequence[str]) -> str:
    """In words, such as `cost at most $1,000,000`. With several `jobs`, it says whose."""
    job, column = job_column(path, jobs)
    limits = {"at least ": bound.min, "at most ": bound.max, "": bound.value}
    label = label_of(column if job else path)
    if column == "end_date":
        label, limits = (
            "ends",
            dict(zip(("after ", "before ", "on "), limits.values(), strict=True)),
        )
    words = " and ".join(
        word + (f.cell(column, limit) if isinstance(limit, float) else str(limit))
        for word, limit in limits.items()
        if limit is not None
    )
    within = f" within {bound.within * 100:g}%" if bound.within else ""
    whose = f"{job}: " if job and [job] != list(jobs) else ""
    return f"{whose}{label} {words}{within}"


def title_of(job: str | None) -> str:
    return "The cluster" if job is None else f'Job "{job}"'


def label_of(column: str) -> str:
    return _LABELS.get(column, column)
