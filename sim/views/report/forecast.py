"""The report of a forecast."""

import math
from collections.abc import Iterator
from functools import partial

from sim.tables.forecasts import CHANCE, ForecastRecord, count_of
from sim.views import formats as f
from sim.views.measures import expectation, label_of
from sim.views.outlook import Outlook, outlooks, refusals, shown
from sim.views.plots.forecast import distribution, tornado
from sim.views.report.page import Finding, ReportPage, Tile
from sim.views.report.question import question
from sim.views.text import forecast_summary
from sim.views.text.sections import SummarySection

_MOST_TILES = 4


def forecast_page(record: ForecastRecord) -> str:
    scenario, found = record.scenario, outlooks(record)
    unknowns = f.records(record.unknowns)
    asked = [f"{x['path']}: {_range(x)}" for x in unknowns if x["origin"] == "uncertain"]
    if others := len(unknowns) - len(asked):
        asked.append(f"{f.counted(others, 'figure')} of the catalog and the model, listed below")
    plots = {}
    for number, outlook in enumerate(found):
        costs = [x for x in outlook.columns[1:] if x == "cost_usd" and outlook.causes(x)]
        for column in (outlook.columns[0], *costs):
            for plot in (distribution, tornado):
                plots[f"{plot.__name__}-{number}-{column}"] = partial(plot, outlook, column)
    shortfalls = [*record.chances["message"][~record.chances["passed"]], refusals(record)]
    drawn = [(x["path"], _range(x), x["reason"] or "As the scenario says.") for x in unknowns]
    tables = [
        *forecast_summary.sections(record),
        SummarySection("What was drawn", drawn, ("unknown", "range", "why")),
    ]
    return ReportPage(
        name=scenario.name,
        description=scenario.description,
        question=[
            SummarySection(
                "", question(scenario) + [("drawn instead", "\n".join(asked))] * bool(asked)
            )
        ],
        findings=[*map(_finding, found), *_chances(record)],
        shortfalls=[x for x in (*shortfalls, *(x.unfinished() for x in found)) if x],
        doubts=[*_largest_cause(found[0]), *record.doubts],
        plots=plots,
        tables=[table for table in tables if table.rows],
        notes=record.notes,
        scenarios=[scenario],
        method=[
            f"ultrasim {record.draws['summary.version'].dropna().iloc[0]} ran the scenario "
            f"{f.counted(count_of(record.draws), 'time')}, each with its own seed and its own "
            f"quasi-random draw of the unknowns, from seed {scenario.seed}. A range runs from p10 "
            "to p90, so one draw in ten lies beyond each end. It covers only what was drawn."
        ],
    ).html()


def _range(unknown: dict[str, str]) -> str:
    if unknown["distribution"] == "log-normal":
        return f"likely {f.span(unknown['low'], unknown['high'])}"
    return unknown["distribution"]


def _finding(outlook: Outlook) -> Finding:
    column = outlook.columns[0]
    low, middle, high = (outlook.quantiles[column][x] for x in ("p10", "p50", "p90"))
    sentence = f"{outlook.title}: {label_of(column)} {shown(column, middle)} at the median"
    if column == "end_s":
        sentence = f"{outlook.title} ends after {shown(column, middle)} at the median"
    if column == "end_s" and math.isinf(middle):
        sentence = f"{outlook.title} more likely than not never ends."
    elif math.isinf(high):
        sentence += ", but more than one draw in ten has no answer."
    elif low == high:
        sentence += ", and in at least four draws of five."
    else:
        sentence += f", and {f.between(column, low, high)} four times in five."
    return Finding(sentence, [_tile(outlook, x) for x in outlook.columns[:_MOST_TILES]])


def _tile(outlook: Outlook, column: str) -> Tile:
    dated = column == "end_s" and outlook.date(0)
    write = outlook.day if dated else partial(shown, column)
    low, middle, high = (write(outlook.quantiles[column][x]) for x in ("p10", "p50", "p90"))
    return Tile(
        middle, label_of("end_date" if dated else column), f.span(low, high) * (low != high)
    )


def _chances(record: ForecastRecord) -> Iterator[Finding]:
    jobs = [job.name for job in record.scenario.jobs]
    tiles = [
        Tile(
            f"{row['chance']:.0%}",
            expectation(row["path"], record.scenario.expect[row["path"]], jobs),
            f"{100 * row['required']:g}% is required" * (row["required"] > 0),
        )
        for row in f.records(record.chances)
    ]
    if tiles:
        yield Finding("The chance of meeting what is expected:", tiles)


def _largest_cause(outlook: Outlook) -> Iterator[str]:
    column = outlook.columns[0]
    for cause in outlook.causes(column)[:1]:
        what = (
            "Chance alone, such as when failures strike,"
            if cause["path"] == CHANCE
            else cause["path"]
        )
        if cause["path"].endswith(".step_error"):
            what = "How far a real step is from the predicted one"
        ends = f.span(*(shown(column, x) for x in sorted((cause["low"], cause["high"]))))
        yield (
            f"{what} explains {cause['share']:.0%} of the spread. By itself it moves the "
            f"answer from {ends}."
        )
