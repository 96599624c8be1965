"""A comparison for a terminal: a column for each case, with its inputs above its results."""

from collections.abc import Iterator

from sim.tables.studies import StudyRecord
from sim.views import formats as f
from sim.views.measures import label_of
from sim.views.standings import Standing, label_columns, label_text, standings
from sim.views.text.sections import SummarySection, summary_text

_MOST_INPUTS = 40


def comparison_text(record: StudyRecord) -> str:
    found = standings(record.table, by_case=True)
    sections = [inputs(record, _MOST_INPUTS), *(results(record, x) for x in found)]
    header = sections[0].header
    # One table, so that each case's column runs from its inputs to its results.
    rows = [
        row
        for section in sections
        for row in ([""], [section.title], *([f"  {x[0]}", *x[1:]] for x in section.rows))
    ]
    table = f.text_table(rows[1:], header, sections[0].align)
    verdicts = [f.wrap("", sentence) for sentence in verdicts_of(found)]
    return "\n\n".join([table, *["\n".join(verdicts)] * bool(verdicts)]) + summary_text(
        "", [], record.notes
    )


def verdicts_of(found: list[Standing]) -> Iterator[str]:
    for standing in found:
        whose = f"{standing.title}. " * (len(found) > 1)
        yield from (whose + sentence for sentence in standing.verdicts())


def inputs(record: StudyRecord, most: int) -> SummarySection:
    cases = f.records(record.table.drop_duplicates("case"))
    paths = label_columns(record.table)[1:]
    rows = [[path, *(label_text(case[path]) for case in cases)] for path in paths[:most]]
    if paths[most:]:
        rows.append([f"and {len(paths) - most:,} more"])
    header = ["", *(case["case"] for case in cases)]
    return SummarySection("Inputs that differ", rows or [["none"]], header, "<" + ">" * len(cases))


def results(record: StudyRecord, standing: Standing) -> SummarySection:
    cases = list(record.table["case"].unique())
    refused = set(record.table["case"][record.table["error"] != ""])
    points = [next((x for x in standing.points if x["case"] == case), None) for case in cases]
    columns = standing.dated_columns
    if standing.job and any(not f.is_missing(x["summary.peak_power_w"]) for x in standing.points):
        columns.append("summary.peak_power_w")
    rows: list[list[str]] = []
    for column in columns:
        absent = ["refused" if case in refused and not rows else f.MISSING for case in cases]
        cells = (
            standing.cell(x, column) if x else no for x, no in zip(points, absent, strict=True)
        )
        rows.append([label_of(column), *cells])
        ranges = [x and standing.likely(x, column) for x in points]
        if any(ranges) and (len(rows) == 1 or column == "cost_usd"):
            rows.append(["  likely", *(f.between(column, *x) if x else f.MISSING for x in ranges)])
    return SummarySection(standing.title, rows, ["", *cases], "<" + ">" * len(cases))
