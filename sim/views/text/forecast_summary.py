"""The short summary of a forecast that the command prints and a notebook shows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from sim.tables.forecasts import ForecastRecord, count_of
from sim.views import formats as f
from sim.views.measures import label_of
from sim.views.outlook import Outlook, cause_name, outlooks, refusals, shown
from sim.views.rendering import render
from sim.views.text.sections import SummarySection, summary_text

_MOST_CAUSES = 5
_LEVELS = ("p10", "p50", "p90")


def as_text(record: ForecastRecord) -> str:
    return summary_text(_headline(record), sections(record), record.notes)


def as_html(record: ForecastRecord) -> str:
    return render(
        "notebook.html", headline=_headline(record), sections=sections(record), notes=record.notes
    )


def _headline(record: ForecastRecord) -> str:
    draws, unknowns = count_of(record.draws), len(record.unknowns)
    of = f"{f.counted(unknowns, 'unknown')} and the seed" if unknowns else "the seed"
    return f"{record.scenario.name}: {f.counted(draws, 'draw')} of {of}"


def sections(record: ForecastRecord) -> list[SummarySection]:
    found, lost = [], [("refused", refusals(record))]
    for outlook in outlooks(record):
        found += [_quantiles(outlook), _causes(outlook)]
        lost.append(("unfinished", outlook.unfinished()))
    found += [_chances(record), SummarySection("Draws with no answer", [x for x in lost if x[1]])]
    return [section for section in found if section.rows]


def _quantiles(outlook: Outlook) -> SummarySection:
    header = ("", *_LEVELS)
    return SummarySection(outlook.title, list(_quantile_rows(outlook)), header, "<>>>")


def _quantile_rows(outlook: Outlook) -> Iterator[list[str]]:
    for column in outlook.columns:
        row, write = outlook.quantiles[column], partial(shown, column)
        yield [label_of(column), *(write(row[level]) for level in _LEVELS)]
        if column == outlook.columns[0] and row["p10.low"] != row["p90.high"]:
            yield ["  95% sure to be", *(_sureness(row, level, write) for level in _LEVELS)]
        if column == "end_s" and outlook.date(0):
            yield [label_of("end_date"), *(outlook.day(row[level]) for level in _LEVELS)]


def _sureness(row: dict[str, Any], level: str, write: Callable[[float], str]) -> str:
    low, high = row[f"{level}.low"], row[f"{level}.high"]
    if f.is_missing(low) or f.is_missing(high):
        return "too few draws"
    return f.span(write(low), write(high))


def _causes(outlook: Outlook) -> SummarySection:
    column = outlook.columns[0]
    rows = [
        (
            cause_name(x["path"]),
            f"{x['share']:.0%}",
            shown(column, x["low"]),
            shown(column, x["high"]),
        )
        for x in outlook.causes(column)[:_MOST_CAUSES]
    ]
    title = f'What moves "{label_of(column)}"'
    return SummarySection(
        title, rows, ("unknown", "of the spread", "when low", "when high"), "<>>>"
    )


def _chances(record: ForecastRecord) -> SummarySection:
    rows = [
        (
            row["path"],
            f"{row['chance']:.0%}",
            f"{row['chance.low']:.0%} to {row['chance.high']:.0%}",
            "" if f.is_missing(row["required"]) else f"{row['required'] * 100:g}%",
            "" if row["passed"] else "MISSED",
        )
        for row in f.records(record.chances)
    ]
    header = [
        "",
        "met in",
        "95% sure to be",
        "required" * bool(record.chances["required"].any()),
        "",
    ]
    return SummarySection("Expectations", rows, header, "<>>>")
