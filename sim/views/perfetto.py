"""A result as a trace in Chrome's JSON format, which Perfetto opens."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from sim.tables.record import Record
from sim.views import formats as f
from sim.views.links import busiest_rows, family_name, load_steps

Event = dict[str, Any]

_COUNTERS = ("busy_chips", "idle_chips", "down_chips", "running_jobs", "queued_jobs")
_MOST_LINKS = 64


def trace(record: Record) -> str:
    """One process for the cluster, with its jobs and counters, and one for each followed rank."""
    events = [_named("process_name", 1, 0, "cluster"), *_cluster(record), *_links(record)]
    for pid, ((job, rank), spans) in enumerate(
        record.timeline.groupby(["job", "rank"], sort=False), 2
    ):
        events.append(_named("process_name", pid, 0, f"{job}, rank {rank}"))
        streams = sorted(set(spans["stream"]), key=lambda stream: (stream != "compute", stream))
        for index, stream in enumerate(streams):
            events += _track(pid, 100 * pid + index, stream, spans[spans["stream"] == stream])
    return json.dumps({"traceEvents": events}, separators=(",", ":"), allow_nan=False)


def _cluster(record: Record) -> Iterator[Event]:
    steps, first = record.steps, 1_000_000  # clear of the ranks' tracks
    names = "running" if record.scenario.campaign else "step " + steps["step"].astype(str)
    tids = {job: first + index for index, job in enumerate(record.jobs["name"], 1)}
    spans: dict[str, list[tuple[str, float, float]]] = {job: [] for job in tids}
    for job, *span in steps.assign(name=names)[["job", "name", "start_s", "end_s"]].to_numpy():
        spans[job].append(tuple(span))
    for job, tid in tids.items():
        yield _named("thread_name", 1, tid, job)
        yield from _slices(1, tid, spans[job])
    yield _named("thread_name", 1, first, "hardware")
    for row in f.records(record.events):
        details = {key: x for key, x in row.items() if key != "time_s" and not f.is_missing(x)}
        place = {"pid": 1, "tid": tids.get(row["job"], first), "ts": _ns(row["time_s"]) / 1000}
        yield {"ph": "i", "s": "t", "name": details.pop("kind"), "args": details} | place
    for name in _COUNTERS:
        changes = record.occupancy[record.occupancy[name].diff() != 0]
        for time, value in zip(changes["time_s"], changes[name].tolist(), strict=True):
            yield _counter(name, time, {"count": value})


def _links(record: Record) -> Iterator[Event]:
    """A counter for each of the busiest rows of `links`."""
    shown = busiest_rows(record.links, _MOST_LINKS)
    for link, row in zip(shown.index, f.records(shown), strict=True):
        name = f"link {link}: {family_name(row['kind'], row['name'])}"
        times, rates = load_steps(record, link)
        for time, rate in zip(times.tolist(), rates.tolist(), strict=True):
            yield _counter(name, time, {"bytes_per_s": rate})


def _counter(name: str, time_s: float, values: dict[str, float]) -> Event:
    return {"ph": "C", "name": name, "pid": 1, "ts": _ns(time_s) / 1000, "args": values}


def _track(pid: int, tid: int, name: str, spans: pd.DataFrame) -> Iterator[Event]:
    yield _named("thread_name", pid, tid, name)
    rows = zip(spans["name"], spans["start_s"], spans["end_s"], strict=True)
    yield from _slices(pid, tid, list(rows))


def _slices(pid: int, tid: int, spans: list[tuple[str, float, float]]) -> Iterator[Event]:
    """Slices on one track must not overlap, even by a rounding error, so each ends 1 ns early."""
    reached = 0
    for name, start_s, end_s in sorted(spans, key=lambda span: span[1:]):
        start = max(_ns(start_s), reached)
        reached = max(_ns(end_s), start)
        times = {"ts": start / 1000, "dur": max(reached - start - 1, 0) / 1000}
        yield {"ph": "X", "name": name, "pid": pid, "tid": tid} | times


def _named(what: str, pid: int, tid: int, name: str) -> Event:
    return {"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}}


def _ns(seconds: float) -> int:
    return round(seconds * 1e9)
