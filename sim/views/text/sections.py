"""The titled tables that a summary is made of, and their layout in a terminal."""

from collections.abc import Sequence
from typing import NamedTuple

from sim.views import formats as f

LabelledText = tuple[str, str]


class SummarySection(NamedTuple):
    title: str
    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()
    align: str = ""
    """`<` or `>` for each column; left by default."""


def summary_text(headline: str, sections: Sequence[SummarySection], notes: Sequence[str]) -> str:
    parts = [f.printable(headline)]
    for section in sections:
        if len(section.rows[0]) == 2 and not section.header:
            width = max(len(label) for label, _ in section.rows)
            body = "\n".join(f.wrap(f"  {label:{width}}  ", text) for label, text in section.rows)
        else:
            body = f.text_table(section.rows, section.header, section.align, indent="  ")
        parts.append(f"{f.printable(section.title)}\n{body}")
    if notes:
        parts.append(keep_in_mind(notes))
    return "\n\n".join(parts)


def keep_in_mind(notes: Sequence[str]) -> str:
    return "\n".join(["Keep in mind", *(f.wrap("  - ", note) for note in notes)])
