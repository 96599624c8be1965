"""The report of a sweep or of a comparison."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from sim.tables.studies import StudyRecord
from sim.views import formats as f
from sim.views.measures import label_of
from sim.views.plots.standings import by_point
from sim.views.report.page import Finding, ReportPage
from sim.views.report.question import question
from sim.views.standings import label_columns, label_text, shortfalls, standings
from sim.views.text import comparison
from sim.views.text.sections import SummarySection
from sim.views.text.sweep_table import means_remark, sweep_section

_MOST_ROWS = 500
_MOST_VALUES = 12
_PLOTTED = ("cost_usd", "goodput", "cost_per_million_tokens_usd", "summary.wait_p95_s")
"""Beside the answer itself."""


def study_page(record: StudyRecord) -> str:
    table, compares = record.table, record.is_comparison
    found = standings(table, by_case=compares)
    plots = {
        f"by-point-{number}-{column}": partial(by_point, standing, column)
        for number, standing in enumerate(found)
        for column in standing.columns
        if column in (standing.columns[0], *_PLOTTED)
    }
    versions = " and ".join(table["summary.version"].dropna().unique())
    method = [f"Each {'case' if compares else 'point'} is one run of ultrasim {versions}."]
    if compares:
        name = " against ".join(table["case"].unique())
        asked, tables = list(_side_by_side(record)), [comparison.inputs(record, _MOST_ROWS)]
        answers = [comparison.results(record, standing) for standing in found]
    else:
        name = (
            record.scenarios[0].name
            if record.scenarios
            else next(iter(table["summary.name"].dropna()), "sweep")
        )
        rows = [row for scenario in record.scenarios for row in question(scenario)]
        varied = "\n".join(f"{path}: {_values(table[path])}" for path in label_columns(table))
        asked = [SummarySection("", [("varied", varied)] * bool(varied))]
        asked.append(SummarySection("Unless it is varied" * bool(varied), rows))
        answers, tables = [_in_words(sweep_section(x, _MOST_ROWS)) for x in found], []
        method += [means_remark(found)] * ("seed" in label_columns(table))
        if any(len(standing.points) > _MOST_ROWS for standing in found):
            method.append(f"The first {_MOST_ROWS} points are listed; sweep.csv has all.")
    return ReportPage(
        name=name,
        description="" if compares or not record.scenarios else record.scenarios[0].description,
        question=[section for section in asked if section.rows],
        findings=[Finding(sentence) for sentence in comparison.verdicts_of(found)],
        answer_tables=answers,
        shortfalls=[
            f"{title}. {line}"
            for title, lines in shortfalls(table, "case" if compares else "point").items()
            for line in lines
        ],
        doubts=record.doubts,
        plots=plots,
        tables=tables,
        notes=record.notes,
        scenarios=record.scenarios,
        method=[*method, "A likely range is that of the step's time alone, four times in five."],
    ).html()


def _side_by_side(record: StudyRecord) -> Iterator[SummarySection]:
    asked = [dict(question(scenario)) for scenario in record.scenarios]
    rows = [
        (label, *(x.get(label, f.MISSING) for x in asked))
        for label in dict.fromkeys(k for x in asked for k in x)
    ]
    header = ["", *record.table["case"].unique()]
    yield SummarySection("What differs", [row for row in rows if len(set(row[1:])) > 1], header)
    yield SummarySection("The same for all", [row[:2] for row in rows if len(set(row[1:])) == 1])


def _values(column: "pd.Series[str]") -> str:
    values = list(dict.fromkeys(map(label_text, column)))
    if len(values) > _MOST_VALUES:
        return f"{len(values):,} values, from {values[0]} to {values[-1]}"
    return ", ".join(values)


def _in_words(section: SummarySection) -> SummarySection:
    return section._replace(header=[label_of(column) for column in section.header])
