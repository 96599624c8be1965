"""Why a result came out as it did: its time, its collectives, its memory and its assumptions."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from sim.spec.errors import ScenarioError
from sim.spec.names import quote, suggest
from sim.tables.record import Record
from sim.views import formats as f
from sim.views.caveats import figure_sources
from sim.views.sites import rank_memory
from sim.views.text.sections import keep_in_mind

_MOST_JOBS = 8
_MOST_ROWS = 16
_HELD_UP = 1.02
"""A call that takes so many times as long as it would alone is said to be held up."""

_LEDGER = {
    "compute": "computing",
    "exposed_tp": "tensor-parallel collectives that nothing hides",
    "exposed_cp": "context-parallel collectives that nothing hides",
    "exposed_ep": "expert-parallel collectives that nothing hides",
    "exposed_dp": "data-parallel collectives that nothing hides",
    "exposed_pp": "sends between pipeline stages",
    "bubble": "waiting for another stage to compute",
    "peer_wait": "waiting for slower peers to reach a collective",
    "down": "stopped by a fault",
    "slowdown": "held back by slow parts, neighbours or uneven replicas",
    "lost_work": "work that was rolled back",
    "checkpoint": "stalled by a save",
    "detection": "until a failure is noticed",
    "waiting": "waiting for chips",
    "restart": "starting again",
    "spare": "held, but not in use",
}
_CROSSING_IN_A_CAMPAIGN = (
    "To see what crosses between its sites, and at what cost, explain one step: set `campaign`, "
    "and the job's `tokens` or `steps`, to null."
)
_LEGEND = (
    "Latency and transfer are one call's, alone on healthy links; a ring's latency can hide behind "
    "its transfer. The links that bind a call set its transfer time. What the wires allow is the "
    "least that any algorithm could take."
)

ResultRow = dict[str, Any]


class Explanation(str):
    """Text that a notebook or a prompt shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


def explain(result: Record, job: str | None = None) -> str:
    """Where each job's time and memory go, what binds its collectives, and what is assumed.

    `job` picks one by name. Without it, the eight that used most chip time are explained.
    """
    if not isinstance(result, Record):
        raise ScenarioError(f"explain takes a result, not {quote(result)}. Call sim.run first.")
    jobs = result.jobs
    if job is not None:
        if job not in set(jobs["name"]):
            raise ScenarioError(f"there is no job {quote(job)}. {suggest(job, jobs['name'])}")
        jobs = jobs[jobs["name"] == job]
    held = jobs["name"].map(result.breakdown.groupby("job")["chip_s"].sum()).astype(float)
    shown = jobs.loc[held.fillna(0).nlargest(_MOST_JOBS).index.sort_values()]
    parts = [part for row in f.records(shown) for part in _job(result, row) if part]
    if len(jobs) > len(shown):
        parts.append(
            f"{f.counted(len(jobs) - len(shown), 'smaller job')} left out; name one to see it."
        )
    if result.collectives["job"].isin(shown["name"]).any():
        parts.append(f.wrap("", _LEGEND))
    parts += _assumptions(result)
    return Explanation("\n\n".join(parts))


def _job(result: Record, job: ResultRow) -> Iterator[str]:
    def mine(table: pd.DataFrame) -> pd.DataFrame:
        rows: pd.DataFrame = table[table["job"] == job["name"]]
        return rows

    on = f" on {f.counted(job['chips'], 'chip')}" if job["chips"] else ""
    lines = [f.printable(f'Job "{job["name"]}": {job["kind"]}{on}, {job["status"]}')]
    lines += [f.wrap("  ", job[key]) for key in ("layout", "reason") if _has_text(job.get(key))]
    if job["kind"] == "training" and not f.is_missing(job["step_time_s"]):
        mfu = "" if f.is_missing(job["mfu"]) else f", at an MFU of {f.percent(job['mfu'])}"
        lines.append(f"  A step takes {f.duration(job['step_time_s'])}{mfu}.")
    yield "\n".join(lines)
    yield _time(mine(result.breakdown), None if result.scenario.campaign else job["step_time_s"])
    yield _collectives(mine(result.collectives))
    yield _between_sites(mine(result.collectives), job["step_time_s"])
    if result.scenario.campaign and job["kind"] == "training" and ", " in str(job.get("sites")):
        yield f.wrap("", _CROSSING_IN_A_CAMPAIGN)
    yield _memory(mine(result.memory), rank_memory(result.scenario.cluster, job))
    yield _blame(mine(result.blame))


def _time(ledger: pd.DataFrame, step_s: float | None) -> str:
    lines = ledger.groupby("category")["chip_s"].sum().sort_values(ascending=False)
    shares = lines[lines > 1e-9 * lines.sum()] / lines.sum()
    if len(shares) < 2 and "compute" not in shares:
        return ""
    stepped = step_s is not None and not f.is_missing(step_s)
    rows = [
        (
            category,
            *([f.duration(share * step_s)] if stepped else []),
            f.percent(share),
            _LEDGER.get(str(category), ""),
        )
        for category, share in shares.items()
    ]
    title = "Where a step goes, on the mean chip" if stepped else "Where its chips' time goes"
    return f"{title}\n{f.text_table(rows, align='<>' + '>' * stepped, indent='  ')}"


def _collectives(calls: pd.DataFrame) -> str:
    """Each kind of call, on the stage where it costs most, the most exposed first."""
    if calls.empty:
        return ""
    kind = ["op", "axis", "purpose", "algorithm", "ranks"]
    ranked = calls.assign(total=calls["time_s"] * calls["count"])
    ranked = ranked.sort_values(["exposed_s", "total"], ascending=False, kind="stable")
    kinds = f.records(ranked.drop_duplicates(kind))
    staged = calls["stage"].nunique() > 1
    lines = ["Collectives" + ", each on the stage where it is most exposed" * staged]
    lines += [line for call in kinds[:_MOST_ROWS] for line in _call(call, staged)]
    if len(kinds) > _MOST_ROWS:
        lines.append(f"  and {len(kinds) - _MOST_ROWS:,} more kinds, in the `collectives` table")
    return "\n".join(lines)


def _call(call: ResultRow, staged: bool) -> Iterator[str]:
    alone_in_job = call["purpose"] in ("collective", "transfer")
    about = [x for x in (call["axis"], call["purpose"]) if _has_text(x) and not alone_in_job]
    about += [f"stage {call['stage']}"] * staged
    yield f.printable(
        f"  {call['op']} of {f.size(call['size_bytes'])} on {f.counted(call['ranks'], 'rank')}"
        + f" ({', '.join(about)})" * bool(about)
    )
    levels = f" ({call['levels']})" if _has_text(call["levels"]) else ""
    yield f.wrap("    algorithm  ", f"{call['algorithm']}{levels}")
    terms = f"latency {f.duration(call['latency_s'])}, transfer {f.duration(call['transfer_s'])}"
    link = call["binding_link"]
    links = "NICs" if link == "nic" else f"{link} links"
    bound = f", bound by the {links}" if _has_text(link) else ""
    yield f.wrap("    one call   ", f"{f.duration(call['time_s'])}: {terms}{bound}")
    if (alone := call["latency_s"] + call["transfer_s"]) and call["time_s"] > _HELD_UP * alone:
        extra = f.duration(call["time_s"] - alone)
        yield f.wrap("    held up    ", f"by at least {extra}, by other traffic or by faults")
    if call["wire_bound_s"] > 0 and call["time_s"] > 0:
        yield f.wrap(
            "    at best    ",
            f"the wires allow {f.duration(call['wire_bound_s'])}; it reaches "
            f"{f.percent(call['wire_bound_s'] / call['time_s'])} of that speed, a bus bandwidth of "
            f"{f.rate(call['bus_bandwidth_bytes_per_s'])}",
        )
    waits = {"queued_s": "is queued for", "peer_wait_s": "waits for its peers for"}
    waited = [f"{x} {f.duration(call[key])}" for key, x in waits.items() if call[key] > alone / 100]
    times = f"{f.count(call['count'])} call{'s' * (call['count'] != 1)} a step"
    text = f"{times}, {f.duration(call['exposed_s'])} exposed"
    yield f.wrap("    in all     ", text + f"; the mean call {' and '.join(waited)}" * bool(waited))


def _between_sites(calls: pd.DataFrame, step_s: float) -> str:
    """Which axes cross site links, with their bytes, and their times where they are worst."""
    calls = calls[calls["site_link_bytes"] > 0]
    if calls.empty:
        return ""
    each = calls.assign(
        axis=calls["axis"].where(calls["purpose"] != "outer_gradients", "islands"),
        site_link_bytes=calls["site_link_bytes"] * calls["count"],
        time_s=calls["time_s"] * calls["count"],
    )
    columns = ["site_link_bytes", "time_s", "exposed_s"]
    by_stage = each.groupby(["axis", "stage", "island"], dropna=False)[columns].sum()
    by_axis = by_stage.groupby("axis").agg(dict(zip(columns, ("sum", "max", "max"), strict=True)))
    rows = [
        (
            axis,
            f.size(size),
            f.duration(flight_s),
            f.duration(exposed_s),
            f.percent(exposed_s / step_s),
        )
        for axis, size, flight_s, exposed_s in by_axis.itertuples()
    ]
    header = ("axis", "on site links", "in flight", "exposed", "of the step")
    return f"What crosses between sites, in a step\n{f.text_table(rows, header, '<>>>>', '  ')}"


def _memory(memory: pd.DataFrame, room: float) -> str:
    if memory.empty:
        return ""
    totals = memory.groupby("stage")["size_bytes"].sum()
    parts = memory[(memory["stage"] == totals.idxmax()) & (memory["size_bytes"] > 0)]
    sizes = [*zip(parts["part"], parts["size_bytes"], strict=True), ("in all", totals.max())]
    rows = [(part, f.size(size), f.percent(size / room) if room else "") for part, size in sizes]
    where = f", in stage {totals.idxmax()}" * (len(totals) > 1)
    title = f"Memory of the fullest rank{where}, which has {f.size(room)}"
    return f"{title}\n{f.text_table(rows, align='<>>', indent='  ')}"


def _blame(blame: pd.DataFrame) -> str:
    if blame.empty:
        return ""
    rows = [
        (
            row["component"],
            row["cause"],
            "" if f.is_missing(row["factor"]) else f"at {f.percent(row['factor'])}",
            f.duration(row["delay_s"]),
            f.percent(row["share"]),
        )
        for row in f.records(blame.nlargest(_MOST_ROWS // 2, "delay_s"))
    ]
    header = ("component", "cause", "speed", "delay", "share")
    return f"What slows it\n{f.text_table(rows, header, '<<<>>', indent='  ')}"


def _assumptions(result: Record) -> Iterator[str]:
    shortcuts = f.records(result.approximations)
    if shortcuts:
        rows = (f.wrap("  - ", f"{_applied(row)}: {row['detail']}") for row in shortcuts)
        yield "\n".join(["Approximations", *rows])
    shown = {row["detail"] for row in shortcuts}
    notes = [x for x in result.notes if x not in shown and "`ultrasim explain`" not in x]
    if notes:
        yield keep_in_mind(notes)
    paths: dict[str, dict[str, None]] = {}
    for path, basis, why in figure_sources(result.scenario):
        if basis == "assumed":
            paths.setdefault(why, {})[path] = None
    lines = [f.wrap("  - ", f"{', '.join(names)}: {why}") for why, names in paths.items()]
    none = "It rests on no figure that the catalog marks as assumed."
    yield "\n".join(["Assumed figures that it rests on", *lines]) if lines else none


def _applied(shortcut: ResultRow) -> str:
    """An approximation's name, and its job if it has one."""
    job = f', in job "{shortcut["job"]}"' if _has_text(shortcut["job"]) else ""
    return f"{shortcut['name']}{job}"


def _has_text(value: object) -> bool:
    return isinstance(value, str) and bool(value)
