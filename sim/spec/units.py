"""Quantities as people write them, and the field types that read them.

Every field holds a plain number in seconds, bytes, bytes per second, FLOP/s or watts, and is
dumped as text that reads back to the same number.
"""

import numbers
import re
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, WithJsonSchema

from sim.spec.names import quote
from sim.spec.numerals import NUMERAL, is_ambiguous, read_numeral

MAX_COUNT = 10**18
"""Counts fit a 64-bit integer."""
MAX_NUMBER = Decimal("1e30")
MIN_NUMBER = Decimal("1e-30")
"""Within these, no product of a few figures overflows."""

_DECIMAL = {"": 1, "k": 10**3, "K": 10**3} | {p: 1000 ** (i + 2) for i, p in enumerate("MGTPE")}
_PREFIXES = _DECIMAL | {f"{p}i": 1024 ** (i + 1) for i, p in enumerate("KMGTPE")}
_DATA = {"B": 8, "b": 1, "byte": 8, "bytes": 8, "bit": 1, "bits": 1}
_SIZES = {p + u: Decimal(n * bits) / 8 for p, n in _PREFIXES.items() for u, bits in _DATA.items()}
_TIMES = {
    "ns nsec nanosecond nanoseconds": "1e-9",
    "us µs μs usec microsecond microseconds": "1e-6",
    "ms msec millisecond milliseconds": "1e-3",
    "s sec secs second seconds": "1",
    "min mins minute minutes": "60",
    "h hr hrs hour hours": "3600",
    "d day days": "86400",
    "wk week weeks": "604800",
    "yr year years": "31557600",
}

UNITS: dict[str, dict[str, Decimal]] = {
    "size": _SIZES,
    "bandwidth": {u + per: n for u, n in _SIZES.items() for per in ("/s", "ps", "/sec")},
    "time": {unit: Decimal(n) for units, n in _TIMES.items() for unit in units.split()},
    "flops": {p + u: Decimal(n) for p, n in _DECIMAL.items() for u in ("FLOPS", "FLOP/s")},
    "power": {p + "W": Decimal(n) for p, n in _DECIMAL.items()},
    "energy": {
        p + u: Decimal(n * j) for p, n in _DECIMAL.items() for u, j in (("J", 1), ("Wh", 3600))
    },
    "share": {"%": Decimal("0.01")},
    "distance": {"m": Decimal(1), "km": Decimal(1000)}
    | dict.fromkeys(("mi", "miles"), Decimal("1609.344")),
}
_EXAMPLES = {
    "size": "96 GiB or 1.5 TB",
    "bandwidth": "128 GB/s or 200 Gbps",
    "time": "15 us, 30 min or 90 d",
    "flops": "667 TFLOPS",
    "power": "500 W or 12 kW",
    "energy": "5 MJ or 20 MWh",
    "share": "5%",
    "distance": "800 m or 1400 km",
}
_MULTIPLES = {"": 1} | {
    word: 1000**power
    for power, words in enumerate(("k thousand", "m million", "b billion", "t trillion"), start=1)
    for word in words.split()
}
_MEANINGS = {"time": {"m": ["min", "ms"]}, "power": {"mw": ["MW", "W"]}}
_QUANTITY = re.compile(rf"({NUMERAL}) ?(\D{{0,24}})")


def parse(kind: str, value: object) -> float:
    """Read a quantity of one of the kinds in `UNITS`."""
    if kind == "time" and isinstance(value, timedelta):
        return value.total_seconds()
    advice = f"Write it like {_EXAMPLES[kind]}."
    number, unit = _split(value, f"a {'rate of FLOPs' if kind == 'flops' else kind}. {advice}")
    if not unit and number != 0 and kind != "size":
        raise ValueError(f"{quote(value)} needs a unit. {advice}")
    scale = _scale(kind, unit, number) if unit else Decimal(1)
    if scale is None:
        raise ValueError(f"{quote(value)} has no unit of {kind} that is known. {advice}")
    return _bounded(number * scale, value)


def parse_number(value: object) -> float:
    """Read a plain number, which may be quoted."""
    number, unit = _split(value, "a number.")
    if unit:
        raise ValueError(f"{quote(value)} is not a plain number. Leave out the unit.")
    return _bounded(number, value)


def parse_count(value: object) -> int:
    """Read a whole number: 524288, 524_288 or 15e12."""
    if type(value) is int and abs(value) <= MAX_COUNT:
        return value
    text = str(value).strip() if isinstance(value, str | float) else ""
    if is_ambiguous(text) and "." in text:
        raise ValueError(f"{text} reads as a fraction. Write a count with no point in it.")
    advice = "a whole number. Write it like 524288, 524_288 or 15e12."
    number, unit = _split(text.replace(",", "") if is_ambiguous(text) else value, advice)
    if unit or number != number.to_integral_value():
        raise ValueError(f"{quote(value)} is not {advice}")
    if abs(number) > MAX_COUNT:
        raise ValueError(f"{quote(value)} is too large: a count is at most {MAX_COUNT:.0e}.")
    return int(number)


def parse_tokens(value: object) -> int:
    """Read a count of tokens, which may also be written 30T, 1.5B, 4M or 15 trillion."""
    found = _QUANTITY.fullmatch(" ".join(value.split())) if isinstance(value, str) else None
    if not (found and found[2]):
        return parse_count(value)
    advice = "a count of tokens. Write it like 30T, 15B, 4M or 15e12."
    number, unit = _split(value, advice)
    scale = _MULTIPLES.get(unit.lower().removesuffix("tokens"))
    if scale is None or not 0 <= number * scale <= MAX_COUNT or number * scale % 1:
        raise ValueError(f"{quote(value)} is not {advice}")
    return int(number * scale)


def parse_factor(value: object) -> float:
    """Read a share that may be written `0.5` or `50%`."""
    percent = isinstance(value, str) and value.rstrip().endswith("%")
    return parse("share", value) if percent else parse_number(value)


def _split(value: object, wanted: str) -> tuple[Decimal, str]:
    """The number and the unit that follows it."""
    if isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool):
        number = Decimal(int(value) if isinstance(value, numbers.Integral) else repr(float(value)))
        if number.is_finite():
            return number, ""
    elif isinstance(value, str) and (found := _QUANTITY.fullmatch(" ".join(value.split()))):
        digits, unit = found[1], found[2].replace(" ", "")
        if "," in digits and is_ambiguous(digits):
            raise ValueError(
                f"{quote(value)} could mean two things. "
                f"Write {digits.replace(',', '')} or {digits.replace(',', '.')}."
            )
        if (read := read_numeral(digits)) is not None:
            return read, unit
    raise ValueError(f"{quote(value)} is not {wanted}")


def _scale(kind: str, unit: str, number: Decimal) -> Decimal | None:
    """What one `unit` is worth. Letter case is free wherever it cannot change the meaning."""
    units = UNITS[kind]
    if unit in units:
        return units[unit]
    spellings = _MEANINGS.get(kind, {}).get(unit.lower()) or [
        known for known in units if known.casefold() == unit.casefold()
    ]
    if kind == "size" and unit.upper() in set("KMGTPE"):
        spellings = [unit.upper() + "B", unit.upper() + "iB"]
    meanings = {units[known]: known for known in reversed(spellings)}
    if len(meanings) > 1:
        choices = " or ".join(f"{number} {known}" for known in reversed(meanings.values()))
        hint = " (B is bytes, b is bits)" if "b" in unit.lower() else ""
        raise ValueError(f'"{number} {unit}" could mean two things. Write {choices}{hint}.')
    return next(iter(meanings), None)


def _bounded(number: Decimal, value: object) -> float:
    if number and not MIN_NUMBER <= abs(number) <= MAX_NUMBER:
        raise ValueError(f"{quote(value)} is out of range: keep to between 1e-30 and 1e30, or 0.")
    return float(number) + 0.0


def _text(value: object) -> object:
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _printable(name: str) -> str:
    if not name.strip() or len(name) > 1000:
        raise ValueError("a name has from 1 to 1,000 characters.")
    name.encode()  # a lone surrogate could be neither printed nor saved
    return name


_NUMBER_OR_TEXT = WithJsonSchema({"type": ["number", "string"]})


def _reads(kind: str) -> Any:
    return BeforeValidator(partial(parse, kind))


def _writes(unit: str, scale: int = 1) -> Any:
    return PlainSerializer(lambda value: f"{Decimal(repr(value)) * scale} {unit}", return_type=str)


Name = Annotated[str, BeforeValidator(_text), AfterValidator(_printable)]
"""Free text, which YAML may have taken for a number."""
Index = Annotated[int, Field(ge=0), BeforeValidator(parse_count), _NUMBER_OR_TEXT]
Count = Annotated[int, Field(ge=1), BeforeValidator(parse_count), _NUMBER_OR_TEXT]
TokenCount = Annotated[int, Field(ge=1), BeforeValidator(parse_tokens), _NUMBER_OR_TEXT]
Number = Annotated[float, Field(ge=0), BeforeValidator(parse_number), _NUMBER_OR_TEXT]
Factor = Annotated[float, Field(ge=0, le=1), BeforeValidator(parse_factor), _NUMBER_OR_TEXT]
"""From 0 to 1, written `0.5` or `50%`."""
Percentage = Annotated[float, Field(ge=0), _reads("share"), _writes("%", 100), _NUMBER_OR_TEXT]
Bytes = Annotated[float, Field(ge=0), _reads("size"), _NUMBER_OR_TEXT]
Seconds = Annotated[float, Field(ge=0), _reads("time"), _writes("s"), _NUMBER_OR_TEXT]
PositiveSeconds = Annotated[Seconds, Field(gt=0)]
Bandwidth = Annotated[float, Field(gt=0), _reads("bandwidth"), _writes("B/s"), _NUMBER_OR_TEXT]
Flops = Annotated[float, Field(gt=0), _reads("flops"), _writes("FLOPS"), _NUMBER_OR_TEXT]
Watts = Annotated[float, Field(ge=0), _reads("power"), _writes("W"), _NUMBER_OR_TEXT]
Metres = Annotated[float, Field(ge=0), _reads("distance"), _writes("m"), _NUMBER_OR_TEXT]
