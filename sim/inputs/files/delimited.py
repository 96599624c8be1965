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
import pyarrow as pa
import pyarrow.compute as pc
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

_LineNumbers = NDArray[np.int64]

_SEPARATORS = ",;\t| "
_TITLE_ROWS = 50
_CHUNK_ROWS = 20_000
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
    if quoted and '"' in text:
        text, unclosed = _without_unclosed_quotes(text, header)
    columns = {name: at for name, (at, _) in found.items()}
    try:
        chunks = [_columns(*chunk, columns, header) for chunk in _records(text, header, quoted)]
    except csv.Error as error:
        raise ScenarioError(f"{path}: {error}. Look for a quote that is never closed.") from None
    cells, extra = (pd.concat(parts) for parts in zip(*chunks, strict=True))
    surplus, too_many = extra["filled"], "the row has more cells than the header"
    if quoted:
        too_many += f". Put quotes round any cell that has {quote(header.separator)} in it"
    else:
        too_many += f", since a value has {quote(header.separator)} in it. Leave that column out"
        if not extra["any"].all():  # a separator that ends every row shifts nothing
            surplus = extra["any"]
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
        dict.fromkeys(surplus.index[surplus].tolist(), too_many)
        | dict.fromkeys(unclosed, "a quote is never closed"),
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


def _records(
    text: str, header: Header, quoted: bool
) -> Iterator[tuple[_LineNumbers, pa.ListArray]]:
    """The rows below the header as lists of cells, with the line that each starts on, in chunks.

    pandas.read_csv is slower at text, and in pandas 2 it fails on rows of uneven length.
    """
    lines = islice(io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8"), header.line, None)
    reader = csv.reader(
        lines,
        delimiter=header.separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )

    def parsed(ends: list[int]) -> Iterator[list[str]]:
        for cells in islice(reader, _CHUNK_ROWS):
            ends.append(reader.line_num)
            yield cells or [""]

    # Most large logs have no quotes, and Arrow splits such lines several times faster.
    splits = header.separator != " " and not (quoted and '"' in text)
    ends = [0]  # how many lines had been read before the chunk, and after each of its rows
    while True:
        ends = ends[-1:]
        if splits:
            chunk = pa.array(islice(lines, _CHUNK_ROWS), pa.string())
            rows = pc.split_pattern(chunk, header.separator)
            ends += range(ends[0] + 1, ends[0] + len(rows) + 1)
        else:
            rows = pa.array(parsed(ends), pa.list_(pa.string()))
        yield np.array(ends[:-1], dtype=np.int64) + header.line + 1, rows
        if len(rows) < _CHUNK_ROWS:
            return


def _columns(
    lines: _LineNumbers, rows: pa.ListArray, columns: Mapping[str, int], header: Header
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The stripped cells of the rows that hold data, by line and column.

    Also whether each row has `any` cells beyond the header's, and whether one of those is `filled`.
    """
    offsets, width = rows.offsets.to_numpy(), len(header.cells)
    starts, ends = offsets[:-1], offsets[1:]

    def column(at: int) -> "pd.Series[str]":
        cells = rows.values.take(pa.array(starts + at, mask=starts + at >= ends))
        return pd.Series(cells.fill_null(""), lines, TEXT).str.strip()

    first, wide = column(0), ends - starts > width
    unusual = first.str.startswith(("#", *_RULE)) | first.isin(["", *header.cells[:1]])
    kept, filled = np.ones(len(rows), dtype=bool), np.zeros(len(rows), dtype=bool)
    suspects = np.flatnonzero(unusual.to_numpy(dtype=bool) | wide)
    for at, row in zip(suspects, rows.take(suspects).to_pylist(), strict=True):
        cells = [cell.strip() for cell in row]
        kept[at], filled[at] = not _is_filler(cells, header), any(cells[width:])
    found = pd.DataFrame({name: column(at) for name, at in columns.items()}, lines)
    return found[kept], pd.DataFrame({"any": wide, "filled": filled}, lines)[kept]


def _is_filler(cells: list[str], header: Header) -> bool:
    """Whether a row is empty, a rule, a `#` comment or a repeat of the header."""
    comment = cells[0].startswith("#") and not any(cells[2:])
    return comment or not "".join(cells).strip(_RULE) or cells == header.cells
