"""Numbers, names and tables as people read them."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

MISSING = "-"
_WIDTH = 100


def is_missing(value: Any) -> bool:
    """Whether a value is None, NaN or NaT."""
    return value is None or bool(value != value)


def figure(value: float, digits: int = 3) -> str:
    """A number to a few significant digits, without an exponent where it can do without."""
    if is_missing(value):
        return MISSING
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    decimals = digits - 1 - math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    text = f"{value:,.{max(decimals, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _scaled(value: float, units: Sequence[tuple[float, str]]) -> str:
    """The value in the largest of the ascending units of which it is at least one."""
    if is_missing(value):
        return MISSING
    plain = next(unit for unit in units if unit[0] == 1)
    fitting = [unit for unit in units if abs(value) >= unit[0] * 0.9995] or [units[0]]
    scale, name = fitting[-1] if value and math.isfinite(value) else plain
    return f"{figure(value / scale)}{name}"


def _prefixed(unit: str) -> list[tuple[float, str]]:
    return [(1000.0**i, f" {p}{unit}") for i, p in enumerate(("", *"kMGTPEZY"))]


def duration(seconds: float) -> str:
    units = [(1e-9, " ns"), (1e-6, " µs"), (1e-3, " ms"), (1, " s"), (60, " min"), (3600, " h")]
    units.append((86400, " d"))
    # 90 s and 30 h read better than 1.5 min and 1.25 d.
    return _scaled(seconds, [u for u in units if u[0] <= 1 or abs(seconds or 0) >= 2 * u[0]])


def size(size_bytes: float) -> str:
    """In binary units, unless it is a round number of megabytes, as a user would have typed."""
    if not is_missing(size_bytes) and size_bytes % 10**6 == 0 and size_bytes % 2**20:
        return _scaled(size_bytes, _prefixed("B"))
    prefixes = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
    return _scaled(size_bytes, [(1024.0**i, f" {p}B") for i, p in enumerate(prefixes)])


def rate(bytes_per_s: float) -> str:
    return _scaled(bytes_per_s, _prefixed("B/s"))


def flops(per_s: float) -> str:
    return _scaled(per_s, _prefixed("FLOPS"))


def power(watts: float) -> str:
    return _scaled(watts, _prefixed("W"))


def energy(joules: float) -> str:
    return MISSING if is_missing(joules) else _scaled(joules / 3600, _prefixed("Wh"))


def count(number: float) -> str:
    """`16,384`; from ten million on, `405 billion`."""
    if is_missing(number) or abs(number) < 1e7:
        return figure(number)
    return _scaled(number, [(1, ""), (1e6, " million"), (1e9, " billion"), (1e12, " trillion")])


def counted(number: int, noun: str) -> str:
    """`1 chip`, `1,024 chips`."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def percent(share: float) -> str:
    if is_missing(share):
        return MISSING
    return "<0.1%" if 1e-12 < share < 0.0005 else f"{share:.1%}"


def money(usd: float) -> str:
    if is_missing(usd):
        return MISSING
    if 0 < usd < 1e-4:
        return "<$0.0001"
    if 0.1 <= usd < 100:
        return f"${usd:.2f}"
    return f"${count(usd)}"


_BY_SUFFIX = {
    "_bytes_per_s": rate,
    "_per_s": count,
    "_s": duration,
    "_bytes": size,
    "_usd": money,
    "_j": energy,
    "_w": power,
} | dict.fromkeys(
    ("mfu", "utilisation", "allocation", "goodput", "served", "fragmentation"), percent
)


def cell(column: str, value: Any) -> str:
    """A value in the unit that its column's name carries."""
    if is_missing(value):
        return MISSING
    if isinstance(value, date):
        return f"{value:%Y-%m-%d}"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return printable(value)
    default = "{:,}".format if isinstance(value, int) else count
    return next((f for suffix, f in _BY_SUFFIX.items() if column.endswith(suffix)), default)(value)


def rough(column: str, value: float) -> str:
    """`cell` to three digits, for a figure that is far from certain."""
    return cell(
        column,
        float(f"{value:.3g}")
        if column.endswith(("_usd", "_per_s")) and not column.endswith("_bytes_per_s")
        else value,
    )


def between(column: str, low: float, high: float) -> str:
    return span(rough(column, low), rough(column, high))


def is_time(column: str) -> bool:
    return column.endswith("_s") and not column.endswith("_per_s")


_BY_UNIT = {" s": duration, " B": size, " B/s": rate, " FLOPS": flops, " W": power, " %": percent}


def quantity(value: float, unit: str) -> str:
    """A scenario's number, from the unit with which it is saved."""
    if unit == "/s":
        return f"{figure(value * 3600)}/h"
    return _BY_UNIT[unit](value) if unit in _BY_UNIT else f"{count(value)}{unit}"


def span(low: str, high: str) -> str:
    """`7.1 to 19 d`: two figures, with the unit said once if they share it."""
    number, _, unit = low.partition(" ")
    if low == high:
        return low
    return f"{number if unit and high.partition(' ')[2] == unit else low} to {high}"


def printable(name: object, keep: str = "") -> str:
    """Text with control characters escaped, except those in `keep`, so terminals ignore them."""
    text = str(name)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def text_table(
    rows: Iterable[Sequence[object]], header: Sequence[str] = (), align: str = "", indent: str = ""
) -> str:
    """Columns padded with spaces. `align` has `<` or `>` for each column; left by default."""
    lines = [[printable(item) for item in row] for row in ([header] if header else []) + [*rows]]
    columns = range(max(map(len, lines), default=0))
    widths = [max(len(line[i]) for line in lines if i < len(line)) for i in columns]
    sides = align.ljust(len(widths), "<")
    return "\n".join(
        (
            indent + "  ".join(f"{item:{sides[i]}{widths[i]}}" for i, item in enumerate(line))
        ).rstrip()
        for line in lines
    )


def wrap(label: str, text: str) -> str:
    """Text after a label, in lines that are indented as far as the label reaches."""
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )


def records(table: "pd.DataFrame") -> list[dict[str, Any]]:
    """A table's rows, with Python's own numbers in them."""
    return [{str(key): value for key, value in row.items()} for row in table.to_dict("records")]
