"""The points of a sweep or the cases of a comparison, job by job: their figures and the best."""

import json
import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from sim.tables.costs import SET_A_PRICE
from sim.views import formats as f
from sim.views.measures import OF_CLUSTERS, label_of, measures_of, title_of

_MOST_JOBS = 8
"""With more jobs than this at a point, the figures are the cluster's."""
_MOST_NAMED = 4
_LONGEST_LABEL = 40
_TIE = 1e-9
_HARDWARE = ("cluster.system", "cluster.chip", "software")


class Standing:
    """One job at every point where it ran, or the cluster if `job` is None.

    Points that differ only in their seed are one, with their means.
    """

    def __init__(self, rows: pd.DataFrame, job: str | None, labels: list[str]) -> None:
        self.job, self.labels = job, labels
        self.campaign = "summary.failures" in rows and bool(rows["summary.failures"].notna().all())
        finishes = (rows["status"] == "finished").any() or not rows["steps_done"].any()
        self.ends = self.campaign and bool(finishes) and not (rows["kind"] == "service").all()
        """Whether the answer is when a campaign's job ends."""
        wanted = OF_CLUSTERS
        if job is not None:
            wanted = measures_of(str(rows["kind"].iloc[0]), self.campaign, self.ends)
        known = [x for x in wanted if x in rows and rows[x].notna().any()]
        priced = any("cost" in x for x in known)
        self.columns = [x for x in wanted if x in known or (priced and "cost" in x and x in rows)]
        """Those worth showing, the answer first. If one cost is known, all are shown."""
        keys = [repr(values) for values in rows[labels].to_numpy().tolist()]
        groups = rows.groupby(pd.Series(keys, rows.index), sort=False)
        self.points = [self._point(same) for _, same in groups]
        """Each has its labels, its `title`, its figures, and a `fate` if the job fell short."""

    @property
    def dated_columns(self) -> list[str]:
        """`columns`, with the date of the end where there is one."""
        dated = self.ends and self.job and any(not f.is_missing(x["end_date"]) for x in self.points)
        return [self.columns[0], *["end_date"] * bool(dated), *self.columns[1:]]

    @property
    def title(self) -> str:
        return title_of(self.job)

    def _point(self, runs: pd.DataFrame) -> dict[str, Any]:
        point = f.records(runs[:1])[0]
        good = ("finished",) if self.ends else ("finished", "running")
        short = runs["status"][~runs["status"].isin(good)] if self.job else runs["status"][:0]
        if len(runs) > 1:
            point |= {
                str(x): runs[x].mean()
                for x in (*runs.select_dtypes("number"), "end_date")
                if x not in self.labels
            }
        fate = "" if short.empty else "never ends" if short.iloc[0] == "running" else short.iloc[0]
        fate += f" in {len(short)} of {len(runs)}" * (0 < len(short) < len(runs))
        if point.get("summary.priced") is False:  # its nodes may count as free
            point |= {column: math.nan for column in point if "cost" in column}
        return point | {"title": _title(point, self.labels), "fate": fate, "runs": runs}

    def value(self, point: dict[str, Any], column: str) -> float:
        """NaN for a missing price, and for the end and the cost of a job that fell short."""
        unknown = point["fate"] and (
            "cost" in column or column in ("end_s", "steps_done") or not self.campaign
        )
        return math.nan if unknown or f.is_missing(point[column]) else float(point[column])

    def cell(self, point: dict[str, Any], column: str) -> str:
        if not math.isnan(value := self.value(point, "end_s" if column == "end_date" else column)):
            return f.cell(column, point[column] if column == "end_date" else value)
        if point["fate"]:
            return str(point["fate"]) if column == self.columns[0] else f.MISSING
        return (
            "no price"
            if "cost" in column and f.is_missing(point["summary.cost_usd"])
            else f.MISSING
        )

    def likely(self, point: dict[str, Any], column: str) -> tuple[float, float] | None:
        """Where a figure falls if the real step lies in its likely range."""
        return likely_range(point, column) if self.job and not point["fate"] else None

    def verdicts(self) -> Iterator[str]:
        """Which point is the fastest and which the cheapest, of those that can be ranked."""
        if self.job is None or len(self.points) < 2:
            return
        speed = self.columns[0]
        if speed in ("step_time_s", "steps_done"):  # steps may differ in their tokens
            speed = "kept_tokens_per_s" if self.campaign else "tokens_per_s"
        word = "Best served" if speed == "served" else "Soonest" if self.ends else "Fastest"
        yield from self._best(word, speed)
        costs = ["cost_per_million_tokens_usd", "cost_usd"]
        if cost := next(
            (x for x in costs if x in self.columns and any(p[x] >= 0 for p in self.points)), None
        ):
            yield from self._best("Cheapest", cost)

    def _best(self, word: str, column: str) -> Iterator[str]:
        sign = -1 if column.endswith(("_per_s", "served")) else 1
        known = [x for x in self.points if not math.isnan(self.value(x, column))]
        known.sort(key=lambda point: sign * self.value(point, column))
        if not known:
            return
        best, value = known[0], self.value(known[0], column)
        tied = [x for x in known if math.isclose(self.value(x, column), value, rel_tol=_TIE)]
        figure = (
            f"{self.cell(best, column)} {label_of(column)}"
            if "_per_" in column
            else f"{label_of(column)} {self.cell(best, column)}"
        )
        sentence = f"{word}: {_some(tied)} ({figure})."
        if len(known) == 1:
            sentence = f'Only {best["title"]} can be ranked by "{label_of(column)}" ({figure}).'
        elif len(tied) == len(known):
            better = {"Cheapest": "cheaper", "Best served": "better served"}.get(word, "faster")
            sentence = f"None is {better} than another ({figure})."
        elif self._overlap(best, second := known[len(tied)], column):
            sentence += (
                f" Its likely range overlaps that of {second['title']}, so that is not settled."
            )
        others = [x for x in self.points if not any(x is y for y in known)]
        if unpriced := [x for x in others if not x["fate"] and "cost" in column]:
            sentence += f" Not ranked, for want of a price: {_some(unpriced)}."
            sentence += f" {SET_A_PRICE}"
        if short := [x for x in others if x["fate"]]:
            sentence += f" Not ranked, since the job fell short: {_some(short)}."
        yield sentence

    def _overlap(self, one: dict[str, Any], other: dict[str, Any], column: str) -> bool:
        """Points with the same chips and software share their error, which cannot reorder them."""
        ranges = [self.likely(point, column) for point in (one, other)]
        paths = [
            str(x)
            for x in one
            if any(part in str(x) for part in _HARDWARE) and x != "cluster.chips"
        ]
        unlike = any(label_text(one[path]) != label_text(other[path]) for path in paths)
        if not (unlike and ranges[0] and ranges[1]):
            return False
        return max(ranges[0][0], ranges[1][0]) < min(ranges[0][1], ranges[1][1])


def standings(table: pd.DataFrame, by_case: bool = False) -> list[Standing]:
    """With `by_case`, a point is named by its `case` alone, and lone jobs may differ in name."""
    labels = ["case"] if by_case else [x for x in label_columns(table) if x != "seed"]
    rows = table[table["error"] == ""]
    tokens = rows["steps_done"] * rows["step_time_s"] * rows["tokens_per_s"]
    rows = rows.assign(kept_tokens_per_s=tokens / rows["summary.simulated_s"])
    names = list(rows["name"].dropna().unique())
    if by_case and names and not rows["case"].duplicated().any():
        return [Standing(rows, " or ".join(names), labels)]
    if 0 < len(names) <= _MOST_JOBS:
        return [Standing(rows[rows["name"] == name], name, labels) for name in names]
    points = pd.Series(list(map(repr, rows[label_columns(table)].to_numpy().tolist())), rows.index)
    return [Standing(rows[~points.duplicated()], None, labels)] if len(rows) else []


def shortfalls(table: pd.DataFrame, noun: str) -> dict[str, list[str]]:
    """The first few refusals, missed expectations and failed jobs of a table, under titles."""
    labels = ["case"] if noun == "case" else label_columns(table)
    refused = table["error"] != ""
    kinds = {
        f"{f.counted(int(refused.sum()), noun)} refused": ("error", refused),
        "Missed": ("missed", table["missed"] != ""),
        "Failed": ("reason", table["status"] == "failed"),
    }
    return {
        title: [
            ": ".join(filter(None, (_title(row, labels), row[column])))
            for row in f.records(table[chosen].drop_duplicates(column)[:_MOST_NAMED])
        ]
        for title, (column, chosen) in kinds.items()
        if chosen.any()
    }


def _title(point: dict[str, Any], labels: list[str]) -> str:
    return ", ".join(f"{x} = " * (x != "case") + label_text(point[x]) for x in labels)


def label_columns(table: pd.DataFrame) -> list[str]:
    """Those before a sweep's `name`: its case and its varied paths."""
    names = [str(column) for column in table]
    return names[: names.index("name")]


def label_text(value: Any) -> str:
    if isinstance(value, dict | list):
        text = json.dumps(value, ensure_ascii=False)
        return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 3]}..."
    if isinstance(value, float) and not f.is_missing(value):
        return f"{value:.12g}"
    return f.MISSING if f.is_missing(value) else str(value)


def likely_range(job: dict[str, Any], column: str) -> tuple[float, float] | None:
    """A job's figure at the two ends of its step's range, as if all of its time went with that."""
    if f.is_missing(job.get("step_time_low_s")) or f.is_missing(job.get(column)):
        return None
    low, high = (job[end] / job["step_time_s"] for end in ("step_time_low_s", "step_time_high_s"))
    value, open_ended = job[column], job["status"] == "running"
    if column == "end_s":
        start, took = job["start_s"], value - job["start_s"]
        return start + took * low, start + took * high
    if column in ("step_time_s", "cost_per_million_tokens_usd") or (
        column == "cost_usd" and not open_ended
    ):
        return value * low, value * high
    if column.endswith(("tokens_per_s", "mfu")) or (column == "steps_done" and open_ended):
        return value / high, value / low
    return None


def _some(points: list[dict[str, Any]]) -> str:
    more = f" and {len(points) - _MOST_NAMED:,} more" if len(points) > _MOST_NAMED else ""
    return "; ".join(point["title"] for point in points[:_MOST_NAMED]) + more
