"""Reads a CSV-like file into a `Table`: finds its header among any title rows, then its rows."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.inputs.files.other_forms import refuse_other_form
from sim.inputs.files.table import TEXT, Table
from sim.inputs.files.text import read_text
from sim.spec.errors import ScenarioError
from sim.spec.names import plain, quote
from sim.spec.units import UNITS

MAX_ROWS = 2_000_000

Aliases = Mapping[str, Sequence[str]]
"""A reader's name for each column, and the other headers that it may have, best first."""

_SEPARATORS = ",;\t| "
_TITLE_ROWS = 50
_MOST_SURPLUS_CELLS = 16
_CHUNK_CELLS = 500_000
_RULE = "-=:+`"
_WITH_UNIT = re.compile(r"(.+?)(?: ?[(\[]([^()\[\]]+)[)\]]|[ _]([^\W_]+))")
_ODD_QUOTES = r'[^"\n]*+(?:"[^"\n]*+"[^"\n]*+)*+"[^"\n]*+$'


class Header(NamedTuple):
    """The row of a file that names its columns."""

    line: int
    separator: str
    cells: list[str]


def read_table(path: str | Path, aliases: Aliases, required: Sequence[str] = ()) -> Table:
    """Read the table in a file, keeping the columns that `aliases` names."""
    text = read_text(path)
    header = find_header(text, aliases)
    found = match_header(path, header, aliases)
    if header.cells[:1] == ["#"] and header.separator == " ":  # a comment, as benchmarks print
        refuse_other_form(path, text)
    if not found or any(name not in found for name in required):
        refuse_other_form(path, text, "Save its rows as CSV.")
        lacking = [name for name in required or aliases if name not in found]
        wanted = "; ".join(" or ".join((name, *aliases[name][:3])) for name in lacking)
        raise ScenarioError(
            f"{path}:{header.line}: the header has {listed(header.cells)}. "
            f"Add or rename a column for each of: {wanted}."
        )
    return read_rows(path, text, header, found)


def listed(headers: Sequence[str]) -> str:
    """Headers as a message lists them."""
    return ", ".join(quote(cell) for cell in headers[:20] if cell) or "nothing"


def find_header(text: str, aliases: Aliases) -> Header:
    """The first row that names the most columns, and the separator with which it does so.

    csv.Sniffer cannot pick the separator: it gives up on title rows and on rows of uneven length.
    """
    known = {plain(word) for name, others in aliases.items() for word in (name, *others)}
    best, most = Header(1, ",", []), (0, False)
    for line, row in enumerate(text[:5_000_000].split("\n", _TITLE_ROWS)[:_TITLE_ROWS], start=1):
        for separator in _SEPARATORS:
            reader = csv.reader([row[:100_000]], delimiter=separator, skipinitialspace=True)
            cells = [cell.strip() for cell in next(reader)]
            named = {plain(name) for cell in cells for name, _ in readings(cell)} & known
            score = (len(named), any(cells))
            if score > most and (separator != " " or not set(row) & set(_SEPARATORS[:-1])):
                best, most = Header(line, separator, cells), score
    return best


def readings(header: str) -> list[tuple[str, str]]:
    """What a header may mean, as (name, unit): itself, and `runtime_h` also ("runtime", "h")."""
    found = _WITH_UNIT.fullmatch(header) if len(header) < 100 else None
    unit = (found[2] or found[3]).strip() if found else ""
    if found and _is_unit(unit):
        return [(header[:100], ""), (found[1], unit)]
    return [(header[:100], "")]


def _is_unit(text: str) -> bool:
    return any(text in units or text.lower() in units for units in UNITS.values())


def match_header(path: str | Path, header: Header, aliases: Aliases) -> dict[str, tuple[int, str]]:
    """The index and the unit of each column that the header has."""
    offered: dict[str, list[tuple[int, str]]] = {}
    for at, cell in enumerate(header.cells):
        for name, unit in readings(cell):
            offered.setdefault(plain(name), []).append((at, unit))
    found = {}
    for name, others in aliases.items():
        matches = next((offered[key] for w in (name, *others) if (key := plain(w)) in offered), [])
        if len(matches) > 1:
            first, second = (quote(header.cells[at]) for at, _ in matches[:2])
            raise ScenarioError(
                f"{path}:{header.line}: {first} and {second} both give {name}. Remove one."
            )
        if matches:
            found[name] = matches[0]
    return found


def read_rows(
    path: str | Path,
    text: str,
    header: Header,
    found: Mapping[str, tuple[int, str]],
    quoted: bool = True,
) -> Table:
    """The rows below a header, without empty rows, `#` comments, rules and repeats of the header.

    `found` is from `match_header`. Unless cells may be `quoted`, every separator ends a cell.
    """
    if text.count("\n") > MAX_ROWS:
        raise ScenarioError(f"{path} has more than {MAX_ROWS:,} rows. Use a part of it.")
    unclosed: list[int] = []
    if has_quotes := quoted and '"' in text:
        text, unclosed = _without_unclosed_quotes(text, header)
    data, widths = _below(header, text)
    kept, surplus, width = [], list[int](), len(header.cells)
    try:
        for chunk in _chunks(data, header, has_quotes):
            chunk = chunk[~_is_filler(chunk, header)]
            surplus += chunk.index[(chunk.iloc[:, width:] != "").any(axis=1)].tolist()
            kept.append(pd.DataFrame({name: chunk[at] for name, (at, _) in found.items()}))
    except pd.errors.ParserError:
        raise ScenarioError(
            f"{path} cannot be read as a table. Look for a quote that is never closed."
        ) from None
    del data
    cells = pd.concat(kept)
    too_many = "the row has more cells than the header"
    if quoted:
        too_many += f". Put quotes round any cell that has {quote(header.separator)} in it"
    else:
        too_many += f", since a value has {quote(header.separator)} in it. Leave that column out"
        if not (wide := widths[cells.index] > width).all():  # one that ends every row is harmless
            surplus = cells.index[wide].tolist()
    units = {name: unit for name, (_, unit) in found.items() if unit}
    if below := _units_row(cells):
        units, cells = below | units, cells.iloc[1:]
    taken = {at for at, _ in found.values()}
    return Table(
        str(path),
        header.separator,
        {name: header.cells[at] for name, (at, _) in found.items()},
        units,
        [cell for at, cell in enumerate(header.cells) if cell and at not in taken],
        cells,
        dict.fromkeys(surplus, too_many) | dict.fromkeys(unclosed, "a quote is never closed"),
    )


def _units_row(cells: pd.DataFrame) -> dict[str, str]:
    """The units in the first row, if it is a second line of the header and has no numbers."""
    first = (
        {str(name): cell.strip("()[]") for name, cell in cells.iloc[0].items()}
        if len(cells)
        else {}
    )
    if re.search(r"\d", "".join(first.values())):
        return {}
    return {name: cell for name, cell in first.items() if _is_unit(cell)}


def _without_unclosed_quotes(text: str, header: Header) -> tuple[str, list[int]]:
    """The text without the quotes of any line that leaves one open, and those lines' numbers.

    Such a quote would swallow the rest of the file. A quoted cell may run on for up to 20 lines.
    """
    opens = rf'(?:.*[{header.separator}])? *"(?:[^"\n]|"")*+$'
    run_on = rf"(?m)^(?={_ODD_QUOTES})(?={opens}).*((?:\n.*){{0,19}}?\n{_ODD_QUOTES})?"
    lines, line, counted = [], 1, 0

    def mended(found: re.Match[str]) -> str:
        nonlocal line, counted
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        if found[1] or line <= header.line:
            return found[0]
        lines.append(line)
        return found[0].replace('"', "'")

    return re.sub(run_on, mended, text), lines


def _below(header: Header, text: str) -> tuple[bytes, NDArray[np.int64]]:
    """What pandas is to read, and by line number, how many cells the separators would make.

    pandas pads short rows to the width of the first, so a rule of full width replaces the header.
    """
    data, separator, width = text.encode(), header.separator.encode(), len(header.cells)
    widths = np.array([0, *(line.count(separator) + 1 for line in io.BytesIO(data))])
    widest = min(widths[header.line :].max(initial=width), width + _MOST_SURPLUS_CELLS)
    start = sum(map(len, islice(io.BytesIO(data), header.line)))
    return separator.join([b"-"] * max(widest, 1)) + b"\n" + memoryview(data)[start:], widths


def _chunks(data: bytes, header: Header, quoted: bool) -> Iterator[pd.DataFrame]:
    """The stripped cells of `_below`, indexed by line, in chunks so as to bound memory."""
    width = data[: data.index(b"\n")].count(b"-")
    line = header.line
    for chunk in pd.read_csv(
        io.BytesIO(data),
        sep=header.separator,
        header=None,
        names=range(width),
        usecols=range(width),
        dtype=TEXT,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        chunksize=max(_CHUNK_CELLS // width, 1),
        low_memory=False,
    ):
        heights = np.ones(len(chunk), dtype=int)
        for column in chunk if quoted else ():
            heights += chunk[column].str.count("\n").to_numpy(dtype=int)
        chunk.index = pd.Index(line + np.cumsum(heights) - heights)
        line += int(heights.sum())
        yield pd.DataFrame({column: chunk[column].str.strip() for column in chunk})


def _is_filler(chunk: pd.DataFrame, header: Header) -> "pd.Series[bool]":
    """Which rows hold no data: empty rows, rules, `#` comments and repeats of the header."""
    first = chunk.iloc[:, 0]
    rows = chunk[
        first.str.startswith("#") | (first.str.strip(_RULE) == "") | (first == header.cells[0])
    ]
    rules = pd.DataFrame({column: rows[column].str.strip(_RULE) == "" for column in rows})
    comments = rows.iloc[:, 0].str.startswith("#") & (rows.iloc[:, 2:] == "").all(axis=1)
    repeats = (rows.iloc[:, : len(header.cells)] == header.cells).all(axis=1)
    return (rules.all(axis=1) | comments | repeats).reindex(chunk.index, fill_value=False)
